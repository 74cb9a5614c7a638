"""Amounts, classes, quantiles and sparse signals, beside the best peers."""

from functools import cache
from time import perf_counter

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor, TweedieDistribution
from numpy.testing import assert_allclose
from problems import linear, size
from sklearn.linear_model import LassoCV, LogisticRegression, TweedieRegressor

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore")


@cache
def amounts(power):
    """Under a power of 1.5, a third of them are zero."""
    X, rng = linear(10**6, 20)[0], np.random.default_rng(0)
    mean = np.exp(X @ rng.normal(0, 0.1, 20))
    if power == 2:
        return X, rng.gamma(2, mean / 2)
    return X, rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean))


@pytest.mark.contestants("credibly", "glum", "scikit-learn")
@pytest.mark.parametrize(("family", "power"), [("gamma", 2), ("tweedie", 1.5)])
def test_amounts(race, family, power):
    (X, y), prior = amounts(power), cr.Prior(power=power) if power < 2 else None
    glum = GeneralizedLinearRegressor(family=TweedieDistribution(power), link="log", alpha=0)
    peer = TweedieRegressor(power=power, alpha=0, solver="newton-cholesky")
    calls = {
        "credibly": lambda: cr.fit(X, y, family=family, prior=prior).coef,
        "glum": lambda: glum.fit(X, y).coef_,
        "scikit-learn": lambda: peer.fit(X, y).coef_,
    }
    found = race(f"{family.title()} regression, {size(*X.shape)}", 5, calls, once=True)
    mean = np.exp(X @ found)
    assert_allclose(X.T @ ((y - mean) * mean ** (1 - power)) / len(y), 0, atol=2e-3)


@pytest.mark.contestants("credibly", "statsmodels", "pyfixest")
def test_quantile_regression(race):
    X, y, *_ = linear(10**5, 20)
    design, table = sm.add_constant(X), pd.DataFrame(X).add_prefix("x")
    formula, table = f"y ~ {' + '.join(table)}", table.assign(y=y)
    calls = {
        "credibly": lambda: cr.fit(X, y, loss=cr.Quantile(0.9)).params,
        "statsmodels": lambda: sm.QuantReg(y, design).fit(0.9).params,
        "pyfixest": lambda: pyfixest.quantreg(formula, table, quantile=0.9, method="pfn").coef(),
    }
    found = race(f"Quantile regression, {size(*X.shape)}", 5, calls, once=True)
    assert np.mean(y < design @ np.asarray(found)) == pytest.approx(0.9, abs=1e-3)


@pytest.mark.contestants("credibly", "scikit-learn, L-BFGS", "scikit-learn, Newton")
def test_classes(race):
    X, rng = linear(2 * 10**5, 20)[0], np.random.default_rng(0)
    y = np.argmax(X @ rng.normal(0, 0.3, (20, 5)) + rng.gumbel(size=(len(X), 5)), axis=1)

    def peer(solver):
        coef = LogisticRegression(C=np.inf, solver=solver).fit(X, y).coef_
        return coef[1:] - coef[0]

    calls = {
        "credibly": lambda: cr.fit(X, y, family="categorical").coef,
        "scikit-learn, L-BFGS": lambda: peer("lbfgs"),
        "scikit-learn, Newton": lambda: peer("newton-cholesky"),
    }
    found = race(f"Categorical regression of 5 classes, {size(*X.shape)}", 5, calls, once=True)
    assert_allclose(found, calls["credibly"](), atol=5e-3)


def test_the_horseshoe_beside_the_lasso(benchmark, limit):
    """With standard Normal columns, a new row's squared error is that of the coefficients."""
    true, prior = np.r_[3, -2, 2, 1.5, -1, np.zeros(295)], cr.Prior(coef=cr.Horseshoe(nonzero=5))

    def contest(seed):
        X = (rng := np.random.default_rng(seed)).normal(size=(100, 300))
        y, start = X @ true + rng.normal(size=100), perf_counter()
        ours, seconds = cr.posterior(X, y, prior=prior, seed=0), perf_counter() - start
        lasso = LassoCV().fit(X, y)
        pairs = (ours.intercept, ours.coef), (lasso.intercept_, lasso.coef_)
        return *(first**2 + np.sum((coef - true) ** 2) for first, coef in pairs), seconds

    ours, peer, seconds = benchmark.pedantic(lambda: np.transpose(list(map(contest, range(20)))))
    limit("The horseshoe's squared error over LassoCV's, 100 x 300", ours.sum() / peer.sum(), 1, "")
    limit("The same, in the worst of the 20 data sets", max(ours / peer), None, "")
    limit("The horseshoe's median time", np.median(seconds), None, "s")
    limit("The horseshoe's longest time", max(seconds), 10, "s")
