"""Simulated data sets: beside the real one, or from the prior alone."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.data.rows import NewRows
from credibly.distributions.inversion import LARGEST
from credibly.families.links import IDENTITY, LOG
from credibly.numeric import Array
from credibly.plot.canvas import MODEL_COLOUR, axes, label
from credibly.plot.predictors import Predictor, typical_row, varied

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.prior_predictive import PriorPredictive

MAX_BINS = 30


def draw_data_sets(
    simulated: Array, observed: Array | None, discrete: bool, name: str, ax: "Axes | None"
) -> "Axes":
    """A histogram of each. Values beyond the axis count in the bins at its ends."""
    simulated = np.minimum(simulated, LARGEST)
    # Under heavy tails, the extremes of a few data sets would leave the rest in one bin.
    low, high = np.median(np.quantile(simulated, [0.005, 0.995], axis=1), axis=1)
    if observed is None:
        wide = np.quantile(simulated, [0.05, 0.95])
        low, high = (
            min(low, wide[0]),
            max(high, wide[1]) if not discrete else max(high, min(wide[1], 10 * high + 10)),
        )
    else:
        low, high = min(low, np.quantile(observed, 0.005)), max(high, np.quantile(observed, 0.995))
    bins = int(np.clip(np.sqrt(simulated.shape[1]), 8, MAX_BINS))
    if discrete:
        low, width = np.floor(low), max(np.ceil((high - low + 1) / MAX_BINS), 1)
        edges = low - 0.5 + width * np.arange(max(np.ceil((high - low + 1) / width), 2) + 1)
    else:
        edges = np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), bins + 1)
    centres = (edges[1:] + edges[:-1]) / 2

    def shares(values: Array) -> Array:
        return np.asarray(
            np.histogram(np.clip(values, centres[0], centres[-1]), edges)[0] / len(values)
        )

    ax = axes(ax)
    lines = ax.plot(
        centres,
        np.transpose([shares(one) for one in simulated]),
        color=MODEL_COLOUR,
        alpha=0.25,
        linewidth=0.8,
    )
    lines[0].set_label(f"{len(simulated)} simulated data sets")
    if observed is not None:
        ax.plot(centres, shares(observed), "o-", color="black", markersize=4, label="data")
    ax.locator_params(axis="x", integer=discrete)
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    label(ax, name, "share of rows")
    ax.legend(loc="upper right", frameon=False)
    return ax


def draw_prior_curves(
    result: "PriorPredictive", column: int, count: int, ax: "Axes | None"
) -> "Axes":
    rows, link = result._rows, result._ensemble.family.link
    given, schema = rows.as_given, rows.schema
    held = typical_row(schema, given.mean(axis=0, dtype=np.float64))
    predictor = Predictor.of(schema, column)
    along = predictor.along(given[:, column].min(), given[:, column].max())
    grid = NewRows(schema.expand(varied(held, column, along)))
    curves = result._ensemble.means(grid, slice(count))
    if link == LOG:
        curves = np.clip(curves, 1e-100, 1e100)
    ax = axes(ax)
    ax.plot(predictor.placed(along), curves.T, color=MODEL_COLOUR, alpha=0.35, linewidth=0.9)
    if link == LOG:
        ax.set_yscale("log")
    text = "mean response" if link == IDENTITY else "mean count" if link == LOG else "probability"
    text += " with no offset" * schema.has_offset + f", in {len(curves)} prior draws"
    predictor.label(ax, text + "\n(other predictors at typical values)" * (given.shape[1] > 1))
    return ax
