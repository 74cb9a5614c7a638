"""Priors that the data set: the defaults, which follow rstanarm's, and the most probable one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.positive import Exponential, InverseGamma
from credibly.distributions.prior import DEFAULT_DF, Prior
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Normal
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.gaussian.evidence import most_probable
from credibly.gaussian.statistics import SufficientStatistics, Summarised
from credibly.inputs.options import choice
from credibly.inputs.schema import Schema

WIDTH = 2.5
# Of a basis function's standard deviation, as a share of the largest from the same predictor.
LEAST_SPREAD = 0.25
# The reciprocal of the dispersion is Exponential(1).
DEFAULT_DISPERSION = InverseGamma(1.0, 1.0)


def check_prior(prior: object, family: Family) -> Prior | NormalInverseGamma:
    if isinstance(prior, NormalInverseGamma) and "sigma" not in family.auxiliaries:
        raise InputError(
            f"NormalInverseGamma describes a sigma, and the {family.name} family has none."
        )
    if not isinstance(prior, Prior | NormalInverseGamma | None):
        raise InputError(
            f"prior must be a Prior or a NormalInverseGamma, not {prior!r}. "
            "A distribution goes inside one, as in Prior(coef=Normal(0, 1))."
        )
    return prior or Prior()


def for_terms(prior: Prior, schema: Schema) -> Prior:
    """A prior that names a term applies to each of its columns: its levels, or its functions."""
    expansion, given = schema.expansion, prior.coef
    if expansion is None or not isinstance(given, Mapping):
        return prior
    pairs = zip(expansion.names, expansion.sources, strict=True)
    shared = {column: given[term.name] for column, term in pairs if term.name in given}
    terms = {term.name for term in expansion.terms} - set(expansion.names)
    return replace(
        prior, coef=shared | {name: one for name, one in given.items() if name not in terms}
    )


def asks_for_evidence(prior: object, family: Family) -> bool:
    if not isinstance(prior, str):
        return False
    choice("A prior given as text", prior, ["evidence"])
    if family.name != "gaussian":
        raise InputError(
            'prior="evidence" is for the Gaussian family. For others, compare() some priors.'
        )
    return True


def by_evidence(data: Summarised, family: Family, intercept: bool, execution: Execution) -> Prior:
    return most_probable(
        data, completed(Prior(), data.statistics, family, intercept), intercept, execution
    )


def completed(
    prior: Prior, statistics: SufficientStatistics, family: Family, intercept: bool
) -> Prior:
    """`prior` with a distribution for each parameter that it leaves unset."""
    given = prior.for_columns(statistics.names, intercept)
    prior.for_auxiliaries(family.auxiliaries)
    *means, response_mean = statistics.means.tolist()
    *sds, response_sd = statistics.sds.tolist()
    *constant, constant_response = statistics._constant
    if (expansion := statistics._schema.expansion) is not None:
        # A function that the data hardly reach must not get a prior of boundless width.
        floors, first = list[float](), 0
        for term in expansion.terms:
            largest = max(sds[first : (first := first + term.size)], default=0.0)
            floors += [LEAST_SPREAD * largest * term.from_basis] * term.size
        constant = [
            flat and sd >= floor for flat, sd, floor in zip(constant, sds, floors, strict=True)
        ]
        sds = np.maximum(sds, floors).tolist()
    default_intercept = intercept and prior.intercept is None
    if family.link != IDENTITY:
        response_mean, response_sd = 0.0, 1.0
    elif constant_response and (default_intercept or prior.sigma is None or not all(given)):
        cause = "there is only one row" if statistics.n_rows == 1 else "y is constant"
        raise InputError(
            f"The default priors scale with the spread of y, but {cause}. "
            "Give them all: prior=Prior(intercept=..., coef=..., sigma=...)."
        )
    # A constant column has no spread to scale by. Flat, it is left out until it varies.
    coef = [
        one or (Flat() if no_spread else Normal(0.0, WIDTH * response_sd / sd))
        for one, sd, no_spread in zip(given, sds, constant, strict=True)
    ]
    # A Gaussian sigma is the noise at weight one, so its scale follows the weights' units.
    noise = response_sd * (statistics._mean_weight**0.5 if family.name == "gaussian" else 1.0)
    defaults = {"df": DEFAULT_DF, "dispersion": DEFAULT_DISPERSION}
    auxiliaries: dict[str, Any] = {
        name: getattr(prior, name) or defaults.get(name) or Exponential(1 / noise)
        for name in family.auxiliaries
    }
    names = statistics._schema.columns

    def by_name(values: list[Any]) -> Any:
        return values if names is None else dict(zip(names, values, strict=True))

    return Prior(
        intercept=Normal(response_mean, WIDTH * response_sd)
        if default_intercept
        else prior.intercept,
        intercept_at=by_name(means) if default_intercept else prior.intercept_at,
        coef=prior.coef if isinstance(prior.coef, Dirichlet) else by_name(coef),
        **auxiliaries,
    )
