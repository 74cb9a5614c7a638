"""What conjugate priors need to know of their data. Each kind adds to its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from credibly.distributions.base import read_parameter
from credibly.distributions.discrete import Binomial, Poisson
from credibly.errors import InputError
from credibly.numeric import LOG_ROOT_TWO_PI, norm
from credibly.tables.table import check_aligned, read_table


def read_counts(value: Any, label: str) -> Any:
    counts = read_parameter(value, label, positive=False)
    if np.any(bad := (counts < 0) | (counts != np.floor(counts))):
        raise InputError(
            f"{label} must be whole and not negative, not {np.extract(bad, counts)[0]:g}."
        )
    return counts


def _check_labels(**arguments: Any) -> None:
    """Entries pair by position, so two pandas indexes must agree."""
    tables = {
        name: read_table(value, name) for name, value in arguments.items() if value is not None
    }
    check_aligned({name: one for name, one in tables.items() if one.row_labels is not None})


def common_shape(**arrays: Any) -> tuple[int, ...]:
    """Of numbers, arrays, and whatever has a `batch_shape`."""
    shapes = {
        name: value.batch_shape if hasattr(value, "batch_shape") else np.shape(value)
        for name, value in arrays.items()
    }
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise InputError(f"These shapes do not broadcast together: {shapes}.") from None


@dataclass(frozen=True, eq=False)
class Observed(ABC):
    def __add__(self, other: Self) -> Self:
        return type(self)(*(value + getattr(other, name) for name, value in vars(self).items()))

    @property
    @abstractmethod
    def mle(self) -> Any:
        """NaN where there are no data."""

    @abstractmethod
    def log_likelihood(self, value: Any) -> Any: ...

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return common_shape(**vars(self))

    def at(self, shape: tuple[int, ...], index: Any) -> Self:
        """Some entries, once broadcast to `shape`."""
        return type(self)(*(np.broadcast_to(one, shape)[index] for one in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Successes(Observed):
    successes: Any
    trials: Any

    @classmethod
    def read(cls, successes: Any, trials: Any) -> "Successes":
        _check_labels(successes=successes, trials=trials)
        found = cls(read_counts(successes, "successes"), read_counts(trials, "trials"))
        some, all_ = (
            np.broadcast_to(one, found.batch_shape) for one in (found.successes, found.trials)
        )
        if np.any(bad := some > all_):
            raise InputError(
                f"There cannot be {some[bad][0]:.15g} successes in {all_[bad][0]:.15g} trials."
            )
        return found

    @property
    def mle(self) -> Any:
        return np.divide(self.successes, self.trials)

    def log_likelihood(self, value: Any) -> Any:
        return Binomial.computed(self.trials, value).logpmf(self.successes)


@dataclass(frozen=True, eq=False)
class Events(Observed):
    counts: Any
    exposure: Any

    @classmethod
    def read(cls, counts: Any, exposure: Any) -> "Events":
        _check_labels(counts=counts, exposure=exposure)
        counts = read_counts(counts, "counts")
        if exposure is None and np.ndim(counts):
            raise InputError(
                "Are these counts of one rate, or of one rate each? For one rate, pass "
                "counts=sum(counts) and exposure=len(counts). For one each, pass their exposure."
            )
        exposure = read_parameter(1.0 if exposure is None else exposure, "exposure", False)
        common_shape(counts=counts, exposure=exposure)
        if np.any((exposure < 0) | ((exposure == 0) & (counts > 0))):
            raise InputError("exposure must be above zero, or be zero beside a count of zero.")
        return cls(counts, exposure)

    @property
    def mle(self) -> Any:
        return np.divide(self.counts, self.exposure)

    def log_likelihood(self, value: Any) -> Any:
        return Poisson.computed(value * self.exposure).logpmf(self.counts)


@dataclass(frozen=True, eq=False)
class Measurements(Observed):
    """Normal values, each with the noise `sigma` times its own known multiple."""

    count: Any
    mean: Any
    inverse_se: Any
    """The root of the sum of the multiples' inverse squares."""
    residual_norm: Any
    """The norm of the deviations from the mean, each over its multiple."""
    log_multiples: Any

    @classmethod
    def read(cls, values: Any, multiples: Any = 1.0) -> "Measurements":
        """The values of one distribution lie along the last axis."""
        _check_labels(values=values, sigma=multiples)
        values = np.atleast_1d(read_parameter(values, "values", positive=False))
        multiples = read_parameter(multiples, "sigma", positive=True)
        shape = common_shape(values=values, sigma=multiples)
        if shape[-1] != values.shape[-1]:
            raise InputError(
                "sigma runs along the values. For one in each row, give it a last axis of one."
            )
        if not shape[-1]:
            return cls(0.0, np.zeros(shape[:-1]), 0.0, 0.0, 0.0)
        values, inverse = np.broadcast_to(values, shape), np.broadcast_to(1 / multiples, shape)
        inverse_se, deviations = norm(inverse), values - values[..., :1]
        shift = np.sum((inverse / inverse_se[..., None]) ** 2 * deviations, axis=-1, keepdims=True)
        mean = (values[..., :1] + shift)[..., 0]
        residual_norm = norm((deviations - shift) * inverse)
        return cls(float(shape[-1]), mean, inverse_se, residual_norm, -np.log(inverse).sum(axis=-1))

    def __add__(self, other: "Measurements") -> "Measurements":
        inverse_se, gap = np.hypot(self.inverse_se, other.inverse_se), other.mean - self.mean
        unit = np.where(inverse_se > 0, inverse_se, 1)
        own, added = self.inverse_se / unit, other.inverse_se / unit
        # From the stronger side, so that a vague one's distance costs no digits.
        mean = np.where(own >= added, self.mean + added**2 * gap, other.mean - own**2 * gap)
        within = np.hypot(self.residual_norm, other.residual_norm)
        residual_norm = np.hypot(within, gap * own * other.inverse_se)
        count, logs = self.count + other.count, self.log_multiples + other.log_multiples
        return Measurements(count, mean, inverse_se, residual_norm, logs)

    def with_prior(self, mean: Any, inverse_se: Any) -> "Measurements":
        """A Normal prior on the mean acts as a measurement that is not counted."""
        return self + Measurements(0.0, mean, inverse_se, 0.0, 0.0)

    @property
    def mle(self) -> Any:
        return np.where(self.count > 0, self.mean, np.nan)

    def log_likelihood(self, value: Any) -> Any:
        squares = self.residual_norm**2 + (self.inverse_se * (value - self.mean)) ** 2
        return -0.5 * squares - self.log_multiples - self.count * LOG_ROOT_TWO_PI
