"""Least squares and the exact posterior beside their peers. Every answer is checked."""

import numpy as np
import pytest
from problems import linear, size
from sklearn.linear_model import BayesianRidge, LinearRegression

import credibly as cr


def ours(X, y):
    fit = cr.fit(X, y)
    return fit.coef, fit.stderr[1:]


def check(contestant, found, coef, stderr):
    if contestant.startswith("credibly"):
        np.testing.assert_allclose(found, [coef, stderr], rtol=1e-7)
    else:
        # NumPy's one-liner fits no intercept, which moves the slopes a little.
        assert np.all(np.abs(found - coef) < stderr)


@pytest.mark.benchmark(max_time=0.2, min_rounds=2)
@pytest.mark.contestants("credibly", "NumPy", turns=15)
@pytest.mark.parametrize(
    ("rows", "columns", "target"),
    [(10**6, 10, 3), (10**6, 50, 3), (10**5, 500, 1.1)],
    scope="module",
)
def test_least_squares(race, contestant, rows, columns, target):
    X, y, *answer = linear(rows, columns)
    calls = {"credibly": lambda: ours(X, y), "NumPy": lambda: np.linalg.solve(X.T @ X, X.T @ y)}
    check(contestant, race(f"Least squares, {size(rows, columns)}", target, calls), *answer)


@pytest.mark.contestants("credibly", "scikit-learn")
def test_small_least_squares(race, contestant):
    X, y, *answer = linear(100, 3)
    calls = {
        "credibly": lambda: ours(X, y),
        "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
    }
    check(contestant, race(f"Least squares, {size(100, 3)}", 10, calls), *answer)


@pytest.mark.contestants("credibly", "BayesianRidge")
def test_exact_posterior(race, contestant):
    X, y, coef, stderr = linear(10**6, 50)

    def our_posterior():
        post = cr.posterior(X, y)
        return post.coef, post.sd[1:-1]

    def their_posterior():
        model = BayesianRidge().fit(X, y)
        return model.coef_, np.sqrt(np.diag(model.sigma_))

    calls = {"credibly": our_posterior, "BayesianRidge": their_posterior}
    mean, sd = race(f"Exact posterior, {size(10**6, 50)}", 40, calls)
    assert np.all(np.abs(mean - coef) < 0.1 * stderr)
    np.testing.assert_allclose(sd, stderr, rtol=1e-3)


@pytest.mark.contestants("credibly, Fortran", "credibly, C order")
@pytest.mark.parametrize("columns", [10, 50], scope="module")
def test_fortran_order(race, contestant, columns):
    X, y, *answer = linear(10**6, columns)
    F = np.asfortranarray(X)
    calls = {"credibly, Fortran": lambda: ours(F, y), "credibly, C order": lambda: ours(X, y)}
    check(contestant, race(f"Fortran order, {size(10**6, columns)}", 1 / 1.5, calls), *answer)


@pytest.mark.contestants("credibly, all", "credibly, a tenth")
def test_ten_times_the_rows(race, contestant):
    X, y, *answer = linear(10**7, 10)
    calls = {
        "credibly, all": lambda: ours(X, y),
        "credibly, a tenth": lambda: ours(X[: 10**6], y[: 10**6]),
    }
    coef, stderr = race(f"Ten times the rows, {size(10**7, 10)}", 1 / 12, calls)
    assert np.all(np.abs(coef - answer[0]) < 5 * stderr)
