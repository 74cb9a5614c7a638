"""Named columns of equal length, as results give them."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credibly.errors import InputError, counted, import_extra
from credibly.numeric import read_only
from credibly.results.summary import ShownAsSummary, Summary, number
from credibly.tables.text import label_text

# A longer table prints this many rows from each end.
MAX_SHOWN, END_ROWS = 40, 10


class Table(ShownAsSummary, Mapping[str, NDArray[Any]]):
    """A read-only mapping from names to columns, which prints as a table.

    Parameters
    ----------
    columns : mapping
        Vectors of one length, by name. They are copied.
    index : optional
        The rows' labels in `to_pandas()`.

    Examples
    --------
    >>> import credibly as cr
    >>> table = cr.Table({"shop": ["north", "south"], "slope": [0.25, 1.5]})
    >>> table
    shop    slope
    north  0.2500
    south   1.500
    >>> table["slope"]
    array([0.25, 1.5 ])
    >>> table.to_pandas().shape
    (2, 2)
    """

    def __init__(self, columns: Mapping[str, ArrayLike], *, index: Any = None) -> None:
        self._index = index
        self._columns = {str(name): np.array(one) for name, one in columns.items()}
        shapes = {name: one.shape for name, one in self._columns.items()}
        if len({*shapes.values()}) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise InputError(f"A Table needs vectors of one length, but has {shapes!r:.300}.")

    def __getitem__(self, name: str) -> NDArray[Any]:
        return read_only(self._columns[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table) or list(self) != list(other):
            return False
        pairs = zip(self.values(), other.values(), strict=True)
        return all(np.array_equal(a, b, a.dtype.kind == b.dtype.kind == "f") for a, b in pairs)

    @property
    def n_rows(self) -> int:
        """The length of each column. As for any mapping, `len` counts the columns."""
        return len(next(iter(self.values()), ()))

    def to_pandas(self) -> Any:
        """A pandas data frame, with its own copy of the columns."""
        return import_extra("pandas").DataFrame(self._columns, index=self._index)

    def to_polars(self) -> Any:
        """A polars data frame."""
        # polars leaves an array of objects opaque, but reads a list of them as text or dates.
        lists = {name: one.tolist() for name, one in self.items() if one.dtype == object}
        return import_extra("polars").DataFrame({**self, **lists}, strict=False)

    def summary(self) -> Summary:
        """The text that it prints as. Of a long table, that is the first and the last rows."""
        if self.n_rows <= MAX_SHOWN:
            cells, notes = {name: _cells(one) for name, one in self.items()}, []
        else:
            ends = ((name, one[:END_ROWS], one[-END_ROWS:]) for name, one in self.items())
            cells = {name: [*_cells(first), "...", *_cells(last)] for name, first, last in ends}
            notes = [counted(self.n_rows, "row")]
        text = [name for name, one in self.items() if one.dtype.kind not in "iuf"]
        return Summary("", {**cells}, notes, text)


def unused_heading(heading: str, taken: Container[str]) -> str:
    while heading in taken:
        heading += "_"
    return heading


def _cells(values: NDArray[Any]) -> list[str]:
    has_fractions = values.dtype.kind == "f" and not np.all(np.rint(values) == values)
    return [number(one) if has_fractions else label_text(one) for one in values]
