"""What the public functions accept. The libraries named here are needed only to check types."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from credibly.numeric import Array


class Collection(Protocol):
    """A frame, series or array of pandas, polars, pyarrow or Dask."""

    def __getitem__(self, key: Any, /) -> Any: ...


TableLike: TypeAlias = ArrayLike | Collection | Mapping[str, ArrayLike | Collection]
"""Rows by columns: an array, a data frame, or a dict of columns."""

Column: TypeAlias = ArrayLike | Collection | str
"""A value for each row, one for all rows, or the name of a column of the frame."""

By: TypeAlias = Column | Sequence[Column]
"""The labels of segments, the name of their column, or a list of several of either."""

Groups: TypeAlias = By | bool
"""The labels of new rows' levels. True reads them from the frame, and False makes them unseen."""
Numbers: TypeAlias = float | Array
"""One number for a single distribution, and an array for an array of them."""

Parameter: TypeAlias = Numbers | Any
"""A distribution's field, which holds `Numbers`. `Any` lets its constructor take any array_like."""
