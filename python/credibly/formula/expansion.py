"""Makes a model's columns from the predictors that a user gives: by terms, levels and bases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from credibly import _core
from credibly.errors import InputError
from credibly.formula.basis import RadialBasis, StatefulTransform
from credibly.formula.codings import Dummies
from credibly.formula.expression import Column, Expression, by_name
from credibly.numeric import Array, chunks
from credibly.tables.arrays import new_matrix
from credibly.tables.faults import first_true
from credibly.tables.kinds import Kind

# The statistics of this many columns take 200 MB, and a fit holds several such matrices.
MAX_COLUMNS = 5000
# Four gigabytes of float64.
MAX_EXPANDED_VALUES = 1 << 29


class Factor(NamedTuple):
    value: Expression
    coding: StatefulTransform | None
    """None leaves the value as it is."""


class Term(NamedTuple):
    """Its columns are all products of its factors' columns, the first factor varying fastest."""

    name: str
    factors: tuple[Factor, ...]
    size: int
    from_basis: bool


@dataclass(frozen=True)
class Expansion:
    inputs: tuple[str, ...]
    """The names of the predictors as they are given."""
    named: bool
    """Whether those names are the user's own."""
    terms: tuple[Term, ...]
    names: tuple[str, ...]
    """Of the columns that it makes."""
    typical: tuple[float, ...] = field(default=(), compare=False)
    """Each predictor's mean, or its commonest level."""
    ranges: tuple[tuple[float, float], ...] = field(default=(), compare=False)

    def with_baseline(self, main: Term, baseline: int) -> "Expansion":
        """With another baseline for the factor of a `main` effect, in every term that has one."""
        ((value, old),) = main.factors
        assert isinstance(old, Dummies)
        new = replace(old, baseline=baseline)
        moved = {main.factors[0]: Factor(value, new)}
        renamed = {
            f":{main.name}{before}:": f":{main.name}{after}:"
            for before, after in zip(old.suffixes, new.suffixes, strict=True)
        }

        def name_of(column: str, term: Term) -> str:
            found = [part for part in renamed if part in f":{column}:"]
            if not (found and main.factors[0] in term.factors):
                return column
            return f":{column}:".replace(found[0], renamed[found[0]], 1)[1:-1]

        def recoded(term: Term) -> Term:
            return term._replace(factors=tuple(moved.get(one, one) for one in term.factors))

        names = tuple(map(name_of, self.names, self.sources))
        return replace(self, terms=tuple(map(recoded, self.terms)), names=names)

    @property
    def sources(self) -> list[Term]:
        """The term of each column."""
        return [term for term in self.terms for _ in range(term.size)]

    @property
    def factors(self) -> list[Factor]:
        """Of every term in turn, so one may come more than once."""
        return [factor for term in self.terms for factor in term.factors]

    @property
    def bases(self) -> list[tuple[int, int, bool]]:
        """For each term from a `Basis`: its first column, its end, and whether it is radial."""
        ends = accumulate(term.size for term in self.terms)
        return [
            (end - term.size, end, any(isinstance(one.coding, RadialBasis) for one in term.factors))
            for term, end in zip(self.terms, ends, strict=True)
            if term.from_basis
        ]

    @property
    def categorical(self) -> set[Expression]:
        """The factors that have levels."""
        return {value for value, coding in self.factors if isinstance(coding, Dummies)}

    def __call__(self, x: Array, kinds: Sequence[Kind], mask: Any = True) -> Array:
        """The model's columns. A row that does not count may hold anything, and may give NaN."""
        if len(x) * len(self.names) > MAX_EXPANDED_VALUES:
            widest = max(self.terms, key=lambda term: term.size)
            raise InputError(
                f"The model would have {len(x):,} rows of {len(self.names):,} columns, "
                f"{widest.size:,} of them from {widest.name!r}. The limit is "
                f"{MAX_EXPANDED_VALUES:,} values. Use fewer levels, functions or rows."
            )
        made = new_matrix(len(x), len(self.names))
        mask = np.broadcast_to(mask, len(x))
        for rows in chunks(len(x), len(self.names) // 32 + 2):
            given, first = by_name(x[rows], self.inputs, kinds), 0
            for term in self.terms:
                block = made[rows, first : (first := first + term.size)]
                _fill(block, term, given, mask[rows], rows.start)
        return made


def _fill(block: Array, term: Term, given: Mapping[str, Column], mask: Any, first_row: int) -> None:
    factors = []
    for expression, coding in term.factors:
        values = arguments = expression(given, mask, first_row)
        if coding is not None:
            arguments = coding.arguments(values)
            if (index := first_true(np.isnan(arguments) & mask)) is not None:
                raise coding.refusal(values[index], f"{expression.text}, row {first_row + index}")
        factors.append((coding, arguments))
    if (index := first_true(_core.fill_term(block, factors) & mask)) is not None:
        raise InputError(f"Row {first_row + index} is so far out that {term.name!r} overflows.")
