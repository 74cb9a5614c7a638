"""Predictions from a point estimate and its covariance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows, Rows
from credibly.distributions.base import Distribution
from credibly.distributions.real import Normal, StudentT
from credibly.errors import UndefinedError
from credibly.model.design import Coordinates
from credibly.model.family import Family, family_named
from credibly.model.limits import Limits, infinite_at
from credibly.numeric import EPSILON, Array, Generator, chunks, norm
from credibly.prediction.draws import Draws
from credibly.prediction.mixtures import Mixture, mixed
from credibly.prediction.predictor import Predictor

# Of a central difference, in standard errors.
STEP = 1e-4
DRAWS = 4000


@dataclass(frozen=True, eq=False)
class EstimatePredictor(Predictor):
    estimates: Mapping[str, float]
    """Of the auxiliary parameters."""
    errors: tuple[Coordinates, Array] | str
    """A root of the coefficients' covariance in some coordinates, or why there is none."""
    freedom: float
    """The errors' degrees of freedom."""
    no_noise: str | None = None
    """Why a new observation has no distribution, if it has none."""
    limits: Limits | None = None
    auxiliary_root: Array | None = None
    """The auxiliaries' rows of that root."""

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
        root = root[: self.model.intercept + self.model.schema.width]
        if self.model.schema.varied:
            root = self.model.layout.blocks(self.whole_root)[0]
        return _core.row_norms(root, coordinates.origin, rows.x, self.model.execution), self.freedom

    def marginals(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        family, unknown = self.model.family, np.isinf(noise)
        if not observed and (family.class_count or family.has_mean_ratio) and not rows.grouped:
            return self._by_delta_method(rows, unknown)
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
        if family.class_count:
            return self._of_class(rows, linear, errors, unknown)
        others = self.further_linear(rows)
        return mixed(self.about(linear, errors, trials=trials, others=others), observed, unknown)

    @property
    def whole_root(self) -> Array:
        """With a row for each of the `coefficients`."""
        root, layout = self._covariance[1], self.model.layout
        # With group effects, the auxiliaries have columns of their own.
        width = (root if self.auxiliary_root is None else self.auxiliary_root).shape[1]
        found = np.zeros((len(layout.places), width))
        found[layout.estimated, : root.shape[1]] = root
        return found

    def _moved(self, moves: Array, scales: Array) -> Draws:
        """A draw for each column of `moves`, which are in the root's own coordinates."""
        model, origin = self.model, self._covariance[0].origin
        centre = model.layout.spread(self.coefficients[:, 0]).copy()
        at_origin = NewRows(origin[None])
        centre[:: 1 + len(origin)] = *self.linear(at_origin), *self.further_linear(at_origin)[:, 0]
        coefficients = centre + (model.layout.spread(self.whole_root) @ moves).T
        draws = self._with_estimates(coefficients, origin, scales)
        if self.auxiliary_root is None or not (
            model.family.is_ordinal or model.family.has_mean_ratio
        ):
            return draws
        # The mean depends on these. On the log scale, they stay positive.
        each = zip(
            model.family.auxiliaries,
            self.estimates.values(),
            self.auxiliary_root @ moves,
            strict=True,
        )
        values = {
            one.name: np.minimum(
                value * np.exp(move / (value or 1.0)), np.nextafter(one.range[1], 0)
            )
            if np.isfinite(value)
            else draws.auxiliaries[one.name]
            for one, value, move in each
        }
        return replace(draws, auxiliaries=values)

    def stencil(self, step: float) -> Draws:
        """The estimate, then so many errors above it along each axis, and then as far below."""
        if not self.has_intervals:
            return replace(self, no_noise=None).draws()
        steps = step * np.eye(self.whole_root.shape[1])
        moves = np.column_stack([np.zeros(len(steps)), steps, -steps])
        return self._moved(moves, np.ones(moves.shape[1]))

    def _by_delta_method(self, rows: NewRows, unknown: Any) -> Distribution:
        """For a mean that depends on more than one linear predictor. Its link is Normal."""
        draws = self.stencil(STEP).take(slice(1, None))
        linear, errors = np.empty((2, len(rows.x)))
        for part in chunks(len(rows.x), len(draws)):
            above, below = np.split(self._linked(draws.means(rows.take(part))), 2)
            linear[part], errors[part] = (
                self._linked(self.draws().means(rows.take(part)))[0],
                norm((above - below).T),
            )
        return self._of_link(linear, errors / (2 * STEP), unknown)

    def _of_class(self, rows: NewRows, linear: Array, errors: Array, unknown: Any) -> Distribution:
        """An ordinal probability beside group effects, whose `errors` are too wide for that."""
        moves = np.random.default_rng(0).standard_normal((self.whole_root.shape[1], DRAWS))
        normals = Normal(0, 1).quantile((np.arange(DRAWS) + 0.5) / DRAWS)
        # As if the linear predictors and their errors were two columns.
        lines = np.column_stack([np.zeros(DRAWS), np.ones(DRAWS), normals])
        draws = replace(self._moved(moves, np.ones(DRAWS)), coefficients=lines, origin=np.zeros(2))
        both = NewRows(np.column_stack([linear, errors]), classes=rows.classes)
        return mixed(draws.at(both), False, unknown)

    @property
    def _link(self) -> Family:
        return family_named("binomial" if self.model.family.class_count else "poisson")

    def _linked(self, means: Array) -> Array:
        return self._link.linear(np.clip(means, 1e-300, self._link.mean_range[1] * (1 - EPSILON)))

    def _of_link(self, linear: Array, errors: Array, unknown: Any) -> Distribution:
        normal, execution = Normal.computed(linear, errors), self.model.execution
        return mixed(
            Mixture(self._link, normal, np.empty((1, 0)), None, None, execution), False, unknown
        )

    @property
    def _is_normal(self) -> bool:
        """Whether the noise is Gaussian, if only in the limit of its degrees of freedom."""
        family = self.model.family
        is_limit = inf in self.estimates.values() and not family.varying
        return family.has_statistics or is_limit

    def _with_estimates(self, coefficients: Array, origin: Array, scales: Array) -> Draws:
        family, values = self.model.family, {}
        for one in family.auxiliaries:
            value = self.estimates.get(one.name, 1.0)
            values[one.name] = value * scales if one.is_scale else np.full(len(scales), value)
        return Draws(coefficients, origin, values, family, self.model.execution)

    def draws(self) -> Draws:
        self._need_noise()
        origin = np.zeros(self.model.schema.width)
        line = self.model.layout.spread(self.coefficients[:, 0])
        return self._with_estimates(line[None], origin, np.ones(1))

    def fresh_draws(self, generator: Generator, count: int) -> Draws:
        """One draw of sigma scales all the errors, which makes each of them Student's t."""
        root, scales = self.whole_root, np.ones(count)
        if self.freedom < inf:
            scales = np.sqrt(self.freedom / generator.chisquare(self.freedom, count))
        return self._moved(generator.standard_normal((count, root.shape[1])).T * scales, scales)

    def where_fixed(self, x: Array, values: Array, of_linear: Callable[[Array], Array]) -> Array:
        values, limits = super().where_fixed(x, values, of_linear), self.limits
        if limits is None:
            return values
        signs = limits.at(x)
        if limits.aliasing is not None:
            signs[limits.aliasing.broken_by(x)] = 0
        return np.where(signs == 0, values.T, of_linear(np.copysign(inf, signs)).T).T

    def _fitted_linear(self, rows: Rows) -> Array:
        linear = self.linear(rows)
        return linear if self.limits is None else infinite_at(self.limits.at(rows.x), linear)
