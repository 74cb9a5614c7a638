"""What every distribution offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly import _core
from credibly.errors import InputError, UndefinedError
from credibly.execution import ONE_THREAD
from credibly.numeric import LARGEST, Array, Generator, read_only, reserve
from credibly.options import fixed_seed, fraction, tail_probability, whole_number
from credibly.tables.table import read_table
from credibly.types import Numbers

# Two gigabytes of float64.
MAX_DRAWN_VALUES = 1 << 28


def check_draw_count(values: int) -> None:
    if values > MAX_DRAWN_VALUES:
        raise InputError(
            f"The draws would hold {values:,} numbers, and the limit is {MAX_DRAWN_VALUES:,}. "
            "Ask for fewer."
        )
    # A sampler holds its draws several times over while it judges them.
    reserve(5 * values, "The draws")


def draw_sample(
    draw: Callable[[Generator, tuple[int, ...]], Any], shape: tuple[int, ...], n: int, seed: Any
) -> Array:
    """`n` draws of `shape`, once the arguments have passed their checks."""
    size = (whole_number("n", n, least=0), *shape)
    check_draw_count(prod(size))
    with np.errstate(all="ignore"):
        return np.asarray(draw(np.random.default_rng(fixed_seed(seed)), size))


def number_or_array(values: Any) -> Numbers:
    """A Python float in place of an array of no dimensions."""
    return values if getattr(values, "ndim", 0) else float(values)


def read_floats(value: Any, label: str) -> Array:
    """As a float64 array, which is not copied if it is one already."""
    if type(value) is float or (type(value) is np.ndarray and value.dtype == np.float64):
        return np.asarray(value)
    return read_table(value, label).values.astype(np.float64, copy=False)


class Distribution(ABC):
    """A distribution of one number, or an array of such distributions.

    Methods broadcast their argument against the distribution's `batch_shape`.

    Examples
    --------
    >>> import credibly as cr
    >>> normals = cr.Normal([0, 10], 2)
    >>> normals.batch_shape
    (2,)
    >>> normals.interval(0.95).round(2)
    array([[-3.92,  3.92],
           [ 6.08, 13.92]])
    """

    _is_discrete: ClassVar[bool] = False

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """How many distributions this holds: `()` for one."""

    @property
    def mean(self) -> Numbers:
        return self._spread(self._mean())

    @property
    def sd(self) -> Numbers:
        """The standard deviation, which is infinite under heavy enough tails."""
        return self._spread(self._sd())

    @property
    def map(self) -> Numbers:
        """The mode."""
        return self._spread(self._mode())

    @property
    def support(self) -> tuple[Any, Any]:
        """The least and the greatest possible value."""
        return -np.inf, np.inf

    @property
    def tail_power(self) -> Any:
        """The density falls as `x ** -tail_power` for large `x`. Infinite for lighter tails."""
        return np.inf

    def logpdf(self, x: ArrayLike) -> Numbers:
        """The logarithm of the density.

        Parameters
        ----------
        x : float or array_like
            It broadcasts against the distributions.

        Returns
        -------
        float or ndarray
        """
        return self._apply(self._logpdf, x)

    def pdf(self, x: ArrayLike) -> Numbers:
        """The density.

        Parameters
        ----------
        x : float or array_like
            It broadcasts against the distributions.

        Returns
        -------
        float or ndarray
        """
        return number_or_array(np.exp(self.logpdf(x)))

    def cdf(self, x: ArrayLike) -> Numbers:
        """The probability of a value of at most `x`.

        Parameters
        ----------
        x : float or array_like
            It broadcasts against the distributions.

        Returns
        -------
        float or ndarray
        """
        return self._apply(self._cdf, x)

    def quantile(self, probability: ArrayLike) -> Numbers:
        """The inverse of `cdf`.

        Parameters
        ----------
        probability : float or array_like
            From 0 to 1.

        Returns
        -------
        float or ndarray
        """
        values = read_floats(probability, "probability")
        if np.count_nonzero((values >= 0) & (values <= 1)) < values.size:
            raise InputError("A probability must lie between 0 and 1.")
        return self._apply(self._quantile, values)

    def interval(self, level: float = 0.95) -> Array:
        """The equal-tailed interval, with its two ends along the last axis.

        Parameters
        ----------
        level : float
            The probability inside, between 0 and 1.

        Returns
        -------
        ndarray
        """
        tail = tail_probability(level)
        tails = np.array([tail, 1 - tail]).reshape(2, *[1] * len(self.batch_shape))
        with np.errstate(all="ignore"):
            return np.stack(tuple(self._quantile(tails)), axis=-1)

    def hdi(self, level: float = 0.95) -> Array:
        """As `interval`, but of the highest density: the shortest that holds `level`.

        Parameters
        ----------
        level : float
            The probability inside, between 0 and 1.

        Returns
        -------
        ndarray
        """
        with np.errstate(all="ignore"):
            ends = self._densest(fraction("level", level))
        return np.stack([np.broadcast_to(end, self.batch_shape) for end in ends], axis=-1)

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
        return draw_sample(self.draw, self.batch_shape, n, seed)

    def _apply(self, function: Callable[[Array], Any], x: Any) -> Numbers:
        values, shape = read_floats(x, "x"), self.batch_shape
        if np.count_nonzero(np.isnan(values)):
            raise InputError("The argument holds a missing value (NaN or masked).")
        for given, own in zip(values.shape[::-1], shape[::-1], strict=False):
            if given != own and 1 not in (given, own):
                raise InputError(
                    f"Values of shape {values.shape} do not fit distributions of shape {shape}."
                )
        # Limits such as log(0) are meant.
        with np.errstate(all="ignore"):
            return number_or_array(function(values))

    def _spread(self, values: Any) -> Numbers:
        return np.broadcast_to(values, self.batch_shape) if self.batch_shape else float(values)

    def _broadcast(self, x: Array) -> Array:
        return x + np.zeros(self.batch_shape)

    def _with_ends(self, probability: Array, quantiles: Any) -> Any:
        """Quantiles that were searched for, with the support's ends at probabilities 0 and 1."""
        low, high = self.support
        return np.where(probability == 0, low, np.where(probability == 1, high, quantiles))

    @abstractmethod
    def _mean(self) -> Any: ...

    @abstractmethod
    def _sd(self) -> Any: ...

    @abstractmethod
    def _logpdf(self, x: Array) -> Any: ...

    @abstractmethod
    def _cdf(self, x: Array) -> Any: ...

    @abstractmethod
    def _quantile(self, probability: Array) -> Any: ...

    def _mode(self) -> Any:
        raise UndefinedError(f"{self!r} has no mode that is known to be unique.")

    def _densest(self, level: float) -> tuple[Any, Any]:
        shape = self.batch_shape

        def describe(probabilities: Array) -> Array:
            ends = self._quantile(probabilities.reshape(2, *shape))
            return np.concatenate([ends, self._logpdf(ends)]).reshape(4, -1)

        found = _core.shortest_intervals(describe, prod(shape), level, self._is_discrete)
        low, high = found.reshape(2, *shape)
        return low, high

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._quantile(generator.random(size))


