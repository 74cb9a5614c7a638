"""Labels of any type as group numbers."""

from typing import Any

import numpy as np

from credibly.data.kinds import Labels
from credibly.data.series import as_series, declared_classes, declared_order, encode, series_names
from credibly.data.table import Table, as_frame, read_vector
from credibly.data.text import check_spelling, python_label
from credibly.errors import InputError


def read_groups(value: Any, label: str) -> Table:
    """Each row's group as a number, or NaN where its label is missing. Its kind has the labels."""
    table, labels = _encode(one_column(value, label), label)
    return table._replace(kinds=(Labels(labels),))


def read_labels(value: Any, label: str) -> tuple[Table, tuple[Any, ...] | None]:
    """Numbers as they are. Other labels as their positions in the sorted labels that follow."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        return read_vector(value, label), None
    if isinstance(value, np.ndarray) and value.dtype.kind == "b":
        return read_vector(value, label), (False, True)
    value = one_column(value, label)
    series = as_series(value)
    if series is not None and series.dtype.is_numeric():
        return read_vector(value, label), None
    table, labels = _encode(value, label)
    labels, (declared, ordered) = list(map(python_label, labels)), declared_classes(value)
    if len(declared) == 2:
        # Rows that hold one class can then be read against the other.
        labels += [label for label in map(python_label, declared) if label not in labels]
    categories = {name: rank for rank, name in enumerate(declared if ordered else ())}
    try:
        order = sorted(
            range(len(labels)), key=lambda code: categories.get(labels[code], labels[code])
        )
    except TypeError as error:
        raise InputError(f"{label} mixes labels of different types: {labels!r:.100}.") from error
    present = ~np.isnan(table.values)
    table.values[present] = np.argsort(order)[table.values[present].astype(np.intp)]
    return table, tuple(labels[code] for code in order)


def one_column(value: Any, label: str) -> Any:
    frame = as_frame(value, label)
    return frame.column(frame.names[0]) if frame and len(frame.names) == 1 else value


def _encode(value: Any, label: str) -> tuple[Table, list[Any]]:
    codes, labels = encode(value, label)
    if (series := as_series(value)) is None:
        return Table(codes), labels
    if declared_order(value) is None and labels and all(isinstance(one, str) for one in labels):
        census = Labels(labels).census(codes)
        check_spelling(census.labels, census.rows, label)
    import narwhals as nw

    return Table(codes, series_names(series), nw.maybe_get_index(series)), labels
