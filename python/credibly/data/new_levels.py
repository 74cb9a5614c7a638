"""Adds to a model's terms the levels that only later rows have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.data.faults import check_finite
from credibly.data.kinds import Kind, Labels, check_level_count, settle
from credibly.data.rows import DROP_ADVICE, Rows
from credibly.data.schema import Schema
from credibly.data.source import Source
from credibly.data.text import check_spelling, label_text, positions_by_text
from credibly.formula.basis import GaussianBasis, Knots, Polynomial, RadialBasis, Recurrence, Spline
from credibly.formula.codings import BSplines, Dummies, Powers
from credibly.formula.expansion import Expansion, Factor, by_name
from credibly.formula.summaries import extents
from credibly.formula.syntax import Tree
from credibly.formula.terms import Named, assemble, factor_name, named_columns, term_trees
from credibly.numeric import Array

# What each function of a formula makes. A column on its own has levels, a basis or no coding.
CODINGS: dict[str | None, Any] = {
    "C": Dummies,
    "poly": Powers | Recurrence,
    "bs": BSplines,
    None: Dummies | Recurrence | RadialBasis | Knots | None,
}
BASES: dict[type, Any] = {Recurrence: Polynomial, RadialBasis: GaussianBasis, Knots: Spline}


def with_new_levels(known: Schema, rows: Rows, source: Source, intercept: bool) -> Schema:
    """`known` itself, unless `rows`, whose labels are not yet settled, have a level that it lacks.

    New labels take the next positions, so that the rows read earlier keep their meaning.
    """
    expansion, counts = known.expansion, rows.mask
    if expansion is None or not expansion.categorical:
        return known
    factors = expansion.factors
    x, names, kinds = np.array(rows.x, dtype=np.float64), known.given.names, known.input_kinds
    check_finite(x, known.label, names, counts, DROP_ADVICE)
    if rows.found is not None:
        places = (f"{known.label}, column {name!r}" for name in names)
        kinds = tuple(map(_grown_kind, kinds, rows.found, x.T, [counts] * len(names), places))
        settle(x, names, rows.found, kinds, counts, known.label)
    columns = by_name(x, names, kinds)
    values = {value: value(columns, counts)[counts] for value in expansion.categorical}
    if kinds == known.input_kinds and all(
        coding.covers(values[value]).all()
        for value, coding in factors
        if isinstance(coding, Dummies)
    ):
        return known
    formula = None
    if known.formula is not None and source.frame is not None:
        from credibly.formula.parser import Formula

        # A dot in the formula stands for the columns that it did at first.
        unused = set(source.frame.names) - {*names}
        formula = Formula.read(known.formula, source.frame, unused)
    terms = term_trees(names, formula)
    declared = dict(zip(names, rows.found or (), strict=False))
    named = {}
    for tree in {tree.text: tree for term in terms for tree in term}.values():
        factor = _factor_of(tree, factors)
        if isinstance(factor.coding, Dummies):
            kind = None if tree.column is None else columns[tree.column].kind
            order = getattr(declared.get(tree.column or ""), "order", ())
            coding = _grown_levels(factor.coding, values[factor.value], tree, kind, order)
            factor = factor._replace(coding=coding)
        named[tree.text] = _named(tree, factor)
    grown = assemble(known.given, terms, named, formula, intercept)
    grown = _with_ranges(grown, expansion, x, kinds, counts)
    return replace(known, kinds=kinds if known.kinds else None).expanded(grown)


def _grown_kind(kind: Kind, found: Kind | Labels, codes: Array, counts: Any, place: str) -> Kind:
    if not isinstance(found, Labels):
        return kind
    census, positions = found.census(codes, counts), positions_by_text(kind.levels)
    pairs = zip(map(label_text, census.labels), census.rows, strict=True)
    new = {label: row for label, row in pairs if label not in positions}
    check_level_count(len(kind.levels) + len(new), place)
    # A new level may well be an old one misspelt, or a mark for a missing value.
    check_spelling(list(new), list(new.values()), place, kind.levels)
    return kind._replace(levels=(*kind.levels, *new))


def _factor_of(tree: Tree, factors: list[Factor]) -> Factor:
    """The one that a formula's factor was learnt as, with its baseline if it has one anywhere."""
    found = [
        one
        for one in factors
        if one.value.text == tree.value_text and isinstance(one.coding, CODINGS[tree.function])
    ]
    return min(found, key=lambda one: getattr(one.coding, "baseline", None) is None)


def _grown_levels(
    old: Dummies, values: Array, tree: Tree, kind: Kind | None, declared: Sequence[Any]
) -> Dummies:
    """In the order that one fit of all the rows would give, if that keeps the old levels' own."""
    if not (new := np.unique(values[~old.covers(values)])).size:
        return old
    name = factor_name(tree)
    options = tree.options | {"reference": old.levels[old.baseline or 0]}
    grown = Dummies.learn(np.append(old.values, new), kind, name, options)
    if "levels" in options or kind is None or not kind.levels:
        return grown
    for order in list(map(label_text, declared)), sorted(grown.levels):
        if {*grown.levels} <= {*order} and sorted(old.levels, key=order.index) == [*old.levels]:
            return Dummies.learn(np.array(grown.values), kind, name, options | {"levels": order})
    return Dummies.learn(np.array(grown.values), kind, name, options | {"levels": grown.levels})


def _named(tree: Tree, factor: Factor) -> Named:
    coding = factor.coding
    if coding is None or isinstance(coding, Dummies):
        return named_columns(tree, factor, 0, None)
    basis = None if tree.function else BASES[type(coding)]
    return named_columns(tree, factor, coding(np.zeros(1)).shape[1], basis)


def _with_ranges(
    grown: Expansion, old: Expansion, x: Array, kinds: Sequence[Kind], counts: Any
) -> Expansion:
    ranges = [
        (min(low, one.low), max(high, one.high))
        for (low, high), one in zip(old.ranges, extents(x, kinds, counts, None), strict=True)
    ]
    return replace(grown, typical=old.typical, ranges=tuple(ranges))
