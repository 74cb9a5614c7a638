"""Distributions that are known only by their draws."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from credibly.distributions.inversion import LARGEST
from credibly.distributions.mixture import ByRows
from credibly.errors import UndefinedError
from credibly.execution import Execution
from credibly.numeric import LOG_ROOT_TWO_PI, Array, Generator, log_sum_exp, norm

# A Normal's interquartile range, in standard deviations.
NORMAL_QUARTILES = 1.349


def moments(values: Array) -> tuple[Array, Array]:
    """Means and standard deviations along the last axis, unspoilt by a large common part."""
    deviations = values - values[..., :1]
    shift = deviations.mean(axis=-1, keepdims=True)
    sd = norm(deviations - shift) / max(values.shape[-1] - 1, 1) ** 0.5
    mean, overflowed = (values[..., :1] + shift)[..., 0], values.max(axis=-1) == np.inf
    return np.where(overflowed, np.inf, mean), np.where(overflowed, np.inf, sd)


def _between(ordered: Array, probability: Any) -> Array:
    """Each row's quantile, by linear interpolation."""
    position = np.broadcast_to(probability * (ordered.shape[1] - 1), len(ordered))
    below, above = (
        ordered[np.arange(len(ordered)), end(position).astype(np.intp)]
        for end in (np.floor, np.ceil)
    )
    return np.asarray(np.where(above > below, below + position % 1 * (above - below), below))


class Empirical(ByRows):
    """Equally likely draws for each row. The density is a Gaussian kernel estimate."""

    @abstractmethod
    def _values(self, rows: Any, draws: Any = slice(None)) -> Array:
        """Rows by draws."""

    @cached_property
    def _moments(self) -> Array:
        return self._for_rows(lambda rows: moments(self._values(rows)))

    def _mean(self) -> Any:
        return self._moments[0]

    def _sd(self) -> Any:
        return self._moments[1]

    def _cdf(self, x: Array) -> Any:
        return self._each(lambda x, rows: np.mean(self._values(rows) <= x[:, None], axis=1), x)

    def _quantile(self, probability: Array) -> Any:
        return self._each(lambda p, rows: _between(np.sort(self._values(rows)), p), probability)

    def _densest(self, level: float) -> tuple[Any, Any]:
        steps = ceil(level * (self._count - 1))

        def shortest(rows: Any) -> tuple[Array, Array]:
            ordered = np.sort(self._values(rows))
            widths = ordered[:, steps:] - ordered[:, : self._count - steps]
            first = np.argmin(np.where(np.isnan(widths), np.inf, widths), axis=1)
            each = np.arange(len(first))
            return ordered[each, first], ordered[each, first + steps]

        low, high = self._for_rows(shortest)
        return low, high

    def _logpdf(self, x: Array) -> Any:
        def estimate(x: Array, rows: Any) -> Array:
            ordered = np.sort(np.minimum(self._values(rows), LARGEST))
            sd = moments(ordered)[1]
            quartiles = (_between(ordered, 0.75) - _between(ordered, 0.25)) / NORMAL_QUARTILES
            # Silverman's rule. Mirror images keep the mass within the bounds.
            width = 0.9 * np.where(quartiles > 0, np.fmin(sd, quartiles), sd) * self._count**-0.2
            low, high = (np.broadcast_to(end, self.batch_shape).flat[rows] for end in self.support)
            images = [x, *(2 * end - x for end in (low, high) if np.isfinite(end).any())]
            z = np.hstack([(image[:, None] - ordered) / width[:, None] for image in images])
            density = log_sum_exp(-0.5 * z * z) - np.log(width * self._count) - LOG_ROOT_TWO_PI
            density = np.where(width > 0, density, np.where(x == ordered[:, 0], np.inf, -np.inf))
            return np.where((x >= low) & (x <= high) & np.isfinite(x), density, -np.inf)

        return self._each(estimate, x)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        picks = generator.integers(self._count, size=size[0])
        return self._values(slice(None), picks).T.reshape(size)


@dataclass(frozen=True, eq=False, repr=False)
class Marginal(Empirical):
    """One parameter's draws, with moments that may be infinite although the draws' are not."""

    values: Array
    bounds: tuple[float, float]
    moments: tuple[float, float]
    execution: Execution

    def __repr__(self) -> str:
        return f"<distribution of {len(self.values):,} draws>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def support(self) -> tuple[Any, Any]:
        return self.bounds

    @property
    def _count(self) -> int:
        return len(self.values)

    def _values(self, rows: Any, draws: Any = slice(None)) -> Array:
        return np.asarray(self.values[None, draws][rows])

    def _mean(self) -> Any:
        return self.moments[0]

    def _sd(self) -> Any:
        return self.moments[1]

    def _mode(self) -> Any:
        raise UndefinedError("Draws do not fix a marginal mode. The result's map is the joint one.")