class Queried(Distribution):
    """A distribution that puts its questions to the core, or to another distribution."""

    @abstractmethod
    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        """The answer of the public method or property of that name."""

    def _mean(self) -> Any:
        return self._ask("mean")

    def _sd(self) -> Any:
        return self._ask("sd")

    def _logpdf(self, x: Array) -> Any:
        return self._ask("logpdf", x)

    def _cdf(self, x: Array) -> Any:
        return self._ask("cdf", x)

    def _quantile(self, probability: Array) -> Any:
        return self._ask("quantile", probability)

    def _densest(self, level: float) -> tuple[Any, Any]:
        ends = self._ask("hdi", level)
        return ends[..., 0], ends[..., 1]


class Delegating(Queried):
    """Another distribution, but for what a subclass overrides."""

    @property
    @abstractmethod
    def _inner(self) -> Distribution: ...

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._inner.batch_shape

    @property
    def support(self) -> tuple[Any, Any]:
        return self._inner.support

    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        found = getattr(self._inner, question)
        return found(argument) if callable(found) else found

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._inner.draw(generator, size)


class Joint(ABC):
    """A distribution of several numbers, whose summaries are those of its marginals."""

    @property
    @abstractmethod
    def marginals(self) -> Distribution: ...

    @abstractmethod
    def logpdf(self, x: ArrayLike) -> Numbers: ...

    def pdf(self, x: ArrayLike) -> Numbers:
        """The density whose logarithm is `logpdf`.

        Parameters
        ----------
        x : array_like
            As for `logpdf`.

        Returns
        -------
        float or ndarray
        """
        return number_or_array(np.exp(self.logpdf(x)))

    @property
    def sd(self) -> Numbers:
        """The standard deviation of each marginal."""
        return self.marginals.sd

    def interval(self, level: float = 0.95) -> Array:
        """The marginals' equal-tailed intervals, with their ends along a new last axis.

        Parameters
        ----------
        level : float
            The probability inside, between 0 and 1.

        Returns
        -------
        ndarray
        """
        return self.marginals.interval(level)

    def hdi(self, level: float = 0.95) -> Array:
        """As `interval`, but of the highest density.

        Parameters
        ----------
        level : float
            The probability inside, between 0 and 1.

        Returns
        -------
        ndarray
        """
        return self.marginals.hdi(level)

    def cdf(self, x: ArrayLike) -> Numbers:
        """For each marginal, the probability of at most `x`.

        Parameters
        ----------
        x : float or array_like
            It broadcasts against the distributions.

        Returns
        -------
        float or ndarray
        """
        return self.marginals.cdf(x)


