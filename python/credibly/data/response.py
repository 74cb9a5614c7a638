"""Checks a response against a family's support."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from credibly.data.rows import CENSORING, DROP_ADVICE, NO_EXPOSURE, Rows
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.tables.faults import check_counts, check_finite, first_true

# For each continuous support with an end: which values lie outside, and what to say of them.
AMOUNTS: dict[str, tuple[Callable[[Array], Any], str]] = {
    "positive": (
        lambda y: y <= 0,
        'a response above zero. For amounts with zeros, use family="tweedie". For a time that was '
        "rounded to zero, give the least that could be recorded, with censored=-1",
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
    """ "real", "positive", "non-negative", "proportions", "counts", "successes", "classes" or
    "ranks"."""
    allows_fractions: bool = False
    """Whether counts may have fractions, in a fit that is `robust` to that."""

    @property
    def has_trials(self) -> bool:
        return self.name == "successes"

    @property
    def has_classes(self) -> bool:
        return self.name in ("classes", "ranks")

    @property
    def is_discrete(self) -> bool:
        return self.has_classes or self.name in ("counts", "successes")

    def has_labels(self, trials: Any) -> bool:
        """Whether the response holds classes. It refuses `trials` that it cannot have."""
        self._check_trials(trials)
        return self.has_classes or (self.has_trials and trials is None)

    @property
    def has_zeros(self) -> bool:
        """Whether zero has a probability of its own."""
        return self.is_discrete or self.name == "non-negative"

    def trial_argument(self, trials: Any) -> dict[str, Any]:
        """`trials` as an argument beside the rows, if this response has them."""
        self._check_trials(trials)
        return {"trials": trials} if self.has_trials else {}

    def _check_trials(self, trials: Any) -> None:
        if trials is not None and not self.has_trials:
            raise InputError('trials go only with family="binomial".')

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        """The rows, with any counts or amounts checked. NaN and infinity are left to the core."""
        if self.name == "classes" and rows.offset is not None:
            raise InputError("A categorical model has several linear predictors, and no offset.")
        if self.has_classes:
            return rows
        if self.name == "positive" and rows.censoring is not None:
            # That a time is at least zero says nothing.
            is_empty = (rows.y == 0) & (rows.censoring == CENSORING[1])
            rows = rows.leaving_out(is_empty) if is_empty.any() else rows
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
