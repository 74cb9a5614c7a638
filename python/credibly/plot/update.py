"""A prior, a likelihood and the posterior that they make."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.plot.canvas import MODEL_COLOUR, Axes, axes, label

if TYPE_CHECKING:
    from credibly.distributions.base import Distribution

POINTS = 300
# A prior or a likelihood widens the axis by at most this many of the posterior's widths.
WIDEST = 6.0
# The axis holds the likelihood down to this share of its peak.
FAINTEST = 0.05


def draw_update(
    prior: "Distribution",
    log_likelihood: Callable[[Any], Any] | None,
    posterior: "Distribution | None",
    name: str,
    ax: "Axes | None",
) -> Axes:
    (low, high), (bottom, top) = (posterior or prior).interval(0.998), prior.support
    width, middles = high - low, (np.arange(POINTS) + 0.5) / POINTS
    first, last = max(low - WIDEST * width, bottom), min(high + WIDEST * width, top)
    marks = [low - width / 2, high + width / 2]
    # A vague prior has nothing to show further out.
    if np.ptp(prior.interval(0.5)) < 2 * width:
        marks += prior.interval(0.99).tolist()
    if log_likelihood is not None:
        wide = first + (last - first) * middles
        logs = log_likelihood(wide)
        marks += wide[logs >= logs.max() + np.log(FAINTEST)].tolist()
    left, right = max(min(marks), first), min(max(marks), last)
    # Midpoints avoid a pole at either end.
    along = np.sort(np.append(left + (right - left) * middles, low + width * middles))
    curves: list[tuple[str, Any, dict[str, Any]]] = [
        ("prior", np.exp(prior.logpdf(along)), {"color": "0.45", "linestyle": "--"})
    ]
    if log_likelihood is not None and posterior is not None:
        logs = log_likelihood(along)
        likelihood = np.exp(logs - logs.max())
        likelihood /= np.trapezoid(likelihood, along)
        dotted = {"color": "C1", "linestyle": ":", "zorder": 3}
        curves.append(("likelihood (scaled)", likelihood, dotted))
        curves.append(("posterior", np.exp(posterior.logpdf(along)), {"color": MODEL_COLOUR}))
    ax = axes(ax)
    for text, density, style in curves:
        ax.plot(along, density, label=text, linewidth=2, **style)
    inner = (along > left + 0.05 * width) & (along < right - 0.05 * width)
    peak = max(density[inner].max() for _, density, _ in curves)
    ax.set(xlim=(left, right), ylim=(0, 1.45 * peak))
    label(ax, name, "density")
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax
