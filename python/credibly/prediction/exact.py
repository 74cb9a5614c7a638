"""Predictions from the linear model's exact posterior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.conjugate.exact import Linear
from credibly.conjugate.model import Solved
from credibly.data.rows import NewRows, Rows
from credibly.data.statistics import TrainingData
from credibly.distributions.base import Distribution
from credibly.numeric import Array, Generator, filled
from credibly.prediction.draws import Draws
from credibly.prediction.predictor import Predictor
from credibly.sampling.options import SamplerOptions
from credibly.tables.arrays import COPIED_BYTES


@dataclass(frozen=True, eq=False)
class ExactPredictor(Predictor):
    solved: Solved
    options: SamplerOptions

    def quantities(self, rows: NewRows, noise: Array) -> Linear:
        offset, coordinates = filled(rows.offset, 0.0, len(noise)), self.solved.coordinates
        return Linear(coordinates, rows.x, offset, noise, self.model.execution, noise.shape)

    def marginals(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        if rows.x.nbytes <= COPIED_BYTES:
            linear = self.quantities(NewRows(rows.x.copy(), rows.offset), noise)
        else:
            source = TrainingData.of(Rows(self.model.schema, rows.x, noise), self.model.execution)
            linear = replace(self.quantities(rows, noise), source=source)
        return self.solved.exact.marginal(linear)

    def draws(self) -> Draws:
        return self._own

    @cached_property
    def _own(self) -> Draws:
        options = self.options
        return self.fresh_draws(np.random.default_rng(options.seed), options.chains * options.draws)

    def fresh_draws(self, generator: Generator, count: int) -> Draws:
        (parameters, sigma), model = self.solved.exact.draw(generator, count), self.model
        coefficients = np.pad(parameters, [(0, 0), (1 - model.intercept, 0)])
        origin = self.solved.coordinates.origin
        return Draws(coefficients, origin, {"sigma": sigma}, model.family, model.execution)
