"""Laplace's approximation and variational Bayes."""

import numpy as np
import pytest
import realdata
import statsmodels.api as sm
from monte_carlo import ERRORS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import credibly as cr

methods = pytest.mark.parametrize("method", ["laplace", "variational"])


def test_laplace_under_flat_priors_is_maximum_likelihood():
    X, y = realdata.wells()
    flat = cr.Prior(intercept=cr.Flat(), coef=cr.Flat())
    post, peer = (
        cr.posterior(X, y, family="binomial", prior=flat, method="laplace", seed=0),
        sm.Logit(y, sm.add_constant(X)).fit(disp=0),
    )
    assert (post.method, post.draws.shape) == ("laplace", (4, 1000, 4))
    assert_allclose(post.mean, peer.params, rtol=1e-6)
    assert_allclose(post.cov, peer.cov_params(), rtol=1e-4)
    assert_allclose(post.interval(), peer.conf_int(), rtol=1e-4)
    assert post.diagnostics.pareto_k < 0.7
    assert "Pareto k" in post.summary()


@methods
def test_a_gaussian_posterior_is_found_exactly(data, method):
    prior = cr.Prior(sigma=1.5)
    exact, post = (
        cr.posterior(*data, prior=prior),
        cr.posterior(*data, prior=prior, method=method, seed=0),
    )
    assert_allclose([post.mean, post.sd], [exact.mean, exact.sd], rtol=1e-8)
    assert post.log_evidence == pytest.approx(exact.log_evidence, abs=1e-8)
    assert post.diagnostics.pareto_k == -np.inf


def test_coordinate_ascent_against_the_conjugate_closed_form(data):
    """The mean is the exact one, and the covariance is that at the mean precision."""
    prior = cr.NormalInverseGamma(0, 0.2, 2, 3)
    exact, post = (
        cr.posterior(*data, prior=prior),
        cr.posterior(*data, prior=prior, method="variational", seed=0),
    )
    shape, scale = exact.marginal("sigma").shape, exact.marginal("sigma").scale
    assert_allclose(post.mean[:4], exact.mean[:4])
    assert_allclose(post.cov[:4, :4], exact.cov[:4, :4] * (shape - 1) / shape, rtol=1e-7)
    variance = stats.invgamma(shape + 2, scale=scale * (shape + 2) / shape)
    assert_allclose(post.interval()[4] ** 2, variance.interval(0.95), rtol=1e-7)
    # Far out, a new value's density comes from sigmas that are very unlikely.
    line, sigmas = post.predictive(data[0][:1], noise=False), np.linspace(0.01, 300, 30_000)
    far = line.mean + np.array([3, 30, 300])
    terms = stats.norm(line.mean, np.hypot(line.sd, sigmas)).logpdf(far[:, None])
    terms += variance.logpdf(sigmas**2) + np.log(2 * sigmas * (sigmas[1] - sigmas[0]))
    assert_allclose(post.predictive(data[0][:1]).logpdf(far), special.logsumexp(terms, 1), 1e-6)
    # The bound falls short by the precision's divergence, and that of the four others given it.
    precision = stats.gamma(shape + 2, scale=shape / (shape + 2) / scale)
    of_noise = -precision.entropy() - precision.expect(stats.gamma(shape, scale=1 / scale).logpdf)
    gap = of_noise + 2 * (np.log(precision.mean()) - precision.expect(np.log))
    assert exact.log_evidence - post.elbo[-1] == pytest.approx(gap, abs=1e-8)


@pytest.mark.parametrize(
    "prior", [None, cr.Prior(intercept=cr.Normal(0, 1), sigma=cr.HalfCauchy(1))]
)
def test_coordinate_ascent_against_the_exact_posterior(rng, prior):
    X = rng.normal(size=(400, 3))
    y = X @ [1, 0, -2] + rng.normal(size=400)
    exact, post = (
        cr.posterior(X, y, prior=prior),
        cr.posterior(X, y, prior=prior, method="variational", seed=0),
    )
    # What independence loses is of the order of parameters over rows.
    assert np.all(np.abs(post.mean - exact.mean) < 0.01 * exact.sd)
    assert_allclose(post.sd, exact.sd, rtol=0.01)
    assert_allclose(
        post.predictive(X[:3]).interval(), exact.predictive(X[:3]).interval(), atol=1e-3
    )
    assert np.all(np.diff(post.elbo) > -1e-9)
    assert 0 < exact.log_evidence - post.elbo[-1] < 0.01
    assert_array_equal(post.loo().pointwise, exact.loo().pointwise)
    assert post.update(X[:9], y[:9]).method == "variational"


