"""The arguments of a regression, when some are Dask collections."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.interop.dask.graph import Arguments, Split, matched, without_rows
from credibly.interop.dask.partitions import Batch, Partitions
from credibly.tables.table import is_dask


class Collections:
    """The arguments of a call that has Dask collections, cut alike."""

    def __init__(self, x: Any, y: Any, side: Arguments) -> None:
        self._formula = x if isinstance(x, str) else None
        if self._formula is not None:
            if not _is_frame(y):
                raise InputError("With Dask, a formula needs a Dask data frame.")
            x, y = y, None
        self._arguments = matched({"X": x, "y": y} | side)

    def without_rows(self) -> tuple[Any, Any, Arguments]:
        """As they were given, but in memory and empty."""
        x, y, side = _apart(without_rows(self._arguments))
        return (x, y, side) if self._formula is None else (self._formula, x, side)

    def map(self, schema: Schema, parse: Callable[[Any, Any, Arguments], Any]) -> Partitions:
        """`parse(x, y, side)` of each partition, when a pass needs it."""
        split = Split.of(narrowed(schema, self._arguments))
        return Partitions(schema, [Batch(split, partial(_parsed, parse))])


def _apart(arguments: Arguments) -> tuple[Any, Any, Arguments]:
    side = dict(arguments)
    return side.pop("X"), side.pop("y"), side


def _parsed(parse: Callable[..., Any], arguments: Any) -> Any:
    return replace(parse(*_apart(arguments)), index=arguments.index)


def _is_frame(value: Any) -> bool:
    # Dask's series have `columns` too.
    return is_dask(value) and hasattr(type(value), "columns") and value.ndim == 2


def narrowed(schema: Schema, arguments: Arguments) -> Arguments:
    """With only the columns of a frame that the model may need, so that Dask reads no others."""
    frame = arguments["X"]
    if schema.given.columns is None or not _is_frame(frame):
        return arguments
    names = {*schema.given.names, schema.response, *dict(schema.side_columns).values()}
    names |= {value for value in arguments.values() if isinstance(value, str)}
    names |= set(schema.group_columns)
    names |= {name for derived in schema.derived.values() for name in derived.names}
    keys = [key for key in frame.columns if str(key) in names] or list(frame.columns[:1])
    return arguments | {"X": frame[keys]}
