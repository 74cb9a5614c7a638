"""Fits with group effects."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.api.estimators import NOT_AT_MINIMUM, optimized, sample_size
from credibly.api.fit_options import FitOptions
from credibly.data.group_statistics import GroupStatistics
from credibly.data.groups import for_core
from credibly.data.statistics import Summarised
from credibly.errors import InputError
from credibly.model.mixed import answered, check_family, check_levels, design, refuse_partitions
from credibly.model.model import Model
from credibly.model.prior import FrozenMapping
from credibly.results.fit import Search
from credibly.results.mixed import MixedFit

METHODS = "auto", "reml", "ml", "laplace"


def refuse_options(options: FitOptions, method: str, on_dask: bool, **others: Any) -> None:
    """Of those that do not go with group effects."""
    given = {"prior": options.prior, "loss": options.loss, "solver": options.solver} | others
    for name, value in given.items():
        if value is not None:
            other = "use cr.posterior" if name == "prior" else "fit without the groups"
            raise InputError(f"{name} does not go with group effects. Leave it out, or {other}.")
    if options.family.has_statistics:
        return
    check_family(options.family)
    if method == "reml":
        raise InputError('method="reml" is only for the Gaussian family. Use method="auto".')
    if on_dask:
        raise refuse_partitions(options.family)


def mixed_fit(options: FitOptions, model: Model, data: Summarised, method: str) -> MixedFit:
    size, limits = sample_size(options, data), None
    if (groups := data.statistics.groups) is not None:
        check_levels(model, groups.levels)
        model = model.under(None, data)
        problem = design(model), groups.sums, method in ("auto", "reml")
        with answered(model):
            found = _core.linear_mixed_fit(problem)
    else:
        model, limits, found = _generalised(options, model, data, method)
    count = model.statistics.n_rows
    search = Search(found["status"], found["history"] / count, None, False)
    fixed, variances, noise = found["variances"]
    return MixedFit(
        model,
        search,
        None if search.status in ("converged", "inexact") else NOT_AT_MINIMUM,
        np.column_stack([found["coef"], np.zeros(len(found["coef"]))]),
        found["origin"],
        found["root"],
        FrozenMapping(dict(zip(model.family.auxiliary_names, found["auxiliaries"], strict=True))),
        found["log_likelihood"],
        limits,
        size,
        found["method"],
        found["nodes"],
        found["laplace_error"],
        tuple(found["factors"]),
        tuple(found["effects"]),
        tuple(found["effect_sds"]),
        (fixed, tuple(variances), noise),
        _auxiliary_root=None if groups else found["auxiliary_root"],
    )


def _generalised(options: FitOptions, model: Model, data: Summarised, method: str) -> Any:
    """It starts from the fit without groups, which also sets aside any levels that separate."""
    rows: Any = data.rows
    levels = tuple(one.levels for one in rows.grouped)
    check_levels(model, levels)
    start: Any = optimized(options, model, data)
    if start.model.statistics is not model.statistics:
        rows = start.model.rows("The fit")
    model = start.model
    method = "laplace" if method == "laplace" else "auto"
    problem = design(model), rows, for_core(rows), model.family, method
    coef = start.predictor.coefficients[:, 0].copy()
    with answered(model):
        found = _core.mixed_fit(problem, coef, [*start.auxiliaries.values()])
    statistics = replace(model.statistics, groups=GroupStatistics(levels, found["sums"]))
    return replace(model, statistics=statistics), start.predictor.limits, found
