"""Losses that are not likelihoods: powers of the residual, and Huber's."""

from dataclasses import dataclass, replace
from functools import partial
from math import erf, exp, inf, pi, sqrt
from numbers import Real

import numpy as np

from credibly.data.rows import SAMPLED_ROWS, Rows
from credibly.data.statistics import regress
from credibly.errors import InputError
from credibly.model.design import excess
from credibly.numeric import EPSILON, Array
from credibly.optimize.problem import (
    NEWTON_TOLERANCE,
    Estimate,
    Parameter,
    Problem,
    Task,
    power_of_two,
)

# Keeps 95% of the efficiency of least squares under Normal noise.
HUBER_THRESHOLD = 1.345
# The median size of a standard Normal.
NORMAL_MEDIAN = 0.6744897501960817
HIGHEST_POWER = 256.0
HIGHEST_POWER_WITH_ERRORS = 4.0
# The smoothing falls by this factor at each stage, to this share of the typical residual.
STAGE_RATIO = 0.1
FINAL_SMOOTHING = 1e-11
MAX_RESCALINGS = 20


@dataclass(frozen=True)
class Loss:
    power: float | None
    """None for Huber's loss."""

    @classmethod
    def read(cls, loss: object) -> "Loss | None":
        """None for squares, which are the Gaussian likelihood."""
        named = {"squared": 2.0, "absolute": 1.0, "huber": None}
        if isinstance(loss, str) and loss in named:
            power = named[loss]
        elif (
            isinstance(loss, Real)
            and not isinstance(loss, bool)
            and 1 <= float(loss) <= HIGHEST_POWER
        ):
            power = float(loss)
        else:
            raise InputError(
                f'loss must be "squared", "absolute", "huber" or a power from 1 to '
                f"{HIGHEST_POWER:g}, not {loss!r}."
            )
        return None if power == 2 else cls(power)

    def no_errors(self, task: Task) -> str | None:
        """Why the estimate has no valid standard errors, if it has none."""
        if self.power is not None and self.power < 2:
            return "they depend on the noise's density at zero, which residuals barely show."
        if self.power is not None and self.power > HIGHEST_POWER_WITH_ERRORS:
            return "so high a power rests on the few largest residuals."
        if task.statistics.n_rows <= task.free_count + (self.power is None):
            return "there are no rows to spare."
        return None

    @property
    def title(self) -> str:
        if self.power is None:
            return "Huber regression"
        return "Least absolute deviations" if self.power == 1 else f"Least powers ({self.power:g})"

    def minimise(self, task: Task) -> Estimate:
        residuals = Residuals(task)
        if self.power is None:
            return _huber(task, residuals)
        return (_high_power if self.power > 2 else _low_power)(task, residuals, self.power)


class Residuals:
    """Judges the size of a line's residuals on a sample of the rows."""

    def __init__(self, task: Task) -> None:
        assert task.rows is not None
        self.rows, self.sample = task.rows, task.rows.sampled(SAMPLED_ROWS)
        self._execution, self._count = task.execution, task.statistics.n_rows
        self.centre, spread, offset = self.sample.reduce(partial(_response_scales, task.intercept))
        self.spread = spread or float(task.statistics.sds[-1])
        self.resolution = 64 * EPSILON * (abs(self.centre) + self.spread or 1.0)
        """Smaller residuals may be the rounding of the response."""
        self.finest = 64 * EPSILON * (self.spread + offset or 1.0)
        """The core subtracts the centre exactly, so it resolves residuals down to this."""

    def sizes(self, line: Array) -> Array:
        return np.abs(self.sample.reduce(partial(excess, line, self._execution)))

    def scale(self, estimate: Estimate) -> float:
        """A robust estimate of the noise's standard deviation, above zero."""
        sizes = np.sort(self.sizes(estimate.problem.line(estimate.values)))
        # A fit that passes through some rows says nothing about their noise.
        passed = min(estimate.problem.width + 1, len(sizes) - 1) * len(sizes) // self._count
        spare = sizes[passed:]
        median, upper = float(np.median(spare)), float(np.quantile(spare, 0.9))
        # With many ties, most residuals may be zero although the noise is not.
        typical = median if median > 1e-3 * upper else upper
        return max(typical / NORMAL_MEDIAN, self.resolution)


def _response_scales(intercept: bool, rows: Rows) -> tuple[float, float, float]:
    """The centre of the response, its usual distance from there, and the largest offset."""
    centre = float(np.median(rows.net_response)) if intercept else 0.0
    sizes = np.abs(rows.net_response - centre)
    offset = 0.0 if rows.offset is None else float(np.abs(rows.offset).max())
    return centre, float(np.median(sizes)) or float(np.mean(sizes)), offset


