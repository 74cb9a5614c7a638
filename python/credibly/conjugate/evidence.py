"""The prior precision and the noise under which a linear model's data are most probable."""

from dataclasses import replace

from credibly import _core
from credibly.conjugate.noise import check_noise
from credibly.data.statistics import Summarised
from credibly.distributions.real import Flat, Normal
from credibly.errors import warn
from credibly.model.model import Model
from credibly.model.prior import Prior


def most_probable(model: Model, data: Summarised, default: Prior) -> Prior:
    """The default prior on the intercept, one Normal for all coefficients, and a known sigma.

    That intercept is centred on the data and independent of the slopes, so it hardly matters here.
    But it is proper, which lets evidences be compared.
    """
    check_noise(model, data, Flat())
    own = float(default.intercept.scale) if isinstance(default.intercept, Normal) else 0.0
    evidence = _core.Evidence.of(data, model.intercept, model.execution)
    scale, sigma, no_effect, no_noise = evidence.maximum(own)
    if no_effect:
        warn("The evidence is highest where the predictors have no effect, so they stay at 0.")
    elif no_noise:
        warn("The evidence is highest with no noise, so the curve passes through every row.")
    return replace(default, coef=Normal(0.0, scale), sigma=sigma)
