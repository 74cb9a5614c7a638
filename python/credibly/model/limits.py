"""Levels whose rows are all of one class, or all zero, so that their estimates are infinite.

At the likelihood's supremum such rows are fitted exactly, and have no say in the other parameters.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import Summarised, regress, summarise
from credibly.data.updating import with_columns_of
from credibly.errors import counted, listed
from credibly.execution import Execution
from credibly.formula.codings import Dummies
from credibly.formula.expansion import Factor
from credibly.formula.expression import by_name
from credibly.model.design import Aliasing
from credibly.model.model import Model
from credibly.numeric import Array, filled, norm

# Columns that move the linear predictor by less than this share of the most are not involved.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Limits:
    """The directions in which the estimate runs to infinity."""

    directions: Array
    """An intercept and coefficients in each row. The first that moves a row's fit decides it."""
    levels: tuple[str, ...]
    count: int
    """How many rows were set aside."""
    aliasing: Aliasing | None
    """Of all the rows."""

    @property
    def signs(self) -> Array:
        """For the intercept and each coefficient: the sign of its infinity, or zero."""
        return _first_sign(self.directions)

    def unfixed(self, rest: Aliasing | None, intercept: bool) -> NDArray[np.bool_]:
        """For the intercept and each coefficient: whether only the rows set aside could fix it.
        `rest` is the aliasing of the other rows."""
        unfixed = np.zeros(self.directions.shape[1], dtype=bool)
        earlier = () if self.aliasing is None else self.aliasing.columns
        if rest is not None:
            ties = rest.combinations[~np.isin(rest.columns, earlier)]
            sizes = np.hypot(rest.centre, rest.spread)
            moves = np.column_stack([intercept * (ties @ rest.centre), ties * sizes])
            unfixed = np.any(np.abs(moves) > NEGLIGIBLE * norm(moves)[:, None], axis=0)
            unfixed[[1 + column for column in rest.columns]] = False
        return unfixed

    def at(self, x: Array) -> Array:
        """For each row, the sign of its infinite linear predictor, or zero."""
        lines = np.stack([self.directions, np.zeros_like(self.directions)], axis=-1)
        moves = [_core.evaluate_linear(line, x, None, None, Execution()) for line in lines]
        return _first_sign(np.round(moves))

    @property
    def description(self) -> str:
        named = listed(self.levels, "; ")
        return (
            f"Set aside: {counted(self.count, 'row')} of {named}. The response never varies there, "
            "so the estimate for such a level is infinite, and no contrast with it is finite."
        )


def infinite_at(signs: Array, values: Array) -> Array:
    return np.where(signs == 0, values, np.copysign(np.inf, signs))


def _first_sign(values: Array) -> Array:
    first = np.argmax(values != 0, axis=0)
    return np.asarray(np.sign(values[first, np.arange(values.shape[1])]))


