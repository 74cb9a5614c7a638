"""Learns a model's terms from its training rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.errors import InputError, abridged, warn
from credibly.formula.basis import MAX_DEGREE, Basis, Spline, StatefulTransform
from credibly.formula.codings import Dummies, learn_bs, learn_poly
from credibly.formula.expansion import MAX_COLUMNS, Expansion, Factor, Term
from credibly.formula.expression import Expression
from credibly.formula.summaries import Points, Request, Summarise, with_transforms
from credibly.formula.syntax import Tree, quoted, tree_of
from credibly.options import whole_number
from credibly.tables.kinds import LABELS, Kind

if TYPE_CHECKING:
    from credibly.formula.parser import Formula

BOOLEANS = Kind(LABELS, ("False", "True"))


def factor_trees(inputs: Sequence[str], formula: "Formula | None") -> list[Tree]:
    """Each factor once. Without a formula, they are the predictors."""
    return [tree_of(quoted(name)) for name in inputs] if formula is None else formula.factors


def learn_factors(
    kinds: Mapping[Any, Kind],
    formula: "Formula | None",
    basis: Any,
    summarise: Summarise,
    has_quantiles: bool,
) -> dict[Tree, Factor]:
    """`kinds` are the predictors'. If it `has_quantiles`, `summarise` gives every row's value."""
    trees = formula.all_factors if formula else factor_trees(list(kinds), None)
    booleans = formula.booleans if formula else ()
    bases = _by_predictor(basis, kinds, [t for t in trees if not (t.function or t in booleans)])
    if not has_quantiles:
        _refuse_quantiles(trees, bases)
    values = with_transforms((Expression(tree.value_text) for tree in trees), summarise)
    factors, requests = {}, {}
    for tree, value in zip(trees, values, strict=True):
        kind, coding = BOOLEANS if tree in booleans else kinds.get(tree.column), None
        if kind is not None and kind.name == LABELS:
            if tree.function not in (None, "C"):
                raise InputError(f"{tree.text} needs numbers, but {tree.column!r} holds labels.")
            coding = Dummies.learn(np.arange(len(kind.levels), dtype=float), kind, tree)
        elif tree.function or tree in bases:
            degree = getattr(bases.get(tree), "degree", tree.options.get("degree", 2))
            size = max(whole_number("degree", degree, least=0, most=MAX_DEGREE), 2) + 1
            requests[tree] = Request(value, None if tree.function == "C" else size)
        factors[tree] = Factor(value, coding)
    # One basis for several predictors leaves their indicators alone.
    spares_indicators = isinstance(basis, Basis) and len(kinds) > 1
    answers = summarise(list(requests.values())) if requests else ()
    for tree, points in zip(requests, answers, strict=True):
        if not (spares_indicators and tree in bases and _is_indicator(points)):
            learnt = _coding(tree, kinds.get(tree.column), bases.get(tree), points)
            factors[tree] = Factor(factors[tree].value, learnt)
    return factors


def _refuse_quantiles(trees: list[Tree], bases: Mapping[Tree, Basis]) -> None:
    if any(isinstance(one, Spline) for one in bases.values()):
        raise InputError(
            "A Spline's knots are quantiles, which are not exact across partitions. Use "
            "GaussianBasis, or bs(x, knots=[...]) in a formula."
        )
    if any(one.options.get("df") not in (None, one.options.get("degree", 3)) for one in trees):
        raise InputError("Quantiles are not exact across partitions. Give bs() knots, not df.")


def _is_indicator(points: Points) -> bool:
    values = points.values
    return bool(np.all((values == values.min()) | (values == values.max())))


def _coding(
    tree: Tree, kind: Kind | None, basis: Basis | None, points: Points
) -> StatefulTransform:
    if tree.function == "C":
        return Dummies.learn(points.values, kind, tree)
    if (basis is None or basis.needs_spread) and points.values.min() == points.values.max():
        raise InputError(
            f"{basis or tree.name} needs values that differ, "
            f"but {tree.column or tree.value_text!r} is constant."
        )
    if basis is not None:
        return basis.learn(*points)
    return (learn_poly if tree.function == "poly" else learn_bs)(*points, **tree.options)


def _by_predictor(basis: Any, kinds: Mapping[str, Kind], trees: list[Tree]) -> dict[Tree, Basis]:
    """The factors that have one. Only a column of numbers on its own can."""
    if basis is None:
        return {}
    inputs = tuple(kinds)
    columns = {tree.column: tree for tree in trees if tree.column is not None}
    plain = {name: tree for name, tree in columns.items() if kinds[name].name != LABELS}
    if isinstance(basis, Basis) and plain:
        return dict.fromkeys(plain.values(), basis)
    has_bases = isinstance(basis, Mapping) and all(isinstance(one, Basis) for one in basis.values())
    if not (has_bases and plain):
        raise InputError(
            "basis must be Polynomial(degree), GaussianBasis(n) or Spline(df), or a dict of them "
            f"by predictor, and X must have a column of numbers for it. It is {basis!r:.100}."
        )
    chosen = {}
    for key, one in basis.items():
        # A frame's integer labels have become text, and go before positions.
        name = inputs[key] if str(key) not in inputs and key in range(len(inputs)) else str(key)
        if name not in plain:
            raise InputError(
                f"basis names {key!r}, which is no predictor that can have one. "
                f"They are {abridged(tuple(plain))}."
            )
        chosen[plain[name]] = one
    return chosen


def assemble(
    inputs: tuple[str, ...],
    named: bool,
    factors: Mapping[Tree, Factor],
    formula: "Formula | None",
    intercept: bool,
) -> Expansion:
    """The model's columns, from its learnt `factors`."""
    terms, columns = [], []
    factors = factors if formula is None else {tree: factors[tree] for tree in formula.factors}
    for name, span in _spans(factors, formula, intercept):
        coded = {tree: _coded(factors[tree], reduced) for tree, reduced in span}
        columns.append([_column_names(tree, one.coding) for tree, one in coded.items()])
        from_basis = any(_is_basis(tree, one.coding) for tree, one in coded.items())
        terms.append(Term(name, tuple(coded.values()), prod(map(len, columns[-1])), from_basis))
    _check_sizes(terms)
    names = [":".join(reversed(one)) for some in columns for one in product(*reversed(some))]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two of the model's columns would be named {repeated[0]!r}. Rename one.")
    return Expansion(inputs, named, tuple(terms), tuple(names))


