"""Families whose response is a count, or one of two classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions import discrete
from credibly.distributions.base import Parametric
from credibly.errors import ClassError, InputError, SeparationError
from credibly.families.base import Family, weighted_total
from credibly.families.links import LOG, LOGIT
from credibly.inputs.faults import check_counts
from credibly.inputs.rows import Rows, RowSet
from credibly.inputs.schema import Schema
from credibly.numeric import Array, special


class Binomial(Family):
    name, title, link = "binomial", "Logistic regression", LOGIT

    def trial_argument(self, trials: Any) -> dict[str, Any]:
        return {"trials": trials}

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        return _two_classes(rows) if rows.trials is None else _successes(rows, rows.trials)

    def prepared_like(self, rows: Rows, known: Schema, robust: bool) -> Rows:
        if known.has_trials != (rows.trials is not None):
            raise InputError(
                f"The model was fitted with{'' if known.has_trials else 'out'} trials, "
                "and further rows must be too."
            )
        return (
            self.prepared(rows, False)
            if known.classes is None
            else _known_classes(rows, known.classes)
        )

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        return discrete.Binomial.computed(trials, mean)

    def given(self, linear: Array, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        return discrete.LogitBinomial.computed(trials, self.mean(linear), linear)

    def row_constant(self, y: Array, trials: Array) -> Array:
        return np.asarray(discrete.log_choose(trials, y))

    def saturated(self, rows: RowSet, auxiliaries: Mapping[str, float]) -> float:
        return super().saturated(rows, auxiliaries) if rows.schema.has_trials else 0.0


def _successes(rows: Rows, trials: Array) -> Rows:
    counts = rows.counts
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
    codes = np.unique(y[rows.counts & np.isfinite(y)]).tolist()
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
    for code in np.unique(y[rows.counts & np.isfinite(y)]).tolist():
        label = code if labels is None else labels[int(code)]
        if label not in classes:
            raise ClassError(f"y holds {label!r:.100}, but the model's classes are {classes!r}.")
        success = code if label == classes[1] else success
    coded = np.where(np.isfinite(y), y == success, y)
    return replace(rows, y=coded, schema=replace(rows.schema, classes=classes))


class Poisson(Family):
    name, title, link = "poisson", "Poisson regression", LOG

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        advice = ' For a response that is not one, use fit(cov="HC1"): other errors would be wrong.'
        check_counts(rows.y, "y", rows.counts, whole=not robust, advice=advice)
        return rows

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        return discrete.Poisson.computed(mean)

    def row_constant(self, y: Array, trials: Array) -> Array:
        constant = np.asarray(-special().gammaln(y + 1))
        # The core gives the loss of a large count from its least.
        large = y >= _core.LARGE_COUNT
        constant[large] = discrete.Poisson.computed(y[large])._log_probability(y[large])
        return constant

    def saturated(self, rows: RowSet, auxiliaries: Mapping[str, float]) -> float:
        # Unlike the probability, this also holds where the response is no count.
        return weighted_total(rows, lambda y, _: discrete.Poisson.computed(y)._log_probability(y))


class NegativeBinomial(Poisson):
    name, title = "negative_binomial", "Negative binomial regression"
    auxiliaries = ("dispersion",)

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        check_counts(rows.y, "y", rows.counts)
        return rows

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        if not np.any(auxiliaries["dispersion"]):
            return discrete.Poisson.computed(mean)
        return discrete.NegativeBinomial.computed(mean, auxiliaries["dispersion"])

    saturated = Family.saturated
