"""How each training row sits against the model, at its point estimates or posterior means."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import MAX_REPEATED_ROWS, Rows
from credibly.data.statistics import regress, summarise
from credibly.distributions.real import Normal
from credibly.errors import UndefinedError
from credibly.model.family import Family
from credibly.model.model import Model
from credibly.model.sandwich import Whitening
from credibly.numeric import EPSILON, Array, special
from credibly.prediction.mixtures import Mixture
from credibly.prediction.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Influence:
    """Its arrays cover the rows that count, whose positions are `index`."""

    predictor: Predictor
    rows: Rows

    @classmethod
    def of(cls, model: Model, predictor: Predictor) -> "Influence":
        return cls(predictor, model.rows("The plot").repeated(MAX_REPEATED_ROWS))

    @property
    def family(self) -> Family:
        return self.predictor.model.family

    @cached_property
    def index(self) -> Any:
        return np.flatnonzero(self.rows.mask)

    def _counted(self, values: Array | None) -> Array:
        return np.ones(len(self.index)) if values is None else values[self.index].astype(np.float64)

    @cached_property
    def _linear(self) -> Array:
        return self._counted(self.predictor.linear(self.rows))

    @cached_property
    def fitted(self) -> Array:
        """The mean response, for one trial."""
        return self.family.mean(self._linear)

    @cached_property
    def residuals(self) -> Array:
        """Those of rows with precisions are scaled to weight one."""
        residuals = self._counted(self.predictor.residuals(self.rows))
        if not self.family.has_precisions:
            return residuals
        return np.asarray(residuals * np.sqrt(self._counted(self.rows.weights)))

    @cached_property
    def _standard(self) -> Array:
        sigma = self.predictor.auxiliaries.get("sigma")
        if sigma is None:
            sigma = float(np.median(np.abs(self.residuals)) / special().ndtri(0.75))
        if not sigma > 0:
            raise UndefinedError("The fit is exact, so its residuals have no scale.")
        return self.residuals / sigma

    def _noise(self, linear: Array) -> Mixture:
        """The family's distribution about known linear predictors."""
        known, trials = self.predictor.auxiliaries, self._counted(self.rows.trials)
        normal, table = Normal.computed(linear, 0 * linear), np.array([[*known.values()]])
        return Mixture(self.family, normal, table, trials, None, self.predictor.model.execution)

    @cached_property
    def scores(self) -> Array:
        """Quantile residuals (Dunn and Smyth, 1996): standard Normal, if the model is right."""
        if self.family.has_statistics:
            return self._standard
        if self.family.is_additive:
            # By symmetry, since only a lower tail's probability keeps its digits.
            sizes = np.abs(self.residuals)
            tails = _core.ask_response(self._noise(0 * sizes), "cdf", -sizes[None])
            return np.asarray(-np.sign(self._standard) * special().ndtri(np.maximum(tails, 1e-300)))
        y = self._counted(self.rows.y)
        ends = np.array([np.ceil(y) - 1 if self.family.support.is_discrete else y, y])
        below, upto = _core.ask_response(self._noise(self._linear), "cdf", ends).reshape(2, -1)
        share = below + np.random.default_rng(0).random(len(y)) * (upto - below)
        return np.asarray(special().ndtri(np.clip(share, EPSILON, 1 - EPSILON)))

    @cached_property
    def _spread(self) -> Array:
        return np.asarray(np.maximum(_core.moments(self._noise(self._linear))[:, 2], 1e-100))

    @property
    def pearson(self) -> Array:
        """Each residual over its standard deviation, or over sigma."""
        if self.family.is_additive:
            return self._standard
        return np.asarray(self.residuals / self._spread * np.sqrt(self._counted(self.rows.weights)))

    @cached_property
    def leverage(self) -> Array:
        """The hat values of the rows under their Fisher information. A prior plays no part."""
        information, model = np.zeros(len(self.rows)), self.predictor.model
        information[self.index] = self._counted(self.rows.weights)
        if not self.family.is_additive:
            slope = np.exp(self.family.log_derivative(self._linear))
            information[self.index] *= (self._counted(self.rows.trials) * slope / self._spread) ** 2
        rows = replace(self.rows, weights=information)
        data = summarise(rows, model.intercept, model.execution)
        root = regress(data, model.intercept, model.execution).root
        whitening = Whitening.of(data.statistics.sums, root, model.intercept, model.execution)
        return self._counted(whitening.leverage(rows, information))
