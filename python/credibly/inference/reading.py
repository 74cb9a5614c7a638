"""Reads the data of `fit` and `posterior`."""

from collections.abc import Callable
from typing import Any

from credibly.errors import InputError
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.gaussian.model import PRIOR_REMEDY
from credibly.gaussian.statistics import (
    SufficientStatistics,
    Summarised,
    check_row_count,
    given_alone,
    summarise,
)
from credibly.inputs.rows import Rows, read_rows


def read_data(
    X: Any,
    y: Any,
    family: Family,
    intercept: bool,
    missing: str,
    execution: Execution,
    prepare: Callable[[Rows], Rows],
    trials: Any,
    basis: Any,
    **side: Any,
) -> tuple[Summarised, Rows | None]:
    """The statistics, and the rows unless only statistics were given."""
    side, rows = side | family.trial_argument(trials), None
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, family.name, y=y, basis=basis, **side)
    else:
        labelled = family.name == "binomial" and trials is None
        rows = prepare(read_rows(X, y, missing, None, labelled, **side))
        rows = rows if basis is None else rows.expanded(basis)
        data = summarise(rows, intercept, execution)
    check_row_count(data.statistics.n_rows, 1, PRIOR_REMEDY)
    if not (data.statistics._schema.width or intercept):
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    return data, rows
