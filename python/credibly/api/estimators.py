"""Finds the estimate that `fit` was asked for, and judges which of its errors are valid."""

from dataclasses import dataclass, replace
from operator import and_, attrgetter, or_
from typing import Any

import numpy as np

from credibly.conjugate.model import check_rows_for
from credibly.data.rows import Rows, RowSet
from credibly.data.statistics import Summarised, regress
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat
from credibly.errors import InputError, silenced, warn
from credibly.execution import Execution
from credibly.model.descent import GradientDescent, scheduled
from credibly.model.design import Aliasing, Coordinates
from credibly.model.family import Family
from credibly.model.limits import set_aside, with_finite_baselines
from credibly.model.losses import SQUARES, Loss, why_no_errors
from credibly.model.model import Model
from credibly.model.prior import FrozenMapping, Prior
from credibly.model.sandwich import Sandwich, Whitening, sandwich
from credibly.model.specification import Regression, packed
from credibly.results.fit import Fit, Search
from credibly.results.least_squares import LeastSquares, LeastSquaresFit
from credibly.results.optimized import OptimizedFit

NOT_AT_MINIMUM = "the estimate has not reached the minimum that they would describe."
PENALISED = "a prior biases the estimate. For intervals, use posterior()."


@dataclass(frozen=True)
class Request:
    family: Family
    intercept: bool
    prior: Prior | None
    loss: Loss | None
    solver: GradientDescent | None
    robust: str | None
    execution: Execution

    def __post_init__(self) -> None:
        if self.solver is not None and not isinstance(self.solver, GradientDescent):
            raise InputError(f"solver must be a GradientDescent(...) or None, not {self.solver!r}.")
        if self.prior is not None and not isinstance(self.prior, Prior):
            raise InputError(
                f"fit takes a Prior, as in Prior(coef=Normal(0, 1)), not {self.prior!r}. "
                "For the mode under a NormalInverseGamma, use posterior(...).map."
            )
        if self.prior is not None and isinstance(self.prior.coef, Dirichlet):
            raise InputError("For the mode under a Dirichlet prior, use posterior(...).map.")
        if self.prior is not None and self.prior.penalty and self.solver is not None:
            raise InputError("A prior with a penalty needs the default solver.")
        if self.loss is None:
            return
        if not self.family.has_statistics or self.prior is not None:
            raise InputError(
                "A loss takes the place of a likelihood, so it goes with no family or prior."
            )
        if self.solver is not None and self.loss == 1:
            raise InputError('The absolute loss has no gradient at its minimum. Use loss="huber".')

    @property
    def is_least_squares(self) -> bool:
        return self.needs_only_statistics and self.prior is None

    @property
    def needs_only_statistics(self) -> bool:
        return self.family.has_statistics and self.loss is None

    def check_for_partitions(self) -> None:
        if self.solver and not (self.needs_only_statistics and self.solver.batch_size is None):
            raise InputError(
                "With Dask, gradient descent would take a pass over the partitions for each of "
                "its many steps. Use the default solver."
            )
        if isinstance(self.loss, float) and self.loss > SQUARES:
            raise InputError("A loss of a power above 2 does not work with Dask.")

    def remedy(self, result: Fit) -> str:
        ending = "The last estimate is the error's .result, which check=False returns."
        if self.solver is None:
            return f"The data may say too little about some parameter: try a proper prior. {ending}"
        if self.solver.learning_rate is None:
            return f"Raise max_epochs or tol, or use the default solver. {ending}"
        if (
            result.history[-1] > result.history.min()
            or len(result.history) <= self.solver.max_epochs
        ):
            return f"The learning rate is too large: lower it, or leave it unset. {ending}"
        return f"Raise learning_rate or max_epochs, or leave the rate unset. {ending}"


def _model(request: Request, data: Summarised) -> tuple[Model, Prior]:
    """Without the flat columns that repeat, and with a prior that is flat where it was unset."""
    statistics, intercept, prior = data.statistics, request.intercept, request.prior or Prior()
    prior.for_auxiliaries(request.family.auxiliary_names)
    coef = [one or Flat() for one in prior.for_columns(statistics.names, intercept)]
    prior = replace(prior, intercept=(prior.intercept or Flat()) if intercept else None, coef=coef)
    for one in (prior.intercept, *coef) if request.prior else ():
        if packed(one).is_unbounded:
            raise InputError(f"{one!r} is unbounded at its edge, so the mode ignores the data.")
    check_rows_for(prior, statistics, intercept)
    return Model.of(data, request.family, intercept, request.execution).under(prior, data), prior


def _minimum(
    request: Request,
    model: Model,
    prior: Prior,
    data: Summarised,
    loss: Loss | None,
    tentative: bool = False,
) -> Any:
    """The core's report, by name. If `tentative`, None for one that may be infinite."""
    rows = data.rows if isinstance(data.rows, Rows) or not request.needs_only_statistics else None
    schedule = None if request.solver is None else scheduled(request.solver, model, rows)
    regression = Regression(model, prior)
    with regression.on(rows) as given:
        return regression.core.fit(*given, loss, schedule, tentative)


def _search(request: Request, found: dict[str, Any]) -> Search:
    path = found["path"][:, 1 - request.intercept :].copy() if len(found["path"]) else None
    return Search(found["status"], found["history"], path, request.solver is not None)


