"""Small array helpers that every layer uses."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credibly.errors import OutOfMemoryError

Array: TypeAlias = NDArray[np.float64]
# In quotes, because `numpy.random` is slow to import.
Generator: TypeAlias = "np.random.Generator"

# Far enough below overflow to leave room for a few sums.
LARGEST = 1e300
EPSILON = float(np.finfo(np.float64).eps)
LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))

# Temporaries of this many values stay in cache and never add much to the memory in use.
CHUNK_VALUES = 1 << 17


@cache
def special() -> Any:
    """`scipy.special`, which takes longer to import than this whole package."""
    import scipy.special

    return scipy.special


def reserve(values: int, purpose: str, *sizes: int) -> None:
    """Raise unless there is room for this many floats. Running out inside the core would abort."""
    if values < 1 << 20:
        return
    try:
        np.empty(values)
    except MemoryError:
        raise OutOfMemoryError(
            f"{purpose.format(*sizes)} would need about {8e-9 * values:.2g} GB, which this "
            "process cannot get."
        ) from None


def read_only(array: Array) -> Array:
    """Freeze an array that nothing else holds."""
    array.setflags(write=False)
    return array


def filled(values: Array | None, absent: float, count: int) -> Array:
    """An optional column, such as the offsets, as `count` floats."""
    return np.full(count, absent) if values is None else values.astype(np.float64)


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` whose temporaries, `width` values a row, stay small."""
    step = max(CHUNK_VALUES // max(width, 1), 16)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def norm(values: Array) -> Array:
    """Euclidean norms along the last axis, whose squares need not be representable."""
    squares = np.einsum("...i,...i", values, values)
    if np.all((squares > 1 / LARGEST**0.9) & (squares < LARGEST)):
        return np.asarray(np.sqrt(squares))
    largest = np.max(np.abs(values), axis=-1, initial=0.0)
    unit = np.where((largest > 0) & np.isfinite(largest), largest, 1.0)
    scaled = values / unit[..., None]
    return np.asarray(unit * np.sqrt(np.einsum("...i,...i", scaled, scaled)))


def whole_if_near(values: Array) -> Array:
    """Without the rounding of counts that were computed, such as shares times a total."""
    nearest = np.rint(values, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(values - nearest) <= 1e-12 * nearest, nearest, values)
