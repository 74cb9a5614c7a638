"""Average effects, beside statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import linear, size

import credibly as cr


@pytest.fixture(scope="module")
def fits():
    X, rng = linear(10**6, 20)[0], np.random.default_rng(0)
    y = rng.logistic(size=len(X)) < X @ rng.normal(0, 0.2, 20)
    peer = sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    return cr.fit(X, y, family="binomial"), peer, peer.get_margeff().margeff_se


@pytest.mark.contestants("credibly", "statsmodels")
def test_average_effects(race, fits):
    fit, peer, errors = fits
    calls = {
        "credibly": lambda: fit.effect().stderr,
        "statsmodels": lambda: peer.get_margeff().margeff_se,
    }
    found = race(f"Average effects with errors, logistic, {size(10**6, 20)}", 20, calls, once=True)
    assert_allclose(found, errors, rtol=1e-5)
