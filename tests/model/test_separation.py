"""Estimates that are infinite are named, and those that are merely large are found."""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

import credibly as cr


@reference.cases("hard-inputs.json", kind="logistic")
def test_hard_inputs(case):
    expect, options = case["expect"], {"family": "binomial", "intercept": case["fit_intercept"]}
    if "error" not in expect:
        fit = cr.fit(case["X"], case["y"], **options)
        for name in expect.keys() - {"rtol"}:
            assert_allclose(getattr(fit, name), expect[name], rtol=expect["rtol"], err_msg=name)
        return
    with pytest.raises(cr.SeparationError) as caught:
        cr.fit(case["X"], case["y"], **options)
    error = pickle.loads(pickle.dumps(caught.value))
    if expect["error"].startswith("one class"):
        assert expect["error"] in str(error).lower()
    else:
        assert error.complete == ("quasi" not in expect["error"])
        assert error.columns == tuple(f"x{c}" for c in expect["error"] if c.isdigit())
        assert "no finite estimate" in str(error)


def separable(X, y, family):
    """By linear programming: whether some direction helps a row and harms none."""
    design = np.column_stack([np.ones(len(X)), X])
    signed = design * np.where(y == 0, -1, 1)[:, None]
    fixed = (y > 0) & (family != "binomial")
    free = signed[~fixed]
    best = optimize.linprog(
        -free.sum(axis=0), -free, np.zeros(len(free)), design[fixed], np.zeros(fixed.sum()), (-1, 1)
    )
    return best.fun < -1e-7


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
@given(st.integers(0, 10**6), st.integers(8, 60), st.integers(1, 5), st.booleans())
def test_detection_agrees_with_a_linear_programme(family, seed, rows, columns, weighted):
    rng = np.random.default_rng(seed)
    X = np.where(
        rng.random(columns) < 0.5,
        rng.random((rows, columns)) < 0.15,
        rng.integers(-9, 9, (rows, columns)) / 4,
    )
    linear = X @ rng.normal(0, 1.5, columns) - 1
    y = (
        rng.random(rows) < special.expit(linear)
        if family == "binomial"
        else rng.poisson(np.exp(np.minimum(linear, 4)))
    )
    try:
        cr.fit(X, y, family=family, weights=rng.uniform(0.1, 9, rows) if weighted else None)
    except cr.SeparationError:
        assert separable(X, y, family)
    else:
        assert not separable(X, y, family)


@pytest.mark.parametrize("rows", [200, 300_000])
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_a_rare_level_with_no_events(rng, rows, family):
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(
        rare=np.arange(rows) < 3
    )
    y = (rng.random(rows) < special.expit(frame["a"])) & ~frame["rare"]
    with pytest.raises(cr.SeparationError, match=r"Quasi-complete.*column 4 \('rare'\)"):
        cr.fit(frame, y, family=family)
    with pytest.raises(cr.SeparationError):
        cr.fit(frame, y, family=family, prior=cr.Prior(coef={"a": cr.Normal(0, 1)}))
    assert (
        -10
        < cr.fit(frame, y, family=family, prior=cr.Prior(coef={"rare": cr.Cauchy(0, 2.5)})).coef[-1]
        < 0
    )


@pytest.mark.parametrize("rows", [100, 100_000])
@pytest.mark.parametrize("solver", [None, cr.GradientDescent()])
def test_only_the_columns_that_separate_are_named(rng, rows, solver):
    X = rng.normal(size=(rows, 6))
    with pytest.raises(cr.SeparationError, match="Complete") as caught:
        cr.fit(X, X[:, 2] > 0.3, family="binomial", solver=solver)
    assert caught.value.columns == ("x2",)


def test_one_overlapping_pair_or_one_far_row_is_no_separation(rng):
    x = np.sort(rng.normal(size=2000))
    y = x > 0
    y[[y.argmax() - 1, y.argmax()]] = True, False
    fit = cr.fit(x, y, family="binomial")
    assert abs(fit.residuals @ x) + abs(fit.residuals.sum()) < 1e-10
    y = rng.random(2000) < special.expit(x)
    for sentinel in 999_999_999, 1e12, 1e30:
        far = cr.fit([*x, sentinel], [*y, True], family="binomial")
        assert_allclose(far.interval(), cr.fit(x, y, family="binomial").interval(), rtol=1e-6)


def test_a_response_of_all_zeros():
    for family in "binomial", "poisson", "negative_binomial":
        with pytest.raises(cr.SeparationError, match="y is 0 in every row"):
            cr.fit([1, 2, 3], [0, 0, 0], family=family, prior=cr.Prior(coef=cr.Normal(0, 1)))
    prior = cr.Prior(intercept=cr.Normal(0, 1), coef=cr.Normal(0, 1))
    assert cr.fit([1, 2, 3], [0, 0, 0], family="binomial", prior=prior).intercept < 0


@pytest.mark.parametrize(("family", "most"), [("poisson", np.inf), ("binomial", 1)])
def test_a_level_that_is_set_aside_has_its_limit_and_no_probabilities(family, most):
    table = {"g": list("aaaabbbbcccc"), "y": [1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 1]}
    with pytest.warns(cr.CrediblyWarning, match="Set aside"):
        new = cr.fit("y ~ g", table, family=family).predictive({"g": ["a", "b"]})
    assert (new.mean[1], new.interval()[1].tolist()) == (0, [0, most])
    for values in new.cdf(0), new.logpdf(1), new.sample(5, seed=0).sum(axis=0):
        assert np.isnan(values).tolist() == [False, True]
