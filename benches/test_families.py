"""Gamma, Tweedie and quantile regression, beside glum, scikit-learn, statsmodels and pyfixest."""

from functools import cache

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor, TweedieDistribution
from numpy.testing import assert_allclose
from problems import linear, size
from sklearn.linear_model import TweedieRegressor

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
