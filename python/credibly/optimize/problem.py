"""A model as the core takes it, and what comes back from minimising it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import frexp, inf, ldexp
from typing import NamedTuple

import numpy as np

from credibly import _core
from credibly.conjugate.model import flat_aliasing
from credibly.data.rows import Rows, RowSet
from credibly.data.statistics import SufficientStatistics, Summarised
from credibly.distributions.base import Parametric
from credibly.distributions.bounded import TruncatedNormal, Uniform
from credibly.distributions.positive import Exponential, Gamma, Half, InverseGamma, LogUniform
from credibly.distributions.proportions import Beta
from credibly.distributions.real import Flat, Laplace, Normal, Student
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.design import Aliasing, line_through
from credibly.model.prior import Prior
from credibly.numeric import Array

# In standard errors. The step of this length is still taken, and leaves about its square.
NEWTON_TOLERANCE = 1e-6
SAMPLED_ROWS = 31


class Parameter(NamedTuple):
    """A prior's shape and bounds. The core computes in multiples of `unit`."""

    shape: str
    numbers: tuple[float, ...]
    low: float
    high: float
    unit: float

    @classmethod
    def under(cls, prior: Parametric | float | None, unit: float) -> "Parameter":
        """A number is a known value."""
        if isinstance(prior, float):
            return cls("flat", (), prior, prior, unit)
        low, high = (-inf, inf) if prior is None else prior.support
        match prior._whole if isinstance(prior, Half) else prior:
            case None | Flat() | Uniform():
                return cls("flat", (), low, high, unit)
            case Normal(loc, scale) | TruncatedNormal(loc, scale):
                return cls("normal", (loc, scale), low, high, unit)
            case Student() as student:
                return cls(
                    "student", (student.freedom, student.loc, student.scale), low, high, unit
                )
            case Laplace(loc, scale):
                return cls("laplace", (loc, scale), low, high, unit)
            case Exponential(rate):
                return cls("gamma", (1.0, 1 / rate), low, high, unit)
            case Gamma(shape, rate):
                return cls("gamma", (shape, 1 / rate), low, high, unit)
            case InverseGamma(shape, scale):
                return cls("inverse_gamma", (shape, scale), low, high, unit)
            case LogUniform():
                return cls("reciprocal", (), low, high, unit)
            case Beta(a, b):
                return cls("beta", (a, b), low, high, unit)
        raise InputError(f"{prior!r} cannot be a prior on a regression's parameter.")

    @property
    def is_flat(self) -> bool:
        """Whether the prior is improper."""
        return self.shape == "flat" and self.high - self.low == inf

    @property
    def is_unbounded(self) -> bool:
        """Whether the density is infinite at an edge."""
        powers = {"gamma": self.numbers[:1], "beta": self.numbers}.get(self.shape, ())
        return any(power < 1 for power in powers)

    def within(self, low: float, high: float) -> "Parameter":
        """With these bounds too, where they leave it room."""
        low, high = max(self.low, low), min(self.high, high)
        return self._replace(low=low, high=high) if low < high else self

    def inside(self, value: float) -> float:
        """`value`, or a likely one if the density is zero there."""
        if self.shape == "beta" and not 0 < value < 1:
            return self.numbers[0] / sum(self.numbers)
        if value > 0 or self.shape not in ("gamma", "inverse_gamma"):
            return value
        shape, scale = self.numbers
        return scale * (shape - 1) if self.shape == "gamma" else scale / (shape + 1)


def power_of_two(size: float) -> float:
    """A power of two near `size`, or one if that is zero."""
    return ldexp(1.0, frexp(size)[1] - 1) if size else 1.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Its values are the linear predictor at `origin` less `centre`, the coefficients, and the
    auxiliary parameters. A model with no intercept holds the first at zero."""

    kind: tuple[str, tuple[float, ...]]
    sums: _core.Statistics
    shift: Array
    """What the core subtracts from the predictors."""
    origin: Array
    centre: float
    parameters: tuple[Parameter, ...]
    cost_scale: float = 1.0
    cost_offset: float = 0.0
    """The cost that users see is `(the core's value + cost_offset) * cost_scale / rows`."""
    error_length: float = 1.0
    """About how long a standard error is under the Hessian: one, for a likelihood."""
    simplex: bool = False
    """Whether the coefficients are the parameters' shares of their sum."""
    conjugate: tuple[Array, Array, float, float] | None = None
    """A Normal-inverse-gamma prior's mean, upper precision factor, shape and scale."""
    penalty: tuple[Array, Array] | None = None
    """The centre and the matrix of `Prior.penalty`."""

    @property
    def width(self) -> int:
        return len(self.shift)

    @property
    def has_intercept(self) -> bool:
        return self.parameters[0].low < self.parameters[0].high

    @property
    def unit(self) -> float:
        """The unit of the linear predictor."""
        return self.parameters[0].unit

    def costs(self, values: Array | Sequence[float]) -> Array:
        # A high power of large residuals may overflow in the user's units.
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(
                (np.asarray(values) + self.cost_offset) * (self.cost_scale / self.sums.count)
            )

    def values_of(
        self, level: float, at: Array, coef: Array, auxiliaries: Sequence[float]
    ) -> Array:
        """The values for a linear predictor that is `level` at the predictors `at`."""
        return np.array([level - self.centre + (self.origin - at) @ coef, *coef, *auxiliaries])

    def inside(self, values: Array) -> list[float]:
        """`values`, moved where the priors allow."""
        return [
            one.inside(value) for one, value in zip(self.parameters, values.tolist(), strict=True)
        ]

    def line(self, values: Array) -> Array:
        return line_through((self.centre, values[0]), self.origin, values[1 : 1 + self.width])

    def params(self, values: Array) -> Array:
        """Any intercept and then the coefficients, for each row of values."""
        coef = values[:, 1 : 1 + self.width]
        intercept = (self.centre + values[:, 0]) - coef @ self.origin
        return np.column_stack([intercept, coef]) if self.has_intercept else coef.copy()

    def holding(self, value: float, *indices: int) -> "Problem":
        """The same problem with some parameters known to be `value`."""
        parameters = list(self.parameters)
        for index in indices:
            parameters[index] = Parameter.under(value, parameters[index].unit)
        return replace(self, parameters=tuple(parameters))

    def without_priors(self) -> "Problem":
        flat = tuple(one._replace(shape="flat", numbers=()) for one in self.parameters)
        return replace(self, parameters=flat, penalty=None)


