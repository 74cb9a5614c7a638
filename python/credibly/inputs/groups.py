"""Labels of any type as group numbers."""

from typing import Any

import numpy as np

from credibly.errors import InputError
from credibly.inputs.table import Table, as_series, named_columns


def _is_missing(label: object) -> bool:
    # NaN does not equal itself, and pandas's NA will not say whether it does.
    same = label == label
    return label is None or not isinstance(same, bool | np.bool_) or not same


def read_groups(value: Any, label: str) -> Table:
    """Each row's group as a number, or NaN where its label is missing."""
    row_labels = None
    frame = named_columns(value, label)
    series = as_series(frame.column(frame.names[0]) if frame and len(frame.names) == 1 else value)
    if series is not None:
        import narwhals as nw

        row_labels = nw.maybe_get_index(series)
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
    codes: Any
    if labels.dtype.kind == "O":
        seen: dict[object, int] = {}
        codes = [np.nan if _is_missing(v) else seen.setdefault(v, len(seen)) for v in labels]
    else:
        codes = np.where(labels != labels, np.nan, np.unique(labels, return_inverse=True)[1])
    groups = np.full(len(absent), np.nan)
    groups[~absent] = codes
    return Table(groups, None, row_labels)
