"""Predictive distributions that are weighted sums of Normal or of Poisson ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import Queried
from credibly.distributions.discrete import Discrete
from credibly.errors import UndefinedError
from credibly.execution import Execution
from credibly.numeric import Array, Generator
from credibly.types import Numbers


@dataclass(frozen=True, eq=False, repr=False)
class FiniteMixture(Queried):
    """One for each step and column. A sample is joint, of whole rows or paths."""

    weights: Array
    """By step and component."""
    means: Array
    """By component and column, as are the sds."""
    sds: Array | None
    shape: tuple[int, ...]
    simulate: Callable[[int, int], Array]
    """From a count and a seed."""
    execution: Execution

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.shape

    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        shape = np.broadcast_shapes(np.shape(argument), self.shape)
        steps, columns = len(self.weights), self.means.shape[1]
        # Where an axis of one distribution broadcasts, its questions go down the first axis.
        index = np.broadcast_to(np.arange(steps * columns).reshape(self.shape), shape).ravel()
        order = np.argsort(index, kind="stable").reshape(steps, columns, -1)
        asked, found = np.broadcast_to(argument, shape).ravel(), np.empty(len(index))
        for j in range(columns):
            sds = None if self.sds is None else self.sds[:, j].copy()
            places = order[:, j].T
            parts = self.weights, self.means[:, j].copy(), sds
            found[places] = _core.ask_mixtures(*parts, question, asked[places], self.execution)
        return found.reshape(shape)

    def _densest(self, level: float) -> tuple[Any, Any]:
        raise UndefinedError("A mixture's densest region need not be an interval. Use interval().")

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.simulate(size[0], int(generator.integers(1 << 63))).reshape(size)

    def __repr__(self) -> str:
        return f"<mixtures of {self.weights.shape[1]:,} components, in the shape {self.shape}>"


class CountMixture(FiniteMixture, Discrete):
    pass
