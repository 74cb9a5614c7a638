"""Levels whose rows are all of one class, or all zero, so that their estimates are infinite.

At the likelihood's supremum such rows are fitted exactly, and have no say in the other parameters.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, cast

import numpy as np

from credibly import _core
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import Summarised
from credibly.data.updating import with_columns_of
from credibly.errors import counted, listed
from credibly.execution import Execution
from credibly.formula.codings import Dummies
from credibly.formula.expansion import level_codes
from credibly.formula.expression import by_name
from credibly.model.design import Aliasing
from credibly.model.family import Family
from credibly.model.model import Model
from credibly.numeric import Array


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
        first = np.argmax(self.directions != 0, axis=0, keepdims=True)
        return np.asarray(np.sign(np.take_along_axis(self.directions, first, axis=0)[0]))

    def unfixed(self, rest: Aliasing | None, intercept: bool) -> list[bool] | bool:
        """For the intercept and each coefficient: whether only the rows set aside could fix it.
        `rest` is the aliasing of the other rows."""
        earlier = () if self.aliasing is None else self.aliasing.columns
        return rest is not None and _core.unfixed(rest, earlier, intercept)

    def at(self, x: Array) -> Array:
        """For each row, the sign of its infinite linear predictor, or zero."""
        return _core.row_signs(self.directions, x, Execution())

    def description(self, family: Family) -> str:
        named = listed(self.levels, "; ")
        cause = "Every row is censored" if family.censored else "The response never varies"
        return (
            f"Set aside: {counted(self.count, 'row')} of {named}. {cause} there, "
            "so the estimate for such a level is infinite, and no contrast with it is finite."
        )


def infinite_at(signs: Array, values: Array) -> Array:
    return np.where(signs == 0, values, np.copysign(np.inf, signs))


def _categorical_terms(schema: Schema) -> list[Any]:
    """Those of levels alone. A term's cells are the combinations of its factors' levels."""
    whole = schema.expansion
    terms = () if whole is None else whole.with_only(range(schema.mean_width)).terms
    return [one for one in terms if all(isinstance(coding, Dummies) for _, coding in one.factors)]


def _shape(term: Any) -> list[int]:
    return [len(coding.levels) for _, coding in term.factors]


def _by_cells(terms: list[Any], rows: Rows) -> Rows:
    """Grouped by the cells of each term."""
    given = by_name(rows.as_given, rows.schema.given.names, rows.schema.input_kinds)
    cells = np.zeros((len(terms), len(rows)), np.int32)
    for own, term in zip(cells, terms, strict=True):
        for value, coding in term.factors:
            own[:] = own * len(coding.levels) + level_codes(value, coding, given, rows.mask)
    return replace(rows, cluster=cast(Array, cells.T), groups=None)


def _cells(
    terms: list[Any], rows: RowSet, model: Model
) -> tuple[RowSet, list[int], Family, Execution]:
    """The first arguments of the core's functions of cells."""
    sizes = [prod(_shape(term)) for term in terms]
    return rows.mapped(partial(_by_cells, terms)), sizes, model.family, model.execution


def with_finite_baselines(model: Model, rows: RowSet) -> Summarised | None:
    """The rows coded afresh, if some factor's first level would be set aside.

    Every contrast with that level is infinite, so the first that stays becomes the baseline.
    """
    schema, expansion = model.schema, model.schema.expansion
    terms = list(filter(_has_default_baseline, _categorical_terms(schema)))
    if expansion is None or not terms or schema.varied:
        return None
    for term, signs in zip(terms, _core.cell_signs(*_cells(terms, rows, model)), strict=True):
        if signs[0] and 0 in signs:
            expansion = expansion.with_baseline(term, signs.index(0))
    if expansion is schema.expansion:
        return None
    schema = schema.expanded(expansion)
    recoded: Any = rows.mapped(partial(with_columns_of, schema=schema))
    return model.summarise(replace(recoded, schema=schema))


def _has_default_baseline(term: Any) -> bool:
    (value, coding), *others = term.factors
    chosen = term.name.startswith("C(") and term.name != f"C({value.text})"
    return not (others or chosen or coding.baseline != 0)


def set_aside(model: Model, rows: RowSet) -> tuple[Summarised, Limits] | None:
    """The other rows, if some levels separate and some rows remain."""
    terms, names = _categorical_terms(model.schema), list[str]()
    found = _core.separated_cells(*_cells(terms, rows, model), model.intercept) if terms else []
    if not found:
        return None
    for index, cells, _ in found:
        names += (_name(terms[index], cell) for cell in cells)
        rows = rows.mapped(partial(_without, terms[index], cells))
    data = model.summarise(rows)
    count = model.statistics.n_rows - data.statistics.n_rows
    limits = Limits(np.array([one[2] for one in found]), tuple(names), count, model.aliasing)
    return (data, limits) if data.statistics.n_rows else None


def _without(term: Any, cells: list[int], rows: Rows) -> Rows:
    groups: Any = _by_cells([term], rows).cluster
    return rows.leaving_out(np.isin(groups[:, 0], cells))


def _name(term: Any, cell: int) -> str:
    parts = zip(term.factors, np.unravel_index(cell, _shape(term)), strict=True)
    return ", ".join(
        f"{value.tree.column or value.text} = {coding.levels[k]!r:.60}"
        for (value, coding), k in parts
    )
