"""Predicted probabilities against how often the event happened."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.data.rows import Rows
from credibly.errors import InputError
from credibly.numeric import special
from credibly.plot.canvas import GUIDE_COLOUR, MODEL_COLOUR, axes, label, legend
from credibly.plot.residuals import equal_bins
from credibly.plot.response import response_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.base import Result


def draw_calibration(
    result: "Result",
    rows: Rows,
    origin: str,
    most: int | None,
    bins: int,
    level: float,
    ax: "Axes | None",
) -> "Axes":
    """Of all the rows, or up to `most`. `origin` is the legend's word for them."""
    rows.check()
    chosen, count = rows.sample(most or len(rows)), int(rows.mask.sum())
    if not count:
        raise InputError("There are no rows to plot.")
    new, successes = rows.as_new(chosen), rows.y[chosen]
    trials, weights = (
        np.ones(len(chosen)) if one is None else one for one in (new.trials, new.weights)
    )
    predicted = result.predictor.expected(new)
    places = equal_bins(predicted, bins)
    total = np.bincount(places, weights * trials)
    expected, shares = (
        np.bincount(places, weights * one) / total for one in (predicted * trials, successes)
    )
    # Wilson's interval, for the number of unweighted trials that would be as precise.
    slack = (
        special().ndtri((1 + level) / 2) ** 2 * np.bincount(places, weights**2 * trials) / total**2
    )
    middle = (shares + slack / 2) / (1 + slack)
    reach = np.sqrt(slack * shares * (1 - shares) + slack**2 / 4) / (1 + slack)

    ax, top = axes(ax), min(1.15 * max(expected.max(), (middle + reach).max()), 1.0)
    ax.plot([0, top], [0, top], color=GUIDE_COLOUR, linewidth=1, label="perfect calibration")
    ax.vlines(expected, middle - reach, middle + reach, color=MODEL_COLOUR, linewidth=1.2)
    text = f"{len(chosen):,} of " * (len(chosen) < count)
    text += f"{count:,} {origin} rows,\nwith {100 * level:g}% intervals"
    ax.plot(expected, shares, "o", color=MODEL_COLOUR, markersize=5, label=text)
    label(ax, f"predicted {response_label(result)}", "observed share")
    legend(ax)
    return ax
