"""A predictor on the horizontal axis, with the others held still."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credibly.errors import InputError
from credibly.inputs.faults import check_finite
from credibly.inputs.kinds import DATES, DURATIONS, INSTANTS, NUMBERS, Kind, settle
from credibly.inputs.rows import Rows
from credibly.inputs.schema import Schema
from credibly.inputs.table import as_frame
from credibly.numeric import Array
from credibly.plot.canvas import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID_POINTS = 200
MOST_TICKS = 30


class Predictor(NamedTuple):
    name: str
    kind: Kind = NUMBERS

    @classmethod
    def of(cls, schema: Schema, column: int) -> "Predictor":
        return cls(schema.given.names[column], schema.input_kinds[column])

    @property
    def levels(self) -> tuple[str, ...]:
        return self.kind.levels

    def along(self, low: float, high: float) -> Array:
        """The values at which to evaluate a model."""
        return (
            np.arange(len(self.levels), dtype=np.float64)
            if self.levels
            else np.linspace(low, high, GRID_POINTS)
        )

    def placed(self, values: Array, jitter: bool = False) -> Any:
        """As matplotlib takes them."""
        if self.kind in (DATES, INSTANTS):
            return np.round(values * 86400e6).astype("M8[us]")
        if self.levels and jitter:
            return values + np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
        return values

    def label(self, ax: "Axes", y: str) -> None:
        if self.levels:
            ax.set_xlim(-0.6, len(self.levels) - 0.4)
            ticks = range(0, len(self.levels), -(-len(self.levels) // MOST_TICKS))
            texts = [self.levels[tick] for tick in ticks]
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            crowded = len(texts) * (max(map(len, texts)) + 1) > 60
            ax.set_xticks(
                ticks, texts, parse_math=False, usetex=False, **(slant if crowded else {})
            )
        elif self.kind in (DATES, INSTANTS):
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        label(ax, self.name + {DURATIONS: " (days)", INSTANTS: " (UTC)"}.get(self.kind, ""), y)


def given_column(rows: Rows, column: int) -> Array:
    return (rows.x if rows.given is None else rows.given)[:, column]


def read_values(schema: Schema, values: Mapping[str, Any], argument: str) -> Array:
    """Some predictors' values, as rows by those predictors, in the form that the model keeps."""
    names = schema.given.names
    for name in values.keys() - set(names):
        raise InputError(
            f"{argument} names {name!r}, which is no predictor. They are {names!r:.300}."
        )
    kinds = [schema.input_kinds[names.index(name)] for name in values]
    frame = as_frame(values, argument)
    assert frame is not None
    table = frame.table(list(values), kinds)
    check_finite(table.values, argument, table.names)
    if table.kinds is not None:
        settle(table.values, list(values), table.kinds, kinds, True, argument)
    return table.values


def varied(held: Array, column: int, values: Array) -> Array:
    """Rows of `held`, but for one column."""
    rows = np.tile(held, (len(values), 1))
    rows[:, column] = values
    return rows
