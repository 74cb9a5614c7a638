"""The Uniform distribution, and the truncated Normal that measurements make of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Distribution, along_first_axis
from credibly.distributions.contrast import Difference
from credibly.distributions.inversion import invert
from credibly.distributions.observed import Measurements
from credibly.distributions.real import Normal, NormalMean
from credibly.errors import InputError
from credibly.numeric import Array, legendre_rule

# A density this far below its peak, in logarithm, adds nothing to an integral.
NEGLIGIBLE = 50.0
NODES = 64


class Bounded(NormalMean):
    """The distribution of a Normal mean that lies between `low` and `high`."""

    low: Any
    high: Any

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
class Uniform(Bounded):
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

    low: Any
    high: Any
    _signed: ClassVar[tuple[str, ...]] = ("low", "high")

    def _posterior(self, data: Measurements) -> Bounded:
        if not np.all(data.count):
            return Uniform(self.low + 0 * data.mean, self.high)
        return TruncatedNormal.computed(data.mean, 1 / data.inverse_se, self.low, self.high)

    def _mean(self) -> Any:
        return (self.low + self.high) / 2

    def _sd(self) -> Any:
        return (self.high - self.low) / np.sqrt(12)

    def _logpdf(self, x: Array) -> Any:
        return np.where((x >= self.low) & (x <= self.high), -np.log(self.high - self.low), -np.inf)

    def _cdf(self, x: Array) -> Any:
        return np.clip((x - self.low) / (self.high - self.low), 0, 1)

    def _quantile(self, probability: Array) -> Any:
        return self.low + probability * (self.high - self.low)


@dataclass(frozen=True, eq=False, repr=False)
class TruncatedNormal(Bounded):
    """`Normal(loc, scale)`, given that it lies between `low` and `high`.

    It is integrated in scales from its mode. The usual formulas cancel when `loc` is far outside.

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

    loc: Any
    scale: Any
    low: Any
    high: Any
    _signed: ClassVar[tuple[str, ...]] = ("loc", "low", "high")

    def _posterior(self, data: Measurements) -> Bounded:
        both = data.with_prior(self.loc, 1 / self.scale)
        return TruncatedNormal.computed(both.mean, 1 / both.inverse_se, self.low, self.high)

    def _mode(self) -> Any:
        return np.clip(self.loc, self.low, self.high)

    def _log_kernel(self, t: Any) -> Any:
        return -t * ((self._mode() - self.loc) / self.scale + t / 2)

    @cached_property
    def _limits(self) -> tuple[Any, Any]:
        """Of integration, in scales from the mode."""
        slope = np.abs(self._mode() - self.loc) / self.scale
        most = 2 * NEGLIGIBLE / (slope + np.hypot(slope, np.sqrt(2 * NEGLIGIBLE)))
        low, high = (
            np.clip((end - self._mode()) / self.scale, -most, most) for end in self.support
        )
        return low, high

    def _masses(self, high: Any) -> tuple[Array, Array]:
        """Nodes from the low end up to `high`, along a first axis, and the mass at each."""
        low, high = np.broadcast_arrays(self._limits[0], high)
        nodes, weights = (along_first_axis(one, low.ndim) for one in legendre_rule(NODES))
        t = low + (high - low) * nodes
        return t, (high - low) * weights * np.exp(self._log_kernel(t))

    @cached_property
    def _moments(self) -> tuple[Any, Any, Any]:
        """The total mass, and the mean and standard deviation in scales from the mode."""
        t, masses = self._masses(self._limits[1])
        mean = np.average(t, axis=0, weights=masses)
        variance = np.average((t - mean) ** 2, axis=0, weights=masses)
        return masses.sum(axis=0), mean, np.sqrt(variance)

    def _mean(self) -> Any:
        return np.clip(self._mode() + self.scale * self._moments[1], self.low, self.high)

    def _sd(self) -> Any:
        return self.scale * self._moments[2]

    def _logpdf(self, x: Array) -> Any:
        t = (x - self._mode()) / self.scale
        density = self._log_kernel(t) - np.log(self.scale * self._moments[0])
        return np.where((x >= self.low) & (x <= self.high), density, -np.inf)

    def _share_below(self, t: Array) -> Array:
        return np.asarray(self._masses(np.clip(t, *self._limits))[1].sum(axis=0) / self._moments[0])

    def _cdf(self, x: Array) -> Any:
        return np.minimum(self._share_below((x - self._mode()) / self.scale), 1)

    def _quantile(self, probability: Array) -> Any:
        inner = np.clip(self._broadcast(probability), 1e-20, 1 - 1e-14)
        _, mean, sd = self._moments
        t = invert(self._share_below, inner, mean, sd, whole=False)
        return self._with_ends(probability, np.clip(self._mode() + self.scale * t, *self.support))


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
