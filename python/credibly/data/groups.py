"""Reads the labels of group effects, and makes each row's level and slopes."""

from typing import Any

import numpy as np

from credibly.data.factors import bare_column, combined, learn_levels, listed_factors, read_factors
from credibly.data.rows import GroupRows, Rows
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.formula.groupings import Grouping
from credibly.numeric import Array
from credibly.tables.designs import Codes, Columns
from credibly.tables.faults import check_finite
from credibly.tables.groups import read_groups
from credibly.tables.series import as_series, declared, read_column
from credibly.tables.table import Frame, Table


def read_group_labels(schema: Schema, frame: Frame | None, given: Any, x: Any) -> dict[str, Table]:
    """By column: from the `groups` argument if that is `given`, and otherwise from the frame."""
    names = schema.group_columns
    if given is None:
        if frame is None or not set(names) <= set(frame.names):
            raise InputError(
                f"These rows need their levels of {list(names)!r:.200}. Give those as columns, or "
                "as groups= in that order. To predict for unseen levels, pass groups=False."
            )
        marked = {name for one in schema.groupings if one.marked for name in one.columns}
        return {name: _labels(bare_column(frame, name), name, name in marked) for name in names}
    if np.isscalar(given) and not isinstance(given, str):
        raise InputError(f"groups must be a label for each row, or a column's name, not {given!r}.")
    factors, columns = listed_factors(given, frame), () if frame is None else frame.names
    # The labels of a few rows may all differ, and so look like a list of names.
    if isinstance(given, list | tuple) and len(given) == len(x) > 0:
        factors = [given] if isinstance(given[0], str) and given[0] not in columns else factors
    tables = read_factors(factors, frame, x, "groups", "group")
    if not tables or (names and len(tables) != len(names)):
        raise InputError(f"groups must have labels for {list(names) or 'some factor'!s:.200}.")
    return tables if set(names) <= set(tables) else dict(zip(names, tables.values(), strict=True))


def _labels(column: Any, name: str, marked: bool) -> Table:
    # A categorical type already says that its spellings are meant.
    if marked and declared(column, as_series(column)) is None:
        codes, found = read_column(column, _place(name), marked)
        return Table(codes, kinds=(found,))
    return read_groups(column, _place(name))


def check_labelled(labels: dict[str, Table], mask: Any, advice: str) -> None:
    for name, table in labels.items():
        if table.values.min(initial=0) < 0:
            check_finite(table.values, _place(name), None, mask, advice)


def _place(name: str) -> str:
    return f"the grouping column {name!r}"


def grouped_rows(
    schema: Schema, given: Array, labels: dict[str, Table] | None, rows: Rows | None = None
) -> tuple[GroupRows, ...] | None:
    """From the `given` predictors. With no `labels`, each row is in an unseen level of its own.

    Of training `rows`, only those that count have a say in the levels.
    """
    found = []
    for one in schema.groupings:
        levels: tuple[str, ...] = ()
        if labels is None:
            codes = np.full(len(given), -1, np.int32)
        else:
            levels, codes = learn_levels(combined([labels[name] for name in one.columns]), rows)
        found.append(GroupRows(levels, codes, one.intercept, _slopes(schema, one, given, rows)))
    return tuple(found) or None


def with_slopes_of(
    schema: Schema, grouped: tuple[GroupRows, ...] | None, given: Array
) -> tuple[GroupRows, ...] | None:
    """The same levels, at other values of the predictors."""
    pairs = zip(grouped or (), schema.groupings, strict=False)
    return (
        tuple(own._replace(slopes=_slopes(schema, one, given, None)) for own, one in pairs) or None
    )


def as_unseen(grouped: tuple[GroupRows, ...] | None) -> tuple[GroupRows, ...] | None:
    return grouped and tuple(one._replace(is_new=True) for one in grouped)


def _slopes(schema: Schema, grouping: Grouping, given: Array, rows: Rows | None) -> Array:
    if grouping.slopes is None:
        return np.empty((len(given), 0))
    mask = True if rows is None or rows.weights is None else rows.mask
    slopes: Any = grouping.slopes(given, schema.input_kinds, mask)
    if rows is not None and isinstance(slopes, Columns) and slopes.shape[1] == 1:
        # If this is the caller's own array, the rows' fingerprint covers it.
        return slopes.column(0)[:, None]
    return np.asarray(slopes)


def for_core(rows: Rows) -> list[tuple[Codes, int, bool, Array]]:
    """Training rows, with no level in those that do not count."""
    mask = None if rows.weights is None or rows.weights.all() else rows.mask
    return [
        (codes if mask is None else np.where(mask, codes, -1), len(levels), intercept, slopes)
        for levels, codes, intercept, slopes, _ in rows.grouped or ()
    ]
