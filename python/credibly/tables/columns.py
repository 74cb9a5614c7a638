"""A data frame's columns as a matrix, without copying them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.numeric import Array, reserve

# Copying this much takes microseconds, and frees the result from the caller's arrays.
COPIED_BYTES = 1 << 20


def new_matrix(rows: int, columns: int) -> Array:
    """To fill by columns. A small one is in the order that small inputs are copied to, so that
    the same numbers give the same bits."""
    reserve(rows * columns, "A matrix of {:,} rows by {:,} columns", rows, columns)
    return np.empty((rows, columns), order="C" if 8 * rows * columns <= COPIED_BYTES else "F")


class Columns:
    """The core reads the chunks in place. Indexing gives the float64 array of some rows."""

    ndim = 2

    def __init__(self, chunks: list[list[NDArray[Any]]]) -> None:
        """`chunks` holds each column's vectors: float64, float32, int64 or bool."""
        self.chunks = chunks
        self.shape = sum(map(len, chunks[0])), len(chunks)
        self.nbytes = 8 * self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        """Rows by a slice, a mask or positions, and perhaps one column."""
        if isinstance(index, tuple):
            return Columns([self.chunks[index[1]]])[index[0]][:, 0]
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        order = np.argsort(rows, kind="stable")
        rows, values = rows[order], np.empty((len(rows), self.shape[1]), order="F")
        for column, chunks in zip(values.T, self.chunks, strict=True):
            firsts = np.cumsum([0, *map(len, chunks)])
            cuts = np.searchsorted(rows, firsts)
            for chunk in np.flatnonzero(np.diff(cuts)):
                part = slice(cuts[chunk], cuts[chunk + 1])
                column[order[part]] = chunks[chunk][rows[part] - firsts[chunk]]
        return values

    def copy(self) -> Array:
        values = new_matrix(*self.shape)
        for column, chunks in zip(values.T, self.chunks, strict=True):
            np.concatenate(chunks, out=column)
        return values

    def view(self) -> "Columns":
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self.copy(), dtype)
