"""Where a model's named arrays lie in a report, which is all its parameters end to end."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from credibly.numeric import Array


class Variable(NamedTuple):
    start: int
    axes: dict[str, Sequence[Any]]
    """The labels along each."""
    free: Any = True
    """Which entries are parameters, and not constants or copies."""
    bounds: tuple[float, float] = -np.inf, np.inf

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def end(self) -> int:
        return self.start + prod(self.shape)

    @property
    def mask(self) -> Any:
        return np.broadcast_to(self.free, self.shape).ravel()

    def of(self, reports: Array) -> Array:
        return reports[..., self.start : self.end].reshape(*reports.shape[:-1], *self.shape)

    def names(self, name: str) -> list[str]:
        entries = zip(product(*self.axes.values()), self.mask, strict=True)
        return [
            f"{name}[{', '.join(map(str, at))}]" if at else name for at, free in entries if free
        ]


def laid_out(**entries: tuple[Any, ...]) -> dict[str, Variable]:
    """From each one's fields but the first."""
    found, start = {}, 0
    for name, fields in entries.items():
        found[name] = Variable(start, *fields)
        start = found[name].end
    return found


def free_entries(variables: dict[str, Variable]) -> list[int]:
    return [
        j for one in variables.values() for j in (one.start + np.flatnonzero(one.mask)).tolist()
    ]


def flat_names(variables: dict[str, Variable]) -> tuple[str, ...]:
    return tuple(one for name, own in variables.items() for one in own.names(name))
