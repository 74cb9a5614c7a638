"""Arrays, records, series and data frames as numbers with their names and index."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from credibly.errors import InputError, counted
from credibly.inputs.arrays import real_array
from credibly.numeric import Array


class Table(NamedTuple):
    values: Array
    names: tuple[str, ...] | None = None
    row_labels: Any = None


class NamedColumns:
    """A data frame or an array of records, whose columns are converted only when asked for."""

    def __init__(self, source: Any, keys: Sequence[Any], label: str, row_labels: Any) -> None:
        self._source, self._label, self._row_labels = source, label, row_labels
        self._keys = {str(key): key for key in keys}
        self.names = tuple(self._keys)
        _refuse_repeats(keys, label)

    def column(self, name: str) -> Any:
        """One column as the user holds it."""
        key = self._key(name)
        if isinstance(self._source, np.ndarray):
            return self._source[key]
        return self._source.get_column(key).to_native()

    def table(self, names: Sequence[str]) -> Table:
        keys = [self._key(name) for name in names]
        if not isinstance(self._source, np.ndarray) and keys and keys == self._source.columns:
            import narwhals as nw

            if set(self._source.schema.dtypes()) in ({nw.Float64()}, {nw.Float32()}):
                values = real_array(self._source.to_numpy(), self._label)
                return Table(values, tuple(names), self._row_labels)
        values = np.empty((len(self._source), len(names)), order="F")
        for position, name in enumerate(names):
            label = f"{self._label}, column {name!r}"
            values[:, position] = read_vector(self.column(name), label).values
        return Table(values, tuple(names), self._row_labels)

    def _key(self, name: str) -> Any:
        if name not in self._keys:
            shown = ", ".join(map(repr, self.names[:12])) + (", ..." * (len(self.names) > 12))
            raise InputError(f"{self._label} has no column {name!r}. It has {shown}.")
        return self._keys[name]


def _refuse_repeats(keys: Sequence[Any], label: str) -> None:
    for name, count in Counter(map(str, keys)).items():
        if count > 1:
            raise InputError(f"{label} has {count} columns named {name!r}. Rename them.")


def named_columns(value: Any, label: str) -> NamedColumns | None:
    """`value` by its column names, if it has any."""
    if isinstance(value, np.ndarray):
        names = value.dtype.names
        return None if names is None else NamedColumns(np.atleast_1d(value), names, label, None)
    if not hasattr(value, "columns"):
        return None
    import narwhals as nw

    try:
        frame = nw.from_native(value, eager_only=True)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise InputError(f"{label} cannot be read as a data frame in memory: {error}") from error
    return NamedColumns(frame, frame.columns, label, nw.maybe_get_index(frame))


def as_series(value: Any) -> Any:
    """`value` as a narwhals series, if it is a series of some data frame library."""
    if isinstance(value, np.ndarray | list | tuple | float | int):
        return None
    import narwhals as nw

    series = nw.from_native(value, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def read_table(value: Any, label: str) -> Table:
    """All of `value`, in the shape that it came in."""
    columns = named_columns(value, label)
    if columns is not None:
        return columns.table(columns.names)
    series = as_series(value)
    if series is None:
        return Table(real_array(value, label))
    import narwhals as nw

    return Table(_series_values(series, label), series_names(series), nw.maybe_get_index(series))


def series_names(series: Any) -> tuple[str] | None:
    return None if series.name in (None, "") else (str(series.name),)


def _series_values(series: Any, label: str) -> Array:
    import narwhals as nw

    kind = series.dtype
    if not (kind.is_numeric() or kind in (nw.Boolean, nw.Object, nw.Unknown)):
        raise InputError(f"{label} is of type {kind}, and a regression needs numbers. Convert it.")
    absent = series.is_null().to_numpy()
    if not absent.any():
        return _numbers(series, label)
    values = np.full(len(series), np.nan)
    values[~absent] = _numbers(series.drop_nulls(), label)
    return values


def _numbers(series: Any, label: str) -> Array:
    import narwhals as nw

    too_wide = series.dtype in (nw.Int128, nw.UInt128)
    return real_array(series.to_list() if too_wide else series.to_numpy(), label)


def read_vector(value: Any, label: str) -> Table:
    """One value for each row, from a vector or a single column."""
    table = read_table(value, label)
    shape = table.values.shape
    if len(shape) == 1:
        return table
    if len(shape) == 2 and shape[1] == 1:
        return table._replace(values=table.values[:, 0])
    raise InputError(f"{label} must have one value for each row, but its shape is {shape}.")


def as_matrix(table: Table, label: str) -> Array:
    """The values as rows by columns. A vector is one column."""
    values = table.values
    if values.ndim > 2:
        raise InputError(f"{label} must be rows by columns, but its shape is {values.shape}.")
    return values if values.ndim == 2 else values.reshape(-1, 1)


def check_aligned(tables: dict[str, Table]) -> None:
    """Rows are paired by position, so lengths must agree, and so must any pandas indexes."""
    (first, reference), *others = tables.items()
    indexed = None if reference.row_labels is None else first
    for label, table in others:
        if len(table.values) != len(reference.values):
            raise InputError(
                f"{first} has {counted(len(reference.values), 'row')} "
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
