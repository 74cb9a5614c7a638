"""Predictions from a point estimate and its covariance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows, Rows
from credibly.distributions.base import Distribution
from credibly.distributions.real import Normal, StudentT
from credibly.errors import UndefinedError
from credibly.model.design import Coordinates
from credibly.model.limits import Limits, infinite_at
from credibly.numeric import Array, Generator
from credibly.prediction.draws import Draws
from credibly.prediction.mixtures import Mixture, mixed
from credibly.prediction.predictor import Predictor


@dataclass(frozen=True, eq=False)
class EstimatePredictor(Predictor):
    estimates: Mapping[str, float]
    """Of the auxiliary parameters."""
    errors: tuple[Coordinates, Array] | str
    """A root of the covariance in some coordinates, or why there is none."""
    freedom: float
    """The errors' degrees of freedom."""
    no_noise: str | None = None
    """Why a new observation has no distribution, if it has none."""
    limits: Limits | None = None

    @property
    def has_intervals(self) -> bool:
        return not isinstance(self.errors, str)

    @property
    def auxiliaries(self) -> Mapping[str, float]:
        return self.estimates

    @property
    def _covariance(self) -> tuple[Coordinates, Array]:
        if isinstance(self.errors, str):
            raise UndefinedError(self.errors)
        return self.errors

    def _need_noise(self) -> None:
        if self.no_noise is not None:
            raise UndefinedError(self.no_noise)

    def errors_at(self, rows: NewRows, noise: Array) -> tuple[Array, Any]:
        """Of the linear predictor. Then their degrees of freedom, beside `noise` times sigma."""
        coordinates, root = self._covariance
        return _core.row_norms(root, coordinates.origin, rows.x, self.model.execution), self.freedom

    def marginals(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        family, unknown = self.model.family, np.isinf(noise)
        errors, freedom = self.errors_at(rows, np.where(unknown, 0.0, noise))
        linear = self.checked_linear(rows)
        if observed:
            self._need_noise()
        if family.is_additive and (not observed or self._is_normal):
            sigma = self.estimates["sigma"] if observed else 1.0
            spread = np.hypot(errors, noise * np.where(unknown, 1.0, sigma))
            if np.any(freedom < inf):
                return StudentT.computed(freedom, linear, spread)
            return Normal.computed(linear, spread)
        trials = None if rows.trials is None else rows.trials.copy()
        known = np.array([[*self.estimates.values()]])
        normal = Normal.computed(linear, errors)
        mixture = Mixture(family, normal, known, trials, None, self.model.execution)
        return mixed(mixture, observed, unknown)

    @property
    def _is_normal(self) -> bool:
        """Whether the noise is Gaussian, if only in the limit of its degrees of freedom."""
        return self.model.family.has_statistics or inf in self.estimates.values()

    def _with_estimates(self, coefficients: Array, origin: Array, scales: Array) -> Draws:
        family, values = self.model.family, {}
        for one in family.auxiliaries:
            value = self.estimates.get(one.name, np.nan)
            values[one.name] = value * scales if one.is_scale else np.full(len(scales), value)
        return Draws(coefficients, origin, values, family, self.model.execution)

    def draws(self) -> Draws:
        self._need_noise()
        origin = np.zeros(self.model.schema.width)
        return self._with_estimates(self.coefficients.T[:1], origin, np.ones(1))

    def fresh_draws(self, generator: Generator, count: int) -> Draws:
        """One draw of sigma scales all the errors, which makes each of them Student's t."""
        (coordinates, root), scales = self._covariance, np.ones(count)
        if self.freedom < inf:
            scales = np.sqrt(self.freedom / generator.chisquare(self.freedom, count))
        coefficients = np.tile(self.coefficients[:, 0], (count, 1))
        coefficients[:, 0] = self.linear(NewRows(coordinates.origin[None]))
        moves = generator.standard_normal((count, root.shape[1])) @ root.T
        coefficients[:, 1 - self.model.intercept :] += scales[:, None] * moves
        return self._with_estimates(coefficients, coordinates.origin, scales)

    def where_fixed(self, x: Array, values: Array, of_linear: Callable[[Array], Array]) -> Array:
        values, limits = super().where_fixed(x, values, of_linear), self.limits
        if limits is None:
            return values
        signs = limits.at(x)
        if limits.aliasing is not None:
            signs[limits.aliasing.broken_by(x)] = 0
        return np.where(signs == 0, values, of_linear(np.copysign(inf, signs)))

    def _fitted_linear(self, rows: Rows) -> Array:
        linear = self.linear(rows)
        return linear if self.limits is None else infinite_at(self.limits.at(rows.x), linear)
