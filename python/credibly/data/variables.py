"""The predictors as users give them: their levels, and rows that hold them at chosen values."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from credibly.data.schema import Schema
from credibly.formula.codings import Dummies
from credibly.numeric import Array
from credibly.options import check_predictors
from credibly.tables.faults import check_finite
from credibly.tables.kinds import NUMBERS, Kind, recode
from credibly.tables.table import as_frame


class Variable(NamedTuple):
    name: str
    kind: Kind = NUMBERS
    levels: tuple[str, ...] = ()
    values: tuple[float, ...] = ()
    """If the model knows only some values of it: their labels, and those values, increasing."""
    baseline: str | None = None

    @classmethod
    def of(cls, schema: Schema, column: int) -> Self:
        name, kind = schema.given.names[column], schema.input_kinds[column]
        for term in () if schema.expansion is None else schema.expansion.terms:
            for value, coding in term.factors:
                if isinstance(coding, Dummies) and value.tree.column == name:
                    pairs = sorted(zip(coding.values, coding.levels, strict=True))
                    values, levels = zip(*pairs, strict=True)
                    return cls(name, kind, levels, values, coding.levels[coding.baseline or 0])
        return cls(name, kind, kind.levels, tuple(map(float, range(len(kind.levels)))))


def typical_row(schema: Schema, means: Array) -> Array:
    """The predictors' means or commonest levels. `means` serve if the model has no terms."""
    if schema.expansion is None:
        return np.array(means, dtype=np.float64)
    row = np.array(schema.expansion.typical)
    for column, value in enumerate(row):
        if known := Variable.of(schema, column).values:
            row[column] = known[np.argmin(np.abs(known - value))]
    return row


def read_values(schema: Schema, values: Mapping[str, Any], argument: str) -> Array:
    """Some predictors' values, as rows by those predictors, in the form that the model keeps."""
    names = schema.given.names
    check_predictors(argument, values, names)
    kinds = [schema.input_kinds[names.index(name)] for name in values]
    frame = as_frame(values, argument)
    assert frame is not None
    table = frame.table(list(values), kinds)
    check_finite(table.values, argument, table.names)
    if table.kinds is not None:
        return np.asarray(recode(table.values, list(values), table.kinds, kinds, True, argument))
    return np.asarray(table.values)


def varied(held: Array, column: int, values: Array) -> Array:
    """Rows of `held`, but for one column."""
    rows = np.tile(held, (len(values), 1))
    rows[:, column] = values
    return rows