@dataclass(frozen=True, eq=False)
class Estimate:
    problem: Problem
    values: Array
    status: str
    history: Array
    distance: float
    """How many standard errors it is from the minimum, by the last gradient."""
    root: Array | None
    """A root of the inverse Hessian. The auxiliaries' rows are for their logarithms."""
    step: Array
    path: Array | None
    by_descent: bool

    @classmethod
    def of(cls, problem: Problem, outcome: _core.Outcome, by_descent: bool = False) -> "Estimate":
        path = outcome.path if len(outcome.path) else None
        history = problem.costs(outcome.history)
        return cls(
            problem,
            outcome.values,
            outcome.status,
            history,
            outcome.distance,
            outcome.root,
            outcome.step,
            path,
            by_descent,
        )

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def separated(self) -> bool:
        return self.status in ("complete", "quasi-complete")

    @property
    def coef(self) -> Array:
        return self.values[1 : 1 + self.problem.width]

    @property
    def auxiliaries(self) -> Array:
        return self.values[1 + self.problem.width :]

    def values_in(self, other: Problem, auxiliaries: Sequence[float]) -> Array:
        """The same line as values of another problem."""
        level = self.values[0] + self.problem.centre
        return other.values_of(level, self.problem.origin, self.coef, auxiliaries)


@dataclass(frozen=True, eq=False)
class Task:
    """The data and the priors that every problem of one fit shares."""

    statistics: SufficientStatistics
    rows: RowSet | None
    intercept: bool
    prior: Prior
    """With Flat() for the intercept and the coefficients that were unset."""
    aliasing: Aliasing | None
    execution: Execution
    least_squares: _core.Solution | None
    """The fit on all columns, if it came with the statistics."""

    @classmethod
    def of(
        cls,
        data: Summarised,
        rows: RowSet | None,
        intercept: bool,
        prior: Prior,
        execution: Execution,
    ) -> "Task":
        """It leaves out the flat columns that depend on others, with a warning."""
        statistics, aliasing = data.statistics, flat_aliasing(data, prior, intercept, execution)
        if aliasing is not None:
            aliasing.announce(statistics.names)
        return cls(statistics, rows, intercept, prior, aliasing, execution.timed(), data.solution)

    @property
    def data(self) -> Summarised:
        return Summarised(self.statistics, self.least_squares, ())

    @property
    def mean_weight(self) -> float:
        return self.statistics.mean_weight

    @property
    def left_out(self) -> tuple[int, ...]:
        return () if self.aliasing is None else self.aliasing.columns

    @property
    def free_count(self) -> int:
        return self.intercept + len(self.statistics.names) - len(self.left_out)

    def problem(
        self,
        kind: tuple[str, tuple[float, ...]],
        auxiliaries: Sequence[Parameter] = (),
        unit: float = 1.0,
        centre: float = 0.0,
    ) -> Problem:
        """`unit` is a power of two near the noise, and `centre` a typical response."""
        statistics, names = self.statistics, self.statistics.names
        means, sds = statistics.means[:-1], statistics.sds[:-1]
        shift = origin = np.zeros(len(names))
        if self.intercept:
            # A median from the column itself keeps indicators exact, and ignores outliers.
            shift = (
                means if self.rows is None else self.rows.sampled(SAMPLED_ROWS).reduce(_median_row)
            )
            origin = shift if isinstance(self.prior.intercept, Flat) else self.prior.origin(names)
        if not isinstance(self.prior.intercept, Flat):
            centre = 0.0
        priors: list[Parametric | float | None] = list(
            self.prior.for_columns(names, self.intercept)
        )
        for column in self.left_out:
            priors[column] = 0.0
        spreads = np.hypot(sds, means - shift).tolist()
        parameters = [Parameter.under(self.prior.intercept if self.intercept else 0.0, unit)]
        parameters += [
            Parameter.under(prior, unit / power_of_two(spread))
            for prior, spread in zip(priors, spreads, strict=True)
        ]
        problem = Problem(kind, statistics.sums, shift, origin, centre, (*parameters, *auxiliaries))
        if self.prior.penalty is None:
            return problem
        matrix, locs, _ = self.prior.penalised(names, self.intercept)
        return replace(problem, penalty=(locs, matrix))

    def newton(
        self, problem: Problem, start: Array, tolerance: float = NEWTON_TOLERANCE
    ) -> Estimate:
        tolerance = self.scaled(problem, tolerance)
        outcome = _core.newton(problem, self.rows, problem.inside(start), tolerance, self.execution)
        return Estimate.of(problem, outcome)

    def scaled(self, problem: Problem, distance: float) -> float:
        """A distance in standard errors as the core measures it, whatever the weights' units."""
        distance *= problem.error_length
        return distance if problem.kind[0] == "gaussian" else distance * self.mean_weight**0.5


def _median_row(rows: Rows) -> Array:
    sample = np.sort(rows.x, axis=0)
    return np.asarray(sample[len(sample) // 2], dtype=np.float64)
