"""The density of each row under the posterior of the others, with no refitting.

Given sigma, a row's residual and leverage say what the others would predict. The reciprocal of
the density sought is then the posterior mean of the reciprocals of those.
"""

import numpy as np

from credibly.conjugate.exact import ONE, Conjugate, Exact, KnownNoise, Linear
from credibly.conjugate.integrated import Components, Mixed, Part, tilt
from credibly.distributions.real import Normal, StudentT
from credibly.numeric import Array, chunks, log_sum_exp, norm

# One less a leverage, or a share of the squares, has too few digits below this.
MIN_SPARE = 1e-9
# Beyond this chi-squared distance, a row moves sigma further than the quadrature's nodes reach.
MAX_TILT = 100.0
MAX_LOST_WEIGHT = 1e-3


def leave_out(exact: Exact, linear: Linear, y: Array) -> Array:
    """Log densities, and NaN for the rows that need a refit."""
    with np.errstate(all="ignore"):
        if isinstance(exact, Conjugate):
            return _conjugate(exact, linear, y)
        if isinstance(exact, KnownNoise):
            return _mixed((Part(exact.spectrum, exact.known * ONE, ONE),), linear, y)
        assert isinstance(exact, Mixed)
        return _mixed(exact.parts, linear, y)


def _conjugate(exact: Conjugate, linear: Linear, y: Array) -> Array:
    (mean, root), shape = exact._at_unit_sigma, exact.sigma.shape - 0.5
    spare = 1 - (norm(linear.design @ root) / linear.noise) ** 2
    residual = y - linear.offset - linear.design @ mean
    scale = exact.sigma.scale - 0.5 * (residual / linear.noise) ** 2 / spare
    spread = linear.noise * np.sqrt(scale / shape / spare)
    found = StudentT.computed(2 * shape, 0.0, spread)._logpdf(residual / spare)
    return np.where(
        (spare > MIN_SPARE) & (spare * scale > MIN_SPARE * exact.sigma.scale), found, np.nan
    )


def _mixed(parts: tuple[Part, ...], linear: Linear, y: Array) -> Array:
    components = Components(parts, linear._replace(noise=np.zeros(len(y))))
    sigmas, found = np.concatenate([part.sigmas for part in parts]), np.empty(len(y))
    for rows in chunks(len(y), len(sigmas)):
        (means, sds), noise = components(rows), linear.noise[rows, None] * sigmas
        spare = 1 - (sds / noise) ** 2
        usable = spare > MIN_SPARE
        logs = Normal.computed(0.0, noise / np.sqrt(spare))._logpdf((y[rows, None] - means) / spare)
        kept, log_weights = usable @ components.weights, np.log(components.weights)
        terms = np.where(usable, log_weights - logs, -np.inf)
        total = log_sum_exp(terms)
        near = tilt(terms, log_weights) < MAX_TILT
        found[rows] = np.where((kept > 1 - MAX_LOST_WEIGHT) & near, np.log(kept) - total, np.nan)
    return found
