"""The groups of a model: the columns that hold their levels, and the effects of each level."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from credibly.errors import InputError
from credibly.formula.expansion import Expansion, Factor
from credibly.formula.expression import Expression
from credibly.formula.syntax import Tree
from credibly.formula.terms import assemble

if TYPE_CHECKING:
    from credibly.formula.parser import Formula, GroupTerm

# A covariance of this many effects has 1,275 parameters.
MAX_EFFECTS = 50


@dataclass(frozen=True)
class Grouping:
    columns: tuple[str, ...]
    """Each combination of their labels is a level."""
    marked: bool = False
    """Whether the user has said that every spelling is a label of its own."""
    intercept: bool = True
    slopes: Expansion | None = None
    """What makes its other columns from the model's predictors."""
    blocks: tuple[tuple[int, ...], ...] = ((0,),)
    """The effects that are correlated, by their positions among `names`."""

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def names(self) -> tuple[str, ...]:
        slopes = () if self.slopes is None else self.slopes.names
        return ("intercept", *slopes) if self.intercept else slopes


def groupings(formula: "Formula", factors: Mapping[Tree, Factor]) -> tuple[Grouping, ...]:
    """From the formula's learnt `factors`. Terms with the same levels make one group."""
    groups: dict[frozenset[str | None], list[GroupTerm]] = {}
    for term in formula.groups:
        groups.setdefault(frozenset(one.column for one in term.by), []).append(term)
    found = tuple(_grouping(terms, formula.inputs, factors) for terms in groups.values())
    if len({one.name for one in found}) < len(found):
        raise InputError("Two groups would have one name. Rename the column that has a colon.")
    return found


@lru_cache(maxsize=32)
def plain_groupings(formula: "Formula") -> tuple[Grouping, ...]:
    """As they are if there is nothing to learn, and every predictor holds numbers."""
    trees = formula.all_factors if formula.groups else ()
    return groupings(formula, {one: Factor(Expression(one.value_text), None) for one in trees})


def _grouping(
    terms: "list[GroupTerm]", inputs: tuple[str, ...], factors: Mapping[Tree, Factor]
) -> Grouping:
    columns = tuple(one.names[0] for one in terms[0].by)
    terms = sorted(terms, key=lambda term: not term.effects.intercept)
    intercepts = [term.effects.intercept for term in terms]
    parts = [assemble(inputs, True, factors, one.effects, one.effects.intercept) for one in terms]
    names = tuple(name for part in parts for name in part.names)
    sizes = [own + len(part.names) for own, part in zip(intercepts, parts, strict=True)]
    place = f"The group {':'.join(columns)!r}"
    if sum(intercepts) > 1 or len(set(names)) < len(names):
        raise InputError(
            f"{place} has one effect in two terms. A term has an intercept unless it starts with "
            "0 +, as in (1 | g) + (0 + x | g)."
        )
    if sum(sizes) > MAX_EFFECTS:
        raise InputError(
            f"{place} has {sum(sizes):,} effects in each level, and the limit is {MAX_EFFECTS}. "
            "For a factor f of many levels, write (1 | g/f) in place of (f | g)."
        )
    blocks: list[tuple[int, ...]] = []
    for term, ends in zip(terms, pairwise(accumulate(sizes, initial=0)), strict=True):
        blocks += [tuple(range(*ends))] if term.is_correlated else zip(range(*ends))
    slopes = Expansion(inputs, True, tuple(one for part in parts for one in part.terms), names)
    marked = any(one.function for term in terms for one in term.by)
    return Grouping(columns, marked, intercepts[0], slopes if names else None, tuple(blocks))
