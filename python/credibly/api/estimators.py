"""Finds the estimate that `fit` was asked for, and judges which of its errors are valid."""

from dataclasses import dataclass, replace
from math import inf, log, nan
from operator import and_, attrgetter, or_

import numpy as np

from credibly import _core
from credibly.conjugate.model import check_rows_for
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised, regress
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat
from credibly.errors import InputError, silenced, warn
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.model.design import Aliasing
from credibly.model.prior import FrozenMapping, Prior
from credibly.optimize.descent import GradientDescent, descend
from credibly.optimize.likelihood import (
    has_priors,
    maximise_gaussian,
    maximise_negative_binomial,
    null_level,
    plain_counts,
)
from credibly.optimize.limits import set_aside, with_finite_baselines
from credibly.optimize.losses import Loss, Residuals
from credibly.optimize.problem import Estimate, Parameter, Task, power_of_two
from credibly.optimize.separation import explain_separation, hidden_separation
from credibly.optimize.student import FIRST_DF, GAUSSIAN_DF, maximise_student
from credibly.results.fit import Fit
from credibly.results.least_squares import LeastSquares, LeastSquaresFit
from credibly.results.optimized import OptimizedFit

# Further from the minimum than this many standard errors, an estimate does not have its errors.
NEAR_ENOUGH = 0.1
NOT_AT_MINIMUM = "the estimate has not reached the minimum that they would describe."
PENALISED = "a prior biases the estimate. For intervals, use posterior()."


@dataclass(frozen=True)
class Request:
    family: Family
    intercept: bool
    prior: Prior | None
    loss: Loss | None
    solver: GradientDescent | None
    robust: str | None
    execution: Execution

    def __post_init__(self) -> None:
        if self.solver is not None and not isinstance(self.solver, GradientDescent):
            raise InputError(f"solver must be a GradientDescent(...) or None, not {self.solver!r}.")
        if self.prior is not None and not isinstance(self.prior, Prior):
            raise InputError(
                f"fit takes a Prior, as in Prior(coef=Normal(0, 1)), not {self.prior!r}. "
                "For the mode under a NormalInverseGamma, use posterior(...).map."
            )
        if self.prior is not None and isinstance(self.prior.coef, Dirichlet):
            raise InputError("For the mode under a Dirichlet prior, use posterior(...).map.")
        if self.prior is not None and self.prior.penalty and self.solver is not None:
            raise InputError("A prior with a penalty needs the default solver.")
        if self.loss is None:
            return
        if self.family.name != "gaussian" or self.prior is not None:
            raise InputError(
                "A loss takes the place of a likelihood, so it goes with no family or prior."
            )
        if self.solver is not None and self.loss.power == 1:
            raise InputError('The absolute loss has no gradient at its minimum. Use loss="huber".')

    @property
    def is_least_squares(self) -> bool:
        return self.needs_only_statistics and self.prior is None

    @property
    def needs_only_statistics(self) -> bool:
        return self.family.name == "gaussian" and self.loss is None

    def check_for_partitions(self) -> None:
        if self.solver and not (self.needs_only_statistics and self.solver.batch_size is None):
            raise InputError(
                "With Dask, gradient descent would take a pass over the partitions for each of "
                "its many steps. Use the default solver."
            )
        if self.loss is not None and (self.loss.power or 1) > 2:
            raise InputError("A loss of a power above 2 does not work with Dask.")

    def remedy(self, result: Fit) -> str:
        ending = "The last estimate is the error's .result, which check=False returns."
        if self.solver is None:
            return f"The data may say too little about some parameter: try a proper prior. {ending}"
        if self.solver.learning_rate is None:
            return f"Raise max_epochs or tol, or use the default solver. {ending}"
        if (
            result.history[-1] > result.history.min()
            or len(result.history) <= self.solver.max_epochs
        ):
            return f"The learning rate is too large: lower it, or leave it unset. {ending}"
        return f"Raise learning_rate or max_epochs, or leave the rate unset. {ending}"


def _task(request: Request, data: Summarised) -> Task:
    """The rows with a prior that leaves nothing unset, and without the flat columns that repeat."""
    statistics, intercept, prior = data.statistics, request.intercept, request.prior or Prior()
    rows = data.rows
    if not isinstance(rows, Rows) and request.needs_only_statistics:
        rows = None
    prior.for_auxiliaries(request.family.auxiliaries)
    coef = [one or Flat() for one in prior.for_columns(statistics.names, intercept)]
    prior = replace(prior, intercept=(prior.intercept or Flat()) if intercept else None, coef=coef)
    for one in prior.intercept, *coef:
        if Parameter.under(one, 1.0).is_unbounded:
            raise InputError(f"{one!r} is unbounded at its edge, so the mode ignores the data.")
    check_rows_for(prior, statistics, intercept)
    return Task.of(data, rows, intercept, prior, request.execution)


