"""Agrees a model's levels, classes and transforms across partitions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from credibly.data.faults import check_finite
from credibly.data.groups import one_column
from credibly.data.kinds import NUMBERS, Kind, Labels, LevelCounts, check_level_count, settle
from credibly.data.reading import read_rows, read_unsettled
from credibly.data.response import Support
from credibly.data.rows import DROP_ADVICE, Rows
from credibly.data.schema import Schema, first_frame, read_predictors
from credibly.data.series import declared_classes
from credibly.data.source import Source, first_source, later_source
from credibly.data.table import Table, as_frame
from credibly.errors import InputError
from credibly.formula.expansion import by_name
from credibly.formula.summaries import InMemory, Points, Request, with_transforms
from credibly.formula.terms import learn_expansion
from credibly.interop.dask.graph import Arguments, Partition, Split, tree
from credibly.numeric import gauss_rule

# The parts of a model that read columns of their own, and where a schema has each.
DERIVED = {"y": "derived_response", "offset": "derived_offset"}
# One more than a message about too many classes shows.
MAX_CLASSES = 7


def beside(arguments: Arguments) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ("X", "y")}


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads a partition for a model that is not yet complete."""

    schema: Schema
    missing: str
    labelled: bool
    marked: Collection[str] | None
    """None once the columns' kinds are known."""

    def __call__(self, arguments: Arguments) -> tuple[Rows, dict[str, Table], Any]:
        """The rows, the columns of each part of the model, and which rows count."""
        x, schema, side = arguments["X"], self.schema, beside(arguments)
        if self.marked is None:
            source = later_source(x, side, schema)
        else:
            frame = first_frame(x) if schema.formula is None else as_frame(x, schema.label)
            source = Source(
                *read_predictors(x, frame, side, schema.columns, None, self.marked), frame, schema
            )
        rows, pending = read_unsettled(source, arguments["y"], self.missing, self.labelled)
        counts = rows.mask if rows.trials is None else rows.mask & (rows.trials != 0)
        tables = {"X": Table(rows.x, schema.names, None, rows.found)}
        tables |= {part: one.inputs for part, one in pending.items()}
        for table in tables.values():
            check_finite(table.values, schema.label, table.names, counts, DROP_ADVICE)
        return rows, tables, counts


def draft(
    empty: Arguments, formula: str | None, missing: str, labelled: bool
) -> tuple[Source, Schema]:
    """What the collections' types alone say of the model."""
    x, y = (empty["X"], empty["y"]) if formula is None else (formula, empty["X"])
    source = first_source(x, y, beside(empty))
    return source, read_rows(source, y, missing, labelled).schema


def learn(
    split: Split,
    source: Source,
    schema: Schema,
    basis: Any,
    intercept: bool,
    missing: str,
    labelled: bool,
) -> Schema:
    """The schema that the rows would give in memory, but for a binomial response's classes."""
    marked = () if source.formula is None else source.formula.marked
    reader = _Reader(schema, missing, labelled, marked)
    tables = reader(split.empty)[1]
    kinds: dict[str, Sequence[Any]] = {part: table.found for part, table in tables.items()}
    types = getattr(split.empty["X"], "dtypes", ())
    # Only its rows say what a column of objects holds.
    untyped = any(one == np.dtype(object) for one in (types if np.iterable(types) else [types]))
    if untyped or any(isinstance(one, Labels) for some in kinds.values() for one in some):
        kinds = _agreed_kinds(split, reader, tables)
    if any(kind != NUMBERS for kind in kinds["X"]):
        schema = replace(schema, kinds=tuple(kinds["X"]))
    parts = {part: field for part, field in DERIVED.items() if part in kinds}
    for part, field in parts.items():
        derived: Any = replace(getattr(schema, field), kinds=tuple(kinds[part]))
        schema = replace(schema, **{field: derived})

    reader = _Reader(schema, missing, labelled, None)
    surveys = {
        part: _Survey(split, reader, part, dict(zip(table.names or (), kinds[part], strict=True)))
        for part, table in tables.items()
    }
    for part, field in parts.items():
        derived = getattr(schema, field)
        derived = replace(derived, value=with_transforms([derived.value], surveys[part])[0])
        schema = replace(schema, **{field: derived})
    if source.is_plain(basis, schema.input_kinds):
        return schema
    return schema.expanded(learn_expansion(surveys["X"], schema, basis, source.formula, intercept))


def _agreed_kinds(
    split: Split, reader: _Reader, tables: dict[str, Table]
) -> dict[str, Sequence[Any]]:
    places = {
        (part, index): f"{reader.schema.label}, column {name!r}"
        for part, table in tables.items()
        for index, name in enumerate(table.names or ())
    }
    each = split.map(partial(_census, reader, places))
    found = tree(each, partial(_pooled_census, places)).compute()
    if found is None:
        raise InputError("There are no rows to learn the model's levels from.")
    kinds: dict[str, Any] = {part: [] for part in tables}
    for key, one in found.items():
        kinds[key[0]].append(one.kind(places[key]) if isinstance(one, LevelCounts) else one)
    return kinds


