"""Turns a result into JSON values and arrays, and back."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from math import isfinite
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from credibly.data.schema import Schema
from credibly.errors import InputError, warn
from credibly.formula.expression import Derived, Expression
from credibly.io.records import OPTIONAL_FIELDS, RECORDS
from credibly.model.prior import FrozenMapping
from credibly.numeric import Array
from credibly.tables.designs import Coded, Columns, Sparse

# What each type that is not a record makes of its "value".
_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "mapping": lambda pairs: FrozenMapping(dict(pairs)),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "duration": lambda parts: timedelta(*parts),
    "decimal": Decimal,
    "sparse": lambda parts: _sparse(*parts),
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._names = {record.kind: name for name, record in RECORDS.items()}
        # Holding each value keeps its id from being reused.
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if isfinite(value) else {"type": "float", "value": repr(value)}
        if id(value) not in self._done:
            self._done[id(value)] = value, self._compound(value)
        return self._done[id(value)][1]

    def _compound(self, value: Any) -> Any:
        if isinstance(value, Coded):
            value = Sparse.of_rows(value, np.arange(len(value)))
        if isinstance(value, Schema):
            value = _with_savable_classes(value)
        if (name := self._names.get(type(value))) is not None:
            pairs = zip(RECORDS[name].fields, RECORDS[name].values(value), strict=True)
            kept = (pair for pair in pairs if pair[0] not in OPTIONAL_FIELDS or _is_set(pair[1]))
            return {"type": name} | {field: self(part) for field, part in kept}
        if type(value) in (tuple, list):
            return [self(item) for item in value]
        name, inner = self._simple(value)
        return {"type": name, "value": self(inner)}

    def _simple(self, value: Any) -> tuple[str, Any]:
        match value:
            case np.ndarray() | Columns():
                name = f"{len(self.arrays)}.npy"
                array = np.asarray(value)
                # The order in memory decides the last bits of products.
                self.arrays[name] = array if array.flags.forc else array.copy(order="K")
                return "array", name
            case Sparse():
                return "sparse", (
                    value.shape,
                    value.by_rows,
                    value.data,
                    value.indices,
                    value.indptr,
                )
            case FrozenMapping():
                return "mapping", tuple(value.items())
            case date():
                return "datetime" if isinstance(value, datetime) else "date", value.isoformat()
            case timedelta():
                return "duration", (value.days, value.seconds, value.microseconds)
            case Decimal():
                return "decimal", str(value)
        raise InputError(
            f"{value!r:.80} cannot be saved, because the format has no {type(value).__name__}."
        )


def _is_set(value: Any) -> bool:
    return bool(value.size if isinstance(value, np.ndarray) else value)


def _sparse(*parts: Any) -> Sparse:
    if not (found := Sparse(*parts)).is_canonical("Its X"):
        raise InputError("The indices of its sparse X are out of order.")
    return found


def _with_savable_classes(schema: Schema) -> Schema:
    """As text, if the format has no type for them, such as the intervals of `pandas.cut`."""
    try:
        Encoder()(schema.classes)
    except InputError:
        texts = tuple(map(str, schema.classes or ()))
        warn(f"The classes are saved as the text {texts!r:.200}. A file cannot hold their type.")
        return replace(schema, classes=texts)
    return schema


def decode(value: Any, array: Callable[[str], NDArray[Any]]) -> Any:
    """Whatever it raises means that the file is not as `Encoder` wrote it."""
    if isinstance(value, list):
        return tuple(decode(item, array) for item in value)
    if not isinstance(value, dict):
        return value
    if (name := value["type"]) == "array":
        return array(value["value"])
    if name in _READERS:
        return _READERS[name](decode(value["value"], array))
    record, hints = RECORDS[name], _hints(RECORDS[name].make)
    fields = {k: one for k, one in record.fields.items() if k in value or k not in OPTIONAL_FIELDS}
    parts = {field: decode(value[field], array) for field in fields}
    for field, argument in fields.items():
        if not _conforms(parts[field], hints[argument]):
            raise InputError(f"The {field} of its {name} is of the wrong type.")
    return record.make(**{argument: parts[field] for field, argument in fields.items()})


@cache
def _hints(make: Any) -> dict[str, Any]:
    # Some annotations name classes that their modules import only for the type checker.
    return get_type_hints(make, localns={"Derived": Derived, "Expression": Expression})


def _conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is tuple and parts[-1] is not Ellipsis:
        has_length = type(value) is tuple and len(value) == len(parts)
        return has_length and all(map(_conforms, value, parts))
    if origin in (tuple, list):
        return isinstance(value, tuple | list) and all(_conforms(item, parts[0]) for item in value)
    if origin is get_origin(Array):
        if isinstance(value, np.ndarray):
            return bool(hint != Array or value.dtype != bool)
        return isinstance(value, Sparse)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if hint is float:
        return isinstance(value, float | int)
    return hint is Any or isinstance(value, origin or hint)
