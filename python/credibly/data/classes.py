"""Learns the classes of a response, and codes them as their positions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import Rows
from credibly.errors import ClassError, InputError, SeparationError, abridged, listed, warn
from credibly.numeric import Array
from credibly.tables.faults import first_true
from credibly.tables.groups import sorted_labels
from credibly.tables.kinds import Labels
from credibly.tables.text import python_label

# One more than a model may have.
MAX_FOUND = _core.MAX_CLASSES + 1


@dataclass(frozen=True)
class Classes:
    """The labels of a response in some rows that count, and each order given for them."""

    found: list[Any]
    orders: list[tuple[Any, ...]]
    declared: list[tuple[Any, ...]]
    """As a categorical type lists them, whether or not it calls that an order."""

    @classmethod
    def of(cls, rows: Rows, labels: Labels | None) -> "Classes":
        codes = _distinct(rows.y if rows.weights is None else rows.y[rows.mask])
        if labels is None:
            return cls(codes, [], [])
        # Two labels are both classes, even if no row that counts holds one of them.
        order = labels.labels if len(labels.labels) == 2 else ()
        order = labels.order if labels.ordered and len(labels.order) > 2 else order
        found, ranks = [labels.labels[int(code)] for code in codes], labels.order
        declared = [tuple(map(python_label, ranks))] if len(ranks) else []
        return cls(found, [tuple(map(python_label, order))], declared)

    def __add__(self, other: "Classes") -> "Classes":
        found = list(dict.fromkeys(self.found + other.found))
        orders, declared = self.orders + other.orders, self.declared + other.declared
        return Classes(found[:MAX_FOUND], [*dict.fromkeys(orders)], [*dict.fromkeys(declared)])

    def _in_order(self) -> list[Any]:
        orders = [order for order in self.orders if set(self.found) <= set(order)]
        if not (orders and self.found):
            return sorted_labels(self.found, (), "y")
        ranked = {tuple(label for label in order if label in self.found) for order in orders}
        if len(ranked) > 1:
            raise InputError(
                f"The partitions put the classes of y in different orders, {sorted(ranked)!r:.200}"
                ", so their order is in doubt. Give them one order, or make y text."
            )
        return list(orders[0] if len(orders[0]) == 2 else ranked.pop())

    def pair(self) -> tuple[Any, ...]:
        """The labels of failure and of success."""
        found = self._in_order()
        shown = f"{found[:6]!r:.100}{' and more' if found[6:] else ''}"
        numbers = all(isinstance(label, float) for label in found)
        if numbers and (len(found) > 2 or not all(label.is_integer() for label in found)):
            raise InputError(
                f"A binomial y needs two classes, but holds {shown}. For counts or proportions, "
                "pass the successes as y and their totals as trials=. For more classes, use "
                'family="categorical" or "ordinal".'
            )
        if len(found) > 2:
            raise InputError(
                f"A binomial y needs two classes, but holds {shown}. Use "
                'family="categorical" or "ordinal", or set one against the rest, as in '
                f"y == {found[-1]!r:.60}."
            )
        if set(found) <= {0, 1} and found == sorted(found):
            return (False, True) if found and isinstance(found[0], bool) else (0, 1)
        if len(found) == 1:
            raise SeparationError(
                f"One class: y is {found[0]!r} in every row, so there are no odds to fit. For a "
                "posterior, give y a categorical type that declares both classes."
            )
        return tuple(int(label) if isinstance(label, float) else label for label in found)

    def several(self, are_ranked: bool, keeps_empty: bool) -> tuple[Any, ...]:
        """The labels in order. A prior gives a class with no rows a probability, and so
        `keeps_empty` those that a categorical type declares."""
        found = self.found
        if any(isinstance(one, float) and not (2 * one).is_integer() for one in found[20:]):
            raise InputError(f"y holds {found[:4]!r:.100} and many more, which are no classes.")
        if len(found) > _core.MAX_CLASSES:
            raise InputError(f"y has over {_core.MAX_CLASSES} classes, the limit. Merge some.")
        order = next((one for one in self.declared if set(found) <= set(one)), ())
        classes = self._ranked(order) if are_ranked else self._in_order()
        classes = [one for one in classes if one in found]
        if (empty := [one for one in order if one not in found]) and keeps_empty:
            classes = (
                list(order) if order in self.orders else sorted_labels(classes + empty, (), "y")
            )
        elif empty:
            warn(
                f"Left out: {listed(list(map(repr, empty)))}. A class with no rows has an "
                "estimated probability of zero. posterior() gives it one."
            )
        if len(classes) < 2:
            raise SeparationError(
                f"One class: y is {found[:1]!r:.80} in every row, so there are no odds to fit. For "
                "a posterior, give y a categorical type that declares all the classes."
            )
        are_whole = all(isinstance(one, float) and one.is_integer() for one in classes)
        return tuple(map(int, classes) if are_whole else classes)

    def _ranked(self, order: tuple[Any, ...]) -> list[Any]:
        """Text has ranks only if its type says so. The alphabet, or the first rows, give none."""
        own = self._in_order()
        is_declared = order and order in self.orders
        if len(own) < 3 or is_declared or not all(isinstance(one, str) for one in own):
            return own
        with suppress(ValueError):
            return sorted(own, key=float)
        raise InputError(
            f"An ordinal y needs its classes in order, and {own!r:.200} are only text. Use "
            "numbers, or an ordered type that lists them from low to high, such as "
            "pd.Categorical(y, categories, ordered=True) or pl.Enum(categories)."
        )


def _distinct(y: Array) -> list[float]:
    """Those that are finite. Most rows need no sorting, since the first few hold every class."""
    found = np.unique(y[:1000])
    if len(found) < MAX_FOUND:
        found = np.union1d(found, y[~np.isin(y, found)])
    return list(found[np.isfinite(found)][:MAX_FOUND].tolist())


def positions(rows: Rows, labels: Labels | None, classes: Sequence[Any]) -> Array:
    """The response, from numbers or the codes of `labels`. It need not hold all the `classes`."""
    y, codes = rows.y, [_code(one, labels) for one in classes]
    if codes == list(range(len(codes))) and sum(np.count_nonzero(y == k) for k in codes) == len(y):
        return y
    found, finite = np.full(len(y), -1.0), np.isfinite(y)
    for position, code in enumerate(codes):
        found[y == code] = position
    if (row := first_true(finite & (found < 0) & rows.mask)) is not None:
        label = y[row].item() if labels is None else labels.labels[int(y[row])]
        raise ClassError(
            f"y holds {label!r:.100}, but the model's classes are {abridged(classes)}."
        )
    return np.where(finite, np.maximum(found, 0), y)


def _code(known: Any, labels: Labels | None) -> Any:
    """What stands for a class in some rows, or NaN. A file holds some classes as their text."""
    if labels is None:
        return known if isinstance(known, Number) else np.nan
    return next((k for k, one in enumerate(labels.labels) if known in (one, str(one))), np.nan)
