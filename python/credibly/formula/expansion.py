"""Makes a model's columns from the predictors that a user gives: by terms, levels and bases."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from credibly import _core
from credibly.errors import InputError
from credibly.formula.basis import RadialBasis, StatefulTransform
from credibly.formula.codings import Dummies
from credibly.formula.expression import ColumnsByName, Expression, by_name
from credibly.numeric import Array, chunks
from credibly.tables.arrays import COPIED_BYTES, new_matrix
from credibly.tables.designs import Chunks, Coded, Codes, Columns, Indicators, is_sparse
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

    def followed_by(self, name: str, more: "Expansion") -> "Expansion":
        """With the columns of the parameter of this name, and first its intercept's."""
        terms = Term("intercept", (), 1, False), *more.terms
        own = tuple(term._replace(name=f"{name}/{term.name}") for term in terms)
        names = tuple(f"{name}/{column}" for column in ("intercept", *more.names))
        if repeated := set(names) & set(self.names):
            raise InputError(f"Two of the model's columns would be named {min(repeated)!r}.")
        return replace(self, terms=self.terms + own, names=self.names + names)

    def with_only(self, columns: range) -> "Expansion":
        """The terms that make these columns."""
        starts = accumulate((term.size for term in self.terms), initial=0)
        terms = tuple(term for term, at in zip(self.terms, starts, strict=False) if at in columns)
        return replace(self, terms=terms, names=self.names[columns.start : columns.stop])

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

    @property
    def plain_inputs(self) -> set[str | None]:
        """The predictors that are columns of the model just as they are."""
        alone = (term.factors[0] for term in self.terms if len(term.factors) == 1)
        return {value.tree.column for value, coding in alone if coding is None}

    def __call__(self, x: Array, kinds: Sequence[Kind], mask: Any = True) -> Array:
        """The model's columns. A row that does not count may hold anything, and may give NaN.

        Factors stay codes and plain predictors stay in place, unless the whole is tiny.
        """
        if len(x) * (count := sum(map(_basis_columns, self.terms))) > MAX_EXPANDED_VALUES:
            raise InputError(
                f"The model's bases would make {len(x):,} rows of {count:,} dense columns. The "
                f"limit is {MAX_EXPANDED_VALUES:,} values. Use fewer functions or rows."
            )
        given, first = by_name(x, self.inputs, kinds), 0
        made = Coded((len(x), len(self.names)), [], [], [])
        for term in self.terms:
            _add_term(made, first, term, given, mask)
            first += term.size
        if not self.names:
            return np.empty(made.shape)
        found: Any = made if made.groups else Columns(made.dense)
        is_tiny = 8 * len(x) * len(self.names) <= COPIED_BYTES and not is_sparse(found)
        return np.asarray(found) if is_tiny else cast(Array, found)


def _basis_columns(term: Term) -> int:
    bases = [one for _, one in term.factors if not isinstance(one, Dummies | None)]
    return prod(map(_core.coding_size, bases)) if bases else 0


def _add_term(made: Coded, first: int, term: Term, given: ColumnsByName, mask: Any) -> None:
    factors, numeric, columns, stride = [], [], [first], 1
    for value, coding in term.factors:
        if isinstance(coding, Dummies):
            codes, count = level_codes(value, coding, given, mask), len(coding.levels)
            factors.append((codes, count, coding.baseline, stride))
            stride *= count - (coding.baseline is not None)
        else:
            size = _core.coding_size(coding)
            numeric.append(Factor(value, coding))
            columns = [column + k * stride for k in range(size) for column in columns]
            stride *= size
    if not stride:
        return
    if not term.factors:
        made.dense.append([np.ones(len(made))])
        made.dense_at.append(first)
        return
    if not numeric:
        made.groups.append(Indicators(first, factors, None))
        return
    products = _products(numeric, (len(made), len(columns)), given, mask, term.name)
    for column, parts in zip(columns, products, strict=True):
        if factors:
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
            made.groups.append(Indicators(column, factors, whole))
        else:
            made.dense.append(parts)
            made.dense_at.append(column)


def level_codes(value: Expression, coding: Dummies, given: ColumnsByName, mask: Any) -> Codes:
    """Each row's position among a factor's levels."""
    if value.tree.column is not None:
        (codes, *_), kind = given.stored(value.tree.column)
        if codes.dtype == np.int32 and coding.levels == kind.levels:
            return np.ascontiguousarray(codes)
    values = value(given, mask)
    codes = coding.codes(values)
    if (row := first_true((codes < 0) & mask)) is not None:
        raise coding.refusal(values[row], f"{value.text}, row {row}")
    return codes


def _products(
    factors: list[Factor], shape: tuple[int, int], given: ColumnsByName, mask: Any, name: str
) -> list[Chunks]:
    """The columns that some factors without levels make together."""
    if len(factors) == 1 and factors[0].coding is None:
        value = factors[0].value
        return [given.stored(value.tree.column)[0] if value.tree.column else [value(given, mask)]]
    each = []
    for value, coding in factors:
        values = arguments = value(given, mask)
        if coding is not None:
            arguments = coding.arguments(values)
            if (row := first_true(np.isnan(arguments) & mask)) is not None:
                raise coding.refusal(values[row], f"{value.text}, row {row}")
        each.append((coding, arguments))
    made, mask = new_matrix(*shape), np.broadcast_to(mask, shape[0])
    for rows in chunks(shape[0], shape[1] // 32 + 2):
        faulty = _core.fill_term(made[rows], [(coding, x[rows]) for coding, x in each])
        if (row := first_true(faulty & mask[rows])) is not None:
            raise InputError(f"Row {rows.start + row} is so far out that {name!r} overflows.")
    return [[column] for column in made.T]
