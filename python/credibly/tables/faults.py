"""Finds the value that a computation could not use, to name it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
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
    for rows in chunks(len(values), values[:1].size):
        if (finite := np.isfinite(values[rows])).all():
            continue
        bad = ~finite
        if mask is not None:
            bad[~mask[rows]] = False
        if not bad.any():
            continue
        index = tuple(np.argwhere(bad)[0])
        where = label
        if values.ndim == 2:
            where += f", column {index[1] if names is None else repr(names[index[1]])}"
        where += f", row {rows.start + index[0]}"
        if np.isnan(values[rows][index]):
            raise InputError(f"Missing value (NaN or masked) in {where}. Fill it in{advice}.")
        raise InputError(f"Infinite value in {where}. Correct it, or leave the row out.")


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
    missing = np.empty(len(values), dtype=bool)
    for rows in chunks(len(values), values[:1].size):
        absent = np.isnan(values[rows])
        missing[rows] = absent if values.ndim == 1 else absent.any(axis=1)
    return missing
