"""Mixtures, one for each row, computed a chunk of rows at a time."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, Parametric
from credibly.execution import Execution
from credibly.numeric import Array, log_sum_exp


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
