"""Predictions from the linear model's exact posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly import _core
from credibly.conjugate.marginals import marginals
from credibly.data.rows import NewRows
from credibly.distributions.base import Distribution, check_draw_count
from credibly.numeric import Array, Generator
from credibly.prediction.draws import Draws
from credibly.prediction.predictor import Predictor
from credibly.sampling.options import SamplerOptions


@dataclass(frozen=True, eq=False)
class ExactPredictor(Predictor):
    exact: _core.Exact
    options: SamplerOptions

    def marginals(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        return marginals(self.exact, (rows.x, rows.offset, noise), noise.shape)

    def draws(self) -> Draws:
        return self._own

    @cached_property
    def _own(self) -> Draws:
        options = self.options
        return self.fresh_draws(np.random.default_rng(options.seed), options.chains * options.draws)

    def fresh_draws(self, generator: Generator, count: int) -> Draws:
        check_draw_count(count * self.exact.size)
        (table, sigma), model = self.exact.draw(generator, count), self.model
        return Draws(table, self.exact.origin, {"sigma": sigma}, model.family, model.execution)
