"""The first stage: what the names in a call say of its model, before any row is read."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.formula.derived import Derived
from credibly.formula.expression import Expression
from credibly.tables.series import as_series, declared, series_names
from credibly.tables.table import Frame, Table, as_frame, read_matrix

if TYPE_CHECKING:
    from credibly.formula.parser import Formula


@dataclass
class Draft:
    schema: Schema
    """For a new model, it has no levels, classes or terms yet."""
    x: Any
    y: Any
    expands: bool
    """Whether terms will be made from the predictors, even if those are all numbers."""
    marked: Collection[str] | None = ()
    """The columns that hold labels, whatever their type. None if the schema knows every kind."""
    formula: "Formula | None" = None

    @property
    def intercept(self) -> bool:
        return self.formula is None or self.formula.intercept


def read_draft(x: Any, y: Any, side: dict[str, Any], basis: Any = None) -> Draft:
    """From `X` and `y`, or from a formula and its frame. `side` holds the other arguments."""
    named = tuple([item for item in side.items() if isinstance(item[1], str)])
    if isinstance(x, str):
        return _of_formula(x, y, named, side.get("offset") is not None, basis)
    if (frame := training_frame(x, "X")) is None:
        x = read_matrix(x, "X")
        width, names = x.values.shape[1], x.names
    else:
        x, names = frame, frame.names_but(side.values())
        width = len(names)
    return Draft(_plain_schema(width, names, named), x, y, basis is not None)


@lru_cache(maxsize=4)
def _plain_schema(width: int, names: tuple[str, ...] | None, named: Any) -> Schema:
    """Cached for small fits in a loop."""
    return Schema(width, names, side_columns=named)


def training_frame(x: Any, label: str) -> Frame | None:
    """The predictors by name. A series that is not numbers is a frame of one column."""
    if type(x) is Table or (type(x) is np.ndarray and x.dtype.names is None):
        return None
    if (frame := as_frame(x, label)) is not None:
        return frame
    if (series := as_series(x)) is not None and not series.dtype.is_numeric():
        return Frame({(series_names(series) or ("x0",))[0]: x}, label)
    return None if declared(x, series) is None else Frame({"x0": x}, label)


def _of_formula(text: str, data: Any, named: Any, has_offset: bool, basis: Any) -> Draft:
    if (frame := as_frame(data, "data")) is None:
        raise InputError("X is text, so it is a formula. Pass a data frame or a dict after it.")
    from credibly.formula.parser import Formula

    formula = Formula.read(text, frame, dict(named).values())
    response, offsets = formula.response, [one.value_text for one in formula.offsets]
    if offsets and has_offset:
        raise InputError("There is an offset in the formula and in offset=. Add them in one place.")
    total = offsets[0] if len(offsets) == 1 else " + ".join(f"({one})" for one in offsets)
    computed = response.text if response and response.column is None else None
    schema = Schema(
        len(formula.inputs),
        formula.inputs,
        None if response is None else response.column or response.text,
        side_columns=named,
        formula=formula.text,
        derived_response=Derived(Expression(computed)) if computed else None,
        derived_offset=Derived(Expression(total)) if offsets else None,
    )
    expands = basis is not None or not formula.is_plain
    return Draft(schema, frame, None, expands, formula.marked, formula)
