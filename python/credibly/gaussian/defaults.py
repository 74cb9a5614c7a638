"""The default priors, which follow rstanarm's and scale with the data."""

from typing import Any

import numpy as np

from credibly.distributions.positive import Exponential
from credibly.distributions.prior import Prior
from credibly.distributions.real import Flat, Normal
from credibly.errors import InputError
from credibly.gaussian.statistics import SufficientStatistics
from credibly.numeric import EPSILON

WIDTH = 2.5


def is_constant(statistics: SufficientStatistics) -> list[bool]:
    """For each predictor and then the response, whether it varies by rounding at most."""
    return list((statistics.sds <= 2 * EPSILON * np.abs(statistics.means)).tolist())


def completed(prior: Prior, statistics: SufficientStatistics, intercept: bool) -> Prior:
    """`prior` with a distribution for each parameter that it leaves unset."""
    given = prior.for_columns(statistics.names, intercept)
    prior.for_auxiliaries(["sigma"])
    *means, response_mean = statistics.means.tolist()
    *sds, response_sd = statistics.sds.tolist()
    *constant, constant_response = is_constant(statistics)
    default_intercept = intercept and prior.intercept is None
    if constant_response and (default_intercept or prior.sigma is None or not all(given)):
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
    # Sigma is the noise at weight one, so its scale follows the weights' units.
    mean_weight = statistics._mean_weight
    names = statistics._schema.columns

    def by_name(values: list[Any]) -> Any:
        return values if names is None else dict(zip(names, values, strict=True))

    return Prior(
        intercept=Normal(response_mean, WIDTH * response_sd)
        if default_intercept
        else prior.intercept,
        intercept_at=by_name(means) if default_intercept else prior.intercept_at,
        coef=by_name(coef),
        sigma=prior.sigma or Exponential(1 / (response_sd * mean_weight**0.5)),
    )
