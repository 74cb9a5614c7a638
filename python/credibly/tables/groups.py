"""Labels of any type as group numbers."""

from dataclasses import replace
from itertools import compress
from typing import Any, cast

import numpy as np

from credibly import _core
from credibly.errors import InputError
from credibly.execution import reading
from credibly.numeric import Array
from credibly.tables.encoding import encode, is_categorical
from credibly.tables.kinds import Labels
from credibly.tables.series import as_series, declared, series_names
from credibly.tables.table import Table, as_frame, read_vector
from credibly.tables.text import are_distinct, check_spelling, python_label

BOOLEANS = (False, True)


def read_groups(value: Any, label: str, numbers: bool = False) -> Table:
    """Each row's group as a code, which is negative for a missing label. Its kind has the labels.

    With `numbers`, a series of those is left as it is.
    """
    if (frame := as_frame(value, label)) and len(frame.names) == 1:
        value = frame.column(frame.names[0])
    if hasattr(value, "iloc") and is_categorical(getattr(value, "array", None)):
        # Wrapping it would cost more than a small fit.
        table = read_groups(value.array, label)
        return table._replace(names=series_names(value), row_labels=value.index)
    series = as_series(value)
    if numbers and series is not None and series.dtype.is_numeric():
        return read_vector(value, label)
    (codes, labels), categories = encode(value, series, label), declared(value, series)
    if categories and not (used := _core.count_levels(codes, len(labels), None, None)[0] > 0).all():
        codes = _core.recode(codes, np.cumsum(used) - 1, reading())
        labels = list(compress(labels, used))
    found = replace(categories or Labels(()), labels=labels)
    is_doubtful = series is not None and not found.marked and not are_distinct(labels)
    if is_doubtful and all(isinstance(one, str) for one in labels):
        first_rows = found.count(codes).first_rows
        check_spelling(list(first_rows), list(first_rows.values()), label)
    return Table.of_series(cast(Array, codes), series, (found,))


def read_pairs(first: Any, second: Any, count: int, label: str) -> Table:
    """The pairs of two columns of codes, as groups. `divmod` of a label by `count`, the number of
    the second's levels, gives its two codes."""
    keys = np.ma.array(first.astype(np.int64) * count + second, mask=(first < 0) | (second < 0))
    return read_groups(keys, label)


def read_labels(value: Any, label: str) -> tuple[Table, tuple[Any, ...] | None]:
    """Numbers as they are. Other labels as their positions in the sorted labels that follow."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        return read_vector(value, label), None
    if isinstance(value, np.ndarray) and value.dtype.kind == "b":
        return Table(read_vector(value, label).values, kinds=(Labels(BOOLEANS),)), BOOLEANS
    table = read_groups(value, label, numbers=True)
    if not isinstance(found := table.found[0], Labels):
        return table, None
    labels = list(map(python_label, found.labels))
    if len(found.order) == 2:
        # Rows that hold one class can then be read against the other.
        labels += [one for one in map(python_label, found.order) if one not in labels]
    ordered = tuple(sorted_labels(labels, found.order if found.ordered else (), label))
    ranks = {one: rank for rank, one in enumerate(ordered)}
    codes = np.array([*(ranks[one] for one in labels), np.nan])[table.values.view(np.int32)]
    return Table(codes, table.names, table.row_labels, (replace(found, labels=ordered),)), ordered


def sorted_labels(labels: list[Any], order: Any, label: str) -> list[Any]:
    """In the given `order`, or else in their own."""
    ranks = {one: rank for rank, one in enumerate(order)}
    try:
        return sorted(labels, key=lambda one: ranks.get(one, one))
    except TypeError as error:
        raise InputError(f"{label} mixes labels of different types: {labels!r:.100}.") from error
