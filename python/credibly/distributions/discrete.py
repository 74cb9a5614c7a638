"""Distributions of counts."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Distribution, Parametric
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator
from credibly.types import Numbers, Parameter

MAX_SUMMED_COUNTS = 1 << 24


class Discrete(Distribution):
    """A distribution of counts, from zero up to any `trials`. Its `logpdf` is its `logpmf`."""

    _is_discrete = True

    def logpmf(self, x: ArrayLike) -> Numbers:
        """The logarithm of the probability of each count."""
        return self.logpdf(x)

    def pmf(self, x: ArrayLike) -> Numbers:
        """The probability of each count."""
        return self.pdf(x)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, getattr(self, "trials", np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Binomial(Parametric, Discrete, kind="binomial"):
    """The number of successes in some independent trials.

    Parameters
    ----------
    trials : int or array_like
    probability : float or array_like
        Of a success in each.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Binomial(3, 0.5).pmf([0, 1, 2, 3]).round(3)
    array([0.125, 0.375, 0.375, 0.125])
    """

    trials: Parameter
    probability: Parameter
    _signed = "trials", "probability"

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any((self.trials < 0) | (self.trials > 2**53) | (self.trials % 1 != 0)):
            raise InputError(f"{self!r} needs a whole number of trials.")
        if np.any((self.probability < 0) | (self.probability > 1)):
            raise InputError(f"{self!r} needs a probability from 0 to 1.")

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        trials = np.asarray(self.trials, dtype=np.int64)
        return generator.binomial(trials, self.probability, size).astype(float)


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Parametric, Discrete, kind="poisson"):
    """The number of independent events.

    Parameters
    ----------
    rate : float or array_like
        Their expected number, which is positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Poisson(2).pmf([0, 1, 2]).round(3)
    array([0.135, 0.271, 0.271])
    """

    rate: Parameter

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return _events(generator, self.rate, size)


def _events(generator: Generator, mean: Numbers, size: tuple[int, ...]) -> Array:
    """NumPy refuses means near the limit of its integers, where the noise is negligible anyway."""
    return np.where(mean < 1e18, generator.poisson(np.minimum(mean, 1e18), size), np.floor(mean))


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(Parametric, Discrete, kind="negative_binomial"):
    """Counts of mean `rate` and variance `rate + dispersion * rate ** 2`."""

    rate: Parameter
    dispersion: Parameter

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        multiple = generator.gamma(1 / self.dispersion, self.dispersion, size)
        return _events(generator, np.where(multiple > 0, self.rate * multiple, 0.0), size)


@dataclass(frozen=True, eq=False, repr=False)
class BetaBinomial(Parametric, Discrete, kind="beta_binomial"):
    trials: Parameter
    a: Parameter
    b: Parameter

    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        size = (int(np.max(self.trials, initial=0)) + 1) * prod(self.batch_shape)
        if question in ("cdf", "quantile", "hdi") and size > MAX_SUMMED_COUNTS:
            raise InputError(
                f"Quantiles and cdf sum over the possible counts. "
                f"There are {size:,}, and the limit is {MAX_SUMMED_COUNTS:,}."
            )
        return super()._ask(question, argument)

    def _densest(self, level: float) -> tuple[Any, Any]:
        if np.any((self.a < 1) & (self.b < 1) & (self.trials > 1)):
            raise UndefinedError(f"{self!r} is likeliest at both ends, which make no one interval.")
        return super()._densest(level)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        trials = np.asarray(self.trials, dtype=np.int64)
        return generator.binomial(trials, generator.beta(self.a, self.b, size)).astype(float)
