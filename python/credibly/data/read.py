"""The one way in for training data: draft, parse, learn, encode, summarise.

The stages run over partitions, and data in memory is a single one.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from credibly.data.draft import Draft, read_draft
from credibly.data.encoding import encode, find_classes
from credibly.data.learning import learn
from credibly.data.parsing import Partition, parse
from credibly.data.response import Support
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import (
    SufficientStatistics,
    Summarised,
    check_row_count,
    given_alone,
    summarise,
)
from credibly.data.updating import with_new_levels
from credibly.errors import ClassError, InputError
from credibly.execution import Execution
from credibly.tables.table import is_dask

REAL = Support("real")


def given_data(X: Any, y: Any, data: Any) -> Any:
    """What follows `X`, which is a formula's frame whether it came by position or as `data`."""
    if data is not None and (y is not None or not isinstance(X, str)):
        raise InputError('data= is the frame of a formula, as in fit("y ~ x", data=frame).')
    return y if data is None else data


def read_data(
    X: Any,
    y: Any,
    support: Support,
    intercept: bool,
    missing: str,
    execution: Execution,
    *,
    trials: Any,
    basis: Any,
    flat: bool = False,
    robust: bool = False,
    wants_sample: bool = False,
    owned_bytes: int = 0,
    **side: Any,
) -> tuple[Summarised, bool]:
    """The statistics with any rows, and whether the model has an intercept.

    A `flat` model needs a row for each parameter. Rows within `owned_bytes` are copied. Rows in
    partitions come with a sample if the solver `wants_sample`.
    """
    side = side | support.trial_argument(trials)
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, y=y, basis=basis, **side)
    else:
        has_classes = support.has_trials and trials is None
        parsed = _parse_first(X, y, side, missing, basis, has_classes, owned_bytes)
        intercept = intercept and parsed.draft.intercept
        data = _summarised(parsed, support, intercept, execution, basis, flat, robust, wants_sample)
    size = data.statistics.schema.width + intercept
    check_row_count(data.statistics.n_rows, size if flat else 1, data.statistics.n_dropped)
    if not size:
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    return data, intercept


class _Parsed(NamedTuple):
    """The first three arguments of `learn`, and its `untyped`."""

    parts: Any
    first: Partition
    draft: Draft
    untyped: bool = False


def _parse_first(
    x: Any,
    y: Any,
    side: dict[str, Any],
    missing: str,
    basis: Any = None,
    has_classes: bool = False,
    owned_bytes: int = 0,
) -> _Parsed:
    collections = None
    if is_dask(x, y, *side.values()):
        from credibly.interop.dask.arguments import Collections

        collections = Collections(x, y, side)
        x, y, side = collections.without_rows()
    draft = read_draft(x, y, side)
    y, expands = y if draft.formula is None else None, not draft.is_plain(basis)
    how = draft.schema, missing, has_classes
    first = parse(draft.x, y, side, *how, expands, draft.marked, owned_bytes)
    if collections is None:
        return _Parsed(first, first, draft)
    untyped = collections.has_objects(draft.schema)
    expands = untyped or bool(first.inputs)
    first = parse(draft.x, y, side, *how, expands, draft.marked)
    parts = collections.map(draft.schema, parse, *how, expands, draft.marked)
    return _Parsed(parts, first, draft, untyped)


def _summarised(
    parsed: _Parsed,
    support: Support,
    intercept: bool,
    execution: Execution,
    basis: Any = None,
    flat: bool = False,
    robust: bool = False,
    wants_sample: bool = False,
) -> Summarised:
    parts, first, draft, untyped = parsed
    schema = first.rows.schema
    if parts is first:
        first.rows.refuse_empty_column()
        check_row_count(first.rows.total if first.inputs else len(first.rows), 1)
    if first.inputs or parts is not first:
        parts, schema = learn(parts, first, draft, basis, intercept, untyped)

    def summarised(schema: Schema) -> Summarised:
        rows = parts.mapped(partial(encode, schema, support, robust))
        if not isinstance(rows, Rows):
            rows = replace(rows, schema=schema, wants_sample=wants_sample)
            return summarise(rows, intercept, execution)
        if flat:
            # Before the statistics, which take memory by the square of the columns.
            check_row_count(rows.total, schema.width + intercept, rows.dropped_count)
        return summarise(rows.with_extents() if first.inputs else rows, intercept, execution)

    if not support.has_trials or schema.has_trials:
        return summarised(schema)
    # Numbers are nearly always 0 and 1, and assuming so saves a pass.
    if first.labels is None:
        with suppress(ClassError):
            return summarised(replace(schema, classes=(0, 1)))
    return summarised(replace(schema, classes=parts.reduce(partial(find_classes, schema)).pair()))


def read_further(
    known: Schema,
    support: Support,
    x: Any,
    y: Any,
    missing: str,
    side: dict[str, Any],
    intercept: bool | None = None,
) -> RowSet:
    """Rows with a response, read as those of `known` were. Given whether the model has an
    `intercept`, those in memory may add levels to it."""
    how = known, missing, known.classes is not None, known.expansion is not None
    collections = None
    if is_dask(x, y, *side.values()):
        from credibly.interop.dask.arguments import Collections

        collections = Collections(x, y, side, has_formula=False)
        x, y, side = collections.without_rows()
    first = parse(x, y, side, *how)
    schema = first.rows.schema
    if known.has_trials != schema.has_trials:
        raise InputError(
            f"The model was fitted with{'' if known.has_trials else 'out'} trials, "
            "and further rows must be too."
        )
    parts: Any = first if collections is None else collections.map(schema, parse, *how)
    if collections is None and intercept is not None:
        parts, schema = with_new_levels(first, intercept)
    rows: RowSet = parts.mapped(partial(Partition.with_levels, schema=schema)).mapped(
        partial(encode, schema, support, False)
    )
    return rows


def read_statistics(
    X: Any, y: Any, side: dict[str, Any], like: Schema | None, missing: str, execution: Execution
) -> SufficientStatistics:
    """Of any number of rows, with the terms of the schema that they are `like`, if there is one."""
    if like is not None:
        if isinstance(X, str) and " ".join(X.strip().splitlines()) == like.formula:
            X, y = y, None
        return summarise(read_further(like, REAL, X, y, missing, side), True, execution).statistics
    parsed = _parse_first(X, y, side, missing)
    if not parsed.draft.intercept:
        raise InputError("The statistics of a formula need its intercept.")
    if parsed.parts is parsed.first and not parsed.first.rows.total:
        return summarise(parsed.first.rows, True, execution).statistics
    return _summarised(parsed, REAL, True, execution).statistics


def concatenate(first: RowSet, second: RowSet) -> RowSet:
    """The rows of both, which must have the same columns. They stay on Dask if either is there."""
    if isinstance(first, Rows) and isinstance(second, Rows):
        return first.followed_by(second)
    from credibly.interop.dask.partitions import Partitions

    return Partitions.joined(first, second)
