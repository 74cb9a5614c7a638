"""Simulated data sets: beside the real one, or from the prior alone."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.data.rows import NewRows, Rows
from credibly.distributions.inversion import LARGEST
from credibly.numeric import Array
from credibly.plot.canvas import MODEL_COLOUR, axes, label
from credibly.plot.predictors import Predictor, typical_row, varied
from credibly.prediction.draws import Draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def draw_prior_curves(draws: Draws, rows: Rows, column: int, ax: "Axes | None") -> "Axes":
    given, schema, family = rows.as_given, rows.schema, draws.family
    held = typical_row(schema, given.mean(axis=0, dtype=np.float64))
    predictor = Predictor.of(schema, column)
    along = predictor.along(given[:, column].min(), given[:, column].max())
    grid = NewRows(schema.expand(varied(held, column, along)))
    curves = draws.means(grid)
    if family.is_multiplicative:
        curves = np.clip(curves, 1e-100, 1e100)
    ax = axes(ax)
    ax.plot(predictor.placed(along), curves.T, color=MODEL_COLOUR, alpha=0.35, linewidth=0.9)
    if family.is_multiplicative:
        ax.set_yscale("log")
    text = "mean count" if family.support.is_discrete else "mean response"
    text = "probability" if family.support.has_trials else text
    text += " with no offset" * schema.has_offset + f", in {len(curves)} prior draws"
    predictor.label(ax, text + "\n(other predictors at typical values)" * (given.shape[1] > 1))
    return ax
