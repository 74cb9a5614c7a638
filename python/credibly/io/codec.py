"""Turns a result into JSON values and arrays, and back."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from inspect import signature
from math import isfinite
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.columns import Columns
from credibly.data.schema import Schema
from credibly.data.training import TrainingData
from credibly.errors import InputError, warn
from credibly.execution import Execution
from credibly.families import FAMILIES
from credibly.families.base import Family
from credibly.formula.derived import Derived
from credibly.formula.expression import Expression
from credibly.io.records import OPTIONAL, RECORDS, UNSAVED
from credibly.model.prior import FrozenMapping
from credibly.numeric import Array

_TAGS = {kind: (tag, fields.split()) for tag, (kind, fields) in RECORDS.items()}
_SUMS = ("totals", "anchor", "scale", "mean", "gram")
# What each type that is not a record makes of its "value".
_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "float64": np.float64,
    "list": list,
    "mapping": lambda pairs: FrozenMapping(dict(pairs)),
    "family": FAMILIES.__getitem__,
    "kept": lambda rows: TrainingData.of(rows, Execution()),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "duration": lambda parts: timedelta(*parts),
    "decimal": Decimal,
}


class Encoder:
    def __init__(self, with_rows: bool) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._with_rows = with_rows
        # Holding each value keeps its id from being reused.
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if isfinite(value) else {"type": "float", "value": repr(value)}
        if id(value) not in self._done:
            self._done[id(value)] = value, self._compound(value)
        return self._done[id(value)][1]

    def _compound(self, value: Any) -> Any:
        if isinstance(value, Schema):
            value = _with_savable_classes(value)
        if type(value) in _TAGS:
            tag, names = _TAGS[type(value)]
            saved = (
                () if name == "_kept" and not self._with_rows else getattr(value, name)
                for name in names
            )
            return self._record(tag, names, saved)
        if isinstance(value, _core.Statistics):
            return self._record("sums", _SUMS, value.__getnewargs__())
        if type(value) is tuple:
            return [self(item) for item in value]
        if isinstance(value, np.generic) and not isinstance(value, np.float64):
            return self(value.item())
        tag, inner = self._simple(value)
        return {"type": tag, "value": self(inner)}

    def _record(self, tag: str, names: Any, values: Any) -> dict[str, Any]:
        pairs = zip(names, values, strict=True)
        return {"type": tag} | {
            name.lstrip("_"): self(value) for name, value in pairs if not _is_implied(name, value)
        }

    def _simple(self, value: Any) -> tuple[str, Any]:
        match value:
            case np.ndarray() | Columns():
                name = f"{len(self.arrays)}.npy"
                array = np.asarray(value)
                # The order in memory decides the last bits of products.
                self.arrays[name] = array if array.flags.forc else array.copy(order="K")
                return "array", name
            case np.float64():
                return "float64", float(value)
            case list():
                return "list", tuple(value)
            case FrozenMapping():
                return "mapping", tuple(value.items())
            case Family():
                return "family", value.name
            case TrainingData():
                return "kept", value.get("save(rows=True)")
            case date():
                return "datetime" if isinstance(value, datetime) else "date", value.isoformat()
            case timedelta():
                return "duration", (value.days, value.seconds, value.microseconds)
            case Decimal():
                return "decimal", str(value)
        raise InputError(
            f"{value!r:.80} cannot be saved, because the format has no {type(value).__name__}."
        )


def _is_implied(name: str, value: Any) -> bool:
    return name in OPTIONAL and type(value) is type(OPTIONAL[name]) and value == OPTIONAL[name]


def _with_savable_classes(schema: Schema) -> Schema:
    """As text, if the format has no type for them, such as the intervals of `pandas.cut`."""
    try:
        Encoder(False)(schema.classes)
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
    tag = value["type"]
    parts = {name: decode(item, array) for name, item in value.items() if name != "solved"}
    if tag == "array":
        return array(parts["value"])
    if tag in _READERS:
        return _READERS[tag](parts["value"])
    if tag == "sums":
        return _core.Statistics(*(parts[name] for name in _SUMS))
    kind = RECORDS[tag][0]
    parts = {name.lstrip("_"): default for name, default in OPTIONAL.items()} | parts
    saved = {name: parts[name.lstrip("_")] for name in _TAGS[kind][1]}
    hints = _hints(kind)
    for name, part in saved.items():
        if not _conforms(part, hints[name]):
            raise InputError(f"The {name.lstrip('_')} of its {tag} is of the wrong type.")
    unsaved = {name: UNSAVED[name] for name in signature(kind).parameters if name not in saved}
    return kind(**saved, **unsaved)


@cache
def _hints(kind: type) -> dict[str, Any]:
    # Some annotations name classes that their modules import only for the type checker.
    return get_type_hints(kind, localns={"Derived": Derived, "Expression": Expression})


def _conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is tuple and parts[-1] is not Ellipsis:
        return (
            type(value) is tuple and len(value) == len(parts) and all(map(_conforms, value, parts))
        )
    if origin in (tuple, list):
        return isinstance(value, tuple | list) and all(_conforms(item, parts[0]) for item in value)
    if origin is get_origin(Array):
        return isinstance(value, np.ndarray)
    if hint is float:
        return isinstance(value, float | int)
    return hint is Any or isinstance(value, origin or hint)
