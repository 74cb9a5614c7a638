"""Point estimates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

import numpy as np

from credibly import _core
from credibly.api.absorbed import absorbed_fit
from credibly.api.estimators import least_squares, optimized
from credibly.api.fit_options import FitOptions
from credibly.api.mixed import METHODS, mixed_fit, refuse_options
from credibly.api.options import SharedOptions
from credibly.api.segments import Fitter, in_segments
from credibly.data.arguments import SECOND_CLUSTER
from credibly.data.read import ReadOptions, given_data, has_groups
from credibly.data.statistics import SufficientStatistics, given_alone
from credibly.distributions.real import Normal
from credibly.errors import ConvergenceError, InputError
from credibly.execution import Execution
from credibly.formula.basis import Basis
from credibly.model.dependence import Dependence, NeweyWest
from credibly.model.descent import GradientDescent
from credibly.model.family import family_named
from credibly.model.losses import Quantile, read_loss
from credibly.model.model import Model
from credibly.model.prior import Prior
from credibly.model.sandwich import read_kind
from credibly.model.specification import Specification
from credibly.options import choice, flag
from credibly.priors.defaults import default_for_mode, resolved
from credibly.priors.given import asks_for_evidence, for_terms
from credibly.results.fit import Fit
from credibly.results.segments import Segments
from credibly.tables.table import is_dask
from credibly.types import By, Column, TableLike


class _Options(SharedOptions, total=False):
    prior: Prior | str | None
    loss: str | float | Quantile
    solver: GradientDescent | None
    cov: str | NeweyWest | None
    cluster: Column | Sequence[Column] | None
    absorb: Column | Sequence[Column] | None


@overload
def fit(
    X: TableLike | str | SufficientStatistics,
    y: TableLike | None = None,
    *,
    by: None = None,
    **options: Unpack[_Options],
) -> Fit: ...
@overload
def fit(
    X: TableLike | str, y: TableLike | None = None, *, by: By, **options: Unpack[_Options]
) -> Segments[Fit]: ...
def fit(
    X: TableLike | str | SufficientStatistics,
    y: TableLike | None = None,
    *,
    data: TableLike | None = None,
    family: str = "gaussian",
    link: str | None = None,
    prior: Prior | str | None = None,
    loss: str | float | Quantile = "squared",
    solver: GradientDescent | None = None,
    intercept: bool = True,
    weights: Column | None = None,
    frequencies: Column | None = None,
    offset: Column | None = None,
    exposure: Column | None = None,
    trials: Column | None = None,
    censored: Column | None = None,
    vary: Mapping[str, str] | None = None,
    basis: Basis | Mapping[str, Basis] | None = None,
    cov: str | NeweyWest | None = None,
    cluster: Column | Sequence[Column] | None = None,
    absorb: Column | Sequence[Column] | None = None,
    groups: Column | Sequence[Column] | None = None,
    method: str = "auto",
    by: By | None = None,
    missing: str = "raise",
    check: bool = True,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit | Segments[Fit]:
    """Fit a regression: by least squares, by maximum likelihood, or at the mode under a prior.

    Parameters
    ----------
    X : array, data frame, formula or SufficientStatistics
        Rows by predictors. A vector is one predictor. A frame may hold labels and dates too.
        Dask arrays and frames are read by partition, on the active scheduler.
    y : array or data frame
        The response or, after a formula such as "y ~ x + C(group)", the frame that it reads. Leave
        it out beside statistics.
    data : data frame, optional
        The frame of a formula, by name.
    family : str
        The response's distribution, such as "gaussian", "binomial" or "poisson". The manual lists
        them all. A binomial `y` holds two classes, or successes beside `trials`.
    link : str, optional
        One of the family's links, if it has several. By default, its first.
    prior : Prior, "default" or "evidence", optional
        Gives the posterior mode. What is unset is flat. Normal priors give ridge regression,
        Laplace priors the lasso, and Uniform priors bounds. "evidence" is ridge regression whose
        penalty maximises the marginal likelihood. "default" gives the intercept and the
        coefficients the weak priors of `posterior`, which keep them finite under separation.
        It shrinks more where the rows are few for the columns.
    loss : {"squared", "absolute", "huber"}, Quantile or float
        What to minimise for a Gaussian model. A number is a power of the residuals, from 1 up.
    solver : GradientDescent, optional
        By default, the normal equations or Newton's method.
    intercept : bool
        Whether the model has one. A formula can also leave it out, by "0 +".
    weights : array or column name, optional
        Gaussian: precisions, so that a row's noise is `sigma / sqrt(weight)`. Otherwise they
        multiply the log-likelihood or the loss. A row of weight zero counts nowhere.
    frequencies : array or column name, optional
        How many equal rows each stands for, in any family. Results are those of the expanded table.
    offset : array or column name, optional
        A known term of the linear predictor. Predictions then need one too.
    exposure : array or column name, optional
        Under a log link, what each row's mean is proportional to: `offset=log(exposure)`. A row
        with no exposure and a response of zero counts nowhere.
    trials : array, int or column name, optional
        How many trials each binomial `y` is the successes of.
    censored : array or column name, optional
        For a continuous family: 0 or False for an exact `y`, 1 or True for "at least this", and -1
        for "at most this".
    vary : dict of formulas, optional
        Gives other parameters predictors of their own, as in `{"sigma": "~ x"}`.
    basis : Polynomial, GaussianBasis, Spline or a dict of them by predictor, optional
        Fits a curve in each predictor. It is learnt on these rows, and reapplied to new ones.
    cov : str or NeweyWest, optional
        "HC0", "HC1", "HC2" or "HC3": standard errors that are robust to unequal noise.
        `NeweyWest(lags)` also allows for autocorrelation.
    cluster : array of labels, column name or a list of two, optional
        Standard errors that are robust to correlation among rows that share a label.
    absorb : column name, array of labels or a list of them, optional
        A fixed effect for each level of these factors, however many. The summary leaves them out.
    groups : column name, array of labels or a list of them, optional
        Gives each label a group effect on the intercept. In a formula, write `(1 | group)`.
    method : {"auto", "reml", "ml", "laplace"}
        For group effects. "auto" is REML for a Gaussian model, and maximum likelihood for the
        rest. "laplace" is lme4's approximation of that, unchecked.
    by : column name, array of labels or a list of them, optional
        One model for each label, or combination of labels. A named column is then no predictor.
    missing : {"raise", "drop"}
        What to do with rows that hold a NaN.
    check : bool
        False returns a fit that did not converge, marked in its summary, instead of raising.
    threads : int, optional
        By default, the cores that this process may use. It does not affect the result.
    progress : bool, optional
        By default, work that lasts shows a bar on a terminal or in a notebook.

    Returns
    -------
    Fit
        The estimates, with their errors, predictions and plots. With `by`, a `Segments` of them.

    Raises
    ------
    InputError
        If the data admit no right answer. The message says where and why.
    SeparationError
        If some columns predict some rows perfectly, so that the estimate is infinite. A level
        that does so is set aside instead, with a warning.
    ConvergenceError
        If the solver diverges or runs out of steps. Its `result` is the last estimate.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> fit = cr.fit("score ~ hours", table)
    >>> fit.params.round(2)
    array([47.87,  4.09])
    >>> fit.stderr.round(2)
    array([1.21, 0.31])
    >>> fit.predict({"hours": [7]}).round(1)
    array([76.5])
    """
    chosen, vary = family_named(family, link).extended(vary, censored)
    intercept, execution = flag("intercept", intercept), Execution(threads, progress)
    is_default = isinstance(prior, str) and prior == "default"
    clusters, dependence = _read_dependence(cov, cluster, by, absorb)
    robust = "HC1" if isinstance(cov, NeweyWest) else read_kind(cov, cluster is not None)
    is_tuned = is_default or asks_for_evidence(prior, chosen)
    if isinstance(prior, Prior) and prior == Prior():
        prior = None
    # Until the rows are read, another Normal prior stands in for the default.
    given = Prior(coef=Normal() if is_default else None) if isinstance(prior, str) else prior
    options = FitOptions(chosen, given, read_loss(loss), solver, robust, dependence)
    flag("check", check)
    y = given_data(X, y, data)
    if isinstance(X, SufficientStatistics):
        chosen.need_statistics(options.loss is None)
        given_alone(X, cov=cov)

    chosen.need_log_link(exposure)
    side: dict[str, Any] = {"weights": weights, "frequencies": frequencies, "offset": offset}
    side |= {
        "exposure": exposure,
        **clusters,
        "censored": censored,
        "groups": groups,
        "trials": trials,
    }
    is_mixed = groups is not None or has_groups(X)
    is_slow = bool(solver or options.loss or is_mixed)
    # Only these options may refuse Dask, and a small fit would notice the test.
    on_dask = (is_slow or isinstance(cov, NeweyWest)) and is_dask(X, y, *side.values())
    if choice("method", method, METHODS) != "auto" and not is_mixed:
        raise InputError("method is for group effects, such as (1 | group), and there are none.")
    if is_mixed:
        refuse_options(options, method, on_dask, cov=cov, cluster=cluster, absorb=absorb)
    if on_dask and isinstance(cov, NeweyWest):
        raise InputError("NeweyWest needs the rows in memory, in their order. compute() the data.")
    if on_dask and by is None:
        options.check_for_partitions()
    how = ReadOptions(
        missing,
        execution,
        intercept,
        basis,
        vary,
        flat=given is None,
        # Under a prior there are no errors that a response other than counts could make wrong.
        robust=robust is not None or (given is not None and given.restrains),
        is_penalised=options.is_penalised,
        wants_sample=not options.needs_only_statistics,
    )
    if by is not None:
        verb = partial(fit, family=family, link=link, prior=prior, loss=loss, solver=solver)
        verb = partial(verb, cov=cov, method=method, check=check)
        is_plain = not (is_slow or is_tuned or basis) and absorb is None
        # A batch keeps only its segments' coefficients, which must be all that their means need.
        is_batched = is_plain and chosen.is_plain and not (chosen.has_mean_ratio or dependence)
        solve = partial(_fit_together, options) if is_batched else None
        side |= {} if absorb is None else {"absorb": absorb}
        return in_segments(Fitter.of(X, y, by, side, verb, chosen, how, solve), is_slow, check)

    if absorb is not None:
        result = absorbed_fit(options, X, y, absorb, side, how)
    else:
        model, summarised = Model.read(X, y, side, chosen, how)
        if is_default:
            options = replace(options, prior=default_for_mode(model, summarised))
        elif is_tuned:
            options = replace(options, prior=resolved("evidence", model, summarised))
        elif given is not None:
            options = replace(options, prior=for_terms(given, model.schema))
        if is_mixed:
            result = mixed_fit(options, model, summarised, method)
        elif options.is_least_squares:
            result = least_squares(options, model, summarised)
        else:
            result = optimized(options, model, summarised)
    if check and result.search is not None and (failure := result.search.failure) is not None:
        raise ConvergenceError(
            f"No estimate: {failure}. {options.remedy(result)} The last estimate is the error's "
            ".result, which check=False returns.",
            result,
        )
    return result


def _read_dependence(
    cov: Any, cluster: Any, by: Any, absorb: Any
) -> tuple[dict[str, Any], Dependence]:
    """With any clusters as arguments beside the rows."""
    if isinstance(cov, NeweyWest):
        if cluster is not None or absorb is not None:
            raise InputError("NeweyWest is for one series, so it goes with no cluster or absorb.")
        return {"cluster": None}, cov
    is_list = isinstance(cluster, list | tuple) and 0 < len(cluster) <= 2
    if not (is_list and all(isinstance(one, str) or np.ndim(one) for one in cluster)):
        return {"cluster": cluster}, None
    if len(cluster) == 2 and by is not None:
        raise InputError("Two-way clusters do not go with by=. Fit each segment on its own.")
    side = dict(zip(("cluster", SECOND_CLUSTER), cluster, strict=False))
    return side, "two-way" if len(cluster) == 2 else None


def _fit_together(options: FitOptions, model: Model, rows: Any, *segments: Any) -> Any:
    specification = Specification(model, for_terms(options.prior or Prior(), model.schema))
    robust = options.robust, None if rows.cluster is None else rows.cluster.astype(float)
    return _core.fit_segments(specification, options.is_least_squares, robust, rows, *segments)
