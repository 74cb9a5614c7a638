"""What draws of the parameters imply about the mean response and about a new observation.

Values for rows by draws are made a chunk of rows at a time, and never kept.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.distributions.base import Delegating, Distribution, Parametric
from credibly.distributions.discrete import Discrete
from credibly.distributions.empirical import Empirical, moments
from credibly.distributions.inversion import invert
from credibly.distributions.mixture import ByRows, Mixture, mixed_cdf
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.numeric import Array, Generator, norm

# A mixture of so many draws finds a quantile to about a tenth of the noise.
ROUGH_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class FromDraws(ByRows):
    design: Array
    offset: Array
    trials: Array
    noise: Array
    """Each row's multiple of sigma."""
    lines: Array
    """Draws by the design's columns."""
    auxiliaries: Mapping[str, Array]
    family: Family
    execution: Execution

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.offset.shape

    @property
    def support(self) -> tuple[Any, Any]:
        link = self.family.link
        return link.low, self.trials if np.isfinite(link.high) else link.high

    @property
    def _count(self) -> int:
        return len(self.lines)

    def _linear(self, rows: Any, draws: Any) -> Array:
        return np.asarray(self.design[rows] @ self.lines[draws].T + self.offset[rows, None])


class SimulatedMean(FromDraws, Empirical):
    def __repr__(self) -> str:
        return f"<distribution of the mean response, batch_shape={self.batch_shape}>"

    def _values(self, rows: Any, draws: Any = slice(None)) -> Array:
        return self.trials[rows, None] * self.family.mean(self._linear(rows, draws))


class SimulatedObservation(FromDraws, Mixture):
    """The family's noise, mixed over all the draws."""

    def __repr__(self) -> str:
        return (
            f"<distribution of a new {self.family.name} response, batch_shape={self.batch_shape}>"
        )

    @cached_property
    def _weights(self) -> Array:
        return np.full(self._count, 1 / self._count)

    def _components(self, rows: Any, draws: Any = slice(None)) -> Parametric:
        auxiliaries = {name: values[draws] for name, values in self.auxiliaries.items()}
        if self.family.name == "gaussian":
            auxiliaries["sigma"] = auxiliaries["sigma"] * self.noise[rows, None]
        return self.family.given(self._linear(rows, draws), auxiliaries, self.trials[rows, None])

    @cached_property
    def _moments(self) -> Array:
        def of_rows(rows: Any) -> tuple[Array, Array]:
            parts = self._components(rows)
            mean, between = moments(
                parts._mode() if self.family.link == IDENTITY else parts._mean()
            )
            within = norm(np.broadcast_to(parts._sd(), parts.batch_shape)) / self._count**0.5
            return mean, np.hypot(between * (1 - 1 / self._count) ** 0.5, within)

        return self._for_rows(of_rows)

    def _mean(self) -> Any:
        return self._moments[0]

    def _sd(self) -> Any:
        return self._moments[1]

    def _solve(self, probability: Array, rows: Any) -> Array:
        whole = isinstance(self, Discrete)
        few = self._components(rows, slice(None, None, -(-self._count // ROUGH_DRAWS)))
        centre, width = (
            np.median(np.broadcast_to(guess, few.batch_shape), axis=1) for guess in few._guess()
        )
        equal = np.full(few.batch_shape[1], 1 / few.batch_shape[1])
        rough = invert(mixed_cdf(few, equal), probability, centre, 2 * width, whole)
        cdf = mixed_cdf(self._components(rows), self._weights)
        return invert(cdf, probability, rough, 0.1 * width, whole)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        parts = self._components(slice(None), generator.integers(self._count, size=size[0]))
        return parts.draw(generator, size[::-1]).T


class SimulatedCount(SimulatedObservation, Discrete):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class PartlyUnknown(Delegating):
    """`known`, except in rows that the data say nothing of, where the response may be anything."""

    known: Distribution
    unknown: NDArray[np.bool_]

    def __repr__(self) -> str:
        return repr(self.known)

    @property
    def _inner(self) -> Distribution:
        return self.known

    def _sd(self) -> Any:
        low, high = self.support
        return np.where(self.unknown, (high - low) / 2, self.known._sd())

    def _logpdf(self, x: Array) -> Any:
        at_end = np.isfinite(x) & ((x == self.support[0]) | (x == self.support[1]))
        return np.where(self.unknown, np.where(at_end, np.log(0.5), -np.inf), self.known._logpdf(x))

    def _cdf(self, x: Array) -> Any:
        low, high = self.support
        return np.where(self.unknown, 0.5 * (x >= low) + 0.5 * (x >= high), self.known._cdf(x))

    def _quantile(self, probability: Array) -> Any:
        ends = np.where(probability < 0.5, *self.support)
        return np.where(
            self.unknown & (probability != 0.5), ends, self.known._quantile(probability)
        )

    def _densest(self, level: float) -> tuple[Any, Any]:
        (low, high), (least, most) = self.known._densest(level), self.support
        return np.where(self.unknown, least, low), np.where(self.unknown, most, high)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        ends = np.where(generator.random(size) < 0.5, *self.support)
        return np.where(self.unknown, ends, self.known.draw(generator, size))


class PartlyUnknownCount(PartlyUnknown, Discrete):
    pass
