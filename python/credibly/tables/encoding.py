"""Numbers the labels of one column, from its library's own encoding where it has one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import InputError
from credibly.execution import reading
from credibly.tables.arrays import with_gaps
from credibly.tables.designs import Codes


def is_missing(label: object) -> bool:
    # NaN does not equal itself, and pandas's NA will not say whether it does.
    same = label == label
    return label is None or not isinstance(same, bool | np.bool_) or not same


def unmasked(value: Any, label: str) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """Which entries of a vector are masked, and the others."""
    masked: Any = np.ma.asarray(value, dtype=object if isinstance(value, list | tuple) else None)
    if masked.ndim == 2 and masked.shape[1] == 1:
        masked = masked[:, 0]
    if masked.ndim != 1:
        raise InputError(f"{label} needs one value a row, but its shape is {masked.shape}.")
    absent = np.ma.getmaskarray(masked)
    return absent, masked.data[~absent]


def is_categorical(value: Any) -> bool:
    """Whether it is the array of a pandas column of categories."""
    return type(value).__name__ == "Categorical" and hasattr(value, "codes")


def encode(value: Any, series: Any, label: str) -> tuple[Codes, list[Any]]:
    """Each row's position among some distinct labels, and those. `series` is that of narwhals.

    A categorical type may bring labels that no row has.
    """
    if is_categorical(array := getattr(value, "array", value)) and len(array):
        return array.codes.astype(np.int32), np.asarray(array.categories, object).tolist()
    if series is None and type(value) is np.ndarray and value.ndim == 1:
        return _of_items(value, label)
    if series is None:
        absent, items = unmasked(value, label)
    elif series.implementation.is_pandas() and series.to_native().dtype == object:
        return _of_items(series.to_native().to_numpy(), label)
    elif (found := _of_library(series)) is not None:
        return found
    else:
        absent = series.is_null().to_numpy()
        present = series.drop_nulls() if absent.any() else series
        items = present.to_numpy() if series.dtype.is_numeric() else present.to_list()
    codes, labels = _of_items(items, label)
    return with_gaps(codes, absent, np.int32(-1)), labels


def _of_library(series: Any) -> tuple[Codes, list[Any]] | None:
    """For categories and text, which need no Python object for each row."""
    import narwhals as nw

    native, is_text = series.to_native(), series.dtype == nw.String
    if not (is_text or series.dtype in (nw.Categorical, nw.Enum)) or not len(series):
        return None
    if series.implementation.is_polars():
        import polars as pl

        labels = native.unique(maintain_order=True).drop_nulls().cast(pl.String)
        codes = native.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(-1)
        return codes.to_numpy(), labels.to_list()
    if series.implementation.is_pandas() and getattr(native.dtype, "storage", "") == "pyarrow":
        native = native.array.__arrow_array__()
    elif not series.implementation.is_pyarrow():
        return None
    if not is_text:
        array = native.combine_chunks()
        return array.indices.cast("int32").fill_null(-1).to_numpy(), array.dictionary.to_pylist()
    native = native.cast("large_string")
    array = native.chunk(0) if native.num_chunks == 1 else native.combine_chunks()
    _, bounds, text = array.buffers()
    bounds = np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset)
    absent = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    codes, firsts = _core.number_texts(np.frombuffer(text, np.uint8), bounds, absent, reading())
    return codes, array.take(firsts).to_numpy(zero_copy_only=False).tolist()


def _of_items(items: Any, label: str) -> tuple[Codes, list[Any]]:
    kind = items.dtype.kind if isinstance(items, np.ndarray) else "O"
    if kind in "ib" or (kind == "u" and items.itemsize < 8):
        codes, distinct = _core.number_integers(np.require(items, np.int64, ["C", "A"]), reading())
        return codes, distinct.astype(items.dtype).tolist()
    if kind in "US" and items.itemsize:
        text, bounds = np.ascontiguousarray(items), np.arange(len(items) + 1) * items.itemsize
        codes, firsts = _core.number_texts(text.view(np.uint8), bounds, None, reading())
        return codes, items[firsts].tolist()
    if kind != "O":
        distinct = np.unique(items)
        distinct = distinct[distinct == distinct]
        if kind == "f":
            return _core.level_positions(
                distinct, items.astype(float), reading()
            ), distinct.tolist()
        codes = np.where(items != items, -1, np.searchsorted(distinct, items)).astype(np.int32)
        return codes, list(distinct) if kind == "M" else distinct.tolist()
    if not isinstance(items, np.ndarray):
        return _of_objects(items, label)
    # Readers of files make one object for each label, so that few are left to compare.
    codes, firsts = _core.number_objects(items, reading())
    table, labels = _of_objects(items[firsts].tolist(), label)
    return codes if len(labels) == len(table) else table[codes], labels


def _of_objects(items: list[Any], label: str) -> tuple[Codes, list[Any]]:
    try:
        table = dict.fromkeys(items, -1)
    except TypeError as error:
        raise InputError(f"{label} needs one label a row, but holds lists.") from error
    labels = [one for one in table if type(one) is str or not is_missing(one)]
    table.update(zip(labels, range(len(labels)), strict=True))
    return np.fromiter(map(table.__getitem__, items), np.int32, len(items)), labels
