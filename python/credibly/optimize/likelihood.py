"""Maximum likelihood and posterior modes: where each family starts, and its limiting cases."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import inf, log
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised
from credibly.distributions.real import Flat
from credibly.errors import warn
from credibly.families.base import Family
from credibly.families.links import IDENTITY, LOG
from credibly.model.prior import Prior
from credibly.numeric import EPSILON, LOG_ROOT_TWO_PI, Array, filled, log_sum_exp
from credibly.optimize.losses import least_squares_start
from credibly.optimize.problem import Estimate, Parameter, Problem, Task, power_of_two

WIDE_DISPERSION = 3.0
# A finite df or a positive dispersion must gain this much log-likelihood over its limit.
MIN_GAIN = 1e-7


def null_level(task: Task, family: Family) -> float:
    """About the best linear predictor that is the same in all rows, apart from their offsets."""
    rows, mean = task.rows, float(task.statistics.means[-1])
    if not task.intercept or family.link == IDENTITY or rows is None:
        return mean if task.intercept else 0.0
    if rows.schema.has_offset or rows.schema.has_trials:
        return _level(family, rows.sampled(10_000, False).reduce(_totals))
    return overall_level(task.data._replace(rows=rows), family)


def overall_level(data: Summarised, family: Family, has_response: bool = True) -> float:
    """The same for counts, from all the rows. With no response, it makes a typical mean one, or
    typical odds even."""
    statistics, rows = data.statistics, data.rows
    assert rows is not None
    weight = statistics.sums.weight
    if rows.schema.has_offset or rows.schema.has_trials:
        totals = rows.reduce(_totals, _pooled)
    else:
        totals = np.array([statistics.means[-1] * weight, weight, 0.0, log(weight)])
    if not has_response:
        totals[0] = totals[1] if family.link == LOG else totals[1] / 2
    return _level(family, totals)


def _totals(rows: Rows) -> Array:
    """The weighted sums of the responses, of the trials and of their offsets, and the logarithm of
    the sum of the exposures."""
    y, offset, weights, trials = (
        filled(one, absent, len(rows))[rows.mask]
        for one, absent in ((rows.y, 0), (rows.offset, 0), (rows.weights, 1), (rows.trials, 1))
    )
    exposure = log_sum_exp(offset + np.log(weights)) if len(y) else -inf
    return np.array([weights @ y, weights @ trials, (weights * trials) @ offset, exposure])


def _pooled(first: Array, second: Array) -> Array:
    return np.append(first[:3] + second[:3], np.logaddexp(first[3], second[3]))


def _level(family: Family, totals: Array) -> float:
    successes, trials, offsets, log_exposure = totals.tolist()
    if family.link == LOG:
        return float(log(successes or 0.5) - log_exposure)
    return float(log((successes + 0.5) / (max(trials - successes, 0) + 0.5)) - offsets / trials)


def null_start(task: Task, family: Family, problem: Problem, auxiliaries: list[float]) -> Array:
    return problem.values_of(
        null_level(task, family), problem.origin, np.zeros(problem.width), auxiliaries
    )


def plain_kind(family: Family) -> tuple[str, tuple[float, ...]]:
    """The core's name for the counts with this link and no dispersion."""
    return "poisson" if family.link == LOG else "binomial", ()


def plain_counts(task: Task, family: Family) -> Estimate:
    """The binomial or Poisson fit."""
    problem = task.problem(plain_kind(family))
    start = null_start(task, family, problem, [])
    if family.link != LOG and task.least_squares is not None and not has_priors(task.prior):
        start = _discriminant_start(task, problem, task.least_squares, start)
    return task.newton(problem, start)


def _discriminant_start(
    task: Task, problem: Problem, found: _core.Solution, otherwise: Array
) -> Array:
    """Fisher's discriminant, which the least-squares fit gives for free. It saves about two
    passes, unless the classes are lopsided or nearly separate, when it overshoots."""
    statistics, schema = task.statistics, task.statistics.schema
    share, noise = statistics.means[-1], found.residual_norm**2 / problem.sums.weight
    plain = task.intercept and not (schema.has_offset or schema.has_trials)
    if not (plain and 0.1 < share < 0.9 and noise > 0.4 * share * (1 - share)):
        return otherwise
    level = log(share / (1 - share)) - (0.5 - share) * (1 / noise - 1 / (share * (1 - share)))
    return problem.values_of(level, statistics.means[:-1], found.line[1:, 0] / noise, [])


def is_free(prior: object) -> bool:
    return prior is None or isinstance(prior, Flat)


