"""Models' differences in predictive score."""

import numpy as np

from credibly.numeric import Array
from credibly.plot.canvas import Axes
from credibly.plot.intervals import draw_intervals


def draw_comparison(
    names: tuple[str, ...],
    differences: Array,
    errors: Array,
    probabilities: list[str] | None,
    ax: "Axes | None",
) -> Axes:
    intervals = [differences[:, None] + np.outer(errors, [-k, k]) for k in (2, 1)]
    text = "elpd less the best model's, with one and two standard errors"
    ax = draw_intervals(names, differences, intervals, text, ax, zero=True)
    if probabilities is not None:
        side = ax.secondary_yaxis("right")
        side.set_ticks(range(len(names)), probabilities)
        side.set_ylabel("probability by evidence")
    return ax