def least_squares_start(task: Task, problem: Problem, auxiliaries: list[float]) -> Array:
    statistics = task.statistics
    columns = [column for column in range(problem.width) if column not in task.left_out]
    coef = regress(task.data, task.intercept, task.execution, columns).line[1:, 0]
    if not task.intercept:
        return problem.values_of(0.0, problem.origin, coef, auxiliaries)
    return problem.values_of(statistics.means[-1], statistics.means[:-1], coef, auxiliaries)


def _power_problem(task: Task, power: float, size: float, centre: float) -> Problem:
    unit = power_of_two(size)
    problem = task.problem(("power", (power, 0.0)), (), unit, centre)
    with np.errstate(over="ignore", under="ignore"):
        return replace(problem, cost_scale=float(np.float64(unit) ** power))


def _low_power(
    task: Task, residuals: Residuals, power: float, final_smoothing: float = FINAL_SMOOTHING
) -> Estimate:
    """Follows the minimum of a smoothed loss from least squares down to no smoothing."""
    problem = _power_problem(task, power, residuals.spread, residuals.centre)
    start = least_squares_start(task, problem, [])
    smoothing = problem.sums.residual_norm(problem.line(start)) / problem.sums.weight**0.5
    stages: list[Estimate] = []
    while True:
        smoothing = max(smoothing, residuals.finest)
        relative = smoothing / problem.unit
        problem = replace(problem, kind=("power", (power, relative)))
        stages.append(task.newton(problem, start, 1e-3 * relative ** (power / 2)))
        last = stages[-1]
        # Near its end the path is straight, so the last two stages point to the next.
        move = last.values - stages[-2].values if len(stages) > 1 else 0 * start
        enough = max(final_smoothing * residuals.scale(last), residuals.finest)
        if smoothing <= enough or not last.converged:
            break
        start, smoothing = last.values + STAGE_RATIO * move, smoothing * STAGE_RATIO
    if power > 1:
        sizes = residuals.sizes(problem.line(last.values)) / problem.unit
        last = replace(last, problem=replace(problem, error_length=_error_length(sizes, power)))
    return replace(last, history=np.concatenate([one.history for one in stages]))


def _error_length(sizes: Array, power: float) -> float:
    """The root mean square of the loss's slope over the root of its mean curvature."""
    sizes = np.maximum(sizes, 1e-3 * sizes.max() or 1e-100) / (largest := sizes.max() or 1e-100)
    ratio = np.mean(sizes ** (2 * power - 2)) / ((power - 1) * np.mean(sizes ** (power - 2)))
    return max(float(largest ** (power / 2) * ratio**0.5), 1e-140)


def _high_power(task: Task, residuals: Residuals, power: float) -> Estimate:
    """Newton's method in units of the largest residual, again if that shrinks much.

    Far from its minimum a high power sees only the worst row, so it starts from a lower one's.
    """
    rows = residuals.rows
    assert isinstance(rows, Rows)
    problem = _power_problem(task, power, 1.0, residuals.centre)
    values = (
        least_squares_start(task, problem, [])
        if power <= 4
        else _high_power(task, residuals, power / 2).values
    )
    stages: list[Estimate] = []
    for _ in range(MAX_RESCALINGS):
        sizes = np.abs(excess(problem.line(values), task.execution, rows)[rows.mask])
        largest = max(float(sizes.max()), residuals.resolution)
        if stages:
            problem = replace(problem, error_length=_error_length(sizes / problem.unit, power))
            stages[-1] = last = replace(stages[-1], problem=problem)
            if not last.converged or last.distance <= task.scaled(problem, 10 * NEWTON_TOLERANCE):
                break
        problem = _power_problem(task, power, 2 * largest, residuals.centre)
        problem = replace(problem, error_length=_error_length(sizes / problem.unit, power))
        stages.append(task.newton(problem, values))
        values = stages[-1].values
        if largest <= residuals.resolution:
            break
    return replace(stages[-1], history=np.concatenate([one.history for one in stages]))


def robust_start(task: Task) -> Estimate:
    """A line that wild responses have not dragged away: about the least absolute deviations."""
    return _low_power(task, Residuals(task), 1.0, final_smoothing=0.3)


def _huber(task: Task, residuals: Residuals) -> Estimate:
    spare = task.statistics.n_rows - task.free_count
    if not spare:
        raise InputError("Huber's loss estimates a scale, so it needs more rows than parameters.")
    rough = robust_start(task)
    scale, c = residuals.scale(rough), HUBER_THRESHOLD
    inside = erf(c / sqrt(2))
    # The mean of half the clipped square of a standard Normal, less the fit's share of the rows.
    clipped_square = inside - c * sqrt(2 / pi) * exp(-c * c / 2) + c * c * (1 - inside)
    level = clipped_square / 2 * spare / task.statistics.n_rows
    unit = power_of_two(scale)
    sigma = Parameter("flat", (), residuals.resolution, inf, unit)
    problem = replace(
        task.problem(("huber", (c, level)), [sigma], unit, residuals.centre), cost_scale=unit
    )
    return task.newton(problem, rough.values_in(problem, [scale]))
