"""Labels of any type as group numbers."""

from typing import Any

import numpy as np

from credibly.errors import InputError
from credibly.inputs.table import Table, as_series, named_columns, read_vector, series_names


def _is_missing(label: object) -> bool:
    # NaN does not equal itself, and pandas's NA will not say whether it does.
    same = label == label
    return label is None or not isinstance(same, bool | np.bool_) or not same


def read_groups(value: Any, label: str) -> Table:
    """Each row's group as a number, or NaN where its label is missing."""
    return _encode(value, label)[0]


def read_labels(value: Any, label: str) -> tuple[Table, tuple[Any, ...] | None]:
    """Numbers as they are. Other labels as their positions in the sorted labels that follow."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
        return read_vector(value, label), None
    if isinstance(value, np.ndarray) and value.dtype.kind == "b":
        return read_vector(value, label), (False, True)
    series = _series(value, label)
    if series is not None and series.dtype.is_numeric():
        return read_vector(value, label), None
    table, labels = _encode(value, label)
    categories = _categories(value, series)
    try:
        order = sorted(
            range(len(labels)), key=lambda code: categories.get(labels[code], labels[code])
        )
    except TypeError as error:
        raise InputError(f"{label} mixes labels of different types: {labels!r:.100}.") from error
    present = ~np.isnan(table.values)
    table.values[present] = np.argsort(order)[table.values[present].astype(np.intp)]
    return table, tuple(labels[code] for code in order)


def _series(value: Any, label: str) -> Any:
    frame = named_columns(value, label)
    return as_series(frame.column(frame.names[0]) if frame and len(frame.names) == 1 else value)


def _categories(value: Any, series: Any) -> dict[Any, int]:
    """The order of the labels, if the user has declared one."""
    if series is None:
        return {name: position for position, name in enumerate(getattr(value, "categories", ()))}
    import narwhals as nw

    # The categories of polars's plain Categorical are in no meaningful order.
    if series.dtype == nw.Categorical and series.implementation.is_pandas_like():
        order = series.to_native().cat.categories
    else:
        order = series.dtype.categories if series.dtype == nw.Enum else ()
    return {name: position for position, name in enumerate(order)}


def _encode(value: Any, label: str) -> tuple[Table, list[Any]]:
    """Each row's position among the distinct labels, and those."""
    names = row_labels = None
    series = _series(value, label)
    if series is not None:
        import narwhals as nw

        names, row_labels = series_names(series), nw.maybe_get_index(series)
        absent = series.is_null().to_numpy()
        labels = series.drop_nulls().to_numpy()
    else:
        masked: Any = np.ma.asarray(
            value, dtype=object if isinstance(value, list | tuple) else None
        )
        if masked.ndim == 2 and masked.shape[1] == 1:
            masked = masked[:, 0]
        if masked.ndim != 1:
            raise InputError(f"{label} needs one label a row, but its shape is {masked.shape}.")
        absent = np.ma.getmaskarray(masked)
        labels = masked.data[~absent]
    groups = np.full(len(absent), np.nan)
    if labels.dtype.kind == "O":
        seen: dict[object, int] = {}
        try:
            groups[~absent] = [
                np.nan if _is_missing(v) else seen.setdefault(v, len(seen)) for v in labels
            ]
        except TypeError as error:
            raise InputError(f"{label} needs one label a row, but holds lists.") from error
        return Table(groups, names, row_labels), list(seen)
    distinct, codes = np.unique(labels, return_inverse=True)
    groups[~absent] = np.where(labels != labels, np.nan, codes)
    return Table(groups, names, row_labels), distinct.tolist()
