"""Odd shapes, layouts, types and magnitudes give a right answer or one of our errors.

`CREDIBLY_EXAMPLES` lengthens these tests.
"""

from contextlib import suppress

import mpmath
import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")

DTYPES = ["f8", "f8", "f8", "f4", "f2", ">f8", "i8", "i1", "u4", "?", "O"]
POWERS = [0, 0, 0, 0, 3, -3, 20, -20, 150, -150, 300, -300]
FAMILIES = ["gaussian", "student_t", "binomial", "poisson", "negative_binomial"]


def unaligned(array):
    buffer = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    buffer[...] = array
    return buffer


LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    lambda a: np.repeat(a, 2, axis=0)[::2],
    lambda a: a[::-1].copy()[::-1],
    lambda a: a if a.dtype == object or not a.size else unaligned(a),
    np.ma.asarray,
]


@st.composite
def problems(draw, families=FAMILIES):
    """X, y and the options that go with them."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.sampled_from([30, 9, 70, 257, 3, 2, 1, 0])), draw(st.sampled_from([2, 1, 5, 0]))
    family, X = draw(st.sampled_from(families)), rng.normal(size=(n, p))
    linear = X @ rng.normal(size=p) / 2
    y = {
        "binomial": rng.logistic(size=n) < linear,
        "poisson": rng.poisson(np.exp(linear)),
        "negative_binomial": rng.poisson(np.exp(linear) * rng.exponential(3, size=n)),
    }.get(family, (linear + rng.normal(size=n)) * 10.0 ** draw(st.sampled_from(POWERS)))
    for column in X.T:
        odd = draw(st.sampled_from([None, None, None, 0, X[:, 0], column.round(), column + 1e7]))
        column[:] = column if odd is None else odd
    with np.errstate(all="ignore"):
        X = X * [10.0 ** draw(st.sampled_from(POWERS)) for _ in range(p)]
        X = X.astype(draw(st.sampled_from(DTYPES)))
    options = {"family": family, "intercept": draw(st.sampled_from([True, True, False]))}
    if draw(st.sampled_from([False, False, True])):
        options["weights"] = rng.integers(3, size=n) * 10.0 ** draw(st.sampled_from([0, 0, 9, -9]))
    return draw(st.sampled_from(LAYOUTS))(X), draw(st.sampled_from(LAYOUTS))(y), options


def assert_no_silent_nan(result, X):
    """Only what is documented to be NaN may be: an aliased column, or errors with no spare rows."""
    present = np.delete(
        np.arange(len(result.names)),
        np.add(result.aliased, result.names[:1] == ("intercept",)).astype(int),
    )
    saturated = getattr(result, "df_residual", 1) == 0
    asks = [
        lambda: result.coef,
        lambda: result.predict(X[:3]),
        lambda: 0 if saturated else result.interval()[present],
        lambda: result.predictive(X[:2]).interval(),
        lambda: result.predictive(X[:2], noise=False).interval(),
        lambda: result.log_likelihood if isinstance(result, cr.Fit) else result.mean,
        lambda: len(result.summary()),
    ]
    for ask in asks:
        with suppress(cr.CrediblyError):
            assert not np.isnan(ask()).any()


@given(problems(["gaussian"]))
def test_least_squares_is_exact_or_refused(problem):
    X, y, options = problem
    try:
        fit = cr.fit(X, y, **options)
    except cr.InputError:
        return
    assert_no_silent_nan(fit, X)
    columns = [np.ones(len(y))] * options["intercept"] + list(
        np.delete(np.array(X, float), fit.aliased, 1).T
    )
    if not columns:
        return
    weights = options.get("weights", np.ones(len(y)))
    with mpmath.workdps(1400):
        rows = [[mpmath.mpf(float(v)) for v in column] for column in (*columns, y)]
        weighted = [
            [w * v for w, v in zip(weights.tolist(), row, strict=True)] for row in rows[:-1]
        ]
        gram = mpmath.matrix([[mpmath.fdot(a, b) for b in rows] for a in weighted])
        exact = np.array(
            [float(v) for v in mpmath.lu_solve(gram[:, : len(columns)], gram[:, len(columns)])]
        )
    kept = np.delete(
        np.arange(len(fit.params)), np.add(fit.aliased, options["intercept"]).astype(int)
    )
    slack = 1e-8 * np.fmax(np.abs(exact), fit.stderr[kept]) + 1e-307
    assert np.all(np.abs(fit.params[kept] - exact) <= slack) or not fit.df_residual


@given(
    problems(),
    st.sampled_from(
        [
            {},
            {},
            {"cov": "HC1"},
            {"prior": cr.Prior(coef=cr.Laplace(0, 1))},
            {"loss": "huber"},
            {"loss": "absolute"},
            {"basis": cr.Spline(3)},
        ]
    ),
)
def test_any_fit_ignores_the_layout_or_is_refused(problem, more):
    X, y, options = problem
    try:
        fit = cr.fit(X, y, **options, **more)
    except cr.CrediblyError:
        return
    assert_no_silent_nan(fit, X)
    plain = cr.fit(np.array(X, float, order="C"), np.array(y, float), **options, **more)
    assert_allclose(fit.params, plain.params, rtol=1e-9)


@given(problems(), st.sampled_from(["auto", "auto", "laplace"]))
def test_any_posterior_is_finite_or_refused(problem, method):
    X, y, options = problem
    with suppress(cr.CrediblyError):
        post = cr.posterior(X, y, **options, method=method, draws=250, seed=0, check=False)
        assert_no_silent_nan(post, X)
        assert np.isfinite(post.draws).all()


@given(problems(["gaussian"]), st.lists(st.integers(0, 70), max_size=4))
def test_statistics_in_chunks_equal_the_whole(problem, cuts):
    X, y, options = problem
    weights, from_data = options.get("weights", np.ones(len(y))), cr.SufficientStatistics.from_data
    try:
        whole = from_data(X, y, weights)
    except cr.InputError:
        return
    parts = np.split(np.arange(len(y)), sorted(cuts))
    merged = sum(from_data(X[part], y[part], weights[part]) for part in parts)
    assert merged.n_rows == whole.n_rows
    assert np.all(np.abs(merged.means - whole.means) <= 1e-13 * (np.abs(whole.means) + whole.sds))
    assert np.all(np.abs(merged.sds - whole.sds) <= 1e-13 * (np.abs(whole.means) + whole.sds))
