"""Plots of how the training rows depart from the model."""

from typing import Any

import numpy as np

from credibly.errors import UndefinedError
from credibly.numeric import Array, special
from credibly.options import fraction
from credibly.plot.axis import Axis
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import (
    GUIDE_COLOUR,
    MAX_POINTS,
    MODEL_COLOUR,
    Axes,
    axes,
    dots,
    label,
    legend,
)
from credibly.prediction.influence import Influence

# However many rows there are, this many of the most extreme are drawn.
EXTREMES = 25
MAX_BINS = 20
NAMED_ROWS = 3


class ResidualPlots(RegressionPlots):
    @property
    def _influence(self) -> Influence:
        return Influence.of(self._result.model, self._result.predictor)

    def residuals(self, predictor: str | int | None = None, *, ax: "Axes | None" = None) -> Axes:
        """The residuals against the fitted values or one predictor, with their means in bins.

        A trend shows a missing term, and a funnel unequal noise. Those of counts and classes are
        quantile residuals, which are standard Normal if the model is right.
        """
        column, found = None if predictor is None else self._column(predictor), self._influence
        family, schema = found.family, found.rows.schema
        if column is None and family.class_count:
            means = found.predictor.expected(found.rows.as_new(found.index))
            x, axis = means @ np.arange(family.class_count), Axis("mean position of the class")
        elif column is None:
            x = found.measure("fitted")
            name = "probability" if family.support.has_trials else schema.response or "y"
            axis = Axis(f"fitted {name}")
        else:
            x, axis = found.rows.as_given[:, column][found.index], Axis.of(schema, column)
        is_raw = family.is_additive and family.is_plain
        y = found.measure("residuals") if is_raw else found.scores
        bins = axis.placed(x).astype(np.intp) if axis.levels else equal_bins(x)
        sizes = np.maximum(np.bincount(bins), 1)
        centres, means = (np.bincount(bins, values) / sizes for values in (x, y))
        centres = axis.along(0, 0)[: len(sizes)] if axis.levels else centres
        errors = 2 * y.std() / np.sqrt(sizes)

        ax, (shown, text) = axes(ax), _shown(np.abs(y))
        ax.axhline(0, color=GUIDE_COLOUR, linewidth=0.8)
        dots(ax, axis.placed(x[shown], jitter=True), y[shown], text)
        x, form = axis.placed(centres), "o" if axis.levels else "o-"
        text = "mean, with two standard errors"
        ax.errorbar(x, means, errors, fmt=form, color=MODEL_COLOUR, ms=4, zorder=3, label=text)
        weighted = family.has_precisions and schema.weighted
        text = "weighted residual" if weighted else "residual"
        axis.label(ax, text if is_raw else "quantile residual")
        legend(ax)
        return ax

    def qq(self, *, level: float = 0.95, ax: "Axes | None" = None) -> Axes:
        """Sorted residuals against Normal quantiles. In any family, a right model gives a line."""
        level, found = fraction("level", level), self._influence
        scores, normal = np.sort(found.scores), special().ndtri
        count = len(scores)
        ranks = np.arange(count)
        if count > MAX_POINTS:
            # Even steps along the axis, which in the tails are every row.
            reach = -normal(0.5 / count)
            shares = special().ndtr(np.linspace(-reach, reach, MAX_POINTS))
            ranks = np.unique((shares * count).astype(np.intp))
        expected = normal((ranks + 0.5) / count)
        some = np.unique(np.linspace(0, len(ranks) - 1, 200).astype(np.intp))
        ends = [
            normal(special().betaincinv(ranks[some] + 1, count - ranks[some], end))
            for end in ((1 - level) / 2, (1 + level) / 2)
        ]
        ax = axes(ax)
        text = "rows" if len(ranks) == count else f"{len(ranks):,} quantiles of {count:,} rows"
        dots(ax, expected, scores[ranks], text).set_alpha(0.8)
        ax.plot(expected[[0, -1]], expected[[0, -1]], color=MODEL_COLOUR, linewidth=1)
        text = f"{100 * level:g}% for each, if the model is right"
        ax.fill_between(expected[some], *ends, color=MODEL_COLOUR, alpha=0.2, lw=0, label=text)
        gaussian = found.family.has_statistics
        label(ax, "Normal quantile", "standardised residual" if gaussian else "quantile residual")
        legend(ax, "upper left")
        return ax

    def leverage(self, *, ax: "Axes | None" = None) -> Axes:
        """Studentised residuals against leverage. The three most influential rows are named."""
        found = self._influence
        if not found.family.is_plain:
            raise UndefinedError("There is no plot of leverage with classes, censored or vary.")
        leverage = found.leverage
        # A row of leverage one is fitted exactly, whatever it holds.
        spare = np.where(leverage < 1, 1 - leverage, np.inf)
        residuals, rank = found.measure("pearson") / np.sqrt(spare), leverage.sum()
        distances = residuals**2 * leverage / (rank * spare)
        ax, (shown, text) = axes(ax), _shown(leverage, np.abs(residuals), distances)
        ax.axhline(0, color=GUIDE_COLOUR, linewidth=0.8)
        dots(ax, leverage[shown], residuals[shown], text)
        named = shown[np.argsort(distances[shown])[-NAMED_ROWS:]]
        # Labels are stacked in the order of their points, so that neighbours do not overlap.
        right, top = 1.15 * leverage.max(), 1.25 * np.abs(residuals).max() or 1.0
        side = 1 if leverage[named].min() < 0.3 * right else -1
        line = {"arrowstyle": "-", "color": MODEL_COLOUR, "lw": 0.6, "relpos": (side < 0, 0.5)}
        for row, lift in zip(named, np.argsort(np.argsort(residuals[named])) - 1, strict=True):
            point, shift = (leverage[row], residuals[row]), (14 * side, 11 * lift)
            name = f"row {found.index[row]}"
            note = ax.annotate(name, point, shift, textcoords="offset points", arrowprops=line)
            note.set(size="small", ha="left" if side > 0 else "right", va="center")
        along = np.linspace(0, min(right, 1), 200)[1:]
        for distance, style in (0.5, ":"), (1, "--"):
            edge = np.sqrt(distance * rank * (1 - along) / along)
            if edge.min() < top:
                sides = np.r_[along, np.nan, along], np.r_[edge, np.nan, -edge]
                text = f"Cook's distance {distance}"
                ax.plot(*sides, style, color=MODEL_COLOUR, linewidth=1, label=text)
        ax.set(xlim=(0, right), ylim=(-top, top))
        ax.locator_params(axis="x", nbins=6)
        label(ax, "leverage", "studentised residual")
        legend(ax)
        return ax


def _shown(*sizes: Array) -> tuple[Any, str]:
    """A sample of the rows with those that are largest in any way, and what to call them."""
    count = len(sizes[0])
    if count <= MAX_POINTS:
        return np.arange(count), "rows"
    sample = np.random.default_rng(0).choice(count, MAX_POINTS, replace=False)
    largest = [np.argpartition(size, -EXTREMES)[-EXTREMES:] for size in sizes]
    text = f"{MAX_POINTS:,} of {count:,} rows, and the extremes"
    return np.unique(np.concatenate([sample, *largest])), text


def equal_bins(values: Array, most: int = MAX_BINS) -> Any:
    """Each value's bin. The bins hold about equal numbers, and equal values stay together."""
    count = int(np.clip(np.sqrt(len(values)) / 2, min(5, len(values) // 3 + 1), most))
    edges = np.unique(np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]))
    bins = np.searchsorted(edges, values)
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]
