"""Reads a formula into its terms. formulaic does the algebra, and never sees a name or a value."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import formulaic
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, Term

from credibly.errors import InputError
from credibly.formula.expansion import MAX_COLUMNS
from credibly.formula.syntax import Tree, Words, tree_of
from credibly.tables.table import Frame

# Expanding this many products of terms takes about a second.
MAX_PRODUCTS = 100_000
MAX_CROSSED = 8
# The sums grow with the square of the groups, and a fit's time faster still.
MAX_GROUPS = 32
GROUP_SYNTAX = (
    "A group term is added on the right of ~, as in y ~ x + (1 + x | g). Its effects go left of "
    "the bar, and the columns that hold its levels go right of it: g, a:b or a/b."
)

Product = list[tuple[Tree, bool]]
"""Some factors, each with whether it leaves out its baseline."""


class _Bounded(DefaultOperatorResolver):
    """Refuses a product before it is expanded, if that would take long."""

    @property
    def operators(self) -> list[Operator]:
        products = "*", ":", "**"
        return [_bounded(one) if one.symbol in products else one for one in super().operators]


def _bounded(operator: Operator) -> Operator:
    def to_terms(left: Any, right: Any) -> Any:
        sizes = [len(left), len(right)]
        if operator.symbol == "**":
            power = "+".join(map(str, right))
            if not (power.isdigit() and 1 <= int(power) <= 20):
                raise InputError("A power of terms must be a whole number from 1 to 20.")
            if len(left) == 1:
                raise InputError(
                    "Outside I(), a power crosses terms, and a term crossed with itself is "
                    "unchanged. For a square, write I(x**2)."
                )
            sizes = [len(left)] * int(power)
        if prod(sizes) > MAX_PRODUCTS:
            raise InputError(f"The formula crosses more than {MAX_PRODUCTS:,} terms, the limit.")
        terms = operator.to_terms(left, right)
        _check_count(len(terms))
        return terms

    syntax = {name: getattr(operator, name) for name in ("arity", "precedence", "associativity")}
    return Operator(operator.symbol, to_terms=to_terms, **syntax)


def _check_count(terms: int) -> None:
    if terms > MAX_COLUMNS + 1:
        raise InputError(f"The formula has {terms:,} terms, and the limit is {MAX_COLUMNS:,}.")


class GroupTerm(NamedTuple):
    """Such as (1 + x | g)."""

    effects: "Formula"
    by: tuple[Tree, ...]
    is_correlated: bool


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Tree | None
    terms: tuple[tuple[Tree, ...], ...]
    offsets: tuple[Tree, ...]
    intercept: bool
    groups: tuple[GroupTerm, ...] = ()
    booleans: frozenset[Tree] = frozenset()
    """The factors that are true or false, and so have those two levels."""

    @classmethod
    def read(cls, text: str, frame: Frame, taken: Collection[str]) -> "Formula":
        """A dot stands for the columns of `frame` that are not the response or `taken`."""
        for name in _columns(text):
            if name not in frame.names and re.fullmatch(r"Sum|Poly|Helmert|Diff|contr\..*", name):
                raise InputError(
                    f"The contrast {name} is not supported. C() has only treatment coding."
                )
            frame.key(name)
        formula = _parsed(text, frame.names_but(taken) if "." in text else ())
        booleans = frozenset(one for one in formula.all_factors if _is_boolean(one, frame))
        return replace(formula, booleans=booleans) if booleans else formula

    @cached_property
    def factors(self) -> list[Tree]:
        return list(dict.fromkeys(one for term in self.terms for one in term))

    @cached_property
    def all_factors(self) -> list[Tree]:
        """With those of the group terms."""
        parts = self, *(term.effects for term in self.groups)
        return list(dict.fromkeys(one for part in parts for one in part.factors))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that its terms read."""
        return tuple(dict.fromkeys(name for one in self.all_factors for name in one.names))

    @cached_property
    def marked(self) -> set[str]:
        """The columns that it uses as categories, and never as anything else."""
        others = (one for one in self.all_factors if one.function != "C" or one.column is None)
        return set(self.inputs) - {name for one in others for name in one.names}

    @cached_property
    def is_plain(self) -> bool:
        """Whether its terms are columns as they are, and its group terms read no others."""
        columns = all(not one.function and one.column is not None for one in self.factors)
        is_alone = all(len(term) == 1 for term in self.terms)
        return columns and is_alone and not self.booleans and self.factors == self.all_factors

    def codings(self, categorical: Collection[Tree], intercept: bool) -> list[list[Product]]:
        """For each term, the products that span it without repeating earlier terms."""
        return _codings(self, frozenset(categorical), intercept)


