"""Models' differences in predictive score."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.numeric import Array
from credibly.plot.canvas import GUIDE_COLOUR, MODEL_COLOUR, grid, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_comparison(
    names: tuple[str, ...],
    differences: Array,
    errors: Array,
    probabilities: list[str] | None,
    ax: "Axes | None",
) -> "Axes":
    places = np.arange(len(names))
    ax = ax if ax is not None else grid(1, 1, (6.4, 1.4 + 0.32 * len(names)))[0, 0]
    ax.axvline(0, color=GUIDE_COLOUR, linewidth=0.8)
    for multiple, width in (2, 1.2), (1, 4):
        ax.hlines(
            places,
            differences - multiple * errors,
            differences + multiple * errors,
            color=MODEL_COLOUR,
            linewidth=width,
        )
    ax.plot(differences, places, "o", color=MODEL_COLOUR, markerfacecolor="white", markersize=6)
    ax.set_yticks(places, names, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    label(ax, "elpd less the best model's, with one and two standard errors", "")
    if probabilities is not None:
        side = ax.secondary_yaxis("right")
        side.set_ticks(places, probabilities)
        side.set_ylabel("probability by evidence")
    return ax