def least_squares(request: Request, data: Summarised) -> Fit:
    statistics, rows, intercept = data.statistics, data.rows, request.intercept
    found = regress(data, intercept, request.execution)
    line, residual_norm, estimate, no_errors = found.line, found.residual_norm, None, None
    if request.solver is None:
        aliasing = Aliasing.of(statistics, found, list(range(statistics.schema.width)), intercept)
        if aliasing is not None:
            aliasing.announce(statistics.names)
    else:
        task = _task(request, data)
        aliasing, estimate = task.aliasing, _descend_squares(task, request.solver, found)
        line = estimate.problem.line(estimate.values)
        residual_norm = max(statistics.sums.residual_norm(line), residual_norm)
        no_errors = None if estimate.distance <= NEAR_ENOUGH else NOT_AT_MINIMUM
    solution = LeastSquares(
        line, found.root, found.unit_errors, found.effects, residual_norm, found.residual_norm
    )
    result = LeastSquaresFit(
        statistics,
        request.family,
        intercept,
        aliasing,
        data.kept,
        request.execution,
        estimate,
        no_errors,
        None,
        solution,
    )
    if rows is not None and request.robust is not None and no_errors is None:
        return result._with_robust_errors(rows, request.robust)
    if not result.df_residual:
        warn("With as many parameters as rows the fit is exact, and its standard errors are NaN.")
    return result


def _response_spread(task: Task) -> float:
    """The root mean square of the response about its mean or, with no intercept, about zero."""
    sums = task.statistics.sums
    centred = sums.norms[-1] / sums.weight**0.5
    return float(np.hypot(centred, task.statistics.means[-1] * (not task.intercept))) or 1.0


def _descend_squares(task: Task, solver: GradientDescent, found: _core.Solution) -> Estimate:
    """Least squares is the Gaussian likelihood at any known sigma. At the residuals' own, the
    core's distances are in standard errors."""
    count, spread = task.statistics.n_rows, _response_spread(task)
    sigma = found.residual_norm / max(count - task.free_count, 1) ** 0.5
    sigma = max(sigma, 1e-6 * spread * task.mean_weight**0.5)
    unit, level = power_of_two(spread), float(task.statistics.means[-1]) * task.intercept
    problem = task.problem(("gaussian", ()), [Parameter.under(sigma, unit)], unit, level)
    problem = replace(problem, cost_scale=sigma * sigma, cost_offset=-count * log(sigma / unit))
    return descend(task, problem, solver, level, [sigma], spread, spread * spread)


def _descend_from_null(
    request: Request, task: Task, solver: GradientDescent, pilot: Estimate
) -> Estimate:
    """Descend on the problem that Newton's method has shown to have a finite minimum."""
    problem, loss = pilot.problem, request.loss
    level, spread, cost_unit = null_level(task, request.family), 1.0, 1.0
    if request.family.link == IDENTITY:
        spread = first_sigma = _response_spread(task)
        if problem.kind[0] in ("student_t", "huber"):
            residuals = Residuals(task)
            level, first_sigma = residuals.centre, residuals.spread or spread
        elif problem.kind[0] == "gaussian":
            first_sigma *= task.mean_weight**0.5
            cost_unit = 1 / task.mean_weight
        if loss is not None:
            cost_unit = spread ** (loss.power or 1)
        auxiliaries = [first_sigma, FIRST_DF][: len(pilot.auxiliaries)]
    else:
        auxiliaries = [1.0] * len(pilot.auxiliaries)
    return descend(task, problem, solver, level, auxiliaries, spread, cost_unit)


def _maximise(task: Task, family: Family) -> Estimate:
    match family.name:
        case "gaussian":
            return maximise_gaussian(task, family)
        case "student_t":
            return maximise_student(task)
        case "negative_binomial":
            return maximise_negative_binomial(task, family)
    return plain_counts(task, family)


