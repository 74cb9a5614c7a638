"""Names the columns that send a likelihood's maximum to infinity."""

from typing import NoReturn

import numpy as np

from credibly.data.rows import Rows
from credibly.data.statistics import regress
from credibly.errors import SeparationError
from credibly.families.base import Family
from credibly.numeric import Array
from credibly.optimize.likelihood import null_start
from credibly.optimize.problem import Estimate, Problem, Task

# Columns that move the linear predictor by less than this share of the most are not involved.
NEGLIGIBLE = 1e-6
MAX_REFITS = 8


def explain_separation(task: Task, family: Family, estimate: Estimate) -> NoReturn:
    rows, statistics = task.rows, task.statistics
    assert rows is not None
    successes, failures = rows.reduce(_outcomes).tolist()
    if not successes or (family.name == "binomial" and not failures):
        classes = rows.schema.classes
        value = (
            repr(classes[bool(successes)]) if classes else "equal to trials" if successes else "0"
        )
        raise SeparationError(
            f"One class: y is {value} in every row, so the estimate is infinite. "
            "A proper prior on the intercept would keep it finite."
        )
    columns = _fewest_columns(task, family, estimate)
    names = tuple(statistics.names[column] for column in columns)
    listed = ", ".join(
        f"{column} ({name!r})" for column, name in zip(columns[:10], names, strict=False)
    )
    subject = (
        f"column {listed} predicts"
        if len(columns) == 1
        else f"columns {listed}{', ...' * (len(columns) > 10)} together predict"
    )
    outcome = "y" if family.name == "binomial" else "a count of zero"
    raise SeparationError(
        f"{estimate.status.capitalize()} separation: {subject} {outcome} perfectly in "
        f"{'every row' if estimate.status == 'complete' else 'some rows'}, so there is no finite "
        "estimate. Give the coefficients a proper prior, such as "
        "prior=Prior(coef=Normal(0, 2.5)), or leave the column out.",
        names,
        estimate.status == "complete",
    )


def hidden_separation(task: Task, family: Family, failed: Estimate) -> Estimate:
    """A separated estimate from a few of the columns, or else `failed` itself.

    Nearly dependent columns make Newton's last steps too noisy to show that they separate rows.
    The columns that do have then run furthest, for their spread given the others.
    """
    errors = regress(task.data, task.intercept, task.execution).unit_errors[1:]
    leading = np.argsort(-np.nan_to_num(np.abs(failed.coef) / errors))
    for count in range(1, min(len(leading), MAX_REFITS) + 1):
        if (found := _refitted(task, family, failed.problem, leading[:count].tolist())).separated:
            return found
    return failed


def _refitted(task: Task, family: Family, problem: Problem, columns: list[int]) -> Estimate:
    """On the intercept and some of the columns."""
    smaller = problem.holding(0.0, *(1 + np.delete(np.arange(problem.width), columns)))
    auxiliaries = [1.0] * (len(problem.parameters) - 1 - problem.width)
    return task.newton(smaller, null_start(task, family, smaller, auxiliaries))


def _outcomes(rows: Rows) -> Array:
    """How many rows have a success, and how many a failure."""
    y, trials = rows.y[rows.mask], 1.0 if rows.trials is None else rows.trials[rows.mask]
    return np.array([np.count_nonzero(y), np.count_nonzero(y != trials)])


def _fewest_columns(task: Task, family: Family, estimate: Estimate) -> list[int]:
    """The leading columns of the separating direction that separate the rows as it does."""
    problem, statistics = estimate.problem, task.statistics
    spread = np.hypot(statistics.sds[:-1], statistics.means[:-1] * (not task.intercept))
    moves = np.abs(estimate.step[1 : 1 + problem.width]) * spread
    involved = [int(j) for j in np.argsort(-moves) if moves[j] > NEGLIGIBLE * moves.max()]
    for count in range(1, min(len(involved), MAX_REFITS + 1)):
        if _refitted(task, family, problem, involved[:count]).status == estimate.status:
            return sorted(involved[:count])
    return sorted(involved)