@lru_cache(maxsize=256)
def _codings(
    formula: Formula, categorical: frozenset[Tree], intercept: bool
) -> list[list[Product]]:
    """Cached for the other segments of a call."""
    import pandas as pd

    keys = {one: f"f{index}" for index, one in enumerate(formula.factors)}
    for term in formula.terms:
        if sum(one in categorical for one in term) > MAX_CROSSED:
            raise InputError(f"A term may cross at most {MAX_CROSSED} categorical factors.")
    # Which levels to leave out depends only on which factors have levels.
    columns = {
        key: pd.Categorical(["a", "b"]) if one in categorical else [1.0, 2.0]
        for one, key in keys.items()
    }
    spec = [Term([Factor("1", eval_method="literal")])] if intercept else []
    spec += [Term([Factor(keys[one], eval_method="lookup") for one in t]) for t in formula.terms]
    matrix: Any = formulaic.Formula(spec, _ordering="none").get_model_matrix(
        pd.DataFrame(columns), output="numpy"
    )
    by_key = {key: one for one, key in keys.items()}

    def product(part: Any) -> Product:
        return [(by_key[one.factor.expr], one.reduced) for one in part.factors]

    terms = matrix.model_spec.structure[intercept:]
    return [list(map(product, term.scoped_terms)) for term in terms]


@lru_cache(maxsize=32)
def _columns(text: str) -> tuple[str, ...]:
    words = Words()
    words.hide(text, inside=False)
    return tuple(words.names)


@lru_cache(maxsize=32)
def _parsed(text: str, rest: tuple[str, ...]) -> Formula:
    """Cached, because the algebra takes longer than a small fit. A dot stands for the `rest`."""
    parser = _Parser(text)
    hidden, bars = _without_group_terms(parser.words.hide(text, inside=False))
    levels = {key: parser.groupings(right) for key, (_, _, right) in bars.items()}
    if (count := len({frozenset(by) for some in levels.values() for by in some})) > MAX_GROUPS:
        raise InputError(f"The formula has {count:,} groups, and the limit is {MAX_GROUPS}.")
    taken = {one.column for some in levels.values() for by in some for one in by}
    parser.rest = [parser.words.for_name(name) for name in rest if name not in taken]
    formula, groups = parser.formula(hidden, bars.keys()), dict[Any, GroupTerm]()
    for key, (left, bar, _) in bars.items():
        effects = parser.formula(f"{''.join(hidden.rpartition('~')[:2])} {left}")
        if effects.offsets or not (effects.intercept or effects.terms):
            raise InputError(f"A group term needs an effect, and takes no offset. {GROUP_SYNTAX}")
        # As any other term, one that comes twice counts once.
        for by in levels[key]:
            identity = frozenset(by), effects.intercept, effects.terms, bar
            groups.setdefault(identity, GroupTerm(effects, by, bar == "|"))
    if formula.response and formula.response.column in taken:
        raise InputError(f"{formula.response.text} is on both sides of the formula.")
    return replace(formula, groups=tuple(groups.values()))


def _without_group_terms(hidden: str) -> tuple[str, dict[str, tuple[str, str, str]]]:
    """With a placeholder for each. By those: what is left of its bar, the bar, and the rest."""
    bars, starts, done = dict[str, Any](), [], ""
    for piece in re.findall(r"[()]|[^()]+", hidden):
        if piece == "(":
            starts.append(len(done))
        elif piece == ")" and starts and "|" in done[(start := starts.pop()) :]:
            left, *rest = bars[key := f"g{len(bars)}"] = re.split(r"(\|\|?)", done[start + 1 :])
            if len(rest) > 2 or not left.strip() or re.search(r"\bg\d|~", done[start:]):
                raise InputError(GROUP_SYNTAX)
            done, piece = done[:start], f" {key} "
        done += piece
    return done, bars


