"""The response against one predictor, with the fitted line and its bands."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.distributions.base import read_parameter
from credibly.errors import InputError, UndefinedError
from credibly.families.links import IDENTITY, LOG
from credibly.inputs.options import tail_probability
from credibly.numeric import Array
from credibly.plot.canvas import DATA_COLOUR, MODEL_COLOUR, axes, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.base import Result

MOST_POINTS = 5000
GRID_POINTS = 200


def draw_response(
    result: "Result", column: int, level: float, span: Any, ax: "Axes | None"
) -> "Axes":
    schema, statistics, means = result._schema.given, result._statistics, _means(result)
    tail_probability(level)
    x, y, seen = _points(result, column)
    if span is None:
        low, high = seen or means[column] + np.array([-2, 2]) * statistics.sds[column]
        margin = 0.05 * (high - low) or 0.5
        span = low - margin, high + margin
    limits = read_parameter(span, "span", positive=False)
    if np.shape(limits) != (2,):
        raise InputError(f"span must be two numbers, not {span!r}.")
    along = np.linspace(limits[0], limits[1], GRID_POINTS)
    grid = np.tile(means, (GRID_POINTS, 1))
    grid[:, column] = along
    if result._aliasing is not None and result._aliasing.broken_by(result.design(grid)).any():
        raise InputError(
            f"{schema.names[column]!r} cannot vary while the other columns stay fixed, because "
            "it is constant or depends on them. Plot another predictor."
        )
    offset = 0.0 if schema.has_offset else None

    ax = axes(ax)
    if len(x):
        shown = "data" if len(x) == result.n_rows else f"{len(x):,} of {result.n_rows:,} rows"
        size, alpha = (16, 0.8) if len(x) < 500 else (5, 0.3)
        ax.scatter(
            x, y, s=size, color=DATA_COLOUR, alpha=alpha, linewidths=0, label=shown, zorder=2
        )
    ax.plot(along, result.predict(grid, offset=offset), color=MODEL_COLOUR, label="fit", zorder=3)
    for noise, text, alpha in _bands(result):
        weight = statistics._mean_weight if result.family == "gaussian" else None
        # A penalised fit has no bands, and a loss has none for an observation.
        with suppress(UndefinedError):
            ends = result.predictive(grid, noise, offset=offset, weights=weight).interval(level)
            text = f"{100 * level:g}% for {text}"
            ax.fill_between(
                along, *ends.T, color=MODEL_COLOUR, alpha=alpha, linewidth=0, label=text
            )
    label(ax, schema.names[column], _response_label(result))
    ax.legend(loc="best")
    return ax


def _means(result: "Result") -> Array:
    expansion = result._schema.expansion
    return result._statistics.means[:-1] if expansion is None else np.array(expansion.means)


def _bands(result: "Result") -> list[tuple[bool, str, float]]:
    bands = [(False, "the mean", 0.4)]
    link, schema = result._family.link, result._schema
    # Proportions and rates have no one noise: it depends on their trials or their exposure.
    if link == IDENTITY or (link == LOG and not schema.has_offset):
        average = " of average weight" * (schema.weighted and result.family == "gaussian")
        bands.append((True, f"a new observation{average}", 0.15))
    return bands


def _response_label(result: "Result") -> str:
    schema, link = result._schema.given, result._family.link
    text = schema.response or "y"
    if link == IDENTITY:
        return (
            text
            + " less its offset" * schema.has_offset
            + ", other predictors at their means" * (schema.width > 1)
        )
    if link == LOG:
        text += " per unit of exposure" * schema.has_offset
    else:
        text = f"{text} per trial" if schema.classes is None else f"P({text} = {schema.classes[1]})"
    return text + "\n(line: other predictors at their means)" * (schema.width > 1)


def _points(result: "Result", column: int) -> tuple[Array, Array, tuple[float, float] | None]:
    """A sample of the rows, on the scale of the line, and the column's range."""
    link = result._family.link
    share = min(MOST_POINTS / result.n_rows, 1.0)
    generator = np.random.default_rng(0)
    xs, ys, ends = [np.empty(0)], [np.empty(0)], []
    for kept in result._kept:
        rows = kept.get("the plot")
        counted, given = np.flatnonzero(rows.counts), rows.x if rows.given is None else rows.given
        if len(counted):
            ends += [float(end(given[counted, column])) for end in (np.min, np.max)]
        picked = np.sort(generator.choice(counted, round(share * len(counted)), replace=False))
        y = rows.y[picked] / (1.0 if rows.trials is None else rows.trials[picked])
        if link == IDENTITY:
            held = np.tile(_means(result), (len(picked), 1))
            held[:, column] = given[picked, column]
            y = (
                rows.net_response(picked)
                - (rows.x[picked] - result.design(held)) @ result._line[1:, 0]
            )
        elif link == LOG and rows.offset is not None:
            y = y / np.exp(rows.offset[picked])
        xs.append(given[picked, column])
        ys.append(y)
    return np.concatenate(xs), np.concatenate(ys), (min(ends), max(ends)) if ends else None
