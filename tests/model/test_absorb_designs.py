"""Absorbed factors that are sparse, nested or barely connected, against linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import orth
from scipy.optimize import linprog
from scipy.sparse.linalg import splu

import credibly as cr


def indicators(factors):
    codes = [np.unique(one, return_inverse=True)[1] for one in factors]
    return sparse.hstack([sparse.eye_array(one.max() + 1).tocsr()[one] for one in codes]).tocsr()


def designs(rng, rows=400):
    a, b, c = rng.integers(60, size=rows), rng.integers(12, size=rows), rng.integers(9, size=rows)
    return {
        "components": [a, a % 5 * 20 + b],
        "nested": [a // 6, b, a],
        "nested twice": [a // 6, a % 7, a],
        "the same twice": [a, -a],
        "age, period and cohort": [b, c, b - c],
        "trade": [b % 6 * 9 + c, a % 6 * 9 + c, b % 6 * 6 + a % 6],
        "sparse": list(rng.integers(125, size=(3, rows))),
        "five": [a, b, c, b + c, a // 2],
    }


@pytest.mark.parametrize("name", designs(np.random.default_rng(0)))
def test_the_rank_and_the_rows_that_the_data_fix(name, rng):
    factors = designs(rng)[name]
    x, y = rng.normal(size=(2, 400))
    fit = cr.fit(x, y, absorb=factors)
    shuffled = [np.r_[one, rng.permutation(one)] for one in factors]
    old, new = np.split(np.c_[np.r_[x, x], indicators(shuffled).toarray()], 2)
    inverse = np.linalg.pinv(old, 1e-10)
    assert fit.df_residual == 400 - round(np.trace(inverse @ old))
    assert "at most" not in fit.summary()
    assert_allclose(fit.coef, (inverse @ y)[:1], rtol=1e-9)
    assert_allclose(fit.leverage, np.diag(old @ inverse), atol=1e-9)
    is_fixed = np.abs(new @ inverse @ old - new).max(axis=1) < 1e-8
    found = fit.predict(x, absorb=[one[400:] for one in shuffled])
    assert_allclose(found, np.where(is_fixed, new @ inverse @ y, np.nan), atol=1e-8)
    turned = cr.fit(x[::-1], y[::-1], absorb=[-one[::-1] for one in factors])
    for own, other in zip(fit.absorbed.values(), turned.absorbed.values(), strict=True):
        assert_allclose(own.effects, other.effects[::-1], atol=1e-7)


def test_a_rank_that_is_too_dear_to_find_is_a_stated_bound(rng):
    # Each of 600 blocks has an age, a period and a cohort, and so a dependence of its own.
    block, age, period = np.indices((600, 3, 3)).reshape(3, -1)
    factors = [block * 10 + one for one in (age, period, age + period)]
    fit = cr.fit(*rng.normal(size=(2, len(age))), absorb=factors)
    assert 0 < fit.df_residual < 600 - 1
    assert "at most" in fit.summary()


def chain(rng, firms, third):
    """Each worker has three rows in one firm and one in the next."""
    worker = np.repeat(np.arange(2 * firms), 4)
    firm = worker // 2 + (np.arange(len(worker)) % 4 == 0)
    if third == "none":
        return [worker, firm]
    # The chain is either of the largest factor, or of the two others.
    size = 8 if third == "small" else 2 * firms + 5
    return [worker, firm, rng.permutation(len(worker)) % size]


def newton(x, y, design, is_poisson):
    """By sparse elimination, for a design of full rank."""
    design = sparse.hstack([x[:, None], design]).tocsr()
    linear = np.log(y + 0.5) if is_poisson else y
    for _ in range(8 if is_poisson else 1):
        mean = np.exp(linear) if is_poisson else linear
        weights = mean if is_poisson else np.ones(len(y))
        matrix = (design.T @ (design * weights[:, None])).tocsc()
        factor = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        params = factor.solve(design.T @ (weights * linear + y - mean))
        linear = design @ params
    return params[0], np.sqrt(factor.solve(np.eye(len(params), 1))[0, 0]), linear


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(("firms", "third"), [(5000, "none"), (2000, "small"), (300, "large")])
def test_a_long_chain_of_firms(family, firms, third, rng):
    factors = chain(rng, firms, third)
    # Smooth along the chain, which is what alternating projections are slowest to remove.
    x = rng.normal(size=len(factors[0])) + 5 * np.sin(3 * factors[1] / firms)
    y = rng.poisson(np.exp(3 + 0.1 * x + np.cos(9 * factors[0] / firms))) + 1.0
    fit = cr.fit(x, y, absorb=factors, family=family)
    columns = [indicators([one])[:, bool(index) :] for index, one in enumerate(factors)]
    coef, error, linear = newton(x, y, sparse.hstack(columns), family == "poisson")
    assert fit.df_residual == len(y) - 1 - sum(one.shape[1] for one in columns)
    assert_allclose(fit.coef, [coef], rtol=1e-9)
    assert_allclose(fit.stderr, error * (fit.sigma if family == "gaussian" else 1), rtol=1e-8)
    assert_allclose(fit.predict_linear(x, absorb=factors), linear, atol=1e-7)


def separated_rows(design, signs):
    """By linear programming: all that some direction moves their own way, and none the other."""
    free, count = design[signs != 0] * signs[signs != 0, None], np.count_nonzero(signs)
    fixed, size = design[signs == 0], design.shape[1]
    found = linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        np.c_[-free, np.eye(count)],
        np.zeros(count),
        np.c_[fixed, np.zeros((len(fixed), count))],
        np.zeros(len(fixed)),
        [(None, None)] * size + [(0, 1)] * count,
    )
    return np.flatnonzero(signs)[found.x[size:] > 0.5]


@pytest.mark.parametrize("link", ["log", "logit", "probit", "cloglog"])
@pytest.mark.parametrize("count", [2, 3])
def test_separation_is_that_of_a_linear_programme(link, count):
    family, outcomes = "poisson" if link == "log" else "binomial", set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        factors = list(rng.integers(56 // count, size=(count, 110 + seed)))
        x = rng.normal(size=110 + seed)
        y = rng.poisson(np.exp(x / 2 - 1)) if link == "log" else (rng.normal(x / 3) > 0) * 1
        signs, design = np.where(y == 0, -1, link != "log"), indicators(factors).toarray()
        by_effects, by_all = separated_rows(design, signs), separated_rows(np.c_[x, design], signs)
        if len(by_all) > len(by_effects) or len(by_all) == len(y):
            with pytest.raises(cr.InputError, match=r"separation|No row is left"):
                cr.fit(x, y, absorb=factors, family=family, link=link)
            outcomes.add("refused")
            continue
        rest = np.setdiff1d(np.arange(len(y)), by_all)
        if np.linalg.matrix_rank(np.c_[x, design][rest]) == np.linalg.matrix_rank(design[rest]):
            continue
        fit = cr.fit(x, y, absorb=factors, family=family, link=link)
        assert fit.n_separated == len(by_all), seed
        assert_array_equal(fit.fitted[by_all], y[by_all])
        found = fit.predict(x, absorb=factors)
        assert_allclose(found[rest], fit.fitted[rest], atol=1e-7)
        assert np.all(np.isnan(found[by_all]) | (found[by_all] == y[by_all]))
        columns = np.c_[x[rest], orth(design[rest])]
        dummies = cr.fit(columns, y[rest], family=family, link=link, intercept=False)
        assert_allclose([*fit.coef, *fit.stderr], [dummies.coef[0], dummies.stderr[0]], rtol=1e-6)
        assert fit.df_residual == dummies.df_residual
        outcomes.add("fitted")
    assert "fitted" in outcomes


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_by_three_factors_whose_rows_run_off_at_different_speeds(link):
    rng = np.random.default_rng(54)
    factors, x = list(rng.integers(34, size=(3, 208))), rng.normal(size=208)
    y = (rng.normal(0.3 * x) > 0) * 1
    design = indicators(factors).toarray()
    rest = np.delete(design, separated_rows(design, 2 * y - 1), axis=0)
    fit = cr.fit(x, y, absorb=factors, family="binomial", link=link)
    assert fit.n_separated == 208 - len(rest) == 122
    assert fit.df_residual == len(rest) - np.linalg.matrix_rank(rest) - 1
