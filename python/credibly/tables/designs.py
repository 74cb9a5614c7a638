"""Predictors that are not one array, in the forms that the core reads in place."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import InputError
from credibly.numeric import Array, reserve
from credibly.tables.arrays import new_matrix, real_array

Codes: TypeAlias = NDArray[np.int32]
"""Each row's position among some labels. A missing one is negative."""
Chunks: TypeAlias = list[NDArray[Any]]
"""One column in pieces: float64, float32, int64, bool or codes."""


class Design:
    """It has those methods of an array that the rows of a regression need."""

    shape: tuple[int, int]
    ndim = 2

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """Rows by a slice, a mask or positions, and perhaps one column."""
        if isinstance(index, tuple):
            return self.column(index[1])[index[0]]
        if isinstance(index, slice) and index == slice(None):
            return self
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.array(index)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
        return Sparse.of_rows(self, rows) if is_sparse(self) else self._dense(rows)

    def column(self, index: int) -> Array:
        """As float64, which may be the caller's own array."""
        raise NotImplementedError

    def _dense(self, rows: NDArray[np.intp] | None) -> Array:
        values = new_matrix(len(self if rows is None else rows), self.shape[1])
        _core.fill_dense(self, rows, values)
        return values

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self._dense(None), dtype)

    def copy(self) -> Any:
        return deepcopy(self) if is_sparse(self) else self._dense(None)

    def view(self) -> Self:
        return self


class Columns(Design):
    def __init__(self, chunks: list[Chunks]) -> None:
        self.chunks = chunks
        self.shape = sum(map(len, chunks[0])), len(chunks)
        self.nbytes = 8 * self.shape[0] * self.shape[1]

    def column(self, index: int) -> Array:
        first, *others = self.chunks[index]
        if not others and first.dtype == np.float64:
            return first
        return Columns([self.chunks[index]])._dense(None)[:, 0]


class Indicators(NamedTuple):
    """A column for each combination of some factors' levels."""

    first: int
    factors: list[tuple[Codes, int, int | None, int]]
    """The codes, the number of levels, any baseline, and the distance between their columns."""
    multiplier: Array | None


@dataclass(eq=False, repr=False)
class Coded(Design):
    """A model's columns, with its factors still as codes."""

    shape: tuple[int, int]
    dense: list[Chunks]
    dense_at: list[int]
    groups: list[Indicators]

    @property
    def nbytes(self) -> int:
        return 8 * len(self) * (len(self.dense) + len(self.groups))


@dataclass(eq=False, repr=False)
class Sparse(Design):
    """SciPy's CSR or CSC, with sorted indices and no repeats."""

    shape: tuple[int, int]
    by_rows: bool
    data: Array
    indices: NDArray[Any]
    indptr: NDArray[Any]

    @classmethod
    def read(cls, matrix: Any, label: str) -> "Sparse":
        """Only another format, or one with unsorted or repeated indices, is copied."""
        if matrix.ndim > 2:
            raise InputError(f"{label} must be rows by columns, but its shape is {matrix.shape}.")
        if matrix.ndim == 1 or matrix.format not in ("csr", "csc"):
            matrix = _as_csr(matrix, label)
        shape, data = (int(matrix.shape[0]), int(matrix.shape[1])), real_array(matrix.data, label)
        indices = map(np.ascontiguousarray, (matrix.indices, matrix.indptr))
        found = cls(shape, matrix.format == "csr", data, *indices)
        if found.is_canonical(label):
            return found
        matrix = matrix.copy()
        matrix.has_canonical_format = matrix.has_sorted_indices = False
        matrix.sum_duplicates()
        return cls.read(matrix, label)

    def is_canonical(self, label: str) -> bool:
        """It raises if the arrays are malformed, which SciPy's own routines would crash on."""
        try:
            return _core.check_sparse(self)
        except (TypeError, ValueError) as error:
            raise InputError(f"{label} is a malformed sparse matrix: {error}.") from None

    @classmethod
    def of_rows(cls, x: Any, rows: NDArray[np.intp]) -> "Sparse":
        return cls((len(rows), x.shape[1]), True, *_core.compress_rows(x, rows))

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    def column(self, index: int) -> Array:
        values = np.zeros(len(self))
        if self.by_rows:
            stored: Any = np.flatnonzero(self.indices[: self.indptr[-1]] == index)
            values[np.searchsorted(self.indptr, stored, "right") - 1] = self.data[stored]
        else:
            stored = slice(self.indptr[index], self.indptr[index + 1])
            values[self.indices[stored]] = self.data[stored]
        return values


def _as_csr(matrix: Any, label: str) -> Any:
    reserve(matrix.shape[0], "A sparse matrix of {:,} rows", matrix.shape[0])
    # SciPy checks the indices when it is asked to or makes a matrix, but not when it converts one.
    try:
        if matrix.format == "coo":
            matrix = type(matrix)((matrix.data, matrix.coords), matrix.shape)
        elif hasattr(matrix, "check_format"):
            (matrix := matrix.copy()).check_format()
    except ValueError as error:
        raise InputError(f"{label} is a malformed sparse matrix: {error}.") from None
    return (matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix).tocsr()


def is_sparse(x: Any) -> bool:
    """Whether its zeros are worth leaving out of a copy."""
    return isinstance(x, Coded | Sparse) and x.shape[1] > _core.NARROW


def chunks_of(x: Any, column: int) -> Chunks:
    return x.chunks[column] if isinstance(x, Columns) else [x[:, column]]


def stacked(parts: list[Any]) -> Any:
    """The rows of arrays or designs, one after another."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    own = [Sparse.of_rows(one, np.arange(len(one))) for one in parts]
    data, indices = np.hstack([one.data for one in own]), np.hstack([one.indices for one in own])
    indptr = np.cumsum(np.hstack([[0], *(np.diff(one.indptr) for one in own)]))
    return Sparse((len(indptr) - 1, parts[0].shape[1]), True, data, indices, indptr)
