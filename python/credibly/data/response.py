"""Checks a response against a family's support, and codes two classes as 0 and 1."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.data.faults import check_counts
from credibly.data.rows import Rows
from credibly.data.schema import Schema
from credibly.errors import ClassError, InputError, SeparationError
from credibly.numeric import Array


@dataclass(frozen=True)
class Support:
    """The values that a family's response may take."""

    name: str
    """ "real", "positive", "counts" or "successes"."""
    allows_fractions: bool = False
    """Whether counts may have fractions, in a fit that is `robust` to that."""

    @property
    def has_trials(self) -> bool:
        return self.name == "successes"

    @property
    def is_discrete(self) -> bool:
        return self.name in ("counts", "successes")

    def trial_argument(self, trials: Any) -> dict[str, Any]:
        """`trials` as an argument beside the rows, if this response has them."""
        if trials is not None and not self.has_trials:
            raise InputError('trials go only with family="binomial".')
        return {"trials": trials} if self.has_trials else {}

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        """The rows with a response that the core can use. NaN and infinity are left to its pass."""
        if self.has_trials:
            return _two_classes(rows) if rows.trials is None else _successes(rows, rows.trials)
        if self.name == "counts" and self.allows_fractions:
            advice = (
                ' For a response that is not one, use fit(cov="HC1"): other errors would be wrong.'
            )
            check_counts(rows.y, "y", rows.mask, whole=not robust, advice=advice)
        elif self.name == "counts":
            check_counts(rows.y, "y", rows.mask)
        elif self.name == "positive" and (bad := (rows.y <= 0) & rows.mask).any():
            row = int(bad.argmax())
            raise InputError(
                f"y, row {row} is {rows.y[row]:.15g}, and this family needs a response above zero. "
                'For one with zeros, use family="poisson" with cov="HC1".'
            )
        return rows

    def prepared_like(self, rows: Rows, known: Schema, robust: bool) -> Rows:
        """As `prepared`, for rows that add to those of `known`."""
        if known.has_trials != (rows.trials is not None):
            raise InputError(
                f"The model was fitted with{'' if known.has_trials else 'out'} trials, "
                "and further rows must be too."
            )
        if known.classes is None:
            return self.prepared(rows, robust)
        return _known_classes(rows, known.classes)


def _successes(rows: Rows, trials: Array) -> Rows:
    counts = rows.mask
    if not np.isfinite(trials[counts]).all():
        rows.explain_failure()
    check_counts(trials, "trials", counts)
    check_counts(rows.y, "y", counts, advice=" With trials, y is the number of successes.")
    if (excess := (rows.y > trials) & counts).any():
        row = int(excess.argmax())
        raise InputError(
            f"Row {row} has {rows.y[row]:.15g} successes in {trials[row]:.15g} trials."
        )
    return rows if trials.all() else rows.leaving_out(trials == 0)


def _is_zero_or_one(rows: Rows) -> bool:
    if rows.schema.classes is not None:
        return False
    return bool(np.count_nonzero(rows.y == 0) + np.count_nonzero(rows.y == 1) == len(rows))


def _two_classes(rows: Rows) -> Rows:
    """The response as 0 and 1, and their labels in the schema."""
    y, labels = rows.y, rows.schema.classes
    if _is_zero_or_one(rows):
        return replace(rows, schema=replace(rows.schema, classes=(0, 1)))
    codes = np.unique(y[rows.mask & np.isfinite(y)]).tolist()
    if labels is not None and len(labels) == 2 and len(codes) == 1:
        codes = [0, 1]
    found = codes if labels is None else [labels[int(code)] for code in codes]
    shown = f"{found[:6]!r:.100}{' and more' * (len(found) > 6)}"
    numbers = all(isinstance(label, float) for label in found)
    if numbers and (len(found) > 2 or not all(label.is_integer() for label in found)):
        raise InputError(
            f"A binomial y needs two classes, but holds {shown}. For counts or proportions, pass "
            "the successes as y and their totals as trials=. For more classes, set one against "
            "the rest."
        )
    if len(found) > 2:
        raise InputError(
            f"A binomial y needs two classes, but holds {shown}. Set one against the rest, as in "
            f"y == {found[-1]!r:.60}, or keep only the rows of two."
        )
    classes: tuple[Any, ...]
    if set(found) <= {0, 1} and found == sorted(found):
        classes = (False, True) if found and isinstance(found[0], bool) else (0, 1)
        success = codes[-1] if found and found[-1] else np.inf
    elif len(found) == 2:
        classes = tuple(int(label) if isinstance(label, float) else label for label in found)
        success = codes[1]
    else:
        raise SeparationError(
            f"One class: y is {found[0]!r} in every row, so there are no odds to fit. For a "
            "posterior, give y a categorical type that declares both classes."
        )
    coded = np.where(np.isfinite(y), y == success, y)
    return replace(rows, y=coded, schema=replace(rows.schema, classes=classes))


def _known_classes(rows: Rows, classes: tuple[Any, ...]) -> Rows:
    """The response as 0 and 1, although these rows may hold only one of `classes`."""
    y, labels, success = rows.y, rows.schema.classes, np.inf
    if classes == (0, 1) and _is_zero_or_one(rows):
        return replace(rows, schema=replace(rows.schema, classes=classes))
    for code in np.unique(y[rows.mask & np.isfinite(y)]).tolist():
        label = code if labels is None else labels[int(code)]
        if label not in classes:
            raise ClassError(f"y holds {label!r:.100}, but the model's classes are {classes!r}.")
        success = code if label == classes[1] else success
    coded = np.where(np.isfinite(y), y == success, y)
    return replace(rows, y=coded, schema=replace(rows.schema, classes=classes))
