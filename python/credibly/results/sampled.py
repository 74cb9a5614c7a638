"""A regression's posterior, by Markov chains."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.discrete import Binomial
from credibly.distributions.empirical import moments
from credibly.distributions.prior import NormalInverseGamma, Prior
from credibly.errors import UndefinedError
from credibly.execution import Execution
from credibly.families import simulated
from credibly.families.base import Family
from credibly.families.links import IDENTITY, LOGIT
from credibly.gaussian.design import Coordinates, line_through
from credibly.gaussian.statistics import Summarised
from credibly.inputs.kept import KeptRows
from credibly.inputs.rows import NewRows
from credibly.numeric import Array, read_only
from credibly.results.chains import Chains, FromChains
from credibly.results.diagnostics import HEADINGS, Diagnostics
from credibly.results.posterior import Posterior
from credibly.results.summary import Summary
from credibly.sampling.plan import Plan
from credibly.sampling.regression import Setting, sample_regression

REMEDY = (
    "The data may say too little about some parameter. Try narrower priors, priors with lighter "
    "tails, or one that keeps any sigma away from zero, such as an InverseGamma."
)


@dataclass(frozen=True, eq=False, repr=False)
class SampledPosterior(FromChains, Posterior):
    """Moments and intervals are those of the draws, with Monte Carlo errors in `diagnostics`."""

    _chains: Chains
    _setting: Setting
    _levels: Array

    @classmethod
    def _of(
        cls,
        data: Summarised,
        kept: tuple[KeptRows, ...],
        family: Family,
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        plan: Plan,
        execution: Execution,
    ) -> "SampledPosterior":
        statistics = data.statistics
        check_draw_count(plan.chains * plan.draws * (len(statistics.names) + 3))
        rows = None if family.name == "gaussian" else kept[0].get("sampling")
        setting, run, levels = sample_regression(
            data, rows, family, prior, intercept, plan, execution
        )
        problem, free = setting.problem, setting.free
        # Known auxiliaries have no name, but the columns left out keep theirs.
        shown = [*range(1 - intercept, 1 + problem.width), *(j for j in free if j > problem.width)]
        names = tuple(("intercept", *statistics.names, *family.auxiliaries)[j] for j in shown)
        present = np.searchsorted(shown, free).tolist()
        draws = np.zeros((*run.draws.shape[:2], len(shown)))
        draws[..., present] = run.draws
        bounds = [
            (max(one.low, 0.0) if j > problem.width else one.low, one.high)
            for j, one in enumerate(problem.parameters)
        ]
        if problem.simplex:
            bounds[1 : 1 + problem.width] = [(0.0, 1.0)] * problem.width
        if problem.origin.any():
            bounds[0] = -np.inf, np.inf
        chains = Chains(
            draws,
            Diagnostics.of_run(names, present, run),
            [bounds[j] for j in shown],
            np.where(np.isin(shown, free), setting.tails.powers[shown], np.inf),
            setting.tails.signs[shown],
        )
        aliasing = setting.task.aliasing
        result = cls(
            statistics,
            family,
            intercept,
            aliasing,
            kept,
            execution,
            prior,
            plan,
            chains,
            setting,
            levels,
        )
        if plan.check:
            result._check(REMEDY)
        return result

    @property
    def names(self) -> tuple[str, ...]:
        """The intercept, the coefficients, and the auxiliary parameters that are not known."""
        return self.diagnostics.names

    @property
    def intercept(self) -> float:
        return float(self.mean[0]) if self._has_intercept else 0.0

    @cached_property
    def coef(self) -> Array:
        return self.mean[self._has_intercept :][: self._schema.width]

    @cached_property
    def map(self) -> Array:
        rows = None if self.family == "gaussian" else self._kept[0].get("map")
        problem, values = self._setting.problem, self._setting.mode(rows)
        auxiliaries = values[[j for j in self._setting.free if j > problem.width]]
        return read_only(np.append(problem.params(values[None])[0], auxiliaries))

    @property
    def log_evidence(self) -> float:
        raise UndefinedError("Only an exact posterior has its evidence.")

    def predict_linear(self, X: Any, *, offset: Any = None) -> Array:
        if not (np.isfinite(self.coef).all() and np.isfinite(self.intercept)):
            raise UndefinedError(
                "The linear predictor's tails are too heavy for a mean. Use predict()."
            )
        return super().predict_linear(X, offset=offset)

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self._family.title}, posterior"
        return self._tabulate(title, level, HEADINGS, self._chain_notes(), [])

    @cached_property
    def _lines(self) -> Array:
        """For each draw, the linear predictor at the origin and then the coefficients."""
        return np.column_stack(
            [self._levels, self._columns[self._has_intercept :][: self._schema.width].T]
        )

    @cached_property
    def _line(self) -> Array:
        mean = moments(self._lines.T)[0]
        return line_through((mean[0], 0.0), self._setting.problem.origin, mean[1:])

    def _expected(self, rows: NewRows) -> Array:
        link, origin = self._family.link, self._setting.problem.origin.tolist()
        if link == IDENTITY:
            return super()._expected(rows)
        return _core.mean_response(
            self._lines, origin, link.name, rows.x, rows.offset, self._execution
        )

    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        problem, link, count = self._setting.problem, self._family.link, len(noise)
        offset, trials = (
            np.full(count, absent) if values is None else values.astype(np.float64)
            for values, absent in [(rows.offset, 0.0), (rows.trials, 1.0)]
        )
        unknown, discrete = np.isinf(noise), observed and link != IDENTITY
        found: Distribution
        if discrete and link == LOGIT and np.all(trials <= 1):
            # A mixture of single trials is a single trial.
            found = Binomial.computed(trials, self._expected(rows))
        else:
            columns = iter(self._columns[self._has_intercept + problem.width :])
            auxiliaries = {
                name: next(columns) if one.low < one.high else np.full(len(self._levels), one.low)
                for name, one in zip(
                    self._family.auxiliaries, problem.parameters[1 + problem.width :], strict=True
                )
            }
            kind = (
                simulated.SimulatedCount
                if discrete
                else simulated.SimulatedObservation
                if observed
                else simulated.SimulatedMean
            )
            design, noise = (
                Coordinates(True, problem.origin).design(rows.x),
                np.where(unknown, 1.0, noise),
            )
            found = kind(
                design,
                offset,
                trials,
                noise,
                self._lines,
                auxiliaries,
                self._family,
                self._execution,
            )
        if not unknown.any():
            return found
        return (simulated.PartlyUnknownCount if discrete else simulated.PartlyUnknown)(
            found, unknown
        )
