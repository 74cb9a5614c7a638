"""Distributions on the real line, or on an interval of it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from credibly.distributions.base import Parametric
from credibly.errors import InputError, UndefinedError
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

    def _draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._from_standard(self._standard_draw(generator, size))


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Symmetric):
    """The Gaussian distribution with mean `loc` and standard deviation `scale`."""

    loc: Any = 0.0
    scale: Any = 1.0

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
    """Student's t distribution with `df` degrees of freedom, shifted and scaled."""

    df: Any
    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def freedom(self) -> Any:
        return self.df


@dataclass(frozen=True, eq=False, repr=False)
class Cauchy(Student):
    """Student's t distribution with one degree of freedom."""

    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def freedom(self) -> Any:
        return 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(Symmetric):
    """The density `exp(-|x - loc| / scale) / (2 scale)`."""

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
class Uniform(Parametric):
    """Equal density between `low` and `high`."""

    low: Any
    high: Any
    _signed: ClassVar[tuple[str, ...]] = ("low", "high")

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.any(self.low >= self.high):
            raise InputError(f"{self!r} needs its low end below its high end.")

    @property
    def support(self) -> tuple[Any, Any]:
        return self.low, self.high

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
class Flat(Parametric):
    """The improper prior of constant density. On sigma it is uniform on sigma, not on its log."""

    @property
    def tail_power(self) -> Any:
        return 0.0

    def _logpdf(self, x: Array) -> Any:
        return np.zeros_like(x)

    def _undefined(self, *_: Any, **__: Any) -> NoReturn:
        raise UndefinedError("Flat() is improper: it has no moments, quantiles or draws.")

    _mean = _sd = _cdf = _quantile = _undefined
