"""Distributions of a proportion, and of proportions that sum to one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import number_or_array
from credibly.distributions.compound import BetaBinomial, Composition, DirichletMultinomial
from credibly.distributions.conjugate import Conjugate, Updatable
from credibly.distributions.observed import (
    Successes,
    common_shape,
    log_multinomial_beta,
    read_counts,
)
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator, special
from credibly.options import whole_number
from credibly.types import Numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUM_TOLERANCE = 1e-6


def _dirichlet_mode(alpha: Array, shown: object) -> Array:
    excess, poles = np.maximum(alpha - 1, 0), np.sum(alpha < 1, axis=-1)
    total = excess.sum(axis=-1, keepdims=True)
    # With one pole, the density is unbounded wherever that proportion is zero.
    corner = (poles == 1) & (alpha.shape[-1] == 2)
    if np.any(((total[..., 0] == 0) | (poles > 0)) & ~corner):
        cause = (
            "unbounded at 0 and at 1" if np.any(poles > 1) else "level, or unbounded along an edge"
        )
        raise UndefinedError(f"{shown!r} has no unique mode: the density is {cause}. Use its mean.")
    return np.where(corner[..., None], alpha >= 1, excess / np.where(total, total, 1))


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Conjugate[Successes]):
    """A density in proportion to `x ** (a - 1) * (1 - x) ** (b - 1)`, between 0 and 1.

    Parameters
    ----------
    a, b : float or array_like
        Positive. The mean is `a / (a + b)`.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Beta(2, 5).interval(0.9).round(3)
    array([0.063, 0.582])
    """

    a: Any
    b: Any

    def update(self, *, successes: ArrayLike, trials: ArrayLike) -> "Beta":
        """The posterior of a probability. Arrays broadcast, with a posterior for each entry.

        Parameters
        ----------
        successes, trials : int or array_like
            The counts that were seen.

        Returns
        -------
        Beta

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Beta(2, 2).update(successes=8, trials=10)
        Beta(10, 4)
        """
        return self.condition_on(Successes.read(successes, trials))

    def predictive(self, trials: ArrayLike = 1) -> BetaBinomial:
        """The distribution of the successes in new `trials`.

        Parameters
        ----------
        trials : int or array_like
            How many new trials.

        Returns
        -------
        Distribution
            A beta-binomial.

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Beta(10, 4).predictive(trials=20).interval(0.9)
        array([ 9., 19.])
        """
        trials = read_counts(trials, "trials")
        common_shape(probability=self, trials=trials)
        return BetaBinomial.computed(trials, self.a, self.b)

    def _posterior(self, data: Successes) -> "Beta":
        return Beta(self.a + data.successes, self.b + (data.trials - data.successes))

    @property
    def edge_powers(self) -> tuple[Numbers, Numbers]:
        """The powers of the distance that the tails' probabilities follow near 0 and near 1."""
        return self.a, self.b

    @property
    def reciprocal_moments(self) -> tuple[Numbers, Numbers]:
        """The mean and the standard deviation of `1 / x`."""
        excess = np.maximum(self.a - 1, 0)
        with np.errstate(divide="ignore"):
            spread = np.sqrt(self.b * (excess + self.b) / np.maximum(self.a - 2, 0))
            return 1 + self.b / excess, spread / excess

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _mean(self) -> Any:
        return self.a / (self.a + self.b)

    def _sd(self) -> Any:
        total = self.a + self.b
        return np.sqrt((self.a / total) * (self.b / total) / (total + 1))

    def _mode(self) -> Any:
        return _dirichlet_mode(np.stack(np.broadcast_arrays(self.a, self.b), -1), self)[..., 0]

    def _logpdf(self, x: Array) -> Any:
        functions = special()
        density = functions.xlogy(self.a - 1, x) + functions.xlog1py(self.b - 1, -x)
        return np.where((x >= 0) & (x <= 1), density - functions.betaln(self.a, self.b), -np.inf)

    def _cdf(self, x: Array) -> Any:
        return special().betainc(self.a, self.b, x.clip(0, 1))

    def _quantile(self, probability: Array) -> Any:
        return special().betaincinv(self.a, self.b, probability)

    def _densest(self, level: float) -> tuple[Any, Any]:
        if np.any((self.a < 1) & (self.b < 1)):
            raise UndefinedError(f"{self!r} is densest at both ends, which make no one interval.")
        return super()._densest(level)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.beta(self.a, self.b, size)


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Updatable[Array], Composition):
    """Proportions that sum to one, with a density in proportion to `prod(x ** (alpha - 1))`.

    They lie along the last axis of `alpha`.

    Parameters
    ----------
    alpha : array_like
        Positive, with two or more entries.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Dirichlet([1, 2, 5]).mean
    array([0.125, 0.25 , 0.625])
    """

    alpha: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.alpha)[-1:] < (2,):
            raise InputError(f"Dirichlet's alpha needs two or more entries, not {self.alpha!r}.")

    def update(self, *, counts: ArrayLike) -> "Dirichlet":
        """The posterior of the categories' probabilities, from their counts on the last axis.

        Parameters
        ----------
        counts : array_like
            One for each category.

        Returns
        -------
        Dirichlet

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Dirichlet([1, 1, 1]).update(counts=[4, 0, 1])
        Dirichlet([5, 1, 2])
        """
        return self.condition_on(self._read(read_counts(counts, "counts"), "counts"))

    def predictive(self, trials: ArrayLike = 1) -> DirichletMultinomial:
        """The distribution of the categories' counts in new `trials`.

        Parameters
        ----------
        trials : int or array_like
            How many new trials.

        Returns
        -------
        DirichletMultinomial

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Dirichlet([1, 2, 5]).predictive(trials=16).mean
        array([ 2.,  4., 10.])
        """
        trials = read_counts(trials, "trials")
        common_shape(alpha=self.alpha[..., 0], trials=trials)
        return DirichletMultinomial.computed(trials, self.alpha)

    def _posterior(self, data: Array) -> "Dirichlet":
        return Dirichlet(self.alpha + data)

    @property
    def marginals(self) -> Beta:
        found = Beta.computed(self.alpha, self._rest)
        object.__setattr__(found, "joint_alpha", self.alpha)
        if self._history is None:
            return found
        return found.with_history(
            self.prior.marginals, Successes(self._data, self._data.sum(-1, keepdims=True))
        )

    @property
    def mle(self) -> Any:
        """Each category's share of all the counts so far."""
        return self.marginals.mle

    @property
    def log_evidence(self) -> Any:
        """The logarithm of the prior's probability of the total counts so far."""
        counts = 0 * self.alpha if self._history is None else self._data
        return self.prior.predictive(counts.sum(axis=-1)).logpmf(counts)

    def probability_above(self, first: int, second: int) -> Numbers:
        """The probability that one category is likelier than another, both by position.

        Parameters
        ----------
        first, second : int
            Positions along the last axis of `alpha`.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import credibly as cr
        >>> round(cr.Dirichlet([41, 46, 16]).probability_above(1, 0), 3)
        0.705
        """
        shapes = [self.alpha[..., self._category(one)] for one in (first, second)]
        chance = special().betainc(shapes[1], shapes[0], 0.5)
        found: Numbers = number_or_array(np.where(first == second, 0.0, chance))
        return found

    def _category(self, position: int) -> int:
        return whole_number("category", position, least=0, most=self.alpha.shape[-1] - 1)

    def plot(self, category: int = 0, *, ax: "Axes | None" = None) -> "Axes":
        """The prior, the likelihood and the posterior of one category's probability.

        Parameters
        ----------
        category : int
            Its position.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if self.alpha.ndim > 1:
            raise InputError(
                "This is an array of Dirichlets. Plot one, as in .marginals[0, 1].plot()."
            )
        return self.marginals[self._category(category)].plot(
            label=f"probability of category {category}", ax=ax
        )

    @property
    def map(self) -> Array:
        """The joint mode."""
        return _dirichlet_mode(self.alpha, self)

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the joint density of the proportions along the last axis.

        Parameters
        ----------
        x : array_like
            Proportions that sum to one.

        Returns
        -------
        float or ndarray
        """
        values = self._read(x)
        with np.errstate(invalid="ignore"):
            density = special().xlogy(self.alpha - 1, values).sum(axis=-1)
            density = density - log_multinomial_beta(self.alpha)
        possible = (values >= 0).all(axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= SUM_TOLERANCE)
        return number_or_array(np.where(possible & ~np.isnan(density), density, -np.inf))
