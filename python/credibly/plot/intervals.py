"""Estimates with their intervals, one name to a line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import fraction, position, several
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import AS_TYPED, GUIDE_COLOUR, MODEL_COLOUR, Axes, grid, label

USUAL_LINES = 60


class CoefficientPlots(RegressionPlots):
    def coefficients(
        self, names: Any = None, *, level: float = 0.95, ax: "Axes | None" = None
    ) -> Axes:
        """The coefficients with their intervals. `names` picks some, by column or by term.

        By default the intercept is left out. Of more than 60, the 60 that stand out most are shown.
        """
        result, level = self._result, fraction("level", level)
        layout, schema = result.model.layout, result.model.schema
        ones = [first for *_, first in schema.varied]
        columns = [j for j in range(schema.width) if j not in ones]
        columns = (
            columns if names is None else [j for one in several(names) for j in self._term(one)]
        )
        columns = [j for j in columns if j not in result.aliased]
        centres = result.estimates
        chosen, sds = (
            np.array(layout.positions(columns), np.intp),
            np.tile(result.model.statistics.sds[columns], layout.copies),
        )
        is_finite = np.isfinite(centres[chosen])
        chosen, sds = chosen[is_finite], sds[is_finite]
        if not len(chosen):
            raise InputError("There are no coefficients to plot.")
        shares = (level, 0.5) if result.predictor.has_intervals else ()
        intervals = [result.interval(share) for share in shares]
        text = f"coefficient, with 50% and {100 * level:g}% intervals" if shares else "coefficient"
        if names is None and len(chosen) > USUAL_LINES:
            text += f"\n(the {USUAL_LINES} of {len(chosen):,} that stand out most)"
            with np.errstate(all="ignore"):
                unit = np.ptp(intervals[0][chosen], axis=1) if shares else 1 / sds
                order = np.argsort(-np.abs(centres[chosen]) / unit)
            chosen = chosen[np.sort(order[:USUAL_LINES])]
        shown, intervals = result.names, [one[chosen] for one in intervals]
        return draw_intervals([shown[j] for j in chosen], centres[chosen], intervals, text, ax)

    def _term(self, name: str | int) -> list[int]:
        """The columns of a term, or else the one column of this name or position."""
        schema = self._result.model.schema
        sources = () if schema.expansion is None else schema.expansion.sources
        whole = [j for j, term in enumerate(sources) if term.name == name]
        return whole or [position(name, schema.names, "coefficient")]


def draw_intervals(
    names: Sequence[str],
    centres: Array,
    intervals: list[Array],
    text: str,
    ax: "Axes | None",
    zero: bool = False,
) -> Axes:
    """`intervals` are the wide ones and then the narrow, if there are any. Zero is marked if it
    lies among them, or always with `zero`."""
    places = np.arange(len(names))
    ax = ax if ax is not None else grid(1, 1, (6.4, 1.4 + 0.28 * len(names)))[0, 0]
    extent = intervals[0] if intervals else centres
    if zero or (np.any(extent < 0) and np.any(extent > 0)):
        ax.axvline(0, color=GUIDE_COLOUR, linewidth=0.8)
    for ends, width in zip(intervals, (1.2, 4), strict=False):
        ax.hlines(places, *ends.T, color=MODEL_COLOUR, linewidth=width)
    ax.plot(centres, places, "o", color=MODEL_COLOUR, markerfacecolor="white", markersize=5)
    # Axes that the caller gave may be too short for so many names at their usual size.
    points = 72 * ax.bbox.height / ax.figure.dpi / max(len(names), 1)
    ax.set_yticks(places, names, **AS_TYPED)
    if points < 11:
        ax.tick_params(axis="y", labelsize=0.9 * points)
    ax.set_ylim(len(names) - 0.5, -0.5)
    label(ax, text, "")
    return ax


def draw_comparison(
    names: tuple[str, ...],
    differences: Array,
    errors: Array,
    probabilities: list[str] | None,
    ax: "Axes | None",
) -> Axes:
    """Models' differences in predictive score."""
    intervals = [differences[:, None] + np.outer(errors, [-k, k]) for k in (2, 1)]
    text = "elpd less the best model's, with one and two standard errors"
    ax = draw_intervals(names, differences, intervals, text, ax, zero=True)
    if probabilities is not None:
        side = ax.secondary_yaxis("right")
        side.set_ticks(range(len(names)), probabilities)
        side.set_ylabel("probability by evidence")
    return ax
