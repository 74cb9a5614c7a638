"""Plots of how a solver reached its estimate."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import position
from credibly.plot import canvas
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import Axes, axes, legend

if TYPE_CHECKING:
    from credibly.results.fit import Fit

GRID_POINTS = 41
CONTOURS = 12
# Longer runs are drawn as lines without a mark for each step.
MAX_MARKED_STEPS = 60


class DescentPlots(RegressionPlots):
    _result: "Fit"

    def __init__(self, result: "Fit", costs: Callable[[Array], Array]) -> None:
        self._result, self._costs = result, costs

    def history(self, *, label: str | None = None, ax: "Axes | None" = None) -> Axes:
        """The cost after each epoch or step."""
        fit = self._result
        history, ax = fit.history, axes(ax)
        ax.plot(history, marker="." if len(history) <= MAX_MARKED_STEPS else None, label=label)
        lowest = min(np.min(line.get_ydata()) for line in ax.lines)
        highest = max(np.max(line.get_ydata()) for line in ax.lines)
        ax.set_yscale("log" if 0 < 30 * lowest < highest else "linear")
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        canvas.label(ax, "epoch" if fit.search and fit.search.by_descent else "step", "cost")
        return _with_legend(ax, label)

    def path(
        self,
        x: str | int | None = None,
        y: str | int | None = None,
        *,
        contours: bool = True,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The path of gradient descent through two parameters, on the contours of the cost.

        By default they are the last two. For the contours, the other coefficients keep their
        final values. It needs `GradientDescent(keep_path=True)`.
        """
        fit, names = self._result, self._result.names
        first = position(max(len(names) - 2, 0) if x is None else x, names, "parameter")
        second = position(len(names) - 1 if y is None else y, names, "parameter")
        pair = first, second
        if first == second:
            raise InputError("The path needs two different parameters.")
        path, ax = fit.path[:, pair], axes(ax)
        if contours:
            low, high = path.min(axis=0), path.max(axis=0)
            margin = 0.3 * np.where(high > low, high - low, np.abs(high) + 1)
            grid = np.meshgrid(*np.linspace(low - margin, high + margin, GRID_POINTS).T)
            points = _moved(fit, pair, np.reshape(grid, (2, -1)).T)
            costs = np.ma.masked_invalid(self._costs(points).reshape(grid[0].shape))
            least, most = np.quantile(costs.compressed(), [0, 0.9])
            # Squared spacing draws the contours of a bowl evenly.
            levels = np.unique(least + (most - least) * np.linspace(0.04, 1, CONTOURS) ** 2)
            ax.contour(*grid, costs, levels=levels, colors="0.75", linewidths=0.8)
        marker = "." if len(path) <= MAX_MARKED_STEPS else None
        (line,) = ax.plot(*path.T, marker=marker, linewidth=1.2, label=label)
        ax.plot(*path[0], marker="o", color=line.get_color(), fillstyle="none")
        ax.plot(*path[-1], marker="*", markersize=11, color=line.get_color())
        canvas.label(ax, *(fit.names[index] for index in pair))
        return _with_legend(ax, label)


def _moved(fit: "Fit", pair: tuple[int, int], points: Array) -> Array:
    """`params` with the other coefficients, and the level at the predictors' means, as fitted."""
    params = np.tile(fit.path[-1], (len(points), 1))
    params[:, pair] = points
    if fit.model.intercept and 0 not in pair:
        params[:, 0] -= (params - fit.path[-1])[:, 1:] @ fit.model.statistics.means[:-1]
    return params


def _with_legend(ax: Axes, name: str | None) -> Axes:
    if name is not None:
        legend(ax)
    return ax
