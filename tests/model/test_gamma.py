"""The Gamma family, against R, SciPy and mpmath."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import mp
from reference import cases
from reference_families import assert_fit_matches, assert_posterior_matches
from scipy import stats

import credibly as cr


@cases("families/gamma_*.json")
def test_the_fit_is_that_of_r(case):
    fit = assert_fit_matches(case)
    # R's deviance is not yet multiplied by the shape.
    assert_allclose(fit.deviance / fit.shape, case["results"]["deviance"])


@cases("families/gamma_*.json")
def test_the_posterior_is_that_of_importance_sampling(case):
    def log_likelihood(table, linear, shape):
        y = table[case["data"]["columns"][0]].to_numpy()
        return stats.gamma.logpdf(y, shape, scale=np.exp(linear) / shape)

    assert_posterior_matches(case, log_likelihood)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize("shape", [0.02, 1, 1e4, 1e14])
def test_the_estimates_solve_their_equations_at_any_shape_and_unit(shape, unit, rng):
    y = np.maximum(rng.gamma(shape, 1 / shape, 200), 1e-100) * unit
    fit, values = cr.fit("y ~ 1", {"y": y}, family="gamma"), [mp.mpf(value) for value in y]
    mean = mp.fsum(values) / len(y)
    gap = mp.log(mean) - mp.fsum(map(mp.log, values)) / len(y)
    assert abs(fit.intercept - mp.log(mean)) < 1e-5 * fit.stderr[0] + 1e-13
    assert_allclose(float(mp.log(fit.shape) - mp.digamma(fit.shape)), float(gap), rtol=1e-5)


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
@pytest.mark.parametrize(("rows", "slope"), [(10, 0.3), (10, 0), (2, 0.3)])
def test_rows_with_no_noise_need_a_prior_on_it(verb, rows, slope):
    x = np.arange(rows)
    with pytest.raises(cr.InputError, match="noise-free"):
        verb(x, 2 * np.exp(slope * x), family="gamma")
    for shape in 400, cr.Gamma(40, 0.1):
        found = verb(x, 2 * np.exp(slope * x), family="gamma", prior=cr.Prior(shape=shape))
        assert_allclose(found.coef, slope, atol=0.02)
