"""The share of responses beyond each value: by the model, and by the rows alone."""

from typing import Any

import numpy as np

from credibly.data.rows import CENSORING, Rows
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, filled
from credibly.options import tail_probability
from credibly.plot.axis import Axis
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import DATA_COLOUR, Axes, axes, label, legend
from credibly.plot.response import MAX_GROUPS
from credibly.prediction.draws import Draws
from credibly.prediction.mixed import MixedPredictor
from credibly.tables.text import label_text

DRAWS, ROWS, POINTS = 200, 300, 60


class SurvivalPlots(RegressionPlots):
    def survival(
        self, by: str | int | None = None, *, level: float = 0.95, ax: "Axes | None" = None
    ) -> Axes:
        """The model's survival curve, averaged over the rows, beside Kaplan and Meier's.

        Parameters
        ----------
        by : str or int, optional
            A predictor of up to ten levels or values, each of which gets its own curves.
        level : float
            The probability of each band.
        """
        result, model, tail = self._result, self._result.model, tail_probability(level)
        if model.family.support.is_discrete:
            raise UndefinedError("A survival curve needs a continuous response.")
        predictor, rows = result.predictor, model.rows("The plot")
        rows = predictor.with_effects(rows) if isinstance(predictor, MixedPredictor) else rows
        parts, title = {"model": rows}, None
        if by is not None:
            axis = Axis.of(model.schema, column := self._column(by))
            given, title = rows.as_given[:, column], axis.name
            names = dict(zip(axis.values, axis.levels, strict=True))
            if len(values := np.unique(given[rows.mask]).tolist()) > MAX_GROUPS:
                raise InputError(f"by must be a predictor of up to {MAX_GROUPS} levels or values.")
            parts = {names.get(k) or label_text(k): rows.leaving_out(given != k) for k in values}
        draws, y = predictor.draws(), rows.y[rows.mask]
        if predictor.has_intervals:
            draws = predictor.fresh_draws(np.random.default_rng(0), DRAWS)
        ax, along = axes(ax), np.linspace(y.min() * model.family.is_additive, y.max(), POINTS)
        for name, own in parts.items():
            low, middle, high = np.quantile(_curves(draws, own, along), [tail, 0.5, 1 - tail], 0)
            colour = ax.plot(along, middle, label=name)[0].get_color()
            ax.fill_between(along, low, high, color=colour, alpha=0.2, linewidth=0)
            ax.step(*_kaplan_meier(own), where="post", color=colour, linewidth=0.9, linestyle="--")
        ax.plot([], [], "--", color=DATA_COLOUR, linewidth=0.9, label="Kaplan-Meier")
        text = f", with {100 * level:g}% for the model" if predictor.has_intervals else ""
        label(ax, model.schema.response or "y", f"share beyond{text}")
        ax.set_ylim(0, 1.02)
        legend(ax, title=title)
        return ax


def _curves(draws: Draws, rows: Rows, along: Array) -> Array:
    """As draws by points."""
    is_precise = draws.family.has_precisions
    new = (rows if is_precise else rows.resampled()).sampled(ROWS).as_new(slice(None))
    new = new if is_precise else new._replace(weights=None)
    each = (draws.take([k]).predictive(new, new.noise(), True) for k in range(len(draws)))
    return np.array([1 - np.mean(one.cdf(along[:, None]), axis=1) for one in each])


def _kaplan_meier(rows: Rows) -> tuple[Array, Array]:
    """The steps. Rows that are "at most this" are counted from the top down."""
    weights: Any = rows.weights if rows.censoring is not None else rows.frequencies
    codes, y = filled(rows.censoring, CENSORING[0], len(rows))[rows.mask], rows.y[rows.mask]
    weights, is_left = filled(weights, 1.0, len(rows))[rows.mask], CENSORING[-1] in codes
    if is_left and CENSORING[1] in codes:
        raise UndefinedError("Kaplan and Meier's curve needs censoring on only one side.")
    times, places = np.unique(-y if is_left else y, return_inverse=True)
    at_risk = np.bincount(places, weights)[::-1].cumsum()[::-1]
    beyond = np.cumprod(1 - np.bincount(places, weights * (codes == CENSORING[0])) / at_risk)
    if is_left:
        return -times[::-1], 1 - np.r_[1, beyond[:-1]][::-1]
    return np.r_[times[0], times], np.r_[1, beyond]
