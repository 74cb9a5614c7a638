"""What a model remembers about its columns, to read new rows the same way."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.kinds import NUMBERS, Kind
from credibly.data.series import as_series, declared_order, series_names
from credibly.data.table import Table, as_frame, as_matrix, read_table
from credibly.errors import InputError, counted
from credibly.formula.expansion import Expansion
from credibly.numeric import Array

if TYPE_CHECKING:
    from credibly.data.frames import Frame
    from credibly.formula.derived import Derived

# The statistics of this many columns take 200 MB, and a fit holds several such matrices.
MAX_COLUMNS = 5000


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
    """What makes the columns, if they are not as given. `width` and `columns` describe those."""
    kinds: tuple[Kind, ...] | None = None
    """Of the predictors as they are given. None if all are numbers."""
    formula: str | None = None
    derived_response: "Derived | None" = None
    derived_offset: "Derived | None" = None
    """How a formula computes them. A response that is a column needs no computing."""

    @property
    def label(self) -> str:
        """What messages call the predictors."""
        return "X" if self.formula is None else "data"

    @property
    def input_kinds(self) -> tuple[Kind, ...]:
        return self.kinds or (NUMBERS,) * self.given.width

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
        return replace(
            self, width=len(expansion.names), columns=expansion.names, expansion=expansion
        )

    def expand(self, given: Array, counts: Any = True) -> Array:
        """The model's columns, from predictors whose labels are positions among their levels."""
        return given if self.expansion is None else self.expansion(given, self.input_kinds, counts)

    def read(self, x: Any, side: dict[str, Any]) -> tuple[Table, dict[str, Any], "Frame | None"]:
        """New predictors in the order of the old, the arguments beside them, and any frame."""
        frame, given = self._frame(x), self.given
        for argument, name in self.side_columns:
            if frame and argument in side and side[argument] is None and name in frame.names:
                side = {**side, argument: name}
        if "offset" in side:
            self._check_offset(side["offset"] is not None, frame is not None)
        kinds = self.input_kinds if frame else None
        table, side = read_predictors(x, frame, side, given.columns, kinds)
        given._check_columns(table, x)
        return table, side, frame

    def _frame(self, x: Any) -> "Frame | None":
        names = self.given.columns
        series = as_series(x) if names else None
        if names and series is not None and _is_row(x, names):
            x = x.to_frame().T.infer_objects()
        frame = as_frame(x, self.label)
        if frame is not None or not (self.kinds or (self.formula and self.expansion)):
            return frame
        if self.given.width > 1:
            raise InputError(
                f"The model reads the columns {self.given.names!r:.300} by name. "
                "Pass a data frame, or a dict of columns."
            )
        own = None if series is None else series_names(series)
        return as_frame({(own if names and own else self.given.names)[0]: x}, self.label)

    def _check_offset(self, passed: bool, has_frame: bool) -> None:
        if self.derived_offset is not None:
            if passed or not has_frame:
                raise InputError(
                    f"The formula computes its offset from {self.derived_offset.value.tree.names}. "
                    "Give those as columns of a data frame or a dict, and no offset=."
                )
        elif self.has_offset != passed:
            raise InputError(
                "The model was fitted with an offset, so new rows need one. Pass offset=."
                if self.has_offset
                else "The model was fitted without an offset, so new rows cannot have one."
            )

    def _check_columns(self, table: Table, x: Any) -> None:
        if table.names and self.columns and table.names != self.columns:
            raise InputError(f"X is named {table.names[0]!r}, but the model uses {self.columns}.")
        if table.values.shape[1] != self.width:
            hint = " Write one row as [[a, b, ...]]." if np.ndim(x) == 1 else ""
            raise InputError(
                f"X has {counted(table.values.shape[1], 'column')}, "
                f"but the model has {counted(self.width, 'predictor')}.{hint}"
            )


def _is_row(series: Any, names: tuple[str, ...]) -> bool:
    """Whether it is one row of a pandas frame that has these columns."""
    if not hasattr(series, "iloc"):
        return False
    if len(names) > 1:
        return set(names) <= set(map(str, series.index))
    # An index of numbers may hold a lone predictor's name by chance, so only text counts.
    return len(series) <= MAX_COLUMNS and any(
        isinstance(label, str) and label == names[0] for label in series.index
    )


def read_predictors(
    x: Any,
    frame: "Frame | None",
    side: dict[str, Any],
    wanted: tuple[str, ...] | None = None,
    kinds: tuple[Kind, ...] | None = None,
    marked: Collection[str] = (),
) -> tuple[Table, dict[str, Any]]:
    """The predictors as a matrix, and the arguments that were given, with names looked up.

    Unless `wanted` says so, a column that an argument names is not also a predictor. `kinds` and
    `marked` are those of `Frame.table`.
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
        if wanted is None:
            wanted = tuple(name for name in frame.names if name not in taken)
            # The count is checked later, with a message of its own.
            kinds = kinds if kinds is None or len(kinds) == len(wanted) else None
        table = frame.table(wanted, kinds, marked)
    if table.values.ndim != 2:
        table = table._replace(values=as_matrix(table, "X"))
    if table.values.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"X has {counted(len(table.values), 'row')} and {table.values.shape[1]:,} columns, "
            f"and the limit is {MAX_COLUMNS:,} columns. If X is transposed, pass X.T."
        )
    return table, given


def first_frame(x: Any) -> "Frame | None":
    """The training predictors by name. A series that is not numbers is a frame of one column."""
    frame = as_frame(x, "X")
    if frame is not None or type(x) is np.ndarray:
        return frame
    if (series := as_series(x)) is not None and not series.dtype.is_numeric():
        return as_frame({(series_names(series) or ("x0",))[0]: x}, "X")
    return None if declared_order(x) is None else as_frame({"x0": x}, "X")
