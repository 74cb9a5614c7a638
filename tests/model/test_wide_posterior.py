"""Exact posteriors of models with more columns than rows."""

import pickle
import zipfile

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame
from scipy import sparse, special, stats
from wide_data import KINDS, table

import credibly as cr
import credibly.data.statistics
from credibly import Flat, Normal, Prior

KNOWN = Prior(intercept=Normal(1, 3), coef=Normal(0.02, 0.3), sigma=0.7)
PRIORS = {
    "default": None,
    "evidence": "evidence",
    "known": KNOWN,
    "flat": Prior(
        intercept=Flat(), coef=[Flat()] * 2 + [Normal(0, 0.2)] * 88, sigma=cr.Gamma(3, 3)
    ),
    "cauchy": Prior(intercept=cr.Cauchy(0, 2), coef=Normal(0, 0.3), sigma=cr.Gamma(5, 5)),
    "conjugate": cr.NormalInverseGamma(0, 2.0, 3, 3),
    "matrix": cr.NormalInverseGamma(0, np.eye(91) + 0.1, 3, 3),
}
pytestmark = pytest.mark.filterwarnings(
    "ignore:The evidence is highest", "ignore:Left out as aliased"
)


def by_rows(X, y, noise):
    """Under `KNOWN`'s priors on the line: the design, their means and variances, and the rows'."""
    design, width = np.c_[np.ones(len(X)), X], X.shape[1]
    locs, variances = np.r_[1, [0.02] * width], np.r_[9, [0.09] * width]
    return design, locs, variances, design * variances @ design.T + np.diag(noise * np.ones(len(y)))


@pytest.mark.parametrize("kind", ["plain", "smooth", "repeats", "low rank"])
def test_a_known_sigma_matches_the_form_of_rows_by_rows(kind):
    (X, y, _), new, weights = table(kind, 40, 300), table(kind, 5, 300, 1)[0], np.linspace(1, 2, 40)
    post = cr.posterior(X, y, prior=KNOWN, weights=weights)
    design, locs, variances, kernel = by_rows(X, y, 0.49 / weights)
    inverse, gain = np.linalg.inv(kernel), np.linalg.solve(kernel, design * variances).T
    mean, cov = locs + gain @ (y - design @ locs), np.diag(variances) - gain @ design * variances
    assert_allclose(post.mean, mean, atol=1e-9)
    assert_allclose(post.map, mean, atol=1e-9)
    assert_allclose(post.cov, cov, atol=1e-9)
    assert_allclose(
        post.interval(0.9).T, stats.norm.interval(0.9, mean, np.diag(cov) ** 0.5), 0, 1e-8
    )
    assert_allclose(post.log_evidence, stats.multivariate_normal(design @ locs, kernel).logpdf(y))
    rows = np.c_[np.ones(8), np.r_[new, X[:3]]]
    predictive = post.predictive(rows[:, 1:], noise=False)
    assert_allclose(predictive.mean, rows @ mean, atol=1e-8)
    assert_allclose(predictive.sd**2, np.diag(rows @ cov @ rows.T), rtol=1e-7)
    precisions = np.diag(inverse)
    left_out = stats.norm(0, precisions**-0.5).logpdf(inverse @ (y - design @ locs) / precisions)
    assert_allclose(post.loo().pointwise, left_out, atol=1e-8)
    assert_allclose(post.loo().in_sample, post.predictive(X, weights=weights).logpdf(y), atol=1e-8)


@pytest.mark.parametrize("sigma", [cr.Exponential(1), cr.InverseGamma(3, 2)], ids=repr)
def test_an_unknown_sigma_matches_quadrature(sigma):
    X, y, _ = table("plain", 25, 250)
    post = cr.posterior(X, y, prior=Prior(intercept=KNOWN.intercept, coef=KNOWN.coef, sigma=sigma))
    design, locs, variances, kernel = by_rows(X, y, 0.0)
    sigmas, gaps = np.geomspace(1e-11, 60, 1500), y - design @ locs
    kernels = kernel + sigmas[:, None, None] ** 2 * np.eye(25)
    inverses = np.linalg.inv(kernels)
    pulls, precisions = inverses @ gaps, np.einsum("kii->ki", inverses)
    logs = -0.5 * (pulls @ gaps + np.linalg.slogdet(2 * np.pi * kernels)[1])
    logs += sigma.logpdf(sigmas) + np.log(sigmas * np.log(sigmas[1] / sigmas[0]))
    weights, scaled = special.softmax(logs), design * variances
    means = np.c_[locs + pulls @ scaled, sigmas]
    cov = np.cov(means.T, aweights=weights, ddof=0)
    cov[:-1, :-1] += np.diag(variances) - scaled.T @ np.tensordot(weights, inverses, 1) @ scaled
    assert_allclose(post.log_evidence, special.logsumexp(logs), atol=1e-8)
    assert_allclose(post.mean, weights @ means, atol=1e-8)
    assert_allclose(post.cov, cov, atol=1e-8)
    densities = stats.norm(0, precisions**-0.5).pdf(pulls / precisions)
    assert_allclose(post.loo().pointwise, -np.log(weights @ (1 / densities)), atol=1e-7)
    assert not post.loo().refitted


