"""Plots of how a solver reached its estimate."""

from typing import TYPE_CHECKING

import numpy as np

from credibly import _core
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.plot.canvas import axes, label, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.fit import Fit

GRID_POINTS = 41
CONTOURS = 12
# Longer runs are drawn as lines without a mark for each step.
MAX_MARKED_STEPS = 60


def draw_history(fit: "Fit", ax: "Axes | None", name: str | None) -> "Axes":
    history, ax = fit.history, axes(ax)
    ax.plot(history, marker="." if len(history) <= MAX_MARKED_STEPS else None, label=name)
    lowest = min(np.min(line.get_ydata()) for line in ax.lines)
    highest = max(np.max(line.get_ydata()) for line in ax.lines)
    ax.set_yscale("log" if 0 < 30 * lowest < highest else "linear")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    label(ax, "epoch" if fit._estimate and fit._estimate.by_descent else "step", "cost")
    return _with_legend(ax, name)


def draw_path(
    fit: "Fit", pair: tuple[int, int], ax: "Axes | None", name: str | None, contours: bool
) -> "Axes":
    if pair[0] == pair[1]:
        raise InputError("The path needs two different parameters.")
    path, ax = fit.path[:, pair], axes(ax)
    if contours:
        low, high = path.min(axis=0), path.max(axis=0)
        margin = 0.3 * np.where(high > low, high - low, np.abs(high) + 1)
        grid = np.meshgrid(*np.linspace(low - margin, high + margin, GRID_POINTS).T)
        costs = _costs(fit, pair, np.column_stack([side.ravel() for side in grid])).reshape(
            grid[0].shape
        )
        finite = costs[np.isfinite(costs)]
        # Squared spacing draws the contours of a bowl evenly.
        levels = np.unique(
            finite.min()
            + (np.quantile(finite, 0.9) - finite.min()) * np.linspace(0.04, 1, CONTOURS) ** 2
        )
        ax.contour(*grid, np.ma.masked_invalid(costs), levels=levels, colors="0.75", linewidths=0.8)
    (line,) = ax.plot(
        *path.T, marker="." if len(path) <= MAX_MARKED_STEPS else None, linewidth=1.2, label=name
    )
    ax.plot(*path[0], marker="o", color=line.get_color(), fillstyle="none")
    ax.plot(*path[-1], marker="*", markersize=11, color=line.get_color())
    label(ax, *(fit.names[index] for index in pair))
    return _with_legend(ax, name)


def _costs(fit: "Fit", pair: tuple[int, int], points: Array) -> Array:
    """The cost with the other coefficients, and the level at the predictors' means, as fitted."""
    estimate = fit._estimate
    assert estimate is not None
    problem, first = estimate.problem, int(not fit._has_intercept)
    values = np.tile(estimate.values, (len(points), 1))
    values[:, np.add(pair, first)] = points
    if fit._has_intercept and 0 in pair:
        values[:, 0] += values[:, 1 : 1 + problem.width] @ problem.origin - problem.centre
    rows = None if problem.kind[0] == "gaussian" else fit._all_rows("the cost's contours")
    return problem.costs(_core.cost(problem, rows, values, fit._execution))


def _with_legend(ax: "Axes", name: str | None) -> "Axes":
    if name is not None:
        legend(ax)
    return ax
