"""Learns a model's terms from its training rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credibly.data.kinds import LABELS, Kind
from credibly.data.options import whole_number
from credibly.data.schema import MAX_COLUMNS, Schema
from credibly.errors import InputError, warn
from credibly.formula.basis import MAX_DEGREE, Basis, Spline
from credibly.formula.codings import Dummies, learn_bs, learn_poly
from credibly.formula.expansion import Expansion, Factor, Term
from credibly.formula.expression import Expression
from credibly.formula.summaries import ColumnSummaries, Points, Request, with_transforms
from credibly.formula.syntax import Tree, quoted
from credibly.numeric import Array

if TYPE_CHECKING:
    from credibly.formula.parser import Formula


class Named(NamedTuple):
    factor: Factor
    name: str
    columns: list[str]
    from_basis: bool = False

    @property
    def has_levels(self) -> bool:
        return isinstance(self.factor.coding, Dummies)

    def coded(self, reduced: bool) -> "Named":
        """With a column for every level, unless it is `reduced`."""
        coding = self.factor.coding
        if not isinstance(coding, Dummies):
            return self
        coding = coding if reduced else replace(coding, baseline=None)
        columns = [self.name + suffix for suffix in coding.suffixes]
        return self._replace(factor=self.factor._replace(coding=coding), columns=columns)


def learn_expansion(
    survey: ColumnSummaries, schema: Schema, basis: Any, formula: "Formula | None", intercept: bool
) -> Expansion:
    terms = term_trees(schema.names, formula)
    trees = {tree.text: tree for term in terms for tree in term}
    booleans = frozenset[str]() if formula is None else formula.booleans
    factors = dict(zip(trees, _factors(list(trees.values()), survey, basis, booleans), strict=True))
    return assemble(schema, terms, factors, formula, intercept)


def term_trees(inputs: Sequence[str], formula: "Formula | None") -> Sequence[tuple[Tree, ...]]:
    return [(Tree(quoted(name)),) for name in inputs] if formula is None else formula.terms


def assemble(
    schema: Schema,
    terms: Sequence[tuple[Tree, ...]],
    factors: Mapping[str, Named],
    formula: "Formula | None",
    intercept: bool,
) -> Expansion:
    """The model's columns, from its learnt `factors` by their text."""
    spans = _spans(
        terms, [text for text, one in factors.items() if one.has_levels], formula, intercept
    )
    parts = [
        (
            ":".join(factors[tree.text].name for tree in term),
            [factors[tree.text].coded(reduced) for tree, reduced in part],
        )
        for term, span in zip(terms, spans, strict=True)
        for part in span
    ]
    made = [
        Term(
            name,
            tuple(one.factor for one in part),
            prod(len(one.columns) for one in part),
            any(one.from_basis for one in part),
        )
        for name, part in parts
    ]
    _check_sizes(made)
    names = [
        ":".join(reversed(columns))
        for _, part in parts
        for columns in product(*(one.columns for one in reversed(part)))
    ]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Two of the model's columns would be named {name!r}. Rename one.")
    return Expansion(schema.names, schema.columns is not None, tuple(made), tuple(names))


def _spans(
    terms: Sequence[tuple[Tree, ...]],
    categorical: list[str],
    formula: "Formula | None",
    intercept: bool,
) -> list[list[Sequence[tuple[Tree, bool]]]]:
    """As `Formula.codings`, which only interactions of levels need."""
    if formula is not None and categorical and max(map(len, terms)) > 1:
        return formula.codings(set(categorical), intercept)
    # Without an intercept, the first categorical factor stands in for it.
    whole = [] if intercept else categorical[:1]
    return [[[(tree, tree.text not in whole) for tree in term]] for term in terms]


def _check_sizes(terms: list[Term]) -> None:
    if (width := sum(term.size for term in terms)) > MAX_COLUMNS:
        widest = max(terms, key=lambda term: term.size)
        raise InputError(
            f"The model would have {width:,} columns, {widest.size:,} of them from "
            f"{widest.name!r}. The limit is {MAX_COLUMNS:,}."
        )
    if empty := [term.name for term in terms if not (term.size or term.from_basis)]:
        warn(f"Left out: {empty!r:.300}. A factor of one level has no effect to fit.")


