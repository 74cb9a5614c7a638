"""A predictor on the horizontal axis, with the others held still."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from credibly.data.schema import Schema
from credibly.formula.codings import Dummies
from credibly.numeric import Array
from credibly.options import check_predictors
from credibly.plot.canvas import AS_TYPED, Axes, label
from credibly.tables.faults import check_finite
from credibly.tables.kinds import DATES, DURATIONS, INSTANTS, NUMBERS, Kind, as_times, recode
from credibly.tables.table import as_frame

GRID_POINTS = 200
MAX_TICKS = 30


class Predictor(NamedTuple):
    name: str
    kind: Kind = NUMBERS
    levels: tuple[str, ...] = ()
    values: tuple[float, ...] = ()
    """If the model knows only some values of it: their labels, and those values, increasing."""
    baseline: str | None = None

    @classmethod
    def of(cls, schema: Schema, column: int) -> "Predictor":
        name, kind = schema.given.names[column], schema.input_kinds[column]
        for term in () if schema.expansion is None else schema.expansion.terms:
            for value, coding in term.factors:
                if isinstance(coding, Dummies) and value.tree.column == name:
                    pairs = sorted(zip(coding.values, coding.levels, strict=True))
                    values, levels = zip(*pairs, strict=True)
                    return cls(name, kind, levels, values, coding.levels[coding.baseline or 0])
        return cls(name, kind, kind.levels, tuple(map(float, range(len(kind.levels)))))

    def along(self, low: float, high: float) -> Array:
        """The values at which to evaluate a model."""
        return np.array(self.values) if self.levels else np.linspace(low, high, GRID_POINTS)

    def placed(self, values: Array, jitter: bool = False) -> Any:
        """As matplotlib takes them."""
        if self.levels:
            shifts = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
            return np.searchsorted(self.values, values) + jitter * shifts
        return as_times(values) if self.kind in (DATES, INSTANTS) else values

    def label(self, ax: Axes, y: str) -> None:
        if self.levels:
            ax.set_xlim(-0.6, len(self.levels) - 0.4)
            ticks = range(0, len(self.levels), -(-len(self.levels) // MAX_TICKS))
            texts = [self.levels[tick] for tick in ticks]
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            crowded = len(texts) * (max(map(len, texts)) + 1) > 60
            ax.set_xticks(ticks, texts, **AS_TYPED, **(slant if crowded else {}))
        elif self.kind in (DATES, INSTANTS):
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        label(ax, self.name + {DURATIONS: " (days)", INSTANTS: " (UTC)"}.get(self.kind, ""), y)


def typical_row(schema: Schema, means: Array) -> Array:
    """The predictors' means or commonest levels. `means` serve if the model has no terms."""
    if schema.expansion is None:
        return np.array(means, dtype=np.float64)
    row = np.array(schema.expansion.typical)
    for column, value in enumerate(row):
        if known := Predictor.of(schema, column).values:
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
