"""The second stage: the arguments of one partition as checked arrays of floats."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.arguments import read_tables
from credibly.data.classes import Classes, positions
from credibly.data.factors import bare_column
from credibly.data.groups import check_labelled, grouped_rows, read_group_labels
from credibly.data.response import Support
from credibly.data.rows import DROP_ADVICE, Rows
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.formula.groupings import Grouping
from credibly.numeric import Array, whole_if_near
from credibly.options import choice
from credibly.tables.arrays import COPIED_BYTES, EXACT_INTEGERS
from credibly.tables.faults import check_counts, check_finite, check_weights, missing_rows
from credibly.tables.groups import read_labels
from credibly.tables.kinds import recode
from credibly.tables.table import Frame, Table, check_aligned, read_vector


@dataclass(eq=False)
class Partition:
    """Rows whose labels are numbered in a way of their own, and whose terms are not yet made.

    Data in memory is one of these. It has `reduce` and `mapped`, as a set of partitions does.
    """

    rows: Rows
    """With zeros for a response or an offset that a formula computes."""
    inputs: dict[str, Table]
    """The columns that "X", "y" and "offset" will be made from, unless they stay as they are."""
    labels: Any = None
    """The `Labels` that the response holds the codes of."""
    frame: Frame | None = None
    groups: dict[str, Table] = field(default_factory=dict)
    """The labels of any group effects, by column."""
    index: int | None = None
    """Its place among several."""

    @property
    def mask(self) -> NDArray[np.bool_]:
        """The rows that have a say in the model."""
        rows = self.rows
        return rows.mask if rows.trials is None else rows.mask & (rows.trials != 0)

    def with_levels(self, schema: Schema) -> "Partition":
        """With labels as their positions among the schema's levels."""
        inputs = {}
        for role, table in self.inputs.items():
            kinds = schema.input_kinds if role == "X" else schema.derived[role].kinds or ()
            values = recode(
                table.values, table.names or (), table.found, kinds, self.mask, schema.label
            )
            inputs[role] = Table(values, table.names, None, kinds)
        rows = replace(self.rows, x=inputs["X"].values) if "X" in inputs else self.rows
        return replace(self, rows=rows, inputs=inputs) if inputs else self

    def classes(self, schema: Schema) -> Classes:
        return Classes.of(self._with_derived(schema), self.labels)

    def encoded(self, schema: Schema, support: Support, robust: bool = False) -> Rows:
        """The last stage, after `with_levels`: the rows that the core reads."""
        rows = support.prepared(self._with_derived(schema) if self.inputs else self.rows, robust)
        if schema.classes is not None:
            rows = replace(rows, schema=schema, y=positions(rows, self.labels, schema.classes))
        rows = rows.expanded(schema)
        if not self.groups:
            return rows
        return replace(rows, grouped=grouped_rows(schema, rows.as_given, self.groups, rows))

    def _with_derived(self, schema: Schema) -> Rows:
        derived = [item for item in schema.derived.items() if item[0] in self.inputs]
        values: Any = {role: one(self.inputs[role].values, self.mask) for role, one in derived}
        return replace(self.rows, **values) if values else self.rows

    def reduce(self, function: Callable[["Partition"], Any], combine: Any = None) -> Any:
        return function(self)

    def mapped(self, function: Callable[["Partition"], Any]) -> Any:
        return function(self)


