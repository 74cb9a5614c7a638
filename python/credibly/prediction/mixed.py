"""Predictions with group effects: a known level's own, or the population's for an unseen one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows, Rows
from credibly.distributions.base import check_draw_count
from credibly.model.mixed import answered, design
from credibly.numeric import Array, Generator, special
from credibly.prediction.draws import Draws
from credibly.prediction.estimate import EstimatePredictor
from credibly.prediction.groups import GroupPredictor, populations, unseen_codes
from credibly.prediction.mixtures import Mixture


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedPredictor(GroupPredictor, EstimatePredictor):
    restricted: bool | None
    """Whether it is the REML estimate. None beyond the Gaussian family."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_joint_errors"}

    @property
    def estimate(self) -> tuple[Any, ...]:
        """As the core takes it."""
        coordinates, root = self._covariance
        return coordinates.origin, root, list(self.factors), [*self.estimates.values()]

    @cached_property
    def _joint_errors(self) -> _core.MixedErrors:
        with answered(self.model):
            return _core.MixedErrors(
                design(self.model), self.groups.sums, self.estimate, self.restricted
            )

    def freedom_of(self, contrasts: Array) -> Any:
        """Satterthwaite's, of some combinations of the intercept and the coefficients."""
        if self.restricted is None:
            return np.inf
        return self._joint_errors.freedom(contrasts, self.model.execution)

    def _mean_of(self, rows: Rows | NewRows, linear: Array) -> Array:
        return self.mean(linear, None if self.model.family.is_additive else self.of_levels(rows)[1])

    def averaged(self, draws: Draws, rows: NewRows) -> Mixture:
        """As `Draws.averaged`, with the effects and their sds at their estimates in every draw."""
        offset = self.of_levels(rows)[0] + (0.0 if rows.offset is None else rows.offset)
        mixture = draws.at(rows._replace(offset=offset))
        factors = (np.repeat(one[None], len(draws), axis=0) for one in self.factors)
        unseen = populations(self._known(rows), factors)
        return replace(mixture, linear=mixture.linear._replace(unseen=unseen))

    def errors_at(self, rows: NewRows, noise: Array) -> tuple[Array, Any]:
        if not rows.grouped:
            contrasts = np.column_stack([np.ones(len(rows.x)), rows.x])
            return super().errors_at(rows, noise)[0], self.freedom_of(contrasts)
        own = None if self.restricted is None else noise
        variances, freedom = self._joint_errors.variances(
            rows.x, self._known(rows), own, self.model.execution
        )
        if own is not None:
            variances = np.maximum(variances - (own * self.estimates["sigma"]) ** 2, 0)
        # A row that is known exactly, or not at all, has no degrees of freedom to speak of.
        freedom = np.where(freedom > 0, freedom, np.inf)
        return np.sqrt(variances), np.maximum(freedom, self._least_freedom)

    @cached_property
    def _least_freedom(self) -> float:
        """Satterthwaite's formula falls to zero with an sd, where it no longer holds. No level is
        less well known than the coefficients that compare whole levels."""
        of_coefficients = self.freedom_of(np.eye(1 + self.model.schema.width))
        return float(
            np.fmin.reduce(np.append(of_coefficients, min(map(len, self.groups.levels)) - 1))
        )

    def simulated(self, rows: NewRows, count: int, generator: Generator) -> Array:
        check_draw_count(count * max(len(rows.x), 1))
        return self._data_sets(rows, self.checked_linear(rows)[None], count, generator, True)

    def sampled(self, rows: NewRows, count: int, generator: Generator, observed: bool) -> Array:
        seed, linear = int(generator.integers(2**63)), self.checked_linear(rows)
        errors = self._joint_errors.draws(
            rows.x, self._known(rows), count, seed, self.model.execution
        )
        if self.restricted is None:
            return self._data_sets(rows, linear + errors, count, generator, observed)
        # One draw scales all of a data set's errors, which makes each of them Student's t.
        inverses = np.round(1 / self.errors_at(rows, rows.noise() * observed)[1], 3)
        inverses, places = np.unique(np.maximum(inverses, 1e-6), return_inverse=True)
        squares = special().chdtri(1 / inverses, generator.random((count, 1))) * inverses
        errors = self._data_sets(rows, errors, count, generator, observed)
        return np.asarray(linear + errors / np.sqrt(squares)[:, places])

    def _data_sets(
        self, rows: NewRows, linear: Array, count: int, generator: Generator, observed: bool
    ) -> Array:
        """With fresh effects for the unseen levels."""
        family, seed = self.model.family, int(generator.integers(2**63))
        groups = list(map(unseen_codes, rows.grouped or (), self._known(rows)))
        estimate = [*self.estimates.values()], linear, groups, list(self.factors)
        noise = rows.noise() if family.has_precisions else None
        beside, execution = (rows.trials, noise, rows.classes), self.model.execution
        return _core.mixed_simulate(family, *estimate, *beside, count, seed, observed, execution)