def test_priors_of_very_different_scales_keep_their_digits():
    X, y, _ = table("smooth", 12, 40)
    scales = np.r_[1e12, 1e9, 1e-7, np.ones(38)]
    prior = Prior(intercept=Normal(0, 1e12), coef=Normal(0, scales[1:]), sigma=0.5)
    post = cr.posterior(X, y, prior=prior)
    with mpmath.workdps(60):
        design = mpmath.matrix(np.c_[np.ones(12), X].tolist())
        cov = (4 * design.T * design + mpmath.diag([mpmath.mpf(one) ** -2 for one in scales])) ** -1
        mean = np.array((4 * cov * design.T * mpmath.matrix(y.tolist())).tolist(), float)[:, 0]
        cov = np.array(cov.tolist(), float)
    sds = np.diag(cov) ** 0.5
    assert_allclose((post.mean - mean) / sds, 0, atol=1e-8)
    assert_allclose((post.cov - cov) / np.outer(sds, sds), 0, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", PRIORS)
def test_it_agrees_with_the_whole_matrix(monkeypatch, kind, name):
    (X, y, _), (new, later, _) = table(kind), table(kind, 4, seed=1)
    options = {"weights": np.r_[0, np.linspace(0.2, 3, 39)], "prior": PRIORS[name]}
    if name == "default" and kind != "centred":
        options["intercept"] = kind in ("plain", "units", "binary")
    wide = cr.posterior(X, y, **options)
    grown = wide.update(new, later)
    monkeypatch.setattr(credibly.data.statistics, "MIN_WIDE", 10**9)
    whole = cr.posterior(X, y, **options)
    assert wide.model.statistics.sums.is_wide > whole.model.statistics.sums.is_wide
    for ours, theirs in (wide, whole), (grown, whole.update(new, later)):
        for part in "mean", "sd", "map", "median":
            gaps = (getattr(ours, part) - getattr(theirs, part)) / theirs.sd
            assert_allclose(gaps[theirs.present], 0, atol=1e-6)
    assert_allclose(wide.predictive(new).interval(), whole.predictive(new).interval(), 1e-7)
    # The whole matrix loses the least sigmas, and with them the fifth digit.
    assert_allclose(wide.loo().pointwise, whole.loo().pointwise, atol=1e-4)
    if name != "flat" and kind != "repeats":
        assert_allclose(wide.comparable_log_evidence, whole.comparable_log_evidence, atol=1e-7)


@pytest.mark.parametrize("name", ["default", "flat", "cauchy", "conjugate"])
def test_draws_have_the_exact_moments(name):
    X, y, _ = table("plain")
    post = cr.posterior(X, y, prior=PRIORS[name], draws=5000, seed=0)
    draws = post.draws.reshape(20_000, -1)
    # Whitened, so that the few directions that the rows fix count as much as the rest.
    white = np.linalg.solve(np.linalg.cholesky(post.cov), (draws - post.mean).T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(20_000)
    assert np.abs(np.cov(white) - np.eye(len(white))).max() < 9 / np.sqrt(20_000)


def test_mean_field_agrees_with_the_whole_matrix(monkeypatch):
    X, y, _ = table("plain")
    options = {"method": "variational", "check": False, "seed": 0}
    wide = [cr.posterior(X, y, prior=PRIORS[name], **options) for name in ("flat", "conjugate")]
    monkeypatch.setattr(credibly.data.statistics, "MIN_WIDE", 10**9)
    for ours in wide:
        theirs = cr.posterior(X, y, prior=ours.prior, **options)
        assert_allclose([ours.mean, ours.sd], [theirs.mean, theirs.sd], atol=1e-8)
        assert_allclose(ours.elbo[-1], theirs.elbo[-1])


@pytest.mark.parametrize("prior", [None, "evidence", KNOWN], ids=["default", "evidence", "known"])
def test_a_file_gives_the_same_bits_and_holds_no_row(tmp_path, prior):
    X, y, _ = table("plain", 20, 300)
    post = cr.posterior(X[:15], y[:15], prior=prior, draws=10, seed=0).update(X[15:], y[15:])
    post.save(tmp_path / "post")
    for copy in cr.load(tmp_path / "post"), pickle.loads(pickle.dumps(post)):
        assert_array_equal(copy.draws, post.draws)
        assert_array_equal(copy.predictive(X + 1).interval(), post.predictive(X + 1).interval())
        assert (copy.prior, str(copy.summary())) == (post.prior, str(post.summary()))
    with zipfile.ZipFile(tmp_path / "post") as file:
        arrays = [np.load(file.open(name)) for name in file.namelist() if name.endswith(".npy")]
    (root,) = (one[:, :-1] for one in arrays if one.ndim == 2 and one.shape[1] == 301)
    centred = np.r_[X[:15] - X[:15].mean(axis=0), X[15:] - X[15:].mean(axis=0)]
    assert np.abs(np.corrcoef(root[1:-1], centred)[:19, 19:]).max() < 0.999
    assert_allclose(cr.posterior(X, y, prior=post.prior).mean, post.mean, atol=1e-9)


def test_thousands_of_genes():
    genes = frame("ISLR", "NCI60").filter(like="data.").to_numpy(float)
    X, y = genes[:, 1:], genes[:, 0]
    post, (design, locs, variances, kernel) = cr.posterior(X, y, prior=KNOWN), by_rows(X, y, 0.49)
    gain = np.linalg.solve(kernel, design * variances)
    assert_allclose(post.mean, locs + (y - design @ locs) @ gain, atol=1e-9)
    assert_allclose(post.sd**2, variances * (1 - np.sum(gain * design, axis=0)), rtol=1e-8)
    assert_allclose(cr.posterior(sparse.csr_array(X), y, prior=KNOWN).mean, post.mean, atol=1e-12)
    assert_array_equal(*(cr.posterior(X, y, threads=k).interval() for k in (1, 3)))
    tuned = cr.posterior(X, y, prior="evidence")
    assert tuned.log_evidence > post.log_evidence
    assert "tuned" in str(cr.compare({"known": post, "tuned": tuned}).summary())
    with pytest.raises(cr.UndefinedError, match="limit is 5,000 columns"):
        _ = post.cov


def test_repeated_rows_with_one_response_leave_sigma_no_posterior():
    X, y, _ = table("repeats")
    y[-3:] = y[:3]
    with pytest.raises(cr.InputError, match=r"rows \[37, 38, 39\] repeat"):
        cr.posterior(X, y, prior=Prior(sigma=cr.Exponential(1)))
    assert cr.posterior(X, y).prior.sigma.shape == 4


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_change_nothing(unit):
    X, y, _ = table("plain")
    plain, scaled = cr.posterior(X, y), cr.posterior((X + 100) * unit, y / unit**0.5)
    assert_allclose(scaled.coef * unit**1.5, plain.coef, atol=1e-10)
    assert_allclose(scaled.sd[1:-1] * unit**1.5, plain.sd[1:-1], rtol=1e-8)
    assert_allclose(scaled.loo().pointwise, plain.loo().pointwise + np.log(unit) / 2, atol=1e-7)


def test_one_row_and_constant_columns():
    post = cr.posterior(np.ones((1, 50)), [3.0], prior=KNOWN)
    assert_allclose(post.coef, 0.02 + 0.09 * (3 - 2) / (9 + 4.5 + 0.49))
    X = np.c_[table("plain", 20, 5)[0], np.ones((20, 60))]
    with pytest.warns(UserWarning, match="aliased"):
        post = cr.posterior(X, y := np.sin(np.arange(20)))
    assert_allclose(post.mean[:6], cr.posterior(X[:, :5], y).mean[:6], atol=1e-9)


@pytest.mark.parametrize("columns", [8, 90])
def test_p_loo_is_infinite_just_if_the_noise_may_vanish(columns):
    X, y, _ = table("plain", 6, columns)
    assert cr.posterior(X, y).loo().p_loo == np.inf
    assert "inf" in str(cr.posterior(X, y).loo().summary())

    def scores(sigma):
        prior = Prior(intercept=Normal(1, 3), coef=Normal(0.02, 0.3), sigma=sigma)
        return cr.posterior(X, y, prior=prior).loo()

    assert scores(cr.Exponential(1)).p_loo == np.inf
    assert np.isfinite(scores(cr.Exponential(1)).elpd)
    sigmas = np.geomspace(1e-6, 60, 400)
    design, locs, _, kernel = by_rows(X, y, 0.0)
    logs, densities = stats.gamma(3).logpdf(sigmas) + np.log(sigmas), np.empty((400, 6))
    for k, sigma in enumerate(sigmas):
        whole = kernel + sigma**2 * np.eye(6)
        logs[k] += stats.multivariate_normal(design @ locs, whole).logpdf(y)
        spare = sigma**2 * np.linalg.inv(whole)
        densities[k] = stats.norm.pdf(
            spare @ (y - design @ locs), 0, sigma * (2 - np.diag(spare)) ** 0.5
        )
    expected = np.log(special.softmax(logs) @ densities)
    assert_allclose(scores(cr.Gamma(3, 1)).in_sample, expected, atol=1e-5)
