"""Large inputs against exact arithmetic, on both sides of each switch between paths."""

import numpy as np
import oracles
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import credibly as cr
from credibly import _core
from credibly.data.rows import Rows
from credibly.data.schema import Schema
from credibly.execution import Execution

ROWS, COLUMNS = 8000, 10


def problem(gap=1.0, noise=1.0, rows=ROWS, columns=COLUMNS, seed=0):
    """The last column is `gap` away from the span of the others, and one coefficient is zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X[:, -1] = X[:, :-1].mean(axis=1) + gap * X[:, -1]
    X = (X + rng.normal(size=columns) * 3) * 10.0 ** rng.integers(-3, 4, columns)
    coef = rng.normal(size=columns) / X.std(axis=0)
    coef[0] = 0
    return X, 1 + X @ coef + noise * rng.normal(size=rows)


def path(X, y):
    """Whether the products were in double-double, and whether the residuals were refined."""
    double, refinements = _core.accumulate(Rows(Schema(X.shape[1]), X, y), True, Execution())[3]
    return double, refinements > 0


def assert_nine_digits(X, y, **options):
    fit, exact = cr.fit(X, y, **options), oracles.least_squares(X, y, **options)
    assert oracles.worst_error(fit, exact) < 1e-9
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-8)


def either_side(changed, easy, hard):
    """Two values within a percent of each other, between which `changed` turns true."""
    assert not changed(easy)
    assert changed(hard)
    while easy / hard > 1.01:
        middle = np.sqrt(easy * hard)
        easy, hard = (easy, middle) if changed(middle) else (middle, hard)
    return easy, hard


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-4, 1e-7, 1e-10])
@pytest.mark.parametrize("noise", [100, 1e-2, 1e-6, 1e-11, 0])
def test_any_conditioning_and_any_noise(gap, noise):
    assert_nine_digits(*problem(gap, noise))


@pytest.mark.parametrize("seed", range(3))
def test_the_switch_to_refinement(seed):
    for noise in either_side(lambda v: path(*problem(noise=v, seed=seed))[1], 1.0, 1e-6):
        assert_nine_digits(*problem(noise=noise, seed=seed))


@pytest.mark.parametrize("noise", [1, 1e-9])
def test_the_switch_to_double_products(noise):
    for gap in either_side(lambda v: path(*problem(v, noise))[0], 1.0, 1e-6):
        assert_nine_digits(*problem(gap, noise))


def test_the_switch_to_refining_double_products():
    for noise in either_side(lambda v: path(*problem(1e-4, v))[1], 1.0, 1e-12):
        assert_nine_digits(*problem(1e-4, noise))


def test_the_switch_from_small_problems():
    most = 2**20 // (COLUMNS + 2) ** 2
    for rows, double in (most, True), (most + 1, False):
        assert path(*problem(rows=rows))[0] == double
        assert_nine_digits(*problem(rows=rows))


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
@pytest.mark.parametrize("noise", [1, 1e-12])
def test_the_switch_to_leaving_a_column_out(noise):
    kept, left_out = either_side(lambda v: bool(cr.fit(*problem(v, noise)).aliased), 1e-8, 1e-14)
    assert kept < 1e-10
    assert_nine_digits(*problem(kept, noise))
    X, y = problem(left_out, noise)
    assert_allclose(cr.fit(X, y).params[:-1], oracles.least_squares(X[:, :-1], y).params, rtol=1e-9)


@pytest.mark.parametrize("columns", [8, 9])
@pytest.mark.parametrize("gap", [1, 3e-3, 1e-4, 1e-9])
def test_solving_merged_statistics_in_either_precision(columns, gap):
    X, y = problem(gap, 1e-7, rows=30_000, columns=columns)
    X, y = X[order := np.argsort(X[:, 1])], y[order]
    parts = [
        cr.SufficientStatistics.from_data(X[s], y[s])
        for s in np.split(np.arange(30_000), [1, 4, 14_000])
    ]
    assert oracles.worst_error(cr.fit(sum(parts)), oracles.least_squares(X, y)) < 1e-9


@pytest.mark.parametrize("gap", [1, 1e-8])
@pytest.mark.parametrize("noise", [1, 1e-10])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_of_any_size(rng, gap, noise, intercept):
    X, y = problem(gap, noise)
    weights = 10 ** rng.uniform(-8, 8, ROWS) * (rng.random(ROWS) > 0.1)
    assert_nine_digits(X, y - (not intercept), weights=weights, intercept=intercept)


def test_light_rows_far_from_the_rest(rng):
    """The sampled shift lands among rows that hardly count."""
    X, y = problem()
    weights = np.where(rng.random(ROWS) < 0.9, 1e-24, 1.0)
    X[weights < 1, 0] += 1e9
    assert_nine_digits(X, y, weights=weights)


def test_repeated_values_whose_rounding_errors_do_not_average_out(rng):
    X = rng.choice([0.1, 0.7, 1e3 / 3], size=(150_000, 2)) + np.array([0, 1.7e9])
    for noise in 3, 0.1, 1e-3:
        assert_nine_digits(X, X[:, 0] + rng.choice([-noise, noise], len(X)))


@pytest.mark.parametrize("rows", [50, ROWS])
@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1e200, 1), (1e-200, 1), (1, 1e200), (1e-170, 1e-170)]
)
def test_magnitudes_whose_squares_overflow(rows, x_unit, y_unit):
    X, y = problem(rows=rows)
    X[:, :2] *= x_unit
    assert_nine_digits(X, y * y_unit)


def test_a_large_offset_loses_no_digits(rng):
    X, y = problem()
    offset = np.round(rng.normal(size=ROWS) * 1e12)
    total = y + offset
    assert (
        oracles.worst_error(
            cr.fit(X, total, offset=offset), oracles.least_squares(X, total - offset)
        )
        < 1e-9
    )


def test_residuals_of_a_nearly_perfect_ill_conditioned_fit():
    fit = cr.fit(*problem(1e-9, 1e-13))
    assert_allclose(np.sum(fit.residuals**2), fit.rss, rtol=1e-9)


powers = st.lists(st.integers(-300, 300), min_size=3, max_size=3)
origins = st.lists(st.integers(-(2**38), 2**38), min_size=3, max_size=3)


@given(powers, origins, st.sampled_from([12, 50_000]), st.sampled_from([cr.fit, cr.posterior]))
def test_units_and_origins_change_only_their_own_coefficients(powers, origins, rows, verb):
    rng = np.random.default_rng(rows)
    # Multiples of 1/1024 survive the shift exactly, so the answers must agree to rounding.
    X = np.round(rng.normal(size=(rows, 3)) * 1024) / 1024
    y = 1 + X @ [1, -2, 0.5] + rng.normal(size=rows)
    units = 5 * 2.0 ** np.array(powers)
    moved_X = (X + origins) * units
    plain, moved = verb(X, y), verb(moved_X, y)
    assert_allclose(moved.coef * units, plain.coef, rtol=1e-9)
    assert_allclose(moved.interval()[1:4] * units[:, None], plain.interval()[1:4], rtol=1e-8)
    shift = np.abs(origins) @ np.abs(plain.coef) + 1
    assert_allclose(moved.intercept, plain.intercept - plain.coef @ origins, atol=1e-10 * shift)
    for noise in True, False:
        after, before = moved.predictive(moved_X[:5], noise), plain.predictive(X[:5], noise)
        assert_allclose(
            after.interval(), before.interval(), atol=1e-4 if verb is cr.posterior else 1e-9
        )