def parse(
    schema: Schema,
    marked: Collection[str] | None,
    missing: str,
    has_classes: bool,
    expands: bool,
    x: Any,
    y: Any,
    side: dict[str, Any],
    owned_bytes: int = 0,
) -> Partition:
    """The arrays stay where they are, unless they are within `owned_bytes`.

    The core's first pass finds any fault in the predictors, unless the model `expands` them.
    `marked` is as in `read_tables`.
    """
    choice("missing", missing, ("raise", "drop"))
    side, groups = dict(side), {}
    labels = side.pop("groups", None)
    tables, frame = read_tables(schema, x, side, marked)
    if schema.groupings or labels is not None:
        if marked is None and not schema.groupings:
            raise InputError("The model has no group effects, so further rows cannot have groups.")
        groups = read_group_labels(schema, frame, labels, tables["X"].values)
        if not schema.groupings:
            schema = replace(schema, groupings=tuple(Grouping((name,)) for name in groups))
    for label, name in schema.side_columns:
        if label in ("weights", "frequencies") and label not in tables:
            raise InputError(
                f"The model takes its {label} from the column {name!r}, which these rows lack. "
                f"Add it, or pass {label}=."
            )
    inputs = {}
    if schema.formula is not None:
        y, inputs = _formula_response(schema, frame, y), derived_inputs(schema, frame)
    if y is not None:
        response = read_labels(y, "y")[0] if has_classes else read_vector(y, "y")
        tables = {"X": tables["X"], "y": response, **tables}
    for label, table in inputs.items():
        gaps = np.where(missing_rows(table.values), np.nan, 0.0)
        tables[label] = Table(gaps, None, table.row_labels)
    if "y" not in tables:
        raise InputError("The response is missing. Pass X and y, or a formula and a frame.")
    check_aligned(tables | {f"groups {name!r}": one for name, one in groups.items()})

    _, names, _, kinds = tables["X"]
    rows = _rows(schema, tables, max(owned_bytes, COPIED_BYTES))
    if rows.frequencies is not None:
        rows = _with_frequencies(rows, whole_if_near(rows.frequencies), missing)
    if missing == "drop":
        rows = _drop_missing(rows, [one.values for one in groups.values()])
    if expands or kinds:
        inputs = {"X": Table(rows.x, names or schema.given.names, None, kinds)} | inputs
    part = Partition(rows, inputs, (tables["y"].kinds or [None])[0], frame, groups)
    if inputs or schema.formula:
        rows.refuse_empty_row()
    if rows.cluster is not None:
        check_finite(rows.cluster, "cluster", None, rows.mask, DROP_ADVICE)
    if groups:
        check_labelled(groups, part.mask, DROP_ADVICE)
    if inputs and rows.weights is not None:
        check_weights(rows.weights, DROP_ADVICE)
    for role, table in inputs.items():
        shown = names if role == "X" else table.names
        check_finite(table.values, schema.label, shown, part.mask, DROP_ADVICE)
    return part


def _formula_response(schema: Schema, frame: Frame | None, y: Any) -> Any:
    """None if it is computed."""
    if y is not None:
        if schema.derived_response is not None:
            raise InputError(f"The formula computes {schema.response}, so pass one frame and no y.")
        return y
    if schema.response is None or frame is None:
        raise InputError("A formula needs a response left of ~, and a frame that holds it.")
    return None if schema.derived_response else bare_column(frame, schema.response)


def derived_inputs(schema: Schema, frame: Any, skip: str = "") -> dict[str, Table]:
    """The columns that a formula computes its response and its offset from."""
    derived = schema.derived.items()
    return {role: frame.table(one.names, one.kinds) for role, one in derived if role != skip}


def _rows(schema: Schema, tables: dict[str, Table], owned_bytes: int) -> Rows:
    found: dict[str, Any] = {
        "weighted": "weights" in tables,
        "has_offset": "offset" in tables,
        "has_trials": "trials" in tables,
        "has_censoring": "censoring" in tables,
    }
    if schema.formula is None:
        found["response"] = (tables["y"].names or [None])[0]
    # Both the test and the constructor are quicker than `replace`, which a small fit would notice.
    if not found.items() <= vars(schema).items():
        schema = Schema(**vars(schema) | found)
    # Views of our own keep their shapes if the caller reshapes the originals.
    small = tables["X"].values.nbytes + tables["y"].values.nbytes <= owned_bytes
    arrays: dict[str, Any] = {}
    for label, table in tables.items():
        arrays[label.lower()] = table.values.copy() if small else table.values.view()
    if "cluster" in tables:
        arrays["groups"] = tables["cluster"].found[0]
    return Rows(schema, **arrays)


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


def _drop_missing(rows: Rows, others: list[Array]) -> Rows:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    dropped = np.isnan(weights)
    for values in *rows.arrays().values(), *others:
        dropped |= missing_rows(values)
    if not dropped.any():
        return rows
    check_weights(np.where(np.isnan(weights), 0.0, weights))
    return replace(rows, weights=np.where(dropped, 0.0, weights), dropped=dropped)