def optimized(request: Request, data: Summarised) -> Fit:
    family, loss, rows, task = request.family, request.loss, data.rows, _task(request, data)
    penalised = has_priors(task.prior)
    no_errors = PENALISED if penalised else None if loss is None else loss.no_errors(task)
    if no_errors is not None and request.robust is not None:
        raise InputError(
            f"cov and cluster cannot apply. This fit has no standard errors: {no_errors}"
        )

    size, quasi = _sample_size(request, data), _is_quasi(request, data)
    estimate, limits = _maximise(task, family) if loss is None else loss.minimise(task), None
    unbounded = not (estimate.converged or penalised or family.link == IDENTITY)
    if unbounded and (recoded := with_finite_baselines(task, family)):
        with silenced():
            task = _task(request, recoded)
    if unbounded and (found := set_aside(task, family)):
        data, limits = found
        # The columns of those levels are now aliased, which the one warning has to explain.
        with silenced():
            rows, task = data.rows, _task(request, data)
        estimate = _maximise(task, family)
    if not (estimate.converged or estimate.separated or family.link == IDENTITY):
        estimate = hidden_separation(task, family, estimate)
    if estimate.separated:
        explain_separation(task, family, estimate)
    if limits is not None:
        warn(f"{limits.description} For a finite one, use posterior(), or give fit() a prior.")
    if request.solver is not None:
        estimate = _descend_from_null(request, task, request.solver, estimate)
    near = estimate.converged or estimate.distance <= task.scaled(estimate.problem, NEAR_ENOUGH)
    if no_errors is None and (estimate.root is None or not near):
        no_errors = NOT_AT_MINIMUM if not near else "the cost is flat in some direction."

    values = [inf if value == GAUSSIAN_DF else value for value in estimate.auxiliaries.tolist()]
    # A negative binomial fit that is best as a Poisson one has no value of its own.
    named = zip(family.auxiliaries, [*values, 0.0] if loss is None else values, strict=False)
    auxiliaries = FrozenMapping(dict(named))
    log_likelihood = saturated = nan
    if loss is None:
        estimate, log_likelihood = _with_constant(task, family, estimate, penalised)
        if rows is not None and family.name != "gaussian":
            saturated = family.saturated(rows, auxiliaries)
    known = sum(isinstance(one, float) for one in task.prior.for_auxiliaries(family.auxiliaries))
    result = OptimizedFit(
        _statistics=data.statistics,
        _family=family,
        _has_intercept=request.intercept,
        _aliasing=task.aliasing,
        _kept=data.kept,
        _execution=request.execution,
        _estimate=estimate,
        _no_errors=no_errors,
        _sandwich=None,
        _loss=loss,
        _penalised=penalised,
        auxiliaries=auxiliaries,
        _estimated_auxiliaries=0 if family.name == "gaussian" else len(auxiliaries) - known,
        _log_likelihood=log_likelihood,
        _saturated=saturated,
        _limits=limits,
        _quasi=quasi,
        _sample_size=None if size == data.statistics.n_rows else size,
    )
    # A loss is no likelihood, so only the sandwich describes its errors.
    robust = request.robust or (None if loss is None else "HC1")
    if rows is not None and robust is not None and no_errors is None:
        return result._with_robust_errors(rows, robust)
    return result


def _sample_size(request: Request, data: Summarised) -> float:
    """How many rows the likelihood counts. Whole-number weights repeat theirs."""
    statistics, rows = data.statistics, data.rows
    if request.family.name == "gaussian" or rows is None or not rows.schema.weighted:
        return statistics.n_rows
    if not rows.reduce(attrgetter("has_whole_weights"), and_):
        return statistics.n_rows
    size = round(statistics.sums.weight)
    if request.robust is not None and size != statistics.n_rows:
        raise InputError(
            "Beside cov or cluster, whole-number weights are ambiguous, and the two readings give "
            "different errors. If a weight counts equal rows, pass them as frequencies= instead. "
            "If they are sampling weights or exposures, pass the weights divided by their mean, "
            "leaving out any zeros."
        )
    return size


def _is_quasi(request: Request, data: Summarised) -> bool:
    """Whether a Poisson fit's response is not counts, so that it has no likelihood."""
    allowed = request.robust is not None or request.prior is not None
    if request.family.name != "poisson" or data.rows is None or not allowed:
        return False
    return bool(data.rows.reduce(lambda rows: np.any(rows.y[rows.mask] % 1), or_))


def _with_constant(
    task: Task, family: Family, estimate: Estimate, penalised: bool
) -> tuple[Estimate, float]:
    """The estimate with costs that are whole negative log-likelihoods, and its log-likelihood."""
    count = task.statistics.n_rows
    constant = 0.0 if task.rows is None else family.constant(task.rows)
    problem = replace(estimate.problem, cost_offset=estimate.problem.cost_offset - constant)
    estimate = replace(estimate, problem=problem, history=estimate.history - constant / count)
    cost = estimate.history[-1]
    if penalised:
        cost = problem.costs(
            _core.cost(problem.without_priors(), task.rows, estimate.values[None], task.execution)
        )[0]
    return estimate, float(-cost * count)
