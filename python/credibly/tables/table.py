"""Arrays, series and data frames as numbers with their names and index."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from credibly.errors import InputError, counted, listed
from credibly.numeric import Array
from credibly.tables.arrays import COPIED_BYTES, READABLE, real_array
from credibly.tables.arrow import readable
from credibly.tables.designs import Columns, Sparse
from credibly.tables.encoding import is_missing
from credibly.tables.kinds import LABELS, NUMBERS, Kind, Labels, conform
from credibly.tables.series import as_series, chunks_in_place, library_of, read_column, series_names
from credibly.tables.text import folded


class Table(NamedTuple):
    values: Array
    names: tuple[str, ...] | None = None
    row_labels: Any = None
    kinds: tuple[Kind | Labels, ...] | None = None
    """None if all the columns are numbers."""

    @classmethod
    def of_series(cls, values: Array, series: Any, kinds: tuple[Labels] | None = None) -> "Table":
        """With the name and the index of a narwhals series, if there is one."""
        if series is None:
            return cls(values, kinds=kinds)
        return cls(values, series_names(series), _index(series.to_native()), kinds)

    @property
    def found(self) -> tuple[Kind | Labels, ...]:
        """What each column holds."""
        return self.kinds or (NUMBERS,) * prod(self.values.shape[1:])


def _has_rows(value: Any) -> bool:
    is_single = isinstance(value, str) or getattr(value, "shape", None) == ()
    return hasattr(value, "__len__") and not is_single


def _index(native: Any) -> Any:
    return native.index if hasattr(native, "iat") else None


class Frame:
    """Named columns, which are converted only when asked for."""

    def __init__(self, value: Any, label: str) -> None:
        self.label, self.row_labels = label, None
        self._frame: Any = None
        self._columns: Any = None
        self._taken: dict[str, Any] = {}
        if isinstance(value, np.ndarray):
            self._columns = np.atleast_1d(value)
            keys, self._length = list(value.dtype.names or ()), len(self._columns)
        elif isinstance(value, Mapping):
            keys = list(value)
            self._read_dict(value)
        elif type(value).__name__ == "DataFrame" and library_of(value) in ("pandas", "polars"):
            # Wrapping these would cost more than a small fit.
            keys, self._length = np.asarray(value.columns, object).tolist(), len(value)
            self._columns, self.row_labels = value, _index(value)
        else:
            import narwhals as nw

            value = readable(value)
            try:
                self._frame = nw.from_native(value, eager_only=True)
            except (TypeError, nw.exceptions.DuplicateError) as error:
                message = f"{label} cannot be read as a data frame in memory: {error}"
                raise InputError(message) from error
            keys, self._length = self._frame.columns, len(self._frame)
            self.row_labels = _index(value)
            if self._frame.implementation.value in ("pandas", "polars", "pyarrow"):
                self._columns = value
        self._keys = {str(key): key for key in keys}
        self.names = tuple(self._keys)
        for name, count in Counter(map(str, keys)).items():
            if count > 1:
                raise InputError(f"{label} has {count} columns named {name!r}. Rename them.")

    def _read_dict(self, columns: Mapping[Any, Any]) -> None:
        """A single value stands for every row."""
        if sparse := [key for key, one in columns.items() if hasattr(one, "tocsr")]:
            raise InputError(f"Column {sparse[0]!r} is a sparse matrix. Pass it alone, as X.")
        lists = {key: one for key, one in columns.items() if _has_rows(one)}
        tables = {f"column {key!r}": Table(one, None, _index(one)) for key, one in lists.items()}
        self._length = len(next(iter(lists.values()), [None]))
        self.row_labels = check_aligned(tables)
        self._columns = {
            key: lists[key] if key in lists else [np.asarray(one, object)[()]] * self._length
            for key, one in columns.items()
        }

    def names_but(self, arguments: Iterable[Any]) -> tuple[str, ...]:
        """A column that an argument names is not also a predictor."""
        taken = {one for one in arguments if isinstance(one, str)}
        return tuple(name for name in self.names if name not in taken)

    def column(self, name: str) -> Any:
        """One column as the user holds it. It is kept, since pandas is slow to give one."""
        if self._columns is None:
            return self._frame.get_column(self.key(name)).to_native()
        if name not in self._taken:
            self._taken[name] = self._columns[self.key(name)]
        return self._taken[name]

    def is_boolean(self, name: str) -> bool:
        column = self.column(name)
        if isinstance(dtype := getattr(column, "dtype", None), np.dtype) and dtype.kind != "O":
            return dtype.kind == "b"
        if getattr(dtype, "name", None) in ("str", "string", "category"):
            return False
        if (series := as_series(column)) is not None and (kind := str(series.dtype)) != "Object":
            return kind == "Boolean"
        # Missing values make a column of objects.
        answers = (isinstance(one, bool | np.bool_) for one in column if not is_missing(one))
        return next(answers, False) and all(answers)

    def key(self, name: str) -> Any:
        if name not in self._keys:
            from difflib import get_close_matches

            plain = {folded(one): one for one in self.names}
            near = get_close_matches(folded(name), plain, 1, 0.8)
            shown = listed([repr(one) for one in self.names], most=12)
            hint = f"Did you mean {plain[near[0]]!r}?" if near else f"It has {shown:.600}."
            raise InputError(f"{self.label} has no column {name!r}. {hint}")
        return self._keys[name]

    def table(
        self,
        names: Sequence[str],
        kinds: Sequence[Kind] | None = None,
        marked: Collection[str] = (),
    ) -> Table:
        """Some columns, which must be of `kinds` if those are given. The `marked` hold labels."""
        names, keys = tuple(names), [self.key(name) for name in names]
        if kinds is not None:
            marked = {name for name, kind in zip(names, kinds, strict=True) if kind.name == LABELS}
        plain = not marked and set(kinds or ()) <= {NUMBERS}
        small = 8 * self._length * len(names) <= COPIED_BYTES
        if plain and (block := self._block(keys, small)) is not None:
            return Table(block, names, self.row_labels)
        chunks, found = [], list[Kind | Labels]()
        for index, name in enumerate(names):
            label, column = f"{self.label}, column {name!r}", self.column(name)
            kind: Kind | Labels = NUMBERS
            parts = None if name in marked else chunks_in_place(column)
            if parts is None:
                values, kind = read_column(column, label, name in marked)
                parts = [values]
            if kinds is not None and name not in marked and kind != kinds[index]:
                conform(Columns([parts])[:, 0], kind, kinds[index], label)
                kind = kinds[index]
            chunks.append(parts)
            found.append(kind)
        numeric = all(kind == NUMBERS for kind in found)
        # `Columns` has all of an array's methods that the rows of a regression need.
        values = cast(Array, Columns(chunks)) if names else np.empty((self._length, 0))
        values = values.copy() if small else values
        return Table(values, names, self.row_labels, None if numeric else tuple(found))

    def _block(self, keys: list[Any], small: bool) -> Array | None:
        """The whole of a pandas frame of floats, if it is small or pandas holds it as one array."""
        native = self._columns
        if not (hasattr(native, "iloc") and keys and keys == list(self._keys.values())):
            return None
        types = set(native.dtypes)
        if len(types) > 1 or not isinstance(kind := types.pop(), np.dtype) or kind not in READABLE:
            return None
        if not small and len({id(native[key].values.base) for key in keys}) > 1:
            return None
        return real_array(native.to_numpy(), self.label)


def is_dask(*values: Any) -> bool:
    """Whether any is a Dask array, data frame or series."""
    return "dask" in sys.modules and any(hasattr(type(one), "to_delayed") for one in values)


def as_frame(value: Any, label: str) -> Frame | None:
    """`value` by its column names, if it has any."""
    if isinstance(value, np.ndarray):
        return None if value.dtype.names is None else Frame(value, label)
    # SciPy's dictionary of keys is a mapping too.
    is_dict = isinstance(value, Mapping) and not hasattr(value, "tocsr")
    if hasattr(type(value), "columns") or is_dict:
        return Frame(value, label)
    return value if isinstance(value, Frame) else None


def read_table(value: Any, label: str) -> Table:
    """All of `value`, which must be numbers, in the shape that it came in."""
    if type(value) is Table:
        return value
    if type(value) is np.ndarray and value.dtype.names is None:
        return Table(real_array(value, label))
    if (frame := as_frame(value, label)) is not None:
        table = frame.table(frame.names, [NUMBERS] * len(frame.names))
        return Table(np.asarray(table.values), table.names, table.row_labels)
    series = as_series(value)
    if series is None:
        return Table(real_array(value, label))
    names = series_names(series)
    values = _numbers(series, label if names is None else f"{label} ({names[0]!r})")
    return Table.of_series(values, series)


def _numbers(series: Any, label: str) -> Array:
    chunks = chunks_in_place(series.to_native())
    if chunks is not None:
        return real_array(chunks[0] if len(chunks) == 1 else np.concatenate(chunks), label)
    values, found = read_column(series.to_native(), label)
    values = Columns([[values]]).column(0) if isinstance(found, Labels) else values
    conform(values, found, NUMBERS, label)
    return values


def read_vector(value: Any, label: str) -> Table:
    """One value for each row, from a vector or a single column."""
    table = read_table(value, label)
    shape = table.values.shape
    if len(shape) == 1:
        return table
    if len(shape) == 2 and shape[1] == 1:
        return Table(table.values[:, 0], table.names, table.row_labels)
    raise InputError(f"{label} must have one value for each row, but its shape is {shape}.")


def read_matrix(value: Any, label: str) -> Table:
    """Rows by columns. A vector is one column."""
    if type(value) is not np.ndarray and hasattr(value, "tocsr"):
        return Table(cast(Array, Sparse.read(value, label)))
    table = read_table(value, label)
    if (axes := table.values.ndim) > 2:
        raise InputError(f"{label} must be rows by columns, but its shape is {table.values.shape}.")
    return table if axes == 2 else Table(table.values.reshape(-1, 1), table.names, table.row_labels)


def check_aligned(tables: dict[str, Table]) -> Any:
    """Rows are paired by position, so lengths and any pandas indexes must agree. Returns that."""
    first, indexed = next(iter(tables), ""), None
    for label, table in tables.items():
        if len(table.values) != len(tables[first].values):
            raise InputError(
                f"{first} has {counted(len(tables[first].values), 'row')} "
                f"but {label} has {len(table.values):,}. They must be of equal length."
            )
        if table.row_labels is None:
            continue
        if indexed is not None and not table.row_labels.equals(tables[indexed].row_labels):
            raise InputError(
                f"The indexes of {indexed} and {label} disagree, so their rows may not belong "
                "together. Align them, or pass .to_numpy() to pair the rows by position."
            )
        indexed = label
    return None if indexed is None else tables[indexed].row_labels


def pandas_index(*values: Any) -> Any:
    """That of the first to have one."""
    for one in values:
        if (index := one.row_labels if type(one) is Frame else _index(one)) is not None:
            return index
    return None
