"""Reads the data of `fit` and `posterior`."""

from typing import Any

from credibly.errors import InputError
from credibly.execution import Execution
from credibly.families import FAMILIES
from credibly.families.base import Family
from credibly.gaussian.statistics import (
    SufficientStatistics,
    Summarised,
    check_row_count,
    given_alone,
    summarise,
)
from credibly.inputs.reading import read_rows, with_terms
from credibly.inputs.schema import Schema
from credibly.inputs.source import first_source
from credibly.inputs.table import is_dask


def given_data(X: Any, y: Any, data: Any) -> Any:
    """What follows `X`, which is a formula's frame whether it came by position or as `data`."""
    if data is not None and (y is not None or not isinstance(X, str)):
        raise InputError('data= is the frame of a formula, as in fit("y ~ x", data=frame).')
    return y if data is None else data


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
    wants_sample: bool = False,
    owned_bytes: int = 0,
    **side: Any,
) -> tuple[Summarised, bool]:
    """The statistics with any rows, and whether the model has an intercept.

    A `flat` model needs a row for each parameter. Rows within `owned_bytes` are copied. Rows in
    partitions come with a sample if the solver `wants_sample`.
    """
    side = side | family.trial_argument(trials)
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, family.name, y=y, basis=basis, **side)
    elif is_dask(X, y, *side.values()):
        from credibly.interop.dask.reading import read_first

        data, intercept = read_first(
            X,
            y,
            side,
            family,
            basis=basis,
            intercept=intercept,
            missing=missing,
            robust=robust,
            wants_sample=wants_sample,
            execution=execution,
        )
    else:
        source = first_source(X, y, side)
        intercept = intercept and source.allows_intercept
        rows = read_rows(source, y, missing, family.name == "binomial" and trials is None)
        check_row_count(len(rows), 1)
        rows.refuse_empty_column()
        rows = rows.copied() if rows.x.nbytes + rows.y.nbytes <= owned_bytes else rows
        rows = with_terms(family.prepared(rows, robust), source, basis, intercept)
        if flat:
            # Before the statistics, which take memory by the square of the columns.
            check_row_count(rows.total, rows.schema.width + intercept, rows.dropped_count)
        data = summarise(rows, intercept, execution)
    size = data.statistics._schema.width + intercept
    check_row_count(data.statistics.n_rows, size if flat else 1, data.statistics.n_dropped)
    if not size:
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    return data, intercept


def read_statistics(
    X: Any, y: Any, side: dict[str, Any], like: Any, missing: str, execution: Execution
) -> SufficientStatistics:
    """For `SufficientStatistics.from_data`."""
    family = FAMILIES["gaussian"]
    if like is not None:
        schema = getattr(like, "_schema", None)
        if not isinstance(schema, Schema) or getattr(like, "family", "gaussian") != "gaussian":
            raise InputError(f"like must be statistics or a Gaussian result, not {like!r:.80}.")
        if isinstance(X, str) and " ".join(X.strip().splitlines()) == schema.formula:
            X, y = y, None
        return summarise(
            family.further_row_set(schema, X, y, missing, side), True, execution
        ).statistics
    if is_dask(X, y, *side.values()):
        data, intercept = read_data(
            X, y, family, True, missing, execution, trials=None, basis=None, **side
        )
    else:
        source = first_source(X, y, side)
        intercept, rows = source.allows_intercept, read_rows(source, y, missing)
        rows = with_terms(rows, source, None, True) if rows.counts.any() else rows
        data = summarise(rows, True, execution)
    if not intercept:
        raise InputError("The statistics of a formula need its intercept.")
    return data.statistics
