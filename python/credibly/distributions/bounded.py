"""The Uniform distribution, and the truncated Normal that measurements make of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Distribution
from credibly.distributions.contrast import Difference
from credibly.distributions.observed import Measurements
from credibly.distributions.real import Normal, NormalMean
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.types import Parameter


class Bounded(NormalMean):
    """The distribution of a Normal mean that lies between `low` and `high`."""

    low: Parameter
    high: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.low >= self.high):
            raise InputError(f"{self!r} needs its low end below its high end.")

    @property
    def support(self) -> tuple[Any, Any]:
        return self.low, self.high

    def predictive(self, sigma: ArrayLike) -> Distribution:
        """The distribution of a new value with noise `sigma`.

        Parameters
        ----------
        sigma : float or array_like
            The standard deviation of the noise.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import credibly as cr
        >>> round(cr.Uniform(0, 1).predictive(sigma=1).sd, 3)
        1.041
        """
        return Convolution(self, Normal(0.0, self._read_sigma(sigma)))


@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Bounded, kind="uniform"):
    """Equal density between `low` and `high`.

    Parameters
    ----------
    low, high : float or array_like
        The bounds, with `low` below `high`.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Uniform(0, 10).interval(0.9).round(3)
    array([0.5, 9.5])
    """

    low: Parameter
    high: Parameter

    def _posterior(self, data: Measurements) -> Bounded:
        if not np.all(data.count):
            return Uniform(self.low + 0 * data.mean, self.high)
        return TruncatedNormal.computed(data.mean, 1 / data.inverse_se, self.low, self.high)


@dataclass(frozen=True, eq=False, repr=False)
class TruncatedNormal(Bounded, kind="truncated_normal"):
    """`Normal(loc, scale)`, given that it lies between `low` and `high`.

    It stays accurate when `loc` is far outside them.

    Parameters
    ----------
    loc, scale : float or array_like
        Of the Normal before truncation.
    low, high : float or array_like
        The bounds, with `low` below `high`.

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.TruncatedNormal(0, 1, 0, 2).mean, 3)
    0.723
    """

    loc: Parameter
    scale: Parameter
    low: Parameter
    high: Parameter

    def _posterior(self, data: Measurements) -> Bounded:
        both = data.with_prior(self.loc, 1 / self.scale)
        return TruncatedNormal.computed(both.mean, 1 / both.inverse_se, self.low, self.high)


class Convolution(Difference):
    """A bounded mean plus Normal noise."""

    first: Bounded
    second: Normal

    def _logpdf(self, x: Array) -> Any:
        """The evidence of one measurement, which stays accurate far into the tails."""
        sigma = self.second.scale
        one = Measurements(1.0, np.where(np.isinf(x), 0.0, x), 1 / sigma, 0.0, np.log(sigma))
        prior = self.first.computed(*self.first.parameters.values())
        return np.where(np.isinf(x), -np.inf, prior.condition_on(one).log_evidence)
