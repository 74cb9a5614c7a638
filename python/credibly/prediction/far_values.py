"""Predictive densities of values that lie beyond a posterior's draws.

A mean over the draws is too low there, because the parameters that explain such a value were never
drawn. The density is also a ratio of evidences: with the value among the rows, and without it.
"""

from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows
from credibly.distributions.base import Delegating, Distribution
from credibly.distributions.discrete import Discrete
from credibly.errors import CrediblyError, counted, warn
from credibly.numeric import Array

if TYPE_CHECKING:
    from credibly.results.sampled import SampledPosterior

# A mean of the likelihood over draws will do with the first relative error. Beyond the second, even
# that error is understated.
FAIR_ERROR, TRUSTED_ERROR = 0.05, 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Refitting(Delegating):
    """A mixture over draws, whose `logpdf` refits the model for the values that they miss."""

    mixture: Distribution
    posterior: "SampledPosterior"
    rows: NewRows
    noise: Array
    """Each row's multiple of sigma, or infinity if nothing is known of the row."""

    def __repr__(self) -> str:
        return repr(self.mixture)

    @property
    def _inner(self) -> Distribution:
        return self.mixture

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"posterior": self.posterior.without_rows()}

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the density. Values far beyond the draws take a refit of the model."""
        return self._apply(self._checked_logpdf, x)

    def _checked_logpdf(self, x: Array) -> Array:
        draws, shape = self.posterior.predictor.draws(), self._broadcast(x).shape
        table = np.ascontiguousarray(self._broadcast(x)).reshape(-1, max(len(self.noise), 1))
        if not table.size:
            return np.empty(shape)
        both = _core.log_densities(draws.at(self.rows), table, None)
        densities, errors = both.reshape(-1, 2).T.copy()
        values, rows = table.ravel(), np.tile(np.arange(len(self.noise)), len(table))
        # A value outside the support has no density at all, and so no error.
        errors[densities == -np.inf] = 0
        if (unknown := np.isinf(self.noise)[rows]).any():
            densities[unknown], errors[unknown] = np.ravel(self._logpdf(x))[unknown], 0
        far = np.flatnonzero(~(errors <= TRUSTED_ERROR))
        # Within a row, the likeliest go first, since their refits are the surest.
        far = far[np.lexsort((-densities[far], rows[far]))]
        done = missed = 0
        with closing(self.posterior.model.execution.progress_bar()) as bar:
            for row, group in groupby(far, rows.__getitem__):
                bar.report("refitting", done, len(far))
                places = np.array(list(group))
                better = self._by_refits(row, values[places])
                densities[places] = np.where(np.isnan(better), densities[places], better)
                done, missed = done + len(places), missed + int(np.isnan(better).sum())
        if missed:
            warn(
                f"The density is probably too low at {counted(missed, 'value')} far beyond the "
                "draws. The refit for such values failed, or lacked the training rows in memory."
            )
        return densities.reshape(shape)

    def _by_refits(self, row: int, values: Array) -> Array:
        """Of one row. A refit also serves the values near its own. NaN from the first to fail."""
        found, one = np.full(len(values), np.nan), self.rows.take([row])
        with suppress(CrediblyError):
            while (left := np.flatnonzero(np.isnan(found))).size:
                value = values[left[:1]]
                log_density, draws = self.posterior._after_seeing(one, value)
                own, each = draws.log_likelihoods(one, value)[:, 0], one.take([0] * len(left))
                shifts, errors = draws.log_densities(each, values[left], -own)
                found[left] = np.where(errors <= FAIR_ERROR, log_density + shifts, np.nan)
                found[left[0]] = log_density
        return found


class RefittingCount(Refitting, Discrete):
    pass
