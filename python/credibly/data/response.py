"""Checks a response against a family's support, and codes two classes as 0 and 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from credibly.data.rows import DROP_ADVICE, NO_EXPOSURE, Rows
from credibly.errors import ClassError, InputError, SeparationError
from credibly.numeric import Array
from credibly.tables.faults import check_counts, check_finite, first_true
from credibly.tables.groups import sorted_labels
from credibly.tables.kinds import Labels
from credibly.tables.text import python_label

# One more than a message about too many classes shows.
MAX_CLASSES = 7
# For each continuous support with an end: which values lie outside, and what to say of them.
AMOUNTS: dict[str, tuple[Callable[[Array], Any], str]] = {
    "positive": (
        lambda y: y <= 0,
        'a response above zero. For one with zeros, use family="tweedie"',
    ),
    "non-negative": (lambda y: y < 0, "a response of at least zero"),
    "proportions": (
        lambda y: (y <= 0) | (y >= 1),
        "a response strictly between 0 and 1. Divide percentages by 100. For shares of whole "
        'counts, which may be 0 or 1, use family="binomial" with trials=',
    ),
}


@dataclass(frozen=True)
class Support:
    """The values that a family's response may take."""

    name: str
    """ "real", "positive", "non-negative", "proportions", "counts" or "successes"."""
    allows_fractions: bool = False
    """Whether counts may have fractions, in a fit that is `robust` to that."""

    @property
    def has_trials(self) -> bool:
        return self.name == "successes"

    @property
    def is_discrete(self) -> bool:
        return self.name in ("counts", "successes")

    @property
    def has_zeros(self) -> bool:
        """Whether zero has a probability of its own."""
        return self.is_discrete or self.name == "non-negative"

    def trial_argument(self, trials: Any) -> dict[str, Any]:
        """`trials` as an argument beside the rows, if this response has them."""
        if trials is not None and not self.has_trials:
            raise InputError('trials go only with family="binomial".')
        return {"trials": trials} if self.has_trials else {}

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        """The rows, with any counts or amounts checked. NaN and infinity are left to the core."""
        if self.has_trials:
            return rows if rows.trials is None else _successes(rows, rows.trials)
        if rows.offset is not None and self.name not in ("real", "proportions"):
            rows = _exposed(rows, rows.offset == NO_EXPOSURE)
        may_be_robust = not rows.schema.groupings
        if self.name == "counts" and self.allows_fractions:
            advice = (
                ' For a response that is not one, use fit(cov="HC1"): other errors would be wrong.'
            )
            check_counts(
                rows.y, "y", rows.mask, whole=not robust, advice=advice if may_be_robust else ""
            )
        elif self.name == "counts":
            check_counts(rows.y, "y", rows.mask)
        elif self.name in AMOUNTS:
            is_outside, wanted = AMOUNTS[self.name]
            if (row := first_true(is_outside(rows.y) & rows.mask)) is not None:
                raise InputError(
                    f"y, row {row} is {rows.y[row]:.15g}, and this family needs {wanted}."
                )
        return rows


def _exposed(rows: Rows, is_unexposed: Any) -> Rows:
    if not is_unexposed.any():
        return rows
    if (row := first_true(is_unexposed & (rows.y != 0) & rows.mask)) is not None:
        raise InputError(f"Row {row} has no exposure, but its response is {rows.y[row]:.15g}.")
    return rows.leaving_out(is_unexposed)


def _successes(rows: Rows, trials: Array) -> Rows:
    mask = rows.mask
    check_finite(trials, "trials", None, mask, DROP_ADVICE)
    check_counts(trials, "trials", mask)
    check_counts(rows.y, "y", mask, advice=" With trials, y is the number of successes.")
    if (row := first_true((rows.y > trials) & mask)) is not None:
        raise InputError(
            f"Row {row} has {rows.y[row]:.15g} successes in {trials[row]:.15g} trials."
        )
    return rows if trials.all() else rows.leaving_out(trials == 0)


@dataclass(frozen=True)
class Classes:
    """The labels of a binomial response in some rows that count, and each order given for them."""

    found: list[Any]
    orders: list[tuple[Any, ...]]

    @classmethod
    def of(cls, rows: Rows, labels: Labels | None) -> "Classes":
        codes = np.unique(rows.y[rows.mask & np.isfinite(rows.y)])[:MAX_CLASSES].tolist()
        if labels is None:
            return cls(codes, [])
        # Two labels are both classes, even if no row that counts holds one of them.
        order = labels.labels if len(labels.labels) == 2 else ()
        order = labels.order if labels.ordered and len(labels.order) > 2 else order
        return cls([labels.labels[int(code)] for code in codes], [tuple(map(python_label, order))])

    def __add__(self, other: "Classes") -> "Classes":
        found = list(dict.fromkeys(self.found + other.found))
        return Classes(found[:MAX_CLASSES], list(dict.fromkeys(self.orders + other.orders)))

    def _in_order(self) -> list[Any]:
        orders = [order for order in self.orders if set(self.found) <= set(order)]
        if not (orders and self.found):
            return sorted_labels(self.found, (), "y")
        ranked = {tuple(label for label in order if label in self.found) for order in orders}
        if len(ranked) > 1:
            raise InputError(
                f"The partitions put the classes of y in different orders, {sorted(ranked)!r:.200}"
                ", so the success is in doubt. Give them one order, or make y text."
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
                "pass the successes as y and their totals as trials=. For more classes, set one "
                "against the rest."
            )
        if len(found) > 2:
            raise InputError(
                f"A binomial y needs two classes, but holds {shown}. Set one against the rest, as "
                f"in y == {found[-1]!r:.60}, or keep only the rows of two."
            )
        if set(found) <= {0, 1} and found == sorted(found):
            return (False, True) if found and isinstance(found[0], bool) else (0, 1)
        if len(found) == 1:
            raise SeparationError(
                f"One class: y is {found[0]!r} in every row, so there are no odds to fit. For a "
                "posterior, give y a categorical type that declares both classes."
            )
        return tuple(int(label) if isinstance(label, float) else label for label in found)


def zero_or_one(rows: Rows, labels: Labels | None, classes: Sequence[Any]) -> Array:
    """The response, from numbers or the codes of `labels`. It may hold only one of `classes`."""
    y, codes = rows.y, [_code(one, labels) for one in classes]
    failures, successes = y == codes[0], y == codes[1]
    if codes == [0, 1] and np.count_nonzero(failures) + np.count_nonzero(successes) == len(y):
        return y
    finite = np.isfinite(y)
    if (row := first_true(finite & ~(failures | successes) & rows.mask)) is not None:
        label = y[row].item() if labels is None else labels.labels[int(y[row])]
        raise ClassError(f"y holds {label!r:.100}, but the model's classes are {classes!r}.")
    return np.where(finite, successes, y)


def _code(known: Any, labels: Labels | None) -> Any:
    """What stands for a class in some rows, or NaN. A file holds some classes as their text."""
    if labels is None:
        return known if isinstance(known, Number) else np.nan
    return next((k for k, one in enumerate(labels.labels) if known in (one, str(one))), np.nan)
