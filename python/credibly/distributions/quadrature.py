"""Integrals under a density, taken over its probabilities by the tanh-sinh rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, along_first_axis
from credibly.numeric import Array

# The nodes lie between 0 and 1, and crowd to the ends, where poles may be.
_STEPS = np.arange(-50, 51) / 16
NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
WEIGHTS = np.cosh(_STEPS) * NODES * NODES[::-1]
WEIGHTS /= WEIGHTS.sum()


@dataclass(frozen=True, eq=False)
class Quadrature:
    over: Distribution

    def _quantiles(self, start: Any, mass: Any, dimensions: int) -> Array:
        probabilities = start + mass * along_first_axis(NODES, dimensions)
        found = self.over.quantile(probabilities.clip(1e-300, 1 - 1e-16))
        # SciPy's inverses can fail in tails whose weight is negligible.
        return np.where(np.isnan(found), 0.0, found)

    @cached_property
    def _all_quantiles(self) -> Array:
        """These are slow to find, and serve all integrals whose limits cut nothing off."""
        return self._quantiles(0.0, 1.0, len(self.over.batch_shape))

    def integrate(self, function: Callable[[Array], Any], start: Any, stop: Any) -> Any:
        """Between two cumulative probabilities, whose difference has the shape of the result."""
        mass, shape = np.subtract(stop, start), self.over.batch_shape
        if (mass == 1).all():
            nodes = self._all_quantiles.reshape(len(NODES), *[1] * (mass.ndim - len(shape)), *shape)
        else:
            nodes = self._quantiles(start, mass, mass.ndim)
        values = function(nodes)
        return mass * (np.where(np.isfinite(values), values, 0).T @ WEIGHTS).T
