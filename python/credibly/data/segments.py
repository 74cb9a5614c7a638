"""Reads `by`, and cuts a call's arguments into segments."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.arguments import Draft, read_draft
from credibly.data.factors import bare_column, listed_factors
from credibly.data.rows import DROP_ADVICE
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics
from credibly.errors import InputError
from credibly.execution import reading
from credibly.numeric import CHUNK_VALUES
from credibly.options import choice
from credibly.tables.groups import read_groups, read_pairs, sorted_labels
from credibly.tables.series import as_series
from credibly.tables.table import Frame, Table, as_frame, check_aligned, is_dask
from credibly.tables.text import label_text

Indices = NDArray[np.intp]


class Keys(NamedTuple):
    """The segment of each row."""

    codes: NDArray[np.int32]
    """Positions among the `keys`, or -1 where a label is missing."""
    keys: list[Any]
    ranks: Indices
    """Of each key, in the order of results."""
    names: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    """Copies of the arguments that hold rows, in the order of the segments."""

    arguments: dict[str, Any]
    bounds: Indices
    keys: list[Any]
    names: tuple[str, ...]
    """What a table calls the parts of a key."""
    by: list[str] | None
    """The columns that hold the labels, or None if some came as arrays."""
    has_tuples: bool

    def of(self, segments: Indices) -> tuple[dict[str, Any], Indices]:
        """The arguments of some segments, which are in increasing order, and their bounds."""
        starts, sizes = self.bounds[segments], self.bounds[segments + 1] - self.bounds[segments]
        bounds = np.append(0, sizes.cumsum())
        if segments[-1] - segments[0] + 1 == len(segments):
            return taken(self.arguments, slice(int(starts[0]), int(starts[0] + bounds[-1]))), bounds
        rows = np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1])
        return taken(self.arguments, rows), bounds


def split(
    x: Any, y: Any, by: Any, side: dict[str, Any], basis: Any, missing: str, vary: Any
) -> Split:
    """The formula is read here, and its draft then stands in for `X` and `y`."""
    if isinstance(x, SufficientStatistics):
        raise InputError("by needs the rows, so it cannot go with SufficientStatistics.")
    refuse_dask(x, y, by, *side.values())
    frame = as_frame(y if isinstance(x, str) else x, "data" if isinstance(x, str) else "X")
    columns = listed_factors(by, frame)
    has_tuples = len(columns) != 1 or (isinstance(by, list | tuple) and columns[0] is not by)
    side, absorbed = with_factors(side, frame)
    named = [one for one in columns if isinstance(one, str)]
    # These are no predictors, and the schema need not know them.
    draft = read_draft(x, y, side | {f"by {name}": name for name in named + absorbed}, basis, vary)
    own = tuple(item for item in draft.schema.side_columns if item[0] in side)
    draft = replace(draft, schema=replace(draft.schema, side_columns=own))
    arguments = {"X": draft} | side
    codes, keys, ranks, names = read_keys(columns, has_tuples, frame, arguments)
    if isinstance(draft.x, Frame):
        for name in *absorbed, *dict(own).values():
            draft.x.key(name)
        draft.x = narrowed(draft.x, columns_read(draft.schema) + absorbed)
    if choice("missing", missing, ("raise", "drop")) == "raise" and codes.min(initial=0) < 0:
        raise InputError(f"Missing label in by, row {codes.argmin()}. Fill it in{DROP_ADVICE}.")
    order, bounds = _core.sort_by_segment(codes, ranks, len(keys))
    if not keys:
        raise InputError("There are no rows to fit that have a label in by.")
    if (np.diff(ranks) < 0).any():
        keys = [keys[code] for code in np.argsort(ranks).tolist()]
    by = named if len(named) == len(columns) else None
    return Split(taken(arguments, order), bounds, keys, names, by, has_tuples)


class Several(list[Any]):
    """The columns, or their names, of an argument that may hold more than one."""


def with_factors(side: dict[str, Any], frame: Frame | None) -> tuple[dict[str, Any], list[str]]:
    """With any `absorb` or `groups` in a form that can be cut, and the columns that it names."""
    names: list[str] = []
    for label in "absorb", "groups":
        if not isinstance(given := side.get(label), bool | None):
            factors = listed_factors(given, frame)
            side = side | {label: as_frame(given, label) or Several(factors)}
            names += [one for one in factors if isinstance(one, str)]
    return side, names


def refuse_dask(*values: Any) -> None:
    if is_dask(*values):
        raise InputError(
            "by does not work with Dask. compute() the data, or fit each group of a groupby."
        )


def read_keys(by: list[Any], as_tuples: bool, frame: Frame | None, beside: Any) -> Keys:
    """The labels must line up with the arguments `beside` them."""
    if not by:
        raise InputError("by lists no labels. For one model of all the rows, pass by=None.")
    if frame is None and (name := next((one for one in by if isinstance(one, str)), None)):
        raise InputError(f"by={name!r} names a column, but X has no named columns.")
    columns = [frame.column(one) if frame and isinstance(one, str) else one for one in by]
    tables = [read_groups(one, "by") for one in columns]
    # A column of a frame comes as a dict of one item.
    given = ([one] if isinstance(one, str) else one if isinstance(one, dict) else () for one in by)
    names = tuple(
        next(iter(own or table.names or [f"segment{k or ''}"]))
        for k, (own, table) in enumerate(zip(given, tables, strict=True))
    )
    check_aligned(dict(_tables(beside | {"by": Several(tables)})))
    codes, keys, ranks = ranked(tables[0])
    keys = [(key,) for key in keys] if as_tuples else keys
    for more, labels, places in map(ranked, tables[1:]):
        codes, found, _ = ranked(read_pairs(codes, more, len(labels), "by"))
        first, second = np.divmod(np.array(found, dtype=np.intp), max(len(labels), 1))
        keys = [(*keys[j], labels[k]) for j, k in zip(first.tolist(), second.tolist(), strict=True)]
        ranks = np.argsort(np.lexsort((places[second], ranks[first])))
    return Keys(codes, keys, ranks, names)


def ranked(table: Table) -> tuple[NDArray[np.int32], list[Any], Indices]:
    found: Any = table.found[0]
    labels = list(found.labels)
    try:
        ordered = sorted_labels(labels, found.order, "by") if found.order else sorted(labels)
    except (InputError, TypeError):
        ordered = sorted(labels, key=label_text)
    ranks = np.arange(len(labels))
    if ordered != labels:
        places = dict(zip(ordered, range(len(labels)), strict=True))
        ranks = np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))
    return np.ascontiguousarray(table.values, np.int32), labels, ranks


def columns_read(schema: Schema) -> list[str]:
    derived = (name for one in schema.derived.values() for name in one.names)
    response = [schema.response] if schema.formula and schema.response else []
    beside = *dict(schema.side_columns).values(), *schema.group_columns
    return [*schema.given.names, *response, *derived, *beside]


def narrowed(frame: Frame, names: Iterable[str]) -> Frame:
    """With only those of `names` that it has."""
    kept = [name for name in names if name in frame.names] or frame.names[:1]
    return Frame({name: bare_column(frame, name) for name in kept}, frame.label)


def length_of(value: Any) -> int:
    if isinstance(value, Frame):
        return len(value.table(()).values)
    return int(value.shape[0]) if getattr(value, "shape", ()) else len(value)


def _has_rows(value: Any) -> bool:
    return not isinstance(value, str) and bool(getattr(value, "shape", hasattr(value, "__len__")))


def _tables(arguments: dict[str, Any]) -> Iterable[tuple[str, Table]]:
    """Stand-ins that have the length and the index of each argument that holds rows."""
    for label, value in arguments.items():
        if isinstance(value, Draft):
            yield from _tables({value.schema.label: value.x, "y": value.y})
        elif isinstance(value, Several):
            yield from _tables({label + " " * k: one for k, one in enumerate(value)})
        elif isinstance(value, Frame | Table) or _has_rows(value):
            index = value.index if hasattr(value, "iloc") else getattr(value, "row_labels", None)
            rows: Any = range(length_of(value.values if isinstance(value, Table) else value))
            yield label, Table(rows, None, index)


def taken(value: Any, rows: Any) -> Any:
    """An argument in its own type: a slice of its rows, a copy of some, or for None of them all."""
    match value:
        case np.ndarray() if value.ndim:
            return value[rows] if isinstance(rows, slice) else _copied(value, rows)
        case dict():
            return {name: taken(one, rows) for name, one in value.items()}
        case Draft():
            return replace(value, x=taken(value.x, rows), y=taken(value.y, rows))
        case Frame():
            return Frame(
                {name: taken(value.column(name), rows) for name in value.names}, value.label
            )
        case Table():
            return Table(taken(value.values, rows), value.names)
        case Several():
            return Several(taken(one, rows) for one in value)
        case _ if not _has_rows(value):
            return value
    rows = np.arange(length_of(value)) if rows is None else rows
    if isinstance(value, list | tuple | range) and not isinstance(rows, slice):
        return [value[row] for row in rows.tolist()]
    if hasattr(value, "iloc"):
        # pandas puts off the copy if the rows are all there, in order.
        return value.iloc[rows].copy(deep=not isinstance(rows, slice))
    series = as_series(value)
    return value[rows] if series is None else series[rows].to_native()


def _copied(array: NDArray[Any], rows: Indices | None) -> NDArray[Any]:
    is_plain = (
        type(array) is np.ndarray and array.dtype in (float, np.int64) and array.flags.aligned
    )
    if not (is_plain and array.flags.c_contiguous and array.size > CHUNK_VALUES):
        return array.copy() if rows is None else array[rows]
    output = np.empty(array.shape if rows is None else (len(rows), *array.shape[1:]), array.dtype)
    _core.take_rows(array.view(float), rows, output.view(float), reading())
    return output
