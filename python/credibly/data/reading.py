"""Reads what the user passes into rows: to fit, or to predict."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.arrays import EXACT_INTEGERS
from credibly.data.columns import COPIED_BYTES
from credibly.data.faults import check_counts, check_finite, check_weights, missing_rows
from credibly.data.groups import read_groups, read_labels
from credibly.data.kinds import settle
from credibly.data.options import choice
from credibly.data.response import Support
from credibly.data.rows import DROP_ADVICE, NewRows, Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.source import Source, first_source, later_source
from credibly.data.table import (
    Table,
    check_aligned,
    read_table,
    read_vector,
)
from credibly.errors import InputError
from credibly.formula.basis import Knots, RadialBasis
from credibly.formula.expansion import by_name
from credibly.numeric import Array, whole_if_near

if TYPE_CHECKING:
    from credibly.formula.derived import Pending

ROW_ADVICE = ", or leave the row out"


def read_rows(source: Source, y: Any, missing: str, labelled: bool = False) -> Rows:
    """Rows to fit, which `with_terms` or `with_known_terms` then completes.

    If `labelled`, the response may be labels. It is then their positions in the schema's `classes`.
    """
    rows, pending = read_unsettled(source, y, missing, labelled)
    for label, one in pending.items():
        if one.derived.kinds is None and not rows.mask.any():
            continue
        values, learnt = one.computed(rows.mask, DROP_ADVICE, rows.frequencies)
        if label == "y":
            rows = replace(rows, y=values, schema=replace(rows.schema, derived_response=learnt))
        else:
            rows = replace(rows, offset=values, schema=replace(rows.schema, derived_offset=learnt))
    return rows


def further_rows(
    known: Schema,
    support: Support,
    x: Any,
    y: Any,
    missing: str,
    side: dict[str, Any],
    robust: bool = False,
    intercept: bool | None = None,
) -> Rows:
    """Rows with a response, read as those of `known` were. Given whether the model has an
    `intercept`, they may add levels to it."""
    source = later_source(x, side, known)
    rows = read_rows(source, y, missing, known.classes is not None)
    rows = support.prepared_like(rows, known, robust)
    if intercept is not None and known.expansion is not None:
        from credibly.data.new_levels import with_new_levels

        known = with_new_levels(known, rows, source, intercept)
    return with_known_terms(rows, known)


def read_unsettled(
    source: Source, y: Any, missing: str, labelled: bool
) -> tuple[Rows, "dict[str, Pending]"]:
    """The rows, with zeros for a response or offset that a formula computes, and its columns."""
    choice("missing", missing, ("raise", "drop"))
    predictors, given, _, schema, _ = source
    for argument, name in schema.side_columns:
        if argument in ("weights", "frequencies") and argument not in given:
            raise InputError(
                f"The model takes its {argument} from the column {name!r}, which these rows lack. "
                f"Add it, or pass {argument}=."
            )
    y, pending = (y, {}) if schema.formula is None else _formula_parts(source, y)
    if y is None and "y" not in pending:
        raise InputError("The response is missing. Pass X and y, or a formula and a frame.")
    labels = None
    if "y" in pending:
        response = pending["y"].gaps
    else:
        response, labels = read_labels(y, "y") if labelled else (read_vector(y, "y"), None)
    if labels and schema.classes:
        # A file holds some classes as their text.
        labels = tuple(str(one) if str(one) in schema.classes else one for one in labels)
    tables = {"X": predictors, "y": response}
    if given:
        tables |= _read_side(given, len(predictors.values))
    if "offset" in pending:
        tables["offset"] = pending["offset"].gaps
    check_aligned(tables)
    known: dict[str, Any] = {
        "weighted": "weights" in given,
        "has_offset": "offset" in tables,
        "has_trials": "trials" in given,
        "classes": labels,
    }
    if schema.formula is None:
        known["response"] = response.names[0] if response.names else None
    # `replace` would take a tenth of a small fit's time.
    if not known.items() <= vars(schema).items():
        schema = replace(schema, **known)
    # Views of our own keep their shapes if the caller reshapes the originals.
    small = predictors.values.nbytes + response.values.nbytes <= COPIED_BYTES
    arrays = {
        label.lower(): one.values.copy() if small else one.values.view()
        for label, one in tables.items()
    }
    groups: Any = tables["cluster"].kinds if "cluster" in tables else [None]
    rows = Rows(schema, **arrays, dropped=None, found=predictors.kinds, groups=groups[0])
    if rows.frequencies is not None:
        rows = _with_frequencies(rows, whole_if_near(rows.frequencies), missing)
    if missing == "drop":
        rows = _drop_missing(rows)
    # Otherwise the first pass over the rows finds these faults.
    if pending or rows.found or schema.formula:
        rows.refuse_empty_row()
    if rows.cluster is not None:
        check_finite(rows.cluster, "cluster", None, rows.mask, DROP_ADVICE)
    if rows.weights is not None and (pending or rows.found):
        check_weights(rows.weights, DROP_ADVICE)
    return rows, pending


def _with_frequencies(rows: Rows, frequencies: Array, missing: str) -> Rows:
    """With weights that include them. A missing one makes its row's weight missing."""
    absent = np.isnan(frequencies)
    check_finite(frequencies, "frequencies", None, ~absent | (missing != "drop"), DROP_ADVICE)
    check_counts(frequencies, "frequencies", advice=" For fractions, pass weights= instead.")
    if np.nansum(frequencies) > EXACT_INTEGERS:
        raise InputError("The frequencies add up to more rows than float64 can count.")
    weights = frequencies
    if rows.weights is not None:
        weights = np.where(frequencies == 0, 0.0, rows.weights) * frequencies
    return replace(rows, weights=weights, frequencies=np.where(absent, 1.0, frequencies))


