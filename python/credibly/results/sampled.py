"""A regression's posterior, by Markov chains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from credibly import _core
from credibly.conjugate.noise import check_noise
from credibly.data.rows import NewRows, Rows, RowSet
from credibly.data.statistics import Summarised, given_alone
from credibly.distributions.base import Distribution, Parametric, check_draw_count
from credibly.distributions.empirical import moments
from credibly.errors import InputError, UndefinedError, silenced
from credibly.io.records import record
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, Asked, Prior, has_pole, positive_share
from credibly.model.specification import Regression, as_in_core
from credibly.numeric import Array, read_only
from credibly.prediction.draws import Draws, copied
from credibly.prediction.far_values import FAIR_ERROR, TRUSTED_ERROR, Refitting, RefittingCount
from credibly.prediction.predictor import DrawPredictor
from credibly.results.chains import Chains, FromChains
from credibly.results.diagnostics import MAX_PARETO_K, Diagnostics
from credibly.results.parameters import Parameters
from credibly.results.posterior import Posterior
from credibly.results.summary import Summary
from credibly.sampling.options import SamplerOptions
from credibly.types import Column, Groups, TableLike

REMEDY = (
    "The data may say too little about some parameter. Try more draws, narrower priors, "
    "priors with lighter tails, or one that keeps any sigma away from zero, such as an "
    "InverseGamma."
)
NO_START = (
    "The posterior density is zero or out of float64's range wherever the search began. Check "
    "that the priors allow what the data show, and the units of X and y."
)
UNSUITED = (
    "Independent proposals, the only sampler for rows in partitions, do not suit this posterior: "
    "it is too far from Gaussian, as when rows are few for the columns. Use "
    "narrower priors or fewer columns, or compute() the data so that NUTS can take over."
)


def prepared(
    model: Model, data: Summarised, prior: AnyPrior, rows: RowSet | None
) -> tuple[Regression, Array, Array, Array]:
    """Raises if the posterior is improper. Otherwise it gives the core's model, the intercept's
    origin, and the powers and signs of the named parameters' tails."""
    regression, parameters = Regression(model, prior), Parameters(model, prior)
    if model.schema.groupings and not parameters.free:
        count = len(parameters.named)
        return regression, np.zeros(model.schema.width), np.full(count, np.inf), np.zeros(count)
    try:
        with regression.on(rows) as given:
            origin, powers, signs = regression.core.prepare(*given)
    except _core.NotFinite:
        raise InputError(NO_START) from None
    family = model.family
    if isinstance(prior, Prior) and prior.sigma and family.is_additive and family.is_plain:
        check_noise(model, data, prior.sigma)
    named, free = parameters.named, set(parameters.free)
    places = [parameters.in_core[j] for j in named]
    powers = np.where([j in free for j in named], powers[places], np.inf)
    return regression, origin, powers, signs[places] * (not family.is_ordinal)


def log_prior(model: Model, prior: Any, values: list[float], sds: Any = ()) -> float:
    """At the core's `values`. The priors of auxiliaries and of `sds` are cut off at zero."""
    priors = [*as_in_core(model, Parameters(model, prior).priors), *sds]
    first_positive, ranked = model.layout.size, getattr(prior, "thresholds", None)
    # The core has all of the thresholds' density but its height at zero.
    heights = 0.0 if ranked is None else (model.family.class_count - 1) * float(ranked.logpdf(0.0))
    return heights + sum(
        float(prior.logpdf(values[j]) - np.log(positive_share(prior) if j >= first_positive else 1))
        for j, prior in enumerate(priors)
        if isinstance(prior, Parametric)
    )


