"""Families whose response is a count, or one of two classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.response import Support
from credibly.data.rows import RowSet
from credibly.distributions import discrete
from credibly.distributions.base import Parametric
from credibly.families.base import Family, weighted_total
from credibly.families.links import LOG, LOGIT
from credibly.numeric import Array, special


class Binomial(Family):
    name, title, link = "binomial", "Logistic regression", LOGIT

    support = Support("successes")

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        return discrete.Binomial.computed(trials, mean)

    def given(self, linear: Array, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        return discrete.LogitBinomial.computed(trials, self.mean(linear), linear)

    def row_constant(self, y: Array, trials: Array) -> Array:
        return np.asarray(discrete.log_choose(trials, y))

    def saturated(self, rows: RowSet, auxiliaries: Mapping[str, float]) -> float:
        return super().saturated(rows, auxiliaries) if rows.schema.has_trials else 0.0


class Poisson(Family):
    name, title, link = "poisson", "Poisson regression", LOG

    support = Support("counts", True)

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

    support = Support("counts")

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        if not np.any(auxiliaries["dispersion"]):
            return discrete.Poisson.computed(mean)
        return discrete.NegativeBinomial.computed(mean, auxiliaries["dispersion"])

    saturated = Family.saturated
