"""Reads the data of `fit` and `posterior`."""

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
from credibly.inputs.reading import first_source, read_rows, with_terms
from credibly.inputs.rows import Rows


def read_data(
    X: Any,
    y: Any,
    family: Family,
    intercept: bool,
    missing: str,
    execution: Execution,
    *,
    trials: Any,
    basis: Any,
    flat: bool = False,
    robust: bool = False,
    owned_bytes: int = 0,
    **side: Any,
) -> tuple[Summarised, Rows | None, bool]:
    """The statistics, the rows unless only statistics were given, and whether the model has an
    intercept. A `flat` model needs a row for each parameter.

    Rows within `owned_bytes` are copied.
    """
    side, rows = side | family.trial_argument(trials), None
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, family.name, y=y, basis=basis, **side)
    else:
        source = first_source(X, y, side)
        intercept = intercept and (source.formula is None or source.formula.intercept)
        rows = read_rows(source, y, missing, family.name == "binomial" and trials is None)
        check_row_count(len(rows), 1, PRIOR_REMEDY)
        rows.refuse_empty_column()
        rows = rows.copied() if rows.x.nbytes + rows.y.nbytes <= owned_bytes else rows
        rows = with_terms(family.prepared(rows, robust), source, basis, intercept)
        if flat:
            check_row_count(len(rows), rows.schema.width + intercept, PRIOR_REMEDY)
        data = summarise(rows, intercept, execution)
    size = data.statistics._schema.width + intercept
    check_row_count(data.statistics.n_rows, size if flat else 1, PRIOR_REMEDY)
    if not size:
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    return data, rows, intercept