def _census(reader: _Reader, places: dict[Any, str], arguments: Partition) -> Any:
    read, tables, counts = reader(arguments)
    if not counts.any():
        return None
    found: dict[Any, Kind | LevelCounts] = {}
    for part, table in tables.items():
        for index, one in enumerate(table.found):
            if isinstance(one, Labels):
                census = one.census(table.values[:, index], counts, read.frequencies)
                rows = [f"{row} of partition {arguments.index}" for row in census.rows]
                found[part, index] = replace(census.bounded(places[part, index]), rows=rows)
            else:
                found[part, index] = one
    return found


def _pooled_census(places: dict[Any, str], first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    pooled = {}
    for key, one in first.items():
        other = second[key]
        if isinstance(one, LevelCounts) and isinstance(other, LevelCounts):
            one = (one + other).bounded(places[key])
        elif one != other:
            held = (
                f"text ({k.labels[0]!r:.40} in row {k.rows[0]})"
                if isinstance(k, LevelCounts)
                else k.name
                for k in (one, other)
            )
            raise InputError(
                f"{places[key]} holds {' in one partition and '.join(held)} in another."
            )
        pooled[key] = one
    return pooled


@dataclass(frozen=True, eq=False)
class _Survey:
    split: Split
    reader: _Reader
    part: str
    kinds: Mapping[str, Kind]
    has_quantiles = False

    def points(self, requests: Sequence[Request]) -> list[Points]:
        """All in one pass."""
        if not requests:
            return []
        each = self.split.map(partial(_points, self.reader, self.part, self.kinds, requests))
        found: list[Points] = tree(each, partial(_pooled_points, requests)).compute()
        if not len(found[0].values):
            raise InputError("There are no rows to learn the model's terms from.")
        return found


def _points(
    reader: _Reader,
    part: str,
    kinds: Mapping[str, Kind],
    requests: Sequence[Request],
    arguments: Arguments,
) -> list[Points]:
    rows, tables, counts = reader(arguments)
    x, names, known = np.asarray(tables[part].values), list(kinds), list(kinds.values())
    settle(x, names, tables[part].found, known, counts, reader.schema.label)
    found = InMemory(by_name(x, names, known), counts, rows.frequencies).points(requests)
    return list(map(_compressed, requests, found))


def _pooled_points(requests: Sequence[Request], first: list[Points], second: list[Points]) -> Any:
    return [
        _compressed(request, Points(np.r_[a.values, b.values], np.r_[a.weights, b.weights]))
        for request, a, b in zip(requests, first, second, strict=True)
    ]


def _compressed(request: Request, points: Points) -> Points:
    """The distinct values if they are few, and otherwise Gauss's rule for them and their ends."""
    values, positions = np.unique(points.values, return_inverse=True)
    weights = np.bincount(positions, points.weights, len(values)).astype(np.float64)
    if request.size is None:
        check_level_count(len(values), request.expression.text)
    if request.size is None or len(values) <= request.size + 2:
        return Points(values, weights)
    nodes, shares = gauss_rule(values, weights / weights.sum(), request.size)
    nodes = np.clip(nodes, values[0], values[-1])
    return Points(np.r_[values[0], nodes, values[-1]], np.r_[0, shares * weights.sum(), 0])


def agreed_classes(
    split: Split, schema: Schema, missing: str, support: Support
) -> tuple[Any, ...] | None:
    """From the labels of all partitions, by the rules for one."""
    each = split.map(partial(_classes, _Reader(schema.given, missing, True, None)))
    found, orders = tree(each, _pooled_classes).compute()
    if not found:
        raise InputError("There are no rows to fit.")
    labels: Any = found
    ranked = {tuple(label for label in order if label in found) for order in orders}
    if len(ranked := {order for order in ranked if len(order) == len(found)}) > 1:
        raise InputError(
            f"The partitions put the classes of y in different orders, {sorted(ranked)!r:.200}, so "
            "the success is in doubt. Give them one order, or make y text."
        )
    if covering := [order for order in orders if set(found) <= set(order)]:
        import pandas as pd

        labels = pd.Categorical(found, covering[0], ordered=True)
    rows = read_rows(first_source(np.zeros(len(labels)), labels, {}), labels, "raise", True)
    return support.prepared(rows, False).schema.classes


Classes = tuple[list[Any], list[tuple[Any, ...]]]


def _classes(reader: _Reader, arguments: Arguments) -> Classes:
    """The labels in the response, and the order of any that the partition declares."""
    (rows, _, counts), schema = reader(arguments), reader.schema
    codes = np.unique(rows.y[counts & np.isfinite(rows.y)])[:MAX_CLASSES].tolist()
    if rows.schema.classes is None:
        return codes, []
    frame = as_frame(arguments["X"], schema.label) if schema.formula else None
    y = frame.column(schema.response or "") if frame else one_column(arguments["y"], "y")
    declared, ordered = declared_classes(y)
    # Two unordered classes have been sorted, and are there even if no row holds one.
    order = tuple(declared if ordered else rows.schema.classes if len(declared) == 2 else ())
    return [rows.schema.classes[int(code)] for code in codes], [order] if order else []


def _pooled_classes(first: Classes, second: Classes) -> Classes:
    labels = list(dict.fromkeys(first[0] + second[0]))
    return labels[:MAX_CLASSES], list(dict.fromkeys(first[1] + second[1]))
