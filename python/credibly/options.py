"""Checks of the arguments that are not data."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from credibly.errors import InputError, abridged


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return value


def check_predictors(subject: str, given: Iterable[str], names: Sequence[str]) -> None:
    if unknown := set(given) - set(names):
        name, known = min(unknown, key=str), f"They are {abridged(names)}."
        raise InputError(f"{subject} names {name!r}, which is no predictor. {known}")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {int(value):,}, and the limit is {most:,}.")
    return int(value)


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def tail_probability(level: object) -> float:
    """The probability on each side of an equal-tailed interval."""
    return (1 - fraction("level", level)) / 2


def fixed_seed(seed: object) -> int:
    """The seed or, for `None`, a fresh one, so that work put off until later is repeatable."""
    if seed is None:
        return int(np.random.default_rng().integers(1 << 63))
    return whole_number("seed", seed, least=0, most=2**64 - 1)


def position(chosen: str | int, names: tuple[str, ...], noun: str) -> int:
    """Where a name or an index is among `names`."""
    if not names:
        raise InputError(f"The model has no {noun}.")
    if not isinstance(chosen, str):
        return whole_number(noun, chosen, least=0, most=len(names) - 1)
    if chosen not in names:
        raise InputError(f"There is no {noun} {chosen!r}. They are {abridged(names)}.")
    if names.count(chosen) > 1:
        raise InputError(f"More than one {noun} is named {chosen!r}. Give its position.")
    return names.index(chosen)


def several(chosen: Any) -> Any:
    return [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else chosen
