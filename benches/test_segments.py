"""10,000 models of 80 rows and 2 predictors by `by=`, against loops that make the same table."""

from itertools import pairwise

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import credibly as cr

SEGMENTS, ROWS = 10_000, 80
SIZE = f"{SEGMENTS:,} segments of {ROWS} \N{MULTIPLICATION SIGN} 2"


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    labels = np.arange(SEGMENTS).repeat(ROWS)
    X = random.normal(size=(len(labels), 2))
    linear = 0.2 + X @ [0.5, -0.3]
    classes = (random.random(len(labels)) < special.expit(linear)).astype(float)
    return labels, X, linear + random.normal(size=len(labels)), classes


def parts(labels, X, y):
    """Each segment's design and response."""
    order = np.argsort(labels, kind="stable")
    design, y = sm.add_constant(X.take(order, axis=0), has_constant="add"), y[order]
    bounds = [0, *(np.flatnonzero(np.diff(labels[order])) + 1).tolist(), len(y)]
    return ((design[a:b], y[a:b]) for a, b in pairwise(bounds))


def with_tests(estimates, errors, freedom=np.inf):
    """Intervals and p-values, for all the segments at once."""
    estimates, errors = np.array(estimates), np.array(errors)
    distinct, places = np.unique(freedom, return_inverse=True)
    reach = special.stdtrit(distinct, 0.975)[places].reshape(-1, 1) * errors
    pvalues = 2 * special.stdtr(np.reshape(freedom, (-1, 1)), -abs(estimates / errors))
    columns = estimates, errors, estimates - reach, estimates + reach, pvalues
    names = "estimate", "stderr", "lower", "upper", "pvalue"
    return {name: one.ravel() for name, one in zip(names, columns, strict=True)}


def numpy_loop(labels, X, y):
    """The normal equations, which are quicker than `lstsq` and give the errors too."""
    estimates, units, squares, freedom = [], [], [], []
    for design, response in parts(labels, X, y):
        inverse = np.linalg.inv(design.T @ design)
        estimates.append(estimate := inverse @ (response @ design))
        residuals = response - design @ estimate
        units.append(inverse.diagonal())
        squares.append(residuals @ residuals)
        freedom.append(len(response) - len(estimate))
    errors = np.sqrt(np.array(units) * (np.array(squares) / freedom)[:, None])
    return with_tests(estimates, errors, freedom)


def logit_loop(labels, X, y):
    fits = (sm.Logit(y, X, check_rank=False).fit(disp=0) for X, y in parts(labels, X, y))
    return with_tests(*zip(*((fit.params, fit.bse) for fit in fits), strict=True))


def ols_loop(labels, X, y):
    fits = (sm.OLS(y, X, hasconst=True).fit() for X, y in parts(labels, X, y))
    return with_tests(*zip(*((fit.params, fit.bse, fit.df_resid) for fit in fits), strict=True))


def check(found, verb, labels, X, y, **options):
    """Against separate calls, on some of the segments."""
    for label in range(0, SEGMENTS, 500):
        alone = verb(X[labels == label], y[labels == label], **options)
        size = len(alone.names)
        ends = [found[end][size * label :][:size] for end in ("lower", "upper")]
        np.testing.assert_allclose(np.transpose(ends), alone.interval(), atol=1e-7)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.contestants("credibly", "NumPy loop")
def test_least_squares(race, table, order):
    labels, X, y, _ = table
    if order == "shuffled":
        rows = np.random.default_rng(1).permutation(len(y))
        labels, X, y = labels[rows], X[rows], y[rows]
    calls = {
        "credibly": lambda: cr.fit(X, y, by=labels).table(),
        "NumPy loop": lambda: numpy_loop(labels, X, y),
    }
    check(race(f"Least squares, {SIZE}, {order}", 10, calls), cr.fit, labels, X, y)


@pytest.mark.contestants("credibly", "statsmodels loop")
def test_logistic(race, table):
    labels, X, _, y = table
    calls = {
        "credibly": lambda: cr.fit(X, y, family="binomial", by=labels).table(),
        "statsmodels loop": lambda: logit_loop(labels, X, y),
    }
    found = race(f"Logistic, {SIZE}", 10, calls, once=True)
    check(found, cr.fit, labels, X, y, family="binomial")


@pytest.mark.contestants("credibly", "statsmodels loop")
def test_exact_posteriors(race, contestant, table):
    labels, X, y, _ = table
    calls = {
        "credibly": lambda: cr.posterior(X, y, by=labels).table(),
        "statsmodels loop": lambda: ols_loop(labels, X, y),
    }
    found = race(f"Exact posteriors against least squares, {SIZE}", 5, calls, once=True)
    check(found, cr.posterior if contestant == "credibly" else cr.fit, labels, X, y)
