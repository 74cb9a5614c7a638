"""Puts a regression and its priors in the form that the core's samplers take."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from credibly.conjugate.model import check_noise
from credibly.data.rows import Rows, RowSet
from credibly.data.statistics import Summarised, regress
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Normal
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.model.prior import DEFAULT_DF, Prior
from credibly.numeric import Array
from credibly.optimize.likelihood import (
    WIDE_DISPERSION,
    gaussian_starts,
    lowest,
    negative_binomial_problem,
    null_start,
)
from credibly.optimize.problem import Parameter, Problem, Task
from credibly.optimize.student import student_starts
from credibly.sampling.tails import Tails, find_tails

# Where columns can fit every row, the search for a mode keeps sigma above this share of sd(y).
WIDE_SIGMA = 0.1
LOW_DISPERSION = 0.05
# In the core's units, where a column's usual effect is about one.
VAGUE_SCALE = 10.0
# A column with an sd of this many interquartile ranges has a far-out value.
FAR_OUT = 10.0


class Hints(NamedTuple):
    starts: list[list[float]]
    least_sigma: float
    heavy: list[int]
    has_walls: bool
    open_ended: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Setting:
    """A posterior as the core takes it."""

    task: Task
    problem: Problem
    limited: Problem
    """The same, with the limits on the auxiliaries that a search for the mode needs."""
    starts: list[Array]
    tails: Tails
    hints: Hints
    family: Family

    @property
    def free(self) -> list[int]:
        return [j for j, one in enumerate(self.problem.parameters) if one.low < one.high]

    @property
    def shown(self) -> list[int]:
        """The parameters that have names. Known auxiliaries have none, but columns left out do."""
        width = self.problem.width
        return [*range(1 - self.task.intercept, 1 + width), *(j for j in self.free if j > width)]

    @property
    def names(self) -> tuple[str, ...]:
        every = ("intercept", *self.task.statistics.names, *self.family.auxiliaries)
        return tuple(every[j] for j in self.shown)

    @property
    def present(self) -> list[int]:
        """Where the free parameters are among `names`."""
        return list(np.searchsorted(self.shown, self.free).tolist())

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """For each of `names`."""
        problem = self.problem
        bounds = [
            (max(one.low, 0.0) if j > problem.width else one.low, one.high)
            for j, one in enumerate(problem.parameters)
        ]
        if problem.simplex:
            bounds[1 : 1 + problem.width] = [(0.0, 1.0)] * problem.width
        if problem.origin.any():
            bounds[0] = -np.inf, np.inf
        return [bounds[j] for j in self.shown]

    def spread(self, draws: Array) -> Array:
        """Draws of the free parameters, with zeros for the columns left out."""
        if draws.shape[-1] == len(self.shown):
            return draws
        named = np.zeros((*draws.shape[:-1], len(self.shown)))
        named[..., self.present] = draws
        return named

    def kept(self, modes: list[list[float]], execution: Execution) -> "Setting":
        """With no rows, and with the modes that were found as its first starts."""
        task = replace(self.task, rows=None, least_squares=None, execution=execution)
        return replace(self, task=task, starts=[*map(np.array, modes), *self.starts])

    def mode(self, rows: RowSet | None) -> Array:
        """The values at the posterior's highest point."""
        parameters, width = self.problem.parameters, self.problem.width
        if any(one.is_unbounded for one in parameters[: 1 + width]):
            raise UndefinedError("A prior is unbounded at its edge, so the mode ignores the data.")
        task = replace(self.task, rows=rows)
        found = lowest([task.newton(self.limited, start) for start in self.starts])
        if not found.converged:
            raise UndefinedError("The search for the posterior's mode did not reach one.")
        # On a limit that only the search has, the mode is at zero.
        limits = [(a.low, b.low) for a, b in zip(self.limited.parameters, parameters, strict=True)]
        return np.array(
            [
                0.0 if value == low != own else value
                for value, (low, own) in zip(found.values.tolist(), limits, strict=True)
            ]
        )


