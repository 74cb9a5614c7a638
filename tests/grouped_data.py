"""A table with groups, and the Gaussian mixed model in dense closed form."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.special import expit


def make_table(n=300):
    rng = np.random.default_rng(3)
    g, h, (x, z) = rng.integers(15, size=n), rng.integers(6, size=n), rng.normal(size=(2, n))
    f, (a, b, c) = rng.integers(3, size=n), rng.normal(size=(3, 15))
    linear = 0.5 + 0.6 * x + 0.8 * a[g] + (0.5 * b + 0.2 * a)[g] * x + 0.6 * c[h] + 0.3 * f
    tries = rng.integers(1, 6, n)
    return pd.DataFrame(
        {
            "y": linear + 0.5 * c[g] * z + 0.7 * rng.normal(size=n),
            "won": rng.binomial(1, expit(linear)),
            "hits": rng.binomial(tries, expit(linear)),
            "count": rng.poisson(np.exp(linear / 2)),
            "amount": rng.gamma(4, np.exp(linear / 2) / 4),
            "x": x,
            "z": z,
            "f": np.array(list("abc"))[f],
            "g": 5 * g,
            "h": np.array(list("uvwxyz"))[h],
            "w": rng.uniform(0.5, 2, n),
            "tries": tries,
        }
    )


def assert_same(found, expected, rtol=1e-6):
    """Their groups may have other names."""
    assert_allclose(found.params, expected.params, rtol=rtol, atol=1e-9)
    assert_allclose(found.interval(), expected.interval(), rtol=10 * rtol, atol=1e-7)
    assert_allclose(found.log_likelihood, expected.log_likelihood, rtol=1e-9)
    for one, other in zip(found.groups.values(), expected.groups.values(), strict=True):
        assert_allclose(one.cov, other.cov, rtol=10 * rtol, atol=1e-7)
        assert_allclose(one.effects, other.effects, rtol=10 * rtol, atol=1e-6)


def indicators(labels, levels, columns):
    """A group's part of Z. A row of an unseen level is zero."""
    own = np.asarray(labels).astype(str)[:, None] == np.array(levels)
    return (own[:, :, None] * columns[:, None, :]).reshape(len(own), -1)


class Dense:
    """Henderson's equations at a fit's variances. `parts` gives X and each group's labels and
    columns, for any frame."""

    def __init__(self, fit, parts, frame, y, weights=1.0):
        self.groups, self.parts, self.sigma = list(fit.groups.values()), parts, fit.sigma
        X, Z = self.designs(frame)
        G = block_diag(*(np.kron(np.eye(len(one.levels)), one.cov) for one in self.groups))
        V = Z @ G @ Z.T + np.diag(np.ones(len(y)) * fit.sigma**2 / weights)
        inverse = np.linalg.inv(V)
        self.cov = np.linalg.inv(X.T @ inverse @ X)
        self.coef = self.cov @ X.T @ inverse @ y
        gain, residuals = G @ Z.T @ inverse, y - X @ self.coef
        self.effects, self.conditional, pull = gain @ residuals, G - gain @ Z @ G, gain @ X
        cross = -pull @ self.cov
        self.joint = np.block([[self.cov, cross.T], [cross, self.conditional - cross @ pull.T]])
        self.ml = -(np.linalg.slogdet(2 * np.pi * V)[1] + residuals @ inverse @ residuals) / 2
        self.reml = self.ml + np.linalg.slogdet(2 * np.pi * self.cov)[1] / 2

    def designs(self, frame):
        X, *groups = self.parts(frame)
        pairs = zip(self.groups, groups, strict=True)
        return X, np.hstack([indicators(own, one.levels, z) for one, (own, z) in pairs])

    def predicted(self, frame):
        """The means of new rows, and the covariance of their errors."""
        design = np.hstack(self.designs(frame))
        cov = design @ self.joint @ design.T
        for one, (labels, z) in zip(self.groups, self.parts(frame)[1:], strict=True):
            labels = np.asarray(labels).astype(str)
            cov += (labels[:, None] == labels) * ~np.isin(labels, one.levels) * (z @ one.cov @ z.T)
        return design @ np.r_[self.coef, self.effects], cov


def with_ones(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])
