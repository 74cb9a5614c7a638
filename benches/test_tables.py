"""Factors of many levels, sparse matrices and clusters, beside their fastest peers."""

from functools import cache

import numpy as np
import pandas as pd
import pyfixest
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special

import credibly as cr

NUMBERS = [f"x{j}" for j in range(5)]
FORMULA = f"{' + '.join(NUMBERS)} + g"
pytestmark = pytest.mark.filterwarnings("ignore")


@cache
def table(rows, levels):
    """The levels are text, and their sizes differ by a factor of about ten."""
    rng = np.random.default_rng(0)
    shares = rng.uniform(0.2, 2, levels)
    codes, X = rng.choice(levels, rows, p=shares / shares.sum()), rng.normal(size=(rows, 5))
    linear = X @ np.linspace(-0.3, 0.3, 5) + rng.normal(0, 0.3, levels)[codes]
    frame = pd.DataFrame(dict(zip(NUMBERS, X.T.copy(), strict=True)))
    return frame.assign(
        g=pd.Series(np.array([f"level {k:05}" for k in range(levels)])[codes]),
        gaussian=linear + rng.normal(size=rows),
        poisson=rng.poisson(np.exp(linear)),
        binomial=(rng.random(rows) < special.expit(linear)).astype(float),
    )


def with_indicators(frame):
    """The numbers and an indicator of every level, which stand in for an intercept."""
    codes, levels = pd.factorize(frame["g"])
    rows, count = len(frame), len(NUMBERS)
    data = np.column_stack([frame[NUMBERS].to_numpy(), np.ones(rows)])
    indices = np.column_stack([np.tile(np.arange(count), (rows, 1)), count + codes])
    starts = np.arange(rows + 1) * (count + 1)
    return sparse.csr_array((data.ravel(), indices.ravel(), starts), (rows, count + len(levels)))


def by_scipy(X, y, family):
    """Newton's method on sparse products. It gives the numbers' coefficients and errors."""
    coef = np.zeros(X.shape[1])
    for _ in range(50):
        linear = X @ coef
        mean = {"gaussian": np.asarray, "poisson": np.exp, "binomial": special.expit}[family](
            linear
        )
        weights = mean * (1 - mean) if family == "binomial" else mean
        weighted = X if family == "gaussian" else sparse.diags_array(weights) @ X
        factor, gradient = linalg.cho_factor((X.T @ weighted).toarray()), X.T @ (y - mean)
        coef += (step := linalg.cho_solve(factor, gradient))
        if family == "gaussian" or step @ gradient < 1e-12:
            break
    variances = np.diag(linalg.cho_solve(factor, np.eye(len(coef))))
    if family == "gaussian":
        variances = variances * np.sum((y - X @ coef) ** 2) / (len(y) - len(coef))
    return coef[:5], np.sqrt(variances[:5])


def by_pyfixest(frame, family):
    formula = f"{family} ~ {' + '.join(NUMBERS)} | g"
    options = {"vcov": "iid", "copy_data": False, "store_data": False, "lean": True}
    if family == "binomial":
        fit = pyfixest.feglm(formula, frame, "logit", **options)
    else:
        fit = (pyfixest.feols if family == "gaussian" else pyfixest.fepois)(
            formula, frame, **options
        )
    return fit.coef().to_numpy(), fit.se().to_numpy()


def numbers_of(fit):
    return fit.coef[:5], fit.stderr[len(fit.params) - len(fit.coef) :][:5]


@pytest.mark.contestants("credibly", "scipy.sparse", "pyfixest")
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_a_factor_of_500_levels(race, family):
    frame = table(100_000, 500)
    calls = {
        "credibly": lambda: numbers_of(cr.fit(f"{family} ~ {FORMULA}", frame, family=family)),
        "scipy.sparse": lambda: by_scipy(with_indicators(frame), frame[family].to_numpy(), family),
        "pyfixest": lambda: by_pyfixest(frame, family),
    }
    coef, errors = race(f"`{family}` fit, 100,000 rows, a factor of 500 levels", 2, calls)
    expected = calls["scipy.sparse"]()
    assert_allclose(coef, expected[0], atol=1e-6)
    assert_allclose(errors, expected[1], rtol=1e-2)


@pytest.mark.contestants("credibly", "scipy.sparse")
@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_sparse_matrix(race, family, form):
    frame = table(100_000, 500)
    X, y = with_indicators(frame).asformat(form), frame[family].to_numpy()
    calls = {
        "credibly": lambda: numbers_of(cr.fit(X, y, family=family, intercept=False)),
        "scipy.sparse": lambda: by_scipy(X, y, family),
    }
    found = race(f"`{family}` fit, the same as {form.upper()}", 1, calls)
    assert_allclose(found, calls["scipy.sparse"](), rtol=1e-5, atol=1e-8)


@pytest.mark.contestants("credibly", "NumPy")
@pytest.mark.parametrize("kind", ["category", "str"])
@pytest.mark.parametrize("levels", [10, 600])
def test_prediction(race, levels, kind):
    frame = table(10**6, levels).astype({"g": kind})
    fit = cr.fit(f"gaussian ~ {FORMULA}", frame)
    effects = pd.Series(np.r_[0, fit.coef[5:]] + fit.intercept, fit.levels["g"])

    def look_up():
        column = frame["g"]
        codes, labels = (
            (column.array.codes, column.array.categories)
            if kind == "category"
            else column.factorize()
        )
        found = effects[labels].to_numpy().take(codes)
        for name, coef in zip(NUMBERS, fit.coef, strict=False):
            found = linalg.blas.daxpy(frame[name].to_numpy(), found, a=coef)
        return found

    calls = {"credibly": lambda: fit.predict(frame), "NumPy": look_up}
    found = race(f"Prediction, 1e6 rows, {levels} levels as `{kind}`", 1, calls)
    assert_allclose(found, look_up(), atol=1e-12)


@pytest.mark.contestants("credibly", "NumPy")
def test_clusters_with_text_labels(race):
    frame = table(500_000, 20_000)
    X, y, labels = frame[NUMBERS].to_numpy(), frame["gaussian"].to_numpy(), frame["g"]

    def by_numpy():
        codes, groups = labels.factorize()
        design = np.vstack([np.ones(len(y)), X.T])
        bread = np.linalg.inv(design @ design.T)
        residuals = y - bread @ (design @ y) @ design
        totals = bread @ [np.bincount(codes, column * residuals) for column in design]
        factor = len(groups) / (len(groups) - 1) * (len(y) - 1) / (len(y) - len(design))
        return np.sqrt(factor * np.sum(totals**2, axis=1))

    calls = {"credibly": lambda: cr.fit(X, y, cluster=labels).stderr, "NumPy": by_numpy}
    found = race("Clustered errors, 500,000 rows, 20,000 text labels", 2, calls)
    assert_allclose(found, by_numpy(), rtol=1e-9)
