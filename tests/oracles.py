"""Answers from exact and high-precision arithmetic, by textbook formulas."""

from typing import NamedTuple

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 150


def as_integers(column):
    """Integers, and the power of two that turns them back into the column."""
    mantissas, exponents = np.frexp(np.asarray(column, dtype=float))
    least = int(exponents.min())
    whole = (mantissas * 2.0**53).astype(np.int64).astype(object)
    return whole << (exponents - least).astype(object), least - 53


def exact_gram(columns, weights):
    parts = [as_integers(column) for column in columns]
    whole_weights, weight_power = as_integers(weights)
    gram = mp.matrix(len(parts))
    for i, (left, left_power) in enumerate(parts):
        weighted = left * whole_weights
        for j, (right, right_power) in enumerate(parts[: i + 1]):
            power = left_power + right_power + weight_power
            gram[i, j] = gram[j, i] = mp.ldexp(mp.mpf(int(weighted @ right)), power)
    return gram


def moments(X, y, weights=None, intercept=True):
    """X'WX, X'Wy and y'Wy, exactly."""
    ones = np.ones(len(y))
    columns = [ones] * intercept + list(np.reshape(X, (len(y), -1)).T) + [y]
    gram, k = exact_gram(columns, ones if weights is None else weights), len(columns) - 1
    return gram[:k, :k], gram[:k, k], gram[k, k]


def inverse(matrix):
    scale = mp.diag([1 / mp.sqrt(matrix[i, i]) for i in range(matrix.rows)])
    return scale * mp.inverse(scale * matrix * scale) * scale


def floats(matrix):
    return np.array(matrix.tolist(), dtype=float)


class Estimate(NamedTuple):
    params: np.ndarray
    stderr: np.ndarray
    sigma: float


def least_squares(X, y, weights=None, intercept=True):
    xx, xy, yy = moments(X, y, weights, intercept)
    unscaled = inverse(xx)
    params = unscaled * xy
    rows = len(y) if weights is None else np.count_nonzero(weights)
    sigma = mp.sqrt(abs(yy - (params.T * xy)[0]) / (rows - xx.rows))
    stderr = [float(sigma * mp.sqrt(unscaled[i, i])) for i in range(xx.rows)]
    return Estimate(floats(params).ravel(), np.array(stderr), float(sigma))


def worst_error(fit, exact):
    """Of sigma, and of each parameter relative to the larger of its size and its standard error."""
    errors = np.abs(fit.params - exact.params) / np.maximum(np.abs(exact.params), exact.stderr)
    return max(errors.max(), abs(fit.sigma / exact.sigma - 1))


def known_noise_posterior(X, y, sigma, locs, scales):
    """Mean and sd under Normal priors, intercept first. An infinite scale is flat."""
    xx, xy, _ = moments(X, y)
    prior = mp.diag([1 / mp.mpf(scale) ** 2 for scale in scales])
    cov = inverse(xx / mp.mpf(sigma) ** 2 + prior)
    mean = cov * (xy / mp.mpf(sigma) ** 2 + prior * mp.matrix(list(locs)))
    return floats(mean).ravel(), np.array([float(mp.sqrt(cov[i, i])) for i in range(cov.rows)])
