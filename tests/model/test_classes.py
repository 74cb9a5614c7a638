"""Categorical and ordinal responses, against R, statsmodels and closed forms."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from monte_carlo import assert_mean
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame
from reference import cases
from reference_families import both_ways, read_case
from scipy import optimize, special, stats
from sklearn.metrics import log_loss

import credibly as cr

FAMILIES = ["categorical", "ordinal"]


@pytest.fixture
def table(rng):
    x, g = rng.normal(size=400), rng.integers(12, size=400)
    latent = x + rng.normal(size=12)[g] + rng.logistic(size=400)
    return pd.DataFrame({"x": x, "g": g, "y": 1 + np.digitize(latent, [-1, 0.3, 2])})


@cases("families/[mo][ur]*_*.json")
def test_the_fit_is_that_of_r(case):
    formula, table, options = read_case(case)
    ranked = case["auxiliaries"].get("thresholds", {"estimate": [], "error": []})
    options["family"] = "ordinal" if ranked["error"] else "categorical"
    response = formula.split()[0]
    table[response] = table[response].cat.as_ordered()
    for rows in both_ways(table):
        fit = cr.fit(formula, rows, **options)
        assert_allclose(fit.params, case["estimates"] + ranked["estimate"], rtol=1e-7)
        assert_allclose(fit.stderr, case["errors"]["observed"] + ranked["error"], rtol=1e-7)
        assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-10)
        found = fit.predict(table.iloc[case["fitted"]["rows"]])
        assert_allclose(found, case["fitted"]["probabilities"], rtol=1e-7)


def test_robust_errors_are_those_of_statsmodels(table):
    peer = sm.MNLogit(table.y, sm.add_constant(table.x)).fit(disp=0, cov_type="HC0", tol=1e-12)
    fit = cr.fit("y ~ x", table, family="categorical", cov="HC0")
    assert_allclose(fit.stderr, peer.bse.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose(fit.coef[:, 0], peer.params.loc["x"], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_two_classes_are_the_binomial_model(family, table):
    table["y"] = table.y > 2
    fit, plain = (cr.fit("y ~ x", table, family=name) for name in (family, "binomial"))
    assert_allclose(fit.predict(table)[:, 1], plain.predict(table))
    found, expected = (one.predictive(table[:5], noise=False).interval() for one in (fit, plain))
    assert_allclose(found[:, 1], expected, rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_posterior_treats_the_classes_alike(family, table):
    table = table[:25]
    first, second = (
        cr.posterior(table.x, y, family=family, draws=8000, seed=0) for y in (table.y, -table.y)
    )
    draws = first.predictive([1.0], noise=False).sample(4000, seed=0)[:, 0]
    assert_allclose(draws.sum(axis=1), 1)
    for own, expected in zip(draws.T, second.predict([1.0])[0, ::-1], strict=True):
        assert_mean(own.reshape(4, -1), expected)


def test_a_prior_on_thresholds_gives_the_posterior_and_evidence_of_quadrature():
    counts, prior = np.array([3, 1, 6]), stats.norm(0.5, 1.5)
    low, high = np.meshgrid(*[np.linspace(-8, 8, 1201)] * 2, indexing="ij")
    shares = np.diff(special.expit([low - np.inf, low, high, high + np.inf]), axis=0).clip(0)
    mass = 2 * prior.pdf(low) * prior.pdf(high) * np.prod(shares.T**counts, axis=-1).T
    rows = {"y": np.repeat([1, 2, 3], counts)}
    post = cr.posterior(
        "y ~ 1", rows, family="ordinal", prior=cr.Prior(thresholds=cr.Normal(0.5, 1.5)), seed=0
    )
    for draws, values in zip(post.draws.T, (low, high), strict=True):
        assert_mean(draws.T, np.average(values, weights=mass))
    expected = np.log(mass.sum() * (16 / 1200) ** 2)
    assert abs(post.log_evidence - expected) < 5 * post.log_evidence_error + 1e-3


def test_group_effects_maximise_the_likelihood_of_quadrature(table):
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)

    def cost(point):
        ends = np.r_[-np.inf, point[1:4], np.inf]
        linear = point[0] * table.x.to_numpy()[:, None] + point[4] * nodes
        upper, lower = (special.expit(ends[table.y - k][:, None] - linear) for k in (0, 1))
        levels = pd.DataFrame(np.log(upper - lower + 1e-300)).groupby(table.g).sum()
        return -special.logsumexp(levels, b=weights / weights.sum(), axis=1).sum()

    fit = cr.fit("y ~ x + (1 | g)", table, family="ordinal")
    point = np.r_[fit.params, fit.groups["g"].sd]
    best = optimize.minimize(cost, point + 0.1, tol=1e-9)
    assert_allclose(point, best.x, atol=2e-3)
    assert_allclose(fit.log_likelihood, -best.fun, atol=1e-3)
    post = cr.posterior("y ~ x + (1 | g)", table, family="ordinal", seed=0)
    assert np.all(np.abs(post.mean[:4] - fit.params) < 0.4 * fit.stderr)
    assert_allclose(post.sd[:4], fit.stderr, rtol=0.25)
    for groups in True, False:
        assert_allclose(*(one.predict(table, groups=groups) for one in (fit, post)), atol=0.04)
        ends = (
            one.predictive(table[:9], False, groups=groups).interval(0.5) for one in (fit, post)
        )
        assert_allclose(*ends, atol=0.06)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_class_with_no_rows(family, table):
    table["y"] = pd.Categorical(table.y, [1, 2, 3, 4, 5], ordered=True)
    with pytest.warns(cr.CrediblyWarning, match="Left out: 5"):
        assert cr.fit("y ~ x", table, family=family).classes == (1, 2, 3, 4)
    assert (
        0 < cr.posterior("y ~ x", table, family=family, seed=0).predict(table)[:, 4].mean() < 0.01
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_separation_names_its_column(family, table):
    table["x"] += 10 * table.y
    with pytest.raises(cr.SeparationError, match="x"):
        cr.fit("y ~ x", table, family=family)
    post = cr.posterior("y ~ x", table[:60], family=family, seed=0)
    assert cr.metrics.accuracy(table.y, post.predict_class(table)) > 0.9


def test_a_level_that_is_all_in_the_last_class_is_set_aside(table):
    table.loc[table.g == 3, "y"] = 4
    with pytest.warns(cr.CrediblyWarning, match="Set aside"):
        fit = cr.fit("y ~ x + C(g)", table, family="ordinal")
    rest = cr.fit("y ~ x + C(g)", table[table.g != 3], family="ordinal")
    assert_allclose(fit.thresholds, rest.thresholds, rtol=1e-6)
    assert_allclose(fit.predict({"x": [0], "g": [3]}), [[0, 0, 0, 1]], atol=1e-12)


def test_ranks_come_from_the_type_and_never_from_the_alphabet(table):
    order = ["poor", "fair", "good", "best"]
    text, expected = np.array(order)[table.y - 1], cr.fit(table.x, table.y, family="ordinal").params
    for y in (
        pd.Categorical(text, order, True),
        pl.Series(text, dtype=pl.Enum(order)),
    ):
        assert_allclose(cr.fit(table.x.to_numpy(), y, family="ordinal").params, expected)
    for y in text, pd.Categorical(text), pl.Series(text, dtype=pl.Categorical):
        with pytest.raises(cr.InputError, match="in order"):
            cr.fit(table.x.to_numpy(), y, family="ordinal")


def test_predictions_speak_in_the_labels():
    women = frame("carData", "Womenlf")
    post = cr.posterior("partic ~ hincome + children", women, family="categorical", seed=0)
    found = post.predict(women)
    assert_allclose(cr.metrics.log_loss(women.partic, found), log_loss(women.partic, found))
    assert_allclose(
        -post.predictive(women).logpmf(women.partic).mean(), log_loss(women.partic, found)
    )
    assert_array_equal(post.predict_class(women), np.array(post.classes)[found.argmax(axis=1)])
    assert set(post.simulate(draws=2, seed=0).ravel()) == set(post.classes)
    assert np.all(np.abs(post.predictive_check(seed=0).pvalues - 0.5) < 0.1)


def test_a_rating_keeps_its_own_numbers(table):
    fit = cr.fit("y ~ x", table, family="ordinal")
    new, shares = fit.predictive(table[:3]), fit.predict(table[:3])
    assert_allclose(new.mean, shares @ [1, 2, 3, 4])
    assert_allclose(np.exp(new.logpmf(1)), shares[:, 0])
    assert_allclose(special.expit(fit.thresholds[1] - fit.predict_linear(table[:3])), new.cdf(2))
