"""Finds the estimate that `fit` was asked for, and judges which of its errors are valid."""

from dataclasses import replace
from functools import partial
from operator import and_, attrgetter, or_
from typing import Any

import numpy as np

from credibly import _core
from credibly.api.fit_options import FitOptions
from credibly.data.rows import Rows, RowSet
from credibly.data.statistics import Summarised
from credibly.distributions.real import Flat
from credibly.errors import InputError, silenced, warn
from credibly.model.dependence import with_dependence
from credibly.model.descent import scheduled
from credibly.model.design import Coordinates
from credibly.model.limits import set_aside, with_finite_baselines
from credibly.model.losses import SQUARES, Quantile, quantile_of, why_no_errors
from credibly.model.model import OVERFLOW, Model
from credibly.model.prior import FrozenMapping, Prior, has_pole
from credibly.model.quantile_errors import TIED, quantile_errors
from credibly.model.sandwich import Sandwich, Whitening, sandwich
from credibly.model.specification import Regression
from credibly.numeric import Array, chunks
from credibly.results.fit import Fit, Search
from credibly.results.least_squares import LeastSquares, LeastSquaresFit
from credibly.results.optimized import OptimizedFit
from credibly.tables.designs import is_sparse

NOT_AT_MINIMUM = "the estimate has not reached the minimum that they would describe."
PENALISED = "a prior biases the estimate. For intervals, use posterior()."


def _whole_prior(options: FitOptions, model: Model) -> Prior:
    """Flat where it was unset."""
    prior = options.prior or Prior()
    prior.for_auxiliaries(model.family)
    coef = [one or Flat() for one in prior.briefly(model.schema, model.intercept)]
    intercept = (prior.intercept or Flat()) if model.intercept and not prior.thresholds else None
    if pole := next(filter(has_pole, (intercept, *coef)), None):
        raise InputError(f"{pole!r} is unbounded at its edge, so the mode ignores the data.")
    prior = replace(prior, intercept=intercept, coef=coef[0] if len(coef) == 1 else coef)
    model.check_rows_for(prior)
    return prior


def _minimum(
    options: FitOptions, model: Model, prior: Prior, data: Summarised, tentative: bool = False
) -> Any:
    """The core's report, by name. If `tentative`, None for one that may be infinite."""
    rows = data.rows if isinstance(data.rows, Rows) or not options.needs_only_statistics else None
    schedule = None if options.solver is None else scheduled(options.solver, model, rows)
    regression = Regression(model, prior)
    try:
        with regression.on(rows) as given:
            return regression.core.fit(*given, options.loss, schedule, tentative)
    except _core.NotFinite:
        raise InputError(OVERFLOW) from None


def _search(options: FitOptions, model: Model, found: dict[str, Any]) -> Search:
    path = found["path"][:, 1 - model.intercept :].copy() if len(found["path"]) else None
    return Search(found["status"], found["history"], path, options.solver is not None)


def least_squares(options: FitOptions, model: Model, data: Summarised) -> Fit:
    found = model.regress(data)
    if len(found.kept) < model.schema.width:
        model = model.under(None, data)
    coefficients, residual_norm = found.coefficients, found.residual_norm
    search = no_errors = None
    if options.solver is not None:
        # The statistics give the whole gradient, in less time than a pass over dense rows.
        reads_rows = isinstance(data.rows, Rows) and (
            options.solver.batch_size is not None or is_sparse(data.rows.x)
        )
        source = data if reads_rows else data._replace(rows=None)
        prior = _whole_prior(options, model)
        reached = _minimum(replace(options, loss=SQUARES), model, prior, source)
        coefficients, search = reached["coefficients"], _search(options, model, reached)
        residual_norm = max(data.statistics.sums.residual_norm(coefficients), residual_norm)
        no_errors = None if reached["is_near"] else NOT_AT_MINIMUM
    shared = found.root, found.unit_errors, found.effects
    solution = LeastSquares(coefficients, *shared, residual_norm, found.residual_norm)
    result = LeastSquaresFit(model, search, no_errors, None, solution)
    if data.rows is not None and options.robust is not None and no_errors is None:
        return result.with_robust_errors(data.rows, options.robust, options.dependence)
    if not result.df_residual:
        warn("With as many parameters as rows the fit is exact, and its standard errors are NaN.")
    return result


