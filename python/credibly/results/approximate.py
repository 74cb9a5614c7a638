"""Approximate posteriors, each judged by importance weights against the true one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import RowSet
from credibly.distributions.base import Distribution
from credibly.distributions.real import Normal
from credibly.io.records import record
from credibly.model.specification import Regression
from credibly.numeric import Array, read_only
from credibly.results.diagnostics import HARMLESS_SHARE, MAX_PARETO_K, Diagnostics
from credibly.results.parameters import Parameters
from credibly.results.sampled import SampledPosterior
from credibly.results.summary import Summary
from credibly.sampling.options import SamplerOptions

# A mean may miss by this many standard deviations, and a standard deviation by this factor.
MAX_SHIFT, MAX_RATIO = 0.5, 1.25


def judged(
    diagnostics: Diagnostics, method: str, log_weights: Array, fault: str | None
) -> Diagnostics:
    shape, largest = _core.judge_weights(log_weights)
    heavy = shape > MAX_PARETO_K and not largest <= HARMLESS_SHARE * len(log_weights)
    fault = "poor fit" if heavy else fault
    return replace(diagnostics, sampler=method, pareto_k=shape, fault=fault)


def misses(own: tuple[Array, Array], true: tuple[Array, Array]) -> bool:
    """Whether some means and standard deviations are far from the true ones."""
    with np.errstate(all="ignore"):
        shifts, ratios = np.abs(own[0] - true[0]) / own[1], np.abs(np.log(true[1] / own[1]))
    return bool(np.any(shifts > MAX_SHIFT) or np.any(ratios > np.log(MAX_RATIO)))


def _approximated(
    regression: Regression, rows: RowSet | None, options: SamplerOptions
) -> dict[str, Any]:
    with regression.on(rows) as given:
        return regression.core.approximate(*given, options.method == "variational", options)


@record(
    "approximate_posterior",
    "model prior options asked chains origin intercepts log_weights is_normal",
)
@dataclass(frozen=True, eq=False, repr=False)
class GaussianApproximation(SampledPosterior):
    """A Gaussian in the samplers' variables: Laplace's, or the variational one."""

    _log_weights: Array
    """What makes the draws the posterior's. Their exponentials have a mean of one."""
    _is_normal: bool
    """Whether the intercept and the coefficients are Normal, with just the draws' moments."""
    _found: dict[str, Any] = field(default_factory=dict)
    """The core's bounds and integral. A file lacks them, since they are in the core's own terms."""

    @staticmethod
    def _drawn(
        regression: Regression, rows: RowSet | None, parameters: Parameters, options: SamplerOptions
    ) -> tuple[Array, Array, Diagnostics, tuple[Any, ...]]:
        found = _approximated(regression, rows, options)
        draws = parameters.shown(found["draws"].reshape(options.chains, options.draws, -1))
        execution, moments = parameters.model.execution, found["moments"].T
        plain = Diagnostics.of_exact(parameters.names, parameters.present, draws, execution)
        fault = None if found["converged"] else "unfinished"
        if found["modes"] > 1:
            fault = "several modes"
        elif fault is None and misses(moments[:2], moments[2:]):
            fault = "wrong moments"
        diagnostics = judged(plain, options.method, found["fresh_log_weights"], fault)
        kept = {name: found[name] for name in ("bounds", "integral")}
        return (
            draws,
            found["intercepts"],
            diagnostics,
            (found["log_weights"], found["is_normal"], kept),
        )

    @cached_property
    def _in_core_terms(self) -> dict[str, Any]:
        if self._found:
            return self._found
        rows = self.model.likelihood_rows("the evidence")
        return _approximated(self._regression, rows, self._options)

    @property
    def method(self) -> str:
        return self._options.method

    @cached_property
    def elbo(self) -> Array:
        if self.method != "variational":
            return super().elbo
        return read_only(self._in_core_terms["bounds"] + self._log_constant)

    def _integral(self) -> tuple[float, float]:
        log_integral, error = self._in_core_terms["integral"]
        return log_integral, error

    @property
    def _importance(self) -> tuple[Array, float, float]:
        # Every row inherits the approximation's own tail, which has passed its check.
        logs = self._log_weights
        return logs, 1.0, max(HARMLESS_SHARE, 2 * np.exp(logs.max()) / len(logs))

    def _marginal(self, index: int) -> Distribution:
        if self._is_normal and index < len(self.model.layout.shown):
            return Normal.computed(self.mean[index], self.sd[index])
        return super()._marginal(index)

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self.model.family.title}, approximate posterior"
        return self._tabulate(title, level, {}, self.diagnostics.notes() + self._tail_notes(), [])
