"""Student-t regression, whose likelihood has several maxima and may be unbounded."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, log
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.conjugate.model import flat_aliasing
from credibly.data.rows import SAMPLED_ROWS, Rows
from credibly.data.statistics import summarise
from credibly.distributions.real import Flat
from credibly.errors import InputError
from credibly.model.design import excess
from credibly.model.prior import Prior
from credibly.numeric import LOG_ROOT_TWO_PI, Array
from credibly.optimize.likelihood import better, has_priors, is_free, lowest
from credibly.optimize.losses import Residuals, least_squares_start, robust_start
from credibly.optimize.problem import Estimate, Parameter, Problem, Task, power_of_two

MIN_DF, FIRST_DF, MAX_DF = 0.05, 4.0, 1e7
# With this many degrees of freedom, the core's Student-t is Gaussian to the last digit.
GAUSSIAN_DF = 1e30
# A row is remote if a predictor is this many of its upper-quartile distances from its median.
REMOTE = 4.0

Value = TypeVar("Value")


class Search(NamedTuple):
    problem: Problem
    residuals: Residuals
    rough: Estimate | None
    starts: list[Array]


def _search(task: Task) -> Search:
    prior, residuals = task.prior, Residuals(task)
    rough = _rough_line(task)
    scale = max(residuals.spread, residuals.resolution) if rough is None else residuals.scale(rough)
    unit = power_of_two(scale)
    sigma = Parameter.under(prior.sigma, unit).within(residuals.resolution, inf)
    df = Parameter.under(prior.df, 1.0).within(_least_df(task), MAX_DF)
    problem = task.problem(("student_t", ()), [sigma, df], unit, residuals.centre)
    problem = replace(problem, cost_offset=problem.sums.weight * (log(unit) + LOG_ROOT_TWO_PI))

    starts = [] if rough is None else [rough.values_in(problem, [scale, FIRST_DF])]
    if rough is None or has_priors(prior):
        auxiliaries = [max(residuals.spread, scale), FIRST_DF]
        coef = np.zeros(problem.width)
        starts.append(problem.values_of(residuals.centre, problem.origin, coef, auxiliaries))
    return Search(problem, residuals, rough, starts)


def student_starts(task: Task) -> tuple[Problem, list[Array]]:
    """The problem, and every start that may lead to a mode of its own."""
    problem, residuals, _, starts = _search(task)
    if (central := _on_sample(_central_line, task, residuals)) is not None:
        starts.append(central.values_in(problem, [residuals.scale(central), FIRST_DF]))

    def collapses(found: Estimate) -> bool:
        """Whether sigma vanishes on a line through more rows than any line can be made to fit."""
        sizes, sigma = residuals.sizes(problem.line(found.values)), found.auxiliaries[0]
        through = np.count_nonzero(sizes <= 1e3 * sigma) * task.statistics.n_rows / len(sizes)
        return _vanishes(found, residuals) and bool(through > task.free_count + 1)

    first = task.newton(problem, starts[0], tolerance=0.1)
    if collapses(first):
        raise InputError(
            "A line passes exactly through so many rows that the Student-t posterior of sigma "
            "collapses to zero. Use another family, or say what noise to expect: Prior(df=4), or "
            "Prior(sigma=InverseGamma(shape, scale))."
        )
    starts += _heavy_tailed_starts(task, residuals, first)
    # Rounded responses always allow such spikes at a tiny df, but they say nothing of the noise.
    others = [
        start for start in starts[1:] if not collapses(task.newton(problem, start, tolerance=1.0))
    ]
    return problem, [starts[0], *others]


def _heavy_tailed_starts(task: Task, residuals: Residuals, found: Estimate) -> list[Array]:
    """On lines through the rows that `found` treats as outliers."""
    problem, starts = found.problem, []
    for other in _on_sample(partial(_outlying_lines, problem.line(found.values)), task, residuals):
        sizes = np.sort(residuals.sizes(other.problem.line(other.values)))
        scale = max(float(sizes[len(sizes) // 3]), 1e-3 * problem.unit)
        starts.append(other.values_in(problem, [scale, 1.0]))
    return starts


def _vanishes(found: Estimate, residuals: Residuals) -> bool:
    sigma = found.problem.parameters[-2]
    least = 1e3 * residuals.resolution + (0 if found.converged else 1e-8 * residuals.spread)
    return sigma.low < sigma.high and bool(found.auxiliaries[0] <= least)


def maximise_student(task: Task) -> Estimate:
    problem, residuals, rough, starts = _search(task)
    prior = task.prior
    found = lowest([task.newton(problem, start) for start in starts])
    if (central := _on_sample(_central_line, task, residuals)) is not None:
        start = central.values_in(problem, [residuals.scale(central), FIRST_DF])
        # Among many rows, a start that will end ahead is nearly always ahead already.
        with_found_noise = central.values_in(problem, found.auxiliaries.tolist())
        trial = np.array([problem.inside(start), problem.inside(with_found_noise)])
        if (
            task.statistics.n_rows <= SAMPLED_ROWS
            or problem.costs(_core.cost(problem, task.rows, trial, task.execution)).min()
            < found.history[-1]
        ):
            found = lowest([found, task.newton(problem, start)])
    if rough is not None and task.statistics.n_rows <= SAMPLED_ROWS:
        others = (task.newton(problem, one) for one in _heavy_tailed_starts(task, residuals, found))
        # Rounded responses always allow spikes at a tiny df, but they say nothing of the noise.
        above = (one for one in others if one.auxiliaries[1] > problem.parameters[-1].low)
        sound = [one for one in above if one.converged and not _vanishes(one, residuals)]
        found = lowest([found, *sound])

    if is_free(prior.df):
        limit = problem.holding(GAUSSIAN_DF, -1)
        start = (
            found.values.copy()
            if rough is None
            else least_squares_start(task, limit, [0.0, GAUSSIAN_DF])
        )
        start[-2] = problem.sums.residual_norm(limit.line(start)) / problem.sums.weight**0.5
        found = better(task, found, task.newton(limit, start))
    if _vanishes(found, residuals):
        raise InputError(
            "A line passes exactly through so many rows that the Student-t likelihood grows "
            "without bound as sigma shrinks. Fix df or sigma, as in prior=Prior(df=4), "
            'or use loss="absolute".'
        )
    return found


def _least_df(task: Task) -> float:
    """A line through k of n rows has unbounded likelihood as sigma shrinks, if df < k / (n - k)."""
    rows, count = task.rows, task.free_count
    assert rows is not None
    if task.statistics.n_rows <= count or not (
        is_free(task.prior.sigma) and is_free(task.prior.df)
    ):
        return MIN_DF
    heaviest: float = count
    if task.statistics.schema.weighted:
        largest = partial(_largest, count)
        weights = rows.reduce(
            lambda some: largest(some.single_weights), lambda *both: largest(np.concatenate(both))
        )
        heaviest = float(weights.sum())
    rest = max(task.statistics.sums.weight - heaviest, 1e-300)
    return float(np.clip(2 * heaviest / rest, MIN_DF, MAX_DF / 2))


def _largest(count: int, weights: Any) -> Array:
    return np.asarray(weights if len(weights) <= count else np.partition(weights, -count)[-count:])


def _rough_line(task: Task) -> Estimate | None:
    """A line that ignores the priors and wild responses, if there are rows enough for one."""
    if task.statistics.n_rows <= task.intercept + len(task.statistics.names):
        return None
    flat = Prior(intercept=Flat() if task.intercept else None, coef=Flat())
    aliasing = flat_aliasing(task.data, flat, task.intercept, task.execution)
    return robust_start(replace(task, prior=flat, aliasing=aliasing))


def _on_sample(function: Callable[[Task, Rows], Value], task: Task, residuals: Residuals) -> Value:
    return residuals.sample.reduce(partial(function, replace(task, rows=None, least_squares=None)))


def _central_line(task: Task, sample: Rows) -> Estimate | None:
    """A rough line through a sample without remote rows, which can pull any line to themselves."""
    distances = np.abs(sample.x - np.median(sample.x, axis=0))
    usual = np.quantile(distances, 0.75, axis=0)
    central = np.flatnonzero(np.all((distances <= REMOTE * usual) | (usual == 0), axis=1))
    return None if len(central) == task.statistics.n_rows else _line_through(task, sample, central)


def _outlying_lines(line: Array, task: Task, sample: Rows) -> list[Estimate]:
    """Rows that a line treats as outliers, on either side or both, may have a line of their own."""
    above = excess(line, task.execution, sample)
    halves = (
        np.sort(np.argsort(one)[len(sample) // 2 :]) for one in (above, -above, np.abs(above))
    )
    return [found for half in halves if (found := _line_through(task, sample, half)) is not None]


def _line_through(task: Task, rows: Rows, chosen: NDArray[np.intp]) -> Estimate | None:
    """A rough line through some of the rows, if they are enough."""
    if len(chosen) < 2 * task.free_count:
        return None
    weights = None if rows.weights is None else rows.weights[chosen]
    subset = Rows(rows.schema, rows.x[chosen], rows.net_response[chosen], weights)
    data = summarise(subset, task.intercept, task.execution)
    return _rough_line(
        replace(task, statistics=data.statistics, rows=subset, least_squares=data.solution)
    )
