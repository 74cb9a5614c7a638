"""Simulated data sets: beside the real one, or from the prior alone."""

from typing import Any

import numpy as np

from credibly.data.rows import NewRows, Rows
from credibly.data.variables import typical_row, varied
from credibly.errors import UndefinedError
from credibly.numeric import LARGEST, Array
from credibly.options import fixed_seed, position, whole_number
from credibly.plot.axis import Axis
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import GUIDE_COLOUR, MODEL_COLOUR, Axes, axes, label, legend
from credibly.prediction.draws import Draws
from credibly.tables.text import label_text

MAX_BINS = 30
MAX_SIMULATED_ROWS = 20_000


class SimulationPlots(RegressionPlots):
    def predictive_check(
        self, *, draws: int = 50, seed: int | None = 0, ax: "Axes | None" = None
    ) -> Axes:
        """The histogram of the response, among those of `draws` simulated data sets.

        A posterior simulates each from a draw of its own, and a fit all from its estimate.
        """
        model, generator = self._result.model, np.random.default_rng(fixed_seed(seed))
        model.need_exact_rows("The plot")
        rows, count = model.representative_rows("The plot"), whole_number("draws", draws)
        chosen, name = rows.sample(MAX_SIMULATED_ROWS), model.schema.response or "y"
        simulated = self._result.predictor.simulated(rows.as_new(chosen), count, generator)
        ax = draw_data_sets(simulated, rows.y[chosen], model.family.support.is_discrete, name, ax)
        return _with_classes(ax, model.schema.classes if model.family.class_count else None)

    def rootogram(self, *, seed: int | None = 0, ax: "Axes | None" = None) -> Axes:
        """How often each count occurs, hanging from how often the model expects it.

        Both are on the scale of square roots. A bar that ends below zero is a count that the model
        expects too seldom. The last bar is of all the larger counts.
        """
        model, generator = self._result.model, np.random.default_rng(fixed_seed(seed))
        if not model.family.support.is_discrete or model.schema.classes:
            raise UndefinedError("A rootogram needs a response of counts.")
        rows = model.representative_rows("The plot")
        chosen, count = rows.sample(MAX_SIMULATED_ROWS), 200
        simulated = self._result.predictor.simulated(rows.as_new(chosen), count, generator)
        y = rows.y[chosen]
        low, quartile, high = np.floor(np.quantile(y, [0, 0.75, 0.98]))
        # A long tail goes in the last bar, so that the common counts can have a bar each.
        if high > 2 * quartile:
            high = min(high, max(low + 2 * MAX_BINS - 1, quartile))
        width = np.ceil((high - low + 1) / (2 * MAX_BINS))
        starts = [0.0] * bool(low == 0) + [*np.arange(max(low, 1), high + width + 1, width)]
        edges = np.append(starts, np.inf) - 0.5
        expected, observed = (
            np.sqrt(np.histogram(np.maximum(values, low), edges)[0] / np.size(values) * rows.total)
            for values in (simulated, y)
        )
        ax, places = axes(ax), np.arange(len(expected))
        ax.bar(places, observed, bottom=expected - observed, color=GUIDE_COLOUR, label="observed")
        ax.plot(places, expected, "o-", color=MODEL_COLOUR, markersize=4, label="expected")
        ax.axhline(0, color="black", linewidth=0.8)
        most = min(11, 50 // (len(f"{starts[-1]:,.0f}") + 2))
        ticks = np.unique(np.linspace(0, places[-1], most).round().astype(int))
        *texts, last = (f"{starts[k]:,.0f}" for k in ticks)
        ax.set_xticks(ticks, [*texts, f"{last}+"])
        pooled = f", in bins of {width:,.0f}" if width > 1 else ""
        label(ax, f"{model.schema.response or 'y'}{pooled}", "square root of the number of rows")
        legend(ax)
        return ax


def _with_classes(ax: Axes, classes: tuple[Any, ...] | None) -> Axes:
    if classes:
        Axis(ax.get_xlabel(), levels=tuple(map(label_text, classes))).label(ax, ax.get_ylabel())
    return ax


class PriorPlots:
    """What a prior expects. Each plot shows its first `draws`."""

    def __init__(self, draws: Draws, rows: Rows) -> None:
        self._draws, self._rows = draws, rows

    def _first(self, count: int) -> Draws:
        return self._draws.take(slice(whole_number("draws", count)))

    def curves(
        self, predictor: str | int = 0, *, draws: int = 50, ax: "Axes | None" = None
    ) -> Axes:
        """The mean response against one predictor, with the others at their means."""
        given, schema, family = self._rows.as_given, self._rows.schema, self._draws.family
        column = position(predictor, schema.given.names, "predictor")
        held = typical_row(schema, given.mean(axis=0, dtype=np.float64))
        axis = Axis.of(schema, column)
        along = axis.along(given[:, column].min(), given[:, column].max())
        grid = NewRows(schema.expand(varied(held, column, along)))
        curves = self._first(draws).means(
            grid.of_class(family.class_count - 1) if schema.classes else grid
        )
        if family.is_multiplicative:
            curves = np.clip(curves, 1e-100, 1e100)
        ax = axes(ax)
        ax.plot(axis.placed(along), curves.T, color=MODEL_COLOUR, alpha=0.35, linewidth=0.9)
        if family.is_multiplicative:
            ax.set_yscale("log")
        text = "mean count" if family.support.is_discrete else "mean response"
        text = "probability" if family.support.has_trials else text
        text = f"probability of {schema.classes[-1]}" if schema.classes else text
        text += f"{' with no offset' if schema.has_offset else ''}, in {len(curves)} prior draws"
        text += "\n(of a typical level)" if schema.groupings else ""
        if given.shape[1] > 1:
            text += "\n(other predictors at typical values)"
        axis.label(ax, text)
        return ax

    def responses(self, *, draws: int = 50, ax: "Axes | None" = None) -> Axes:
        """The histogram of each simulated data set."""
        rows = self._rows.as_new(self._rows.sample(MAX_SIMULATED_ROWS))
        simulated = self._first(draws).data_sets(rows, np.random.default_rng(0))
        ax = draw_data_sets(simulated, None, self._draws.family.support.is_discrete, "y", ax)
        return _with_classes(ax, self._rows.schema.classes)


def draw_data_sets(
    simulated: Array, observed: Array | None, discrete: bool, name: str, ax: "Axes | None"
) -> Axes:
    """A histogram of each. Values beyond the axis count in the bins at its ends."""
    simulated = np.minimum(simulated, LARGEST)
    # Under heavy tails, the extremes of a few data sets would leave the rest in one bin.
    low, high = np.median(np.quantile(simulated, [0.005, 0.995], axis=1), axis=1)
    if observed is None:
        least, most = np.quantile(simulated, [0.05, 0.95])
        most = min(most, 10 * high + 10) if discrete else most
    else:
        least, most = np.quantile(observed, [0.005, 0.995])
    low, high = min(low, least), max(high, most)
    bins = int(np.clip(np.sqrt(simulated.shape[1]), 8, MAX_BINS))
    is_stretched = discrete and low < 1 and high > MAX_BINS
    if is_stretched:
        # Zero and the small counts have bins of their own, and the rest widen.
        edges = np.unique(np.rint(np.geomspace(1, high + 2, MAX_BINS))) - 1.5
    elif discrete:
        low, width = np.floor(low), max(np.ceil((high - low + 1) / MAX_BINS), 1)
        edges = low - 0.5 + width * np.arange(max(np.ceil((high - low + 1) / width), 2) + 1)
    else:
        edges = np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), bins + 1)
    centres = (edges[1:] + edges[:-1]) / 2

    def shares(values: Array) -> Array:
        counts, _ = np.histogram(np.clip(values, centres[0], centres[-1]), edges)
        return np.asarray(counts / len(values) / (np.diff(edges) if is_stretched else 1))

    ax, curves = axes(ax), np.transpose([shares(one) for one in simulated])
    alpha = np.clip(6 / len(simulated), 0.25, 0.8)
    lines = ax.plot(centres, curves, color=MODEL_COLOUR, alpha=alpha, linewidth=0.8)
    lines[0].set_label(f"{len(simulated)} simulated data sets")
    if observed is not None:
        ax.plot(centres, shares(observed), "o-", color="black", markersize=4, label="data")
    if is_stretched:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        steps = [0, 1, 2, 5, 10, 20, 50] if high < 500 else [0]
        ticks = np.union1d(steps, 10.0 ** np.arange(0, 309, 1 + np.log10(high) // 5))
        ax.set_xticks(ticks[ticks <= centres[-1]])
        ax.xaxis.set_major_formatter("{x:,.6g}")
    else:
        ax.locator_params(axis="x", integer=discrete)
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    label(ax, name, "share of rows" + ", for each count" * bool(is_stretched))
    ax.legend(loc="upper right", frameon=False)
    return ax
