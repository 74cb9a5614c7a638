"""Simulates data from a prior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.groups import as_unseen
from credibly.data.new_rows import read_predictor_rows
from credibly.data.statistics import summarise
from credibly.distributions.base import check_draw_count
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.formula.basis import Basis
from credibly.model.family import family_named
from credibly.model.mixed import check_family, check_levels
from credibly.model.model import Model
from credibly.model.prior import Prior
from credibly.numeric import read_only
from credibly.options import fixed_seed, flag, whole_number
from credibly.prediction.draws import copied
from credibly.priors.defaults import completed, scaled_fields
from credibly.priors.given import check_prior, for_terms, refuse_beside_groups
from credibly.priors.simulation import prior_draws, with_group_draws
from credibly.results.prior_predictive import PriorPredictive
from credibly.tables.table import is_dask
from credibly.types import By, Column, TableLike


def prior_predictive(
    X: TableLike | str,
    data: TableLike | None = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    prior: Prior | NormalInverseGamma | None = None,
    intercept: bool = True,
    weights: Column | None = None,
    offset: Column | None = None,
    exposure: Column | None = None,
    trials: Column | None = None,
    classes: Sequence[Any] | None = None,
    vary: Mapping[str, str] | None = None,
    basis: Basis | Mapping[str, Basis] | None = None,
    groups: By | None = None,
    draws: int = 1000,
    seed: int | None = None,
) -> PriorPredictive:
    """Simulate responses for the rows of `X` from the prior alone, to see what it expects.

    Parameters
    ----------
    X : array, data frame or formula
        The predictors. A formula may start at its "~".
    data : data frame, optional
        The frame of a formula.
    family, link
        As in `fit`.
    prior : Prior or NormalInverseGamma, optional
        The default priors of Gaussian and Student-t models scale with the response, so those
        families need all of `intercept`, `coef` and `sigma`, and `group_sd` for any groups.
    intercept, weights, offset, exposure, trials, vary, basis, groups
        As in `fit`.
    classes : list, optional
        The labels of a categorical or an ordinal response, in order.
    draws : int
        How many data sets to simulate.
    seed : int, optional
        Makes the simulation repeatable.

    Returns
    -------
    PriorPredictive
        The distribution of each row's response, with the simulated data sets.

    Examples
    --------
    >>> import credibly as cr
    >>> prior = cr.Prior(intercept=cr.Normal(0, 1), coef=cr.Normal(0, 0.5))
    >>> cr.prior_predictive([0, 1, 2], family="poisson", prior=prior, seed=0).draws.shape
    (1000, 3)
    """
    chosen, vary = family_named(family, link).extended(vary, None)
    intercept = flag("intercept", intercept) or chosen.is_ordinal
    labels = tuple(() if classes is None else classes)
    if bool(chosen.class_count) != (1 < len(set(labels)) == len(labels) <= _core.MAX_CLASSES):
        raise InputError(
            "classes= lists two or more labels. The categorical and ordinal families need it, and "
            "no others take it."
        )
    chosen = chosen.with_classes(labels)
    chosen.need_precisions(weights)
    chosen.need_log_link(exposure)
    if data is not None and not isinstance(X, str):
        raise InputError("A prior needs no response. Pass X alone, or a formula and its frame.")
    if is_dask(X, data, weights, offset, exposure, trials, groups):
        raise InputError("prior_predictive needs rows in memory. Compute a sample of them.")
    side = {"weights": weights, "offset": offset, "exposure": exposure, "groups": groups}
    side |= chosen.support.trial_argument(trials)
    rows, intercept = read_predictor_rows(X, data, basis, intercept, vary, **side)
    rows = replace(rows, schema=replace(rows.schema, classes=labels or None))
    names, count, seed = rows.schema.names, whole_number("draws", draws), fixed_seed(seed)
    check_draw_count(count * (len(names) + 3))
    prior, summarised = check_prior(prior, chosen), summarise(rows, intercept, Execution())
    model = Model(chosen, intercept, summarised.statistics)
    if rows.grouped:
        refuse_beside_groups(prior)
        check_family(chosen)
        check_levels(model, tuple(one.levels for one in rows.grouped))
    if isinstance(prior, Prior):
        prior = for_terms(prior, rows.schema)
        given = [*prior.for_columns(names, intercept), prior.intercept or not intercept]
        given += [sd for one in prior.for_groups(rows.schema) for sd in one.sds]
        if chosen.is_additive and not ((prior.sigma or "sigma" in vary) and all(given)):
            raise InputError(
                "The default priors scale with the spread of y, and there is no y yet. Give them "
                f"all: prior=Prior({scaled_fields(model)}), or a posterior's .prior."
            )
        prior = completed(prior, model, summarised, has_response=False)
    drawn = prior_draws(model, prior, count, seed)
    layout, names = model.layout, () if chosen.is_ordinal else chosen.auxiliary_names
    unknown = [one for one in names if not isinstance(getattr(prior, one, None), float)]
    linear = layout.moved(drawn.coefficients.T[layout.places], -drawn.origin)
    named = layout.reported(linear, np.reshape([*drawn.auxiliaries.values()], (-1, count)))
    others = [drawn.auxiliaries[name] for name in unknown]
    if rows.grouped:
        drawn, variables = with_group_draws(drawn, model, prior, seed)
        unknown, others = [*unknown, *variables], [*others, *variables.values()]
        rows = replace(rows, grouped=as_unseen(copied(rows.as_new(slice(None))).grouped))
    table = read_only(np.vstack([named, *others]).T)
    return PriorPredictive(prior, (*model.names, *unknown), table, drawn, rows, seed)
