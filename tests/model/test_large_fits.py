"""Fits of so many rows that the search begins on a sample of them."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.genmod import families

import credibly as cr

ROWS = 140_000
LOG = families.links.Log()
CASES = {
    "logit": ({"family": "binomial"}, families.Binomial()),
    "probit": (
        {"family": "binomial", "link": "probit"},
        families.Binomial(families.links.Probit()),
    ),
    "poisson": ({"family": "poisson"}, families.Poisson()),
    "gamma": ({"family": "gamma"}, families.Gamma(LOG)),
    "tweedie": ({"family": "tweedie", "prior": cr.Prior(power=1.5)}, families.Tweedie(LOG, 1.5)),
}


def table(rng, family):
    """A calendar year and a skewed amount, with an offset."""
    X = np.column_stack([rng.integers(1990, 2025, ROWS), rng.lognormal(size=ROWS)])
    offset = rng.normal(0, 0.3, ROWS)
    mean = np.exp(0.03 * (X[:, 0] - 2010) - 0.05 * X[:, 1] + offset)
    counts = rng.poisson(mean)
    responses = {
        "binomial": 1.0 * (counts > 2),
        "poisson": counts,
        "gamma": rng.gamma(2, mean),
        "tweedie": rng.gamma(counts, 1.0),
    }
    return X, responses[family], offset


@pytest.mark.parametrize("name", CASES)
def test_the_estimate_is_that_of_all_the_rows(rng, name):
    options, family = CASES[name]
    X, y, offset = table(rng, options["family"])
    expected = sm.GLM(y, sm.add_constant(X), family, offset=offset).fit(tol=1e-11)
    fit = cr.fit(X, y, offset=offset, **options)
    assert_allclose((fit.params - expected.params) / expected.bse, 0, atol=1e-4)


@pytest.mark.parametrize("name", ["probit", "tweedie"])
@pytest.mark.parametrize("count", [3, 3000])
def test_a_level_of_only_zeros_is_seen_whether_or_not_the_sample_has_it(rng, name, count):
    options, _ = CASES[name]
    X, y, _ = table(rng, options["family"])
    level = np.isin(np.arange(ROWS), rng.choice(np.flatnonzero(y == 0), count))
    with pytest.raises(cr.SeparationError, match="x2"):
        cr.fit(np.column_stack([X, level]), y, **options)
