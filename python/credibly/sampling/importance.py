"""A density's integral from weighted draws, and whether such weights can be trusted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly import _core
from credibly.errors import UndefinedError
from credibly.execution import Execution
from credibly.numeric import LOG_ROOT_TWO_PI, Array, Generator, log_sum_exp

# Above this Pareto shape, no practical number of draws makes importance sampling reliable.
MAX_PARETO_K = 0.7
# Nearly equal weights can have a heavy shape too. It is harmless while none has this share of all.
HARMLESS_SHARE = 0.005
# How many fresh draws judge an approximation.
JUDGING_DRAWS = 4000
# A mean of the likelihood over draws will do with the first relative error. Beyond the second, even
# that error is understated.
FAIR_ERROR, TRUSTED_ERROR = 0.05, 0.15
MAX_BRIDGE_STEPS = 1000
# With more relative error than this, the estimate of the error is no longer to be trusted.
MAX_BRIDGE_ERROR = 0.5


class Integral(NamedTuple):
    log_value: float
    error: float
    """The standard error of that logarithm."""


class Gaussian(NamedTuple):
    centre: Array
    root: Array
    """Triangular. The covariance is its product with its transpose."""

    def place(self, z: Array) -> Array:
        return np.asarray(self.centre + z @ self.root.T)

    def locate(self, points: Array) -> Array:
        return np.asarray(np.linalg.solve(self.root, (points - self.centre).T).T, dtype=np.float64)

    def log_density(self, z: Array) -> Array:
        """At the points that `z` places."""
        log_volume = np.log(np.abs(np.diag(self.root))).sum() + len(self.centre) * LOG_ROOT_TWO_PI
        return np.asarray(-0.5 * np.sum(z * z, axis=-1) - log_volume)


def log_means(logs: Array) -> tuple[Array, Array]:
    """The log of the mean of exponentials along the last axis, and its standard error."""
    count = logs.shape[-1]
    log_mean = log_sum_exp(logs) - np.log(count)
    # Huge logarithms round away the count's, so these need not have a mean of one.
    terms = np.exp(logs - log_mean[..., None])
    return log_mean, terms.std(axis=-1) / terms.mean(axis=-1) / count**0.5


def by_importance(log_weights: Array) -> Integral:
    return Integral(*map(float, log_means(log_weights)))


def by_bridge(
    points: Array,
    rough: Gaussian,
    log_density: Callable[[Array], Array],
    generator: Generator,
    execution: Execution,
) -> Integral:
    """Bridge sampling (Meng and Wong, 1996), from points by chain, draw and variable.

    The first half of each chain improves on `rough`, and the second meets draws from that fit.
    """
    chains, draws, size = points.shape
    z = rough.locate(points.reshape(-1, size)).reshape(points.shape)
    fit = _shrunk_fit(z[:, : draws // 2].reshape(-1, size))
    own = fit.locate(z[:, draws // 2 :].reshape(-1, size))
    both = np.vstack([own, generator.standard_normal((max(len(own), JUDGING_DRAWS), size))])
    log_ratios = log_density(rough.place(fit.place(both))) - fit.log_density(both)
    log_ratios += np.log(np.abs(np.diag(rough.root))).sum()
    drawn, proposed = log_ratios[: len(own)], log_ratios[len(own) :]

    # With the optimal bridge, each side counts by its effective size.
    worth = min(_core.diagnose(drawn.reshape(chains, -1, 1), execution)[0, 1] or len(own), len(own))
    tilt, estimate = np.log(worth / len(proposed)), float(np.median(drawn))
    for _ in range(MAX_BRIDGE_STEPS):
        below = -np.logaddexp(0, tilt + drawn - estimate)
        above = -np.logaddexp(tilt, estimate - proposed)
        step = by_importance(above).log_value - by_importance(below).log_value
        estimate += step
        if abs(step) < 1e-10:
            break
    error = np.hypot(
        by_importance(above).error, by_importance(below).error * (len(own) / worth) ** 0.5
    )
    if not error < MAX_BRIDGE_ERROR:
        raise UndefinedError(
            "The draws are too few to fix the evidence of this posterior. Ask for more."
        )
    return Integral(estimate, float(error))


def _shrunk_fit(z: Array) -> Gaussian:
    """Correlations are drawn to zero by the share of them that is likely to be noise."""
    (count, size), sds = z.shape, z.std(axis=0)
    standard = (z - z.mean(axis=0)) / sds
    excess = standard.T @ standard / count - np.eye(size)
    noise = 2 * size * (size - 1) / count
    kept = 1 - noise / max(float(np.sum(excess**2)), noise) if noise else 0.0
    return Gaussian(z.mean(axis=0), sds[:, None] * np.linalg.cholesky(np.eye(size) + kept * excess))
