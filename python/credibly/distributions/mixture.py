"""Mixtures, one for each row, computed a chunk of rows at a time."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from credibly.distributions.base import Distribution, Parametric
from credibly.distributions.real import Normal
from credibly.execution import Execution
from credibly.numeric import EPSILON, Array, Generator, chunks, log_sum_exp, special

MAX_ROOT_STEPS = 200


class ByRows(Distribution):
    """Distributions that each take many values to describe, so that only a few are held at once."""

    execution: Execution

    @property
    @abstractmethod
    def _count(self) -> int:
        """How many values a row takes."""

    def _each(self, function: Callable[[Array, Any], Array], x: Array) -> Array:
        """Apply `function(x, rows)` to the values of `x` and the numbers of their rows."""
        row_numbers = np.arange(np.prod(self.batch_shape, dtype=int)).reshape(self.batch_shape)
        values, rows = np.broadcast_arrays(x, row_numbers)
        result = np.empty(values.size)
        for part in self.execution.chunks("predicting", values.size, self._count):
            result[part] = function(values.flat[part], rows.flat[part])
        return result.reshape(values.shape)

    def _for_rows(self, function: Callable[[slice], Sequence[Array]]) -> Array:
        """The two values that `function(rows)` gives for each row, along the first axis."""
        result = np.empty((2, np.prod(self.batch_shape, dtype=int)))
        with np.errstate(all="ignore"):
            for part in self.execution.chunks("predicting", result.shape[1], self._count):
                result[:, part] = function(part)
        return result.reshape((2, *self.batch_shape))


def mixed_cdf(components: Parametric, weights: Array) -> Callable[[Array], Array]:
    """The distribution function of each row's mixture. It skips the rows whose value is NaN."""

    def cdf(x: Array) -> Array:
        wanted, found = ~np.isnan(x), np.full(len(x), np.nan)
        parts = components if wanted.all() else components[wanted]
        found[wanted] = np.minimum(parts._cdf(x[wanted, None]) @ weights, 1)
        return found

    return cdf


class Mixture(ByRows):
    @property
    @abstractmethod
    def _weights(self) -> Array: ...

    @abstractmethod
    def _components(self, rows: Any) -> Parametric:
        """Rows by components."""

    @abstractmethod
    def _solve(self, probability: Array, rows: Any) -> Array:
        """The quantiles for probabilities strictly between 0 and 1."""

    @property
    def _count(self) -> int:
        return len(self._weights)

    def _log_terms(self, x: Array, rows: Any) -> Array:
        return np.asarray(self._components(rows)._logpdf(x[:, None]) + np.log(self._weights))

    def _logpdf(self, x: Array) -> Any:
        return self._each(lambda x, rows: log_sum_exp(self._log_terms(x, rows)), x)

    def _cdf(self, x: Array) -> Any:
        return self._each(lambda x, rows: mixed_cdf(self._components(rows), self._weights)(x), x)

    def _quantile(self, probability: Array) -> Any:
        found = self._each(self._solve, np.clip(probability, 1e-300, 1 - 1e-13))
        return self._with_ends(probability, found)


class Components(Protocol):
    @property
    def weights(self) -> Array: ...

    def __call__(self, rows: Any) -> tuple[Array, Array]:
        """The means and standard deviations of the components, rows by components."""


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture(Mixture):
    """Of Normals. The moments are given, because a few components would cut their tails short."""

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

    @property
    def _weights(self) -> Array:
        return self.components.weights

    def _components(self, rows: Any) -> Parametric:
        return Normal.computed(*self.components(rows))

    def _quantile(self, probability: Array) -> Any:
        return self._each(self._solve, probability)

    def _solve(self, probability: Array, rows: Any) -> Array:
        """Newton's method on the probit scale, where a near-Gaussian CDF is nearly straight."""
        weights, (means, sds) = self._weights, self.components(rows)
        # Mirroring puts every quantile in the lower tail, where the CDF is accurate.
        sign = np.where(probability > 0.5, -1.0, 1.0)
        means = means * sign[:, None]
        target = special().ndtri(np.minimum(probability, 1 - probability))
        ends = means + np.nan_to_num(sds * target[:, None], nan=0, posinf=np.inf, neginf=-np.inf)
        low, high = ends.min(axis=1), ends.max(axis=1)
        x = ends[:, np.argmax(weights)].copy()
        width = sds[:, np.argmax(weights)]
        open_rows = np.flatnonzero(low < high)
        for _ in range(MAX_ROOT_STEPS):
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

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        weights = self.components.weights
        draws = np.empty((size[0], self.means.size))
        for part in chunks(self.means.size, max(len(weights), size[0])):
            means, sds = self.components(part)
            picks = generator.choice(len(weights), (size[0], len(means)), p=weights)
            rows = np.arange(len(means))
            z = generator.standard_normal(picks.shape)
            draws[:, part] = means[rows, picks] + sds[rows, picks] * z
        return draws.reshape(size)


def _standardised(x: Array, means: Array, sds: Array) -> Array:
    z = (x[:, None] - means) / sds
    # A component of no width holds its own mean.
    return np.where(np.isnan(z), np.where(x[:, None] < means, -np.inf, np.inf), z)
