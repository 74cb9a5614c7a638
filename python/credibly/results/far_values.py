"""Predictive densities of values that lie beyond a posterior's draws.

A mean over the draws is too low there, because the parameters that explain such a value were never
drawn. The density is also a ratio of evidences: with the value among the rows, and without it.
"""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.rows import NewRows
from credibly.distributions.base import Delegating, Distribution
from credibly.distributions.discrete import Discrete
from credibly.errors import CrediblyError, counted, warn
from credibly.numeric import LOG_ROOT_TWO_PI, Array
from credibly.sampling.ensemble import Draws
from credibly.sampling.importance import FAIR_ERROR, TRUSTED_ERROR, log_means

if TYPE_CHECKING:
    from credibly.results.sampled import SampledPosterior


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
        return vars(self) | {"posterior": replace(self.posterior, _kept=())}

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the density. Values far beyond the draws take a refit of the model."""
        return self._apply(self._checked_logpdf, x)

    def _checked_logpdf(self, x: Array) -> Array:
        found = np.array(self._logpdf(x), order="C")
        doubtful = np.flatnonzero(self._is_doubtful(x, found))
        values = np.broadcast_to(x, found.shape).flat[doubtful]
        rows = np.broadcast_to(np.arange(len(self.noise)), found.shape).flat[doubtful]
        densities, errors = self._averaged(self.posterior._ensemble, rows, values)
        far = np.flatnonzero(~(errors <= TRUSTED_ERROR))
        # Within a row, the likeliest go first, since their refits are the surest.
        far = far[np.lexsort((-densities[far], rows[far]))]
        done = missed = 0
        with closing(self.posterior._execution.progress_bar()) as bar:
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
        found.flat[doubtful] = densities
        return found

    def _is_doubtful(self, x: Array, found: Array) -> Any:
        """Whether the error could be large. The terms' relative variance is at most their peak
        over their mean, and no peak is above a Normal's or, for a count, above one."""
        ensemble, (low, high) = self.posterior._ensemble, self.support
        possible = np.isfinite(x) & (x >= low) & (x <= high) & np.isfinite(self.noise)
        log_peak = 0.0
        if isinstance(self, Discrete):
            possible &= x == np.floor(x)
        else:
            log_peak = -LOG_ROOT_TWO_PI - np.log(ensemble.auxiliaries["sigma"].min() * self.noise)
        return possible & (log_peak - found > np.log(len(ensemble.lines) * TRUSTED_ERROR**2))

    def _averaged(
        self, ensemble: Draws, rows: Any, values: Array, less: Any = 0.0
    ) -> tuple[Array, Array]:
        """Each value's log density over the draws, and its Monte Carlo error."""
        means, errors = np.empty((2, len(values)))
        for part in ensemble.execution.chunks("predicting", len(values), len(ensemble.lines)):
            logs = ensemble.log_densities(self.rows.take(rows[part]), values[part])
            means[part], errors[part] = log_means(logs - less)
        return means, errors

    def _by_refits(self, row: int, values: Array) -> Array:
        """Of one row. A refit also serves the values near its own. NaN from the first to fail."""
        found, one = np.full(len(values), np.nan), self.rows.take([row])
        with suppress(CrediblyError):
            while (left := np.flatnonzero(np.isnan(found))).size:
                value = values[left[:1]]
                log_density, ensemble = self.posterior._after_seeing(one, value)
                own = ensemble.log_densities(one, value)
                shifts, errors = self._averaged(ensemble, [row] * len(left), values[left], own)
                found[left] = np.where(errors <= FAIR_ERROR, log_density + shifts, np.nan)
                found[left[0]] = log_density
        return found


class RefittingCount(Refitting, Discrete):
    pass
