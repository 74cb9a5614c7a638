"""Zero-inflated counts, against R and their limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import cases
from reference_families import both_ways, read_case
from scipy import special

import credibly as cr


@cases("families/zi*_quine.json")
def test_the_fit_is_that_of_r(case):
    formula, table, options = read_case(case)
    fit = cr.fit(formula, table, family=options["family"])
    count = len(fit.params)
    assert_allclose([*fit.params, special.logit(fit.zero)], case["estimates"], rtol=1e-6)
    assert_allclose(fit.stderr, case["errors"]["observed"][:count], rtol=1e-6)
    assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-10)
    assert_allclose(fit.predict(table.iloc[case["fitted"]["rows"]]), case["fitted"]["mean"], 1e-6)


@cases("families/zi*_biochemists.json")
def test_the_fit_with_a_formula_for_the_zeros_is_that_of_r(case):
    formula, table, options = read_case(case)
    for rows in both_ways(table):
        fit = cr.fit(
            formula, rows, family=options["family"], vary={"zero": options["zero_formula"]}
        )
        assert_allclose(fit.params, case["estimates"], rtol=1e-6)
        assert_allclose(fit.stderr, case["errors"]["observed"], rtol=1e-6)
        assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-10)
        new = table.iloc[case["fitted"]["rows"]]
        assert_allclose(fit.predict(new), case["fitted"]["mean"], 1e-6)
        assert_allclose(fit.predict_auxiliary("zero", new), case["fitted"]["extra_zero"], 1e-5)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_with_no_zeros_to_inflate_it_is_the_plain_family(family, rng):
    x = rng.normal(size=200)
    y = 1 + rng.poisson(rng.gamma(3, np.exp(x / 2)))
    fit, plain = (cr.fit(x, y, family=name) for name in (f"zero_inflated_{family}", family))
    assert fit.zero < 1e-11
    assert_allclose(fit.interval(), plain.interval(), 1e-6)
    assert cr.posterior(x, y, family=f"zero_inflated_{family}", seed=0).marginal("zero").mean < 0.01


def test_with_neither_it_is_the_poisson_fit(rng):
    x = rng.normal(size=200)
    y = 1 + rng.binomial(6, special.expit(x))
    fit = cr.fit(x, y, family="zero_inflated_negative_binomial")
    assert dict(fit.auxiliaries) == {"zero": 0, "dispersion": 0}
    assert_allclose(
        fit.predictive(x[:3]).cdf(4), cr.fit(x, y, family="poisson").predictive(x[:3]).cdf(4)
    )


def test_with_no_overdispersion_it_is_the_inflated_poisson_fit(rng):
    x = rng.normal(size=200)
    y = rng.binomial(12, special.expit(x / 4)) * (rng.random(200) < 0.7)
    fit = cr.fit(x, y, family="zero_inflated_negative_binomial")
    plain = cr.fit(x, y, family="zero_inflated_poisson")
    assert dict(fit.auxiliaries) == pytest.approx({"zero": plain.zero, "dispersion": 0})
    assert_allclose(fit.predictive(x[:3]).cdf(4), plain.predictive(x[:3]).cdf(4))
