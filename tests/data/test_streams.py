"""Statistics in chunks."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import reference
from model.test_reference_least_squares import nist_design
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular

import credibly as cr

from_data = cr.SufficientStatistics.from_data


def digits(found, exact):
    return min(-np.log10(np.max(np.abs(found / exact - 1)) + 1e-17), 15)


@reference.cases("nist/*.json")
@pytest.mark.parametrize("copies", [1, 4000])
def test_nist_in_four_chunks_keeps_the_digits_of_qr(case, copies):
    """Copies of each row change no coefficient, and take the path for large chunks."""
    X, y, intercept = nist_design(case), np.array(case["y"], float), case["fit_intercept"]
    q, r = np.linalg.qr(np.column_stack([np.ones(len(y)), X]) if intercept else X)
    exact = np.array(case["exact_float64_coef"])
    chunks = (np.tile(part, copies) for part in np.array_split(np.arange(len(y)), 4))
    fit = cr.fit(sum(from_data(X[part], y[part]) for part in chunks), intercept=intercept)
    assert digits(fit.params, exact) >= (
        digits(solve_triangular(r, q.T @ y), exact) - 1 if copies == 1 else 9
    )


@pytest.mark.parametrize(
    "prior",
    [
        None,
        "evidence",
        cr.Prior(coef=cr.Normal(0, 1), sigma=cr.HalfCauchy(1)),
        cr.Prior(coef=cr.Laplace(0, 1)),
        cr.Prior(intercept=cr.StudentT(3, 0, 10)),
        cr.NormalInverseGamma(0, 0.1, 2, 1),
    ],
    ids=str,
)
def test_any_chunks_in_any_order_under_any_prior(data, rng, prior):
    X, y = data
    X[:5, 1], weights = 2 * X[:5, 0], rng.uniform(size=40)
    parts = np.split(np.arange(40), [0, 5, 6, 6, 8, 30])
    chunks = [
        pickle.loads(pickle.dumps(from_data(X[part], y[part], weights[part]))) for part in parts
    ]
    whole = cr.posterior(X, y, weights=weights, prior=prior, seed=0)
    for _ in range(3):
        merged = sum(chunks[k] for k in rng.permutation(len(chunks)))
        post = cr.posterior(merged, prior=prior, seed=0)
        slack = 1e-9 if post.method == "exact" else 6 * whole.diagnostics.mcse_mean
        assert np.all(np.abs(post.mean - whole.mean) <= slack)
        if not isinstance(prior, cr.NormalInverseGamma):
            expected = cr.fit(X, y, weights=weights, prior=prior).params
            assert_allclose(cr.fit(merged, prior=prior).params, expected, rtol=1e-7)


@pytest.mark.parametrize("rows", [3, 40_000])
@pytest.mark.parametrize("drift", [0, 1, 10**7])
def test_large_and_drifting_means(rng, rows, drift):
    """Whole numbers have exact products, and so an exact answer."""
    steps = np.repeat(np.arange(6), rows)[:, None]
    Z = rng.integers(-99, 99, size=(6 * rows, 3)) + drift * steps + [10**12, -(10**9), 10**13]
    Z[:, 2] += 2 * Z[:, 0] - 3 * Z[:, 1]
    fit = cr.fit(sum(from_data(part[:, :2], part[:, 2]) for part in np.split(Z.astype(float), 6)))
    design = np.column_stack([np.ones(len(Z), int), Z]).astype(object)
    with mpmath.workdps(90):
        gram = mpmath.matrix((design.T @ design).tolist())
        exact = mpmath.lu_solve(gram[:3, :3], gram[:3, 3])
        rss = gram[3, 3] - (gram[3, :3] * exact)[0]
    assert_allclose(fit.params, [float(one) for one in exact], rtol=1e-10)
    assert fit.rss == pytest.approx(float(rss), rel=1e-10)


def test_users_get_the_public_class(data, tmp_path):
    one = from_data(*data)
    one.save(tmp_path / "sums")
    loaded = cr.load(tmp_path / "sums")
    for found in loaded, sum([one, loaded]), one + from_data([], []), from_data(*data, like=one):
        assert type(found) is cr.SufficientStatistics


def test_an_empty_chunk_has_no_terms_to_share():
    table = pd.DataFrame({"x": [1.0, 2, 4], "y": [0.0, 1, 1]})
    with pytest.raises(cr.InputError, match="like has no rows"):
        from_data(table, like=from_data("y ~ log(x)", table[:0]))


def test_the_size_does_not_grow_with_the_stream(data):
    one = from_data(*data)
    assert len(pickle.dumps(sum([one] * 1000))) < len(pickle.dumps(one)) + 10


def test_chunks_of_a_formula_share_the_first_ones_terms(rng):
    table = pd.DataFrame({"x": rng.normal(size=60), "g": list("abc") * 10 + ["b"] * 30})
    table["y"] = np.exp(table.x + rng.normal(size=60)).mask(table.index == 59)
    formula = "log(y) ~ scale(x) * g"
    first, parts = (
        from_data(formula, table[:20]),
        [table[20:45], table[:0], table[45:59], table[59:]],
    )
    merged = sum((from_data(formula, part, like=first, missing="drop") for part in parts), first)
    fit, whole = cr.fit(merged), cr.fit(formula, table, missing="drop")
    assert_allclose(fit.predictive(table).interval(), whole.predictive(table).interval())
    assert fit.n_dropped == (from_data(formula, table[59:], missing="drop") + first).n_dropped == 1
    assert (from_data([], []) + first + from_data(formula, table[:0])).n_rows == 20
    with pytest.raises(cr.InputError, match="like=first"):
        first + from_data(formula, table[20:45])
