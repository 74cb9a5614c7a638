"""The rows of a regression, in partitions that stay where Dask has them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import dask
import numpy as np

from credibly import _core
from credibly.data.group_statistics import GroupStatistics, merged
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import (
    SufficientStatistics,
    Summarised,
    TrainingData,
    are_alike,
    summarise,
)
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.formula.summaries import Extent
from credibly.interop.dask.graph import Arguments, Split, tree


class Batch(NamedTuple):
    split: Split
    read: Callable[[Arguments], Rows]

    @classmethod
    def of(cls, rows: Any) -> "Batch":
        """From one delayed `Rows`."""
        return cls(Split({}, {"rows": [rows]}, {}, [np.nan]), operator.itemgetter("rows"))


def _then(first: Callable[[Any], Any], second: Callable[[Any], Any], value: Any) -> Any:
    return second(first(value))


@dataclass(frozen=True, eq=False)
class Partitions:
    """A `RowSet`. Every pass reads the partitions afresh, unless the user has persisted them."""

    schema: Schema
    batches: Sequence[Batch]
    wants_sample: bool = False
    """Whether a solver will need some rows for its start."""
    length: int = 0
    sample: Any = None
    """Known after `summarised`. The sample is a `Rows` that a worker holds."""

    @classmethod
    def joined(cls, *every: RowSet) -> "Partitions":
        batches: list[Batch] = []
        for rows in every:
            if isinstance(rows, Partitions):
                batches += rows.batches
            else:
                batches.append(Batch.of(dask.delayed(rows, traverse=False)))
        weighted = any(rows.schema.weighted for rows in every)
        return cls(replace(every[-1].schema, weighted=weighted), batches, True)

    def __len__(self) -> int:
        return self.length

    def _each(self, function: Callable[[Rows], Any]) -> list[Any]:
        calls = (split.map(partial(_then, read, function)) for split, read in self.batches)
        return [one for some in calls for one in some]

    def reduce(
        self, function: Callable[[Rows], Any], combine: Callable[[Any, Any], Any] = operator.add
    ) -> Any:
        return tree(self._each(function), combine).compute()

    def mapped(self, function: Callable[[Rows], Rows]) -> "Partitions":
        batches = [Batch(split, partial(_then, read, function)) for split, read in self.batches]
        return replace(self, batches=batches, sample=None)

    def sampled(self, most: int) -> "Partitions":
        split, read = Batch.of(self.sample)
        fewer = partial(_then, read, operator.methodcaller("sampled", most))
        return Partitions(self.schema, [Batch(split, fewer)], False)

    def summarised(self, intercept: bool, execution: Execution) -> Summarised:
        """In one pass, which also draws any sample."""
        each = self._each(partial(_Summary.of, intercept, self.wants_sample))
        sample = None
        light = [one.without_sample() for one in each] if self.wants_sample else each
        total = tree(light, operator.add)
        if self.wants_sample:
            total, sample = dask.persist(total, tree(each, _Summary.pooled).sample)
        found: _Summary = total.compute()
        schema, sums = self.schema, found.sums
        schema = schema.with_extents(found.extents) if sums.count else schema
        rows = replace(self, schema=schema, length=found.length, sample=sample)
        columns = list(range(schema.width))
        solution = sums.solve(columns, intercept, execution) if sums.count else None
        statistics = SufficientStatistics(sums, schema, found.dropped, found.groups)
        return Summarised(statistics, solution, (TrainingPartitions(rows, sums, intercept),), rows)


@dataclass(frozen=True, eq=False)
class _Summary:
    sums: _core.Statistics
    length: int
    dropped: int
    extents: dict[int, Extent]
    groups: GroupStatistics | None
    sample: Any

    @classmethod
    def of(cls, intercept: bool, wants_sample: bool, rows: Rows) -> "_Summary":
        found = summarise(rows, intercept, Execution()).statistics
        sample = rows.sampled(_core.SAMPLED_ROWS) if wants_sample else None
        return cls(found.sums, len(rows), rows.dropped_count, rows.extents(), found.groups, sample)

    def without_sample(self) -> "_Summary":
        return replace(self, sample=None)

    def __add__(self, other: "_Summary") -> "_Summary":
        length, dropped = self.length + other.length, self.dropped + other.dropped
        extents = {index: one + other.extents[index] for index, one in self.extents.items()}
        groups = merged(self.groups, other.groups)
        return _Summary(self.sums.merge(other.sums), length, dropped, extents, groups, None)

    def pooled(self, other: "_Summary") -> "_Summary":
        """With a sample to which each gives in proportion to its rows."""
        both = self + other
        total = max(both.sums.count, 1)
        first, second = (
            one.sample.sampled(ceil(_core.SAMPLED_ROWS * one.sums.count / total))
            for one in (self, other)
        )
        return replace(both, sample=first.followed_by(second))


class TrainingPartitions(TrainingData):
    """Files can change too. A hash would depend on how a partition lies in a worker's memory, so
    the statistics are compared instead."""

    in_memory = False

    def __init__(self, rows: Partitions | None, sums: Any = None, intercept: bool = True) -> None:
        self._partitions, self.sums, self._intercept = rows, sums, intercept

    def whole(self, purpose: str) -> RowSet:
        if self._partitions is None:
            raise UndefinedError(f"{purpose} needs the Dask collection, and pickling left it out.")
        each = partial(_Summary.of, self._intercept, False)
        found, sums = self._partitions.reduce(each).sums, self.sums
        if not are_alike(found, sums):
            raise InputError(
                f"The Dask collection has changed since the fit, and {purpose} needs it."
            )
        return self._partitions

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingPartitions, (None,)
