"""Cuts a call's arguments into matching partitions, and makes the tasks that run on those."""

import re
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import numpy as np
from dask import compute, delayed

from credibly.errors import InputError, counted
from credibly.execution import confined
from credibly.interop.dask.pairing import check_indexes, is_array, were_ordered_apart
from credibly.tables.table import is_dask

# How many results one task of the tree joins.
BRANCHES = 8

Arguments = dict[str, Any]
Work = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Split:
    """Arguments by name. Some are the same for every partition, and the others have a part each."""

    common: Arguments
    parts: dict[str, Sequence[Any]]
    empty: Arguments
    """All of them, with no rows."""
    lengths: Sequence[float]
    """NaN where Dask does not know."""
    by_index: bool = False
    """Whether the parts' indexes must show that their rows pair."""

    @classmethod
    def of(cls, arguments: Arguments) -> "Split":
        """From `matched` arguments. It builds their graphs, at a cost for each partition."""
        common = {name: one for name, one in arguments.items() if not is_dask(one)}
        lazy = {name: one for name, one in arguments.items() if name not in common}
        leader, first = next(iter(lazy.items()))
        parts = {name: _blocks(one, alone=len(lazy) == 1) for name, one in lazy.items()}
        count = len(parts[leader])
        for name, some in parts.items():
            if len(some) != count:
                raise InputError(
                    f"{leader} has {counted(count, 'partition')} but {name} has "
                    f"{len(some):,}, so their rows cannot be paired. Take both from one collection."
                )
        lengths = first.chunks[0] if is_array(first) else (np.nan,) * count
        return cls(common, parts, without_rows(arguments), lengths, were_ordered_apart(lazy))

    def map(self, work: Work) -> list[Any]:
        """A delayed call of `work` on each partition's arguments."""
        # As a key of its own, it goes once to each worker.
        task = _Task(work, self.common, tuple(self.parts), self.by_index)
        shared = delayed(task, name=_name("work"), traverse=False)
        starts = np.cumsum([0, *self.lengths]).tolist()
        return [
            delayed(_run)(shared, index, starts[index], *parts, dask_key_name=_name("partition"))
            for index, parts in enumerate(zip(*self.parts.values(), strict=True))
        ]


def matched(arguments: Arguments) -> Arguments:
    """With all but the single values as Dask collections, cut alike as far as lengths are known."""
    rest = {name: one for name, one in arguments.items() if not (one is None or np.isscalar(one))}
    rest, leader, lengths = _with_lengths(rest)
    return arguments | {name: _cut(one, lengths, name, leader) for name, one in rest.items()}


def without_rows(arguments: Arguments) -> Arguments:
    """The types and columns of `matched` arguments."""
    return {name: _empty(one) if is_dask(one) else one for name, one in arguments.items()}


def _empty(value: Any) -> Any:
    if is_array(value):
        return np.empty((0, *value.shape[1:]), value.dtype)
    from dask.dataframe.utils import make_meta

    return make_meta(value)


def _blocks(value: Any, alone: bool) -> Any:
    if is_array(value):
        return value.to_delayed(optimize_graph=False).ravel().tolist()
    # This reads only the columns in use, and unlike a whole optimisation it keeps the user's
    # partitions. Done apart, collections that share a source would each compute it.
    return (value.simplify() if alone else value).to_delayed(optimize_graph=False)


def _name(kind: str) -> str:
    return f"credibly-{kind}-{uuid4().hex}"


def _with_lengths(arguments: Arguments) -> tuple[Arguments, str, Sequence[float]]:
    """The arguments, the one to cut the others by, and the lengths of its partitions.

    Dask joins small files in a way of its own for each array that it takes from a frame, so arrays
    of unknown length beside other collections are measured, in one pass.
    """
    lazy = {name: one for name, one in arguments.items() if is_dask(one)}
    unknown = [
        name for name, one in lazy.items() if is_array(one) and np.isnan(one.shape[:1]).any()
    ]
    leader, first = next(iter(lazy.items()))
    if len(lazy) == 1 or not unknown:
        return arguments, leader, first.chunks[0] if is_array(first) else (np.nan,)
    measured = arguments | {name: copy(lazy[name]).compute_chunk_sizes() for name in unknown}
    for name, one in lazy.items():
        if not is_array(one):
            return measured, name, compute(*map(delayed(len), _blocks(one, alone=False)))
    return measured, leader, measured[leader].chunks[0]


def _cut(value: Any, lengths: Sequence[float], name: str, leader: str) -> Any:
    """`value` in whole rows, cut as the leader's are where both lengths are known."""
    if is_dask(value) and not is_array(value):
        return value
    known = not np.isnan(lengths).any()
    if not is_dask(value):
        if not (known and isinstance(value, np.ndarray | list)):
            raise InputError(
                f"{leader} is in partitions, and {name} cannot be cut to match. Make it a Dask "
                "collection with the same partitions, or a column of the frame."
            )
        import dask.array

        value = dask.array.from_array(np.asanyarray(value), chunks=-1)
    if not 1 <= value.ndim <= 2 or np.isnan(value.shape[1:]).any():
        raise InputError(f"{name} must be rows by a known number of columns, not {value.shape}.")
    if value.numblocks[1:] > (1,):
        value = value.rechunk({1: -1})
    if not known or np.isnan(value.shape[0]):
        return value
    if value.shape[0] != sum(lengths):
        raise InputError(
            f"{leader} has {counted(int(sum(lengths)), 'row')} but {name} has {value.shape[0]:,}. "
            "They must be of equal length."
        )
    return value.rechunk({0: tuple(lengths)})


class Partition(dict[str, Any]):
    """The arguments of one partition."""

    index: int


class _Task:
    """No dataclass, which Dask would take apart."""

    def __init__(self, work: Work, common: Arguments, names: Sequence[str], by_index: bool) -> None:
        self.work, self.common, self.names, self.by_index = work, common, names, by_index


def _run(task: _Task, index: int, start: float, *parts: Any) -> Any:
    arguments = Partition(task.common | dict(zip(task.names, parts, strict=True)))
    arguments.index = index
    if task.by_index:
        check_indexes(arguments, index)
    try:
        with confined():
            return task.work(arguments)
    except InputError as error:
        message = f"In partition {index}: {error}"
        if (row := re.search(r"\b[Rr]ow (\d+)", str(error))) is not None:
            message += " Rows count from the start of the partition"
            whole = "" if np.isnan(start) else f", so that is row {int(start) + int(row[1])} of all"
            message += f"{whole}."
        error.args = (message,)
        raise


def tree(values: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """One delayed value from many. The order is fixed, so the bits do not depend on the workers."""
    join = delayed(partial(_joined, combine), name=_name("join"))
    while len(values) > 1:
        groups = (values[first : first + BRANCHES] for first in range(0, len(values), BRANCHES))
        values = [join(*group, dask_key_name=_name("join")) for group in groups]
    return values[0]


def _joined(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(combine, values)
