"""Distributions that are known only by their draws."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import Queried
from credibly.errors import UndefinedError
from credibly.numeric import Array, Generator, norm
from credibly.types import Numbers


def moments(values: Array) -> tuple[Array, Array]:
    """Means and standard deviations along the last axis, unspoilt by a large common part."""
    # A power of two above their number keeps the sums finite, and rounds nothing.
    unit = 2.0 ** values.shape[-1].bit_length()
    deviations = (values - values[..., :1]) / unit
    shift = deviations.mean(axis=-1, keepdims=True)
    sd = norm(deviations - shift) / max(values.shape[-1] - 1, 1) ** 0.5 * unit
    mean, overflowed = (values[..., :1] + shift * unit)[..., 0], values.max(axis=-1) == np.inf
    return np.where(overflowed, np.inf, mean), np.where(overflowed, np.inf, sd)


def by_rows(function: Callable[[Array], Array], x: Any, batch_shape: tuple[int, ...]) -> Array:
    """Calls a function of the core, which takes a table of questions by rows."""
    shape = np.broadcast_shapes(np.shape(x), batch_shape)
    table = np.ascontiguousarray(np.broadcast_to(x, shape), dtype=np.float64)
    if not table.size:
        return table
    return function(table.reshape(-1, batch_shape[0] if batch_shape else 1)).reshape(shape)


class Empirical(Queried):
    """Equally likely draws for each row. The density is a Gaussian kernel estimate."""

    @abstractmethod
    def _answers(self, question: str, arguments: Array) -> Array:
        """The core's, for a table of arguments by rows."""

    def _ask(self, question: str, argument: Numbers = 0.0) -> Array:
        return by_rows(lambda table: self._answers(question, table), argument, self.batch_shape)

    def _ask_both(self, question: str, first: float, second: float) -> Array:
        """Two questions share the work of making the draws."""
        return self._ask(question, np.reshape([first, second], (2, *[1] * len(self.batch_shape))))

    def _densest(self, level: float) -> tuple[Any, Any]:
        low, high = self._ask_both("densest", -level, level)
        return low, high


@dataclass(frozen=True, eq=False, repr=False)
class Marginal(Empirical):
    """One parameter's draws, with moments that may be infinite although the draws' are not."""

    values: Array
    bounds: tuple[float, float]
    moments: tuple[float, float]

    def __repr__(self) -> str:
        return f"<distribution of {len(self.values):,} draws>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def support(self) -> tuple[Any, Any]:
        return self.bounds

    def _answers(self, question: str, arguments: Array) -> Array:
        return _core.ask_draws(self.values, self.bounds, question, arguments)

    def _mean(self) -> Any:
        return self.moments[0]

    def _sd(self) -> Any:
        return self.moments[1]

    def _mode(self) -> Any:
        raise UndefinedError("Draws do not fix a marginal mode. The result's map is the joint one.")

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.choice(self.values, size)
