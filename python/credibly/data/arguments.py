"""The first stage: finds a model's columns in the arguments of a call, as tables of floats."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from credibly.data.factors import listed_factors
from credibly.data.rows import CENSORING, NO_EXPOSURE
from credibly.data.schema import Schema
from credibly.errors import InputError, abridged, counted
from credibly.formula.expansion import MAX_COLUMNS
from credibly.formula.expression import Derived, Expression
from credibly.formula.groupings import plain_groupings
from credibly.tables.designs import is_sparse
from credibly.tables.faults import first_true
from credibly.tables.groups import read_groups, read_pairs
from credibly.tables.kinds import Labels
from credibly.tables.series import as_series, declared, series_names
from credibly.tables.table import (
    Frame,
    Table,
    as_frame,
    check_aligned,
    read_matrix,
    read_table,
    read_vector,
)

if TYPE_CHECKING:
    from credibly.formula.parser import Formula

SECOND_CLUSTER = "second cluster"
# Whether a model can have as many as are given depends on its prior.
MAX_GIVEN_COLUMNS = 1 << 24
# Beyond this, the many passes of a wide fit would take hours.
MAX_DENSE_VALUES = 1 << 34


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
    varied: "dict[str, Formula]" = field(default_factory=dict)

    @property
    def intercept(self) -> bool:
        return self.formula is None or self.formula.intercept


def read_draft(x: Any, y: Any, side: dict[str, Any], basis: Any = None, vary: Any = None) -> Draft:
    """From `X` and `y`, or from a formula and its frame. `side` holds the other arguments."""
    if type(x) is Draft:
        return x
    if vary:
        return _with_varied(read_draft(x, y, side, basis), vary)
    named = tuple([item for item in side.items() if isinstance(item[1], str)])
    groups = side.get("groups")
    if isinstance(x, str) and groups is not None:
        raise InputError('groups= goes with X and y. In a formula, write "y ~ x + (1 | group)".')
    if isinstance(x, str):
        return _of_formula(x, y, named, _has_offset(side), basis)
    if (frame := training_frame(x, "X")) is None:
        x = read_matrix(x, "X")
        width, names = x.values.shape[1], x.names
    else:
        factors = () if groups is None else listed_factors(groups, frame)
        x, names = frame, frame.names_but([*side.values(), *factors])
        width = len(names)
    return Draft(_plain_schema(width, names, named), x, y, basis is not None)


def _with_varied(draft: Draft, vary: dict[str, str]) -> Draft:
    from credibly.formula.parser import Formula

    schema, frame = draft.schema, draft.x
    if not isinstance(frame, Frame):
        frame = Frame(dict.fromkeys(schema.names, np.zeros(1)), "X")
    taken = [*dict(schema.side_columns).values(), *schema.group_columns, schema.response or ""]
    varied = {name: Formula.read(text, frame, taken) for name, text in vary.items()}
    for name, one in varied.items():
        if one.response or one.offsets or one.groups or not one.intercept:
            raise InputError(
                f'The formula of {name} is only terms after a ~, as in "~ x + C(g)". It has an '
                f"intercept, and no response, offset or groups. It cannot be {one.text!r:.200}."
            )
        if schema.formula and schema.response in one.inputs:
            raise InputError(f"{name} cannot depend on the response, {schema.response!r}.")
    formulas = [*filter(None, [draft.formula]), *varied.values()]
    inputs = tuple(dict.fromkeys([*schema.names, *(k for one in formulas for k in one.inputs)]))
    if draft.formula is None:
        if absent := set(inputs) - set(schema.names):
            raise InputError(f"vary reads {min(absent)!r}, which is no predictor in X.")
        return replace(draft, expands=True, varied=varied)
    marked = {k for k in inputs if all(k in one.marked for one in formulas if k in one.inputs)}
    schema = replace(schema, width=len(inputs), columns=inputs)
    return replace(draft, schema=schema, expands=True, marked=marked, varied=varied)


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


def _has_offset(side: dict[str, Any]) -> bool:
    given = [side.get(name) is not None for name in ("offset", "exposure")]
    if all(given):
        raise InputError(
            "There is both an offset and an exposure. Add log(exposure) to the offset."
        )
    return any(given)


def _of_formula(text: str, data: Any, named: Any, has_offset: bool, basis: Any) -> Draft:
    if (frame := as_frame(data, "data")) is None:
        raise InputError("X is text, so it is a formula. Pass a data frame or a dict after it.")
    from credibly.formula.parser import Formula

    formula = Formula.read(text, frame, dict(named).values())
    response, offsets = formula.response, [one.value_text for one in formula.offsets]
    if offsets and has_offset:
        raise InputError(
            "There is an offset in the formula and in offset= or exposure=. Add them in one place."
        )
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
        groupings=plain_groupings(formula),
    )
    expands = basis is not None or not formula.is_plain
    return Draft(schema, frame, None, expands, formula.marked, formula)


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
    if "exposure" in tables and _has_offset(side):
        tables["offset"] = _as_offset(tables.pop("exposure"))
    if SECOND_CLUSTER in tables:
        tables["cluster"] = _paired(tables["cluster"], tables.pop(SECOND_CLUSTER))
    if "censored" in tables:
        tables["censoring"] = _as_censoring(tables.pop("censored"))
    return tables, frame


def _paired(first: Table, second: Table) -> Table:
    """Each row's label is the pair of its two."""
    check_aligned({"cluster": first, SECOND_CLUSTER: second})
    outer, inner = (cast(Any, one.found[0]).labels for one in (first, second))
    pairs: Any = read_pairs(first.values, second.values, len(inner), "cluster")
    labels = [(outer[key // len(inner)], inner[key % len(inner)]) for key in pairs.found[0].labels]
    return Table(pairs.values, None, first.row_labels, (Labels(labels),))


def _as_censoring(censored: Table) -> Table:
    given = censored.values
    codes = np.select([given == key for key in CENSORING], [*CENSORING.values()], np.nan)
    if (row := first_true(np.isnan(codes) & ~np.isnan(given))) is not None:
        raise InputError(
            f"censored, row {row} is {given[row]:.15g}. It must be 0 or False for an exact value, "
            '1 or True for "at least this", or -1 for "at most this". From a status that marks '
            "the events, pass status != event."
        )
    return censored._replace(values=codes)


def _as_offset(exposure: Table) -> Table:
    values = exposure.values
    if (row := first_true((values < 0) | (values == np.inf))) is not None:
        raise InputError(
            f"exposure, row {row} is {values[row]:.15g}. It must be finite, and at least 0."
        )
    logs = np.log(
        values, out=np.full(len(values), NO_EXPOSURE), where=values != 0, dtype=np.float64
    )
    return exposure._replace(values=logs)


def _read_beside(label: str, value: Any, frame: Frame | None, length: int) -> Table:
    if isinstance(value, str):
        if frame is None:
            raise InputError(f"{label}={value!r} names a column, but X has no named columns.")
        value = frame.column(value)
    if label in ("cluster", SECOND_CLUSTER):
        is_list = isinstance(value, list | tuple) and 0 < len(value) < min(length, 9)
        if is_list and all(isinstance(one, str) or np.ndim(one) for one in value):
            raise InputError("cluster takes one column, or a list of two.")
        return read_groups(value, label)
    if np.isscalar(value):
        return Table(np.broadcast_to(read_table(value, label).values, length))
    return read_vector(value, label)


def _check_columns(given: Schema, table: Table, x: Any) -> None:
    length, width = table.values.shape
    is_vast = length * width > MAX_DENSE_VALUES and not is_sparse(table.values)
    if width > (most := MAX_COLUMNS if is_vast else MAX_GIVEN_COLUMNS):
        raise InputError(
            f"X has {counted(length, 'row')} and {width:,} columns, "
            f"and the limit is {most:,} columns. If X is transposed, pass X.T."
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
    if given.columns and is_row(x, given.columns):
        x = x.to_frame().T.infer_objects()
    frame = as_frame(x, schema.label)
    if frame is not None or not (schema.kinds or (schema.formula and schema.expansion)):
        return frame
    if given.width > 1:
        raise InputError(
            f"The model reads the columns {abridged(given.names)} by name. "
            "Pass a data frame, or a dict of columns."
        )
    series = as_series(x) if given.columns else None
    own = None if series is None else series_names(series)
    return Frame({(own or given.names)[0]: x}, schema.label)


def is_row(x: Any, names: tuple[str, ...]) -> bool:
    """Whether it is one row of a pandas frame that has these columns."""
    if not (hasattr(x, "iloc") and x.ndim == 1):
        return False
    if len(names) > 1:
        return set(names) <= set(map(str, x.index))
    # An index of numbers may hold a lone predictor's name by chance, so only text counts.
    return len(x) <= MAX_COLUMNS and any(isinstance(k, str) and k == names[0] for k in x.index)


def _later_side(schema: Schema, side: dict[str, Any], frame: Frame | None) -> dict[str, Any]:
    """With the columns that the first call named. Only a call that has `offset` needs one."""
    stands_in = ("offset", "exposure") if _has_offset(side) else ()
    for label, name in (one for one in schema.side_columns if one[0] not in stands_in):
        if frame and label in side and side[label] is None and name in frame.names:
            side = {**side, label: name}
    if "offset" not in side:
        return side
    passed = _has_offset(side)
    if schema.derived_offset is not None:
        if passed or frame is None:
            raise InputError(
                f"The formula computes its offset from {schema.derived_offset.names}. "
                "Give those as columns of a data frame or a dict, and no offset=."
            )
    elif schema.has_offset and not passed and (own := dict(schema.side_columns).get("exposure")):
        raise InputError(f"New rows need their exposure. Give the column {own!r}, or exposure=.")
    elif schema.has_offset != passed:
        raise InputError(
            "The model was fitted with an offset, so new rows need one. Pass offset= or exposure=."
            if schema.has_offset
            else "The model was fitted without an offset, so new rows cannot have one."
        )
    return side
