"""Distributions of positive numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Parametric, read_parameter
from credibly.distributions.conjugate import Conjugate
from credibly.distributions.discrete import NegativeBinomial
from credibly.distributions.observed import Events, common_shape
from credibly.errors import InputError
from credibly.numeric import Generator
from credibly.types import Parameter


class Positive(Parametric):
    support = 0.0, np.inf


@dataclass(frozen=True, eq=False, repr=False)
class HalfNormal(Positive, kind="half_normal"):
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

    scale: Parameter = 1.0

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.scale * np.abs(generator.standard_normal(size))


@dataclass(frozen=True, eq=False, repr=False)
class HalfStudentT(Positive, kind="half_student_t"):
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

    df: Parameter
    scale: Parameter = 1.0

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.scale * np.abs(generator.standard_t(self.df, size))


@dataclass(frozen=True, eq=False, repr=False)
class HalfCauchy(Positive, kind="half_cauchy"):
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

    scale: Parameter = 1.0

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.scale * np.abs(generator.standard_t(1.0, size))


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(Positive, kind="exponential"):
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

    rate: Parameter = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Positive, Conjugate[Events], kind="gamma"):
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

    shape: Parameter
    rate: Parameter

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

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.standard_gamma(self.shape, size) / self.rate


@dataclass(frozen=True, eq=False, repr=False)
class InverseGamma(Positive, kind="inverse_gamma"):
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

    shape: Parameter
    scale: Parameter

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.scale / generator.standard_gamma(self.shape, size)


@dataclass(frozen=True, eq=False, repr=False)
class LogNormal(Positive, kind="log_normal"):
    """Its logarithm is `Normal(loc, scale)`.

    Parameters
    ----------
    loc : float or array_like
        The logarithm of the median.
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.LogNormal(0, 1).interval(0.9).round(2)
    array([0.19, 5.18])
    """

    loc: Parameter = 0.0
    scale: Parameter = 1.0

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        draws = generator.normal(self.loc, self.scale, size)
        return np.exp(draws, out=draws)


@dataclass(frozen=True, eq=False, repr=False)
class LogUniform(Parametric, kind="log_uniform"):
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

    low: Parameter
    high: Parameter
    _signed = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.all(self.low < self.high):
            raise InputError(f"{self!r} needs low below high.")

    @property
    def support(self) -> tuple[Any, Any]:
        return self.low, self.high


@dataclass(frozen=True, eq=False, repr=False)
class RootInverseGamma(Positive, kind="root_inverse_gamma"):
    """The distribution of sigma when its square is `InverseGamma(shape, scale)`."""

    shape: Parameter
    scale: Parameter

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return np.sqrt(self.scale / generator.standard_gamma(self.shape, size))
