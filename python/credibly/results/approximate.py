"""Approximate posteriors, each judged by importance weights against the true one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly import _core
from credibly.conjugate.integrated import centred
from credibly.data.rows import RowSet
from credibly.distributions.base import Distribution
from credibly.distributions.empirical import moments
from credibly.distributions.real import Normal
from credibly.numeric import Array, Generator, log_sum_exp, norm, read_only
from credibly.results.diagnostics import Diagnostics
from credibly.results.sampled import Drawn, SampledPosterior
from credibly.results.summary import Summary
from credibly.sampling.importance import (
    HARMLESS_SHARE,
    JUDGING_DRAWS,
    MAX_PARETO_K,
    Gaussian,
    Integral,
    by_importance,
)
from credibly.sampling.plan import SamplerOptions
from credibly.sampling.regression import Setting

# The variational bound takes as many pairs of points as this much work allows, within these limits.
BOUND_WORK = 1 << 24
MIN_PAIRS, MAX_PAIRS = 64, 4000
# A mean may miss by this many standard deviations, and a standard deviation by this factor.
MAX_SHIFT, MAX_RATIO = 0.5, 1.25


def judged(
    diagnostics: Diagnostics, method: str, log_weights: Array, fault: str | None
) -> Diagnostics:
    shape, largest = _core.judge_weights(log_weights)
    heavy = shape > MAX_PARETO_K and not largest <= HARMLESS_SHARE * len(log_weights)
    return replace(
        diagnostics, sampler=method, pareto_k=shape, _fault="poor fit" if heavy else fault
    )


def misses(own: tuple[Array, Array], true: tuple[Array, Array]) -> bool:
    """Whether some means and standard deviations are far from the true ones."""
    with np.errstate(all="ignore"):
        shifts, ratios = np.abs(own[0] - true[0]) / own[1], np.abs(np.log(true[1] / own[1]))
    return bool(np.any(shifts > MAX_SHIFT) or np.any(ratios > np.log(MAX_RATIO)))


def _weighted_moments(points: Array, log_weights: Array) -> tuple[Array, Array]:
    mean, root = centred(points, np.exp(log_weights - log_sum_exp(log_weights)))
    return mean, norm(root)


def _standard_draws(generator: Generator, count: int, size: int) -> Array:
    """With exactly the standard Normal's mean and covariance, if there are enough of them."""
    z = generator.standard_normal((count, size))
    if count < 2 * size:
        return z
    z -= z.mean(axis=0)
    root = np.asarray(np.linalg.cholesky(z.T @ z / (count - 1)), dtype=np.float64)
    return Gaussian(np.zeros(size), root).locate(z)


@dataclass(frozen=True, eq=False, repr=False)
class GaussianApproximation(SampledPosterior):
    """A Gaussian in the samplers' variables: Laplace's, or the variational one."""

    @classmethod
    def _draw(cls, setting: Setting, rows: RowSet | None, plan: SamplerOptions) -> Drawn:
        problem, execution, size = setting.problem, setting.task.execution, len(setting.free)
        pairs = None
        if plan.method == "variational":
            work = (size + 8) * (size if rows is None else len(rows))
            pairs = int(np.clip(BOUND_WORK // work, MIN_PAIRS, MAX_PAIRS))
        fit, history, converged = _core.approximate_model(
            problem, rows, setting.hints, pairs, plan.seed, execution
        )
        gaussian, generator = Gaussian(fit.centre, fit.root), np.random.default_rng(plan.seed)
        count = plan.chains * plan.draws
        standard = _standard_draws(generator, count, size)
        z = np.vstack([standard, generator.standard_normal((JUDGING_DRAWS, size))])
        points = gaussian.place(z)
        log_densities, draws, levels = _core.score_points(
            problem, rows, setting.hints, points, execution
        )
        log_weights = log_densities - gaussian.log_density(z)
        draws = draws[:count].reshape(plan.chains, -1, size)
        diagnostics = Diagnostics.of_exact(
            setting.names, setting.present, setting.spread(draws), execution
        )
        fault = "several modes" if len(fit.modes) > 1 else None if converged else "unfinished"
        moved = points[count:] - gaussian.centre
        if misses(moments(moved.T), _weighted_moments(moved, log_weights[count:])):
            fault = fault or "wrong moments"
        return Drawn(
            draws,
            levels[:count],
            points[:count],
            gaussian,
            fit.modes,
            judged(diagnostics, plan.method, log_weights[count:], fault),
            log_weights[:count],
            by_importance(log_weights[count:]),
            np.array(history),
            fit.linear and count >= 2 * size,
        )

    @property
    def method(self) -> str:
        return self._plan.method

    @cached_property
    def elbo(self) -> Array:
        if self.method != "variational":
            return super().elbo
        return read_only(self._drawn.history + self._log_constant)

    def _integrate(self) -> Integral:
        assert self._drawn.integral is not None
        return self._drawn.integral

    def _marginal(self, index: int) -> Distribution:
        if self._drawn.linear and index < self._has_intercept + self._schema.width:
            return Normal.computed(self.mean[index], self.sd[index])
        return super()._marginal(index)

    def _cells(self, level: float) -> list[list[str]]:
        return [row[:4] for row in super()._cells(level)]

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self._family.title}, approximate posterior"
        return self._tabulate(title, level, [], self.diagnostics._notes() + self._tail_notes(), [])
