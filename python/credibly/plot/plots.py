"""The plots of a regression."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.distributions.base import read_parameter
from credibly.errors import InputError
from credibly.inputs.options import tail_probability, whole_number
from credibly.numeric import Array
from credibly.plot.canvas import DATA_COLOUR, MODEL_COLOUR, axes, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.base import Result

MOST_POINTS = 5000
GRID_POINTS = 200


class Plots:
    """Each plot draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, result: "Result") -> None:
        self._result = result

    def fit(
        self,
        predictor: str | int = 0,
        *,
        level: float = 0.95,
        span: tuple[float, float] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The data, the fitted line, and bands for the mean and for a new observation.

        Other predictors are held at their means, and the points are moved along the fit to
        match. Any offset is subtracted.

        Parameters
        ----------
        predictor : str or int
            The column on the horizontal axis, by name or position.
        level : float
            The probability of each band.
        span : (float, float), optional
            Where to draw the line. By default, a little beyond the data.
        """
        result, column = self._result, self._column(predictor)
        schema, statistics = result._schema, result._statistics
        tail_probability(level)
        x, y, seen = self._points(column)
        if span is None:
            centre, sd = statistics.means[column], statistics.sds[column]
            low, high = seen or (centre - 2 * sd, centre + 2 * sd)
            margin = 0.05 * (high - low) or 0.5
            span = low - margin, high + margin
        limits = read_parameter(span, "span", positive=False)
        if np.shape(limits) != (2,):
            raise InputError(f"span must be two numbers, not {span!r}.")
        along = np.linspace(limits[0], limits[1], GRID_POINTS)
        grid = np.tile(statistics.means[:-1], (GRID_POINTS, 1))
        grid[:, column] = along
        offset = 0.0 if schema.has_offset else None
        weight = statistics._sums.weight / statistics.n_rows
        observation = "a new observation" + " of average weight" * schema.weighted
        bands = [
            (
                result.predictive(grid, noise, offset=offset, weights=weight).interval(level),
                text,
                alpha,
            )
            for noise, text, alpha in ((True, observation, 0.15), (False, "the mean", 0.4))
        ]
        if np.isinf(bands[0][0]).any():
            raise InputError(
                f"{schema.names[column]!r} cannot vary while the other columns stay fixed, because "
                "it is constant or depends on them. Plot another predictor."
            )

        ax = axes(ax)
        if len(x):
            shown = "data" if len(x) == result.n_rows else f"{len(x):,} of {result.n_rows:,} rows"
            size, alpha = (16, 0.8) if len(x) < 500 else (5, 0.3)
            ax.scatter(
                x, y, s=size, color=DATA_COLOUR, alpha=alpha, linewidths=0, label=shown, zorder=2
            )
        ax.plot(
            along, result.predict(grid, offset=offset), color=MODEL_COLOUR, label="fit", zorder=3
        )
        for ends, text, alpha in reversed(bands):
            text = f"{100 * level:g}% for {text}"
            ax.fill_between(
                along, *ends.T, color=MODEL_COLOUR, alpha=alpha, linewidth=0, label=text
            )
        response = (schema.response or "y") + " less its offset" * schema.has_offset
        label(
            ax,
            schema.names[column],
            response + ", other predictors at their means" * (schema.width > 1),
        )
        ax.legend(loc="upper left" if result.coef[column] >= 0 else "upper right")
        return ax

    def _column(self, predictor: str | int) -> int:
        names = self._result._schema.names
        if not names:
            raise InputError("The model has no predictor to plot against.")
        if not isinstance(predictor, str):
            return whole_number("predictor", predictor, least=0, most=len(names) - 1)
        if predictor not in names:
            raise InputError(f"There is no predictor {predictor!r}. They are {names!r:.300}.")
        return names.index(predictor)

    def _points(self, column: int) -> tuple[Array, Array, tuple[float, float] | None]:
        """A sample of the rows with the other predictors at their means, and the column's range."""
        result = self._result
        others = np.where(np.arange(len(result.coef)) == column, 0.0, result.coef)
        share = min(MOST_POINTS / result.n_rows, 1.0)
        generator = np.random.default_rng(0)
        xs, ys, ends = [np.empty(0)], [np.empty(0)], []
        for kept in result._kept:
            rows = kept.get("the plot")
            counted = np.flatnonzero(rows.counts)
            if len(counted):
                ends += [float(end(rows.x[counted, column])) for end in (np.min, np.max)]
            picked = np.sort(generator.choice(counted, round(share * len(counted)), replace=False))
            y = rows.y[picked] - (rows.x[picked] - result._statistics.means[:-1]) @ others
            xs.append(rows.x[picked, column])
            ys.append(y if rows.offset is None else y - rows.offset[picked])
        return np.concatenate(xs), np.concatenate(ys), (min(ends), max(ends)) if ends else None
