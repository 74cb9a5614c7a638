"""The data of every benchmark."""

from functools import lru_cache

import numpy as np


def size(rows, columns):
    return f"{rows:,} by {columns}"


def design(rows, columns, rng):
    """Standard normal columns, each with 0.7 of its left neighbour added, and coefficients."""
    X = rng.standard_normal((rows, columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    return X, rng.normal(0, columns**-0.5, columns)


@lru_cache(maxsize=1)
def linear(rows, columns):
    """X, y, and the least-squares coefficients and standard errors with an intercept."""
    rng = np.random.default_rng(0)
    X, coef = design(rows, columns, rng)
    y = X @ coef + rng.standard_normal(rows)
    centred = X - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred)
    best = inverse @ (centred.T @ y)
    sigma = np.std(y - centred @ best, ddof=columns + 1)
    return X, y, best, sigma * np.sqrt(np.diag(inverse))


@lru_cache(maxsize=1)
def logistic(rows, columns):
    """As `linear`, by plain Newton steps."""
    rng = np.random.default_rng(0)
    X, coef = design(rows, columns, rng)
    y = 1.0 * (X @ coef + rng.logistic(size=rows) > 0)
    with_ones, best = np.column_stack([np.ones(rows), X]), np.zeros(columns + 1)
    for _ in range(8):
        mean = 1 / (1 + np.exp(-with_ones @ best))
        cov = np.linalg.inv((with_ones.T * (mean * (1 - mean))) @ with_ones)
        best += cov @ (with_ones.T @ (y - mean))
    return X, y, best[1:], np.sqrt(np.diag(cov))[1:]
