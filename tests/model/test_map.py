"""Posterior modes: ridge, lasso, bounds, and other priors."""

import numpy as np
import oracles
import pytest
import realdata
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn import linear_model

import credibly as cr


@pytest.mark.parametrize("scale", [1e-3, 0.05, 10])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge(scale, intercept):
    X, y = realdata.cars()
    weights = 1 + np.arange(len(y)) % 4
    ours = cr.fit(
        X,
        y,
        prior=cr.Prior(coef=cr.Normal(0, scale), sigma=5),
        weights=weights,
        intercept=intercept,
    )
    theirs = linear_model.Ridge((5 / scale) ** 2, fit_intercept=intercept).fit(X, y, weights)
    assert_allclose([ours.intercept, *ours.coef], [theirs.intercept_, *theirs.coef_], rtol=1e-8)
    assert_allclose(
        ours.log_likelihood, stats.norm.logpdf(y, ours.predict(X), 5 / weights**0.5).sum()
    )
    assert_allclose(
        ours.r_squared,
        1 - ours.deviance / np.sum(weights * (y - intercept * np.average(y, weights=weights)) ** 2),
    )


def assert_is_lasso(X, y, alpha, **options):
    ours = cr.fit(
        X, y, prior=cr.Prior(coef=cr.Laplace(0, 1 / (len(y) * alpha)), sigma=1), **options
    )
    theirs = linear_model.Lasso(alpha, tol=1e-14, max_iter=10**6).fit(X, y)
    assert_allclose(ours.params, [theirs.intercept_, *theirs.coef_], rtol=1e-6)
    assert_array_equal(ours.coef == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("alpha", [0.01, 1, 10, 300, 1e5])
@pytest.mark.parametrize("solver", [None, cr.GradientDescent()])
def test_lasso(alpha, solver):
    assert_is_lasso(*realdata.cars(), alpha, solver=solver)


@pytest.mark.parametrize("alpha", [0.003, 0.3])
def test_lasso_with_more_columns_than_rows(rng, alpha):
    X = rng.normal(size=(30, 120))
    assert_is_lasso(X, X[:, :3].sum(axis=1) + rng.normal(size=30), alpha)


def test_lasso_with_a_repeated_column(data):
    X, y = data
    prior = cr.Prior(coef=cr.Laplace(0, 0.1), sigma=1)
    doubled = np.column_stack([X, X[:, 0]])
    assert_allclose(
        cr.fit(doubled, y, prior=prior).predict(doubled), cr.fit(X, y, prior=prior).predict(X)
    )


@pytest.mark.parametrize(("prior", "l1_ratio"), [(cr.Normal(0, 0.1), 0), (cr.Laplace(0, 0.01), 1)])
def test_penalised_logistic_regression(prior, l1_ratio):
    X, y = realdata.wells()
    X = np.column_stack([stats.zscore(X), np.sin(np.arange(len(y)))])
    ours = cr.fit(X, y, family="binomial", prior=cr.Prior(coef=prior))
    theirs = linear_model.LogisticRegression(
        C=0.01, l1_ratio=l1_ratio, solver="saga", tol=1e-12, max_iter=10**5, random_state=0
    ).fit(X, y)
    assert_allclose(ours.params, [*theirs.intercept_, *theirs.coef_[0]], rtol=1e-6)


@pytest.mark.parametrize("solver", [None, cr.GradientDescent()])
def test_uniform_priors_are_bounds(solver):
    X, y = realdata.cars()
    low, high = np.array([0, 0, 0, -0.1, -1]), np.array([0.1, 1, 1, 0, 1])
    ours = cr.fit(X, y, prior=cr.Prior(coef=cr.Uniform(low, high)), solver=solver)
    theirs = optimize.lsq_linear(X - X.mean(axis=0), y - y.mean(), (low, high), method="bvls")
    assert_allclose(ours.coef, theirs.x, rtol=1e-7, atol=1e-14)
    assert ours.coef[0] == 0.1
    assert_allclose(ours.sigma, np.sqrt(np.mean(theirs.fun**2)))


PRIORS = [
    (cr.Normal(1, 0.3), stats.norm(1, 0.3)),
    (cr.StudentT(3, 2, 0.1), stats.t(3, 2, 0.1)),
    (cr.Cauchy(0, 0.05), stats.cauchy(0, 0.05)),
    (cr.Laplace(0.7, 0.02), stats.laplace(0.7, 0.02)),
    (cr.Laplace(0.1, 1), stats.laplace(0.1, 1)),
    (cr.Uniform(0.75, 1.25), stats.uniform(0.75, 0.5)),
    (cr.HalfNormal(0.2), stats.halfnorm(0, 0.2)),
    (cr.HalfCauchy(0.2), stats.halfcauchy(0, 0.2)),
    (cr.Exponential(20), stats.expon(0, 0.05)),
    (cr.Gamma(4, 9), stats.gamma(4, 0, 1 / 9)),
    (cr.InverseGamma(4, 2), stats.invgamma(4, 0, 2)),
]
LIKELIHOODS = {
    "gaussian": lambda y, linear, sigma: stats.norm.logpdf(y, linear, sigma),
    "student_t": lambda y, linear, sigma, df: stats.t.logpdf(y, df, linear, sigma),
    "binomial": lambda y, linear: stats.bernoulli.logpmf(y, special.expit(linear)),
    "negative_binomial": lambda y, linear, a: stats.nbinom.logpmf(
        y, 1 / a, 1 / (1 + a * np.exp(linear))
    ),
}


@pytest.mark.parametrize(("prior", "peer"), PRIORS, ids=[repr(pair[0]) for pair in PRIORS])
@pytest.mark.parametrize("family", LIKELIHOODS)
def test_no_small_move_improves_on_the_mode(rng, prior, peer, family):
    """The density is in the user's parameters, so a Jacobian term would fail this."""
    X = rng.normal(size=(80, 2)) + np.array([1, 0])
    linear = 0.3 + X @ [0.8, -0.5]
    y = {
        "binomial": rng.random(80) < special.expit(linear),
        "negative_binomial": rng.poisson(np.exp(linear) * rng.gamma(1, 1, 80)),
    }.get(family, linear + rng.standard_t(2, 80))
    others = {
        "gaussian": ["sigma"],
        "student_t": ["sigma", "df"],
        "negative_binomial": ["dispersion"],
    }.get(family, [])
    fit = cr.fit(
        X,
        y,
        family=family,
        prior=cr.Prior(intercept=prior, coef=prior, **dict.fromkeys(others, prior)),
    )

    def log_density(theta):
        return (
            LIKELIHOODS[family](y, theta[0] + X @ theta[1:3], *theta[3:]).sum()
            + peer.logpdf(theta).sum()
        )

    mode = np.array([*fit.params, *fit.auxiliaries.values()])
    moves = 1e-5 * np.vstack([np.eye(len(mode)), -np.eye(len(mode))])
    assert log_density(mode) > max(log_density(mode + move) for move in moves)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e7])