def set_up(
    data: Summarised,
    rows: RowSet | None,
    family: Family,
    prior: Prior | NormalInverseGamma,
    intercept: bool,
    execution: Execution,
) -> Setting:
    """`prior` leaves nothing unset. A Gaussian model takes no rows."""
    separate = prior if isinstance(prior, Prior) else _stand_in(family, intercept)
    task = Task.of(data, rows, intercept, separate, execution)
    limited, starts = _search(task, family)
    if isinstance(prior, NormalInverseGamma):
        limited = _under_conjugate(limited, prior)
    elif isinstance(prior.coef, Dirichlet):
        limited = replace(limited, simplex=True)
        starts = [_on_simplex(limited, one) for one in starts]
    lines, others = limited.parameters[: 1 + limited.width], limited.parameters[1 + limited.width :]
    priors = separate.for_auxiliaries(family.auxiliaries)
    unlimited = [
        Parameter.under(one, other.unit) for one, other in zip(priors, others, strict=True)
    ]
    problem = replace(limited, parameters=(*lines, *unlimited))

    least_sigma = 0.0
    if family.link == IDENTITY:
        if isinstance(prior, Prior):
            _refuse_noise_free(task)
        wide = task.statistics.n_rows <= task.free_count + 1
        least_sigma = WIDE_SIGMA * others[0].unit * task.mean_weight**0.5 if wide else 0.0
    if all(one.low == one.high for one in problem.parameters):
        raise InputError("There is nothing to sample: every parameter is known or left out.")
    tails = find_tails(task, family, problem)
    has_walls = family.link != IDENTITY and (
        any(j <= problem.width for j in tails.heavy) or _has_far_out_value(task)
    )
    # Counts may not rule out a dispersion of zero, nor residuals a large df.
    open_ended = tuple(
        j for j, name in enumerate(family.auxiliaries, 1 + problem.width) if name != "sigma"
    )
    inside = [problem.inside(start) for start in starts]
    hints = Hints(inside, least_sigma, tails.heavy, has_walls, open_ended)
    return Setting(task, problem, limited, starts, tails, hints, family)


def _has_far_out_value(task: Task) -> bool:
    """Such a row rules out one sign of its column's slope and hardly bears on the other."""
    if not isinstance(task.rows, Rows):
        return False
    x = np.sort(task.rows.x[task.rows.sample(31)], axis=0)
    middle = x[3 * len(x) // 4] - x[len(x) // 4]
    return bool(np.any((middle > 0) & (task.statistics.sds[:-1] > FAR_OUT * middle)))


def _search(task: Task, family: Family) -> tuple[Problem, list[Array]]:
    """The problem, and starts near the data and near the priors, since each may hold a mode."""
    if family.name == "gaussian":
        problem, starts = gaussian_starts(task, family)
    elif family.name == "student_t":
        problem, starts = student_starts(task)
    elif family.name == "negative_binomial":
        problem = negative_binomial_problem(task, max(float(task.statistics.means[-1]), 1.0))
        starts = [
            null_start(task, family, problem, [one]) for one in (LOW_DISPERSION, WIDE_DISPERSION)
        ]
    else:
        problem = task.problem((family.name, ()))
        starts = [null_start(task, family, problem, [])]
    lines = problem.parameters[: 1 + problem.width]
    if peaks := {j: one.numbers[1] for j, one in enumerate(lines) if one.shape == "student"}:
        vague = [
            one._replace(
                shape="normal", numbers=(peaks[j], VAGUE_SCALE * one.unit + one.numbers[2])
            )
            if j in peaks
            else one
            for j, one in enumerate(problem.parameters)
        ]
        near_data = task.newton(
            replace(problem, parameters=tuple(vague)), starts[0], tolerance=0.1
        ).values
        near_priors = starts[0].copy()
        near_priors[list(peaks)] = list(peaks.values())
        starts += [near_data, near_priors]
    return problem, starts


def _stand_in(family: Family, intercept: bool) -> Prior:
    """Separate priors that give the conjugate one its coordinates, and are then taken away."""
    df = DEFAULT_DF if "df" in family.auxiliaries else None
    return Prior(intercept=Normal() if intercept else None, coef=Normal(), df=df)


def _under_conjugate(problem: Problem, prior: NormalInverseGamma) -> Problem:
    absent, size = 1 - problem.has_intercept, 1 + problem.width
    mean, factor = prior.mean_and_factor(size - absent)
    parameters = (*problem.without_priors().parameters[:size], *problem.parameters[size:])
    mean, factor = np.pad(mean, (absent, 0)), np.pad(factor.T, [(0, 0), (absent, 0)])
    return replace(
        problem, parameters=parameters, conjugate=(mean, factor, prior.shape, prior.scale)
    )


def _on_simplex(problem: Problem, start: Array) -> Array:
    start, coef = start.copy(), np.maximum(start[1 : 1 + problem.width], 0.1 / problem.width)
    start[1 : 1 + problem.width] = coef / coef.sum()
    return start


def _refuse_noise_free(task: Task) -> None:
    solution = regress(task.data, task.intercept, task.execution)
    assert task.prior.sigma is not None
    check_noise(task.data, solution, task.intercept, task.prior.sigma)
