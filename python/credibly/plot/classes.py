"""The probability of each of several classes, against one predictor."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from credibly.data.rows import NewRows
from credibly.errors import UndefinedError
from credibly.numeric import Array
from credibly.plot.axis import Axis
from credibly.plot.canvas import Axes, legend
from credibly.plot.residuals import equal_bins
from credibly.prediction.predictive import of_classes
from credibly.tables.text import label_text

if TYPE_CHECKING:
    from credibly.results.base import Result

BINS, MAX_ROWS = 8, 20_000


def draw_classes(
    ax: Axes, result: "Result", column: int, curve: tuple[Array, NewRows], level: float, data: bool
) -> Axes:
    """With the `data`, it also shows each class's share of the rows, in bins of the predictor."""
    schema, (along, rows) = result.model.schema, curve
    axis, rows = Axis.of(schema, column), rows._replace(grouped=None)
    means, ends, count = result.predictor.expected(rows), None, len(result.classes)
    with suppress(UndefinedError):
        ends = of_classes(result.predictor, rows, np.zeros(len(along)), False).interval(level)
    seen = (
        _shares(result, column, along, means) if data and result.model.has_rows_in_memory else None
    )
    for k, name in enumerate(result.classes):
        x = axis.dodged(along, k, count)
        form, text = "o" if axis.levels else "-", label_text(name)
        (line,) = ax.plot(x, means[:, k], form, label=text, zorder=4, mfc="white")
        if ends is not None and axis.levels:
            ax.vlines(x, *ends[:, k].T, color=line.get_color(), linewidth=3)
        elif ends is not None:
            ax.fill_between(x, *ends[:, k].T, color=line.get_color(), alpha=0.2, lw=0)
        if seen is not None:
            centres = axis.dodged(seen[0], k, count)
            ax.plot(centres, seen[1][k], "x", color=line.get_color(), zorder=5)
    if seen is not None:
        ax.plot([], [], "kx", label="share of rows" + ", adjusted" * (schema.given.width > 1))
    text = "probability" if ends is None else f"probability, with {100 * level:g}% intervals"
    text += "\n(other predictors at typical values)" if schema.given.width > 1 else ""
    axis.label(ax, text + ("\n(of a typical level)" if schema.groupings else ""))
    ax.set_ylim(bottom=0)
    legend(ax, title=schema.response)
    return ax


def _shares(result: "Result", column: int, along: Array, means: Array) -> tuple[Array, list[Array]]:
    """Each is moved by what the other predictors explain, so that it can be set beside its line."""
    whole = result.model.representative_rows("The plot")
    chosen = whole.sample(MAX_ROWS)
    x, y = whole.as_given[:, column][chosen], whole.y[chosen]
    values, bins = np.unique(x, return_inverse=True)
    if len(values) > BINS and not Axis.of(whole.schema, column).levels:
        bins = equal_bins(x, BINS)
    sizes, expected = np.bincount(bins), result.predictor.expected(whole.as_new(chosen))
    moved = [(y == k) - own + np.interp(x, along, means[:, k]) for k, own in enumerate(expected.T)]
    centres = values if len(sizes) == len(values) else np.bincount(bins, x) / sizes
    return centres, [np.clip(np.bincount(bins, own) / sizes, 0, 1) for own in moved]
