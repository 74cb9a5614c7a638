"""Finds a model's columns in the arguments of a call, as tables of floats."""

from collections.abc import Collection
from typing import Any

import numpy as np

from credibly.data.draft import training_frame
from credibly.data.schema import MAX_COLUMNS, Schema
from credibly.errors import InputError, counted
from credibly.tables.groups import read_groups
from credibly.tables.series import as_series, series_names
from credibly.tables.table import Frame, Table, as_frame, read_matrix, read_table, read_vector


def read_tables(
    schema: Schema, x: Any, side: dict[str, Any], marked: Collection[str] | None = None
) -> tuple[dict[str, Table], Frame | None]:
    """`X` and the arguments beside it, and any frame.

    A draft gives the columns that are `marked` as labels. Otherwise the schema knows their kinds.
    """
    given = schema.given
    if marked is None:
        frame = _later_frame(schema, given, x)
        side = _later_side(schema, side, frame)
    else:
        frame = training_frame(x, schema.label)
    if frame is None:
        table = x if type(x) is Table else read_matrix(x, "X")
    else:
        names = frame.names_but(side.values()) if given.columns is None else given.columns
        known = marked is None and len(names) == given.width
        table = frame.table(names, given.input_kinds if known else None, marked or ())
    _check_columns(given, table, x)
    tables = {"X": table}
    for label, value in side.items():
        if value is not None:
            tables[label] = _read_beside(label, value, frame, len(table.values))
    return tables, frame


def _read_beside(label: str, value: Any, frame: Frame | None, length: int) -> Table:
    if isinstance(value, str):
        if frame is None:
            raise InputError(f"{label}={value!r} names a column, but X has no named columns.")
        value = frame.column(value)
    if label == "cluster":
        return read_groups(value, label)
    if np.isscalar(value):
        return Table(np.broadcast_to(read_table(value, label).values, length))
    return read_vector(value, label)


def _check_columns(given: Schema, table: Table, x: Any) -> None:
    length, width = table.values.shape
    if width > MAX_COLUMNS:
        raise InputError(
            f"X has {counted(length, 'row')} and {width:,} columns, "
            f"and the limit is {MAX_COLUMNS:,} columns. If X is transposed, pass X.T."
        )
    if table.names and given.columns and table.names != given.columns:
        raise InputError(f"X is named {table.names[0]!r}, but the model uses {given.columns}.")
    if width != given.width:
        hint = " Write one row as [[a, b, ...]]." if np.ndim(x) == 1 else ""
        raise InputError(
            f"X has {counted(width, 'column')}, "
            f"but the model has {counted(given.width, 'predictor')}.{hint}"
        )


def _later_frame(schema: Schema, given: Schema, x: Any) -> Frame | None:
    if isinstance(x, str):
        raise InputError("X is text. The model knows its formula, so pass only the rows.")
    if given.columns and _is_row(x, given.columns):
        x = x.to_frame().T.infer_objects()
    frame = as_frame(x, schema.label)
    if frame is not None or not (schema.kinds or (schema.formula and schema.expansion)):
        return frame
    if given.width > 1:
        raise InputError(
            f"The model reads the columns {given.names!r:.300} by name. "
            "Pass a data frame, or a dict of columns."
        )
    series = as_series(x) if given.columns else None
    own = None if series is None else series_names(series)
    return Frame({(own or given.names)[0]: x}, schema.label)


def _is_row(x: Any, names: tuple[str, ...]) -> bool:
    """Whether it is one row of a pandas frame that has these columns."""
    if not (hasattr(x, "iloc") and x.ndim == 1):
        return False
    if len(names) > 1:
        return set(names) <= set(map(str, x.index))
    # An index of numbers may hold a lone predictor's name by chance, so only text counts.
    return len(x) <= MAX_COLUMNS and any(isinstance(k, str) and k == names[0] for k in x.index)


def _later_side(schema: Schema, side: dict[str, Any], frame: Frame | None) -> dict[str, Any]:
    """With the columns that the first call named. Only a call that has `offset` needs one."""
    for label, name in schema.side_columns:
        if frame and label in side and side[label] is None and name in frame.names:
            side = {**side, label: name}
    if "offset" not in side:
        return side
    passed = side["offset"] is not None
    if schema.derived_offset is not None:
        if passed or frame is None:
            raise InputError(
                f"The formula computes its offset from {schema.derived_offset.names}. "
                "Give those as columns of a data frame or a dict, and no offset=."
            )
    elif schema.has_offset != passed:
        raise InputError(
            "The model was fitted with an offset, so new rows need one. Pass offset=."
            if schema.has_offset
            else "The model was fitted without an offset, so new rows cannot have one."
        )
    return side