class _Parser:
    """Reads the parts of one formula, so that they share their factors."""

    def __init__(self, text: str) -> None:
        self.text, self.words, self.rest = text, Words(), list[str]()
        self._trees, self._by_text = dict[str, Tree](), dict[str, Tree]()

    def _algebra(self, hidden: str) -> Any:
        try:
            return formulaic.Formula(
                hidden,
                _parser=DefaultFormulaParser(operator_resolver=_Bounded()),
                _context={"__formulaic_variables_available__": self.rest},
            )
        except InputError:
            raise
        # Its parser fails in many ways on text that is no formula.
        except Exception:
            raise InputError(
                f"{self.text!r:.300} is not a formula that can be read. Check its operators and "
                "brackets. Arithmetic goes inside I(), and a name with spaces in backticks."
            ) from None

    def _factors(self, term: Term) -> tuple[Tree, ...]:
        for factor in term.factors:
            if factor.expr not in self._trees:
                if factor.eval_method is Factor.EvalMethod.LITERAL:
                    raise InputError(f"The number {factor.expr} is no term. Put it inside I().")
                if re.fullmatch(r"g\d+", factor.expr):
                    raise InputError(GROUP_SYNTAX)
                tree = tree_of(self.words.show(factor.expr))
                self._trees[factor.expr] = self._by_text.setdefault(tree.text, tree)
        return tuple(self._trees[factor.expr] for factor in term.factors)

    def groupings(self, hidden: str) -> list[tuple[Tree, ...]]:
        """From what is right of a bar: the columns that make each group's levels."""
        found = [self._factors(term) for term in self._algebra(hidden) if str(term) != "1"]
        trees = [one for by in found for one in by]
        if not trees or any(
            one.column is None or one.options or one.function not in (None, "C") for one in trees
        ):
            raise InputError(GROUP_SYNTAX)
        return found

    def formula(self, hidden: str, groups: Collection[str] = ()) -> Formula:
        """Without the terms that stand in for `groups`."""
        parsed, intercept = self._algebra(hidden), _has_intercept(hidden)
        left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
        _check_count(len(right))
        if not set(map(str, right)).issuperset(groups):
            raise InputError(GROUP_SYNTAX)
        terms = [self._factors(term) for term in right if str(term) not in ("1", *groups)]
        offsets = [term for term in terms if any(one.function == "offset" for one in term)]
        if any(len(term) > 1 for term in offsets):
            raise InputError("An offset has no coefficient, so it cannot be in an interaction.")
        response = None if left is None else _response([self._factors(term) for term in left])
        if response is not None and any(response in term for term in terms):
            raise InputError(f"{response.text} is on both sides of the formula.")
        return Formula(
            " ".join(self.text.strip().splitlines()),
            response,
            tuple(term for term in terms if term not in offsets),
            tuple(one for (one,) in offsets),
            intercept,
        )


def _has_intercept(hidden: str) -> bool:
    """As in R, the last 0 or 1 decides, in brackets too, where formulaic would overlook it.

    The same signs show an offset that is subtracted, which the algebra of terms would drop.
    """
    intercept, signs, sign, depth = True, [1], 1, 0
    right = hidden.rpartition("~")[2]
    for token in re.findall(r"\*\* *\d+|[\w.]+\(?|\S", right):
        if depth:
            # Inside a function, everything is arithmetic.
            depth += (token[-1] in "({") - (token in (")", "}"))
        elif token in ("+", "-"):
            sign = -sign if token == "-" else sign
        else:
            added, sign = sign * signs[-1] > 0, 1
            if token == "offset(" and not added:
                raise InputError(
                    "An offset cannot be taken away with -. To subtract it from the linear "
                    "predictor, write + offset(-z)."
                )
            if token in ("0", "1"):
                intercept = added == (token == "1")
            elif token == "(":
                signs.append(1 if added else -1)
            elif token == ")":
                signs.pop()
            elif token[-1] in "({":
                depth = 1
    return intercept


def _is_boolean(tree: Tree, frame: Frame) -> bool:
    if tree.column is None:
        return tree.function in (None, "C") and tree.is_comparison
    return tree.function is None and frame.is_boolean(tree.column)


def _response(terms: list[tuple[Tree, ...]]) -> Tree:
    if [len(term) for term in terms] != [1]:
        raise InputError(
            "A formula has one response left of ~. Arithmetic goes inside I(), as in I(a - b). "
            "For binomial counts, put the successes there and pass trials=."
        )
    ((response,),) = terms
    if response.function is not None and not (
        response.function == "C" and not response.options and response.column
    ):
        raise InputError(f"{response.text} cannot be a response.")
    return response
