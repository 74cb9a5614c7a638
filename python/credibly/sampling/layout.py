"""The parameters of a user's density: their names, starting points and bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from numbers import Real
from typing import Any

import numpy as np

from credibly.errors import InputError, abridged, counted, listed
from credibly.formula.expansion import MAX_COLUMNS
from credibly.numeric import Array
from credibly.tables.table import read_table


def numbers(value: Any, label: str) -> Array:
    """As an array that the core can read, which a field of packed records is not."""
    if type(value) is np.ndarray and value.dtype == np.float64 and value.flags.carray:
        return value
    if value is None:
        raise InputError(f"{label} is None, not a number.")
    return read_table(value, label).values.astype(np.float64)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    shapes: tuple[tuple[str, tuple[int, ...]], ...] | None = None
    """If the user's functions take dictionaries, each key and the shape of its value."""

    @cached_property
    def _parts(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        parts, start = {}, 0
        for key, shape in self.shapes or ():
            parts[key] = slice(start, start := start + prod(shape)), shape
        return parts

    def unpack(self, points: Array) -> Any:
        """What the user's functions take for a point, or for the points along the leading axes."""
        if self.shapes is None:
            return points
        leading, parts = points.shape[:-1], self._parts.items()
        return {key: points[..., part].reshape(leading + shape)[()] for key, (part, shape) in parts}

    def pack(self, value: Any, label: str) -> Array:
        """One number for each parameter, from an array or a dictionary."""
        if isinstance(value, Mapping) and self.shapes is not None:
            if value.keys() != self._parts.keys():
                raise InputError(f"{label} has the keys {list(value)}, not {list(self._parts)}.")
            parts = [numbers(value[key], f"{label}'s {key!r}").ravel() for key in self._parts]
            for values, (key, shape) in zip(parts, self.shapes, strict=True):
                if values.size != prod(shape):
                    raise InputError(
                        f"{label} has {counted(values.size, 'value')} for {key!r}, "
                        f"not {prod(shape)}."
                    )
            return np.concatenate(parts)
        values = numbers(value, label)
        if values.size != len(self.names):
            raise InputError(
                f"{label} has {counted(values.size, 'value')} "
                f"for {counted(len(self.names), 'parameter')}."
            )
        return values.ravel()

    def describe(self, point: Sequence[float] | Array) -> str:
        pairs = zip(self.names, point, strict=True)
        return listed([f"{name}={float(value)!r}" for name, value in pairs], most=20)

    def read_bounds(self, bounds: Any) -> list[tuple[float, float]]:
        """A pair for each parameter, from one for all, one for each, or some by name."""
        given: list[Any] = [None] * len(self.names)
        if isinstance(bounds, Mapping):
            for key, pair in bounds.items():
                if key in self._parts:
                    part = self._parts[key][0]
                    given[part] = [pair] * len(given[part])
                elif key not in self.names:
                    raise InputError(
                        f"bounds names {key!r}, which is none of {abridged(self.names)}."
                    )
            given = [bounds.get(name, pair) for name, pair in zip(self.names, given, strict=True)]
        elif _is_pair(bounds):
            given = [bounds] * len(given)
        elif isinstance(bounds, Sequence | np.ndarray) and len(bounds) == len(given):
            given = list(bounds)
        elif bounds is not None:
            raise InputError(
                f"bounds must be one (low, high), one for each of "
                f"{counted(len(given), 'parameter')}, or a dict by name, not {bounds!r:.100}."
            )
        return [_read_pair(pair, name) for pair, name in zip(given, self.names, strict=True)]


def _is_pair(value: Any) -> bool:
    has_two = isinstance(value, Sequence | np.ndarray) and len(value) == 2
    return has_two and all(end is None or isinstance(end, Real) for end in value)


def _read_pair(pair: Any, name: str) -> tuple[float, float]:
    if pair is None:
        return -inf, inf
    if _is_pair(pair):
        low = -inf if pair[0] is None else float(pair[0])
        high = inf if pair[1] is None else float(pair[1])
        if low < high:
            return low, high
    raise InputError(
        f"The bounds of {name!r} must be (low, high) with low below high, and None for an open "
        f"end, not {pair!r:.100}."
    )


def read_starts(init: Any, names: Any) -> tuple[Layout, Array]:
    """The layout, and a row for each starting point."""
    several = init if isinstance(init, list | tuple) and init else [init]
    if isinstance(several[0], Mapping):
        if names is not None:
            raise InputError("init is a dict, whose keys are the names. Leave names out.")
        shapes = tuple(
            (key, numbers(value, f"init's {key!r}").shape) for key, value in several[0].items()
        )
        _check_size(sum(prod(shape) for _, shape in shapes))
        names = [
            f"{key}[{', '.join(map(str, index))}]" if shape else key
            for key, shape in shapes
            for index in np.ndindex(shape)
        ]
        layout = Layout(_read_names(names, len(names)), shapes)
        starts = np.array([layout.pack(start, "init") for start in several])
    else:
        starts = np.array(numbers(init, "init"), ndmin=2)
        if starts.ndim > 2 or not len(starts):
            raise InputError(
                f"init must be one point, or a row for each start, not of shape {starts.shape}."
            )
        size = _check_size(starts.shape[1])
        names = [f"x{j}" for j in range(size)] if names is None else names
        layout = Layout(_read_names(names, size))
    if len(bad := starts[~np.isfinite(starts).all(axis=1)]):
        raise InputError(f"init must be finite, but has {layout.describe(bad[0])}.")
    return layout, starts


def _check_size(size: int) -> int:
    if not 0 < size <= MAX_COLUMNS:
        raise InputError(
            f"init has {counted(size, 'parameter')}, and needs from 1 to {MAX_COLUMNS:,}."
        )
    return size


def _read_names(names: Any, size: int) -> tuple[str, ...]:
    found = tuple(names) if np.iterable(names) and not isinstance(names, str) else (names,)
    if not (all(isinstance(one, str) for one in found) and len(set(found)) == len(found) == size):
        wanted = counted(size, "distinct string")
        raise InputError(f"The names must be {wanted}, not {names!r:.200}.")
    return tuple(map(str, found))
