"""Has the core find the linear model's exact posterior, and words what it refuses."""

from typing import Any

import numpy as np

from credibly import _core
from credibly.conjugate.noise import check_noise
from credibly.data.statistics import Summarised
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.real import Flat, Normal, Student
from credibly.errors import InputError
from credibly.model.model import Model
from credibly.model.prior import AnyPrior
from credibly.model.specification import each_prior

REFUSALS = {
    "ImproperSigma": "The rows are too few to bound sigma under a flat prior, so the posterior is "
    "improper. Add rows, or give sigma a proper prior such as Exponential(1).",
    "DiffuseSigma": "Under the prior {0.sigma!r}, these rows leave sigma spread over more than a "
    "hundred orders of magnitude. Give it a prior with lighter tails.",
    "InterceptTooFar": "The data put the intercept too far out in its prior, {0.intercept!r}. "
    "Widen the prior, or centre the predictors.",
    "PriorOverflow": "The prior's scales are too large for these data in float64. Use Flat().",
    "VarianceOverflow": "The variance of y is too large for float64. Change its units.",
    "PosteriorOverflow": "The posterior is out of float64's range. Change the units of X or y.",
}


def has_exact(prior: AnyPrior, model: Model) -> bool:
    return isinstance(prior, NormalInverseGamma) or (
        prior.penalty is None
        and isinstance(prior.intercept, Normal | Flat | Student | None)
        and all(isinstance(one, Normal | Flat) for one in each_prior(model, prior, True)[1:-1])
    )


def solve(model: Model, data: Summarised, prior: AnyPrior, mean_field: bool) -> _core.Exact:
    """`prior` leaves nothing unset, and `model` has left out the columns that it must."""
    # Statistics that came alone are then solved only once.
    is_wide = data.statistics.sums.is_wide
    data = data._replace(solution=(fit := None if is_wide else model.regress(data)))
    if isinstance(prior, NormalInverseGamma):
        linear: Any = _conjugate(model, prior, is_wide and not mean_field)
        noise: Any = prior.shape, prior.scale
    else:
        noise = prior.sigma or Flat()
        check_noise(model, data, noise)
        linear = each_prior(model, prior, True)[:-1], prior.origin_in(model.schema)
    try:
        return _core.Exact.of(data.statistics.sums, fit, linear, noise, mean_field, model.execution)
    except _core.Refused as refusal:
        raise InputError(REFUSALS[refusal.args[0]].format(prior)) from None


def _conjugate(model: Model, prior: NormalInverseGamma, by_column: bool) -> Any:
    """If it may go `by_column`, a precision that is no matrix gives independent Normals."""
    width, size = model.schema.width, model.intercept + model.schema.width
    shapes = {np.shape(prior.mean), np.shape(prior.precision)}
    if by_column and shapes <= {(), (size,)} and np.ndim(prior.shape) == np.ndim(prior.scale) == 0:
        each = Normal(np.broadcast_to(prior.mean, size), np.power(prior.precision, -0.5))
        return [each[0] if model.intercept else 0.0, each[size - width :]], np.zeros(width)
    model.check_width()
    return prior.mean_and_factor(size)
