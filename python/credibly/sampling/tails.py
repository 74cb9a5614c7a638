"""Tails that draws cannot reveal: a posterior that is improper, or that has no mean or variance.

A finite sample always has moments, so these are worked out from the priors and the data.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple, NoReturn

import numpy as np

from credibly.conjugate.model import flat_aliasing
from credibly.data.rows import Rows
from credibly.distributions.base import Parametric
from credibly.distributions.real import Flat, Normal
from credibly.errors import InputError, SeparationError, counted
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.numeric import Array
from credibly.optimize.likelihood import null_start, plain_kind
from credibly.optimize.problem import Estimate, Parameter, Problem, Task
from credibly.optimize.separation import NEGLIGIBLE, explain_separation, hidden_separation

# Student priors up to this freedom have tails that a sampler needs help with.
HEAVY_DF = 5.0
# How many of the columns that separate the most are tried alone, and in pairs.
MAX_SINGLES, MAX_PAIRED = 20, 5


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
    size, lines = len(problem.parameters), problem.parameters[: 1 + problem.width]
    tails = Tails(np.full(size, np.inf), np.zeros(size), [])
    if problem.conjugate is not None:
        return tails
    flat = [j for j, one in enumerate(lines) if one.is_flat]
    # The density of either shape falls as the power of its first number plus one.
    freedom = {
        j: one.numbers[0]
        for j, one in enumerate(lines)
        if one.shape in ("student", "inverse_gamma")
        and one.numbers[0] <= max(HEAVY_DF, len(flat) + 2)
    }
    means, sds = task.statistics.means[:-1], task.statistics.sds[:-1]
    spreads = np.append(1.0, np.hypot(sds, means - problem.origin))
    for j in [j for j, df in freedom.items() if df <= HEAVY_DF and (flat or not spreads[j])]:
        if (moves := _ridge(task, problem, j)) is not None:
            tails.lower(moves, freedom.pop(j) + 1, two_sided=lines[j].low < 0)
            tails.heavy.extend([j, *(k for k in flat if moves[k] or not k)])
    if family.link != IDENTITY:
        _separation_tails(task, family, problem, flat, freedom, spreads, tails)
    elif isinstance(task.prior.df, float):
        _outlier_tails(task, problem, flat, task.prior.df, tails)
    _auxiliary_tails(task, family, problem, flat, tails)
    return tails


def _ridge(task: Task, problem: Problem, j: int) -> Array | None:
    """A direction in which parameter `j` and flat ones move and no row's fit does, if there is
    one. The data then leave that parameter with its prior."""
    prior, left_out = task.prior, task.left_out
    coef = [
        Normal() if column in left_out else Flat() if column == j - 1 else one or Flat()
        for column, one in enumerate(prior.for_columns(task.statistics.names, task.intercept))
    ]
    freed = replace(prior, coef=coef, intercept=prior.intercept if j else Flat())
    if (found := flat_aliasing(task.data, freed, task.intercept, task.execution)) is None:
        return None
    slopes, moves = found.combinations[0], np.zeros(len(problem.parameters))
    moves[: 1 + problem.width] = task.intercept * slopes @ (problem.origin - found.centre), *slopes
    sizes = np.append(1.0, np.where(found.spread > 0, found.spread, 1.0))
    return _as_named(problem, moves * np.sign(moves[j]), sizes)


def _outlier_tails(task: Task, problem: Problem, flat: list[int], df: float, tails: Tails) -> None:
    """A flat coefficient can give up the few rows that it touches as Student-t outliers."""
    assert task.rows is not None
    columns = [j for j in flat if j and (0 in flat or not problem.origin[j - 1])]
    if columns:
        touched = task.rows.reduce(
            lambda rows: np.array([_weight(rows, rows.x[:, j - 1] != 0) for j in columns])
        )
        for j, power in zip(columns, ((df + 1) * touched).tolist(), strict=True):
            tails.lower(np.eye(1, len(tails.powers), j)[0], power, two_sided=True)
            tails.heavy.extend([j] * (power <= HEAVY_DF + 1))


def _weight(rows: Rows, chosen: Any) -> float:
    return float(np.sum(chosen if rows.weights is None else rows.weights[chosen]))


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
            count = rows.reduce(lambda some: _weight(some, some.y > 0))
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
        alone = replace(
            problem, kind=plain_kind(family), parameters=tuple(held), simplex=False, penalty=None
        )
        return task.newton(alone, null_start(task, family, alone, []), tolerance=1e-3)

    if flat and not (found := freeing(flat)).converged:
        found = found if found.separated else hidden_separation(task, family, found)
        if found.separated:
            explain_separation(task, family, found)
    if not freedom or not (found := freeing([*flat, *freedom])).separated:
        return
    sizes = np.abs(found.step) * spreads
    movers = sorted(
        (j for j in freedom if sizes[j] > NEGLIGIBLE * sizes.max()), key=lambda j: -sizes[j]
    )
    carried = [j for j in flat if found.status == "complete" or sizes[j] > NEGLIGIBLE * sizes.max()]
    tails.heavy.extend(movers + carried)
    for chosen in *combinations(movers[:MAX_SINGLES], 1), *combinations(movers[:MAX_PAIRED], 2):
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
        moves = _as_named(problem, step, spreads)
        tails.lower(moves, power)
        if found.status == "complete":
            tails.lower(
                np.isin(np.arange(len(moves)), flat) * 1.0 * (moves == 0), power, two_sided=True
            )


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
