"""What learning a model's terms asks of the training rows. The answers merge across partitions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credibly import _core
from credibly.errors import InputError
from credibly.formula.expression import Expression
from credibly.numeric import Array
from credibly.tables.kinds import check_level_count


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
        found = Points(*_core.compress(*points, self.size))
        if self.size is None:
            check_level_count(len(found.values), self.expression.text)
        return found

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
    mean, sd = _core.mean_and_sd(*points)
    if expression.unlearnt == "center":
        return mean, 1.0
    if points.values.min() == points.values.max():
        raise InputError(f"{expression.text} scales values that are all the same.")
    return mean, sd


@dataclass(frozen=True, eq=False)
class Extent:
    """Of one predictor, in some rows that count."""

    low: float
    high: float
    total: Any
    """The sum of its values or, for labels, the number of rows of each level."""
    count: float

    def __add__(self, other: "Extent") -> "Extent":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Extent(*ends, self.total + other.total, self.count + other.count)

    @property
    def typical(self) -> float:
        return float(self.total.argmax() if np.ndim(self.total) else self.total / self.count)
