"""The horseshoe, and Laplace priors on many columns."""

import numpy as np
import pytest
from monte_carlo import assert_mean, uniformity
from realdata import frame
from scipy import stats
from sklearn.linear_model import LassoCV

import credibly as cr

NOISE = cr.Gamma(8, 8)


@pytest.mark.parametrize(
    ("family", "coef", "columns", "method"),
    [
        ("gaussian", cr.Laplace(0.1, 0.4), 12, "gibbs"),
        ("gaussian", cr.Horseshoe(scale=0.2, slab=1), 12, "gibbs"),
        ("gaussian", cr.Horseshoe(scale=0.2, slab=1), 12, "nuts"),
        ("poisson", cr.Horseshoe(scale=0.1, slab=0.3), 4, "nuts"),
        ("binomial", cr.Laplace(0, 0.3), 40, "nuts"),
    ],
)
def test_posteriors_are_calibrated(family, coef, columns, method, rng):
    X, kept, others = (
        rng.normal(size=(9, columns)),
        30,
        {"sigma": NOISE} if family == "gaussian" else {},
    )
    options = {"family": family, "prior": cr.Prior(intercept=cr.Normal(0, 1), coef=coef, **others)}
    simulated, ranks = cr.prior_predictive(X, draws=150, seed=0, **options), []
    options["method"] = "nuts" if method == "nuts" else "auto"
    for seed, (true, y) in enumerate(zip(simulated.parameters, simulated.draws, strict=True)):
        post = cr.posterior(X, y, chains=1, draws=10 * kept, check=False, seed=seed, **options)
        # Sizes show a wrong amount of shrinkage, which signs would hide.
        below = np.sum(np.abs(post.draws[0, ::10]) < np.abs(true), axis=0)[[0, 1, 2, -1]]
        ranks.append((below + rng.random(4)) / (kept + 1))
    assert post.method == method
    assert uniformity(np.array(ranks)) > 1e-4


@pytest.mark.parametrize("rows", [3, 5])
def test_gibbs_sampling_matches_importance_sampling(rows, rng):
    X, y, weights = rng.normal(size=(rows, 3)), rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    prior = cr.Prior(intercept=cr.Normal(0, 1), coef=cr.Laplace(0, 0.5), sigma=cr.Uniform(0.4, 2))
    post = cr.posterior(X, y, weights=weights, prior=prior, seed=0)
    size = 10**6
    drawn = np.column_stack(
        [rng.normal(size=size), rng.laplace(0, 0.5, (size, 3)), rng.uniform(0.4, 2, size)]
    )
    means, sds = drawn[:, :1] + drawn[:, 1:4] @ X.T, drawn[:, 4:] / np.sqrt(weights)
    likelihoods = stats.norm.pdf(y, means, sds).prod(axis=1)
    assert post.method == "gibbs"
    for found, values in zip(post.draws.T, drawn.T, strict=True):
        for power in 1, 2:
            assert_mean(found.T**power, np.average(values**power, weights=likelihoods))


def test_the_horseshoe_finds_a_sparse_signal(rng):
    X, true = rng.normal(size=(100, 300)), np.r_[3, -2, 2, 1.5, -1, np.zeros(295)]
    y = X @ true + rng.normal(size=100)
    post = cr.posterior(X, y, prior=cr.Prior(coef=cr.Horseshoe(nonzero=5)), seed=0)
    assert np.linalg.norm(post.coef - true) < np.linalg.norm(LassoCV().fit(X, y).coef_ - true)


def test_the_horseshoe_converges_on_spectra():
    meats = frame("modeldata", "meats")
    X, y = meats.filter(like="x_").iloc[:, ::3], meats["fat"]
    post = cr.posterior(X[:170], y[:170], prior=cr.Prior(coef=cr.Horseshoe(5)), seed=0)
    assert cr.metrics.r_squared(y[170:], post.predict(X[170:])) > 0.9


def test_the_horseshoe_refits_for_an_outlier(rng):
    X, y = rng.normal(size=(30, 3)), np.r_[9, rng.normal(size=29)]
    found = cr.posterior(X, y, prior=cr.Prior(coef=cr.Horseshoe(1)), seed=0).loo()
    assert found.pointwise.argmin() == 0


def test_the_horseshoe_has_no_mode_or_evidence(rng):
    X, y, prior = rng.normal(size=(30, 4)), rng.normal(size=30), cr.Prior(coef=cr.Horseshoe(1))
    with pytest.raises(cr.InputError, match="posterior"):
        cr.fit(X, y, prior=prior)
    post = cr.posterior(X, y, prior=prior, seed=0)
    for name in "map", "log_evidence":
        with pytest.raises(cr.UndefinedError):
            getattr(post, name)
    assert post.loo().elpd > cr.posterior(X, y, seed=0).loo().elpd - 1