def _formula_parts(source: Source, y: Any) -> "tuple[Any, dict[str, Pending]]":
    """The response unless it is computed, and the columns of what is."""
    frame, schema = source.frame, source.schema
    derived = {"offset": schema.derived_offset}
    if y is None or source.formula is not None:
        if schema.response is None or frame is None:
            raise InputError("A formula needs a response left of ~, and a frame that holds it.")
        derived["y"] = schema.derived_response
        y = frame.column(schema.response) if derived["y"] is None else None
    elif schema.derived_response is not None:
        raise InputError(f"The formula computes {schema.response}, so pass one frame and no y.")
    return y, {label: one.read(frame) for label, one in derived.items() if one and frame}


def _settled(rows: Rows, known: Schema | None) -> Rows:
    """With every predictor checked, and its labels as positions among the levels."""
    schema, counts = rows.schema, rows.mask
    if rows.weights is not None:
        check_weights(rows.weights, DROP_ADVICE)
    if known is None and not counts.any():
        raise InputError("There are no rows to learn the model's levels, terms or basis from.")
    x = np.asarray(rows.x) if rows.found else rows.x.copy()
    check_finite(x, schema.label, schema.columns, counts, DROP_ADVICE)
    if rows.found is not None:
        learnt = known.kinds if known else None
        kinds = settle(x, schema.names, rows.found, learnt, counts, schema.label, rows.frequencies)
        schema = replace(schema, kinds=kinds)
    return replace(rows, schema=schema, x=x, found=None)


def with_terms(rows: Rows, source: Source, basis: Any, intercept: bool) -> Rows:
    """With the model's own columns, which are learnt from these rows."""
    if source.is_plain(basis) and rows.found is None:
        return rows
    rows = _settled(rows, None)
    schema, kinds = rows.schema, rows.schema.input_kinds
    if source.is_plain(basis, kinds):
        return rows
    from credibly.formula.summaries import InMemory, extents
    from credibly.formula.terms import learn_expansion

    survey = InMemory(by_name(rows.x, schema.names, kinds), rows.mask, rows.frequencies)
    expansion = learn_expansion(survey, schema, basis, source.formula, intercept)
    expansion = expansion.over(extents(rows.x, kinds, rows.mask, rows.frequencies))
    return _expanded(rows, schema.expanded(expansion))


def with_known_terms(rows: Rows, known: Schema) -> Rows:
    if rows.found is not None or known.expansion is not None:
        rows = _settled(rows, known)
    return (
        rows if known.expansion is None else _expanded(rows, rows.schema.expanded(known.expansion))
    )


def with_columns_of(rows: Rows, schema: Schema) -> Rows:
    """Earlier rows of a model that may since have gained levels."""
    if (rows.schema.names, rows.schema.kinds) == (schema.names, schema.kinds):
        return rows
    grown = replace(schema, weighted=rows.schema.weighted)
    return _expanded(replace(rows, x=rows.as_given), grown)


