"""What learning a model's terms asks of the training rows, wherever those are."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from credibly.data.kinds import LABELS, Kind
from credibly.errors import InputError
from credibly.formula.expression import Column, Expression
from credibly.numeric import Array, norm


class Request(NamedTuple):
    """For an expression's values or, if it has an unlearnt transform, for that one's argument."""

    expression: Expression
    size: int | None
    """Their range and their moments below twice this will do. None needs every distinct value."""

    def values(self, columns: Mapping[str, Column], counts: Any) -> Array:
        return np.asarray(self.expression.so_far(columns, counts)[counts])


class Points(NamedTuple):
    values: Array
    weights: Array | None = None
    """How many rows each stands for. None is one each."""


class ColumnSummaries(Protocol):
    @property
    def kinds(self) -> Mapping[str, Kind]: ...

    @property
    def has_quantiles(self) -> bool:
        """Whether its points are the rows' own values."""

    def points(self, requests: Sequence[Request]) -> Iterable[Points]: ...


@dataclass(frozen=True, eq=False)
class InMemory:
    columns: Mapping[str, Column]
    counts: Any
    frequencies: Array | None = None
    has_quantiles = True

    @property
    def kinds(self) -> Mapping[str, Kind]:
        return {name: column.kind for name, column in self.columns.items()}

    def points(self, requests: Sequence[Request]) -> Iterator[Points]:
        weights = None if self.frequencies is None else self.frequencies[self.counts]
        return (Points(request.values(self.columns, self.counts), weights) for request in requests)


def with_transforms(expressions: Iterable[Expression], survey: ColumnSummaries) -> list[Expression]:
    """With every `center` and `scale` learnt. Each round learns one more in each expression."""
    found = list(expressions)
    while waiting := [index for index, one in enumerate(found) if one.unlearnt]:
        answers = survey.points([Request(found[index], 2) for index in waiting])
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


def extents(
    x: Array, kinds: Sequence[Kind], counts: Any, frequencies: Array | None
) -> list[Extent]:
    frequencies = None if frequencies is None else frequencies[counts]
    return [Extent.of(x[:, j][counts], kind, frequencies) for j, kind in enumerate(kinds)]
