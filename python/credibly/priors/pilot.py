"""Adjusts the default priors of a model with a link to what its likelihood says.

A least-squares slope is bounded by the spread of the response, so a prior can be scaled to hold
it. Log-odds and log rates have no such bound, so their priors are tried against the likelihood.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly.data.rows import SAMPLED_ROWS, Rows
from credibly.data.statistics import Summarised, regress, summarise
from credibly.distributions.positive import Gamma
from credibly.errors import silenced
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.model.design import Coordinates
from credibly.model.prior import DEFAULT_DISPERSION, Prior
from credibly.model.sandwich import Whitening
from credibly.numeric import Array, norm
from credibly.optimize.likelihood import negative_binomial_problem, null_start, plain_kind
from credibly.optimize.problem import Estimate, Problem, Task

# The scale of a default prior, in units of the linear predictor or of the response.
WIDTH = 2.5
# The data settle a parameter if its standard error is within one such unit, or if its estimate
# is this many of them from the prior's centre.
SETTLED = 2.0
# Priors this many times as wide stand in for none, and keep separated rows' estimates finite.
# Classes that a narrow gap separates seem to settle a slope under the first, but not the second.
VAGUE, VAGUEST = 30.0, 1e6
# The priors may move a settled parameter by this share of its sd, and give this share of its
# precision. Those of other parameters may move any by a whole sd.
MAX_SHIFT, MAX_SHARE, MAX_CONFLICT = 0.1, 0.1, 1.0
MAX_DOUBLINGS = 20
# As a share of its prior's scale, the curvature never gives a separated parameter a smaller sd.
NARROW = 0.15
# Under vague priors, a linear predictor with this sd has no bound from the likelihood.
UNBOUNDED = 5.0
# In standard deviations. Short of this, separated rows would still be on their way out.
TOLERANCE = 1e-3
# The default prior's own mode is at zero. This one's is where the default has it in logarithms.
PILOT_DISPERSION = Gamma(DEFAULT_DISPERSION.shape + 1, DEFAULT_DISPERSION.rate)


class Adjustment(NamedTuple):
    factors: Array
    """By which to widen each of the default priors."""
    penalty: Array | None = None


def adjustment(
    data: Summarised,
    family: Family,
    intercept: bool,
    prior: Prior,
    defaults: NDArray[np.intp],
    inflated: bool,
    execution: Execution,
) -> Adjustment:
    """For the Normal priors at `defaults`, where 0 is the intercept. `inflated` says that they are
    all the priors, and that some are much wider than their columns alone would make them."""
    rows, factors = data.rows, np.ones(len(defaults))
    assert rows is not None
    pilot_of = partial(_Pilot.of, family, intercept, prior, defaults, execution)

    def gives_way(sample: Rows) -> bool:
        pilot = pilot_of(summarise(sample, intercept, execution))
        return pilot.gives_way(pilot.mode(factors))

    # A prior that gives way to some of the rows does so to all of them.
    is_costly = not isinstance(rows, Rows) or len(rows) > 2 * SAMPLED_ROWS
    if is_costly and rows.sampled(SAMPLED_ROWS).reduce(gives_way):
        return Adjustment(factors)
    pilot = pilot_of(data)
    if pilot.gives_way(found := pilot.mode(factors)):
        return Adjustment(factors)
    vague = pilot.mode(VAGUE * factors, found)
    if vague.root is None:
        return Adjustment(factors)
    settled, penalty = pilot.settled(vague), None
    vaguest = pilot.mode(VAGUEST * factors, vague)
    if vaguest.root is not None and vaguest.converged:
        factors = pilot.far_beyond(vaguest)
        settled = (settled & pilot.settled(vaguest)) | (factors > 1)
        found = pilot.mode(factors, vague) if factors.max() > 1 else found
    if inflated and (penalty := _restraint(pilot.task, pilot.problem, vague.root)) is not None:
        pilot, factors = pilot_of(data, penalty), np.append(factors, np.ones(len(penalty)))
        found = pilot.mode(factors)
    for _ in range(MAX_DOUBLINGS):
        if not (blamed := pilot.blamed(found, factors, settled)).any():
            break
        factors = np.where(blamed, 2 * factors, factors)
        found = pilot.mode(factors, found)
    own, of_penalty = np.split(factors, [len(defaults)])
    return Adjustment(own, None if penalty is None else penalty / of_penalty[:, None])


def _restraint(task: Task, problem: Problem, vague_root: Array) -> Array | None:
    """A penalty that keeps the linear predictor modest wherever the likelihood leaves it free.

    A level that is crossed with a calendar year needs priors that allow thousands, since its two
    coefficients cancel. If its rows are separated, independent priors would let them not cancel.
    The linear predictor is measured with each row weighted by its leverage, so that a level counts
    once however many rows it has.
    """
    statistics, intercept, execution, rows = (
        task.statistics,
        task.intercept,
        task.execution,
        task.rows,
    )
    assert rows is not None
    whitening = Whitening.of(
        statistics.sums, regress(task.data, intercept, execution).root, intercept, execution
    )

    def by_leverage(rows: Rows) -> Rows:
        return Rows(rows.schema, rows.x, rows.y, whitening.leverage(rows, rows.weights))

    weighted = summarise(rows.mapped(by_leverage), intercept, execution)
    factor = Coordinates(intercept, problem.origin).gram_factor(weighted, execution)
    directions, sds, _ = np.linalg.svd(
        factor @ vague_root[1 - intercept : 1 + problem.width], False
    )
    free = sds > UNBOUNDED * len(factor) ** 0.5
    if not free.any():
        return None
    penalty = directions[:, free].T @ factor / WIDTH
    penalty[:, [intercept + column for column in task.left_out]] = 0
    return np.asarray(penalty)


@dataclass(frozen=True, eq=False)
class _Pilot:
    """Posterior modes under the default priors, each widened by some factor."""

    task: Task
    problem: Problem
    start: Array
    defaults: NDArray[np.intp]
    centres: Array
    scales: Array

    @classmethod
    def of(
        cls,
        family: Family,
        intercept: bool,
        prior: Prior,
        defaults: NDArray[np.intp],
        execution: Execution,
        data: Summarised,
        penalty: Any = None,
    ) -> "_Pilot":
        prior = replace(prior, penalty=prior.penalty if penalty is None else penalty)
        if not isinstance(prior.dispersion, float | None):
            prior = replace(prior, dispersion=PILOT_DISPERSION)
        with silenced():
            task = Task.of(data, data.rows, intercept, prior, execution)
        if family.auxiliaries:
            problem = negative_binomial_problem(task, max(float(task.statistics.means[-1]), 1.0))
        else:
            problem = task.problem(plain_kind(family))
        start = null_start(task, family, problem, [1.0] * len(family.auxiliaries))
        centres, scales = np.transpose([problem.parameters[j].numbers for j in defaults])
        return cls(task, problem, start, defaults, centres, scales)

    def mode(self, factors: Array, near: Estimate | None = None) -> Estimate:
        """Any `factors` beyond those of the default priors are for the rows of the penalty."""
        parameters, penalty = list(self.problem.parameters), self.problem.penalty
        own, of_penalty = np.split(factors, [len(self.defaults)])
        for j, *numbers in zip(self.defaults, self.centres, self.scales * own, strict=True):
            parameters[j] = parameters[j]._replace(numbers=tuple(numbers))
        if penalty is not None and of_penalty.size:
            penalty = penalty[0], penalty[1] / of_penalty[:, None]
        problem = replace(self.problem, parameters=tuple(parameters), penalty=penalty)
        return self.task.newton(problem, self.start if near is None else near.values, TOLERANCE)

    def gives_way(self, found: Estimate) -> bool:
        """Whether the priors, as they are, leave every parameter to the likelihood."""
        if found.root is None or not found.converged:
            return False
        is_narrow = np.all(norm(found.root[self.defaults]) < NARROW * self.scales)
        return bool(is_narrow and not self.blamed(found, np.ones(len(self.scales))).any())

    def settled(self, vague: Estimate) -> NDArray[np.bool_]:
        assert vague.root is not None
        errors, gaps = norm(vague.root[self.defaults]), vague.values[self.defaults] - self.centres
        return np.asarray((WIDTH * errors <= self.scales) | (SETTLED * errors <= np.abs(gaps)))

    def far_beyond(self, found: Estimate) -> Array:
        """The factors that reach any clear estimate which even vague priors would hide.

        A code such as 9999 in most rows can make a column's spread that misleading.
        """
        assert found.root is not None
        gaps = np.abs(found.values[self.defaults] - self.centres)
        is_clear = SETTLED * norm(found.root[self.defaults]) <= gaps
        return np.where(is_clear & (gaps > VAGUE * self.scales), gaps / self.scales, 1.0)

    def blamed(self, found: Estimate, factors: Array, settled: Any = True) -> NDArray[np.bool_]:
        """The priors that do most to move or narrow a parameter by more than is allowed."""
        blamed, count = np.zeros(len(factors), dtype=bool), len(self.defaults)
        if found.root is None or not found.converged:
            return blamed
        root, gaps = found.root[self.defaults], found.values[self.defaults] - self.centres
        # What each prior takes to be standard Normal, as a function of the parameters.
        priors = np.diag(1 / (self.scales * factors[:count]))
        if found.problem.penalty is not None and len(factors) > count:
            priors = np.vstack([priors, found.problem.penalty[1][:, self.defaults]])
        # To first order, with a row for each parameter and a column for each prior that acts on it.
        reaches = (root / norm(root)[:, None]) @ (priors @ root).T
        shifts = reaches * (priors @ gaps)
        settled = np.broadcast_to(settled, count)
        # With a penalty to keep the others modest, any prior can give way to a settled parameter.
        must_yield = np.outer(settled, np.ones(len(factors)) if len(factors) > count else settled)
        for effects, allowed in (
            (shifts * must_yield, MAX_SHIFT),
            (reaches**2 * must_yield, MAX_SHARE),
            (shifts[:, :count] * (1 - np.eye(count)), MAX_CONFLICT),
        ):
            totals = effects.sum(axis=1)
            parts = (effects * np.sign(totals)[:, None])[np.abs(totals) > allowed]
            largest = parts >= parts.max(axis=1, keepdims=True) / 2
            blamed[np.flatnonzero(largest.any(axis=0))] = True
        return blamed
