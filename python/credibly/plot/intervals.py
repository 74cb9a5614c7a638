"""Estimates with their intervals, one name to a line."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from credibly.errors import InputError
from credibly.numeric import Array
from credibly.plot.canvas import GUIDE_COLOUR, MODEL_COLOUR, grid, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.base import Result
    from credibly.results.joint import JointPosterior

USUAL_LINES = 60


def draw_coefficients(
    result: "Result", named: list[int] | None, level: float, ax: "Axes | None"
) -> "Axes":
    """Unless some columns are `named`, all of them or those that stand out most."""
    columns = range(result.model.schema.width) if named is None else named
    chosen = np.array(
        [j for j in columns if j not in result.aliased and np.isfinite(result.coef[j])]
    )
    if not len(chosen):
        raise InputError("There are no coefficients to plot.")
    shares = (level, 0.5) if result.predictor.has_intervals else ()
    intervals = [result.interval(share)[int(result.model.intercept) :] for share in shares]
    text = "coefficient" + f", with 50% and {100 * level:g}% intervals" * bool(shares)
    if named is None and len(chosen) > USUAL_LINES:
        text += f"\n(the {USUAL_LINES} of {len(chosen):,} that stand out most)"
        with np.errstate(all="ignore"):
            unit = np.ptp(intervals[0], axis=1) if shares else 1 / result.model.statistics.sds
            order = np.argsort(-np.abs(result.coef[chosen]) / unit[chosen])
        chosen = chosen[np.sort(order[:USUAL_LINES])]
    names = result.model.schema.names
    intervals = [one[chosen] for one in intervals]
    return draw_intervals([names[j] for j in chosen], result.coef[chosen], intervals, text, ax)


def draw_forest(
    result: "JointPosterior", chosen: list[int], level: float, ax: "Axes | None"
) -> "Axes":
    marginals = [result.marginal(index) for index in chosen]
    intervals = [np.array([one.interval(share) for one in marginals]) for share in (level, 0.5)]
    medians = np.array([one.quantile(0.5) for one in marginals])
    text = f"median, with 50% and {100 * level:g}% intervals"
    return draw_intervals([result.names[index] for index in chosen], medians, intervals, text, ax)


def draw_intervals(
    names: Sequence[str],
    centres: Array,
    intervals: list[Array],
    text: str,
    ax: "Axes | None",
    zero: bool = False,
) -> "Axes":
    """`intervals` are the wide ones and then the narrow, if there are any. Zero is marked if it
    lies among them, or always with `zero`."""
    places = np.arange(len(names))
    ax = ax if ax is not None else grid(1, 1, (6.4, 1.4 + 0.28 * len(names)))[0, 0]
    extent = intervals[0] if intervals else centres
    if zero or extent.min() < 0 < extent.max():
        ax.axvline(0, color=GUIDE_COLOUR, linewidth=0.8)
    for ends, width in zip(intervals, (1.2, 4), strict=False):
        ax.hlines(places, *ends.T, color=MODEL_COLOUR, linewidth=width)
    ax.plot(centres, places, "o", color=MODEL_COLOUR, markerfacecolor="white", markersize=5)
    ax.set_yticks(places, names, parse_math=False, usetex=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    label(ax, text, "")
    return ax