def test_a_prior_on_an_intercept_far_from_the_data(rng, scale):
    Z = rng.normal(size=(50, 2))
    X, y = 1.7e9 + 60 * Z, Z.sum(axis=1) + rng.normal(size=50)
    fit = cr.fit(X, y, prior=cr.Prior(intercept=cr.Normal(2, scale), sigma=1))
    mean, sd = oracles.known_noise_posterior(X, y, 1, [2, 0, 0], [scale, np.inf, np.inf])
    assert np.max(np.abs(fit.params - mean) / sd) < 1e-6


@pytest.mark.parametrize("scale", [0.01, 0.2, 5])
def test_with_sigma_unknown_it_is_the_exact_posteriors_mode(data, scale):
    prior = cr.Prior(intercept=cr.Flat(), coef=cr.Normal(0, scale), sigma=cr.Flat())
    for source in data, [cr.SufficientStatistics.from_data(*data)]:
        fit = cr.fit(*source, prior=cr.Prior(coef=prior.coef))
        assert_allclose([*fit.params, fit.sigma], cr.posterior(*data, prior=prior).map, rtol=1e-6)


@pytest.mark.parametrize("prior", [cr.Normal(0, 1), cr.Laplace(0, 1)])
def test_wide_data_with_sigma_unknown_are_interpolated(rng, prior):
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    with pytest.warns(cr.CrediblyWarning, match="give sigma"):
        fit = cr.fit(X, y, prior=cr.Prior(coef=prior))
    assert_allclose(fit.predict(X), y, atol=1e-9)
    if isinstance(prior, cr.Normal):
        assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(axis=0)) @ y, atol=1e-9)


def test_a_penalised_fit_reports_no_errors(data):
    fit = cr.fit(*data, prior=cr.Prior(coef=cr.Normal(0, 1)))
    for ask in (
        lambda: fit.stderr,
        lambda: fit.pvalues,
        fit.interval,
        lambda: fit.predictive(data[0]),
    ):
        with pytest.raises(cr.UndefinedError, match=r"posterior\(\)"):
            ask()
    with pytest.raises(cr.UndefinedError, match="AIC"):
        _ = fit.aic
    assert "stderr" not in fit.summary()
    assert len(fit.plot.fit().collections) == 1


def test_a_known_sigma_is_no_penalty(data):
    fit, plain = cr.fit(*data, prior=cr.Prior(sigma=3)), cr.fit(*data)
    assert_allclose([fit.params, fit.stderr], [plain.params, plain.stderr * 3 / plain.sigma])
    assert_allclose(
        fit.predictive(data[0]).sd,
        plain.predictive(data[0]).sd * 3 / plain.sigma * np.sqrt(34 / 36),
    )
