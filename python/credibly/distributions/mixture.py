"""Mixtures of Normals, one for each row, computed a chunk of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from credibly.distributions.base import Distribution
from credibly.execution import Execution
from credibly.numeric import (
    EPSILON,
    LOG_ROOT_TWO_PI,
    Array,
    Generator,
    chunks,
    log_sum_exp,
    special,
)

MOST_ROOT_STEPS = 200


class Components(Protocol):
    @property
    def weights(self) -> Array: ...

    def __call__(self, rows: Any) -> tuple[Array, Array]:
        """The means and standard deviations of the components, rows by components."""


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture(Distribution):
    """The moments are given, because a few components would cut their tails short."""

    components: Components
    means: Array
    sds: Array
    execution: Execution

    def __repr__(self) -> str:
        return f"NormalMixture(batch_shape={self.batch_shape})"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.means.shape

    def _mean(self) -> Any:
        return self.means

    def _sd(self) -> Any:
        return self.sds

    def _each(self, function: Callable[[Array, Array, Array], Array], x: Array) -> Array:
        """Apply `function(x, means, sds)` to each value of `x` and its row's components."""
        row_numbers = np.arange(self.means.size).reshape(self.batch_shape)
        values, rows = np.broadcast_arrays(x, row_numbers)
        result = np.empty(values.size)
        for part in self.execution.chunks("predicting", values.size, len(self.components.weights)):
            result[part] = function(values.flat[part], *self.components(rows.flat[part]))
        return result.reshape(values.shape)

    def _logpdf(self, x: Array) -> Any:
        def log_density(x: Array, means: Array, sds: Array) -> Array:
            z = _standardised(x, means, sds)
            terms = np.log(self.components.weights) - np.log(sds) - 0.5 * z * z
            point = np.where(x[:, None] == means, np.inf, -np.inf)
            return log_sum_exp(np.where(sds == 0, point, terms)) - LOG_ROOT_TWO_PI

        return self._each(log_density, x)

    def _cdf(self, x: Array) -> Any:
        def probability(x: Array, means: Array, sds: Array) -> Array:
            each = special().ndtr(_standardised(x, means, sds))
            return np.asarray(np.minimum(each @ self.components.weights, 1))

        return self._each(probability, x)

    def _quantile(self, probability: Array) -> Any:
        return self._each(self._solve, probability)

    def _solve(self, probability: Array, means: Array, sds: Array) -> Array:
        """Newton's method on the probit scale, where a near-Gaussian CDF is nearly straight."""
        weights = self.components.weights
        # Mirroring puts every quantile in the lower tail, where the CDF is accurate.
        sign = np.where(probability > 0.5, -1.0, 1.0)
        means = means * sign[:, None]
        target = special().ndtri(np.minimum(probability, 1 - probability))
        ends = means + np.nan_to_num(sds * target[:, None], nan=0, posinf=np.inf, neginf=-np.inf)
        low, high = ends.min(axis=1), ends.max(axis=1)
        x = ends[:, np.argmax(weights)].copy()
        width = sds[:, np.argmax(weights)]
        open_rows = np.flatnonzero(low < high)
        for _ in range(MOST_ROOT_STEPS):
            if not open_rows.size:
                break
            now = x[open_rows]
            z = _standardised(now, means[open_rows], sds[open_rows])
            probit = special().ndtri(special().ndtr(z) @ weights)
            slope = (np.exp(0.5 * (probit[:, None] ** 2 - z * z)) / sds[open_rows]) @ weights
            excess = probit - target[open_rows]
            below = low[open_rows] = np.where(excess < 0, now, low[open_rows])
            above = high[open_rows] = np.where(excess > 0, now, high[open_rows])
            step = now - excess / slope
            inside = (step >= below) & (step <= above)
            x[open_rows] = np.where(inside, step, (below + above) / 2)
            # Convergence is quadratic, so a step this small leaves an error near its square.
            moved = np.abs(x[open_rows] - now)
            done = (inside & (moved <= 1e-6 * width[open_rows])) | (moved <= EPSILON * np.abs(now))
            open_rows = open_rows[~done]
        return np.asarray(sign * x)

    def _draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        weights = self.components.weights
        draws = np.empty((size[0], self.means.size))
        for part in chunks(self.means.size, max(len(weights), size[0])):
            means, sds = self.components(part)
            picks = generator.choice(len(weights), (size[0], len(means)), p=weights)
            rows = np.arange(len(means))
            draws[:, part] = means[rows, picks] + sds[rows, picks] * generator.standard_normal(
                picks.shape
            )
        return draws.reshape(size)


def _standardised(x: Array, means: Array, sds: Array) -> Array:
    z = (x[:, None] - means) / sds
    # A component of no width holds its own mean.
    return np.where(np.isnan(z), np.where(x[:, None] < means, -np.inf, np.inf), z)