def read_parameter(value: Any, label: str, positive: bool) -> Any:
    """A finite float, or a frozen copy of an array of them."""
    least = 0 if positive else -np.inf
    if type(value) in (int, float) and value > least and abs(value) < LARGEST:
        return float(value)
    values = np.array(read_floats(value, label))
    if not np.all((values > least) & (values < np.inf)):
        wanted = "finite and positive" if positive else "finite"
        raise InputError(f"{label} must be {wanted}, not {value!r:.80}.")
    return number_or_array(read_only(values))


def show_parameter(value: Any) -> str:
    if np.ndim(value) == 0:
        return f"{value:.6g}"
    return np.array2string(value, threshold=6, separator=", ", formatter={"all": "{:.6g}".format})


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """An immutable value whose fields are checked numbers or arrays."""

    _signed: ClassVar[tuple[str, ...]] = ("loc", "low", "high", "mean", "precision")
    """The fields that need not be positive."""

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            label = f"{type(self).__name__}'s {name}"
            object.__setattr__(self, name, read_parameter(value, label, name not in self._signed))

    @classmethod
    def _names(cls) -> tuple[str, ...]:
        return cls.__match_args__

    @classmethod
    def computed(cls, *values: Any) -> Self:
        """Skip the checks: a computed scale may rightly be zero or infinite."""
        instance = object.__new__(cls)
        for name, value in zip(cls._names(), values, strict=True):
            if type(value) is not float:
                value = number_or_array(read_only(np.array(value, dtype=np.float64)))
            object.__setattr__(instance, name, value)
        return instance

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters by name, in the order that the constructor takes them."""
        return {name: getattr(self, name) for name in self._names()}

    def __repr__(self) -> str:
        shown = ", ".join(map(show_parameter, self.parameters.values()))
        return f"{type(self).__name__}({shown})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Parameters) or type(other) is not type(self):
            return False
        return all(map(np.array_equal, self.parameters.values(), other.parameters.values()))

    def __hash__(self) -> int:
        return hash((type(self), *(tuple(np.ravel(v)) for v in self.parameters.values())))


class Parametric(Parameters, Queried):
    """A distribution whose parameters broadcast against each other."""

    kind: ClassVar[str]
    """Its name in the core, which has its mathematics."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind is not None:
            cls.kind = kind

    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        values = [*self.parameters.values()]
        return _core.ask_distribution(self.kind, values, question, argument, ONE_THREAD)

    @property
    def tail_power(self) -> Any:
        return self._ask("tail_power")

    def _mode(self) -> Any:
        found = self._ask("map")
        return super()._mode() if np.count_nonzero(np.isnan(found)) else found

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            _ = self.batch_shape
        except ValueError as error:
            raise InputError(f"The parameters of {self!r} differ in shape.") from error

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        arrays = [value for value in self.parameters.values() if type(value) is not float]
        return np.broadcast_shapes(*(array.shape for array in arrays)) if arrays else ()

    def __getitem__(self, index: Any) -> Self:
        """Some of an array of distributions."""
        # Without parameters nothing else would check the index, and iterating would never end.
        np.broadcast_to(0, self.batch_shape)[index]
        values = self.parameters.values()
        return self.computed(*(np.broadcast_to(value, self.batch_shape)[index] for value in values))
