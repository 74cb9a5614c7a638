"""The default calls against the best maxima known, and posteriors against posteriordb."""

import numpy as np
import pytest
import reference
from monte_carlo import ERRORS, assert_moments
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame
from scipy import stats

import credibly as cr


def problem(case, rotation=None):
    data, model = case["data"], case["model"]
    X = frame(data["package"], data["name"])[data["columns"]].dropna()
    if "factors" in model:
        return cr.FactorAnalysis(model["factors"], rotation), X
    if "components" in model:
        return cr.GaussianMixture(model["components"], model["covariance"]), X
    return cr.HiddenMarkov(model["states"], model["family"].removesuffix("_hmm")), X


@reference.cases("latent/*.json")
def test_the_default_call_finds_the_best_maximum(case):
    model, X = problem(case)
    fits = [model.fit(X, seed=seed) for seed in range(20)]
    assert sum(abs(fit.log_likelihood - case["loglik"]) < 1e-6 for fit in fits) >= 19
    assert all(1 < fit.starts_agreed <= fit.starts for fit in fits)


@reference.cases("latent/mixture*.json")
def test_mixtures(case):
    model, X = problem(case)
    fit, fitted = model.fit(X), case["fitted"]
    for name in "weights", "means", "covariances":
        assert_allclose(getattr(fit, name), case["results"][name], 2e-4, 1e-6)
    assert_allclose(fit.probabilities()[fitted["rows"]], fitted["probabilities"], atol=1e-4)
    assert_allclose(fit.logpdf(X)[fitted["rows"]], fitted["log_density"], atol=1e-4)


@reference.cases("latent/hmm*.json")
def test_hidden_markov_models(case):
    model, X = problem(case)
    fit, fitted, results = model.fit(X), case["fitted"], case["results"]
    for name in "initial", "transitions":
        assert_allclose(getattr(fit, name), results[name], atol=1e-4)
    assert_allclose(fit.means.ravel(), results["means"], 1e-5)
    assert_allclose(fit.covariances.ravel(), results.get("variances", results["means"]), 1e-4)
    assert_allclose(fit.probabilities()[fitted["rows"]], fitted["probabilities"], atol=1e-4)
    path, expected = fit.predict(), results["viterbi"]
    assert_array_equal(np.bincount(path), expected["sizes"])
    assert_array_equal(path[: len(expected["first_states"])], expected["first_states"])


@reference.cases("latent/factor*.json")
def test_factor_analyses(case):
    (model, X), results = problem(case), case["results"]
    fit, turned = model.fit(X), problem(case, "varimax")[0].fit(X)
    assert_allclose(fit.uniquenesses, results["uniquenesses"], atol=2e-5)
    assert_allclose(fit.loadings, results["loadings"], atol=2e-5)
    assert_allclose(turned.loadings, results["varimax"], atol=2e-5)
    assert_allclose(fit.test, [results["test"][key] for key in ("chi2", "df", "p")], 1e-5)
    bound = [name for name, one in zip(X, results["uniquenesses"], strict=True) if one == 0.005]
    assert list(fit.at_bound) == bound
    assert ("least uniqueness" in fit.summary()) == bool(bound)


@reference.cases("posteriordb/*", family="hidden_markov")
def test_posteriordb_hidden_markov_model(case):
    prior = cr.Prior(initial=[0.5, 0.5], means=cr.Normal([3, 10], 1), covariances=1)
    post = cr.HiddenMarkov(2).posterior(case["data"]["y"], prior=prior, draws=10_000, seed=0)
    assert_moments(post.draws, case["exact"]["mean"], case["exact"]["sd"])


@reference.cases("posteriordb/*", family="gaussian_mixture")
def test_posteriordb_mixture_once_reweighted_to_its_prior_on_the_sds(case):
    prior = cr.Prior(
        weights=cr.Dirichlet([5, 5]), means=cr.Normal(0, 2), covariances=cr.InverseGamma(2, 2)
    )
    post = cr.GaussianMixture(2).posterior(case["data"]["y"], prior=prior, draws=10_000, seed=0)
    draws = post.draws.reshape(-1, 6)
    sds = np.sqrt(draws[:, 4:])
    ratios = stats.halfnorm.pdf(sds, scale=2) / (2 * sds * stats.invgamma.pdf(sds**2, 2, scale=2))
    z = (np.column_stack([draws[:, 2:4], sds, draws[:, 0]]) - case["exact"]["mean"]) / case[
        "exact"
    ]["sd"]
    error = ERRORS / np.sqrt(0.9 * post.diagnostics.ess_bulk.min())
    assert np.average(z, 0, ratios.prod(axis=1)) == pytest.approx(0, abs=error)
    assert np.average(z**2, 0, ratios.prod(axis=1)) == pytest.approx(1, abs=error * np.sqrt(2))
