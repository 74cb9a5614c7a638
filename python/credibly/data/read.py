"""Reads the data of `fit` and `posterior`."""

from typing import Any

from credibly.data.reading import further_rows, read_rows, with_terms
from credibly.data.response import Support
from credibly.data.rows import RowSet
from credibly.data.schema import Schema
from credibly.data.source import first_source
from credibly.data.statistics import (
    SufficientStatistics,
    Summarised,
    check_row_count,
    given_alone,
    summarise,
)
from credibly.data.table import is_dask
from credibly.errors import InputError
from credibly.execution import Execution


def given_data(X: Any, y: Any, data: Any) -> Any:
    """What follows `X`, which is a formula's frame whether it came by position or as `data`."""
    if data is not None and (y is not None or not isinstance(X, str)):
        raise InputError('data= is the frame of a formula, as in fit("y ~ x", data=frame).')
    return y if data is None else data


def read_data(
    X: Any,
    y: Any,
    support: Support,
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
    side = side | support.trial_argument(trials)
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, y=y, basis=basis, **side)
    elif is_dask(X, y, *side.values()):
        from credibly.interop.dask.reading import read_first

        data, intercept = read_first(
            X,
            y,
            side,
            support,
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
        rows = read_rows(source, y, missing, support.has_trials and trials is None)
        check_row_count(len(rows), 1)
        rows.refuse_empty_column()
        rows = rows.copied() if rows.x.nbytes + rows.y.nbytes <= owned_bytes else rows
        rows = with_terms(support.prepared(rows, robust), source, basis, intercept)
        if flat:
            # Before the statistics, which take memory by the square of the columns.
            check_row_count(rows.total, rows.schema.width + intercept, rows.dropped_count)
        data = summarise(rows, intercept, execution)
    size = data.statistics.schema.width + intercept
    check_row_count(data.statistics.n_rows, size if flat else 1, data.statistics.n_dropped)
    if not size:
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    return data, intercept


def read_further(
    known: Schema,
    support: Support,
    x: Any,
    y: Any,
    missing: str,
    side: dict[str, Any],
    intercept: bool | None = None,
) -> RowSet:
    """Rows with a response, read as those of `known` were. Given whether the model has an
    `intercept`, those in memory may add levels to it."""
    if not is_dask(x, y, *side.values()):
        return further_rows(known, support, x, y, missing, side, False, intercept)
    from credibly.interop.dask import reading

    return reading.read_further(known, support, x, y, missing, side)


def read_statistics(
    X: Any, y: Any, side: dict[str, Any], like: Any, missing: str, execution: Execution
) -> SufficientStatistics:
    """For `SufficientStatistics.from_data`."""
    support = Support("real")
    if like is not None:
        schema = (
            like.schema
            if isinstance(like, SufficientStatistics)
            else getattr(like, "_schema", None)
        )
        if not isinstance(schema, Schema) or getattr(like, "family", "gaussian") != "gaussian":
            raise InputError(f"like must be statistics or a Gaussian result, not {like!r:.80}.")
        if isinstance(X, str) and " ".join(X.strip().splitlines()) == schema.formula:
            X, y = y, None
        return summarise(
            read_further(schema, support, X, y, missing, side), True, execution
        ).statistics
    if is_dask(X, y, *side.values()):
        data, intercept = read_data(
            X, y, support, True, missing, execution, trials=None, basis=None, **side
        )
    else:
        source = first_source(X, y, side)
        intercept, rows = source.allows_intercept, read_rows(source, y, missing)
        rows = with_terms(rows, source, None, True) if rows.mask.any() else rows
        data = summarise(rows, True, execution)
    if not intercept:
        raise InputError("The statistics of a formula need its intercept.")
    return data.statistics
