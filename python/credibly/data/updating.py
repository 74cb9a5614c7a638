"""What later rows may change in a model's terms: they add levels, and must suit its bases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.data.parsing import Partition
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.formula.basis import Knots, RadialBasis, Recurrence
from credibly.formula.codings import BSplines, Dummies, Powers
from credibly.formula.expansion import Factor
from credibly.formula.expression import by_name
from credibly.formula.syntax import Tree
from credibly.formula.terms import assemble, factor_trees
from credibly.numeric import Array
from credibly.tables.kinds import Kind, Labels, check_level_count
from credibly.tables.text import check_spelling, label_text, positions_by_text

# What each function of a formula makes. A column on its own has levels, a basis or no coding.
CODINGS: dict[str | None, Any] = {
    "C": Dummies,
    "poly": Powers | Recurrence,
    "bs": BSplines,
    None: Dummies | Recurrence | RadialBasis | Knots | None,
}


def with_new_levels(part: Partition, intercept: bool) -> tuple[Partition, Schema]:
    """The partition, and its schema with any levels that only these rows have.

    New labels take the next positions, so that the rows read earlier keep their meaning.
    """
    known, mask = part.rows.schema, part.mask
    if (old := known.expansion) is None or not old.categorical or known.varied:
        return part, known
    x, names, schema = np.asarray(part.rows.x), old.inputs, known
    found = dict(zip(names, part.inputs["X"].found, strict=True))
    if known.kinds is not None:
        # Every level of a group has the same effects, so the factors of those cannot grow.
        slopes = (one.slopes.categorical for one in known.groupings if one.slopes)
        closed = {value.tree.column for some in slopes for value in some}
        kinds = (
            kind
            if name in closed
            else _grown_kind(kind, found[name], codes, mask, f"{known.label}, column {name!r}")
            for name, kind, codes in zip(names, known.kinds, x.T, strict=True)
        )
        schema = replace(known, kinds=tuple(kinds))
    part = part.with_levels(schema)
    x = np.asarray(part.rows.x)
    columns = by_name(x, names, schema.input_kinds)
    values = {value: value(columns, mask)[mask] for value in old.categorical}
    dummies = [(value, coding) for value, coding in old.factors if isinstance(coding, Dummies)]
    if schema.kinds == known.kinds and all(one.covers(values[k]).all() for k, one in dummies):
        return part, known
    formula = None
    if known.formula is not None and part.frame is not None:
        from credibly.formula.parser import Formula

        # A dot in the formula stands for the columns that it did at first.
        formula = Formula.read(known.formula, part.frame, {*part.frame.names} - {*names})
    factors = {tree: _factor_of(tree, old.factors) for tree in factor_trees(names, formula)}
    for tree, (value, coding) in factors.items():
        if isinstance(coding, Dummies):
            kind = None if tree.column is None else columns[tree.column].kind
            order = getattr(found.get(tree.column or ""), "order", ())
            factors[tree] = Factor(value, _grown_levels(coding, values[value], tree, kind, order))
    ends = np.column_stack([old.ranges, x[mask].T])
    ranges = tuple(zip(ends.min(axis=1).tolist(), ends.max(axis=1).tolist(), strict=True))
    grown = assemble(names, old.named, factors, formula, intercept)
    return part, schema.expanded(replace(grown, typical=old.typical, ranges=ranges))


def _grown_kind(kind: Kind, found: Kind | Labels, codes: Array, mask: Any, place: str) -> Kind:
    if not isinstance(found, Labels):
        return kind
    first_rows, positions = found.count(codes, mask).first_rows, positions_by_text(kind.levels)
    new = {text: row for k, row in first_rows.items() if (text := label_text(k)) not in positions}
    check_level_count(len(kind.levels) + len(new), place)
    # A new level may well be an old one misspelt, or a mark for a missing value.
    check_spelling(list(new), list(new.values()), place, kind.levels)
    return Kind(kind.name, (*kind.levels, *new))


def _factor_of(tree: Tree, factors: list[Factor]) -> Factor:
    """The one that a formula's factor was learnt as, with its baseline if it has one anywhere."""
    of_value = [one for one in factors if one.value.text == tree.value_text]
    found = [one for one in of_value if isinstance(one.coding, CODINGS[tree.function])]
    return min(found, key=lambda one: getattr(one.coding, "baseline", None) is None)


def _grown_levels(
    old: Dummies, values: Array, tree: Tree, kind: Kind | None, declared: Sequence[Any]
) -> Dummies:
    """In the order that one fit of all the rows would give, if that keeps the old levels' own."""
    if not (new := np.unique(values[~old.covers(values)])).size:
        return old
    reference = old.levels[old.baseline or 0]
    values = np.append(old.values, new)
    grown = Dummies.learn(values, kind, tree, reference=reference)
    if "levels" in tree.options or kind is None or not kind.levels:
        return grown
    for order in list(map(label_text, declared)), sorted(grown.levels):
        if {*grown.levels} <= {*order} and sorted(old.levels, key=order.index) == [*old.levels]:
            return Dummies.learn(values, kind, tree, reference=reference, levels=order)
    return grown


def adds_levels_to(later: Schema, earlier: Schema) -> bool:
    """Whether the columns of `later` are those of `earlier`, and some for further levels."""

    def without_levels(schema: Schema) -> Any:
        assert schema.expansion is not None
        codings = {
            (value, _baseline(coding) if isinstance(coding, Dummies) else coding)
            for value, coding in schema.expansion.factors
        }
        return schema.formula, schema.derived, [one.name for one in schema.input_kinds], codings

    if later.expansion is None or earlier.expansion is None:
        return False
    return {*earlier.names} < {*later.names} and without_levels(later) == without_levels(earlier)


def _baseline(coding: Dummies) -> str | None:
    return None if coding.baseline is None else coding.levels[coding.baseline]


def with_columns_of(rows: Rows, schema: Schema) -> Rows:
    """Earlier rows of a model that may since have gained levels."""
    own = rows.schema
    if own is schema or (own.names, own.kinds) == (schema.names, schema.kinds):
        return rows
    return rows.expanded(replace(schema, weighted=rows.schema.weighted))


def check_within_bases(rows: RowSet, earlier: int) -> None:
    """Knots and bumps stay where the `earlier` rows put them, and must suit further ones."""
    expansion = rows.schema.expansion
    if expansion is None or not isinstance(rows, Rows):
        return
    for value, coding in expansion.factors:
        if isinstance(coding, Knots | RadialBasis):
            column = expansion.inputs.index(value.tree.column or "")
            ends = coding.knots if isinstance(coding, Knots) else coding.centres
            ends, x = (*ends, *expansion.ranges[column]), rows.as_given[:, column]
            beyond = rows.number_of(rows.mask & ((x < min(ends)) | (x > max(ends))))
            if 4 * beyond > earlier + rows.total:
                raise InputError(
                    f"{beyond:,} of the new rows lie beyond the basis of {value.tree.column!r}, "
                    "which stays where the first rows put it. Fit all the rows afresh, or start "
                    "with a basis that spans them: GaussianBasis with a list of centres."
                )
