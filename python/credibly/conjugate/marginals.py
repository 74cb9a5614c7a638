"""The distributions that the core's quadrature gives: of sigma, and of linear quantities."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.conjugate.exact import Linear, Moments
from credibly.distributions.base import Distribution
from credibly.execution import Execution
from credibly.numeric import Array
from credibly.options import tail_probability


@dataclass(frozen=True, eq=False, repr=False)
class SigmaPosterior(Distribution):
    """The posterior of sigma under any prior."""

    core: _core.MixedPosterior
    prior: Distribution
    execution: Execution

    def __repr__(self) -> str:
        return f"<posterior of sigma under {self.prior!r}>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.prior.support
        return max(low, 0.0), high

    @property
    def tail_power(self) -> float:
        return self.core.sigma_moments()[2]

    def _mode(self) -> Any:
        return self.core.sigma_mode()

    def _mean(self) -> Any:
        return self.core.sigma_moments()[0]

    def _sd(self) -> Any:
        return self.core.sigma_moments()[1]

    def _logpdf(self, x: Array) -> Any:
        return self._ask("logpdf", x)

    def _cdf(self, x: Array) -> Any:
        return self._ask("cdf", x)

    def _quantile(self, probability: Array) -> Any:
        return self._with_ends(probability, self._ask("quantile", probability))

    def _ask(self, query: str, x: Array) -> Array:
        values = x.flatten()
        self.core.describe_sigma(query, values, self.execution)
        return values.reshape(x.shape)


@dataclass(frozen=True, eq=False, repr=False)
class NormalMixture(Distribution):
    """One for each quantity. The moments are given, because a few components would cut their
    tails short."""

    core: _core.MixedPosterior
    moments: Moments
    sigma: Distribution | float
    linear: Linear

    def __repr__(self) -> str:
        return f"NormalMixture(batch_shape={self.batch_shape})"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.linear.shape

    def interval(self, level: float = 0.95) -> Array:
        return self._ends("quantile", level)

    def _densest(self, level: float) -> tuple[Any, Any]:
        ends = self._ends("hdi", level)
        return ends[..., 0], ends[..., 1]

    def _mean(self) -> Any:
        return self._intact().at(self.moments.mean)

    def _sd(self) -> Any:
        linear, sigma, (_, root, _, unbounded) = self._intact(), self.sigma, self.moments
        typical = np.hypot(sigma.mean, sigma.sd) if isinstance(sigma, Distribution) else sigma
        sds = linear.spread(np.asarray(np.linalg.qr(root.T, mode="r")).T, typical)
        return np.where(linear.spread(unbounded, 0.0) > 0, np.inf, sds) if unbounded.size else sds

    def _logpdf(self, x: Array) -> Any:
        return self._ask("logpdf", x)

    def _cdf(self, x: Array) -> Any:
        return self._ask("cdf", x)

    def _quantile(self, probability: Array) -> Any:
        return self._ask("quantile", probability)

    def _intact(self) -> Linear:
        if self.linear.source is not None:
            self.linear.source.get("their distribution", "new rows")
        return self.linear

    def _ends(self, query: str, level: float) -> Array:
        tail = tail_probability(level)
        ends = np.tile([tail, 1 - tail], (len(self.linear.x), 1))
        self.core.predict(query, self._intact(), ends, level)
        return ends.reshape(*self.batch_shape, 2)

    def _ask(self, query: str, x: Array) -> Array:
        linear, values = self._intact(), self._broadcast(x)
        if len(linear.x) == 1 and values.size > 1:
            # The core is quickest across rows, so each value gets a row of its own.
            rows = np.broadcast_to(linear.x[:1], (values.size, linear.x.shape[1]))
            offset, noise = linear.offset.repeat(values.size), linear.noise.repeat(values.size)
            linear = replace(linear, x=rows, offset=offset, noise=noise)
        table = values.reshape(values.size // max(len(linear.x), 1), len(linear.x)).T.copy()
        self.core.predict(query, linear, table)
        return table.T.reshape(values.shape)
