"""How each training row sits against the model, at its point estimates or posterior means."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.rows import Rows
from credibly.data.statistics import regress, summarise
from credibly.distributions.base import Parametric
from credibly.errors import UndefinedError
from credibly.families.links import IDENTITY
from credibly.model.sandwich import Whitening
from credibly.numeric import EPSILON, Array, special
from credibly.optimize.losses import NORMAL_MEDIAN

if TYPE_CHECKING:
    from credibly.results.base import Result


@dataclass(frozen=True, eq=False)
class Influence:
    """Its arrays cover the rows that count, whose positions are `index`."""

    result: "Result"
    rows: Rows

    @cached_property
    def index(self) -> Any:
        return np.flatnonzero(self.rows.mask)

    def _counted(self, values: Array | None) -> Array:
        return np.ones(len(self.index)) if values is None else values[self.index].astype(np.float64)

    @cached_property
    def _linear(self) -> Array:
        return self._counted(self.result._line_at(self.rows))

    @property
    def is_continuous(self) -> bool:
        return self.result._family.link == IDENTITY

    @cached_property
    def fitted(self) -> Array:
        """The mean response, for one trial."""
        return self.result._family.mean(self._linear)

    @cached_property
    def residuals(self) -> Array:
        """Of a continuous response. Those of a weighted Gaussian one are scaled to weight one."""
        residuals = self._counted(self.result._residuals(self.rows))
        if self.result.family != "gaussian":
            return residuals
        return np.asarray(residuals * np.sqrt(self._counted(self.rows.weights)))

    @cached_property
    def _standard(self) -> Array:
        sigma = self.result._noise_estimates.get("sigma")
        if sigma is None:
            sigma = float(np.median(np.abs(self.residuals))) / NORMAL_MEDIAN
        if not sigma > 0:
            raise UndefinedError("The fit is exact, so its residuals have no scale.")
        return self.residuals / sigma

    @property
    def _counts(self) -> Parametric:
        noise, trials = self.result._noise_estimates, self._counted(self.rows.trials)
        return self.result._family.given(self._linear, noise, trials)

    @cached_property
    def scores(self) -> Array:
        """Quantile residuals (Dunn and Smyth, 1996): standard Normal, if the model is right."""
        if self.is_continuous:
            df = self.result._noise_estimates.get("df", np.inf)
            if df == np.inf:
                return self._standard
            tail = np.maximum(special().stdtr(df, -np.abs(self._standard)), 1e-300)
            return np.asarray(-np.sign(self._standard) * special().ndtri(tail))
        y, counts = self._counted(self.rows.y), self._counts
        below, upto = counts.cdf(np.ceil(y) - 1), counts.cdf(y)
        share = below + np.random.default_rng(0).random(len(y)) * (upto - below)
        return np.asarray(special().ndtri(np.clip(share, EPSILON, 1 - EPSILON)))

    @cached_property
    def _spread(self) -> Array:
        return np.asarray(np.maximum(self._counts.sd, 1e-100))

    @property
    def pearson(self) -> Array:
        """Each residual over its standard deviation, or over sigma."""
        if self.is_continuous:
            return self._standard
        gaps = self._counted(self.result._residuals(self.rows))
        return np.asarray(gaps / self._spread * np.sqrt(self._counted(self.rows.weights)))

    @cached_property
    def leverage(self) -> Array:
        """The hat values of the rows under their Fisher information. A prior plays no part."""
        information, result = np.zeros(len(self.rows)), self.result
        information[self.index] = self._counted(self.rows.weights)
        if not self.is_continuous:
            slope = np.exp(result._family.link.log_slope(self._linear))
            information[self.index] *= (self._counted(self.rows.trials) * slope / self._spread) ** 2
        rows, intercept = replace(self.rows, weights=information), result._has_intercept
        data = summarise(rows, intercept, result._execution)
        root = regress(data, intercept, result._execution).root
        whitening = Whitening.of(data.statistics.sums, root, intercept, result._execution)
        return self._counted(whitening.leverage(rows, information))
