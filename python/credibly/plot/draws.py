"""Plots of a joint distribution: how its chains mixed, and what it says."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import several
from credibly.plot.canvas import DATA_COLOUR, MODEL_COLOUR, Axes, grid, label
from credibly.plot.intervals import USUAL_LINES, draw_intervals

if TYPE_CHECKING:
    from credibly.results.joint import JointPosterior

MAX_TRACE_POINTS = 2000
MAX_PAIR_POINTS = 3000
MAX_LEGEND_CHAINS = 8
RANK_BINS = 20
CURVE_POINTS = 200
# The share of draws that a plot leaves out at each end, so that a heavy tail cannot squash it.
TRIMMED = 0.002


USUAL_PANELS, USUAL_PAIRS = 12, 6


class DrawPlots:
    """The plots of a joint distribution.

    `parameters` is a name, a position or a list of them. By default it is all of them, or as many
    of the first as fit. A plot of several panels takes and returns an array of axes.
    """

    def __init__(self, result: "JointPosterior", warmup: Array | None = None) -> None:
        self._joint, self._warmup = result, warmup

    def _chosen(self, parameters: Any, most: int) -> list[int]:
        result = self._joint
        if parameters is None:
            return result.present[:most]
        if chosen := [result.position(one) for one in several(parameters)]:
            return chosen
        raise InputError("There are no parameters to plot.")

    def trace(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """Each chain's draws in order. Chains that have mixed overlap, with no trend.

        Any warm-up that was kept comes first, on a grey ground.
        """
        result, chosen = self._joint, self._chosen(parameters, USUAL_PANELS)
        steps = result.draws if self._warmup is None else np.hstack([self._warmup, result.draws])
        panels, (chains, count, _) = _panels(len(chosen), ax), steps.shape
        shown = np.arange(0, count, -(-count // MAX_TRACE_POINTS))
        before = count - result.draws.shape[1]
        for panel, index in zip(panels, chosen, strict=True):
            for chain, values in enumerate(steps[:, shown, index]):
                panel.plot(shown - before, values, linewidth=0.6, alpha=0.7, label=f"chain {chain}")
            if before:
                panel.axvspan(-before, 0, color="0.92", zorder=0)
            label(panel, "draw", result.names[index])
        _chain_legend(panels, chains, ax is None)
        return panels

    def rank(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """How each chain's draws rank among all. Chains that have mixed stay near the grey band."""
        result, chosen = self._joint, self._chosen(parameters, USUAL_PANELS)
        panels, (chains, draws, _) = _panels(len(chosen), ax), result.draws.shape
        edges = np.linspace(0, 1, RANK_BINS + 1)
        for panel, index in zip(panels, chosen, strict=True):
            values = result.draws[..., index]
            ordered = np.sort(values, axis=None)
            ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
            # Equal counts would vary by two standard errors, for draws of this effective size.
            worth = np.clip(result.diagnostics.ess_bulk[index] / chains, 1, draws)
            error = 2 * np.sqrt((RANK_BINS - 1) / worth) if result.diagnostics.converged else 0.0
            panel.axhspan(1 - error, 1 + error, color="0.9", linewidth=0)
            panel.axhline(1, color=DATA_COLOUR, linewidth=0.8)
            for chain in range(chains):
                shares = np.histogram(ranks[chain] / (2 * ordered.size), edges, density=True)[0]
                panel.stairs(shares, edges, baseline=None, label=f"chain {chain}")
            panel.set_ylim(0, max(2, panel.get_ylim()[1]))
            label(panel, f"rank of {result.names[index]}", "relative frequency")
        _chain_legend(panels, chains, ax is None)
        return panels

    def density(self, parameters: Any = None, *, level: float = 0.95, ax: Any = None) -> Any:
        """Each parameter's density, with its equal-tailed interval shaded."""
        result, chosen = self._joint, self._chosen(parameters, USUAL_PANELS)
        intervals = [result.marginal(index).interval(level) for index in chosen]
        panels = _panels(len(chosen), ax)
        for panel, index, (low, high) in zip(panels, chosen, intervals, strict=True):
            along, density = _curve(result, index)
            (line,) = panel.plot(along, density)
            inside = np.linspace(max(low, along[0]), min(high, along[-1]), CURVE_POINTS)
            heights = np.interp(inside, along, density)
            panel.fill_between(inside, heights, color=line.get_color(), alpha=0.25, linewidth=0)
            panel.set_ylim(bottom=0, auto=None)
            label(panel, result.names[index], f"density ({100 * level:g}% shaded)")
        return panels

    def pair(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """The draws of each pair of parameters, with their densities on the diagonal."""
        result, chosen = self._joint, self._chosen(parameters, USUAL_PAIRS)
        count, table = len(chosen), result.draws.reshape(-1, len(result.names))
        if ax is not None and np.size(ax) != count * count:
            raise InputError(f"ax must hold {count} by {count} axes, not {np.size(ax)}.")
        panels = grid(count, count, (1.9, 1.7)) if ax is None else np.reshape(ax, (count, count))
        table = table[:: -(-len(table) // MAX_PAIR_POINTS)]
        spans = [_span(result, j) for j in chosen]
        for (row, column), panel in np.ndenumerate(panels):
            across, up = chosen[column], chosen[row]
            if column > row:
                panel.set_axis_off()
                continue
            if column == row:
                panel.plot(*_curve(result, across), color=MODEL_COLOUR)
                panel.set(yticks=[], ylim=(0, None))
            else:
                x, y = table[:, across], table[:, up]
                panel.scatter(x, y, s=3, color=MODEL_COLOUR, alpha=0.25, linewidths=0)
                panel.set_ylim(spans[row])
            panel.set_xlim(spans[column])
            bottom, left = row == count - 1, column == 0 < row
            panel.locator_params(axis="both" if column < row else "x", nbins=3)
            panel.tick_params(labelbottom=bottom, labelleft=left)
            label(panel, result.names[across] if bottom else "", result.names[up] if left else "")
        return panels

    def forest(
        self, parameters: Any = None, *, level: float = 0.95, ax: "Axes | None" = None
    ) -> Axes:
        """Medians and equal-tailed intervals, on one scale."""
        result, chosen = self._joint, self._chosen(parameters, USUAL_LINES)
        marginals = [result.marginal(index) for index in chosen]
        intervals = [np.array([one.interval(share) for one in marginals]) for share in (level, 0.5)]
        medians = np.array([one.quantile(0.5) for one in marginals])
        text = f"median, with 50% and {100 * level:g}% intervals"
        return draw_intervals([result.names[j] for j in chosen], medians, intervals, text, ax)


def _panels(count: int, ax: Any) -> Any:
    """Axes for `count` parameters, in rows of up to three."""
    if ax is not None:
        if np.size(ax) < count:
            raise InputError(
                f"ax must hold {count} axes, one for each parameter, not {np.size(ax)}."
            )
        return np.ravel(ax)[:count]
    columns = 2 if count == 4 else min(count, 3)
    panels = grid(-(-count // columns), columns, (3.6, 2.2)).ravel()
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _chain_legend(panels: Any, chains: int, own_figure: bool) -> None:
    if 1 < chains <= MAX_LEGEND_CHAINS:
        handles = panels[0].get_legend_handles_labels()
        if own_figure:
            panels[0].figure.legend(*handles, loc="outside upper center", ncols=4, frameon=False)
        else:
            panels[0].legend(fontsize="x-small")


def _span(result: "JointPosterior", index: int) -> tuple[float, float]:
    marginal = result.marginal(index)
    low, first, third, high = np.asarray(marginal.quantile([TRIMMED, 0.25, 0.75, 1 - TRIMMED]))
    reach = 8 * (third - first) or high - low or 1.0
    low, high = max(low, first - reach), min(high, third + reach)
    margin = 0.1 * (high - low) or 0.5
    return max(low - margin, marginal.support[0]), min(high + margin, marginal.support[1])


def _curve(result: "JointPosterior", index: int) -> tuple[Array, Array]:
    along = np.linspace(*_span(result, index), CURVE_POINTS)
    return along, np.exp(result.marginal(index).logpdf(along))
