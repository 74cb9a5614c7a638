"""Arrays, series and data frames as numbers with their names and index."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credibly.data.arrays import real_array
from credibly.data.kinds import NUMBERS, Kind, Labels
from credibly.data.series import as_series, read_numbers, series_names
from credibly.errors import InputError, counted
from credibly.numeric import Array

if TYPE_CHECKING:
    from credibly.data.frames import Frame


class Table(NamedTuple):
    values: Array
    names: tuple[str, ...] | None = None
    row_labels: Any = None
    kinds: tuple[Kind | Labels, ...] | None = None
    """None if all the columns are numbers. Otherwise `values` is an array of our own."""

    @property
    def found(self) -> tuple[Kind | Labels, ...]:
        """What each column of a matrix holds."""
        return self.kinds or (NUMBERS,) * self.values.shape[1]


def is_dask(*values: Any) -> bool:
    """Whether any is a Dask array, data frame or series."""
    return any(map(_is_dask_type, map(type, values)))


@lru_cache
def _is_dask_type(kind: type) -> bool:
    return hasattr(kind, "to_delayed")


def as_frame(value: Any, label: str) -> "Frame | None":
    """`value` by its column names, if it has any."""
    if isinstance(value, np.ndarray):
        if value.dtype.names is None:
            return None
    elif not (hasattr(type(value), "columns") or isinstance(value, Mapping)):
        return None
    from credibly.data.frames import Frame

    return Frame(value, label)


def read_table(value: Any, label: str) -> Table:
    """All of `value`, which must be numbers, in the shape that it came in."""
    if type(value) is Table:
        return value
    if type(value) is np.ndarray and value.dtype.names is None:
        return Table(real_array(value, label))
    if (frame := as_frame(value, label)) is not None:
        table = frame.table(frame.names, [NUMBERS] * len(frame.names))
        return table._replace(values=np.asarray(table.values))
    series = as_series(value)
    if series is None:
        return Table(real_array(value, label))
    import narwhals as nw

    names = series_names(series)
    values = read_numbers(series, label if names is None else f"{label} ({names[0]!r})")
    return Table(values, names, nw.maybe_get_index(series))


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


def check_aligned(tables: dict[str, Table]) -> Any:
    """Rows are paired by position, so lengths and any pandas indexes must agree. Returns that."""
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
    return None if indexed is None else tables[indexed].row_labels
