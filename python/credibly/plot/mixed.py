"""The plots of a result with group effects."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.groups import grouped_rows
from credibly.data.rows import MAX_REPEATED_ROWS, NewRows
from credibly.data.variables import typical_row, varied
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, filled
from credibly.options import position, several
from credibly.plot.axis import Axis
from credibly.plot.canvas import (
    DATA_COLOUR,
    GUIDE_COLOUR,
    MAX_POINTS,
    MODEL_COLOUR,
    Axes,
    axes,
    dots,
    label,
    legend,
)
from credibly.plot.caterpillar import MAX_LINES, spread_ranks
from credibly.plot.plots import FitPlots, Plots, PosteriorPlots
from credibly.plot.response import MAX_GROUPS, as_numbers, as_plotted, axis_values, response_label
from credibly.prediction.influence import Influence
from credibly.tables.kinds import unseen
from credibly.tables.text import label_text

if TYPE_CHECKING:
    from credibly.results.mixed import MixedFit
    from credibly.results.multilevel import MultilevelPosterior

MAX_CURVES = 100


class GroupPlots(Plots):
    """`fit` and `effect` draw the line of a typical level, whose effects are zero. Their band for
    a new observation is that of an unseen level."""

    _result: "MixedFit | MultilevelPosterior"

    @property
    def _influence(self) -> Influence:
        predictor, rows = self._result.predictor, self._result.model.rows("The plot")
        return Influence(predictor, predictor.with_effects(rows).repeated(MAX_REPEATED_ROWS))

    def leverage(self, *, ax: "Axes | None" = None) -> Axes:
        """A model with group effects has no such plot."""
        raise UndefinedError("There is no plot of leverage beside group effects.")

    def groups(
        self,
        predictor: str | int = 0,
        *,
        group: str | int = 0,
        levels: Any = None,
        span: tuple[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> Axes:
        """The fitted lines of a group's `levels`, with their rows and a typical level's line.

        By default it draws all the levels, or 100 that span their effects. Up to ten have colours.
        Other predictors are at typical values, and other groups' effects at zero. For a continuous
        response, the points are moved to match.
        """
        result, column = self._result, self._column(predictor)
        schema, index = result.model.schema, position(group, tuple(result.groups), "group")
        found, axis = [*result.groups.values()][index], Axis.of(schema, column)
        chosen = self._levels(index, levels)
        along = axis_values(result, column, span)
        x, is_few = axis.placed(along), len(chosen) <= MAX_GROUPS
        codes = np.repeat([*chosen, -1], len(along))
        rows = self._held(column, np.tile(along, len(chosen) + 1), index, codes)
        means = result.predictor.mean(result.predictor.linear(rows))
        means = result.predictor.where_fixed(rows.x, means, result.predictor.mean)
        *curves, typical = as_numbers(result, means).reshape(-1, len(along))
        ax, (values, y, owners) = axes(ax), self._points(column, index, chosen)
        places = axis.placed(values, jitter=True)
        if is_few:
            for code, curve in zip(chosen, curves, strict=True):
                (line,) = ax.plot(x, curve, label=found.levels[code], zorder=3)
                own = owners == code
                dots(ax, places[own], y[own], "_nolegend_").set_color(line.get_color())
        else:
            text = (
                "each level"
                if len(chosen) == len(found.levels)
                else f"{len(chosen)} of {len(found.levels):,} levels"
            )
            lines = ax.plot(
                x, np.transpose(curves), color=MODEL_COLOUR, alpha=0.5, lw=0.8, zorder=3
            )
            lines[0].set_label(text)
            dots(ax, places, y, "their rows" if len(y) else "_nolegend_")
        ax.plot(x, typical, "k--", linewidth=1.8, label="a typical level", zorder=4)
        others = "\n(other predictors at typical values)" if schema.given.width > 1 else ""
        others += "\n(other groups' effects at zero)" if schema.groupings[1:] else ""
        axis.label(ax, response_label(result) + others)
        legend(ax, title=found.name)
        return ax

    def shrinkage(self, group: str | int = 0, *, ax: "Axes | None" = None) -> Axes:
        """Each level's own mean response, and where the model pulls it, in order of their rows.

        Both are less what the model expects of the level's rows if its effects are zero. Of more
        than 300 levels, 300 that span their sizes are shown.
        """
        result, rows = self._result, self._result.model.rows("The plot")
        if rows.censoring is not None:
            raise UndefinedError(
                "Censored rows have no mean of their own. Use groups[name].effects."
            )
        index, mask = position(group, tuple(result.groups), "group"), rows.mask
        own: Any = rows.as_new(mask)
        absent = (one._replace(is_new=k == index) for k, one in enumerate(own.grouped))
        codes, trials = own.grouped[index].codes, filled(own.trials, 1.0, len(own.x))
        weights = filled(rows.weights, 1.0, len(rows))[mask]
        pooled, fitted = (
            trials * as_numbers(result, result.predictor.mean(result.predictor.linear(one)))
            for one in (own._replace(grouped=tuple(absent)), own)
        )
        totals = np.bincount(codes, weights * trials)
        raw, shrunk = (
            np.bincount(codes, weights * (y - pooled)) / totals
            for y in (as_numbers(result, rows.y[mask]), fitted)
        )
        sizes = np.bincount(codes, filled(rows.frequencies, 1.0, len(rows))[mask])
        order = np.lexsort((raw, sizes))[spread_ranks(len(sizes), MAX_LINES)]
        ax, x, size = axes(ax), np.arange(len(order)), 5 if len(order) <= MAX_CURVES else 3
        ax.axhline(0, color=GUIDE_COLOUR, linewidth=0.8)
        ax.vlines(x, raw[order], shrunk[order], color=GUIDE_COLOUR, linewidth=0.8)
        ax.plot(x, raw[order], "o", color=DATA_COLOUR, mfc="white", ms=size, label="its own rows")
        ax.plot(x, shrunk[order], "o", color=MODEL_COLOUR, ms=size, label="partially pooled")
        ticks = spread_ranks(len(x), 8)
        ticks = ticks[np.unique(sizes[order[ticks]], return_index=True)[1]]
        ax.set_xticks(ticks, [f"{one:,.0f}" for one in sizes[order[ticks]]])
        text = result.response or "y"
        text += " per trial" if result.model.schema.has_trials else ""
        name = [*result.groups][index]
        label(
            ax, f"levels of {name}, by their number of rows", f"mean {text}, less a typical level's"
        )
        legend(ax)
        return ax

    def _levels(self, index: int, levels: Any) -> list[int]:
        predictor = self._result.predictor
        if levels is None:
            order = np.argsort(predictor.effects[index][:, 0], kind="stable")
            return sorted(order[spread_ranks(len(order), MAX_CURVES)].tolist())
        texts, positions = list(map(label_text, several(levels))), predictor.groups.positions[index]
        if absent := [text for text in texts if text not in positions]:
            raise unseen(absent[0], predictor.groups.levels[index], "One of levels")
        if not 0 < len(texts) <= MAX_CURVES:
            raise InputError(f"levels must list from 1 to {MAX_CURVES} of the group's levels.")
        return [positions[text] for text in texts]

    def _held(self, column: int, values: Array, index: int, codes: Any) -> NewRows:
        """Rows that are typical but for one predictor, and for their levels of one group."""
        model = self._result.model
        given = varied(typical_row(model.schema, model.statistics.means[:-1]), column, values)
        grouped = list(grouped_rows(model.schema, given, None) or ())
        levels = self._result.predictor.groups.levels[index]
        grouped[index] = grouped[index]._replace(levels=levels, codes=codes.astype(np.int32))
        return NewRows(model.schema.expand(given), grouped=tuple(grouped))

    def _points(self, column: int, index: int, chosen: list[int]) -> tuple[Array, Array, Any]:
        """A sample of the chosen levels' rows, on the scale of the lines, with their levels."""
        result = self._result
        if not result.model.has_rows_in_memory:
            return np.empty(0), np.empty(0), np.empty(0)
        rows: Any = result.model.rows("The plot")
        codes = rows.grouped[index].codes
        picked = rows.leaving_out(~np.isin(codes, chosen)).sample(MAX_POINTS)
        x, codes = rows.as_given[:, column][picked], codes[picked]
        held = self._held(column, x, index, codes)
        return x, as_plotted(result, rows.y[picked], rows.as_new(picked), held), codes


class MixedPlots(GroupPlots, FitPlots):
    """The plots of a fit with group effects."""

    _result: "MixedFit"


class MultilevelPlots(GroupPlots, PosteriorPlots):
    """The plots of a posterior with group effects. Levels are drawn at their mean effects."""
