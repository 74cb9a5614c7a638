"""The response against one predictor, with the fitted line and its bands."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.groups import grouped_rows
from credibly.data.rows import CENSORING, NewRows
from credibly.data.variables import read_values, typical_row, varied
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, filled
from credibly.options import fraction
from credibly.plot.axis import Axis
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import MAX_POINTS, MODEL_COLOUR, Axes, axes, dots, legend
from credibly.plot.classes import draw_classes
from credibly.prediction.classes import class_values
from credibly.tables.text import label_text

if TYPE_CHECKING:
    from credibly.results.base import Result

# As many as matplotlib has colours by default.
MAX_GROUPS = 10


class ResponsePlots(RegressionPlots):
    def fit(
        self,
        predictor: str | int = 0,
        *,
        level: float = 0.95,
        span: tuple[float, float] | None = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The data, the fitted line, and bands for the mean and for a new observation.

        Other predictors are held at their means or commonest levels. For a continuous response,
        the points are moved along the fit to match, and any offset is subtracted. With
        several classes, each has a line for its probability.

        Parameters
        ----------
        predictor : str or int
            The column on the horizontal axis, by name or position.
        level : float
            The probability of each band.
        span : (float, float), optional
            Where to draw the line. By default, a little beyond the data.
        """
        result, column, level = self._result, self._column(predictor), fraction("level", level)
        axis, held = Axis.of(result.model.schema, column), _typical(result)
        along = axis_values(result, column, span)
        curves = _curves(result, column, along, [("fit", held)])
        if result.model.family.class_count:
            return draw_classes(axes(ax), result, column, curves[0][1:], level, True)
        x, y, codes = _points(result, column, held)
        ax = axes(ax)
        if len(x):
            shown = "data" if len(x) == result.n_rows else f"{len(x):,} of {result.n_rows:,} rows"
            x, is_exact = axis.placed(x, jitter=True), codes == CENSORING[0]
            dots(ax, x[is_exact], y[is_exact], shown)
            for code, marker, text in (1, "^", "at least this"), (-1, "v", "at most this"):
                if (own := codes == CENSORING[code]).any():
                    dots(ax, x[own], y[own], text, marker).set_color("C1")
        _draw(ax, result, axis, curves, level, observed=True)
        text = response_label(result)
        if result.model.schema.given.width > 1:
            others = f"other predictors at {'typical values' if result.levels else 'their means'}"
            text += f", {others}" if result.model.family.is_additive else f"\n(line: {others})"
        axis.label(ax, text)
        legend(ax)
        return ax

    def effect(
        self,
        predictor: str | int = 0,
        *,
        by: str | int | None = None,
        at: dict[str, Any] | None = None,
        level: float = 0.95,
        span: tuple[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The mean response as one predictor varies, with its bands. It is `fit` without the data.

        Parameters
        ----------
        by : str or int, optional
            A categorical predictor, each of whose levels gets a curve.
        at : dict, optional
            Where to hold other predictors, instead of at their means or commonest levels.
        """
        result, column, level = self._result, self._column(predictor), fraction("level", level)
        by = None if by is None else self._column(by)
        schema, held = result.model.schema, _typical(result)
        if at is not None:
            if not isinstance(at, Mapping) or len(values := read_values(schema, at, "at")) != 1:
                raise InputError(
                    "at must be a dict with one value for each predictor that it names."
                )
            held[[schema.given.names.index(name) for name in at]] = values[0]
        groups = [("fit", held)]
        if by is not None:
            name, _, levels, codes, _ = Axis.of(schema, by)
            if not levels:
                codes = _few_values(result, by)
                levels = tuple(map(label_text, codes))
            if by == column or not 0 < len(levels) <= MAX_GROUPS:
                raise InputError(
                    f"by must be another predictor, of up to {MAX_GROUPS} levels or values. For "
                    f"other curves, draw on the same ax with at={{{name!r}: ...}}."
                )
            groups = list(zip(levels, varied(held, by, np.array(codes)), strict=True))
        elif at:
            groups = [(", ".join(f"{name} = {value}" for name, value in at.items()), held)]
        axis = Axis.of(schema, column)
        curves = _curves(result, column, axis_values(result, column, span), groups)
        if result.model.family.class_count:
            if by is not None:
                raise InputError(
                    "Each class has a curve, so by cannot apply. Choose a level with at=."
                )
            return draw_classes(axes(ax), result, column, curves[0][1:], level, False)
        ax = axes(ax)
        observed, text = by is None and not at, response_label(result)
        _draw(ax, result, axis, curves, level, observed)
        if not observed and result.predictor.has_intervals:
            text += f", with {100 * level:g}% for the mean"
            text += "\n(of a typical level)" if schema.groupings else ""
        axis.label(ax, text)
        legend(ax, title=None if by is None else schema.given.names[by])
        return ax


def _few_values(result: "Result", column: int) -> tuple[float, ...]:
    """The distinct values of a column of numbers, as far as they can be known."""
    schema, statistics = result.model.schema, result.model.statistics
    if result.model.has_rows_in_memory:
        rows = result.model.rows("The plot")
        return tuple(np.unique(rows.as_given[:, column][rows.mask]).tolist())
    if schema.expansion is not None:
        low, high = schema.expansion.ranges[column]
        return (low, high) if (low, high) == (0, 1) else ()
    # Without the rows, a column of 0 and 1 shows in a variance of p (1 - p).
    mean, variance = statistics.means[column], statistics.sums.norms[column] ** 2
    return (0.0, 1.0) if np.isclose(variance / statistics.sums.weight, mean * (1 - mean)) else ()


def _typical(result: "Result") -> Array:
    return typical_row(result.model.schema, result.model.statistics.means[:-1])


def axis_values(result: "Result", column: int, span: Any) -> Array:
    schema, statistics = result.model.schema, result.model.statistics
    predictor = Axis.of(schema, column)
    if span is not None:
        limits = read_values(schema, {predictor.name: span}, "span")
        if predictor.levels or len(limits) != 2:
            raise InputError(f"span must be two numbers or dates, not {span!r}.")
        return predictor.along(*limits[:, 0])
    ends = [] if schema.expansion is None else list(schema.expansion.ranges[column])
    for rows in result.model.batches("the plot"):
        if len(values := rows.as_given[:, column][rows.mask]):
            ends += [float(values.min()), float(values.max())]
    ends = ends or list(statistics.means[column] + np.array([-2, 2]) * statistics.sds[column])
    # A formula's functions may not exist beyond the data.
    margin = 0.0 if schema.formula and schema.expansion else 0.05 * float(np.ptp(ends)) or 0.5
    along = predictor.along(min(ends) - margin, max(ends) + margin)
    if margin or predictor.levels or np.ptp(ends) > len(along):
        return along
    # A term such as I(k == 10) shows only at a whole number.
    return np.union1d(along, np.arange(np.ceil(min(ends)), max(ends)))


def _curves(
    result: "Result", column: int, along: Array, groups: list[tuple[str, Array]]
) -> list[tuple[str, Array, NewRows]]:
    """For each group that has any: its name, where the data fix the model, and the rows there."""
    schema, curves = result.model.schema, []
    least = 1 if Axis.of(schema, column).levels else len(along)
    for name, held in groups:
        given = varied(held, column, along)
        x = schema.expand(given)
        unfixed = result.predictor.unfixed
        fixed = np.ones(len(x), dtype=bool) if unfixed is None else ~unfixed.broken_by(x)
        if fixed.sum() >= least:
            rows = NewRows(x, grouped=grouped_rows(schema, given, None))
            curves.append((name, along[fixed], rows.take(fixed)))
    if not curves:
        raise InputError(
            f"{schema.given.names[column]!r} cannot vary while the other columns stay fixed, "
            "because it is constant or depends on them. Plot another predictor."
        )
    return curves


def _draw(
    ax: Axes,
    result: "Result",
    predictor: Axis,
    curves: list[tuple[str, Array, NewRows]],
    level: float,
    observed: bool,
) -> None:
    """With `observed`, there is one curve, and it also has a band for a new observation."""
    weight = result.model.statistics.mean_weight if result.model.family.has_precisions else 1.0
    for index, (name, along, rows) in enumerate(curves):
        x = predictor.dodged(along, index, len(curves))
        typical = rows._replace(grouped=None)
        y, form = result.predictor.expected(typical), "o" if predictor.levels else "-"
        colour = MODEL_COLOUR if observed else None
        (line,) = ax.plot(x, y, form, label=name, zorder=4, markerfacecolor="white", color=colour)
        for noise, text, alpha in _bands(result) if observed else [(False, "", 0.2)]:
            multiple = np.full(len(x), weight**-0.5 if noise else 0.0)
            # A penalised fit has no bands, and a loss has none for an observation.
            with suppress(UndefinedError):
                found = result.predictor.marginals(rows if noise else typical, multiple, noise)
                ends = found.interval(level).T
                style: dict[str, Any] = {"color": line.get_color()}
                style |= {"label": f"{100 * level:g}% for {text}"} if text else {}
                if predictor.levels:
                    ax.vlines(x, *ends, linewidth=1.2 if noise else 3.5, zorder=3, **style)
                else:
                    ax.fill_between(x, *ends, alpha=alpha, linewidth=0, **style)


def _bands(result: "Result") -> list[tuple[bool, str, float]]:
    family, schema = result.model.family, result.model.schema
    bands = [(False, "the mean of a typical level" if schema.groupings else "the mean", 0.4)]
    # Proportions and rates have no one noise: it depends on their trials or their exposure.
    if family.is_additive or not (family.support.has_trials or schema.has_offset):
        average = " of average weight" if schema.weighted and family.has_precisions else ""
        average += " in an unseen level" if schema.groupings else ""
        bands.append((True, f"a new observation{average}", 0.15))
    return bands


def response_label(result: "Result") -> str:
    schema, family = result.model.schema, result.model.family
    text = schema.response or "y"
    if family.is_additive:
        return f"{text} less its offset" if schema.has_offset else text
    if family.is_multiplicative:
        return f"{text} per unit of exposure" if schema.has_offset else text
    if family.class_count:
        return f"{text}, as a number"
    if not family.support.has_trials:
        return text
    return f"{text} per trial" if schema.classes is None else f"P({text} = {schema.classes[1]})"


def _points(result: "Result", column: int, held: Array) -> tuple[Array, Array, Array]:
    """A sample of the rows, on the scale of the line, with their censoring."""
    share = min(MAX_POINTS / result.n_rows, 1.0)
    xs, ys, codes = [np.empty(0)], [np.empty(0)], [np.empty(0)]
    for rows in result.model.batches("the plot"):
        picked = rows.sample(max(round(share * rows.total), 1))
        xs.append(rows.as_given[:, column][picked])
        along = NewRows(result.model.schema.expand(varied(held, column, xs[-1])))
        own = rows.as_new(picked)._replace(grouped=None)
        ys.append(as_plotted(result, rows.y[picked], own, along))
        codes.append(filled(own.censoring, CENSORING[0], len(picked)))
    return np.concatenate(xs), np.concatenate(ys), np.concatenate(codes)


def as_numbers(result: "Result", values: Array) -> Array:
    """Responses or their means, with any classes as the numbers that stand for them."""
    if not result.model.family.class_count:
        return values
    numbers = class_values(result.classes)
    return np.asarray(values @ numbers if values.ndim > 1 else numbers[values.astype(np.intp)])


def as_plotted(result: "Result", y: Array, rows: NewRows, along: NewRows) -> Array:
    """The responses of some rows, on the scale of the line. A continuous one moves `along` it."""
    family = result.model.family
    if family.is_additive:
        return y - result.predictor.linear(rows) + result.predictor.linear(along)
    if family.is_multiplicative and rows.offset is not None:
        return np.asarray(y / np.exp(rows.offset))
    return as_numbers(result, y) if rows.trials is None else y / rows.trials
