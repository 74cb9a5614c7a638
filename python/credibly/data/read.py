"""The one way in for training data: draft, parse, learn, encode, summarise.

The stages run over partitions, and data in memory is a single one.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

from credibly.data.arguments import Draft, read_draft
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
from credibly.execution import ONE_THREAD, Execution, ReadingWith
from credibly.formula.syntax import has_group_terms
from credibly.tables.table import is_dask

Summariser = Callable[[Any, bool, Execution], Summarised]


class ReadOptions(NamedTuple):
    """How to read training data. The arguments that hold rows go beside these, as `side`."""

    missing: str
    execution: Execution = ONE_THREAD
    intercept: bool = True
    basis: Any = None
    vary: Any = None
    flat: bool = False
    """Whether the model needs a row for each parameter."""
    robust: bool = False
    """Whether counts may have fractions."""
    is_penalised: bool = False
    """As in `summarise`."""
    wants_sample: bool = False
    """Whether rows in partitions should come with a sample, for the solver."""
    keeps_empty: bool = False
    """Whether classes that have no rows stay, as they do in a posterior."""
    owned_bytes: int = 0
    """Rows within this size are copied."""
    may_be_empty: bool = False


class Parsed(NamedTuple):
    """Arguments after the first two stages. `read_data` takes them in place of `X` and `y`."""

    parts: Any
    first: Partition
    """The only partition, or one of no rows that shows the types of them all."""
    draft: Draft


def given_data(X: Any, y: Any, data: Any) -> Any:
    """What follows `X`, which is a formula's frame whether it came by position or as `data`."""
    if data is not None and (y is not None or not isinstance(X, str)):
        raise InputError('data= is the frame of a formula, as in fit("y ~ x", data=frame).')
    return y if data is None else data


def has_groups(X: Any) -> bool:
    """Whether it is a formula with group effects, or stands for one."""
    if isinstance(X, str):
        return has_group_terms(X)
    return isinstance(X, Draft | SufficientStatistics) and bool(X.schema.groupings)


def read_data(
    X: Any,
    y: Any,
    side: dict[str, Any],
    support: Support,
    how: ReadOptions,
    summarise: Summariser = summarise,
) -> tuple[Summarised, bool]:
    """The statistics with any rows, and whether the model has an intercept."""
    execution, flat = how.execution, how.flat
    has_classes = support.has_labels(side.get("trials"))
    if isinstance(X, SufficientStatistics):
        _check_size(X.schema, X.n_rows, X.n_dropped, how.intercept, flat)
        return given_alone(X, y=y, basis=how.basis, **side), how.intercept
    if type(X) is not Parsed:
        with ReadingWith(execution):
            X = parse_arguments(X, y, side, has_classes, how)
    parts, first, draft = X
    schema, intercept = first.rows.schema, how.intercept and draft.intercept
    # Thresholds stand in for an intercept, and no model does without them.
    intercept = intercept or support.name == "ranks"
    if parts is first and not how.may_be_empty:
        first.rows.refuse_empty_column()
    if parts is first and (first.inputs or how.may_be_empty) and not first.rows.total:
        if how.may_be_empty:
            return summarise(first.rows, intercept, execution), intercept
        check_row_count(0, 1)
    if first.inputs or parts is not first:
        with ReadingWith(execution):
            parts, schema = learn(parts, first, draft, how.basis, intercept)

    def summarised(schema: Schema) -> Summarised:
        rows = parts.mapped(methodcaller("encoded", schema, support, how.robust))
        if not isinstance(rows, Rows):
            rows = replace(rows, schema=schema, wants_sample=how.wants_sample)
            data = summarise(rows, intercept, execution)
            _check_size(schema, data.statistics.n_rows, data.statistics.n_dropped, intercept, flat)
            return data
        # Before the statistics, which take memory by the square of the columns.
        _check_size(schema, rows.total, rows.dropped_count, intercept, flat)
        if first.inputs:
            with ReadingWith(execution):
                rows = rows.with_extents()
        return summarise(rows, intercept, execution)

    if has_classes and first.labels is None and not support.has_classes:
        # Numbers are nearly always 0 and 1, and assuming so saves a pass.
        with suppress(ClassError):
            return summarised(replace(schema, classes=(0, 1))), intercept
    if has_classes:
        found, are_ranked = parts.reduce(methodcaller("classes", schema)), support.name == "ranks"
        labels = found.several(are_ranked, how.keeps_empty) if support.has_classes else found.pair()
        schema = replace(schema, classes=labels)
    return summarised(schema), intercept


def _check_size(schema: Schema, rows: int, dropped: int, intercept: bool, flat: bool) -> None:
    check_row_count(rows, schema.width + intercept if flat else 1, dropped)
    if not (schema.width + intercept or schema.groupings):
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")


def parse_arguments(
    x: Any,
    y: Any,
    side: dict[str, Any],
    has_classes: bool,
    how: ReadOptions,
    known: Schema | None = None,
) -> Parsed:
    collections = None
    if is_dask(x, y, *side.values()):
        from credibly.interop.dask.arguments import Collections

        collections = Collections(x, y, side)
        x, y, side = collections.without_rows()
    if known is None:
        draft = read_draft(x, y, side, how.basis, how.vary)
    else:
        draft = Draft(known, x, y, known.expansion is not None, None)
    parser = partial(parse, draft.schema, draft.marked, how.missing, has_classes)
    first = parser(draft.expands, draft.x, draft.y, side, how.owned_bytes)
    if collections is None:
        return Parsed(first, first, draft)
    parser = partial(parser, "X" in first.inputs)
    return Parsed(collections.map(first.rows.schema, parser), first, draft)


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
    has_classes = known.classes is not None
    parts, first, _ = parse_arguments(x, y, side, has_classes, ReadOptions(missing), known)
    schema = first.rows.schema
    for name, flag in ("trials", "has_trials"), ("censored=", "has_censoring"):
        if (had := getattr(known, flag)) != getattr(schema, flag):
            raise InputError(
                f"The model was fitted with{'' if had else 'out'} {name}, "
                "and further rows must be too."
            )
    if parts is first and intercept is not None:
        parts, schema = with_new_levels(first, intercept)
    parts = parts.mapped(methodcaller("with_levels", schema))
    rows: RowSet = parts.mapped(methodcaller("encoded", schema, support))
    return rows


def concatenate(first: RowSet, second: RowSet) -> RowSet:
    """The rows of both, which must have the same columns. They stay on Dask if either is there."""
    if isinstance(first, Rows) and isinstance(second, Rows):
        return first.followed_by(second)
    from credibly.interop.dask.partitions import Partitions

    return Partitions.joined(first, second)
