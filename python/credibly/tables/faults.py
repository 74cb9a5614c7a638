"""Finds the value that a computation could not use, to name it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import InputError
from credibly.execution import reading
from credibly.numeric import Array, chunks


def first_true(faults: NDArray[np.bool_]) -> int | None:
    return int(faults.argmax()) if faults.any() else None


def check_finite(
    values: Array,
    label: str,
    names: Sequence[str] | None = None,
    mask: NDArray[np.bool_] | None = None,
    advice: str = "",
) -> None:
    """Raise for the first NaN or infinity in the rows that count. `advice` is for a NaN."""
    # The core reads any form of table, but NumPy is quicker on one column of floats.
    if values.ndim == 1 and values.dtype.kind == "f" and np.isfinite(values).all():
        return
    bad = _core.faulty_rows(values, True, reading())
    if (row := first_true(bad if mask is None else bad & mask)) is None:
        return
    cells = np.ravel(values[row : row + 1])
    column, where = int(np.isfinite(cells).argmin()), label
    if values.ndim == 2:
        where += f", column {column if names is None else repr(names[column])}"
    if np.isnan(cells[column]) or cells.dtype == np.int32:
        raise InputError(
            f"Missing value (NaN or masked) in {where}, row {row}. Fill it in{advice}."
        )
    raise InputError(
        f"Infinite value (inf) in {where}, row {row}. Correct it, or leave the row out."
    )


def check_weights(weights: Array, advice: str = "") -> None:
    check_finite(weights, "weights", advice=advice)
    if (row := first_true(weights < 0)) is not None:
        raise InputError(f"Negative weight in row {row}: {weights[row]:g}. Weights are 0 or more.")


def check_counts(
    values: Array,
    label: str,
    mask: NDArray[np.bool_] | None = None,
    whole: bool = True,
    advice: str = "",
) -> None:
    """Raise for the first number below zero or, if `whole`, with a fraction. NaN passes."""
    for rows in chunks(len(values), 1):
        part = values[rows]
        bad = (part < 0) | (np.floor(part) < part) if whole else part < 0
        if mask is not None:
            bad &= mask[rows]
        if bad.any():
            row = rows.start + int(bad.argmax())
            hint = advice if values[row] > 0 else ""
            raise InputError(
                f"{label}, row {row} is {values[row]:.15g}, which is not a count.{hint}"
            )


def missing_rows(values: Array) -> NDArray[np.bool_]:
    """Which rows hold a NaN."""
    return _core.faulty_rows(values, False, reading())
