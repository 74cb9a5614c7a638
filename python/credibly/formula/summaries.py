"""What learning a model's terms asks of the training rows. The answers merge across partitions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credibly.errors import InputError
from credibly.formula.expression import Expression
from credibly.numeric import Array, gauss_rule, norm
from credibly.tables.kinds import LABELS, Kind, check_level_count


class Points(NamedTuple):
    values: Array
    weights: Any = None
    """How many rows each stands for. None is one each."""


class Request(NamedTuple):
    """For the values of an expression."""

    expression: Expression
    size: int | None
    """Their range and their moments below twice this will do. None needs every distinct value."""

    def compressed(self, points: Points) -> Points:
        """The distinct values if they are few, and otherwise their ends and Gauss's rule."""
        values, positions = np.unique(points.values, return_inverse=True)
        weights = np.bincount(positions, points.weights, len(values)).astype(np.float64)
        if self.size is None:
            check_level_count(len(values), self.expression.text)
        if self.size is None or len(values) <= self.size + 2:
            return Points(values, weights)
        nodes, shares = gauss_rule(values, weights / weights.sum(), self.size)
        nodes = np.clip(nodes, values[0], values[-1])
        return Points(np.r_[values[0], nodes, values[-1]], np.r_[0, shares * weights.sum(), 0])

    def merged(self, first: Points, second: Points) -> Points:
        return self.compressed(Points(*map(np.concatenate, zip(first, second, strict=True))))


Summarise: TypeAlias = Callable[[Sequence[Request]], Iterable[Points]]
"""Answers some requests in one pass over the rows."""


def with_transforms(expressions: Iterable[Expression], summarise: Summarise) -> list[Expression]:
    """With every `center` and `scale` learnt. Each round learns one more in each expression."""
    found = list(expressions)
    while waiting := [index for index, one in enumerate(found) if one.unlearnt]:
        answers = summarise([Request(found[index], 2) for index in waiting])
        for index, points in zip(waiting, answers, strict=True):
            one = found[index]
            found[index] = replace(one, moments=(*one.moments, _moments(one, points)))
    return found


def _moments(expression: Expression, points: Points) -> tuple[float, float]:
    values, weights = points
    mean = float(np.average(values, weights=weights))
    if expression.unlearnt == "center":
        return mean, 1.0
    if values.min() == values.max():
        raise InputError(f"{expression.text} scales values that are all the same.")
    count, roots = (len(values), 1.0) if weights is None else (weights.sum(), np.sqrt(weights))
    return mean, float(norm((values - mean) * roots) / (count - 1) ** 0.5)


@dataclass(frozen=True, eq=False)
class Extent:
    """Of one predictor, in some rows that count."""

    low: float
    high: float
    total: Any
    """The sum of its values or, for labels, the number of rows of each level."""
    count: float

    @classmethod
    def of(cls, values: Array, kind: Kind, frequencies: Array | None) -> "Extent":
        total: Any = values.sum(dtype=np.float64) if frequencies is None else values @ frequencies
        if kind.name == LABELS:
            total = np.bincount(values.astype(np.intp), frequencies, len(kind.levels))
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        count = len(values) if frequencies is None else float(frequencies.sum())
        return cls(float(low), float(high), total, count)

    def __add__(self, other: "Extent") -> "Extent":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Extent(*ends, self.total + other.total, self.count + other.count)

    @property
    def typical(self) -> float:
        return float(self.total.argmax() if np.ndim(self.total) else self.total / self.count)
