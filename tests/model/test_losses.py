"""Losses other than squares."""

import numpy as np
import pytest
import realdata
import statsmodels.api as sm
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

import credibly as cr


def least_absolute(X, y, weights):
    """The coefficients and the least total, from the dual linear programme."""
    design = sm.add_constant(X, has_constant="add")
    found = optimize.linprog(
        -y,
        A_eq=design.T,
        b_eq=np.zeros(design.shape[1]),
        bounds=np.column_stack([-weights, weights]),
    )
    return -found.eqlin.marginals, -found.fun


@pytest.mark.parametrize("source", [realdata.cars, realdata.house_prices])
@pytest.mark.parametrize("weighted", [False, True])
def test_absolute_loss_against_a_linear_programme(rng, source, weighted):
    X, y = source()
    weights = rng.uniform(0.2, 3, len(y)) if weighted else np.ones(len(y))
    params, total = least_absolute(X, y, weights)
    fit = cr.fit(X, y, loss="absolute", weights=weights)
    assert_allclose(weights @ np.abs(fit.residuals), total, rtol=1e-11)
    assert_allclose(fit.history[-1], total / len(y), rtol=1e-8)
    if weighted or source is realdata.cars:
        assert_allclose(fit.params, params, rtol=1e-7)


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
@given(st.integers(0, 10**6), st.integers(6, 300), st.integers(0, 4), st.booleans())
def test_absolute_loss_with_ties_and_heavy_tails(seed, rows, columns, whole):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = X.sum(axis=1) + rng.standard_cauchy(rows) * (rng.random(rows) < rng.random())
    X, y = (np.round(X), np.round(y)) if whole else (X, y)
    total = np.abs(cr.fit(X, y, loss="absolute").residuals).sum()
    assert_allclose(total, least_absolute(X, y, np.ones(rows))[1], rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("power", [1.3, 1.5, 2.5, 3, 8, 40, 256])
@pytest.mark.parametrize("unit", [1, 1e-100])
def test_the_gradient_of_a_power_vanishes(power, unit):
    X, y = realdata.cars()
    residuals = cr.fit(X, y * unit, loss=power).residuals
    residuals = residuals / np.abs(residuals).max()
    terms = (
        sm.add_constant(X - X.mean(axis=0))
        * (np.sign(residuals) * np.abs(residuals) ** (power - 1))[:, None]
    )
    assert np.all(np.abs(terms.sum(axis=0)) < 1e-6 * np.abs(terms).sum(axis=0))


def test_a_power_near_one():
    """Some residuals are then zero to rounding, where the gradient says little."""
    X, y = realdata.cars()
    fit, design = cr.fit(X, y, loss=1.05), sm.add_constant(X)

    def cost(params):
        return np.sum(np.abs(y - design @ params) ** 1.05)

    assert (
        cost(fit.params)
        < optimize.minimize(cost, fit.params, method="Nelder-Mead", tol=1e-12).fun + 1e-9
    )


def test_cubes_have_sandwich_errors():
    X, y = realdata.cars()
    fit, design = cr.fit(X, y, loss=3, cov="HC0"), sm.add_constant(X)
    size = np.abs(fit.residuals)
    bread = np.linalg.inv((design.T * 2 * size) @ design)
    assert_allclose(fit.cov, bread @ (design.T * size**4) @ design @ bread, rtol=1e-6)
    assert_allclose(fit.history[-1], np.mean(size**3) / 3)


def test_huber_against_statsmodels():
    X, y = realdata.house_prices()
    scale = sm.robust.scale.HuberScale(d=1.345, tol=1e-10, maxiter=1000)
    theirs = sm.RLM(y, sm.add_constant(X)).fit(
        scale_est=scale, conv="coefs", tol=1e-9, maxiter=1000
    )
    ours = cr.fit(X, y, loss="huber")
    assert_allclose([*ours.params, ours.sigma], [*theirs.params, theirs.scale], rtol=1e-7)


def test_hubers_errors_match_the_spread_of_its_estimates(rng):
    x, runs = rng.normal(size=400), 400
    fits = [
        cr.fit(x, x + (1 + np.abs(x)) * (rng.exponential(size=400) - 1), loss="huber")
        for _ in range(runs)
    ]
    spread, claimed = (
        np.std([fit.params for fit in fits], axis=0),
        np.mean([fit.stderr for fit in fits], axis=0),
    )
    assert_allclose(claimed, spread, rtol=4 / np.sqrt(2 * runs))


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("rows", [200, 50_000])
def test_robust_losses_ignore_the_size_of_outliers(rng, loss, rows):
    x = 1.7e9 + rng.normal(size=rows)
    y, bad = x - 1.7e9 + rng.normal(size=rows), np.arange(rows) % 20 == 0
    near, far = (cr.fit(x, np.where(bad, size, y), loss=loss) for size in (1e3, 1e14))
    assert_allclose(far.coef, near.coef, rtol=1e-7)
    assert abs(far.coef[0] - 1) < 6 / rows**0.5


@pytest.mark.parametrize("loss", ["absolute", "huber", 1.5, 4])
def test_noise_free_data(loss):
    x = np.arange(20.0)
    assert_allclose(cr.fit(x, 0.3 + 0.1 * x, loss=loss).params, [0.3, 0.1])
    assert_allclose(cr.fit(x, 0 * x, loss=loss).params, [0, 0], atol=1e-15)


def test_what_a_loss_does_not_have(data):
    absolute = cr.fit(*data, loss="absolute")
    for ask in (
        lambda: cr.fit(*data, loss=1.5).stderr,
        lambda: absolute.log_likelihood,
        lambda: absolute.sigma,
        lambda: cr.fit(*data, loss="huber").predictive(data[0]),
    ):
        with pytest.raises(cr.UndefinedError):
            ask()
    assert "No standard errors" in cr.fit(*data, loss=1.5).summary()
    assert_allclose(cr.fit(*data, loss=2).stderr, cr.fit(*data).stderr)
    for loss in 0.5, "l1", True, np.inf:
        with pytest.raises(cr.InputError, match="loss must be"):
            cr.fit(*data, loss=loss)
