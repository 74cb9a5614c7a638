"""The distributions of a new response and of the mean response, as mixtures in the core.

They average over draws of the parameters, or over a Normal linear predictor.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.distributions.base import Delegating, Distribution
from credibly.distributions.discrete import Discrete
from credibly.distributions.empirical import Empirical, by_rows
from credibly.distributions.real import Normal
from credibly.execution import Execution
from credibly.model.family import Family
from credibly.numeric import Array, read_only


@dataclass(frozen=True, eq=False)
class Mixture:
    """The core reads these fields."""

    family: Family
    linear: Any
    """A Normal for each row, or `LinearDraws`."""
    auxiliaries: Array
    """Draws by parameters, or one row for all."""
    trials: Array | None
    weights: Array | None
    execution: Execution
    frequencies: Array | None = None
    classes: Array | None = None
    others: Array | None = None
    """Beside a Normal, any further linear predictors, as those by rows."""


@dataclass(frozen=True, eq=False, repr=False)
class _OfRows(Distribution):
    mixture: Mixture

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.mixture.linear.batch_shape
        return shape

    @property
    def _trials(self) -> Any:
        return 1.0 if self.mixture.trials is None else self.mixture.trials

    @property
    def support(self) -> tuple[Any, Any]:
        low, high = self.mixture.family.mean_range
        return low, high if np.isinf(high) else self._trials

    @cached_property
    def _moments(self) -> Array:
        """The mean, and the standard deviations of the mean response and of the noise."""
        return read_only(_core.moments(self.mixture)).T

    def _mean(self) -> Any:
        return self._moments[0]

    def _sd(self) -> Any:
        return self._moments[1]

    def __repr__(self) -> str:
        return f"<distribution of the mean response, batch_shape={self.batch_shape}>"


class MeanOfNormal(_OfRows):
    """The inverse link of a Normal, times any trials."""

    @property
    def _factor(self) -> Any:
        return self._trials * self.mixture.family.mean_ratio(self.mixture.auxiliaries[0])

    def _linear_at(self, x: Array) -> Array:
        family = self.mixture.family
        return family.linear(np.clip(np.nan_to_num(x / self._factor, nan=1.0), *family.mean_range))

    def _logpdf(self, x: Array) -> Any:
        linear = self._linear_at(x)
        stretch = self.mixture.family.log_derivative(linear) + np.log(self._factor)
        return np.where(np.isfinite(linear), self.mixture.linear.logpdf(linear) - stretch, -np.inf)

    def _cdf(self, x: Array) -> Any:
        return self.mixture.linear.cdf(self._linear_at(x))

    def _quantile(self, probability: Array) -> Any:
        linear = self.mixture.linear.quantile(probability)
        return self._trials * self.mixture.family.mean(linear, self.mixture.auxiliaries[0])


class MeanOfDraws(_OfRows, Empirical):
    def _sd(self) -> Any:
        count = len(self.mixture.linear.draws)
        return super()._sd() * (count / max(count - 1, 1)) ** 0.5

    def _answers(self, question: str, arguments: Array) -> Array:
        return _core.ask_mean(self.mixture, question, arguments)


class Response(_OfRows):
    """The family's noise, mixed over the linear predictor."""

    def __repr__(self) -> str:
        name = self.mixture.family.name
        return f"<distribution of a new {name} response, batch_shape={self.batch_shape}>"

    def _sd(self) -> Any:
        return np.hypot(self._moments[1], self._moments[2])

    def _logpdf(self, x: Array) -> Any:
        def log_densities(table: Array) -> Array:
            return _core.log_densities(self.mixture, table, None)[..., 0]

        return by_rows(log_densities, x, self.batch_shape)

    def _cdf(self, x: Array) -> Any:
        return by_rows(partial(_core.ask_response, self.mixture, "cdf"), x, self.batch_shape)

    def _quantile(self, probability: Array) -> Any:
        solve = partial(_core.ask_response, self.mixture, "quantile")
        inner = np.clip(probability, 1e-300, 1 - 1e-13)
        found = by_rows(solve, inner, self.batch_shape)
        return found if np.all(inner == probability) else self._with_ends(probability, found)


class ContinuousResponse(Response):
    def _densest(self, level: float) -> tuple[Any, Any]:
        if self.mixture.family.is_additive and isinstance(self.mixture.linear, Normal):
            # Symmetric noise about a Normal is densest in its middle.
            low, high = self.interval(level).T
        else:
            low, high = _core.densest(self.mixture, level).T
        return super()._densest(level) if np.isnan(low).any() else (low, high)


class ResponseWithZeros(Response):
    def _densest(self, level: float) -> tuple[Any, Any]:
        """The shorter of the interval that begins at zero, and the best that does not."""
        top = self._quantile(np.full(self.batch_shape, level))
        low, high = _AboveZero(self.mixture)._densest(level)
        is_shorter = top <= high - low
        return np.where(is_shorter, 0.0, low), np.where(is_shorter, top, high)


class _AboveZero(Response):
    def _logpdf(self, x: Array) -> Any:
        return np.where(x > 0, super()._logpdf(x), -np.inf)


class CountResponse(Response, Discrete):
    pass


def mixed(mixture: Mixture, observed: bool, unknown: NDArray[np.bool_]) -> Distribution:
    """The distribution of a new response, if that is `observed`, or else of the mean response."""
    kind: type[_OfRows]
    if observed:
        support = mixture.family.support
        kind = ResponseWithZeros if support.has_zeros else ContinuousResponse
        kind = CountResponse if support.is_discrete else kind
    else:
        kind = MeanOfNormal if isinstance(mixture.linear, Normal) else MeanOfDraws
    return partly_unknown(kind(mixture), unknown)


def partly_unknown(known: Distribution, unknown: NDArray[np.bool_]) -> Distribution:
    if not unknown.any():
        return known
    return (PartlyUnknownCount if isinstance(known, Discrete) else PartlyUnknown)(known, unknown)


@dataclass(frozen=True, eq=False, repr=False)
class PartlyUnknown(Delegating):
    """`known`, except in rows that the data say nothing of, where the response may be anything.

    Those have the widest possible intervals and sd, and no probabilities.
    """

    known: Distribution
    unknown: NDArray[np.bool_]

    def __repr__(self) -> str:
        return repr(self.known)

    @property
    def _inner(self) -> Distribution:
        return self.known

    def _sd(self) -> Any:
        low, high = self.support
        return np.where(self.unknown, (high - low) / 2, self.known.sd)

    def _logpdf(self, x: Array) -> Any:
        return np.where(self.unknown, np.nan, self.known.logpdf(x))

    def _cdf(self, x: Array) -> Any:
        return np.where(self.unknown, np.nan, self.known.cdf(x))

    def _quantile(self, probability: Array) -> Any:
        ends = np.where(probability < 0.5, *self.support)
        return np.where(self.unknown & (probability != 0.5), ends, self.known.quantile(probability))

    def _densest(self, level: float) -> tuple[Any, Any]:
        (low, high), (least, most) = self.known.hdi(level).T, self.support
        return np.where(self.unknown, least, low), np.where(self.unknown, most, high)


class PartlyUnknownCount(PartlyUnknown, Discrete):
    pass
