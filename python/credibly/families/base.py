"""What Python needs to know about a family. Its likelihood is in the core."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from credibly.distributions.base import Parametric
from credibly.errors import InputError
from credibly.families.links import IDENTITY, LOG, Link
from credibly.inputs.reading import read_rows, with_known_terms
from credibly.inputs.rows import Rows, RowSet
from credibly.inputs.schema import Schema
from credibly.inputs.source import later_source
from credibly.inputs.table import is_dask
from credibly.numeric import Array, chunks


class Family(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    link: Link = IDENTITY
    auxiliaries: ClassVar[tuple[str, ...]] = ()

    def trial_argument(self, trials: Any) -> dict[str, Any]:
        """`trials` as an argument beside the rows, if this family has them."""
        if trials is not None:
            raise InputError('trials go only with family="binomial".')
        return {}

    def prepared(self, rows: Rows, robust: bool) -> Rows:
        """The rows with a response that the core can use. NaN and infinity are left to its pass."""
        return rows

    def prepared_like(self, rows: Rows, known: Schema, robust: bool) -> Rows:
        """As `prepared`, for rows that add to those of `known`."""
        return self.prepared(rows, robust)

    def further_rows(
        self,
        known: Schema,
        x: Any,
        y: Any,
        missing: str,
        side: dict[str, Any],
        robust: bool = False,
        intercept: bool | None = None,
    ) -> Rows:
        """Rows with a response, read as those of `known` were. Given whether the model has an
        `intercept`, they may add levels to it."""
        source = later_source(x, side, known)
        rows = read_rows(source, y, missing, known.classes is not None)
        rows = self.prepared_like(rows, known, robust)
        if intercept is not None and known.expansion is not None:
            from credibly.inputs.new_levels import with_new_levels

            known = with_new_levels(known, rows, source, intercept)
        return with_known_terms(rows, known)

    def further_row_set(
        self,
        known: Schema,
        x: Any,
        y: Any,
        missing: str,
        side: dict[str, Any],
        intercept: bool | None = None,
    ) -> RowSet:
        """As `further_rows`, but Dask's stay in their partitions, and add no levels."""
        if not is_dask(x, y, *side.values()):
            return self.further_rows(known, x, y, missing, side, False, intercept)
        from credibly.interop.dask.reading import read_further

        return read_further(known, self, x, y, missing, side)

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
    total, counts = 0.0, rows.counts
    for part in chunks(len(rows), 4):
        y, weights, trials = (
            np.ones(1) if values is None else values[part][counts[part]].astype(np.float64)
            for values in (rows.y, rows.weights, rows.trials)
        )
        with np.errstate(divide="ignore"):
            total += float(np.sum(weights * term(y, trials)))
    return total
