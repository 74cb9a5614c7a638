"""What a model remembers about its columns, to read new rows the same way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.errors import InputError, counted
from credibly.inputs.expansion import Expansion
from credibly.inputs.table import (
    NamedColumns,
    Table,
    as_matrix,
    as_series,
    named_columns,
    read_table,
)

# The statistics of this many columns take 200 MB, and a fit holds several such matrices.
MOST_COLUMNS = 5000


@dataclass(frozen=True)
class Schema:
    width: int
    columns: tuple[str, ...] | None = None
    """The predictors' own names, if they had any."""
    response: str | None = None
    weighted: bool = False
    has_offset: bool = False
    has_trials: bool = False
    classes: tuple[Any, ...] | None = None
    """The labels of failure and of success, if the response has two classes."""
    side_columns: tuple[tuple[str, str], ...] = ()
    """The arguments that were given as column names, such as `("offset", "exposure")`."""
    expansion: Expansion | None = None
    """The bases that make the columns, if any do. `width` and `columns` describe what they make."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns or tuple(f"x{column}" for column in range(self.width))

    @property
    def given(self) -> "Schema":
        """The schema of the predictors as the user gives them."""
        if self.expansion is None:
            return self
        inputs = self.expansion.inputs
        return replace(
            self,
            width=len(inputs),
            columns=inputs if self.expansion.named else None,
            expansion=None,
        )

    def expanded(self, expansion: Expansion) -> "Schema":
        if len(expansion.names) > MOST_COLUMNS:
            raise InputError(
                f"The basis makes {len(expansion.names):,} columns. The limit is {MOST_COLUMNS:,}."
            )
        return replace(
            self, width=len(expansion.names), columns=expansion.names, expansion=expansion
        )

    def read(self, x: Any, side: dict[str, Any]) -> tuple[Table, dict[str, Any]]:
        """New predictors in the order of the old, and the arguments beside them."""
        series = as_series(x) if self.columns else None
        if series is not None and set(self.columns or ()) <= set(map(str, getattr(x, "index", ()))):
            # One row of a pandas frame.
            x = x.to_frame().T.infer_objects()
        frame = named_columns(x, "X")
        for argument, name in self.side_columns:
            if frame and argument in side and side[argument] is None and name in frame.names:
                side = {**side, argument: name}
        if "offset" in side and self.has_offset == (side["offset"] is None):
            raise InputError(
                "The model was fitted with an offset, so new rows need one. Pass offset=."
                if self.has_offset
                else "The model was fitted without an offset, so new rows cannot have one."
            )
        table, side = read_predictors(x, frame, side, self.columns)
        if table.names and self.columns and table.names != self.columns:
            raise InputError(f"X is named {table.names[0]!r}, but the model uses {self.columns}.")
        if table.values.shape[1] != self.width:
            hint = " Write one row as [[a, b, ...]]." if np.ndim(x) == 1 else ""
            raise InputError(
                f"X has {counted(table.values.shape[1], 'column')}, "
                f"but the model has {counted(self.width, 'predictor')}.{hint}"
            )
        return table, side


def read_predictors(
    x: Any,
    frame: NamedColumns | None,
    side: dict[str, Any],
    wanted: tuple[str, ...] | None = None,
) -> tuple[Table, dict[str, Any]]:
    """The predictors as a matrix, and the arguments that were given, with names looked up.

    A column that an argument names is not also a predictor.
    """
    given, taken = {}, set()
    for argument, value in side.items():
        if isinstance(value, str):
            if frame is None:
                raise InputError(
                    f"{argument}={value!r} names a column, but X has no named columns."
                )
            taken.add(value)
            given[argument] = frame.column(value)
        elif value is not None:
            given[argument] = value
    if frame is None:
        table = read_table(x, "X")
    else:
        table = frame.table(wanted or [name for name in frame.names if name not in taken])
    if table.values.ndim != 2:
        table = table._replace(values=as_matrix(table, "X"))
    if table.values.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"X has {counted(len(table.values), 'row')} and {table.values.shape[1]:,} columns, "
            f"and the limit is {MOST_COLUMNS:,} columns. If X is transposed, pass X.T."
        )
    return table, given