def _factors(
    trees: list[Tree], survey: ColumnSummaries, basis: Any, booleans: frozenset[str]
) -> Iterator[Named]:
    kinds = survey.kinds
    bases = _by_predictor(
        basis, kinds, [tree for tree in trees if not tree.function and tree.text not in booleans]
    )
    if not survey.has_quantiles and any(isinstance(one, Spline) for one in bases.values()):
        raise InputError(
            "A Spline's knots are quantiles, which are not exact across partitions. Use "
            "GaussianBasis, or bs(x, knots=[...]) in a formula."
        )
    for options in () if survey.has_quantiles else (tree.options for tree in trees):
        if options.get("df") not in (None, options.get("degree", 3)):
            raise InputError("Quantiles are not exact across partitions. Give bs() knots, not df.")
    values = with_transforms((Expression(tree.value_text) for tree in trees), survey)
    requests = {}
    for tree, value in zip(trees, values, strict=True):
        labelled = tree.column is not None and kinds[tree.column].name == LABELS
        if labelled and tree.function not in (None, "C"):
            raise InputError(f"{tree.text} needs numbers, but {tree.column!r} holds labels.")
        if not labelled and tree.text not in booleans and (tree.function or tree.text in bases):
            degree = getattr(bases.get(tree.text), "degree", tree.options.get("degree", 2))
            size = max(whole_number("degree", degree, least=0, most=MAX_DEGREE), 2) + 1
            requests[tree.text] = Request(value, None if tree.function == "C" else size)
    answers = iter(survey.points(list(requests.values())))
    # One basis for several predictors leaves their indicators alone.
    spares_indicators = isinstance(basis, Basis) and len(kinds) > 1
    for tree, value in zip(trees, values, strict=True):
        kind = None if tree.column is None else kinds[tree.column]
        points = next(answers) if tree.text in requests else None
        if tree.text in booleans:
            kind = Kind(LABELS, ("False", "True"))
        one = bases.get(tree.text)
        if one and points and spares_indicators and _is_indicator(points.values):
            one = points = None
        yield _named(tree, value, kind, one, points)


def _is_indicator(values: Array) -> bool:
    return bool(np.all((values == values.min()) | (values == values.max())))


def _named(
    tree: Tree, value: Expression, kind: Kind | None, basis: Basis | None, points: Points | None
) -> Named:
    name = factor_name(tree)
    if kind is not None and kind.name == LABELS:
        points = Points(np.arange(len(kind.levels), dtype=np.float64))
    if points is None:
        return named_columns(tree, Factor(value, None), 0, None)
    if tree.function in (None, "C") and basis is None:
        levels = Dummies.learn(points.values, kind, name, tree.options)
        return named_columns(tree, Factor(value, levels), 0, None)
    if (basis is None or basis._needs_spread) and points.values.min() == points.values.max():
        raise InputError(
            f"{basis or name} needs values that differ, "
            f"but {tree.column or value.text!r} is constant."
        )
    if basis is not None:
        return named_columns(tree, Factor(value, basis._learn(*points)), basis.size, type(basis))
    coding, size = (learn_poly if tree.function == "poly" else learn_bs)(*points, **tree.options)
    return named_columns(tree, Factor(value, coding), size, None)


def factor_name(tree: Tree) -> str:
    return tree.text if tree.function or tree.column is None else tree.column


def named_columns(tree: Tree, factor: Factor, size: int, basis: type[Basis] | None) -> Named:
    """`size` counts the functions of a curve. Levels are named once their coding is known."""
    name = factor_name(tree)
    stem = name if basis is None else f"{basis._prefix}({name})"
    columns = [name] if factor.coding is None else [f"{stem}[{k}]" for k in range(1, size + 1)]
    return Named(factor, name, columns, basis is not None)


def _by_predictor(basis: Any, kinds: Mapping[str, Kind], trees: list[Tree]) -> dict[str, Basis]:
    """By the text of each factor that has one. Only a column of numbers on its own can."""
    if basis is None:
        return {}
    inputs = tuple(kinds)
    plain = {
        tree.column: tree.text
        for tree in trees
        if tree.column is not None and kinds[tree.column].name != LABELS
    }
    if isinstance(basis, Basis) and plain:
        return dict.fromkeys(plain.values(), basis)
    if not (
        isinstance(basis, Mapping)
        and plain
        and all(isinstance(one, Basis) for one in basis.values())
    ):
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
                f"They are {tuple(plain)!r:.300}."
            )
        chosen[plain[name]] = one
    return chosen