def better(task: Task, inner: Estimate, limit: Estimate) -> Estimate:
    """The fit with a finite auxiliary parameter, unless its limit does as well."""
    gain = (limit.history[-1] - inner.history[-1]) * task.statistics.n_rows
    noise = 1e3 * EPSILON * abs(limit.history[-1]) * task.statistics.n_rows
    return limit if limit.converged and gain <= MIN_GAIN * task.mean_weight + noise else inner


def negative_binomial_problem(task: Task, typical_mean: float) -> Problem:
    dispersion = Parameter.under(task.prior.dispersion, 1.0).within(1e-8 / typical_mean, 1e12)
    return task.problem(("negative_binomial", ()), [dispersion])


def _overdispersion(line: Array, rows: Rows) -> tuple[float, float]:
    """A typical mean about a Poisson fit, and the dispersion by the method of moments."""
    linear = line[0] + rows.x @ line[1:] + (0 if rows.offset is None else rows.offset)
    y, mean = rows.y.astype(np.float64), np.exp(np.minimum(linear, 300))
    return max(float(mean.mean()), 1.0), np.sum((y - mean) ** 2 - y) / max(np.sum(mean**2), 1e-300)


def maximise_negative_binomial(task: Task, family: Family) -> Estimate:
    poisson, rows = plain_counts(task, family), task.rows
    if poisson.separated:
        return poisson
    assert rows is not None
    line = poisson.problem.line(poisson.values)[:, 0]
    typical, by_moments = rows.sampled(10_000).reduce(partial(_overdispersion, line))
    problem = negative_binomial_problem(task, typical)
    dispersion = problem.parameters[-1]
    found = task.newton(
        problem, poisson.values_in(problem, [float(np.clip(by_moments, 0.1 / typical, 10))])
    )
    if (
        dispersion.low < WIDE_DISPERSION < dispersion.high
        and found.auxiliaries[0] < WIDE_DISPERSION / 2
    ):
        # A large count that the line can pass through makes a false maximum at low dispersion.
        held = problem.holding(WIDE_DISPERSION, -1)
        wide = task.newton(held, poisson.values_in(held, [WIDE_DISPERSION]), tolerance=1.0)
        found = lowest([found, task.newton(problem, wide.values)])
    return better(task, found, poisson) if is_free(task.prior.dispersion) else found


def lowest(estimates: list[Estimate]) -> Estimate:
    return min(estimates, key=lambda one: (not one.converged, one.history[-1]))


def gaussian_starts(task: Task, family: Family) -> tuple[Problem, list[Array]]:
    """The mode can be near the prior or near the data, so the search starts from both."""
    statistics = task.statistics
    mean, sd, root_weight = statistics.means[-1], statistics.sds[-1], task.mean_weight**0.5
    spread = float(sd if task.intercept else np.hypot(mean, sd)) or abs(float(mean)) or 1.0
    wide = statistics.n_rows <= task.free_count
    least = root_weight * (1e-6 * spread if wide else 16 * EPSILON * (abs(mean) + spread))
    unit = power_of_two(spread)
    sigma = Parameter.under(task.prior.sigma, unit).within(least, inf)
    problem = task.problem(("gaussian", ()), [sigma], unit, mean)
    problem = replace(
        problem,
        cost_offset=statistics.n_rows * (log(unit) + LOG_ROOT_TWO_PI) - problem.sums.log_weight / 2,
    )
    starts = [null_start(task, family, problem, [spread * root_weight])]
    if not wide and not isinstance(task.prior.sigma, float):
        starts.append(least_squares_start(task, problem, [0.0]))
        starts[-1][-1] = (
            problem.sums.residual_norm(problem.line(starts[-1])) / statistics.n_rows**0.5
        )
    return problem, starts


def maximise_gaussian(task: Task, family: Family) -> Estimate:
    problem, starts = gaussian_starts(task, family)
    found = lowest([task.newton(problem, start) for start in starts])
    sigma, wide = problem.parameters[-1], task.statistics.n_rows <= task.free_count
    own_bound = Parameter.under(task.prior.sigma, sigma.unit).low
    if wide and found.converged and own_bound < found.auxiliaries[0] <= sigma.low:
        warn(
            "The columns can fit every row, so the mode has sigma near 0 and passes through them "
            "all. For a fit that the prior shrinks, give sigma: Prior(coef=..., sigma=1.0)."
        )
    return found


def has_priors(prior: Prior) -> bool:
    """Whether any parameter has a prior other than a flat one or a known value."""
    coef: Any = tuple(prior.coef.values()) if isinstance(prior.coef, Mapping) else prior.coef
    coef = coef if isinstance(coef, tuple) else (coef,)
    given = (prior.intercept, *coef, prior.sigma, prior.df, prior.dispersion)
    return not all(is_free(one) or isinstance(one, float) for one in given)