def _expanded(rows: Rows, schema: Schema) -> Rows:
    return replace(rows, schema=schema, x=schema.expand(rows.x, rows.mask), given=rows.x)


def _read_side(given: dict[str, Any], length: int) -> dict[str, Table]:
    tables = {}
    for label, value in given.items():
        if label == "cluster":
            tables[label] = read_groups(value, label)
        elif np.isscalar(value):
            tables[label] = Table(np.broadcast_to(read_table(value, label).values, length))
        else:
            tables[label] = read_vector(value, label)
    return tables


def _drop_missing(rows: Rows) -> Rows:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    dropped = np.isnan(weights)
    for values in rows.arrays().values():
        dropped |= missing_rows(values)
    if not dropped.any():
        return rows
    check_weights(np.where(np.isnan(weights), 0.0, weights))
    return replace(rows, weights=np.where(dropped, 0.0, weights), dropped=dropped)


def read_predictor_rows(
    x: Any, data: Any, basis: Any, intercept: bool, **side: Any
) -> tuple[Rows, bool]:
    """Rows that have no response yet, as copies with every value checked, and whether the model
    has an intercept."""
    source = first_source(x, data, side)
    intercept = intercept and source.allows_intercept
    if not len(source.predictors.values):
        raise InputError("X has no rows.")
    new = _checked(source, True)
    schema = replace(source.schema, has_offset=new.offset is not None)
    rows = Rows(
        schema,
        new.x,
        np.zeros(len(new.x)),
        new.weights,
        new.offset,
        new.trials,
        found=source.predictors.kinds,
    )
    return with_terms(rows.copied(), source, basis, intercept), intercept


def read_new_rows(schema: Schema, x: Any, linear: bool = False, **side: Any) -> NewRows:
    """Rows to predict. They need the model's offset only if `side` has that key, even as None.

    If they are for a `linear` function, a bad predictor shows in its value, which saves a pass.
    """
    source = later_source(x, side, schema)
    trust_x = linear and not (schema.kinds or schema.expansion)
    rows, found = _checked(source, "offset" in side, trust_x), source.predictors.kinds
    if found is not None:
        settle(rows.x, source.schema.names, found, schema.input_kinds, True, schema.label)
    return rows._replace(x=schema.expand(rows.x))


def _checked(source: Source, with_offset: bool, trust_x: bool = False) -> NewRows:
    predictors, given, frame, schema, _ = source
    tables = {"X": predictors} | _read_side(given, len(predictors.values))
    check_aligned(tables)
    for label, table in tables.items():
        place = schema.label if label == "X" else label
        if not (trust_x and label == "X"):
            check_finite(table.values, place, schema.columns, advice=ROW_ADVICE)
    rows = NewRows(**{label.lower(): table.values for label, table in tables.items()})
    if with_offset and frame is not None and schema.derived_offset is not None:
        rows = rows._replace(offset=schema.derived_offset.read(frame).computed(True, ROW_ADVICE)[0])
    if rows.weights is not None and (rows.weights <= 0).any():
        row = int(np.argmax(rows.weights <= 0))
        raise InputError(f"The weight of new row {row} is a precision, so it must be positive.")
    if rows.trials is not None:
        check_counts(rows.trials, "trials")
    return rows


def check_within_bases(rows: RowSet, earlier: int) -> None:
    """Knots and bumps stay where the `earlier` rows put them, and must suit further ones."""
    expansion = rows.schema.expansion
    if expansion is None or not isinstance(rows, Rows):
        return
    for value, coding in expansion.factors:
        if isinstance(coding, Knots | RadialBasis):
            column = expansion.inputs.index(value.tree.column or "")
            ends = coding.knots if isinstance(coding, Knots) else coding.centres
            ends, x = (*ends, *expansion.ranges[column]), rows.as_given[:, column]
            beyond = rows.number_of(rows.mask & ((x < min(ends)) | (x > max(ends))))
            if 4 * beyond > earlier + rows.total:
                raise InputError(
                    f"{beyond:,} of the new rows lie beyond the basis of {value.tree.column!r}, "
                    "which stays where the first rows put it. Fit all the rows afresh, or start "
                    "with a basis that spans them: GaussianBasis with a list of centres."
                )
