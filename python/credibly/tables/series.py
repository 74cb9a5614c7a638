"""One column of any type, from any library, as floats and what they stand for."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.numeric import Array
from credibly.tables.arrays import READABLE, is_large, real_array, with_gaps
from credibly.tables.arrow import readable
from credibly.tables.encoding import encode, is_categorical, is_missing, unmasked
from credibly.tables.kinds import DATES, DURATIONS, INSTANTS, NUMBERS, Kind, Labels, as_days

PLAIN_TYPES = (np.ndarray, list, tuple, float, int)
# Shorter chunks cost more to list than to copy.
MIN_CHUNK = 2048


def as_series(value: Any) -> Any:
    """`value` as a narwhals series, if it is a series of some data frame library."""
    if isinstance(value, PLAIN_TYPES) or is_categorical(value):
        return None
    import narwhals as nw

    series = nw.from_native(readable(value), series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def series_names(series: Any) -> tuple[str] | None:
    return None if series.name in (None, "") else (str(series.name),)


def library_of(native: Any) -> str:
    return type(native).__module__.partition(".")[0]


def chunks_in_place(native: Any) -> list[NDArray[Any]] | None:
    """A series' own memory, if the core can read that.

    It asks the libraries directly, because wrapping each column costs more than a small fit.
    """
    library = library_of(native)
    if type(native) is np.ndarray:
        if native.ndim != 1 or native.dtype not in (*READABLE, np.int64, bool):
            return None
        chunks = [native]
    elif library == "pandas":
        if not (isinstance(native.dtype, np.dtype) and native.dtype in (*READABLE, np.int64, bool)):
            return None
        chunks = [native.values]
    elif library == "polars":
        if str(native.dtype) not in ("Float64", "Float32", "Int64") or native.null_count():
            return None
        chunks = _listed(native, native.n_chunks(), native.get_chunks)
    elif library == "pyarrow":
        if str(native.type) not in ("double", "float", "int64") or native.null_count:
            return None
        chunks = _listed(native, native.num_chunks, native.iterchunks)
    else:
        return None
    return None if chunks[0].dtype.kind == "i" and any(map(is_large, chunks)) else chunks


def _listed(native: Any, count: int, parts: Any) -> list[NDArray[Any]]:
    if count <= 1 or count * MIN_CHUNK > len(native):
        return [native.to_numpy()]
    return [part.to_numpy() for part in parts()]


def declared(value: Any, series: Any) -> Labels | None:
    """What a categorical type says of its labels. `series` is `as_series(value)`."""
    if series is None:
        order = getattr(value, "categories", None)
    else:
        import narwhals as nw

        if series.dtype not in (nw.Enum, nw.Categorical):
            return None
        value = series.to_native()
        if series.implementation.is_pyarrow():
            order = value.combine_chunks().dictionary.to_pylist() if value.type.ordered else ()
        else:
            # An enum has a list of its own. The list of a polars categorical is shared by all.
            kind = value.dtype if hasattr(value, "iloc") else series.dtype
            order = getattr(kind, "categories", ())
    if order is None:
        return None
    # The enum of polars is always ordered.
    ordered = getattr(getattr(value, "dtype", None), "ordered", True)
    # A pandas index is slow to step through.
    order = np.asarray(order, object).tolist() if library_of(order) == "pandas" else list(order)
    return Labels((), order, True, bool(ordered))


def read_column(value: Any, label: str, marked: bool = False) -> tuple[Any, Kind | Labels]:
    """If `marked`, it holds labels whatever its type. Labels come as their codes."""
    series = as_series(value)
    categories = declared(value, series)
    if not marked and categories is None:
        absent, present, zoned = _present(value, series, label)
        if present is not None:
            values, kind = _measured(present, zoned, label)
            return with_gaps(values, absent, np.nan), kind
    codes, labels = encode(value, series, label)
    return codes, replace(categories or Labels((), marked=marked), labels=labels)


def _present(value: Any, series: Any, label: str) -> tuple[Any, NDArray[Any] | None, bool]:
    """The missing rows, the other values unless they are text, and if they had a time zone."""
    zoned = False
    if series is None:
        absent, present = unmasked(value, label)
    else:
        import narwhals as nw

        if series.dtype == nw.String:
            return None, None, zoned
        if series.dtype.is_nested() or series.dtype in (nw.Time, nw.Binary):
            raise InputError(f"{label} is of type {series.dtype}. Convert it to numbers or text.")
        absent, zoned = series.is_null().to_numpy(), bool(getattr(series.dtype, "time_zone", None))
        series = series.drop_nulls() if absent.any() else series
        too_wide = series.dtype in (nw.Int128, nw.UInt128)
        present = np.array(series.to_list(), dtype=object) if too_wide else series.to_numpy()
    if present.dtype.kind == "O":
        # With no values to show its type, as in Dask's description of a frame, it may be text.
        if not len(present) or any(issubclass(kind, str) for kind in set(map(type, present))):
            return None, None, zoned
        gaps = np.fromiter(map(is_missing, present), bool, len(present))
        absent = absent.copy()
        absent[~absent], present = gaps, present[~gaps]
    return absent, None if present.dtype.kind in "UT" else present, zoned


def _measured(values: NDArray[Any], zoned: bool, label: str) -> tuple[Array, Kind]:
    types = set(map(type, values)) if values.dtype.kind == "O" else set()
    dtypes = {one.dtype for one in values} if types == {np.timedelta64} else {values.dtype}
    if any(one.kind == "m" and np.datetime_data(one)[0] in ("M", "Y") for one in dtypes):
        raise InputError(
            f"{label} holds durations in months or years, which have no one length in days. "
            "Pass their number, as with .astype(float)."
        )
    if types and all(issubclass(kind, timedelta | np.timedelta64) for kind in types):
        values = values.astype("m8[us]")
    elif types and all(issubclass(kind, date | np.datetime64) for kind in types):
        zones = {getattr(one, "tzinfo", None) is not None for one in values}
        if len(zones) > 1:
            raise InputError(f"{label} mixes times that have a time zone with times that do not.")
        if zoned := zones.pop():
            values = np.array([datetime.astimezone(t, UTC).replace(tzinfo=None) for t in values])
        values = values.astype("M8[us]")
    elif odd := [kind for kind in types if not issubclass(kind, Real | Decimal | np.bool_)]:
        raise InputError(f"{label} holds a {odd[0].__name__}. Convert it to numbers or text.")
    if values.dtype.kind not in "mM":
        return real_array(values, label), NUMBERS
    return as_days(values), DURATIONS if values.dtype.kind == "m" else INSTANTS if zoned else DATES
