"""The Normal mixtures of exact posteriors, against closed forms and plain quadrature."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import credibly as cr

FLAT = cr.Prior(intercept=cr.Flat(), coef=cr.Flat(), sigma=cr.Flat())
CAUCHY = cr.Prior(intercept=cr.Cauchy(0, 2))


def problem(rng, rows):
    X = rng.normal(size=(rows, 3))
    return X, 1 + X @ [2, -1, 0.5] + rng.normal(size=rows)


def components(X, y, scale, new, noise):
    """Weights, means and sds on a grid of sigmas, under Normal(0, scale) and Exponential(1)."""
    design, new = (np.column_stack([np.ones(len(one)), one]) for one in (X, new))
    sigmas = np.exp(np.linspace(-6, 5, 6001))
    precisions = design.T @ design / sigmas[:, None, None] ** 2 + np.eye(4) / scale**2
    cov = np.linalg.inv(precisions)
    means = cov @ (design.T @ y) / sigmas[:, None] ** 2
    misfit = np.sum((y - means @ design.T) ** 2, 1) / sigmas**2 + np.sum(means**2, 1) / scale**2
    logs = (1 - len(y)) * np.log(sigmas) - sigmas - (misfit + np.linalg.slogdet(precisions)[1]) / 2
    variances = np.einsum("ij,sjk,ik->is", new, cov, new) + noise * sigmas**2
    return special.softmax(logs), new @ means.T, np.sqrt(variances)


@pytest.mark.parametrize("rows", [9, 25, 100, 2000])
@pytest.mark.parametrize("scale", [10, 0.3, 0.05], ids=["weak", "strong", "contradicted"])
@pytest.mark.parametrize("noise", [True, False])
def test_intervals_are_exact(rng, rows, scale, noise):
    X, y = problem(rng, rows)
    normal = cr.Normal(0, scale)
    post = cr.posterior(
        X, y, prior=cr.Prior(intercept=normal, coef=normal, sigma=cr.Exponential(1))
    )
    new = rng.normal(size=(37, 3)) * np.geomspace(0.01, 1000, 37)[:, None]
    predictive, (weights, means, sds) = (
        post.predictive(new, noise),
        components(X, y, scale, new, noise),
    )

    def at(ends):
        z = (ends.T[..., None] - means) / sds
        return special.ndtr(z) @ weights, (stats.norm.pdf(z) / sds) @ weights

    for level in 0.2, 0.95, 0.999, 0.9999:
        cdf, density = at(predictive.interval(level))
        errors = (cdf - [[(1 - level) / 2], [(1 + level) / 2]]) / density / predictive.sd
        assert np.abs(errors).max() < 1e-10
    cdf, density = at(predictive.hdi(0.9))
    assert_allclose(cdf[1] - cdf[0], 0.9, rtol=1e-10)
    assert_allclose(density[0], density[1], rtol=1e-8)


@pytest.mark.parametrize("rows", [8, 30, 3000])
def test_flat_priors_predict_with_a_t_distribution_far_into_its_tails(rng, rows):
    X, y = problem(rng, rows)
    classical, df = cr.fit(X, y).predictive(X[:3]), rows - 5
    peer = stats.t(df, classical.loc, classical.scale * np.sqrt((df + 1) / df))
    predictive = cr.posterior(X, y, prior=FLAT).predictive(X[:3])
    x = peer.ppf([[1e-6], [0.01], [0.5], [0.8]])
    assert_allclose(predictive.cdf(x), peer.cdf(x), rtol=1e-8)
    assert_allclose(predictive.hdi(0.9).T, peer.interval(0.9), atol=1e-8)
    far = np.array([[0], [5], [-30], [1e3], [-1e12]])
    assert_allclose(predictive.logpdf(far), peer.logpdf(far), rtol=1e-7)


@pytest.mark.parametrize(("df", "loc"), [(1, 0), (3, -1e6), (30, 9)])
def test_a_student_t_intercept_beside_an_unknown_sigma(rng, df, loc):
    """With no predictors, a grid can cover both parameters."""
    y = 3 + rng.normal(size=30)
    prior = cr.Prior(intercept=cr.StudentT(df, loc, 0.5), sigma=cr.HalfNormal(2))
    post = cr.posterior(np.empty((30, 0)), y, prior=prior, seed=0)
    a, log_sigma = np.linspace(-12, 25, 1481)[:, None], np.linspace(-1.5, 4, 501)
    sigma = np.exp(log_sigma)
    logs = stats.t.logpdf(a, df, loc, 0.5) + stats.halfnorm.logpdf(sigma, scale=2) + log_sigma
    logs += 30 * (stats.norm.logpdf(y.mean(), a, sigma) - y.var() / (2 * sigma**2))
    total = special.logsumexp(logs)
    weights = np.exp(logs - total).ravel()
    grid = np.reshape(np.broadcast_arrays(a, sigma), (2, -1))
    assert_allclose(post.log_evidence, total + np.log(0.025 * 0.011), rtol=1e-10)
    assert_allclose(post.mean, grid @ weights, rtol=1e-8)
    assert_allclose(post.cov, np.cov(grid, aweights=weights, ddof=0), atol=1e-8)
    predictive = post.predictive(np.empty((1, 0)))
    ends = predictive.interval()[0]
    assert_allclose(stats.norm.cdf(ends[:, None], *grid) @ weights, [0.025, 0.975], rtol=1e-8)
    for x in 2.0, 12.0, 90.0:
        expected = special.logsumexp(logs - total + stats.norm.logpdf(x, a, sigma))
        assert_allclose(predictive.logpdf(x), expected, rtol=1e-8)
    for name, draws in zip(post.names, post.draws.reshape(-1, 2).T, strict=True):
        assert stats.kstest(draws, post.marginal(name).cdf).pvalue > 1e-4


def test_an_intercept_that_the_data_hardly_inform_keeps_the_tail_of_its_prior():
    prior = cr.Prior(intercept=cr.StudentT(4, 0, 1), sigma=1e12)
    marginal = cr.posterior(np.empty((2, 0)), [0, 1], prior=prior).marginal("intercept")
    x = np.array([0, 3, 1e3, -1e7])
    assert_allclose(marginal.logpdf(x), stats.t.logpdf(x, 4), rtol=1e-8)
    assert_allclose(marginal.interval(), stats.t.interval(0.95, 4), rtol=1e-9)
    assert_allclose(marginal.sd, 2**0.5, rtol=1e-9)


def test_an_intercept_beyond_the_reach_of_its_prior_is_refused(rng):
    prior = cr.Prior(intercept=cr.StudentT(1e7, 0, 1), sigma=1.0)
    with pytest.raises(cr.InputError, match="too far out"):
        cr.posterior(np.empty((30, 0)), 1e6 + rng.normal(size=30), prior=prior)


@pytest.mark.parametrize("options", [{}, {"prior": CAUCHY}, {"method": "variational"}], ids=str)
def test_threads_neighbours_layouts_and_pickling_change_no_bits(rng, options):
    X, y = problem(rng, 200)
    new = rng.normal(size=(3000, 3))

    def answers(post, new):
        predictive = pickle.loads(pickle.dumps(post.predictive(new)))
        return np.column_stack([predictive.interval(), predictive.cdf(1), predictive.logpdf(1)])

    one, several = (cr.posterior(X, y, seed=0, threads=n, **options) for n in (1, 3))
    expected = answers(one, new)
    assert_array_equal(several.draws, one.draws)
    assert_array_equal(answers(pickle.loads(pickle.dumps(several)), new), expected)
    assert_array_equal(answers(one, np.asfortranarray(new[::-7])), expected[::-7])
    assert_array_equal(answers(one, new[5:6]), expected[5:6])


def test_a_large_frame_predicts_as_an_array_does(rng):
    X, y = problem(rng, 50)
    post, new = cr.posterior(pd.DataFrame(X, columns=list("abc")), y), rng.normal(size=(60_000, 3))
    found = post.predictive(pd.DataFrame(new, columns=list("abc"))).interval()
    assert_array_equal(found[-9:], post.predictive(new[-9:]).interval())


@pytest.mark.parametrize("rows", [5, 60_000])
@pytest.mark.parametrize("frame", [False, True])
@pytest.mark.parametrize("prior", [None, cr.NormalInverseGamma(0, 1, 2, 1)], ids=["mixed", "t"])
def test_a_predictive_outlives_changes_to_its_rows(rng, rows, frame, prior):
    post = cr.posterior(*problem(rng, 50), offset=rng.normal(size=50), prior=prior)
    X, offset = np.asfortranarray(rng.normal(size=(rows, 3))), rng.normal(size=rows)
    expected = post.predictive(X.copy(), offset=offset.copy())
    found = post.predictive(pd.DataFrame(X, copy=False) if frame else X, offset=offset)
    X[:], offset[:] = 9, 9
    assert_array_equal(found.interval(), expected.interval())
    assert_array_equal([found.mean, found.sd], [expected.mean, expected.sd])


def test_rows_with_no_spread_or_no_bound(rng):
    X, y = problem(rng, 30)
    X[:, 2] = 0
    with pytest.warns(cr.CrediblyWarning, match="aliased"):
        post = cr.posterior(X, y, intercept=False)
    predictive = post.predictive([[0, 0, 0], [0, 0, 1]], noise=False)
    for ends in predictive.interval(), predictive.hdi():
        assert_array_equal(ends, [[0, 0], [-np.inf, np.inf]])
    assert_allclose(predictive.cdf([[-1], [0], [np.inf]]), [[0, 0.5], [1, 0.5], [1, 1]], atol=1e-14)
    assert_array_equal(predictive.logpdf([[0], [1]]), [[np.inf, -np.inf], [-np.inf, -np.inf]])
    assert post.predictive(X[:0]).interval().shape == (0, 2)
