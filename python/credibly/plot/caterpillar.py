"""A group's levels in order of their effects, with intervals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.options import position
from credibly.plot.canvas import GUIDE_COLOUR, MODEL_COLOUR, Axes, grid, label
from credibly.plot.intervals import USUAL_LINES, draw_intervals

if TYPE_CHECKING:
    from credibly.results.groups import GroupEffects

# About as many as a figure has lines of pixels.
MAX_LINES = 300
MAX_PANELS = 4


def draw_caterpillar(
    group: "GroupEffects", name: str | int | None, level: float, ax: "Axes | None"
) -> Any:
    count, intervals = len(group.levels), group.interval(level)
    columns = list(range(len(group.names) if ax is None else 1))[:MAX_PANELS]
    columns = columns if name is None else [position(name, group.names, "effect")]
    ranks = spread_ranks(count, MAX_LINES)
    order = np.argsort(-group.effects[:, columns[0]], kind="stable")[ranks]
    # Only a figure of our own can grow to hold many labels.
    is_labelled = count <= (USUAL_LINES if ax is None else USUAL_LINES // 2)
    size = 3.6 if columns[1:] else 6.4, 1.0 + 0.2 * count if is_labelled else 4.8
    panels = grid(1, len(columns), size)[0] if ax is None else [ax]
    for panel, column in zip(panels, columns, strict=True):
        effects, ends = group.effects[order, column], intervals[order, column]
        text = f"{group.names[column]}, with {100 * level:g}% intervals"
        side = group.name
        if is_labelled:
            draw_intervals([group.levels[k] for k in order], effects, [ends], text, panel, True)
        else:
            panel.axvline(0, color=GUIDE_COLOUR, linewidth=0.8)
            panel.hlines(ranks + 1, *ends.T, color=MODEL_COLOUR, linewidth=0.7, alpha=0.5)
            panel.plot(effects, ranks + 1, ".", color=MODEL_COLOUR, markersize=3)
            panel.invert_yaxis()
            side = f"rank of {side}"
            side += f" ({len(ranks)} of {count:,} levels)" if len(ranks) < count else ""
        label(panel, text, side if panel is panels[0] else "")
        panel.tick_params(labelleft=panel is panels[0])
    return panels if columns[1:] else panels[0]


def spread_ranks(count: int, most: int) -> Any:
    """Evenly, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