def test_the_full_rank_optimum_against_its_closed_form(rng):
    """Under a Gaussian, a Poisson log-likelihood has its mean in closed form."""
    design = np.column_stack([np.ones(40), rng.normal(1, 1, 40)])
    y = rng.poisson(np.exp(design @ [-1, 0.5]))

    def unpack(values):
        return values[:2], np.array([[np.exp(values[2]), 0], [values[3], np.exp(values[4])]])

    def bound(values):
        mean, root = unpack(values)
        rates = np.exp(design @ mean + 0.5 * np.sum((design @ root) ** 2, axis=1))
        rows = np.sum(y * (design @ mean) - rates - special.gammaln(y + 1))
        return rows - 0.5 * (mean @ mean + np.sum(root**2)) + values[2] + values[4] + 1

    best = optimize.minimize(lambda values: -bound(values), [0, 0, -1, 0, -1], tol=1e-8)
    mean, root = unpack(best.x)
    prior = cr.Prior(intercept=cr.Normal(0, 1), coef=cr.Normal(0, 1))
    post = cr.posterior(
        design[:, 1], y, family="poisson", prior=prior, method="variational", seed=0, check=False
    )
    assert np.all(np.abs(post.mean - mean) < 0.01 * post.sd)
    assert_allclose(post.cov, root @ root.T, rtol=0.01)
    assert post.elbo[-1] == pytest.approx(-best.fun, abs=0.002)
    assert np.all(np.diff(post.elbo) > 0)


@methods
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "student_t"])
def test_many_rows_agree_with_chains(rng, method, family):
    X = rng.normal(size=(1500, 2))
    linear = 0.5 + X @ [0.5, -0.3]
    y = {
        "binomial": linear + rng.logistic(size=1500) > 0,
        "student_t": linear + rng.standard_t(3, 1500),
        "poisson": rng.poisson(np.exp(linear)),
    }.get(family, rng.negative_binomial(2, 2 / (2 + np.exp(linear))))
    chains, post = (
        cr.posterior(X, y, family=family, method=one, seed=0) for one in ("auto", method)
    )
    assert np.all(
        np.abs(post.mean - chains.mean) < ERRORS * chains.diagnostics.mcse_mean + 0.15 * chains.sd
    )
    assert np.all(
        np.abs(post.sd - chains.sd) < ERRORS * chains.diagnostics.mcse_sd + 0.02 * chains.sd
    )
    assert post.log_evidence == pytest.approx(
        chains.log_evidence,
        abs=ERRORS * np.hypot(post.log_evidence_error, chains.log_evidence_error),
    )
    # The sum's Monte Carlo error is about that of the draws' mean log-likelihood.
    assert post.loo().elpd == pytest.approx(
        chains.loo().elpd, abs=ERRORS * np.sqrt(2 * len(post.names) / 1000)
    )


@methods
def test_a_poor_approximation_fails(method):
    x, prior = np.linspace(-1, 1, 20), cr.Prior(coef=cr.Normal(0, 1000))
    with pytest.raises(cr.ConvergenceError, match="Pareto k") as caught:
        cr.posterior(x, x > 0, family="binomial", prior=prior, method=method, seed=0)
    assert caught.value.result.diagnostics.pareto_k > 0.7
    assert "NOT CONVERGED" in caught.value.result.summary()
    with pytest.raises(cr.UndefinedError, match="failed their check"):
        _ = caught.value.result.log_evidence


@methods
@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_posterior_fails_by_its_moments(method, seed):
    x, prior = np.linspace(-1, 1, 20), cr.Prior(coef=cr.Normal(0, 100))
    with pytest.raises(cr.ConvergenceError, match="approximation is poor"):
        cr.posterior(x, x > 0, family="binomial", prior=prior, method=method, seed=seed)


def test_independence_fails_where_sigma_and_the_coefficients_interact(rng):
    X = rng.normal(size=(15, 30))
    for seed in range(10):
        with pytest.raises(cr.ConvergenceError, match="approximation is poor"):
            cr.posterior(X, X[:, 0] + np.sin(np.arange(15)), method="variational", seed=seed)
