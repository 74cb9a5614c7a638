"""Reads Dask collections as the rows of a new model, or as further rows of a known one."""

from dataclasses import replace
from functools import partial
from typing import Any

from credibly.data.reading import further_rows
from credibly.data.response import Support
from credibly.data.rows import Rows
from credibly.data.schema import Schema
from credibly.data.statistics import Summarised
from credibly.data.table import is_dask
from credibly.errors import ClassError, InputError
from credibly.execution import Execution
from credibly.interop.dask.graph import Arguments, Split, matched, without_rows
from credibly.interop.dask.learning import agreed_classes, beside, draft, learn
from credibly.interop.dask.partitions import Batch, Partitions


def _read(
    schema: Schema, support: Support, missing: str, robust: bool, arguments: Arguments
) -> Rows:
    return further_rows(
        schema, support, arguments["X"], arguments["y"], missing, beside(arguments), robust
    )


def read_first(
    X: Any,
    y: Any,
    side: dict[str, Any],
    support: Support,
    *,
    basis: Any,
    intercept: bool,
    missing: str,
    robust: bool,
    wants_sample: bool,
    execution: Execution,
) -> tuple[Summarised, bool]:
    """The statistics with the rows, and whether the model has an intercept."""
    formula = X if isinstance(X, str) else None
    if formula is not None and not _is_frame(y):
        raise InputError("With Dask, a formula needs a Dask data frame.")
    arguments = matched(({"X": X, "y": y} if formula is None else {"X": y, "y": None}) | side)
    labelled = support.has_trials and side.get("trials") is None
    source, schema = draft(without_rows(arguments), formula, missing, labelled)
    split = Split.of(_narrowed(schema, arguments))
    intercept = intercept and source.allows_intercept
    schema = learn(split, source, schema, basis, intercept, missing, labelled)

    def summarised(classes: Any) -> tuple[Summarised, bool]:
        known = replace(schema, classes=classes)
        batch = Batch(split, partial(_read, known, support, missing, robust))
        return Partitions(known, [batch], wants_sample).summarised(intercept, execution), intercept

    if not labelled:
        return summarised(None)
    # Numbers are nearly always 0 and 1, and assuming so saves a pass.
    if schema.classes is None:
        try:
            return summarised((0, 1))
        except ClassError:
            if schema.derived_response is not None:
                raise
    return summarised(agreed_classes(split, schema, missing, support))


def _is_frame(value: Any) -> bool:
    # Dask's series have `columns` too.
    return is_dask(value) and hasattr(type(value), "columns") and value.ndim == 2


def split_for(schema: Schema, arguments: Arguments) -> Split:
    """The partitions of new rows for a known model."""
    return Split.of(_narrowed(schema, matched(arguments)))


def _narrowed(schema: Schema, arguments: Arguments) -> Arguments:
    """With only the columns of a frame that the model may need, so that Dask reads no others."""
    frame = arguments["X"]
    if schema.given.columns is None or not _is_frame(frame):
        return arguments
    names = {*schema.given.names, schema.response, *dict(schema.side_columns).values()}
    names |= {value for value in arguments.values() if isinstance(value, str)}
    for derived in schema.derived_response, schema.derived_offset:
        names |= set(() if derived is None else derived.value.tree.names)
    keys = [key for key in frame.columns if str(key) in names] or list(frame.columns[:1])
    return arguments | {"X": frame[keys]}


def read_further(
    schema: Schema, support: Support, X: Any, y: Any, missing: str, side: dict[str, Any]
) -> Partitions:
    split = split_for(schema, {"X": X, "y": y} | side)
    read = partial(_read, schema, support, missing, False)
    return Partitions(read(split.empty).schema, [Batch(split, read)], False)
