"""Fits with a fixed effect for each level of some factors."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.api.estimators import NOT_AT_MINIMUM, is_quasi, sample_size
from credibly.api.fit_options import FitOptions
from credibly.data.arguments import Draft, training_frame
from credibly.data.factors import columns_of, learn_levels, listed_factors, read_factors
from credibly.data.read import Parsed, ReadOptions, parse_arguments
from credibly.data.rows import DROP_ADVICE
from credibly.data.statistics import SufficientStatistics
from credibly.errors import InputError, warn
from credibly.execution import ReadingWith
from credibly.model.absorbed import AbsorbedFactor, Absorption, answered, for_core, need_inverse
from credibly.model.dependence import clusterings, combined
from credibly.model.design import Aliasing
from credibly.model.model import OVERFLOW, Model
from credibly.model.sandwich import Sandwich
from credibly.numeric import norm, reserve
from credibly.results.absorbed import AbsorbedLeastSquares, AbsorbedLikelihood
from credibly.results.fit import Fit, Search
from credibly.results.least_squares import LeastSquares
from credibly.tables.faults import first_true
from credibly.tables.kinds import MAX_LEVELS
from credibly.tables.table import Table, as_frame, is_dask

# Of levels by columns: the projections, and the sums of two parts of the rows.
HELD_TABLES = 3


def absorbed_fit(
    options: FitOptions, X: Any, y: Any, absorb: Any, side: dict[str, Any], how: ReadOptions
) -> Fit:
    """The effects stand in for an intercept, whether or not one was asked for."""
    _refuse_options(options, X, y, absorb, side)
    how, execution = how._replace(intercept=True), how.execution
    with ReadingWith(execution):
        parsed, tables = _parse(options, X, y, absorb, side, how)
    model, data = Model.read(parsed, None, side, options.family, how)
    rows: Any = data.rows
    levels, codes = zip(*(learn_levels(one, rows) for one in tables.values()), strict=True)
    names = list(tables)
    # Their labels and codes would otherwise stay in memory through the fit.
    tables.clear()
    sized = list(map(for_core, codes, levels))
    if options.robust in ("HC2", "HC3"):
        need_inverse(sized, options.robust, ' Use cov="HC1".')
    total, width = sum(map(len, levels)), model.schema.width
    reserve(HELD_TABLES * total * width, "Absorbing {:,} levels from {:,} columns", total, width)
    problem = rows, sized, model.family, model.statistics.sums, execution
    clusters = [
        None if own.cluster is None else for_core(own.cluster, own.groups.labels)
        for own in clusterings(options.dependence, rows)
    ]
    with answered(model):
        found = _core.absorbed_fit(problem, options.robust, clusters)
    sandwiches = [
        Sandwich(root, options.robust or "", groups, tuple(unknown))
        for root, groups, unknown in found["sandwiches"]
    ]
    coef, root, aliased = found["coef"], found["root"], tuple(found["aliased"])
    if not (np.isfinite(coef).all() and np.isfinite(root).all()):
        raise InputError(OVERFLOW)

    set_aside = found["singletons"] | found["separated"]
    if set_aside.any():
        # Booleans serve as weights, in an eighth of the memory.
        weights = ~set_aside if rows.weights is None else np.where(set_aside, 0.0, rows.weights)
        data = model.summarise(replace(rows, weights=weights))
    model, aliasing = replace(model, intercept=False, statistics=data.statistics), None
    if aliased:
        own = model.statistics
        aliasing = Aliasing(aliased, coef[1 : 1 + len(aliased)], own.means[:-1], own.sds[:-1])
        aliasing.announce(model.schema.names)
    model = replace(model, aliasing=aliasing)
    factors = tuple(map(AbsorbedFactor, names, levels, found["effects"]))
    counts = rows.number_of(found["singletons"]), rows.number_of(found["separated"])
    rank, is_exact = found["rank"]
    absorption = Absorption(factors, coef, rank, is_exact, *counts, codes, set_aside)

    search = Search(found["status"], found["history"], None, False)
    no_errors = None if search.failure is None else NOT_AT_MINIMUM
    sandwich = combined(sandwiches) if sandwiches else None
    shared, residual_norm = (model, search, no_errors, sandwich), found["residual_norm"]
    if model.family.has_statistics:
        errors = np.r_[np.nan, norm(root)]
        errors[[1 + column for column in aliased]] = np.nan
        if model.statistics.n_rows == model.rank + absorption.rank:
            warn("With as many parameters as rows the fit is exact, and its errors are NaN.")
            residual_norm = 0.0
        parts = absorption.coefficients(), root, errors, found["whitened"]
        solution = LeastSquares(*parts, residual_norm, residual_norm)
        return AbsorbedLeastSquares(*shared, solution, absorption)
    likelihood = None if is_quasi(options, data) else found["log_likelihood"]
    totals = likelihood, residual_norm**2, sample_size(options, data)
    return AbsorbedLikelihood(*shared, root, *totals, absorption)


def _refuse_options(options: FitOptions, X: Any, y: Any, absorb: Any, side: dict[str, Any]) -> None:
    family, factors = options.family, absorb if isinstance(absorb, list | tuple) else [absorb]
    refused = {
        "a prior": options.prior is not None,
        "a loss": options.loss is not None,
        "a solver": options.solver is not None,
        "vary or censored": family.varying or family.censored,
        f"the {family.name} family": family.class_count
        or (family.auxiliaries and not family.has_statistics),
        "SufficientStatistics": isinstance(X, SufficientStatistics),
        "Dask collections": is_dask(X, y, *factors[:64], *side.values()),
    }
    for name, is_given in refused.items():
        if is_given:
            raise InputError(
                f"absorb does not work with {name}. Up to {MAX_LEVELS:,} levels can have a column "
                'each instead, as in "y ~ x + C(firm)". For more, absorb them in a plain fit of '
                'rows in memory. With cov="HC1", the Poisson family suits any count or amount.'
            )


def _parse(
    options: FitOptions, X: Any, y: Any, absorb: Any, side: dict[str, Any], how: ReadOptions
) -> tuple[Parsed, dict[str, Table]]:
    """The arguments and the factors, with any rows that lack a label dropped."""
    if isinstance(X, Draft):
        frame = as_frame(X.x, "data")
    else:
        frame = as_frame(y, "data") if isinstance(X, str) else training_frame(X, "X")
    if not (factors := listed_factors(absorb, frame)):
        raise InputError("absorb lists no factor. For a fit without one, pass absorb=None.")
    if frame is not None and not isinstance(X, Draft):
        rest = copy(frame)
        rest.names = frame.names_but(k for one in factors for k in columns_of(one, frame))
        X, y = (X, rest) if isinstance(X, str) else (rest, y)
    has_classes = options.family.support.has_labels(side["trials"])
    _, part, draft = parse_arguments(X, y, side, has_classes, how)
    tables = read_factors(factors, frame, part.rows.y)
    for name, table in tables.items():
        if table.values.min(initial=0) >= 0:
            continue
        rows, absent = part.rows, table.values < 0
        if how.missing == "drop":
            dropped = absent if rows.dropped is None else absent | rows.dropped
            part = replace(part, rows=replace(rows.leaving_out(absent), dropped=dropped))
        elif (row := first_true(absent & part.mask)) is not None:
            raise InputError(f"absorb {name!r}, row {row} is missing. Fill it in{DROP_ADVICE}.")
    return Parsed(part, part, draft), tables
