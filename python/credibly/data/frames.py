"""Data frames, records and dicts of columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, cast

import numpy as np

from credibly.data.arrays import READABLE, real_array
from credibly.data.arrow import readable
from credibly.data.columns import COPIED_BYTES, Columns
from credibly.data.kinds import LABELS, NUMBERS, Kind, Labels
from credibly.data.series import (
    as_series,
    chunks_in_place,
    conform,
    is_missing,
    read_column,
)
from credibly.data.table import Table, check_aligned
from credibly.data.text import folded
from credibly.errors import InputError
from credibly.numeric import Array


class Frame:
    """Named columns, which are converted only when asked for."""

    def __init__(self, value: Any, label: str) -> None:
        self.label, self.row_labels = label, None
        self._frame: Any = None
        self._columns: Any = None
        if isinstance(value, np.ndarray):
            self._columns = np.atleast_1d(value)
            keys, self._length = list(value.dtype.names or ()), len(self._columns)
        elif isinstance(value, Mapping):
            keys = list(value)
            self._read_dict(value)
        else:
            import narwhals as nw

            value = readable(value)
            try:
                self._frame = nw.from_native(value, eager_only=True)
            except (TypeError, nw.exceptions.DuplicateError) as error:
                message = f"{label} cannot be read as a data frame in memory: {error}"
                raise InputError(message) from error
            keys, self._length = self._frame.columns, len(self._frame)
            self.row_labels = nw.maybe_get_index(self._frame)
            if self._frame.implementation.value in ("pandas", "polars", "pyarrow"):
                self._columns = value
        self._keys = {str(key): key for key in keys}
        self.names = tuple(self._keys)
        for name, count in Counter(map(str, keys)).items():
            if count > 1:
                raise InputError(f"{label} has {count} columns named {name!r}. Rename them.")

    def _read_dict(self, columns: Mapping[Any, Any]) -> None:
        """A single value stands for every row."""
        lists = {
            key: one
            for key, one in columns.items()
            if hasattr(one, "__len__")
            and not isinstance(one, str)
            and getattr(one, "shape", None) != ()
        }
        tables = {
            f"column {key!r}": Table(one, None, one.index if hasattr(one, "iloc") else None)
            for key, one in lists.items()
        }
        self._length = len(next(iter(lists.values()), [None]))
        if tables:
            self.row_labels = check_aligned(tables)
        self._columns = {
            key: lists[key] if key in lists else [np.asarray(one, object)[()]] * self._length
            for key, one in columns.items()
        }

    def column(self, name: str) -> Any:
        """One column as the user holds it."""
        key = self.key(name)
        return (
            self._columns[key]
            if self._columns is not None
            else self._frame.get_column(key).to_native()
        )

    def is_boolean(self, name: str) -> bool:
        column = self.column(name)
        if (series := as_series(column)) is not None:
            if (kind := str(series.dtype)) != "Object":
                return kind == "Boolean"
        elif getattr(column, "dtype", object) != np.dtype(object):
            return bool(column.dtype == np.dtype(bool))
        # Missing values make a column of objects.
        present = (one for one in column if not is_missing(one))
        return isinstance(next(present, None), bool | np.bool_) and all(
            isinstance(one, bool | np.bool_) for one in present
        )

    def key(self, name: str) -> Any:
        if name not in self._keys:
            plain = {folded(one): one for one in self.names}
            near = get_close_matches(folded(name), plain, 1, 0.8)
            shown = ", ".join(map(repr, self.names[:12])) + (", ..." * (len(self.names) > 12))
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
            label, column, parts = f"{self.label}, column {name!r}", self.column(name), None
            kind: Kind | Labels = NUMBERS
            if self._frame is not None and name not in marked:
                parts = chunks_in_place(column)
            if parts is None:
                values, kind = read_column(column, label, name in marked)
                parts = [values]
            if kinds is not None and name not in marked and kind != kinds[index]:
                conform(np.concatenate(parts), kind, kinds[index], label)
                kind = kinds[index]
            chunks.append(parts)
            found.append(kind)
        numeric = all(kind == NUMBERS for kind in found)
        if not names:
            values = np.empty((self._length, 0))
        else:
            # It has all of an array's methods that the rows of a regression need.
            values = (
                cast(Array, Columns(chunks)) if numeric and not small else Columns(chunks).copy()
            )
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