@record("sampled_posterior", "model prior options asked chains origin intercepts")
@dataclass(frozen=True, eq=False, repr=False)
class SampledPosterior(FromChains, Posterior):
    """Moments and intervals are those of the draws, with Monte Carlo errors in `diagnostics`."""

    _chains: Chains
    _origin: Array
    _intercepts: Array
    """Each draw's linear predictor at the origin, with digits that its intercept may lose."""

    @classmethod
    def of(
        cls, model: Model, data: Summarised, prior: AnyPrior, options: SamplerOptions, asked: Asked
    ) -> Self:
        check_draw_count(options.chains * options.draws * (model.layout.size + 2))
        rows = None if model.family.has_statistics else data.rows
        if is_partitioned := rows is not None and not isinstance(rows, Rows):
            options.check_for_partitions()
        if isinstance(prior, Prior):
            model = model.under(prior, data)
        regression, origin, powers, signs = prepared(model, data, prior, rows)
        parameters = Parameters(model, prior)
        try:
            draws, intercepts, diagnostics, more = cls._drawn(regression, rows, parameters, options)
        except _core.NotFinite:
            raise InputError(NO_START) from None
        chains = Chains(draws, diagnostics, parameters.bounds(origin), powers, signs)
        result = cls(model, prior, options, chains, origin, intercepts, *more, _asked=asked)
        vars(result)["_regression"] = regression
        if options.check:
            result.require_convergence(REMEDY, UNSUITED if is_partitioned else None)
        return result

    @staticmethod
    def _drawn(
        regression: Regression, rows: RowSet | None, parameters: Parameters, options: SamplerOptions
    ) -> tuple[Array, Array, Diagnostics, tuple[Any, ...]]:
        """The draws, their intercepts, their diagnostics, and any fields that a subclass adds."""
        with regression.on(rows) as given:
            run, intercepts = regression.core.sample(*given, options.method, options)
        draws, diagnostics = parameters.of_run(run)
        return draws, intercepts, diagnostics, ()

    @cached_property
    def _regression(self) -> Regression:
        return Regression(self.model, self.prior)

    @cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self.model.without_rows(), self.prior)

    @property
    def names(self) -> tuple[str, ...]:
        """The intercept, the coefficients, and the auxiliary parameters that are not known."""
        return self.diagnostics.names

    @property
    def _estimates(self) -> Array:
        return self._inner(self.mean)

    def _inner(self, named: Array) -> Array:
        """The intercepts and coefficients, from the named parameters along the first axis."""
        layout = self.model.layout
        found, count = np.zeros((len(layout.places), *named.shape[1:])), len(layout.shown)
        found[layout.shown] = named[:count]
        if self.model.family.is_ordinal:
            found[0] = -named[count : len(layout.names)].mean(axis=0)
        return found

    @cached_property
    def map(self) -> Array:
        rows, parameters = self.model.likelihood_rows("map"), self._parameters
        is_spiked = getattr(self.prior, "has_horseshoe", False)
        if is_spiked or any(map(has_pole, parameters.priors[: parameters.first_auxiliary])):
            raise UndefinedError("A prior is unbounded at its edge, so the mode ignores the data.")
        with self._regression.on(rows) as given:
            mode = np.array(self._regression.core.mode(*given))[parameters.in_core]
        return read_only(parameters.shown(mode[parameters.free]))

    def predict_linear(
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        groups: Groups = True,
    ) -> Array:
        if not np.isfinite(self._estimates).all():
            raise UndefinedError(
                "The linear predictor's tails are too heavy for a mean. Use predict()."
            )
        return super().predict_linear(X, offset=offset, exposure=exposure, groups=groups)

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self.model.family.title}, posterior"
        return self._tabulate(title, level, self.diagnostics.columns(), self._chain_notes(), [])

    @cached_property
    def predictor(self) -> DrawPredictor:
        return self._draw_predictor()

    def _draw_predictor(self) -> DrawPredictor:
        family, parameters = self.model.family, self._parameters
        layout, origin = self.model.layout, self._origin
        others = self._columns[len(layout.names) :]
        if family.is_ordinal:
            others = np.diff(self._columns[len(layout.shown) : len(layout.names)], axis=0)
        drawn, priors = iter(others), parameters.priors[parameters.first_auxiliary :]
        auxiliaries = {
            name: np.full(len(self._intercepts), prior) if isinstance(prior, float) else next(drawn)
            for name, prior in zip(family.auxiliary_names, priors, strict=True)
        }
        table = self._inner(self._columns)
        table = table if layout.is_simple else layout.spread(layout.moved(table, origin))
        table[0] = self._intercepts
        draws = Draws(table.T, origin, auxiliaries, family, self.model.execution)
        means = moments(table)[0].reshape(-1, 1 + len(origin))
        lines = [_core.coefficients_through((one[0], 0.0), origin, one[1:]) for one in means]
        coefficients = np.concatenate(lines)[layout.places]
        return DrawPredictor(self.model.without_rows(), coefficients, self._unfixed, draws)

    def _marginals_of(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        mixture = super()._marginals_of(rows, noise, observed)
        if not observed:
            return mixture
        kind = RefittingCount if self.model.family.support.is_discrete else Refitting
        return kind(mixture, self, copied(rows), noise)

    def _after_seeing(self, row: NewRows, y: Array) -> tuple[float, Draws]:
        """The log predictive density of one more row, and the draws once it has joined the rest."""
        before, model = self._evidence[0], self.model
        more = row.with_response(self._schema, y)
        if model.family.has_statistics:
            data = given_alone(model.statistics + model.summarise(more).statistics)
        else:
            data = model.summarise(replace(model.rows("logpdf"), given=None).followed_by(more))
        with silenced():
            after = self._refitted(data)
        return after._evidence[0] - before, after.predictor.draws()

    @cached_property
    def _log_constant(self) -> float:
        """The logarithm of likelihood times prior, less the core's log density."""
        with self._regression.on(self.model.likelihood_rows("the evidence")) as given:
            values, total = self._regression.core.log_constant(*given)
        return total + log_prior(self.model, self.prior, values)

    def _integral(self) -> tuple[float, float]:
        """Of the core's density."""
        draws = self.predictor.draws()
        table = np.column_stack([draws.coefficients, *draws.auxiliaries.values()])
        options = replace(self._options, draws=self.draws.shape[1])
        with self._regression.on(self.model.likelihood_rows("the evidence")) as given:
            return self._regression.core.integral(*given, table, self._origin, options)

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        if getattr(self.prior, "has_horseshoe", False):
            raise UndefinedError("There is no evidence under a Horseshoe. Compare by loo().")
        self._need_convergence("evidence")
        log_integral, error = self._integral()
        return log_integral + self._log_constant, error

    @property
    def _importance(self) -> tuple[Array, float, float]:
        """The draws' log weights, their efficiency, and the share that any may harmlessly have."""
        worth = np.nanmean((self._moments[1] / self.diagnostics.mcse_mean) ** 2)
        return np.zeros(len(self._intercepts)), float(worth) / len(self._intercepts), 0.0

    def _leave_out(self, rows: Rows) -> Array:
        self._need_convergence("leave-one-out score")
        log_weights, efficiency, harmless = self._importance
        mixture = self.predictor.draws().at(rows.as_new(rows.mask).scored())
        y = rows.y[rows.mask][None].astype(np.float64)
        table = _core.leave_one_out(mixture, y, log_weights.tolist(), efficiency)
        shapes, largest = table[:, 2], table[:, 3] / len(log_weights)
        table[:, 3] = (shapes == np.inf) | ((shapes > MAX_PARETO_K) & (largest > harmless))
        return table

    def _score_by(self, others: Self, row: Rows) -> float:
        """An outlier's density lies beyond the others' draws."""
        (score,), (error,) = others.predictor.draws().log_densities(row.as_new(slice(None)), row.y)
        return self._surest(score, error, others)

    def _surest(self, score: float, error: float, others: Self) -> float:
        """A `score` of the rows that the `others` lack, unless the evidences give a surer one."""
        if not (error <= FAIR_ERROR or getattr(self.prior, "has_horseshoe", False)):
            (whole, whole_error), (rest, rest_error) = self._evidence, others._evidence
            if not error <= min(np.hypot(whole_error, rest_error), TRUSTED_ERROR):
                return whole - rest
        return float(score)

    def _refitted(self, data: Summarised) -> Any:
        """Always by chains: an approximation is no better for the rows that strain it."""
        method = "auto" if self.diagnostics.is_approximate else self._options.method
        options = replace(self._options, method=method, check=True)
        return SampledPosterior.of(self.model.with_data(data), data, self.prior, options, None)
