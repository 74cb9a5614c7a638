"""Distributions of positive numbers."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Parametric, read_parameter
from credibly.distributions.conjugate import Conjugate
from credibly.distributions.discrete import NegativeBinomial
from credibly.distributions.observed import Events, common_shape
from credibly.distributions.real import Cauchy, Normal, StudentT, Symmetric
from credibly.errors import InputError
from credibly.numeric import Array, Generator, special
from credibly.types import Numbers


class Positive(Parametric):
    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    @abstractmethod
    def _inside_logpdf(self, x: Array) -> Any: ...

    def _logpdf(self, x: Array) -> Any:
        return np.where((x >= 0) & (x < np.inf), self._inside_logpdf(x), -np.inf)


def _gamma_logpdf(shape: Any, rate: Any, x: Array) -> Any:
    z = rate * x
    return np.log(rate) + special().xlogy(shape - 1, z) - z - special().gammaln(shape)


class Half(Positive):
    """The absolute value of a symmetric distribution about zero."""

    _symmetric: ClassVar[Callable[..., Symmetric]]

    @cached_property
    def unfolded(self) -> Symmetric:
        """The symmetric distribution whose absolute value this is."""
        return self._symmetric(loc=0.0, **self.parameters)

    @property
    def tail_power(self) -> Any:
        return self.unfolded.tail_power

    def _mode(self) -> Any:
        return 0.0

    def _mean(self) -> Any:
        # For Normal and t forms alike, the density at zero and the tail fix the mean.
        whole = self.unfolded
        with np.errstate(divide="ignore"):
            tail = 1 + 1 / np.maximum(whole.tail_power - 2, 0)
        return 2 * whole.scale * np.exp(whole.logpdf(0.0) + np.log(whole.scale)) * tail

    def _sd(self) -> Any:
        root_square = self.unfolded.sd
        with np.errstate(invalid="ignore"):
            spread = root_square * np.sqrt(1 - np.divide(self._mean(), root_square) ** 2)
        return np.where(np.isinf(root_square), np.inf, spread)

    def _inside_logpdf(self, x: Array) -> Any:
        return np.log(2) + self.unfolded.logpdf(x)

    def _cdf(self, x: Array) -> Any:
        return np.maximum(1 - 2 * self.unfolded.cdf(-x), 0)

    def _quantile(self, probability: Array) -> Any:
        return np.abs(self.unfolded.quantile((1 - probability) / 2))

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return np.abs(self.unfolded.draw(generator, size))


@dataclass(frozen=True, eq=False, repr=False)
class HalfNormal(Half):
    """The absolute value of `Normal(0, scale)`.

    Parameters
    ----------
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.HalfNormal(2).interval(0.9).round(3)
    array([0.125, 3.92 ])
    """

    scale: Any = 1.0
    _symmetric = Normal


@dataclass(frozen=True, eq=False, repr=False)
class HalfStudentT(Half):
    """The absolute value of `StudentT(df, 0, scale)`.

    Parameters
    ----------
    df : float or array_like
        Degrees of freedom, positive.
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.HalfStudentT(4, 2).interval(0.9).round(3)
    array([0.133, 5.553])
    """

    df: Any
    scale: Any = 1.0
    _symmetric = StudentT


@dataclass(frozen=True, eq=False, repr=False)
class HalfCauchy(Half):
    """The absolute value of `Cauchy(0, scale)`.

    Parameters
    ----------
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.HalfCauchy(2).quantile(0.5), 3)
    2.0
    """

    scale: Any = 1.0
    _symmetric = Cauchy


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(Positive):
    """The density `rate * exp(-rate * x)`.

    Parameters
    ----------
    rate : float or array_like
        Positive. The mean is its reciprocal.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Exponential(4).mean
    0.25
    """

    rate: Any = 1.0

    def _mean(self) -> Any:
        return 1 / self.rate

    def _sd(self) -> Any:
        return 1 / self.rate

    def _mode(self) -> Any:
        return 0.0

    def _inside_logpdf(self, x: Array) -> Any:
        return np.log(self.rate) - self.rate * x

    def _cdf(self, x: Array) -> Any:
        return -np.expm1(-self.rate * np.maximum(x, 0))

    def _quantile(self, probability: Array) -> Any:
        return -np.log1p(-probability) / self.rate


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Positive, Conjugate[Events]):
    """A density in proportion to `x ** (shape - 1) * exp(-rate * x)`.

    Parameters
    ----------
    shape, rate : float or array_like
        Positive. The mean is `shape / rate`.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Gamma(3, 2).interval(0.9).round(3)
    array([0.409, 3.148])
    """

    shape: Any
    rate: Any

    def update(self, *, counts: ArrayLike, exposure: ArrayLike | None = None) -> "Gamma":
        """The posterior of a Poisson rate, after `counts` events in all of `exposure`.

        Arrays broadcast, with a posterior for each entry. A lone count's exposure defaults to one.

        Parameters
        ----------
        counts : int or array_like
            The total number of events.
        exposure : float or array_like, optional
            The time or amount in which they were counted.

        Returns
        -------
        Gamma

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Gamma(2, 1).update(counts=7, exposure=3)
        Gamma(9, 4)
        """
        return self.condition_on(Events.read(counts, exposure))

    def predictive(self, exposure: ArrayLike = 1.0) -> NegativeBinomial:
        """The distribution of the count in a new `exposure`.

        Parameters
        ----------
        exposure : float or array_like
            Positive.

        Returns
        -------
        Distribution
            A negative binomial.

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Gamma(9, 4).predictive(exposure=2).interval(0.9)
        array([1., 9.])
        """
        exposure = read_parameter(exposure, "exposure", positive=True)
        common_shape(rate=self, exposure=exposure)
        return NegativeBinomial.computed(self._mean() * exposure, 1 / self.shape)

    def _posterior(self, data: Events) -> "Gamma":
        return Gamma(self.shape + data.counts, self.rate + data.exposure)

    @property
    def edge_powers(self) -> tuple[Numbers, Numbers]:
        """The power of `x` that the cdf follows near zero, and 1 for the lack of an upper bound."""
        return self.shape, 1.0

    @property
    def reciprocal_moments(self) -> tuple[Numbers, Numbers]:
        """The mean and the standard deviation of `1 / x`."""
        reciprocal = InverseGamma(self.shape, self.rate)
        return reciprocal.mean, reciprocal.sd

    def _mean(self) -> Any:
        return self.shape / self.rate

    def _sd(self) -> Any:
        return np.sqrt(self.shape) / self.rate

    def _mode(self) -> Any:
        return np.maximum(self.shape - 1, 0) / self.rate

    def _inside_logpdf(self, x: Array) -> Any:
        return _gamma_logpdf(self.shape, self.rate, x)

    def _cdf(self, x: Array) -> Any:
        return special().gammainc(self.shape, self.rate * np.maximum(x, 0))

    def _quantile(self, probability: Array) -> Any:
        return special().gammaincinv(self.shape, probability) / self.rate

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.standard_gamma(self.shape, size) / self.rate


@dataclass(frozen=True, eq=False, repr=False)
class InverseGamma(Positive):
    """The reciprocal of `Gamma(shape, rate=scale)`.

    Parameters
    ----------
    shape, scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.InverseGamma(3, 2).mean
    1.0
    """

    shape: Any
    scale: Any

    @property
    def tail_power(self) -> Any:
        return self.shape + 1

    def _mean(self) -> Any:
        with np.errstate(divide="ignore"):
            return self.scale / np.maximum(self.shape - 1, 0)

    def _sd(self) -> Any:
        with np.errstate(divide="ignore"):
            return self._mean() / np.sqrt(np.maximum(self.shape - 2, 0))

    def _mode(self) -> Any:
        return self.scale / (self.shape + 1)

    def _inside_logpdf(self, x: Array) -> Any:
        density = _gamma_logpdf(self.shape, self.scale, 1 / x) - 2 * np.log(x)
        return np.where(1 / np.abs(x) < np.inf, density, -np.inf)

    def _cdf(self, x: Array) -> Any:
        return special().gammaincc(self.shape, self.scale / np.where(x > 0, x, 0.0))

    def _quantile(self, probability: Array) -> Any:
        return self.scale / special().gammainccinv(self.shape, probability)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.scale / generator.standard_gamma(self.shape, size)


@dataclass(frozen=True, eq=False, repr=False)
class LogUniform(Positive):
    """Its logarithm is uniform between those of `low` and `high`.

    Parameters
    ----------
    low, high : float or array_like
        Positive bounds, with `low` below `high`.

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.LogUniform(1, 100).quantile(0.5), 3)
    10.0
    """

    low: Any
    high: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.all(self.low < self.high):
            raise InputError(f"{self!r} needs low below high.")

    @property
    def support(self) -> tuple[Any, Any]:
        return self.low, self.high

    @property
    def _log_width(self) -> Any:
        return np.log(self.high / self.low)

    def _mean(self) -> Any:
        return (self.high - self.low) / self._log_width

    def _sd(self) -> Any:
        return np.sqrt(self._mean() * ((self.high + self.low) / 2 - self._mean()))

    def _mode(self) -> Any:
        return self.low

    def _inside_logpdf(self, x: Array) -> Any:
        return np.where((x >= self.low) & (x <= self.high), -np.log(x * self._log_width), -np.inf)

    def _cdf(self, x: Array) -> Any:
        return np.log(np.clip(x, self.low, self.high) / self.low) / self._log_width

    def _quantile(self, probability: Array) -> Any:
        return self._with_ends(probability, self.low * np.exp(probability * self._log_width))


@dataclass(frozen=True, eq=False, repr=False)
class RootInverseGamma(Positive):
    """The distribution of sigma when its square is `InverseGamma(shape, scale)`."""

    shape: Any
    scale: Any

    @cached_property
    def _square(self) -> InverseGamma:
        return InverseGamma(self.shape, self.scale)

    @property
    def tail_power(self) -> Any:
        return 2 * self.shape + 1

    def _mean(self) -> Any:
        with np.errstate(divide="ignore"):
            return np.sqrt(self.scale) / special().poch(np.maximum(self.shape - 0.5, 0), 0.5)

    def _sd(self) -> Any:
        # The log of E[sigma²] / E[sigma]². Its series takes over where the difference cancels.
        excess = np.where(self.shape > 1, self.shape - 1, 1.0)
        log_ratio = np.where(
            excess < 300,
            np.log(special().poch(excess + 0.5, 0.5) ** 2 / excess),
            1 / (4 * excess) - 1 / (96 * excess**3),
        )
        return np.where(self.shape > 1, self._mean() * np.sqrt(np.expm1(log_ratio)), np.inf)

    def _mode(self) -> Any:
        return np.sqrt(self.scale / (self.shape + 0.5))

    def _inside_logpdf(self, x: Array) -> Any:
        return self._square.logpdf(x * x) + np.log(2 * x)

    def _cdf(self, x: Array) -> Any:
        return self._square.cdf(x * np.abs(x))

    def _quantile(self, probability: Array) -> Any:
        return np.sqrt(self._square.quantile(probability))

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return np.sqrt(self._square.draw(generator, size))
