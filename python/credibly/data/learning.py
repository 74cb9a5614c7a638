"""The third stage: agrees levels, transforms and terms, by summaries that merge.

Each `reduce` is one pass. `mapped` runs at once in memory, and as part of each later pass on Dask.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any

from credibly.data.arguments import Draft
from credibly.data.parsing import Partition
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.formula.expression import Derived, by_name
from credibly.formula.groupings import groupings
from credibly.formula.summaries import Points, Request, with_transforms
from credibly.formula.terms import assemble, learn_factors
from credibly.tables.designs import Sparse, chunks_of
from credibly.tables.kinds import LABELS, NUMBERS, Kind, Labels, LevelCounts

# By the role of a column, which is "X", "y" or "offset", and its place as messages give it.
Found = dict[tuple[str, str], Any]

NO_ROWS = "There are no rows to learn the model's levels, terms or basis from."


def learn(
    parts: Any, first: Partition, draft: Draft, basis: Any, intercept: bool
) -> tuple[Any, Schema]:
    """The partitions with their labels numbered alike, and the schema but for any classes.

    `first` is the only partition, or one of no rows that shows the types of them all.
    """
    schema, found = first.rows.schema, _column_kinds(first)
    if any(isinstance(one, Labels) for one in found.values()):
        found = parts.reduce(_count_levels, _merged_counts)
        if not found:
            raise InputError(NO_ROWS)
    schema = _with_kinds(schema, found, list(first.inputs))
    parts = parts.mapped(methodcaller("with_levels", schema))
    for role, field in ("y", "derived_response"), ("offset", "derived_offset"):
        if role in first.inputs:
            derived: Any = schema.derived[role]
            (value,) = with_transforms([derived.value], partial(_summarise, parts, role))
            derived = replace(derived, value=value)
            schema = replace(schema, **{field: derived})
    if not (draft.expands or any(kind.name == LABELS for kind in schema.kinds or ())):
        return parts, schema
    if isinstance(first.rows.x, Sparse):
        raise InputError("basis and vary need a dense X. Pass X.toarray().")
    kinds = dict(zip(schema.names, schema.input_kinds, strict=True))
    summarise, exact = partial(_summarise, parts, "X"), isinstance(parts, Partition)
    factors = learn_factors(kinds, draft.formula, basis, summarise, exact)
    if draft.formula is not None and draft.formula.groups:
        schema = replace(schema, groupings=groupings(draft.formula, factors))
    named = schema.columns is not None
    expansion, varied = assemble(schema.names, named, factors, draft.formula, intercept), []
    for name, formula in draft.varied.items():
        varied.append((name, formula.text, len(expansion.names)))
        factors = learn_factors(kinds, formula, None, summarise, exact)
        own = assemble(schema.names, named, factors, formula, True)
        expansion = expansion.followed_by(name, own)
    return parts, replace(schema, varied=tuple(varied)).expanded(expansion)


def _column_kinds(part: Partition) -> Found:
    return {
        (role, f"{part.rows.schema.label}, column {name!r}"): one
        for role, table in part.inputs.items()
        for name, one in zip(table.names or (), table.found, strict=True)
    }


def _count_levels(part: Partition) -> Found:
    """Nothing, from a partition in which no row counts."""
    if not (mask := part.mask).any():
        return {}
    found = _column_kinds(part)
    columns = ((table, j) for table in part.inputs.values() for j in range(len(table.found)))
    for (key, one), (table, j) in zip(found.items(), columns, strict=True):
        if isinstance(one, Labels):
            counts = one.count(chunks_of(table.values, j)[0], mask, part.rows.frequencies)
            counts = counts.bounded(key[1])
            if part.index is not None:
                rows = {
                    k: f"{row} of partition {part.index}" for k, row in counts.first_rows.items()
                }
                counts = replace(counts, first_rows=rows)
            found[key] = counts
    return found


def _merged_counts(first: Found, second: Found) -> Found:
    merged = first | second
    for key in sorted(first.keys() & second.keys()):
        pair = first[key], second[key]
        if all(isinstance(one, LevelCounts) for one in pair):
            merged[key] = (pair[0] + pair[1]).bounded(key[1])
        elif pair[0] != pair[1]:
            held = (one.name if isinstance(one, Kind) else f"text ({one.example})" for one in pair)
            raise InputError(f"{key[1]} holds {' in one partition and '.join(held)} in another.")
    return merged


def _with_kinds(schema: Schema, found: Found, roles: list[str]) -> Schema:
    kinds: dict[str, tuple[Kind, ...]] = dict.fromkeys(roles, ())
    for (role, place), one in found.items():
        kinds[role] += (one.kind(place) if isinstance(one, LevelCounts) else one,)
    derived = {role: Derived(one.value, kinds.get(role)) for role, one in schema.derived.items()}
    for role, one in derived.items():
        if role in kinds and one.value.tree.column is not None and kinds[role][0].name == LABELS:
            raise InputError(f"An offset needs numbers, but {one.names[0]!r} holds labels.")
    return replace(
        schema,
        kinds=kinds["X"] if set(kinds.get("X", ())) - {NUMBERS} else None,
        derived_response=derived.get("y"),
        derived_offset=derived.get("offset"),
    )


def _summarise(parts: Any, role: str, requests: Sequence[Request]) -> Iterable[Points]:
    for points in parts.reduce(partial(_points, role, requests), partial(_merged, requests)):
        if not len(points.values):
            raise InputError(NO_ROWS)
        yield points


def _points(role: str, requests: Sequence[Request], part: Partition) -> Iterable[Points]:
    """The rows' own values, one request at a time. One of several partitions compresses them."""
    table: Any = part.inputs[role]
    columns, mask = by_name(table.values, table.names, table.found), part.mask
    weights = None if part.rows.frequencies is None else part.rows.frequencies[mask]
    found = (Points(one.expression(columns, mask)[mask], weights) for one in requests)
    return found if part.index is None else list(map(Request.compressed, requests, found))


def _merged(requests: Sequence[Request], first: Any, second: Any) -> list[Points]:
    return list(map(Request.merged, requests, first, second))
