"""Turns anything that holds real numbers into an array that the core can read in place."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.numeric import Array, chunks, reserve

READABLE = (np.dtype(np.float64), np.dtype(np.float32))

# Copying this much takes microseconds, and frees the result from the caller's arrays.
COPIED_BYTES = 1 << 20
# Beyond this, float64 skips whole numbers.
EXACT_INTEGERS = 2**53
# Rounding such numbers may move them by this share of their range.
TOLERABLE_ROUNDING = 1e-7

_KINDS = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}


def place(label: str, index: tuple[int, ...]) -> str:
    """Where a value is, such as "X, row 3, column 1"."""
    axes = zip(("row", "column"), index, strict=False)
    return ", ".join([label, *(f"{axis} {position}" for axis, position in axes)])


def real_array(value: Any, label: str) -> Array:
    """`value` as native float64 or float32, with NaN where it is masked or None.

    Arrays that are already of those types are not copied, whatever their strides.
    """
    if type(value) is np.ndarray and value.dtype in READABLE:
        return value
    if hasattr(value, "toarray"):
        raise InputError(f"{label} is a sparse matrix, as only X may be. Pass {label}.toarray().")
    if _has_mask(value):
        masked = np.ma.asarray(value)
        hidden = np.ma.getmaskarray(masked)
        if not hidden.any():
            return real_array(masked.data, label)
        return with_gaps(real_array(masked.data[~hidden], label), hidden, np.nan)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"The rows of {label} differ in length.") from error
    listed = isinstance(value, list | tuple)
    # NumPy turns a mixed list into one type, which would hide its text or round its integers.
    if listed and (array.dtype.kind in "US" or (array.dtype.kind == "f" and is_large(array))):
        array = np.array(value, dtype=object)
    return _converted(array, label)


def with_gaps(present: NDArray[Any], absent: NDArray[np.bool_], gap: Any) -> NDArray[Any]:
    """The `present` values in their places, and `gap` in those that are `absent`."""
    if not absent.any():
        return present
    whole = np.full(absent.shape, gap)
    whole[~absent] = present
    return whole


def _has_mask(value: Any) -> bool:
    if isinstance(value, list | tuple):
        # `numpy.ma` is slow to import, so it is asked only about subclasses of arrays.
        subclasses = (kind for kind in set(map(type, value)) if issubclass(kind, np.ndarray))
        return any(hasattr(kind, "mask") for kind in subclasses)
    return isinstance(value, np.ndarray) and hasattr(type(value), "mask")


def _converted(array: NDArray[Any], label: str) -> Array:
    if array.dtype in READABLE:
        return array
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, label)
    if kind not in "biuf":
        held = _KINDS.get(kind, "text")
        raise InputError(
            f"{label} holds {held}, and an array must hold real numbers. Predictors that are "
            "labels or dates go in a data frame, or in a dict of columns."
        )
    if kind in "iu" and is_large(array):
        for name, column in _columns(array, label):
            _check_integers(np.unique(column).tolist(), name)
    with np.errstate(over="ignore"):
        return array.astype(np.float64)


def is_large(array: NDArray[Any]) -> bool:
    if array.dtype.itemsize < 8 or not array.size:
        return False
    if array.dtype.kind == "f":
        return bool((np.abs(array) >= EXACT_INTEGERS).any())
    # The second pass over each part finds it in cache.
    array = np.atleast_1d(array)
    parts = (array[rows] for rows in chunks(len(array), 4 * array[0].size))
    return any(part.max() >= EXACT_INTEGERS or part.min() <= -EXACT_INTEGERS for part in parts)


def _columns(array: NDArray[Any], label: str) -> list[tuple[str, NDArray[Any]]]:
    if array.ndim != 2:
        return [(label, array.ravel())]
    return [(f"{label}, column {index}", column) for index, column in enumerate(array.T)]


def _from_objects(array: NDArray[Any], label: str) -> Array:
    result = np.empty(array.shape)
    for index, item in np.ndenumerate(array):
        if item is not None and not isinstance(item, Real | Decimal | np.bool_):
            raise InputError(f"{place(label, index)} is {item!r:.60}, which is not a real number.")
        try:
            result[index] = np.nan if item is None else float(item)
        except OverflowError as error:
            raise InputError(f"{place(label, index)} is too large for float64.") from error
    if is_large(result):
        for name, column in _columns(array, label):
            _check_integers(sorted({int(v) for v in column if isinstance(v, Integral)}), name)
    return result


def _check_integers(distinct: list[int], label: str) -> None:
    """Refuse increasing integers that float64 would merge, or move by much of their range."""
    if len(distinct) < 2:
        return
    rounded = [int(float(value)) for value in distinct]
    advice = "Subtract a round number near them, in integers, first."
    for index in range(1, len(distinct)):
        if rounded[index - 1] == rounded[index]:
            raise InputError(
                f"{label} holds the integers {distinct[index - 1]} and {distinct[index]}, "
                f"which float64 would merge. {advice}"
            )
    moved = max(abs(exact - near) for exact, near in zip(distinct, rounded, strict=True))
    if moved > TOLERABLE_ROUNDING * (distinct[-1] - distinct[0]):
        raise InputError(
            f"{label} holds integers from {distinct[0]} to {distinct[-1]}, "
            f"which float64 would move by up to {moved}. {advice}"
        )


def new_matrix(rows: int, columns: int) -> Array:
    """To fill by columns. A small one is in the order that small inputs are copied to, so that
    the same numbers give the same bits."""
    reserve(rows * columns, "A matrix of {:,} rows by {:,} columns", rows, columns)
    return np.empty((rows, columns), order="C" if 8 * rows * columns <= COPIED_BYTES else "F")
