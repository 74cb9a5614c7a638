"""Reads rows that have no response: to predict, or to simulate from a prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly.data.arguments import read_draft, read_tables
from credibly.data.groups import as_unseen, check_labelled, grouped_rows, read_group_labels
from credibly.data.learning import learn
from credibly.data.parsing import Partition, derived_inputs
from credibly.data.response import Support
from credibly.data.rows import GroupRows, NewRows, Rows
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.formula.groupings import Grouping
from credibly.numeric import Array, reserve
from credibly.tables.designs import Columns
from credibly.tables.faults import check_counts, check_finite, first_true
from credibly.tables.kinds import recode
from credibly.tables.table import Frame, Table, check_aligned

ROW_ADVICE = ", or leave the row out"


def read_new_rows(
    schema: Schema, x: Any, linear: bool = False, groups: Any = True, **side: Any
) -> NewRows:
    """Rows to predict. They need the model's offset only if `side` has that key, even as None.

    If they are for a `linear` function, a bad predictor shows in its value, which saves a pass.
    `groups` is as in `predict`.
    """
    return read_given(schema, x, linear, groups, **side)[1]


def read_given(
    schema: Schema, x: Any, linear: bool = False, groups: Any = True, **side: Any
) -> tuple[Array, NewRows]:
    """The same, after the predictors that they were made from."""
    tables, frame = read_tables(schema, x, side)
    x, offset, weights, trials, *_ = _checked(schema, tables, linear)
    if (found := tables["X"].kinds) is not None:
        x = recode(x, schema.given.names, found, schema.input_kinds, True, schema.label)
    if "offset" in side and (derived := schema.derived_offset) is not None:
        table = _offset_inputs(schema, frame)["offset"]
        kinds = derived.kinds or ()
        offset = derived(
            recode(table.values, derived.names, table.found, kinds, True, schema.label), True
        )
    grouped = _grouped(schema, x, frame, groups)
    return x, NewRows(schema.expand(x), offset, weights, trials, grouped=grouped)


def _grouped(
    schema: Schema, x: Any, frame: Frame | None, groups: Any
) -> tuple[GroupRows, ...] | None:
    given = None if isinstance(groups, bool | np.bool_) else groups
    if not schema.groupings:
        if given is not None:
            raise InputError("The model has no group effects, so new rows cannot have groups.")
        return None
    if given is not None or groups is None or groups:
        labels = read_group_labels(schema, frame, given, x)
        check_labelled(labels, None, ROW_ADVICE)
        return grouped_rows(schema, x, labels)
    # Any labels still say which rows share a level.
    has_labels = frame is not None and set(schema.group_columns) <= set(frame.names)
    shared = read_group_labels(schema, frame, None, x) if has_labels else None
    return as_unseen(grouped_rows(schema, x, shared))


def read_predictor_rows(
    x: Any, data: Any, basis: Any, intercept: bool, vary: Any, **side: Any
) -> tuple[Rows, bool]:
    """Rows that have no response yet, as copies with every value checked, and whether the model
    has an intercept."""
    draft = read_draft(x, data, side, basis, vary)
    schema, intercept = draft.schema, intercept and draft.intercept
    labels, groups = side.pop("groups", None), {}
    tables, frame = read_tables(schema, draft.x, side, draft.marked)
    x, offset, weights, trials, *_ = _checked(schema, tables)
    if not len(x):
        raise InputError("X has no rows.")
    if schema.groupings or labels is not None:
        check_labelled(groups := read_group_labels(schema, frame, labels, x), None, ROW_ADVICE)
        named = tuple(Grouping((name,)) for name in groups)
        schema = replace(schema, groupings=schema.groupings or named)
    inputs = _offset_inputs(schema, frame)
    schema = replace(schema, has_offset=offset is not None or bool(inputs))
    # Trials come last, because a row of none has a say in these terms.
    rows = Rows(schema, x, np.zeros(len(x)), weights, offset).copied()
    inputs = {"X": Table(rows.x, schema.names, None, tables["X"].kinds)} | inputs
    part = Partition(rows, inputs, groups=groups)
    part, schema = learn(part, part, draft, basis, intercept)
    rows = part.encoded(schema, Support("real")).with_extents()
    return replace(rows, trials=None if trials is None else trials.copy()), intercept


def _offset_inputs(schema: Schema, frame: Any) -> dict[str, Table]:
    inputs = derived_inputs(schema, frame, skip="y")
    for table in inputs.values():
        check_finite(table.values, schema.label, table.names, advice=ROW_ADVICE)
    return inputs


def _checked(schema: Schema, tables: dict[str, Table], linear: bool = False) -> NewRows:
    check_aligned(tables)
    reserve(count := len(tables["X"].values), "Predicting {:,} rows", count)
    for label, table in tables.items():
        values, names = table.values, table.names or schema.given.columns
        if linear and label == "X":
            values, names = _hidden_by_terms(schema, values, names)
        if values is not None:
            check_finite(values, schema.label if label == "X" else label, names, advice=ROW_ADVICE)
    arrays: Any = {label.lower(): table.values for label, table in tables.items()}
    rows = NewRows(**arrays)
    if rows.weights is not None and (row := first_true(rows.weights <= 0)) is not None:
        raise InputError(f"The weight of new row {row} is a precision, so it must be positive.")
    if rows.trials is not None:
        check_counts(rows.trials, "trials")
    return rows


def _hidden_by_terms(schema: Schema, x: Any, names: Any) -> tuple[Any, Any]:
    """Any columns whose faults might not show in a linear predictor, and their names."""
    if schema.expansion is None:
        return None, None
    if not isinstance(x, Columns):
        return x, names
    plain = schema.expansion.plain_inputs
    others = [j for j, name in enumerate(schema.expansion.inputs) if name not in plain]
    if all(x.chunks[j][0].dtype == np.int32 and x.chunks[j][0].min(initial=0) == 0 for j in others):
        return None, None
    return Columns([x.chunks[j] for j in others]), [names[j] for j in others]