def _spans(
    factors: Mapping[Tree, Factor], formula: "Formula | None", intercept: bool
) -> list[tuple[str, list[tuple[Tree, bool]]]]:
    """As `Formula.codings`, which only interactions of levels need."""
    terms = [(tree,) for tree in factors] if formula is None else formula.terms
    categorical = [tree for tree, one in factors.items() if isinstance(one.coding, Dummies)]
    if formula is not None and categorical and max(map(len, terms)) > 1:
        spans = formula.codings(categorical, intercept)
    else:
        # Without an intercept, the first categorical factor stands in for it.
        whole = [] if intercept else categorical[:1]
        spans = [[[(tree, tree not in whole) for tree in term]] for term in terms]
    names = (":".join(tree.name for tree in term) for term in terms)
    return [(name, span) for name, some in zip(names, spans, strict=True) for span in some]


def _coded(factor: Factor, reduced: bool) -> Factor:
    """With a column for every level, unless it is `reduced`."""
    if reduced or not isinstance(factor.coding, Dummies):
        return factor
    return Factor(factor.value, replace(factor.coding, baseline=None))


def _is_basis(tree: Tree, coding: StatefulTransform | None) -> bool:
    return not (tree.function or coding is None or isinstance(coding, Dummies))


def _column_names(tree: Tree, coding: StatefulTransform | None) -> list[str]:
    if coding is None:
        return [tree.name]
    stem = f"{coding.prefix}({tree.name})" if _is_basis(tree, coding) else tree.name
    return [stem + suffix for suffix in coding.suffixes]


def _check_sizes(terms: list[Term]) -> None:
    if (width := sum(term.size for term in terms)) > MAX_COLUMNS:
        widest = max(terms, key=lambda term: term.size)
        raise InputError(
            f"The model would have {width:,} columns, {widest.size:,} of them from "
            f"{widest.name!r}. The limit is {MAX_COLUMNS:,}."
        )
    if empty := [term.name for term in terms if not (term.size or term.from_basis)]:
        warn(f"Left out: {abridged(empty)}. A factor of one level has no effect to fit.")
