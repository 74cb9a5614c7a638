"""Learns a model's terms from its training rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credibly.errors import InputError, warn
from credibly.inputs.basis import Basis
from credibly.inputs.codings import Dummies, learn_bs, learn_poly
from credibly.inputs.expansion import Expansion, Factor, Term, by_name
from credibly.inputs.expression import Column, Expression
from credibly.inputs.kinds import LABELS
from credibly.inputs.schema import MOST_COLUMNS, Schema
from credibly.inputs.syntax import Tree, quoted
from credibly.numeric import Array

if TYPE_CHECKING:
    from credibly.inputs.formula import Formula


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
    x: Array, counts: Any, schema: Schema, basis: Any, formula: "Formula | None", intercept: bool
) -> Expansion:
    """From the rows that count, whose values are finite."""
    inputs = schema.names
    given = by_name(x, inputs, schema.input_kinds)
    terms: Sequence[tuple[Tree, ...]] = (
        [(Tree(quoted(name)),) for name in inputs] if formula is None else formula.terms
    )
    trees = {tree.text: tree for term in terms for tree in term}
    bases = _by_predictor(
        basis, given, counts, [tree for tree in trees.values() if not tree.function]
    )
    factors = {text: _learn(tree, given, counts, bases) for text, tree in trees.items()}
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
    typical, ranges = [], []
    for values, kind in given.values():
        counted = values[counts]
        labelled = kind.name == LABELS
        typical.append(
            float(np.bincount(counted.astype(np.intp)).argmax() if labelled else counted.mean())
        )
        ranges.append((float(counted.min()), float(counted.max())))
    return Expansion(
        inputs, schema.columns is not None, tuple(made), tuple(names), tuple(typical), tuple(ranges)
    )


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
    if (width := sum(term.size for term in terms)) > MOST_COLUMNS:
        widest = max(terms, key=lambda term: term.size)
        raise InputError(
            f"The model would have {width:,} columns, {widest.size:,} of them from "
            f"{widest.name!r}. The limit is {MOST_COLUMNS:,}."
        )
    if empty := [term.name for term in terms if not (term.size or term.from_basis)]:
        warn(f"Left out: {empty!r:.300}. A factor of one level has no effect to fit.")


def _learn(
    tree: Tree, given: Mapping[str, Column], counts: Any, bases: Mapping[str, Basis]
) -> Named:
    value = Expression(tree.value_text).learnt(given, counts)
    values = value(given, counts)[counts]
    kind = None if tree.column is None else given[tree.column].kind
    name = tree.text if tree.function or tree.column is None else tree.column
    labelled, basis = kind is not None and kind.name == LABELS, bases.get(tree.text)
    if tree.function == "C" or (labelled and not tree.function):
        return Named(Factor(value, Dummies.learn(values, kind, name, tree.options)), name, [])
    if not (tree.function or basis):
        return Named(Factor(value, None), name, [name])
    if labelled:
        raise InputError(f"{name} needs numbers, but {tree.column!r} holds labels.")
    if (basis is None or basis._needs_spread) and values.min() == values.max():
        raise InputError(
            f"{basis or name} needs values that differ, "
            f"but {tree.column or value.text!r} is constant."
        )
    if basis is not None:
        columns = [f"{basis._prefix}({name})[{k}]" for k in range(1, basis.size + 1)]
        return Named(Factor(value, basis._learn(values)), name, columns, True)
    coding, size = (learn_poly if tree.function == "poly" else learn_bs)(values, **tree.options)
    return Named(Factor(value, coding), name, [f"{name}[{k}]" for k in range(1, size + 1)])


def _by_predictor(
    basis: Any, given: Mapping[str, Column], counts: Any, trees: list[Tree]
) -> dict[str, Basis]:
    """By the text of each factor that has one. Only a column of numbers on its own can."""
    if basis is None:
        return {}
    inputs = tuple(given)
    plain = {
        tree.column: tree.text
        for tree in trees
        if tree.column is not None and given[tree.column].kind.name != LABELS
    }
    if isinstance(basis, Basis) and plain:

        def is_indicator(values: Array) -> bool:
            return bool(np.all((values == values.min()) | (values == values.max())))

        return {
            text: basis
            for name, text in plain.items()
            if len(inputs) == 1 or not is_indicator(given[name].values[counts])
        }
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
