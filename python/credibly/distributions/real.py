"""Distributions on the real line."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Distribution, Parametric, read_parameter
from credibly.distributions.conjugate import Conjugate
from credibly.distributions.observed import Measurements, common_shape
from credibly.errors import UndefinedError
from credibly.numeric import Array, Generator
from credibly.types import Parameter


class Symmetric(Parametric):
    """`loc + scale * z`, for a standard form `z` that is symmetric about its mode at zero."""

    loc: Parameter
    scale: Parameter

    def _mean(self) -> Any:
        if np.count_nonzero(self.tail_power <= 2):
            raise UndefinedError(f"{self!r} has no mean. Its median is its loc.")
        return self.loc


class NormalMean(Conjugate[Measurements]):
    """The distribution of the mean of Normal values whose noise is known."""

    def update(self, values: ArrayLike, *, sigma: ArrayLike) -> Self:
        """The posterior of a mean, from `values` along the last axis with known noise `sigma`.

        Parameters
        ----------
        values : array_like
            The measurements.
        sigma : float or array_like
            The standard deviation of the noise.

        Returns
        -------
        Normal or TruncatedNormal

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Normal(0, 1).update([1, 2, 3], sigma=1)
        Normal(1.5, 0.5)
        """
        return self.condition_on(Measurements.read(values, sigma))

    def _read_sigma(self, sigma: Any) -> Any:
        sigma = read_parameter(sigma, "sigma", positive=True)
        common_shape(mean=self, sigma=sigma)
        return sigma


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Symmetric, NormalMean, kind="normal"):
    """The Gaussian distribution with mean `loc` and standard deviation `scale`.

    Parameters
    ----------
    loc : float or array_like
        The centre.
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Normal(1, 2).interval(0.9).round(3)
    array([-2.29,  4.29])
    """

    loc: Parameter = 0.0
    scale: Parameter = 1.0

    def predictive(self, sigma: ArrayLike) -> "Normal":
        """The distribution of a new value with noise `sigma`.

        Parameters
        ----------
        sigma : float or array_like
            The standard deviation of the noise.

        Returns
        -------
        Normal

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Normal(1, 3).predictive(sigma=4)
        Normal(1, 5)
        """
        return Normal(self.loc, np.hypot(self.scale, self._read_sigma(sigma)))

    def _posterior(self, data: Measurements) -> "Normal":
        both = data.with_prior(self.loc, 1 / self.scale)
        return Normal(both.mean, 1 / both.inverse_se)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        draws = generator.standard_normal(size)
        draws *= self.scale
        draws += self.loc
        return draws


class Student(Symmetric):
    """Student's t distribution, whatever fixes its degrees of freedom."""

    df: Parameter

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        z = generator.standard_t(self.df, size)
        return self.loc + np.where((z == 0) | (self.scale == 0), 0.0, self.scale * z)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Student, kind="student_t"):
    """Student's t distribution with `df` degrees of freedom, shifted and scaled.

    Parameters
    ----------
    df : float or array_like
        Degrees of freedom, positive.
    loc : float or array_like
        The centre.
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.StudentT(4, 1, 2).interval(0.9).round(3)
    array([-3.264,  5.264])
    """

    df: Parameter
    loc: Parameter = 0.0
    scale: Parameter = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Cauchy(Student, kind="cauchy"):
    """Student's t distribution with one degree of freedom.

    Parameters
    ----------
    loc : float or array_like
        The centre.
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.Cauchy(0, 2).cdf(2), 3)
    0.75
    """

    loc: Parameter = 0.0
    scale: Parameter = 1.0
    df = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Symmetric, kind="laplace"):
    """The density `exp(-|x - loc| / scale) / (2 scale)`.

    Parameters
    ----------
    loc : float or array_like
        The centre.
    scale : float or array_like
        Positive.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Laplace(0, 1).interval(0.9).round(3)
    array([-2.303,  2.303])
    """

    loc: Parameter = 0.0
    scale: Parameter = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Flat(Parametric, kind="flat"):
    """The improper prior of constant density. On sigma it is uniform on sigma, not on its log.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Flat().logpdf([-5, 100])
    array([0., 0.])
    """

    tail_power = 0.0

    def _logpdf(self, x: Array) -> Any:
        return np.zeros_like(x)

    def _undefined(self, *_: Any, **__: Any) -> NoReturn:
        raise UndefinedError("Flat() is improper: it has no moments, quantiles or draws.")

    _mean = _sd = _cdf = _quantile = _densest = _undefined
    _mode = Distribution._mode
