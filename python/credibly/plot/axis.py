"""A predictor on the horizontal axis."""

from typing import Any

import numpy as np

from credibly.data.variables import Variable
from credibly.numeric import Array
from credibly.plot.canvas import AS_TYPED, Axes, label
from credibly.tables.kinds import DATES, DURATIONS, INSTANTS, as_times

GRID_POINTS = 200
MAX_TICKS = 30


class Axis(Variable):
    def along(self, low: float, high: float) -> Array:
        """The values at which to evaluate a model."""
        return np.array(self.values) if self.levels else np.linspace(low, high, GRID_POINTS)

    def placed(self, values: Array, jitter: bool = False) -> Any:
        """As matplotlib takes them."""
        if self.levels:
            shifts = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
            return np.searchsorted(self.values, values) + jitter * shifts
        return as_times(values) if self.kind in (DATES, INSTANTS) else values

    def dodged(self, values: Array, index: int, count: int) -> Any:
        """As `placed`, for one of `count` series, which stand side by side at each level."""
        places = self.placed(values)
        return places + 0.6 * ((index + 0.5) / count - 0.5) if self.levels else places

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
