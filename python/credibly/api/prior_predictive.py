"""Simulates data from a prior."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from credibly.data.new_rows import read_predictor_rows
from credibly.data.read import refuse_groups
from credibly.data.statistics import summarise
from credibly.distributions.base import check_draw_count
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.formula.basis import Basis
from credibly.model.design import Coordinates
from credibly.model.family import family_named
from credibly.model.model import Model
from credibly.model.prior import Prior
from credibly.numeric import read_only
from credibly.options import fixed_seed, flag, whole_number
from credibly.priors.defaults import completed
from credibly.priors.given import check_prior, for_terms
from credibly.priors.simulation import prior_draws
from credibly.results.prior_predictive import PriorPredictive
from credibly.tables.table import is_dask
from credibly.types import Column, TableLike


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
    trials: Column | None = None,
    basis: Basis | Mapping[str, Basis] | None = None,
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
        families need all of `intercept`, `coef` and `sigma`.
    intercept, weights, offset, trials, basis
        As in `fit`.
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
    chosen, intercept = family_named(family, link), flag("intercept", intercept)
    chosen.need_precisions(weights)
    refuse_groups(X, "prior_predictive")
    if data is not None and not isinstance(X, str):
        raise InputError("A prior needs no response. Pass X alone, or a formula and its frame.")
    if is_dask(X, data, weights, offset, trials):
        raise InputError("prior_predictive needs rows in memory. Compute a sample of them.")
    side = {"weights": weights, "offset": offset} | chosen.support.trial_argument(trials)
    rows, intercept = read_predictor_rows(X, data, basis, intercept, **side)
    names, count, seed = rows.schema.names, whole_number("draws", draws), fixed_seed(seed)
    check_draw_count(count * (len(names) + 3))
    prior, summarised = check_prior(prior, chosen), summarise(rows, intercept, Execution())
    model = Model(chosen, intercept, summarised.statistics)
    if isinstance(prior, Prior):
        prior = for_terms(prior, rows.schema)
        given = [*prior.for_columns(names, intercept), prior.intercept or not intercept]
        if chosen.is_additive and not (prior.sigma and all(given)):
            raise InputError(
                "The default priors scale with the spread of y, and there is no y yet. Give them "
                "all: prior=Prior(intercept=..., coef=..., sigma=...), or a posterior's .prior."
            )
        prior = completed(prior, model, summarised, has_response=False)
    drawn = prior_draws(model, prior, count, seed)
    unknown = [one for one in drawn.auxiliaries if not isinstance(getattr(prior, one, None), float)]
    named = Coordinates(True, drawn.origin).to_user(drawn.coefficients.T)[1 - intercept :]
    table = read_only(np.vstack([named, *(drawn.auxiliaries[name] for name in unknown)]).T)
    return PriorPredictive(prior, (*model.names, *unknown), table, drawn, rows, seed)
