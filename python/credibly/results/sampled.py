"""A regression's posterior, by Markov chains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows, Rows, RowSet
from credibly.data.statistics import Summarised, given_alone, summarise
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.empirical import moments
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.errors import InputError, UndefinedError, silenced
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.model.design import line_through
from credibly.model.prior import Prior
from credibly.numeric import LOG_ROOT_TWO_PI, Array, filled, read_only
from credibly.results.chains import Chains, FromChains
from credibly.results.diagnostics import HEADINGS, Diagnostics
from credibly.results.far_values import Refitting, RefittingCount
from credibly.results.posterior import Posterior
from credibly.results.summary import Summary
from credibly.sampling.constants import log_constant
from credibly.sampling.ensemble import Draws
from credibly.sampling.importance import (
    FAIR_ERROR,
    HARMLESS_SHARE,
    MAX_PARETO_K,
    TRUSTED_ERROR,
    Gaussian,
    Integral,
    by_bridge,
    by_importance,
)
from credibly.sampling.plan import SamplerOptions
from credibly.sampling.regression import Setting, set_up

REMEDY = (
    "The data may say too little about some parameter. Try narrower priors, priors with lighter "
    "tails, or one that keeps any sigma away from zero, such as an InverseGamma."
)
UNSUITED = (
    "Independent proposals, the only sampler for rows in partitions, do not suit this posterior: "
    "it is too far from Gaussian, as when rows are few for the columns or a level is rare. Use "
    "narrower priors or fewer columns, or compute() the data so that NUTS can take over."
)


class Drawn(NamedTuple):
    draws: Array
    """Of the free parameters, by chain and draw."""
    levels: Array
    """Each draw's linear predictor at the problem's origin, less its centre."""
    points: Array
    fit: Gaussian
    """The draws and a fit to them, in the samplers' variables."""
    modes: list[list[float]]
    diagnostics: Diagnostics
    log_weights: Array | None = None
    """For an approximation: what makes its draws the posterior's, the integral that such weights
    give, any variational bounds, and whether the coefficients are exactly Normal under it."""
    integral: Integral | None = None
    history: Array = np.zeros(0)
    linear: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class SampledPosterior(FromChains, Posterior):
    """Moments and intervals are those of the draws, with Monte Carlo errors in `diagnostics`."""

    _chains: Chains
    _setting: Setting
    _drawn: Drawn

    @classmethod
    def _of(
        cls,
        data: Summarised,
        family: Family,
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        plan: SamplerOptions,
        execution: Execution,
        asked: Prior | str | None = None,
    ) -> "SampledPosterior":
        statistics = data.statistics
        check_draw_count(plan.chains * plan.draws * (len(statistics.names) + 3))
        rows = None if family.name == "gaussian" else data.rows
        if scattered := rows is not None and not isinstance(rows, Rows):
            plan.check_for_partitions()
        setting = set_up(data, rows, family, prior, intercept, execution)
        try:
            drawn = cls._draw(setting, rows, plan)
        except _core.NotFinite:
            raise InputError(
                "The posterior density is zero or out of float64's range wherever the search "
                "began. Check that the priors allow what the data show, and the units of X and y."
            ) from None
        shown, tails = setting.shown, setting.tails
        powers = np.where(np.isin(shown, setting.free), tails.powers[shown], np.inf)
        chains = Chains(
            setting.spread(drawn.draws),
            drawn.diagnostics,
            setting.bounds,
            powers,
            tails.signs[shown],
        )
        aliasing, setting = setting.task.aliasing, setting.kept(drawn.modes, execution)
        drawn = drawn._replace(draws=chains.draws)
        result = cls(
            statistics,
            family,
            intercept,
            aliasing,
            data.kept,
            execution,
            prior,
            plan,
            chains,
            setting,
            drawn,
            _asked=asked,
        )
        if plan.check:
            result._check(REMEDY, UNSUITED if scattered else None)
        return result

    @classmethod
    def _draw(cls, setting: Setting, rows: RowSet | None, plan: SamplerOptions) -> Drawn:
        run, fit, points, levels = _core.sample_model(
            setting.problem, rows, setting.hints, plan.method, plan, setting.task.execution
        )
        diagnostics = Diagnostics.of_run(setting.names, setting.present, run)
        return Drawn(
            run.draws,
            levels,
            points.reshape(run.draws.shape),
            Gaussian(fit.centre, fit.root),
            fit.modes,
            diagnostics,
        )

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
        problem, values = self._setting.problem, self._setting.mode(self._swept_rows("map"))
        auxiliaries = values[[j for j in self._setting.free if j > problem.width]]
        return read_only(np.append(problem.params(values[None])[0], auxiliaries))

    def predict_linear(self, X: Any, *, offset: Any = None) -> Array:
        if not (np.isfinite(self.coef).all() and np.isfinite(self.intercept)):
            raise UndefinedError(
                "The linear predictor's tails are too heavy for a mean. Use predict()."
            )
        return super().predict_linear(X, offset=offset)

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self._family.title}, posterior"
        return self._tabulate(title, level, HEADINGS, self._chain_notes(), [])

    def _swept_rows(self, purpose: str) -> RowSet | None:
        return None if self.family == "gaussian" else self._whole(purpose)

    @cached_property
    def _ensemble(self) -> Draws:
        problem, levels = self._setting.problem, self._drawn.levels
        coef, others = np.split(self._columns[self._has_intercept :], [problem.width])
        drawn = iter(others)
        auxiliaries = {
            name: next(drawn) if one.low < one.high else np.full(len(levels), one.low)
            for name, one in zip(
                self._family.auxiliaries, problem.parameters[1 + problem.width :], strict=True
            )
        }
        lines = np.column_stack([problem.centre + levels, coef.T])
        return Draws(lines, problem.origin, auxiliaries, self._family, self._execution)

    @cached_property
    def _line(self) -> Array:
        mean = moments(self._ensemble.lines.T)[0]
        return line_through((mean[0], 0.0), self._ensemble.origin, mean[1:])

    @property
    def _predicts_by_line(self) -> bool:
        return self._family.link == IDENTITY

    def _expected(self, rows: NewRows) -> Array:
        return super()._expected(rows) if self._predicts_by_line else self._ensemble.expected(rows)

    def _predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        mixture = self._ensemble.predictive(rows, noise, observed)
        if not observed:
            return mixture
        own = NewRows(np.array(rows.x), *(None if one is None else one.copy() for one in rows[1:]))
        kind = Refitting if self._family.link == IDENTITY else RefittingCount
        return kind(mixture, self, own, noise)

    def _after_seeing(self, row: NewRows, y: Array) -> tuple[float, Draws]:
        """The log predictive density of one more row, and the draws once it has joined the rest."""
        before, intercept, execution = self._evidence, self._has_intercept, self._execution
        more = Rows(self._schema, row.x, y, row.weights, row.offset, row.trials)
        if self.family == "gaussian":
            added = summarise(more, intercept, execution).statistics
            data = given_alone(self._statistics + added)
        else:
            rows = replace(self._all_rows("logpdf"), given=None)
            data = summarise(rows.followed_by(more), intercept, execution)
        with silenced():
            after = self._refitted(data)
        return after._evidence.log_value - before.log_value, after._ensemble

    @property
    def _improper(self) -> tuple[str, ...]:
        setting = self._setting
        every = ("intercept", *self._schema.names, *self._family.auxiliaries)
        flat = (j for j in setting.free if setting.problem.parameters[j].is_flat)
        return tuple(every[j] for j in flat if setting.problem.conjugate is None)

    @cached_property
    def _log_constant(self) -> float:
        return log_constant(self._setting, self._family, self._swept_rows("the evidence"))

    def _integrate(self) -> Integral:
        """Of the core's density."""
        setting, rows, drawn = self._setting, self._swept_rows("the evidence"), self._drawn

        def log_density(points: Array) -> Array:
            return _core.score_points(
                setting.problem, rows, setting.hints, points, self._execution
            )[0]

        generator = np.random.default_rng([self._plan.seed, 1])
        return by_bridge(drawn.points, drawn.fit, log_density, generator, self._execution)

    @cached_property
    def _evidence(self) -> Integral:
        self._need_convergence("evidence")
        found = self._integrate()
        return Integral(found.log_value + self._log_constant, found.error)

    def _leave_out(self, rows: Rows) -> Array:
        self._need_convergence("leave-one-out score")
        problem, ensemble, drawn = self._setting.problem, self._ensemble, self._drawn
        values = np.column_stack(
            [drawn.levels, ensemble.lines[:, 1:], *ensemble.auxiliaries.values()]
        )
        log_weights, efficiency = np.zeros(len(values)), 1.0
        if drawn.log_weights is None:
            efficiency = float(
                np.nanmean((self._moments[1] / self.diagnostics.mcse_mean) ** 2)
            ) / len(values)
        else:
            log_weights = drawn.log_weights - by_importance(drawn.log_weights).log_value
        single = replace(rows, weights=rows.single_weights)
        table = _core.leave_one_out(
            problem, single, values, log_weights.tolist(), efficiency, self._execution
        )[rows.mask]
        new, y = rows.as_new(rows.mask), rows.y[rows.mask].astype(np.float64)
        weights, trials = filled(new.weights, 1.0, len(y)), filled(new.trials, 1.0, len(y))
        constants = self._family.row_constant(y, trials)
        if self._family.link == IDENTITY:
            constants = constants - np.log(problem.unit) - LOG_ROOT_TWO_PI
        constants = (
            constants + 0.5 * np.log(weights) if self.family == "gaussian" else constants * weights
        )
        table[:, :2] += constants[:, None]
        shapes, largest = table[:, 2], table[:, 3] / len(values)
        # Every row inherits an approximation's own tail, which has passed its check.
        inherited = (
            0.0
            if drawn.log_weights is None
            else max(HARMLESS_SHARE, 2 * np.exp(log_weights.max()) / len(values))
        )
        table[:, 3] = (shapes == np.inf) | ((shapes > MAX_PARETO_K) & (largest > inherited))
        return table

    def _score_by(self, others: Posterior, row: Rows) -> float:
        """An outlier's density lies beyond the others' draws. It is also a ratio of evidences."""
        logs = others._ensemble.log_densities(row.as_new(slice(None)), row.y)[0]
        error = by_importance(logs).error if np.isfinite(logs.max()) else np.inf
        if error > FAIR_ERROR:
            whole, rest = self._evidence, others._evidence
            if error > min(np.hypot(whole.error, rest.error), TRUSTED_ERROR):
                return whole.log_value - rest.log_value
        return super()._score_by(others, row)

    def _refitted(self, data: Summarised) -> Posterior:
        """Always by chains: an approximation is no better for the rows that strain it."""
        method = "auto" if self._plan.method in ("laplace", "variational") else self._plan.method
        plan = self._plan._replace(method=method, check=True)
        return SampledPosterior._of(
            data, self._family, self.prior, self._has_intercept, plan, self._execution
        )
