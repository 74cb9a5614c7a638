"""Finds the predictors, and the arguments beside them, in what the user passes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from credibly.data.kinds import LABELS, Kind
from credibly.data.schema import Schema, first_frame, read_predictors
from credibly.data.table import (
    Table,
    as_frame,
)
from credibly.errors import InputError

if TYPE_CHECKING:
    from credibly.data.frames import Frame
    from credibly.formula.parser import Formula


class Source(NamedTuple):
    """The predictors and the arguments beside them, with what is known of the model so far."""

    predictors: Table
    side: dict[str, Any]
    frame: "Frame | None"
    schema: Schema
    formula: "Formula | None" = None

    @property
    def allows_intercept(self) -> bool:
        return self.formula is None or self.formula.intercept

    def is_plain(self, basis: Any, kinds: Sequence[Kind] = ()) -> bool:
        """Whether the model's columns are the predictors as they are."""
        if basis is not None or (kinds and any(kind.name == LABELS for kind in kinds)):
            return False
        return self.formula is None or (
            not self.formula.booleans
            and all(
                not rest and not one.function and one.column is not None
                for one, *rest in self.formula.terms
            )
        )


def first_source(x: Any, y: Any, side: dict[str, Any]) -> Source:
    """From `X`, or from a formula and its frame."""
    if isinstance(x, str):
        return _formula_source(x, y, side)
    frame = first_frame(x)
    predictors, given = read_predictors(x, frame, side)
    schema = _first_schema(predictors.values.shape[1], predictors.names, _named(side))
    return Source(predictors, given, frame, schema)


@lru_cache(maxsize=4)
def _first_schema(width: int, names: tuple[str, ...] | None, side: Any) -> Schema:
    """Cached for small fits in a loop."""
    return Schema(width, names, side_columns=side)


def later_source(x: Any, side: dict[str, Any], known: Schema) -> Source:
    if isinstance(x, str):
        raise InputError("X is text. The model knows its formula, so pass only the rows.")
    return Source(*known.read(x, side), known.given)


def _named(side: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    return tuple([item for item in side.items() if isinstance(item[1], str)])


def _formula_source(text: str, data: Any, side: dict[str, Any]) -> Source:
    if (frame := as_frame(data, "data")) is None:
        raise InputError("X is text, so it is a formula. Pass a data frame or a dict after it.")
    from credibly.formula.derived import Derived
    from credibly.formula.expression import Expression
    from credibly.formula.parser import Formula

    formula = Formula.read(text, frame, [name for _, name in _named(side)])
    response, offsets = formula.response, [one.value_text for one in formula.offsets]
    if offsets and side.get("offset") is not None:
        raise InputError("There is an offset in the formula and in offset=. Add them in one place.")
    total = offsets[0] if len(offsets) == 1 else " + ".join(f"({one})" for one in offsets)
    predictors, given = read_predictors(data, frame, side, formula.inputs, None, formula.marked)
    schema = Schema(
        len(formula.inputs),
        formula.inputs,
        None if response is None else response.column or response.text,
        side_columns=_named(side),
        formula=formula.text,
        derived_response=None
        if response is None or response.column is not None
        else Derived(Expression(response.text)),
        derived_offset=Derived(Expression(total)) if offsets else None,
    )
    return Source(predictors, given, frame, schema, formula)
