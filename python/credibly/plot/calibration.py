"""Predicted probabilities against how often the event happened."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.numeric import Array, special
from credibly.plot.canvas import GUIDE_COLOUR, MODEL_COLOUR, axes, label, legend
from credibly.plot.residuals import equal_bins

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_calibration(
    predicted: Array,
    observed: tuple[Array, Array, Array],
    bins: int,
    level: float,
    texts: tuple[str, str],
    ax: "Axes | None",
) -> "Axes":
    """`observed` holds the successes, trials and weights. `texts` name the event and the rows."""
    (successes, trials, weights), places = observed, equal_bins(predicted, bins)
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
    text = f"{texts[1]},\nwith {100 * level:g}% intervals"
    ax.plot(expected, shares, "o", color=MODEL_COLOUR, markersize=5, label=text)
    label(ax, f"predicted {texts[0]}", "observed share")
    legend(ax)
    return ax