def optimized(options: FitOptions, model: Model, data: Summarised) -> Fit:
    loss, prior = options.loss, _whole_prior(options, model)
    model = model.under(prior, data)
    no_errors = PENALISED if prior.restrains else why_no_errors(loss, model)
    if no_errors is not None and options.robust is not None:
        raise InputError(
            f"cov and cluster cannot apply. This fit has no standard errors: {no_errors}"
        )
    size, quasi, limits = sample_size(options, data), is_quasi(options, data), None
    may_set_aside = model.schema.expansion is not None and not prior.restrains
    if (found := _minimum(options, model, prior, data, may_set_aside)) is None:
        # The columns of levels that are set aside are aliased, which one warning has to explain.
        with silenced():
            assert data.rows is not None
            data = with_finite_baselines(model, data.rows) or data
            assert data.rows is not None
            model = model.with_data(data).under(None, data)
            data, limits = set_aside(model, data.rows) or (data, None)
            model = model.with_data(data).under(None, data)
        prior = _whole_prior(options, model)
        found = _minimum(options, model, prior, data)
    if limits is not None:
        advice = "use posterior(), or give fit() a prior"
        advice = "give its factor group effects instead" if model.schema.groupings else advice
        warn(f"{limits.description(model.family)} For a finite one, {advice}.")
    if found["interpolates"]:
        warn(
            "The columns can fit every row, so the mode has sigma near 0 and passes through them "
            "all. For a fit that the prior shrinks, give sigma: Prior(coef=..., sigma=1.0)."
        )
    layout, auxiliary_root = model.layout, None
    if (root := found["root"]) is not None:
        if loss is None:
            auxiliary_root = root[layout.size :] * np.array(found["slopes"])[:, None]
            # A simpler family, which is this one's limit, lacks the last of them.
            lacking = len(found["auxiliaries"]) - len(auxiliary_root)
            auxiliary_root = np.vstack([auxiliary_root, np.zeros((lacking, root.shape[1]))])
        root = root[layout.places[layout.estimated]]
    if no_errors is None and (root is None or not found["is_near"]):
        no_errors = "the cost is flat in some direction." if found["is_near"] else NOT_AT_MINIMUM
    # A loss is no likelihood, so only the sandwich describes its errors.
    kind, robust = options.robust or (None if loss is None else "HC1"), None
    origin = found["origin"]
    if data.rows is not None and (level := quantile_of(loss)) and no_errors is None:

        def line_at(nearby: Quantile) -> Array:
            reached = _minimum(replace(options, loss=nearby), model, prior, data)
            return np.asarray(reached["coefficients"])

        line, wanted = found["coefficients"], (options.robust, options.dependence)
        errors = quantile_errors(model, data.rows, level, line, line_at, *wanted)
        no_errors = TIED if errors is None else None
        origin, root, robust = errors or (origin, None, None)
    elif data.rows is not None and kind is not None and no_errors is None:
        robust = with_dependence(
            options.dependence, data.rows, kind, partial(_robust_errors, model, found)
        )
    names = model.family.auxiliary_names[: len(found["auxiliaries"])]
    return OptimizedFit(
        model,
        _search(options, model, found),
        no_errors,
        robust,
        _coefficients=found["coefficients"][layout.places],
        _origin=origin,
        _covariance_root=root,
        auxiliaries=FrozenMapping(dict(zip(names, found["auxiliaries"], strict=True))),
        _held=tuple(name for name, held in zip(names, found["held"], strict=True) if held),
        _prior=prior,
        _loss=loss,
        _log_likelihood=found["log_likelihood"],
        _saturated=found["saturated"],
        _limits=limits,
        _quasi=quasi,
        _sample_size=size,
        _auxiliary_root=auxiliary_root,
    )


def _robust_errors(
    model: Model, found: dict[str, Any], rows: RowSet, kind: str, lags: int
) -> Sandwich:
    linear, others = np.split(found["root"], [1 + model.schema.width])
    # The core's derivatives are by the linear predictor in its own unit.
    root = linear[1 - model.intercept :] / found["unit"]
    whitening = Whitening(Coordinates(model.intercept, found["origin"]), root, model.execution)
    sums, estimate = model.statistics.sums, (found["point"], others)
    robust = sandwich(whitening, sums, estimate, found["error_length"], rows, kind, lags)
    if model.layout.is_simple:
        return robust
    columns = [j - model.intercept for j in robust.unknown if j >= model.intercept]
    return replace(robust, unknown=tuple(model.layout.positions(columns)))


def sample_size(options: FitOptions, data: Summarised) -> float:
    """How many rows the likelihood counts. Whole-number weights repeat theirs."""
    statistics, rows = data.statistics, data.rows
    if options.family.has_precisions or rows is None or not rows.schema.weighted:
        return statistics.n_rows
    if not rows.reduce(attrgetter("has_whole_weights"), and_):
        return statistics.n_rows
    size = round(statistics.sums.weight)
    if options.robust is not None and size != statistics.n_rows:
        raise InputError(
            "Beside cov or cluster, whole-number weights are ambiguous, and the two readings give "
            "different errors. If a weight counts equal rows, pass them as frequencies= instead. "
            "If they are sampling weights or exposures, pass the weights divided by their mean, "
            "leaving out any zeros."
        )
    return size


def is_quasi(options: FitOptions, data: Summarised) -> bool:
    """Whether a fit's response is not counts, so that it has no likelihood."""
    allowed = options.robust is not None or options.prior is not None
    if options.family.quasi_title is None or data.rows is None or not allowed:
        return False
    return bool(data.rows.reduce(_has_fractions, or_))


def _has_fractions(rows: Rows) -> bool:
    y, mask = rows.y, rows.mask
    return any(np.any((np.floor(y[part]) < y[part]) & mask[part]) for part in chunks(len(y), 1))
