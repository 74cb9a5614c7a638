"""Quantile regression, against R and linear programming."""

import numpy as np
import pytest
from monte_carlo import ERRORS
from numpy.testing import assert_allclose
from realdata import frame
from reference import cases
from reference_families import both_ways, read_case
from scipy import stats
from sklearn.linear_model import QuantileRegressor

import credibly as cr


@cases("families/quantile_*.json")
def test_the_fit_is_that_of_r(case):
    formula, table, options = read_case(case)
    for rows in both_ways(table):
        fit = cr.fit(formula, rows, loss=cr.Quantile(options["quantile"]))
        assert_allclose(fit.params, case["estimates"], rtol=1e-8)
        assert_allclose(fit.stderr, case["errors"]["nid"], rtol=1e-5)
        assert_allclose(fit.history[-1] * len(table), case["results"]["check_loss"], rtol=1e-8)
    if options["quantile"] == 0.5:
        assert_allclose(cr.fit(formula, table, loss="absolute").stderr, fit.stderr, rtol=1e-6)


@pytest.mark.parametrize("level", [0.001, 0.3, 0.99])
def test_the_loss_is_that_of_linear_programming(level):
    table = frame("AER", "CPS1985")
    X, y, weights = table[["education", "age"]], table["wage"], table["experience"] + 0.5
    peer = QuantileRegressor(quantile=level, alpha=0).fit(X, y, weights)
    fit = cr.fit(X, y, weights=weights, loss=cr.Quantile(level))
    residuals = (y - one.predict(X) for one in (fit, peer))
    assert_allclose(*(weights @ (one * (level - (one < 0))) for one in residuals), rtol=1e-8)


@pytest.mark.parametrize("clusters", [None, 100])
def test_intervals_cover_when_the_noise_grows_with_x(clusters, rng):
    rows, level, covered = 600, 0.75, []
    labels, z = np.arange(rows) % (clusters or rows), stats.norm.ppf(level)
    for _ in range(300):
        x = rng.uniform(0, 2, rows)[labels]
        noise = rng.normal(size=rows)[labels] * 0.8 + rng.normal(size=rows) * 0.6
        options = {"loss": cr.Quantile(level), "cluster": labels if clusters else None}
        low, high = cr.fit(x, x + (1 + x) * noise, **options).interval(0.9).T
        covered.append((low < [z, 1 + z]) & (high > [z, 1 + z]))
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=ERRORS * np.sqrt(0.09 / 300))


def test_errors_of_many_rows_are_those_of_theory(rng):
    x = rng.normal(size=200_000)
    fit = cr.fit(x, x + rng.normal(size=len(x)), loss=cr.Quantile(0.8))
    assert_allclose(fit.stderr, np.sqrt(0.16 / len(x)) / stats.norm.pdf(stats.norm.ppf(0.8)), 0.06)


def test_frequencies_and_offsets_act_as_they_do_elsewhere(rng):
    x, counts = rng.normal(size=101), rng.integers(4, size=101)
    y, loss = x + rng.normal(size=101), cr.Quantile(0.3)
    fit = cr.fit(x, y + x**2, frequencies=counts, offset=x**2, loss=loss)
    assert_allclose(
        fit.interval(), cr.fit(x.repeat(counts), y.repeat(counts), loss=loss).interval(), 1e-6
    )


def test_ties_and_lone_rows_have_no_errors(rng):
    x = rng.normal(size=300)
    with pytest.raises(cr.UndefinedError, match="ties"):
        cr.fit(x, rng.poisson(0.1, 300), loss=cr.Quantile(0.5)).interval()
    X = np.column_stack([x, np.arange(300) == 7])
    errors = cr.fit(X, x + rng.normal(size=300), loss=cr.Quantile(0.5)).stderr
    assert np.isnan(errors).tolist() == [False, False, True]


def test_a_dependent_column_leaves_the_other_errors_as_they_were(data):
    X, y = data
    plain = cr.fit(X, y, loss=cr.Quantile(0.7))
    with pytest.warns(cr.CrediblyWarning):
        fit = cr.fit(np.column_stack([X[:, 0], X]), y, loss=cr.Quantile(0.7))
    assert_allclose(np.delete(fit.stderr, 2), plain.stderr, rtol=1e-5)
