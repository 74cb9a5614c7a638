"""What Python needs to know about a family. Its likelihood is in the core."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from credibly.data.response import Support
from credibly.data.rows import Rows, RowSet
from credibly.distributions.base import Parametric
from credibly.errors import InputError
from credibly.families.links import IDENTITY, LOG, Link
from credibly.numeric import Array, chunks


class Family(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    link: Link = IDENTITY
    auxiliaries: ClassVar[tuple[str, ...]] = ()

    support = Support("real")

    def need_statistics(self, squares: bool = True) -> None:
        if self.name != "gaussian" or not squares:
            raise InputError("SufficientStatistics suffice only for Gaussian models with squares.")

    def repeating(self, rows: Rows) -> Rows:
        """With weights that are all whole numbers as the frequencies that they amount to."""
        if rows.weights is None or not rows.has_whole_weights:
            return rows
        return replace(rows, frequencies=np.rint(rows.weights, dtype=np.float64))

    def mean(self, linear: Array) -> Array:
        """For one trial. It is infinite where float64 cannot hold it."""
        with np.errstate(over="ignore"):
            return self.link.inverse(linear)

    def given(self, linear: Array, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        """The distribution of a response at a known linear predictor."""
        return self.observation(self.mean(linear), auxiliaries, trials)

    @abstractmethod
    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        """The distribution of a response. For a binomial one, `mean` is the probability."""

    def row_constant(self, y: Array, trials: Array) -> Array:
        """The terms of one row's log-likelihood that depend on its response alone."""
        return np.zeros(1)

    def constant(self, rows: RowSet) -> float:
        """Their weighted sum."""
        has_terms = self.link == LOG or rows.schema.has_trials
        return weighted_total(rows, self.row_constant) if has_terms else 0.0

    def saturated(self, rows: RowSet, auxiliaries: Mapping[str, float]) -> float:
        """The log-likelihood if every row had its own best mean."""

        def log_density(y: Array, trials: Array) -> Array:
            return np.asarray(self.observation(y / trials, auxiliaries, trials).logpdf(y))

        return weighted_total(rows, log_density)


def weighted_total(rows: RowSet, term: Any) -> float:
    """The sum of `weight * term(y, trials)` over the rows that count."""
    return rows.reduce(partial(_weighted_total, term))


def _weighted_total(term: Any, rows: Rows) -> float:
    total, counts = 0.0, rows.mask
    for part in chunks(len(rows), 4):
        y, weights, trials = (
            np.ones(1) if values is None else values[part][counts[part]].astype(np.float64)
            for values in (rows.y, rows.weights, rows.trials)
        )
        with np.errstate(divide="ignore"):
            total += float(np.sum(weights * term(y, trials)))
    return total
