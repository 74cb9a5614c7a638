"""Distributions of a proportion, and of proportions that sum to one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Joint, Parameters, draw_sample, number_or_array, read_floats
from credibly.distributions.conjugate import Conjugate, Updatable
from credibly.distributions.discrete import BetaBinomial
from credibly.distributions.observed import Successes, common_shape, read_counts
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator, special
from credibly.options import whole_number
from credibly.plot.canvas import Axes
from credibly.types import Numbers, Parameter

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
class Beta(Conjugate[Successes], kind="beta"):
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

    a: Parameter
    b: Parameter
    support = 0.0, 1.0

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

    def _mode(self) -> Any:
        return _dirichlet_mode(np.stack(np.broadcast_arrays(self.a, self.b), -1), self)[..., 0]

    def _densest(self, level: float) -> tuple[Any, Any]:
        if np.any((self.a < 1) & (self.b < 1)):
            raise UndefinedError(f"{self!r} is densest at both ends, which make no one interval.")
        return super()._densest(level)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.beta(self.a, self.b, size)


class Composition(Parameters, Joint):
    """Composition of a whole, along the last axis. Moments and intervals are of each part alone."""

    alpha: Array | Any

    @property
    def _rest(self) -> Array:
        """The sum of the other entries of `alpha`, from either end so that nothing cancels."""
        before, after = np.zeros((2, *self.alpha.shape))
        before[..., 1:] = np.cumsum(self.alpha[..., :-1], axis=-1)
        after[..., -2::-1] = np.cumsum(self.alpha[..., :0:-1], axis=-1)
        return np.asarray(before + after)

    @property
    def mean(self) -> Numbers:
        return self.marginals.mean

    def sample(self, n: int = 1, *, seed: int | None = None) -> Array:
        """`n` independent draws, along the first axis.

        Parameters
        ----------
        n : int
            How many draws.
        seed : int, optional
            Makes them repeatable.

        Returns
        -------
        ndarray
        """
        return draw_sample(self.draw, self.marginals.batch_shape, n, seed)

    def _read(self, x: Any, label: str = "x") -> Array:
        values = read_floats(x, label)
        if values.shape[-1:] != self.alpha.shape[-1:] or np.isnan(values).any():
            raise InputError(f"{label} needs {self.alpha.shape[-1]} numbers along its last axis.")
        common_shape(alpha=self.alpha, values=values)
        return values

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Array:
        """Dirichlet shares. In logarithms, because Gamma draws of a small shape underflow."""
        logs = np.log(generator.standard_gamma(self.alpha + 1, size))
        logs -= generator.standard_exponential(size) / self.alpha
        shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False, repr=False)
class DirichletMultinomial(Composition):
    trials: Parameter
    alpha: Array | Any

    @property
    def marginals(self) -> BetaBinomial:
        return BetaBinomial.computed(np.expand_dims(self.trials, -1), self.alpha, self._rest)

    def logpmf(self, x: ArrayLike) -> Numbers:
        """The logarithm of the joint probability of the counts along the last axis."""
        counts = self._read(x)
        possible = np.all((counts >= 0) & (counts == np.floor(counts)), axis=-1)
        possible = possible & (counts.sum(axis=-1) == self.trials)
        # Each count is beta-binomial, given the total of it and of those before it.
        counts, before = np.where(possible[..., None], counts, 0.0), np.cumsum(self.alpha, axis=-1)
        each = BetaBinomial.computed(
            counts.cumsum(-1)[..., 1:], self.alpha[..., 1:], before[..., :-1]
        )
        chance = np.sum(each.logpmf(counts[..., 1:]), axis=-1)
        return number_or_array(np.where(possible, chance, -np.inf))

    logpdf = logpmf
    pmf = Joint.pdf

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Array:
        trials = np.asarray(self.trials, dtype=np.int64)
        return generator.multinomial(trials, super().draw(generator, size)).astype(float)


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

    alpha: Array | Any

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
            self.prior.marginals, Successes(self._observed, self._observed.sum(-1, keepdims=True))
        )

    @property
    def mle(self) -> Numbers:
        """Each category's share of all the counts so far."""
        return self.marginals.mle

    @property
    def log_evidence(self) -> Numbers:
        """The logarithm of the prior's probability of the total counts so far."""
        counts = 0 * self.alpha if self._history is None else self._observed
        return DirichletMultinomial.computed(counts.sum(axis=-1), self.prior.alpha).logpmf(counts)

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
        chance = Beta.computed(shapes[1], shapes[0]).cdf(0.5)
        return number_or_array(np.where(first == second, 0.0, chance))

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

    def logpdf(self, x: ArrayLike) -> Numbers:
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
            # The divisor is a product of two-part ones, which `betaln` finds without cancelling.
            density -= (
                special().betaln(self.alpha.cumsum(-1)[..., :-1], self.alpha[..., 1:]).sum(-1)
            )
        possible = (values >= 0).all(axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= SUM_TOLERANCE)
        return number_or_array(np.where(possible & ~np.isnan(density), density, -np.inf))