def least_squares(request: Request, data: Summarised) -> Fit:
    statistics, rows, intercept = data.statistics, data.rows, request.intercept
    found = regress(data, intercept, request.execution)
    line, residual_norm, search, no_errors = found.line, found.residual_norm, None, None
    if request.solver is None:
        aliasing = Aliasing.of(statistics, found, list(range(statistics.schema.width)), intercept)
        if aliasing is not None:
            aliasing.announce(statistics.names)
        model = Model(request.family, intercept, statistics, aliasing, data.kept, request.execution)
    else:
        model, prior = _model(request, data)
        reached = _minimum(request, model, prior, data, SQUARES)
        line, search = reached["coefficients"], _search(request, reached)
        residual_norm = max(statistics.sums.residual_norm(line), residual_norm)
        no_errors = None if reached["is_near"] else NOT_AT_MINIMUM
    solution = LeastSquares(
        line, found.root, found.unit_errors, found.effects, residual_norm, found.residual_norm
    )
    result = LeastSquaresFit(model, search, no_errors, None, solution)
    if rows is not None and request.robust is not None and no_errors is None:
        return result.with_robust_errors(rows, request.robust)
    if not result.df_residual:
        warn("With as many parameters as rows the fit is exact, and its standard errors are NaN.")
    return result


def optimized(request: Request, data: Summarised) -> Fit:
    loss, (model, prior) = request.loss, _model(request, data)
    no_errors = (
        PENALISED if prior.restrains else None if loss is None else why_no_errors(loss, model)
    )
    if no_errors is not None and request.robust is not None:
        raise InputError(
            f"cov and cluster cannot apply. This fit has no standard errors: {no_errors}"
        )
    size, quasi, limits = _sample_size(request, data), _is_quasi(request, data), None
    may_set_aside = model.schema.expansion is not None and not prior.restrains
    if (found := _minimum(request, model, prior, data, loss, may_set_aside)) is None:
        # The columns of levels that are set aside are aliased, which one warning has to explain.
        with silenced():
            assert data.rows is not None
            data = with_finite_baselines(model, data.rows) or data
            assert data.rows is not None
            data, limits = set_aside(_model(request, data)[0], data.rows) or (data, None)
            model, prior = _model(request, data)
        found = _minimum(request, model, prior, data, loss)
    if limits is not None:
        warn(f"{limits.description} For a finite one, use posterior(), or give fit() a prior.")
    if found["interpolates"]:
        warn(
            "The columns can fit every row, so the mode has sigma near 0 and passes through them "
            "all. For a fit that the prior shrinks, give sigma: Prior(coef=..., sigma=1.0)."
        )
    root = (
        None
        if found["root"] is None
        else found["root"][1 - model.intercept : 1 + model.schema.width]
    )
    if no_errors is None and (root is None or not found["is_near"]):
        no_errors = "the cost is flat in some direction." if found["is_near"] else NOT_AT_MINIMUM
    # A loss is no likelihood, so only the sandwich describes its errors.
    kind, robust = request.robust or (None if loss is None else "HC1"), None
    if data.rows is not None and kind is not None and no_errors is None:
        robust = _robust_errors(model, data.rows, found, kind)
    names = model.family.auxiliary_names[: len(found["auxiliaries"])]
    return OptimizedFit(
        model,
        _search(request, found),
        no_errors,
        robust,
        _coefficients=found["coefficients"],
        _origin=found["origin"],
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
    )


def _robust_errors(model: Model, rows: RowSet, found: dict[str, Any], kind: str) -> Sandwich:
    linear, others = np.split(found["root"], [1 + model.schema.width])
    # The core's derivatives are by the linear predictor in its own unit.
    root = linear[1 - model.intercept :] / found["unit"]
    whitening = Whitening(Coordinates(model.intercept, found["origin"]), root, model.execution)
    sums, estimate = model.statistics.sums, (found["point"], others)
    return sandwich(whitening, rows, sums, estimate, kind, found["error_length"])


def _sample_size(request: Request, data: Summarised) -> float:
    """How many rows the likelihood counts. Whole-number weights repeat theirs."""
    statistics, rows = data.statistics, data.rows
    if request.family.has_precisions or rows is None or not rows.schema.weighted:
        return statistics.n_rows
    if not rows.reduce(attrgetter("has_whole_weights"), and_):
        return statistics.n_rows
    size = round(statistics.sums.weight)
    if request.robust is not None and size != statistics.n_rows:
        raise InputError(
            "Beside cov or cluster, whole-number weights are ambiguous, and the two readings give "
            "different errors. If a weight counts equal rows, pass them as frequencies= instead. "
            "If they are sampling weights or exposures, pass the weights divided by their mean, "
            "leaving out any zeros."
        )
    return size


def _is_quasi(request: Request, data: Summarised) -> bool:
    """Whether a fit's response is not counts, so that it has no likelihood."""
    allowed = request.robust is not None or request.prior is not None
    if request.family.quasi_title is None or data.rows is None or not allowed:
        return False
    return bool(data.rows.reduce(lambda rows: np.any(rows.y[rows.mask] % 1), or_))
