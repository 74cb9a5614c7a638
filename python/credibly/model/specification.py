"""A model and its priors as the core takes them, and the words for what the core refuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import RowSet
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Normal
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, Prior, ScalarPrior, default_prior
from credibly.model.refusals import explained
from credibly.numeric import Array


def each_prior(model: Model, prior: AnyPrior, briefly: bool = False) -> list[ScalarPrior]:
    """For each intercept, coefficient and auxiliary. What is left out is known to be 0.

    Listed `briefly`, as the core takes them, a prior that is on all the coefficients comes once.
    So do those that several classes share.
    """
    family, layout = model.family, model.layout
    if isinstance(prior, NormalInverseGamma):
        # It describes all but the auxiliaries that are no scale.
        others = [one for one in family.auxiliaries if not one.is_scale]
        prior = Prior(**{one.name: default_prior(one) for one in others})
    if briefly and not model.aliased and not model.schema.varied:
        coef: list[ScalarPrior] = [*prior.briefly(model.schema, model.intercept)]
    else:
        coef = [*prior.for_columns(model.schema.names, model.intercept)]
    for column in model.aliased:
        coef[column] = 0.0
    linear = [prior.intercept if model.intercept else 0.0, *coef]
    return [*linear * (1 if briefly else layout.copies), *prior.for_auxiliaries(family)]


def as_in_core(model: Model, priors: list[ScalarPrior]) -> list[ScalarPrior]:
    """Each linear predictor has all the columns there, and the others' are known to be 0."""
    if not model.schema.varied:
        return priors
    layout = model.layout
    own = dict(zip(layout.places.tolist(), priors, strict=False))
    return [own.get(j, 0.0) for j in range(layout.size)] + priors[len(own) :]


class Specification:
    """The core reads these attributes."""

    def __init__(self, model: Model, prior: AnyPrior) -> None:
        schema, absent = model.schema, 1 - model.intercept
        self.family, self.intercept = model.family, model.intercept
        self.has_weights, self.has_offset = schema.weighted, schema.has_offset
        self.has_trials = schema.has_trials
        priors = each_prior(model, prior, briefly=True)
        self.priors = as_in_core(model, priors)
        self.origin: Array | None = np.zeros(schema.width)
        self.simplex, self.conjugate, self.penalty = False, None, None
        self.exchangeable = model.layout.copies > 1 and Normal in map(type, priors)
        self.thresholds = getattr(prior, "thresholds", None)
        if isinstance(prior, NormalInverseGamma):
            model.check_width()
            mean, factor = prior.mean_and_factor(model.intercept + schema.width)
            mean, factor = np.pad(mean, (absent, 0)), np.pad(factor.T, [(0, 0), (absent, 0)])
            self.conjugate = mean, factor, prior.shape, prior.scale
            return
        is_flat = model.intercept and isinstance(prior.intercept or self.thresholds, Flat | None)
        self.origin = None if is_flat and not schema.varied else prior.origin_in(schema)
        for _, intercept, columns in model.layout.parts if schema.varied else ():
            if self.origin is not None and isinstance(priors[intercept], Flat | None):
                self.origin[columns] = model.statistics.means[columns]
        self.simplex = isinstance(prior.coef, Dirichlet)
        if (self.simplex or prior.penalty) and model.layout.size > 1 + schema.width:
            raise InputError(
                "A Dirichlet prior or a penalty needs a model of one linear predictor."
            )
        if prior.penalty is not None:
            matrix, locs, _ = prior.penalised(schema.names, model.intercept)
            self.penalty = locs, matrix


class Regression:
    """The core's model. It keeps what it has worked out, but is given the rows for each call."""

    def __init__(self, model: Model, prior: AnyPrior) -> None:
        self.core = _core.Model(Specification(model, prior), model.statistics.sums)
        self._model, self._prior = model.without_rows(), prior

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression, (self._model, self._prior)

    @contextmanager
    def on(self, rows: RowSet | None) -> Iterator[tuple[RowSet | None, Execution]]:
        """The first two arguments of the core's methods, whose refusals it puts into words."""
        try:
            yield rows, self._model.execution.timed()
        except _core.Refused as refusal:
            raise explained(refusal, self._model, self._prior) from None
