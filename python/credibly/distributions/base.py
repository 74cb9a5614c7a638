"""What every distribution offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly.distributions.inversion import LARGEST, invert
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator, read_only, reserve
from credibly.options import fixed_seed, fraction, tail_probability, whole_number
from credibly.tables.table import read_table

# Two gigabytes of float64.
MAX_DRAWN_VALUES = 1 << 28
# A mode within this share of the tails' probability from a bound counts as on it.
EDGE = 1e-9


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


def along_first_axis(values: Array, dimensions: int) -> Array:
    """A vector that broadcasts against arrays of so many `dimensions`, in front of them."""
    return values.reshape(-1, *[1] * dimensions)


def number_or_array(values: Any) -> Any:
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

    @property
    @abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """How many distributions this holds: `()` for one."""

    @property
    def mean(self) -> Any:
        return self._spread(self._mean())

    @property
    def sd(self) -> Any:
        """The standard deviation, which is infinite under heavy enough tails."""
        return self._spread(self._sd())

    @property
    def map(self) -> Any:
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

    def logpdf(self, x: ArrayLike) -> Any:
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

    def cdf(self, x: ArrayLike) -> Any:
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

    def quantile(self, probability: ArrayLike) -> Any:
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
        tails = along_first_axis(np.array([tail, 1 - tail]), len(self.batch_shape))
        return np.stack(tuple(self.quantile(tails)), axis=-1)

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

    def _apply(self, function: Callable[[Array], Any], x: Any) -> Any:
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

    def _spread(self, values: Any) -> Any:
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

    def _guess(self) -> tuple[Any, Any]:
        """Where the distribution lies, and about how wide it is."""
        return self._mean(), self._sd()

    def _interval_from(self, below: Array, level: float) -> tuple[Array, Array]:
        """The interval that holds `level`, with the probability `below` under it."""
        up_to = np.where(below == 1 - level, 1.0, below + level)
        return self._quantile(below), self._quantile(up_to)

    def _densest(self, level: float) -> tuple[Any, Any]:
        """Under one mode, the ends have equal density or one is on a bound."""
        half = np.full(self.batch_shape, (1 - level) / 2)

        def balance(below: Array) -> Array:
            """It rises through one half where the ends' densities are equal."""
            inner = np.clip(below, EDGE * half, (2 - EDGE) * half)
            left, right = map(self._logpdf, self._interval_from(inner, level))
            gap = np.where(left == right, 0.0, left - right)
            return np.where(
                below <= 0, 0.25, np.where(below >= 2 * half, 0.75, (1 + np.tanh(gap / 8)) / 2)
            )

        first, last = balance(EDGE * half), balance((2 - EDGE) * half)
        # Unless the balance crosses one half, the interval is at a bound, or the density is level.
        below = half * (1 - np.sign(first - 0.5))
        crosses = (first <= 0.5) & (last >= 0.5) & (first != last)
        if crosses.any():
            middle = np.full(self.batch_shape, 0.5)
            found = invert(
                lambda x: np.where(crosses, balance(x), 0.5 + x - half), middle, half, half, False
            )
            below = np.where(crosses, found, below)
        return self._interval_from(below, level)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._quantile(generator.random(size))


class Delegating(Distribution):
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

    def _mean(self) -> Any:
        return self._inner.mean

    def _sd(self) -> Any:
        return self._inner.sd

    def _logpdf(self, x: Array) -> Any:
        return self._inner.logpdf(x)

    def _cdf(self, x: Array) -> Any:
        return self._inner.cdf(x)

    def _quantile(self, probability: Array) -> Any:
        return self._inner.quantile(probability)

    def _densest(self, level: float) -> tuple[Any, Any]:
        ends = self._inner.hdi(level)
        return ends[..., 0], ends[..., 1]

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._inner.draw(generator, size)


class Joint(ABC):
    """A distribution of several numbers, whose summaries are those of its marginals."""

    @property
    @abstractmethod
    def marginals(self) -> Distribution: ...

    @property
    def sd(self) -> Any:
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

    def cdf(self, x: ArrayLike) -> Any:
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

    _signed: ClassVar[tuple[str, ...]] = ("loc",)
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


class Parametric(Parameters, Distribution):
    """A distribution whose parameters broadcast against each other."""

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
