"""Logistic regression beside the fastest peers. Every answer is checked."""

import glum
import numpy as np
import pytest
import statsmodels.api as sm
from problems import logistic, size
from sklearn.linear_model import LogisticRegression

import credibly as cr


@pytest.mark.contestants("credibly", "scikit-learn", "glum", "statsmodels")
@pytest.mark.parametrize(
    ("rows", "columns", "target"), [(10**6, 20, 6), (10**5, 200, 3)], scope="module"
)
def test_logistic(race, contestant, rows, columns, target):
    """scikit-learn and glum are spared the standard errors."""
    X, y, coef, stderr = logistic(rows, columns)
    with_ones = sm.add_constant(X) if contestant == "statsmodels" else None

    def ours():
        fit = cr.fit(X, y, family="binomial")
        return fit.coef, fit.stderr[1:]

    def with_statsmodels():
        fit = sm.Logit(y, with_ones, check_rank=False).fit(disp=0)
        return fit.params[1:], fit.bse[1:]

    calls = {
        "credibly": ours,
        "scikit-learn": lambda: [
            LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y).coef_[0]
        ],
        "glum": lambda: [
            glum.GeneralizedLinearRegressor(family="binomial", alpha=0).fit(X, y).coef_
        ],
        "statsmodels": with_statsmodels,
    }
    found = race(f"Logistic fit, {size(rows, columns)}", target, calls)
    assert np.all(np.abs(found[0] - coef) < (1e-6 if contestant == "credibly" else 0.5) * stderr)
    np.testing.assert_allclose(found[1:], [stderr][: len(found) - 1], rtol=1e-6)
