"""Point estimates."""

from typing import Any

from credibly.errors import InputError, warn
from credibly.execution import Execution
from credibly.gaussian.design import Aliasing
from credibly.gaussian.sandwich import read_kind
from credibly.gaussian.statistics import (
    SufficientStatistics,
    check_row_count,
    given_alone,
    regress,
    summarise,
)
from credibly.inputs.options import choice, flag
from credibly.inputs.rows import read_rows
from credibly.results.fit import Fit, LeastSquares

PRIOR_REMEDY = "use posterior(), whose priors allow more columns than rows"


def fit(
    X: Any,
    y: Any = None,
    *,
    family: str = "gaussian",
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    missing: str = "raise",
    check: bool = True,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a linear regression by least squares.

    Parameters
    ----------
    X : array, data frame or SufficientStatistics
        Rows by predictors. A vector is one predictor.
    y : array
        The response. Leave it out beside statistics.
    family : "gaussian"
    intercept : bool
    weights : array or column name, optional
        Precisions: a row's noise is `sigma / sqrt(weight)`. A row of weight zero counts nowhere.
    offset : array or column name, optional
        A known term of the mean response. Predictions then need one too.
    cov : {"HC0", "HC1", "HC2", "HC3"}, optional
        Standard errors that are robust to unequal noise.
    cluster : array of labels or column name, optional
        Standard errors that are robust to correlation among rows with the same label.
    missing : {"raise", "drop"}
        What to do with rows that hold a NaN.
    check : bool
        Whether an iterative method that fails to converge raises. Least squares is direct.
    threads : int, optional
        By default, the cores that this process may use. It does not affect the result.
    progress : bool, optional
        By default, work that lasts shows a bar on a terminal or in a notebook.

    Raises
    ------
    InputError
        If the data admit no right answer. The message says where and why.
    """
    choice("family", family, ("gaussian",))
    intercept = flag("intercept", intercept)
    flag("check", check)
    robust = read_kind(cov, cluster is not None)
    execution = Execution(threads, progress)
    rows = None
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, y=y, weights=weights, offset=offset, cov=cov, cluster=cluster)
    else:
        rows = read_rows(X, y, missing, weights=weights, offset=offset, cluster=cluster)
        check_row_count(len(rows), rows.schema.width + intercept, PRIOR_REMEDY)
        data = summarise(rows, intercept, execution)
    statistics = data.statistics
    columns = list(range(statistics._schema.width))
    check_row_count(statistics.n_rows, len(columns) + intercept, PRIOR_REMEDY)
    if not (columns or intercept):
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    found = regress(data, columns, intercept, execution)
    result = Fit(
        statistics,
        intercept,
        Aliasing.of(statistics, found, columns, intercept),
        (data.kept,) if data.kept else (),
        execution,
        LeastSquares(found.line, found.root, found.unit_errors, found.effects, found.residual_norm),
    )
    if rows is not None and robust is not None:
        return result._with_robust_errors(rows, robust)
    if not result.df_residual:
        warn("With as many parameters as rows the fit is exact, and its standard errors are NaN.")
    return result
