"""Each kernel's share of the machine's limit, and data as it really comes. Calls are whole."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from problems import linear, logistic, size

import credibly as cr

pytestmark = pytest.mark.benchmark(max_time=1, min_rounds=5)


@pytest.fixture(scope="module")
def peak():
    """Operations and bytes a second."""
    command = ["cargo", "bench", "--quiet", "--locked", "--bench", "peak"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    return [1e9 * float(word) for word in printed.split()]


def gram(rows, columns):
    X, y, coef, _ = linear(rows, columns)
    return lambda: cr.fit(X, y).coef, coef, 1e-9, (columns + 2) * (columns + 3), 8 * (columns + 1)


def proposals(rows, columns):
    """A product and 11 steps of a series for each of the 4,000 draws alone. They are multiply-adds
    in float32, of which each counts as one operation in float64."""
    X, y, coef, stderr = logistic(rows, columns)
    return (
        lambda: cr.posterior(X, y, family="binomial", seed=0).coef,
        coef,
        stderr,
        4000 * (columns + 11),
        0,
    )


def predictions(rows, columns):
    X, y, *_ = linear(rows, columns)
    fit = cr.fit(X, y)
    return (
        lambda: fit.predict(X),
        X @ fit.coef + fit.intercept,
        1e-12,
        11 * columns,
        8 * (columns + 1),
    )


@pytest.mark.parametrize(
    ("kernel", "rows", "columns"),
    [
        (gram, 10**6, 10),
        (gram, 10**6, 50),
        (predictions, 10**6, 50),
        (gram, 10**5, 500),
        (proposals, 3020, 5),
        (proposals, 20_000, 25),
    ],
)
def test_share_of_the_limit(benchmark, tabulate, peak, kernel, rows, columns):
    call, expected, slack, *work = kernel(rows, columns)
    assert np.all(np.abs(benchmark(call)[:1000] - expected[:1000]) < slack)
    seconds, least = benchmark.stats.stats.median, rows * np.divide(work, peak)
    headings = (
        f"Kernel, at {peak[0] / 1e9:.0f} GFLOP/s and {peak[1] / 1e9:.0f} GB/s",
        "Time",
        "Bound by",
        "Share",
    )
    bound = ["arithmetic", "memory"][least.argmax()]
    tabulate(
        headings,
        f"{kernel.__name__}, {size(rows, columns)}",
        f"{1e3 * seconds:.3g} ms",
        bound,
        f"{least.max() / seconds:.0%}",
    )


FORMS = {
    "Fortran order": lambda X, rng: (np.asfortranarray(X), None),
    "float32": lambda X, rng: (X.astype(np.float32), None),
    "weights": lambda X, rng: (X, rng.uniform(0.5, 2, len(X))),
    "dummy columns": lambda X, rng: (
        1.0 * (rng.integers(51, size=(len(X), 1)) == np.arange(50)),
        None,
    ),
    "correlations of 0.99": lambda X, rng: (X[:, :1] + 0.1 * X, None),
    "correlations of 0.9999": lambda X, rng: (X[:, :1] + 0.01 * X, None),
}


@pytest.fixture(scope="module", params=FORMS)
def form(request):
    X, y, *_ = linear(10**6, 50)
    X, weights = FORMS[request.param](X, np.random.default_rng(1))
    centred = X - np.average(X.astype(float), 0, weights)
    weighted = centred if weights is None else centred * weights[:, None]
    return request.param, X, y, weights, np.linalg.solve(weighted.T @ centred, weighted.T @ y)


@pytest.mark.benchmark(max_time=0.2, min_rounds=2)
@pytest.mark.contestants("credibly", "NumPy")
def test_real_forms(race, contestant, form):
    """NumPy's line has no intercept, errors or validation, and stays in float32 if X is."""
    name, X, y, weights, coef = form
    own = y.astype(X.dtype)

    def normal_equations():
        weighted = X if weights is None else X * weights[:, None]
        return np.linalg.solve(weighted.T @ X, weighted.T @ own)

    calls = {"credibly": lambda: cr.fit(X, y, weights=weights).coef, "NumPy": normal_equations}
    found = race(f"Least squares, {size(10**6, 50)}, {name}", None, calls)
    # With no intercept, the coefficients of dummies all move by one amount.
    assert np.ptp(found - coef) < (1e-7 if contestant == "credibly" else 0.05) * np.abs(coef).max()


@pytest.mark.benchmark(max_time=0.2, min_rounds=2)
@pytest.mark.contestants("credibly", "NumPy")
def test_prediction(race, contestant):
    X, y, *_ = linear(10**6, 50)
    fit = cr.fit(X, y)
    calls = {"credibly": lambda: fit.predict(X), "NumPy": lambda: X @ fit.coef + fit.intercept}
    found = race(f"Prediction, {size(10**6, 50)}", None, calls)
    np.testing.assert_allclose(found, y - fit.residuals, atol=1e-12)
