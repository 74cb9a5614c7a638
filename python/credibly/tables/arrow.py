"""Arrow's batches and arrays, in the layouts that narwhals can read."""

import sys
from typing import Any

from credibly.errors import InputError


def readable(value: Any) -> Any:
    """Arrow's batches as tables, and its arrays, alone or in pandas, in their plainest layout.
    Anything else is returned as it is."""
    if (pa := sys.modules.get("pyarrow")) is None:
        return value
    if isinstance(value, pa.RecordBatch):
        return pa.Table.from_batches([value])
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _plain(pa, pa.chunked_array(value) if isinstance(value, pa.Array) else value)
    if not (hasattr(value, "iloc") and hasattr(getattr(value, "dtype", None), "pyarrow_dtype")):
        return value
    import pandas as pd

    column = _plain(pa, pa.chunked_array(value.array.__arrow_array__()))
    if pa.types.is_dictionary(column.type):
        values = column.to_pandas().array
    else:
        values = pd.arrays.ArrowExtensionArray(column)
    return pd.Series(values, index=value.index, name=value.name)


def _plain(pa: Any, column: Any) -> Any:
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return _plain(pa, pc.run_end_decode(column))
    if pa.types.is_dictionary(kind):
        # Nulls may hide in the dictionary, and each chunk may have its own.
        chunks = [(one.indices, _plain(pa, one.dictionary)) for one in column.chunks]
        if not chunks:
            return column
        labels = pc.unique(pa.concat_arrays([own for _, own in chunks])).drop_null()
        codes = (pc.index_in(own, value_set=labels).take(indices) for indices, own in chunks)
        parts = [pa.DictionaryArray.from_arrays(one, labels, ordered=kind.ordered) for one in codes]
        return pa.chunked_array(parts)
    if pa.types.is_interval(kind) or "list_view" in str(kind):
        raise InputError(f"A column is of Arrow's type {kind}. Convert it to numbers or text.")
    views = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    return column.cast(views[str(kind)]) if str(kind) in views else column
