"""Tails that draws cannot reveal: a posterior that is improper, or that has no mean or variance.

A finite sample always has moments, so these are worked out from the priors and the data.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, NoReturn

import numpy as np

from credibly.distributions.base import Parametric
from credibly.errors import InputError, SeparationError, counted
from credibly.families.base import Family
from credibly.families.links import IDENTITY, LOG
from credibly.numeric import Array
from credibly.optimize.likelihood import null_start
from credibly.optimize.problem import Estimate, Parameter, Problem, Task
from credibly.optimize.separation import NEGLIGIBLE, explain_separation

# Student priors up to this freedom have tails that a sampler needs help with.
HEAVY_DF = 5.0
# How many of the columns that separate the most are tried alone, and in pairs.
MOST_SINGLES, MOST_PAIRED = 20, 5


class Tails(NamedTuple):
    """For each of a problem's parameters, with the intercept at zero."""

    powers: Array
    """The marginal density falls as this power. Up to 2 it has no mean, and up to 3 no variance."""
    signs: Array
    """The side of that tail, or zero for both."""
    heavy: list[int]
    """The parameters that the sampler should draw in."""

    def lower(self, moves: Array, power: float, two_sided: bool = False) -> None:
        """Record a tail in the direction of `moves`."""
        signs, moved = np.sign(moves) * (not two_sided), moves != 0
        self.signs[moved & (power <= 2) & (self.powers <= 2) & (self.signs != signs)] = 0
        self.signs[moved & (self.powers > 2)] = signs[moved & (self.powers > 2)]
        self.powers[moved] = np.minimum(self.powers[moved], power)


def find_tails(task: Task, family: Family, problem: Problem) -> Tails:
    """It raises if the posterior is improper."""
    size = len(problem.parameters)
    tails, lines = (
        Tails(np.full(size, np.inf), np.zeros(size), []),
        problem.parameters[: 1 + problem.width],
    )
    flat = [j for j, one in enumerate(lines) if one.is_flat and problem.conjugate is None]
    freedom = {
        j: one.numbers[0]
        for j, one in enumerate(lines)
        if one.shape == "student" and one.numbers[0] <= HEAVY_DF
    }
    # A column that is zero throughout leaves its coefficient with its prior.
    spreads = np.append(
        1.0, np.hypot(task.statistics.sds[:-1], task.statistics.means[:-1] - problem.origin)
    )
    for j in [j for j in freedom if not spreads[j]]:
        moves = _as_named(problem, np.eye(1, size, j)[0], spreads)
        tails.lower(moves, freedom.pop(j) + 1, two_sided=lines[j].low < 0)
        tails.heavy.append(j)
    if family.link != IDENTITY:
        _separation_tails(task, family, problem, flat, freedom, spreads, tails)
    if problem.conjugate is None:
        _auxiliary_tails(task, family, problem, flat, tails)
    return tails


def _auxiliary_tails(
    task: Task, family: Family, problem: Problem, flat: list[int], tails: Tails
) -> None:
    """Each row makes a large sigma less likely, and each flat coefficient takes one row's say away.
    The same holds for the dispersion and the counts above zero. A large df costs nothing."""
    priors = task.prior.for_auxiliaries(family.auxiliaries)
    for j, (name, prior) in enumerate(
        zip(family.auxiliaries, priors, strict=True), 1 + problem.width
    ):
        if not isinstance(prior, Parametric) or prior.tail_power > 3:
            continue
        rows, count = task.rows, 0.0
        if name == "sigma":
            count = task.statistics.n_rows if rows is None else problem.sums.weight
        elif name == "dispersion" and rows is not None:
            count = float(
                np.sum(1.0 * (rows.y > 0) if rows.weights is None else rows.weights[rows.y > 0])
            )
        power = prior.tail_power + (0 if name == "df" else count - len(flat))
        if power <= 1:
            cause = (
                "every large df fits about equally well"
                if name == "df"
                else f"the data are too few for it and {counted(len(flat), 'flat coefficient')}"
            )
            raise InputError(
                f"The posterior is improper under {prior!r} on {name}: {cause}. "
                f"Give {name} a proper prior with lighter tails, or leave it unset."
            )
        tails.powers[j], tails.signs[j] = power, 1.0
        if name == "sigma":
            tails.lower(
                np.isin(np.arange(len(tails.powers)), flat).astype(float), power, two_sided=True
            )


def _separation_tails(
    task: Task,
    family: Family,
    problem: Problem,
    flat: list[int],
    freedom: dict[int, float],
    spreads: Array,
    tails: Tails,
) -> None:
    """Along a separating direction the likelihood levels off, which leaves the priors' own tails
    (Ghosh, Li and Mitra, 2018). Under complete separation, those directions fill a cone."""

    def freeing(chosen: list[int]) -> Estimate:
        held = [
            Parameter.under(None if j in chosen else 0.0, one.unit)
            for j, one in enumerate(problem.parameters[: 1 + problem.width])
        ]
        kind = "poisson" if family.link == LOG else "binomial"
        alone = replace(problem, kind=(kind, ()), parameters=tuple(held), simplex=False)
        return task.newton(alone, null_start(task, family, alone, []), tolerance=1e-3)

    if flat and (found := freeing(flat)).separated:
        explain_separation(task, family, found)
    if not freedom or not (found := freeing([*flat, *freedom])).separated:
        return
    sizes = np.abs(found.step) * spreads
    movers = sorted(
        (j for j in freedom if sizes[j] > NEGLIGIBLE * sizes.max()), key=lambda j: -sizes[j]
    )
    tails.heavy.extend([*movers, *(j for j in flat if sizes[j] > NEGLIGIBLE * sizes.max())])
    for chosen in *combinations(movers[:MOST_SINGLES], 1), *combinations(movers[:MOST_PAIRED], 2):
        total = sum(freedom[j] for j in chosen)
        if total - len(flat) > 2 or not (found := freeing([*flat, *chosen])).separated:
            continue
        # A half prior rules out one side.
        if any(found.step[j] < 0 <= problem.parameters[j].low for j in chosen):
            continue
        power = total + (1 - len(flat) if found.status == "complete" else len(chosen))
        if power <= 1:
            _refuse_improper(task, chosen)
        step = np.append(found.step, np.zeros(len(family.auxiliaries)))
        tails.lower(_as_named(problem, step, spreads), power)


def _refuse_improper(task: Task, chosen: tuple[int, ...]) -> NoReturn:
    names = tuple(("intercept", *task.statistics.names)[j] for j in chosen)
    raise SeparationError(
        f"Complete separation: with the parameters that have flat priors, {names!r} can predict "
        "every row perfectly, and the prior's tails are too heavy to make up for that. The "
        "posterior is improper. Give every parameter a proper prior.",
        names,
    )


def _as_named(problem: Problem, step: Array, spreads: Array) -> Array:
    """A direction with the intercept at zero, and with zeros for negligible moves."""
    width = problem.width
    sizes = np.abs(step[: 1 + width]) * spreads
    moves = step.copy()
    moves[: 1 + width] *= sizes >= NEGLIGIBLE * sizes.max()
    terms = np.append(moves[0], -problem.origin * moves[1 : 1 + width])
    moves[0] = terms.sum() * (abs(terms.sum()) > NEGLIGIBLE * max(np.abs(terms).max(), sizes.max()))
    return moves