class _Cells(NamedTuple):
    """The levels of one factor, or the combinations of several that a term crosses."""

    factors: tuple[Factor, ...]
    codings: tuple[Dummies, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(coding.levels) for coding in self.codings)

    def of_rows(self, rows: Rows) -> NDArray[np.intp]:
        """Each row's cell. A row that does not count may have any."""
        given = by_name(rows.as_given, rows.schema.given.names, rows.schema.input_kinds)
        positions = [
            coding.positions(factor.value(given, rows.mask))
            for factor, coding in zip(self.factors, self.codings, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(positions, self.shape, mode="clip"))

    def name(self, cell: int) -> str:
        parts = zip(self.factors, self.codings, np.unravel_index(cell, self.shape), strict=True)
        return ", ".join(
            f"{factor.value.tree.column or factor.value.text} = {coding.levels[int(k)]!r:.60}"
            for factor, coding, k in parts
        )


def _every_cells(schema: Schema) -> list[_Cells]:
    found = []
    for term in () if schema.expansion is None else schema.expansion.terms:
        codings = tuple(one.coding for one in term.factors if isinstance(one.coding, Dummies))
        if codings and len(codings) == len(term.factors):
            found.append(_Cells(term.factors, codings))
    return found


def with_finite_baselines(model: Model, rows: RowSet) -> Summarised | None:
    """The rows coded afresh, if some factor's first level would be set aside.

    Every contrast with that level is infinite, so the first that stays becomes the baseline.
    """
    schema, expansion = model.schema, model.schema.expansion
    for term in () if expansion is None else expansion.terms:
        (value, coding), *others = term.factors
        chosen = term.name.startswith("C(") and term.name != f"C({value.text})"
        if others or chosen or not isinstance(coding, Dummies) or coding.baseline != 0:
            continue
        signs = _signs(_Cells(term.factors, (coding,)), rows, model)
        if signs[0] and not signs.all():
            assert expansion is not None
            expansion = expansion.with_baseline(term, int(np.argmax(signs == 0)))
    if expansion is None or expansion is schema.expansion:
        return None
    schema = schema.expanded(expansion)
    recoded: Any = rows.mapped(partial(with_columns_of, schema=schema))
    return summarise(replace(recoded, schema=schema), model.intercept, model.execution)


def set_aside(model: Model, rows: RowSet) -> tuple[Summarised, Limits] | None:
    """The other rows, if some levels separate and some rows remain."""
    every, execution = _every_cells(model.schema), model.execution
    rest, directions, names = rows, list[Array](), list[str]()
    # Without one level's rows, those of another may be all of one class in turn.
    while every:
        for cells in every:
            if (signs := _signs(cells, rest, model)).any():
                break
        else:
            break
        indicator = summarise(
            rows.mapped(partial(_as_response, cells, signs)), model.intercept, execution
        )
        directions.append(_direction(indicator, model))
        names += map(cells.name, np.flatnonzero(signs).tolist())
        rest = rest.mapped(partial(_without, cells, signs))
    if not directions:
        return None
    data = summarise(rest, model.intercept, execution)
    count = model.statistics.n_rows - data.statistics.n_rows
    limits = Limits(np.array(directions), tuple(names), count, model.aliasing)
    return (data, limits) if data.statistics.n_rows else None


def _signs(cells: _Cells, rows: RowSet, model: Model) -> Array:
    """For each cell, the sign of its infinite linear predictor, or zero."""
    successes, failures = rows.reduce(partial(_tally, cells))
    signs = 1.0 * ((successes > 0) & (failures == 0) & model.family.support.has_trials)
    return np.asarray(signs - ((successes == 0) & (failures > 0)))


def _tally(cells: _Cells, rows: Rows) -> Any:
    """How many rows of each cell have a success or a count above zero, and how many do not."""
    places, y = cells.of_rows(rows)[rows.mask], rows.y[rows.mask]
    trials = filled(rows.trials, 1.0, len(rows))[rows.mask]
    return np.array([np.bincount(places, one, prod(cells.shape)) for one in (y > 0, y < trials)])


def _as_response(cells: _Cells, signs: Array, rows: Rows) -> Rows:
    return replace(rows, y=signs[cells.of_rows(rows)], offset=None, trials=None)


def _without(cells: _Cells, signs: Array, rows: Rows) -> Rows:
    return rows.leaving_out(signs[cells.of_rows(rows)] != 0)


def _direction(indicator: Summarised, model: Model) -> Array:
    """The parameters whose linear predictor is the response, with zeros for mere rounding."""
    line = regress(indicator, model.intercept, model.execution).line[:, 0]
    statistics = indicator.statistics
    sizes = np.abs(line) * np.append(1.0, np.hypot(statistics.means, statistics.sds)[:-1])
    typical = np.hypot(statistics.means[-1], statistics.sds[-1])
    return np.where(sizes > NEGLIGIBLE * typical, line, 0.0)
