"""Distributions on the real line."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.base import Parametric, read_parameter
from credibly.distributions.conjugate import Conjugate
from credibly.distributions.observed import Measurements, common_shape
from credibly.errors import UndefinedError
from credibly.numeric import LOG_ROOT_TWO_PI, Array, Generator, special


class Symmetric(Parametric):
    """`loc + scale * z`, for a standard form `z` that is symmetric about its mode at zero."""

    loc: Any
    scale: Any

    @abstractmethod
    def _standard_logpdf(self, z: Array) -> Any: ...

    @abstractmethod
    def _standard_cdf(self, z: Array) -> Any: ...

    @abstractmethod
    def _standard_quantile(self, probability: Array) -> Any: ...

    @abstractmethod
    def _standard_sd(self) -> Any: ...

    def _standard_draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._standard_quantile(generator.random(size))

    def _from_standard(self, z: Any) -> Any:
        return self.loc + np.where((z == 0) | (self.scale == 0), 0.0, self.scale * z)

    def _mean(self) -> Any:
        if np.any(self.tail_power <= 2):
            raise UndefinedError(f"{self!r} has no mean. Its median is its loc.")
        return self.loc

    def _mode(self) -> Any:
        return self.loc

    def _sd(self) -> Any:
        return self.scale * np.where(self.scale == 0, 0.0, self._standard_sd())

    def _logpdf(self, x: Array) -> Any:
        density = self._standard_logpdf((x - self.loc) / self.scale) - np.log(self.scale)
        return np.where(self.scale == 0, np.where(x == self.loc, np.inf, -np.inf), density)

    def _cdf(self, x: Array) -> Any:
        z = np.where(np.isinf(x), x, (x - self.loc) / self.scale)
        return np.where(self.scale == 0, x >= self.loc, self._standard_cdf(z))

    def _quantile(self, probability: Array) -> Any:
        return self._from_standard(self._standard_quantile(probability))

    def _guess(self) -> tuple[Any, Any]:
        return self.loc, self.scale

    def _densest(self, level: float) -> tuple[Any, Any]:
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._from_standard(self._standard_draw(generator, size))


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
class Normal(Symmetric, NormalMean):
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

    loc: Any = 0.0
    scale: Any = 1.0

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

    def _standard_logpdf(self, z: Array) -> Any:
        return -0.5 * z * z - LOG_ROOT_TWO_PI

    def _standard_cdf(self, z: Array) -> Any:
        return special().ndtr(z)

    def _standard_quantile(self, probability: Array) -> Any:
        return special().ndtri(probability)

    def _standard_sd(self) -> Any:
        return 1.0

    def _standard_draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.standard_normal(size)


class Student(Symmetric):
    """Student's t distribution, whatever fixes its degrees of freedom."""

    @property
    @abstractmethod
    def freedom(self) -> Any: ...

    @property
    def tail_power(self) -> Any:
        return self.freedom + 1

    def _standard_logpdf(self, z: Array) -> Any:
        df = self.freedom
        constant = np.log(special().poch(df / 2, 0.5)) - 0.5 * np.log(np.pi * df)
        return constant - (df + 1) / 2 * np.logaddexp(0, 2 * np.log(np.abs(z)) - np.log(df))

    def _standard_cdf(self, z: Array) -> Any:
        return special().stdtr(self.freedom, z)

    def _standard_quantile(self, probability: Array) -> Any:
        tail = np.minimum(probability, 1 - probability)
        size = np.where(tail == 0, np.inf, np.abs(special().stdtrit(self.freedom, tail)))
        return np.sign(probability - 0.5) * size

    def _standard_sd(self) -> Any:
        with np.errstate(divide="ignore"):
            return np.sqrt(self.freedom / np.maximum(self.freedom - 2, 0))

    def _standard_draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.standard_t(self.freedom, size)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Student):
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

    df: Any
    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def freedom(self) -> Any:
        return self.df


@dataclass(frozen=True, eq=False, repr=False)
class Cauchy(Student):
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

    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def freedom(self) -> Any:
        return 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Symmetric):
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

    loc: Any = 0.0
    scale: Any = 1.0

    def _standard_logpdf(self, z: Array) -> Any:
        return -np.abs(z) - np.log(2)

    def _standard_cdf(self, z: Array) -> Any:
        tail = 0.5 * np.exp(-np.abs(z))
        return np.where(z < 0, tail, 1 - tail)

    def _standard_quantile(self, probability: Array) -> Any:
        return np.sign(0.5 - probability) * np.log(2 * np.minimum(probability, 1 - probability))

    def _standard_sd(self) -> Any:
        return np.sqrt(2)


@dataclass(frozen=True, eq=False, repr=False)
class Flat(Parametric):
    """The improper prior of constant density. On sigma it is uniform on sigma, not on its log.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Flat().logpdf([-5, 100])
    array([0., 0.])
    """

    @property
    def tail_power(self) -> Any:
        return 0.0

    def _logpdf(self, x: Array) -> Any:
        return np.zeros_like(x)

    def _undefined(self, *_: Any, **__: Any) -> NoReturn:
        raise UndefinedError("Flat() is improper: it has no moments, quantiles or draws.")

    _mean = _sd = _cdf = _quantile = _undefined
