"""Curves from basis functions."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate

import credibly as cr

BASES = [cr.Polynomial(4), cr.GaussianBasis(5), cr.Spline(4)]


def by_position(prior):
    return replace(
        prior, coef=list(prior.coef.values()), intercept_at=list(prior.intercept_at.values())
    )


@pytest.fixture
def curve(rng):
    x = rng.uniform(1950, 2020, 80)
    return x, np.sin((x - 1950) / 12) + 0.2 * rng.normal(size=80)


@pytest.mark.parametrize("degree", [0, 1, 5, 25])
def test_polynomials_of_years_match_numpy(curve, degree):
    x, y = curve
    fit, new = cr.fit(x, y, basis=cr.Polynomial(degree)), np.linspace(1955, 2021, 9)
    assert_allclose(fit.predict(new), np.polynomial.Chebyshev.fit(x, y, degree)(new), rtol=1e-7)
    assert_allclose(fit.design(x).T @ fit.design(x) / 80, np.eye(degree), atol=1e-9)


def test_a_polynomial_is_well_conditioned_on_skewed_values(rng):
    x = np.exp(rng.normal(size=500))
    assert np.linalg.cond(cr.fit(x, np.log(x), basis=cr.Polynomial(12)).design(x)) < 1.01


def test_a_polynomial_has_its_powers(rng):
    x, y = rng.normal(size=(2, 30))
    assert_allclose(cr.fit(x, y, basis=cr.Polynomial(3)).polynomial.coef, np.polyfit(x, y, 3)[::-1])


def test_bumps_follow_their_formula(curve):
    x, y = curve
    for basis, centres, width in [
        (cr.GaussianBasis(4), np.linspace(x.min(), x.max(), 4), np.ptp(x) / 3),
        (cr.GaussianBasis([1960, 2000], width=7), [1960, 2000], 7),
    ]:
        assert_allclose(
            cr.fit(x, y, basis=basis).design([1900, 1990]),
            np.exp(-(np.subtract.outer([1900, 1990], centres) ** 2) / (2 * width**2)),
        )


def test_a_spline_spans_the_natural_cubics(curve):
    """Against their basis of truncated powers."""
    x, y = curve
    knots, new = np.quantile(x, np.linspace(0, 1, 6)), np.linspace(1900, 2100, 15)

    def powers(x):
        cubes = np.maximum(x[:, None] - knots, 0) ** 3
        slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
        return np.column_stack([x, slopes[:, :-1] - slopes[:, -1:]])

    fit = cr.fit(x, y, basis=cr.Spline(5))
    assert_allclose(fit.predict(new), cr.fit(powers(x), y).predict(powers(new)), rtol=1e-8)
    through = interpolate.CubicSpline(
        knots, fit.intercept + np.append(0, fit.coef), bc_type="natural"
    )
    assert_allclose(fit.fitted, through(x))


@pytest.mark.parametrize("basis", BASES, ids=repr)
@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
@pytest.mark.parametrize(
    "family", ["gaussian", "student_t", "binomial", "poisson", "negative_binomial"]
)
def test_every_family_and_verb_equals_its_own_columns(curve, rng, basis, verb, family):
    x, y = curve
    y = {"binomial": y + rng.logistic(size=80) > 0, "gaussian": y, "student_t": y}.get(
        family, rng.negative_binomial(2, 1 / (1 + np.exp(y)))
    )
    options = {"family": family} | ({"seed": 0} if verb is cr.posterior else {})
    result = pickle.loads(pickle.dumps(verb(x, y, basis=basis, **options)))
    if verb is cr.posterior:
        options["prior"] = by_position(result.prior)
    plain, new = verb(result.design(x), y, **options), [1940.0, 1999.0]
    assert_allclose(
        result.predictive(new).interval(), plain.predictive(result.design(new)).interval()
    )
    assert_allclose(result.predict(new[1]), result.predict(new)[1])


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_only_rows_that_count_teach_the_basis(curve, basis):
    x, y = curve
    wider, weights = np.append(x, [1e6, np.nan, 3000]), np.append(np.ones(80), [0, 1, 1])
    fit = cr.fit(wider, np.append(y, [0, 0, np.nan]), basis=basis, weights=weights, missing="drop")
    assert_allclose(fit.params, cr.fit(x, y, basis=basis).params)
    with pytest.raises(cr.InputError, match="column 0, row 81"):
        cr.fit(wider, np.append(y, [0, 0, 0]), basis=basis)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_an_update_keeps_the_first_basis(curve, basis):
    x, y = curve
    first = cr.posterior(x[:3], y[:3], basis=basis)
    updated = first.update(x[3:], y[3:])
    whole = cr.posterior(first.design(x), y, prior=by_position(updated.prior))
    assert_allclose(updated.mean, whole.mean, rtol=1e-7)
    with pytest.raises(cr.InputError, match="basis"):
        first.update(cr.SufficientStatistics.from_data(first.design(x), y))


def test_a_bump_that_no_row_reaches_keeps_a_sane_prior(rng):
    x = np.append(rng.uniform(0, 1, 20), rng.uniform(9, 10, 20))
    post = cr.posterior(x, np.sin(x) + 0.1 * rng.normal(size=40), basis=cr.GaussianBasis(21))
    among, between = post.predictive([0.5, 5], noise=False).sd
    assert 10 * among < between < 100


def test_frames_names_and_indicators(curve, rng):
    x, y = curve
    frame = pd.DataFrame({"year": x, "treated": rng.random(80) < 0.5, "dose": rng.random(80)})
    fit = cr.fit(frame, y, basis={"year": cr.Spline(2)})
    assert fit.names == ("intercept", "spline(year)[1]", "spline(year)[2]", "treated", "dose")
    assert_allclose(fit.predict(frame[["dose", "treated", "year"]]), fit.fitted)
    assert cr.fit(frame, y, basis=cr.Polynomial(2)).names[3:5] == ("treated", "poly(dose)[1]")
    numbered = cr.fit(frame.set_axis([1, 2, 3], axis=1), y, basis={1: cr.Spline(2)})
    assert_allclose(numbered.params, fit.params)
    post = cr.posterior(
        frame, y, basis={"year": cr.Spline(2)}, prior=cr.Prior(coef={"year": cr.Normal(0, 3)})
    )
    assert post.prior.coef["spline(year)[2]"] == cr.Normal(0, 3)
    ax = fit.plot.fit("year")
    along, adjusted = ax.collections[0].get_offsets().T
    assert_allclose(adjusted - np.interp(along, *ax.lines[0].get_data()), fit.residuals, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: cr.fit(0 * x, x, basis=cr.Spline(3)), "constant"),
        (lambda x: cr.fit(x, x, basis={"z": cr.Spline(3)}), "'z'"),
        (lambda x: cr.fit(x, x, basis=3), "basis must be"),
        (lambda x: cr.fit(x, x, basis=cr.Polynomial(9)), "Too few rows"),
        (lambda x: cr.fit(x, x**3, basis=cr.Polynomial(2)).predict([1e200]), "overflows"),
        (
            lambda x: cr.fit(np.tile(x, 10**5), np.tile(x, 10**5), basis=cr.GaussianBasis(5000)),
            "limit",
        ),
        (lambda x: cr.fit(x + 1e9, x**3, basis=cr.Polynomial(3)).polynomial, "cancel"),
        (lambda x: cr.fit(np.exp(np.arange(40)), np.arange(40), basis=cr.Polynomial(20)), "skewed"),
        (lambda x: cr.Polynomial(10**6), "limit"),
        (lambda x: cr.GaussianBasis([1, 1]), "distinct"),
    ],
)
def test_refusals(call, text):
    with pytest.raises(cr.InputError, match=text):
        call(np.arange(6.0))
