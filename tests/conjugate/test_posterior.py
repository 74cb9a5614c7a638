"""Exact posteriors against closed forms, and against quadrature of the plain formulas."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats

import credibly as cr

LOCS, SCALES = np.array([1.0, 0.5, 0.0, 2.0]), np.array([8.0, 1.0, 0.3, 2.0])
FLAT = cr.Prior(intercept=cr.Flat(), coef=cr.Flat(), sigma=cr.Flat())


def normal_prior(sigma, intercept=None):
    return cr.Prior(
        intercept=intercept or cr.Normal(1, 8), coef=cr.Normal(LOCS[1:], SCALES[1:]), sigma=sigma
    )


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def given_sigma(X, y, sigma, weights=1.0, locs=LOCS, scales=SCALES):
    """The textbook posterior mean and covariance, and the log evidence."""
    D, precisions = with_ones(X), np.ones(len(y)) * weights / sigma**2
    cov = np.linalg.inv((D.T * precisions) @ D + np.diag(scales**-2.0))
    mean = cov @ (D.T @ (precisions * y) + locs / scales**2)
    at_mean = (
        stats.norm.logpdf(y, D @ mean, precisions**-0.5).sum()
        + stats.norm.logpdf(mean, locs, scales).sum()
    )
    return mean, cov, at_mean + 0.5 * np.linalg.slogdet(2 * np.pi * cov)[1]


def test_known_noise(data, rng):
    X, y = data
    weights = rng.uniform(0.5, 2, 40)
    post = cr.posterior(X, y, prior=normal_prior(1.3), weights=weights)
    mean, cov, _ = given_sigma(X, y, 1.3, weights)
    D = with_ones(X)
    marginal = stats.multivariate_normal(
        D @ LOCS, (D * SCALES**2) @ D.T + np.diag(1.3**2 / weights)
    )
    assert post.names == ("intercept", "x0", "x1", "x2")
    assert_allclose([post.mean, post.map], [mean, mean], rtol=1e-10)
    assert_allclose(post.cov, cov, rtol=1e-9)
    assert_allclose(post.log_evidence, marginal.logpdf(y), rtol=1e-11)
    assert_allclose(post.interval(0.9).T, stats.norm.interval(0.9, mean, np.diag(cov) ** 0.5))
    variance = np.einsum("ij,jk,ik->i", D, cov, D)
    assert_allclose(post.predictive(X, noise=False).sd ** 2, variance)
    assert_allclose(post.predictive(X, weights=weights).sd ** 2, variance + 1.3**2 / weights)


@pytest.mark.parametrize("rows", [2, 40])
def test_normal_inverse_gamma(data, rng, rows):
    X, y = (values[:rows] for values in data)
    half = rng.normal(size=(4, 4))
    precision, D = half @ half.T + np.eye(4), with_ones(X)
    post = cr.posterior(X, y, prior=cr.NormalInverseGamma(LOCS, precision, 2.5, 3.0))
    unscaled = np.linalg.inv(precision + D.T @ D)
    mean = unscaled @ (precision @ LOCS + D.T @ y)
    shape = 2.5 + rows / 2
    scale = 3 + (np.sum((y - D @ mean) ** 2) + (mean - LOCS) @ precision @ (mean - LOCS)) / 2
    variance = stats.invgamma(shape, scale=scale)
    sigma_mean = variance.expect(np.sqrt)
    assert_allclose(post.mean, [*mean, sigma_mean], rtol=1e-8)
    assert_allclose(post.cov[:4, :4], unscaled * variance.mean(), rtol=1e-8)
    assert_allclose(post.sd[-1] ** 2, variance.mean() - sigma_mean**2, rtol=1e-6)
    assert_allclose(post.interval()[-1], np.sqrt(variance.interval(0.95)))
    spread = (D @ np.linalg.solve(precision, D.T) + np.eye(rows)) * 3 / 2.5
    assert_allclose(post.log_evidence, stats.multivariate_t(D @ LOCS, spread, df=5).logpdf(y))
    new = stats.t(2 * shape, D[0] @ mean, np.sqrt(scale / shape * (1 + D[0] @ unscaled @ D[0])))
    assert_allclose(post.predictive(X[:1]).logpdf(3.0), [new.logpdf(3.0)])

    def joint(sigma):
        return variance.logpdf(sigma**2) + np.log(2 * sigma) - 4 * np.log(sigma)

    best = optimize.minimize_scalar(lambda s: -joint(s), bounds=(0.1, 20), options={"xatol": 1e-9})
    assert_allclose(post.map, [*mean, best.x], rtol=1e-6)


SIGMA_PRIORS = [
    (cr.Exponential(0.7), stats.expon(scale=1 / 0.7)),
    (cr.HalfNormal(0.2), stats.halfnorm(scale=0.2)),
    (cr.HalfCauchy(2), stats.halfcauchy(scale=2)),
    (cr.Gamma(3, 2), stats.gamma(3, scale=0.5)),
    (cr.InverseGamma(3, 2), stats.invgamma(3, scale=2)),
    (cr.Uniform(0.5, 1.4), stats.uniform(0.5, 0.9)),
    (cr.Uniform(-1, 3), stats.uniform(-1, 4)),
    (cr.Normal(0.5, 2), stats.norm(0.5, 2)),
    (cr.Laplace(1.4, 0.1), stats.laplace(1.4, 0.1)),
    (cr.Cauchy(3, 1e-3), stats.cauchy(3, 1e-3)),
]


@pytest.mark.parametrize(
    ("prior", "peer"), SIGMA_PRIORS, ids=[repr(pair[0]) for pair in SIGMA_PRIORS]
)
@pytest.mark.parametrize("rows", [6, 40])
def test_any_prior_on_sigma(data, prior, peer, rows):
    X, y = (values[:rows] for values in data)
    post = cr.posterior(X, y, prior=normal_prior(prior))
    new = np.array([1, 3.0, 20, -2])
    interval, predictive = post.interval(), post.predictive([new[1:]])
    ends = predictive.interval(0.99)[0]

    def integrand(sigma):
        mean, cov, log_evidence = given_sigma(X, y, sigma)
        observation = new @ mean, np.sqrt(new @ cov @ new + sigma**2)
        every = np.append(mean, sigma) - post.mean
        second = np.outer(every, every) + np.pad(cov, (0, 1))
        values = [
            1,
            *every,
            *second.ravel(),
            *stats.norm.cdf(ends, *observation),
            stats.norm.pdf(0, *observation),
        ]
        values += [*stats.norm.cdf(interval[1], mean[1], cov[1, 1] ** 0.5), *(sigma < interval[-1])]
        return (
            np.array(values)
            * np.exp(log_evidence - post.log_evidence)
            * peer.pdf(sigma)
            / peer.sf(0)
        )

    low, high = max(peer.support()[0], 0), min(peer.support()[1], 2e3)
    marks = [mark for mark in (*interval[-1], peer.median(), 10, 100) if low < mark < high]
    found = integrate.quad_vec(integrand, low, high, points=marks, epsabs=1e-9)[0]
    assert_allclose(found[:6], [1, 0, 0, 0, 0, 0], atol=1e-7)
    assert_allclose(post.cov.ravel(), found[6:31], atol=1e-7, rtol=1e-7)
    density = np.exp(predictive.logpdf(0.0))[0]
    assert_allclose(found[31:], [0.005, 0.995, density, 0.025, 0.975, 0.025, 0.975], atol=1e-8)


@pytest.mark.parametrize(
    "intercept", [(cr.Normal(1, 8), stats.norm(1, 8)), (cr.StudentT(3, -9, 1), stats.t(3, -9, 1))]
)
def test_the_map_is_the_joint_mode(data, intercept):
    X, y = data

    def log_density(theta):
        prior = (
            intercept[1].logpdf(theta[0])
            + stats.norm.logpdf(theta[1:4], LOCS[1:], SCALES[1:]).sum()
        )
        return (
            prior - 0.7 * theta[4] + stats.norm.logpdf(y, with_ones(X) @ theta[:4], theta[4]).sum()
        )

    post = cr.posterior(X, y, prior=normal_prior(cr.Exponential(0.7), intercept[0]))
    best = optimize.minimize(lambda theta: -log_density(theta), post.mean, jac="3-point", tol=1e-9)
    assert_allclose(post.map, best.x, atol=1e-5)


@pytest.mark.parametrize(("df", "loc"), [(1, 0), (3, 30), (50, 2)])
def test_a_student_t_intercept(data, df, loc):
    X, y = data
    post = cr.posterior(X, y, prior=normal_prior(1.5, cr.StudentT(df, loc, 1)))
    upper = post.interval()[0, 1]
    marginal = stats.multivariate_normal(
        X @ LOCS[1:], (X * SCALES[1:] ** 2) @ X.T + 1.5**2 * np.eye(40)
    )

    def integrand(a):
        density = np.exp(marginal.logpdf(y - a) + stats.t.logpdf(a, df, loc) - post.log_evidence)
        return density * np.array([1, a, (a - post.mean[0]) ** 2, a < upper])

    found = integrate.quad_vec(integrand, -60, 60, points=[loc, upper])[0]
    assert_allclose(found, [1, post.mean[0], post.sd[0] ** 2, 0.975], rtol=1e-7)


@pytest.mark.parametrize("rows", [7, 8, 40, 500_000])
def test_flat_priors_give_a_t_distribution_about_least_squares(rng, rows):
    X = rng.normal(size=(rows, 3))
    y = X.sum(axis=1) + rng.normal(size=rows)
    post, fit = cr.posterior(X, y, prior=FLAT), cr.fit(X, y)
    df = rows - 5
    marginal = stats.t(df, fit.params, fit.stderr * np.sqrt((df + 1) / df))
    assert_allclose(post.interval(0.99)[:4].T, marginal.interval(0.99), rtol=1e-8)
    assert_allclose(post.sd[:4], marginal.std(), rtol=1e-8)
    assert_allclose(
        post.interval()[4] ** 2, stats.invgamma(df / 2, scale=fit.rss / 2).interval(0.95)
    )
    assert_allclose(post.map, [*fit.params, fit.sigma_ml], rtol=1e-6)
    with pytest.raises(cr.UndefinedError, match="improper"):
        _ = post.log_evidence


def test_too_few_rows_for_flat_priors(data):
    X, y = data
    with pytest.raises(cr.InputError, match=r"3 rows for 4 parameters.*prior"):
        cr.posterior(X[:3], y[:3], prior=FLAT)
    with pytest.raises(cr.InputError, match="improper"):
        cr.posterior(X[:5], y[:5], prior=FLAT)


def test_two_modes_of_sigma_when_the_prior_contradicts_the_data():
    """Either the prior is right and the noise is large, or the data are."""
    y = 15.0 + np.array([-1.0, 1.0] * 15)
    post = cr.posterior(
        np.empty((30, 0)), y, prior=cr.Prior(intercept=cr.Normal(0, 1.21), sigma=cr.HalfCauchy(5))
    )
    sigma = np.linspace(0.3, 80, 400_001)
    log_density = -29 * np.log(sigma) - 15 / sigma**2 + stats.halfcauchy.logpdf(sigma, scale=5)
    density = np.exp(log_density + stats.norm.logpdf(15, 0, np.sqrt(1.21**2 + sigma**2 / 30)))
    density /= density.sum()
    assert 0.1 < density[sigma < 5].sum() < 0.9
    assert_allclose(post.mean[1], density @ sigma, rtol=1e-8)
    for probability, end in zip([0.025, 0.975], post.interval()[0], strict=True):
        variance = 1 / (30 / sigma**2 + 1.21**-2)
        assert_allclose(
            density @ stats.norm.cdf(end, variance * 450 / sigma**2, variance**0.5), probability
        )


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([3, 5, 30]), st.booleans())
def test_priors_in_user_units_on_badly_scaled_columns(seed, columns, rows, one_scale):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, columns))
    X = (Z + rng.choice([0, 1e3, 1e7], columns)) * 10.0 ** rng.integers(-9, 10, columns)
    y = Z.sum(axis=1) + rng.normal(size=rows)
    scales = np.ones(columns + 1) * 10.0 ** rng.integers(-3, 13, None if one_scale else columns + 1)
    scales[rng.random(columns + 1) < 0.25 * (rows == 30)] = np.inf
    priors = [cr.Flat() if scale == np.inf else cr.Normal(0, scale) for scale in scales]
    post = cr.posterior(X, y, prior=cr.Prior(intercept=priors[0], coef=priors[1:], sigma=0.5))
    mean, sd = oracles.known_noise_posterior(X, y, 0.5, np.zeros(columns + 1), scales)
    assert np.max(np.abs(post.mean - mean) / sd) < 1e-6
    assert_allclose(post.sd, sd, rtol=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(40, 20), (12, 25)])
def test_many_priors_that_differ_by_thirty_orders_of_magnitude(rng, rows, columns):
    X, y = 2000 + rng.normal(size=(rows, columns)), rng.normal(size=rows)
    scales = 10.0 ** rng.integers(-20, 11, columns + 1)
    prior = cr.Prior(intercept=cr.Normal(0, scales[0]), coef=cr.Normal(0, scales[1:]), sigma=0.5)
    post = cr.posterior(X, y, prior=prior)
    mean, sd = oracles.known_noise_posterior(X, y, 0.5, np.zeros(columns + 1), scales)
    assert np.max(np.abs(post.mean - mean) / sd) < 1e-8
    assert_allclose(post.sd, sd, rtol=1e-8)


def test_a_prior_too_wide_for_float64_is_refused(data):
    with pytest.raises(cr.InputError, match="too large for these data"):
        cr.posterior(1e10 * data[0], data[1], prior=cr.Prior(coef=cr.Normal(0, 1e300)))


def test_a_model_that_leaves_out_all_but_sigma(rng):
    y = rng.normal(size=9)
    prior = cr.Prior(coef=cr.Flat(), sigma=cr.Flat())
    with pytest.warns(cr.CrediblyWarning, match="aliased"):
        post = cr.posterior(np.zeros(9), y, intercept=False, prior=prior, seed=0)
    variance = stats.invgamma(4, scale=y @ y / 2)
    assert_allclose(post.interval()[1] ** 2, variance.interval(0.95))
    assert_allclose(post.cov, [[np.nan, np.nan], [np.nan, variance.mean() - post.mean[1] ** 2]])
    assert stats.kstest(post.draws[..., 1].ravel() ** 2, variance.cdf).pvalue > 1e-4
    assert_allclose(post.predictive([0]).sd, variance.mean() ** 0.5)


def test_more_columns_than_rows_and_repeated_columns(rng):
    X, y = rng.normal(size=(8, 30)), rng.normal(size=8)
    X[:, 1] = X[:, 0]
    post = cr.posterior(
        X, y, prior=cr.Prior(intercept=cr.Normal(0, 2), coef=cr.Normal(0, 2), sigma=0.4)
    )
    mean, cov, log_evidence = given_sigma(X, y, 0.4, locs=np.zeros(31), scales=np.full(31, 2.0))
    assert_allclose(post.mean, mean, atol=1e-10)
    assert_allclose(post.cov, cov, atol=1e-10)
    assert_allclose(post.log_evidence, log_evidence)
    default = cr.posterior(X, y)
    assert default.aliased == ()
    assert_allclose(default.coef[0], default.coef[1])
    assert default.map[-1] == 0
    assert_allclose(with_ones(X) @ default.map[:-1], y)


def test_the_default_prior_follows_rstanarm(data):
    X, y = data
    s, post = y.std(ddof=1), cr.posterior(X, y)
    coef = [cr.Normal(0, 2.5 * s / sd) for sd in X.std(axis=0, ddof=1)]
    prior = cr.Prior(intercept=cr.Normal(y.mean(), 2.5 * s), coef=coef, sigma=cr.Exponential(1 / s))
    centred = cr.posterior(X - X.mean(axis=0), y, prior=prior)
    assert_allclose(post.mean[1:], centred.mean[1:], rtol=1e-10)
    assert_allclose(post.predict([X.mean(axis=0)]), centred.intercept)
    assert_allclose(post.log_evidence, centred.log_evidence)
    assert repr(coef[1]) in post.summary()
    assert (
        cr.posterior(X, y, prior=cr.Prior(coef={"x1": cr.Normal(3, 1)})).prior.coef[::2]
        == post.prior.coef[::2]
    )


@pytest.mark.parametrize("unit", [1e-200, 1e-8, 1e200])
def test_the_default_posterior_follows_the_units_of_y_and_of_the_weights(data, rng, unit):
    X, y = data
    weights = rng.uniform(1, 3, 40)
    plain = cr.posterior(X, y, weights=weights)
    scaled = cr.posterior(X, y * unit, weights=weights)
    assert_allclose(scaled.sd / unit, plain.sd)
    assert_allclose(scaled.predictive(X).interval() / unit, plain.predictive(X).interval())
    assert_allclose(
        cr.posterior(X, y, weights=weights * unit).interval()[:-1], plain.interval()[:-1]
    )


def test_the_bands_include_the_intercept_and_widen_away_from_the_data(rng):
    x = rng.normal(size=50)
    post = cr.posterior(x, x + rng.normal(size=50))
    sd = post.predictive(x.mean() + np.array([0, 1, 5, 50]), noise=False).sd
    assert_allclose(sd[0], post.mean[-1] / 50**0.5, rtol=0.02)
    assert np.all(np.diff(sd) > 0)
    assert_allclose(post.predictive([0.0], noise=False).interval(), post.interval()[:1])
    assert_allclose(
        post.predictive([0.0]).sd ** 2, post.sd[0] ** 2 + post.mean[-1] ** 2 + post.sd[-1] ** 2
    )


PRIORS = [
    None,
    normal_prior(1.0),
    cr.NormalInverseGamma(0, 0.1, 2, 2),
    FLAT,
    normal_prior(cr.HalfNormal(3), cr.StudentT(4, 0, 2)),
]


@pytest.mark.parametrize("prior", PRIORS)
def test_updating_equals_one_fit(data, rng, prior):
    X, y = data
    weights, offset = rng.uniform(0.5, 2, 40), rng.normal(size=40)

    def batch(rows):
        return {"X": X[rows], "y": y[rows], "weights": weights[rows], "offset": offset[rows]}

    first = cr.posterior(**batch(slice(12)), prior=prior)
    last = first.update(**batch(slice(12, 13))).update(**batch(slice(13, 13)))
    last = last.update(cr.SufficientStatistics.from_data(**batch(slice(13, 40))))
    whole = cr.posterior(**batch(slice(40)), prior=first.prior)
    assert (first.n_rows, last.n_rows) == (12, 40)
    assert_allclose(last.mean, whole.mean, rtol=1e-9)
    assert_allclose(last.cov, whole.cov, rtol=1e-7, atol=1e-12)
    if prior is not FLAT:
        assert_allclose(last.log_evidence, whole.log_evidence, rtol=1e-11)
    with pytest.raises(cr.InputError, match="offset"):
        first.update(X, y)


def test_the_evidence_grows_by_the_predictive_density(data):
    X, y = data
    before = cr.posterior(X[:-1], y[:-1])
    gain = before.update(X[-1:], y[-1:]).log_evidence - before.log_evidence
    assert_allclose(before.predictive(X[-1:]).logpdf(y[-1:]), [gain], rtol=1e-9)


@pytest.mark.parametrize("prior", PRIORS)
def test_draws_follow_the_exact_distributions(data, prior):
    X, y = data
    post = cr.posterior(X, y, prior=prior, seed=1, chains=2, draws=3000)
    assert post.draws.shape == (2, 3000, len(post.names))
    draws = post.draws.reshape(6000, -1)
    for name, column in zip(post.names, draws.T, strict=True):
        assert stats.kstest(column, post.marginal(name).cdf).pvalue > 1e-4
    fitted = draws[:, :4] @ with_ones(X)[0]
    assert stats.kstest(fitted, post.predictive(X[:1], noise=False).cdf).pvalue > 1e-4
    predictive = post.predictive(X[:2])
    assert (
        stats.kstest(predictive.cdf(predictive.sample(2000, seed=2))[:, 1], "uniform").pvalue > 1e-4
    )
    assert abs(np.corrcoef(draws[1:, -1], draws[:-1, -1])[0, 1]) < 4 / 6000**0.5
    assert_array_equal(
        post.draws, cr.posterior(X, y, prior=prior, seed=1, chains=2, draws=3000).draws
    )


@pytest.mark.parametrize("slope", [2.0, 0.1, 1 / 3])
def test_noise_free_data(slope):
    x = np.arange(20.0)
    with pytest.raises(cr.InputError, match="noise-free"):
        cr.posterior(x, 1 + slope * x)
    for prior in (
        cr.Prior(sigma=1e-3),
        cr.Prior(sigma=cr.InverseGamma(2, 1e-3)),
        cr.Prior(sigma=cr.Uniform(1e-3, 1)),
    ):
        assert_allclose(cr.posterior(x, 1 + slope * x, prior=prior).mean[:2], [1, slope], rtol=1e-5)


def test_very_little_noise(rng):
    x = rng.normal(size=200)
    y = 1 + 2 * x + 1e-12 * rng.normal(size=200)
    assert_allclose(cr.posterior(x, y).sd[:2], cr.fit(x, y).stderr * np.sqrt(198 / 195), rtol=1e-6)


def test_a_constant_column_is_left_out_until_it_varies(data):
    X, y = data
    X[:20, 1] = 5
    with pytest.warns(cr.CrediblyWarning, match="x1"):
        first = cr.posterior(X[:20], y[:20])
    reduced = cr.posterior(X[:20, [0, 2]], y[:20])
    assert_allclose(first.mean, np.insert(reduced.mean, 2, 0))
    assert_allclose(first.interval(), np.insert(reduced.interval(), 2, np.nan, axis=0))
    assert_allclose(first.log_evidence, reduced.log_evidence)
    ends = first.predictive(X[19:21]).interval()
    assert_allclose(ends, [reduced.predictive(X[19:20, [0, 2]]).interval()[0], [-np.inf, np.inf]])
    assert first.update(X[20:], y[20:]).aliased == ()


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: cr.Prior(coef={"x9": cr.Normal(0, 1)}), "'x9'"),
        (lambda: cr.Prior(coef=[cr.Normal(0, 1)]), "length 1"),
        (lambda: cr.Prior(coef=3), "distribution"),
        (lambda: cr.Prior(sigma=-1), "positive"),
        (lambda: cr.Prior(sigma=cr.Normal(-50, 1)), "no positive values"),
        (lambda: cr.Prior(sigma=cr.Uniform(-2, -1)), "no positive values"),
        (lambda: cr.Normal(0, 1), "inside one"),
        (lambda: cr.NormalInverseGamma([0, 0, 0], 1, 1, 1), "intercept counts"),
        (lambda: cr.NormalInverseGamma(0, [[1, 2], [2, 1]], 1, 1), "positive definite"),
    ],
)
def test_priors_that_do_not_fit_the_model(data, prior, message):
    with pytest.raises(cr.InputError, match=message):
        cr.posterior(*data, prior=prior())


def test_default_priors_need_a_response_that_varies():
    with pytest.raises(cr.InputError, match="y is constant"):
        cr.posterior([1, 2, 3], [5, 5, 5])
    with pytest.raises(cr.InputError, match="only one row"):
        cr.posterior([1], [5])


@pytest.mark.parametrize(
    ("rows", "columns", "width"), [(50, 100, 0.03), (200, 50, 0.1), (80, 40, 0.3)]
)
def test_a_basis_of_nearly_dependent_columns(rng, rows, columns, width):
    t = np.linspace(0, 1, rows)
    X = np.exp(-0.5 * ((t[:, None] - np.linspace(0, 1, columns)) / width) ** 2)
    y = np.sin(20 * t) + 0.1 * rng.normal(size=rows)
    post = cr.posterior(
        X, y, prior=cr.Prior(intercept=cr.Normal(0, 3), coef=cr.Normal(0, 3), sigma=0.1)
    )
    mean, cov, log_evidence = given_sigma(
        X, y, 0.1, locs=np.zeros(columns + 1), scales=np.full(columns + 1, 3.0)
    )
    assert np.max(np.abs(post.mean - mean) / post.sd) < 1e-6
    assert_allclose(post.sd**2, np.diag(cov), rtol=1e-6)
    assert_allclose(post.log_evidence, log_evidence, atol=1e-5)


def test_flat_dummies_can_take_over_from_a_proper_intercept(rng):
    groups, y = np.eye(2)[np.arange(20) % 2], 100 + rng.normal(size=20)
    prior = cr.Prior(intercept=cr.Normal(0, 1), coef=cr.Flat(), sigma=1)
    mean, sd = oracles.known_noise_posterior(groups, y, 1, np.zeros(3), [1, np.inf, np.inf])
    post = cr.posterior(groups, y, prior=prior)
    assert_allclose([post.mean, post.sd], [mean, sd], atol=1e-10)
    with pytest.warns(cr.CrediblyWarning, match="x2"):
        extra = cr.posterior(np.column_stack([groups, np.ones(20)]), y, prior=prior)
    assert_allclose(extra.mean, [*mean, 0], atol=1e-10)
    assert_allclose(extra.predictive([[1, 0, 1], [1, 0, 0]], noise=False).sd, [0.1**0.5, np.inf])


def test_a_frozen_prior_follows_the_column_names(data):
    frame = pd.DataFrame(data[0], columns=list("abc"))
    post = cr.posterior(frame, data[1])
    assert_allclose(
        cr.posterior(frame[list("cba")], data[1], prior=post.prior).coef[::-1], post.coef
    )


def test_a_distant_origin_does_not_look_noise_free(rng):
    ticks = np.arange(100)
    y = ticks + 0.5 * rng.normal(size=100)
    assert_allclose(cr.posterior(ticks + 17 * 10**14, y).sd[1:], cr.posterior(ticks, y).sd[1:])


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
def test_many_columns_may_start_to_vary_in_one_update():
    X, y = np.zeros((4, 10)), np.array([1.0, 3, 2, 5])
    X[:3, 0], X[3] = [1, 2, 4], 1
    first = cr.posterior(X[:3], y[:3])
    assert first.update(X[3:], y[3:]).aliased == ()
    post = cr.posterior(X[:3], y[:3], prior=first.prior).update(X[3:], y[3:])
    assert post.aliased == tuple(range(2, 10))
    assert_allclose(post.predict(X[3:]), 5)


def test_a_cauchy_intercept_under_unbounded_noise(data):
    X, y = (values[:2] for values in data)
    assert cr.posterior(X, y, prior=normal_prior(cr.Flat(), cr.Cauchy(0, 1))).sd[0] == np.inf


def test_a_shared_name_means_neither_parameter(rng):
    x, z = rng.normal(size=(2, 50))
    post = cr.posterior({"sigma": x, "z": z}, 9 * z - 9 * x + rng.normal(size=50), seed=0)
    assert post.probability(lambda p: p["z"] > 0) == 1
    assert post.probability(1, below=0) == pytest.approx(1)
    with pytest.raises(cr.InputError, match="exactly one"):
        post.probability(lambda p: p["sigma"] > 0)
