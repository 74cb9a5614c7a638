"""The default priors, which follow rstanarm's and scale with the data."""

from typing import Any

from credibly.distributions.positive import Exponential, InverseGamma
from credibly.distributions.prior import DEFAULT_DF, Prior
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Normal
from credibly.errors import InputError
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.gaussian.statistics import SufficientStatistics

WIDTH = 2.5
# The reciprocal of the dispersion is Exponential(1).
DEFAULT_DISPERSION = InverseGamma(1.0, 1.0)


def completed(
    prior: Prior, statistics: SufficientStatistics, family: Family, intercept: bool
) -> Prior:
    """`prior` with a distribution for each parameter that it leaves unset."""
    given = prior.for_columns(statistics.names, intercept)
    prior.for_auxiliaries(family.auxiliaries)
    *means, response_mean = statistics.means.tolist()
    *sds, response_sd = statistics.sds.tolist()
    *constant, constant_response = statistics._constant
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
