"""More columns than rows, and 100,000 sparse columns. Every answer is checked."""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from problems import size
from scipy import linalg, special
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from test_footprint import measure
from threadpoolctl import ThreadpoolController
from wide_data import response, text

import credibly as cr

# How near a peer's coefficients must come to the mode, as a share of the largest.
PEER_ACCURACY = 0.02
PEERS = "credibly", "peer", "peer, one thread"
POOLS = ThreadpoolController()


@cache
def dense(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :10].sum(axis=1) / 10**0.5


@cache
def words():
    return text(10**5, 10**5)


def run(race, contestant, work, ours, theirs, name, once=False):
    """Threads may slow a peer down, so it also runs without them."""
    calls = {"credibly": ours, "peer": theirs, "peer, one thread": theirs}
    with POOLS.limit(limits=1 if contestant == "peer, one thread" else None):
        return race(f"{work} ({name})", 1, calls, once=once)


MODES = {
    "Ridge": ("gaussian", cr.Normal(0, 1), lambda _: Ridge(1.0)),
    "Lasso": ("gaussian", cr.Laplace(0, 0.1), lambda rows: Lasso(10 / rows, tol=1e-6)),
    "Logistic ridge": ("binomial", cr.Normal(0, 1), lambda _: LogisticRegression(tol=1e-7)),
}
SPARSE_PEERS = {
    "Ridge": {"solver": "sparse_cg"},
    "Lasso": {"tol": 1e-4},
    "Logistic ridge": {"solver": "newton-cg", "tol": 1e-6},
}


def pulls(X, y, family, intercept, coef):
    linear = X @ coef + intercept
    return X.T @ (y - (linear if family == "gaussian" else special.expit(linear)))


@cache
def mode(model, shape):
    """The data, the prior, and the mode, which is checked by its own conditions."""
    X, linear = words() if shape is None else dense(*shape)
    family, coef, _ = MODES[model]
    y = response(family, linear)
    prior = cr.Prior(coef=coef, sigma=1.0 if family == "gaussian" else None)
    fit = cr.fit(X, y, family=family, prior=prior)
    slopes, free = pulls(X, y, family, fit.intercept, fit.coef), fit.coef != 0
    balance = 10 * np.sign(fit.coef) if model == "Lasso" else fit.coef
    np.testing.assert_allclose(slopes[free], balance[free], atol=1e-4)
    assert np.all(np.abs(slopes[~free]) < 10 + 1e-4)
    return X, y, prior, fit.coef


@pytest.mark.contestants(*PEERS)
@pytest.mark.parametrize("model", MODES)
def test_few_rows(race, contestant, model):
    race_to_mode(race, contestant, model, (100, 2000))


@pytest.mark.contestants(*PEERS, turns=1)
@pytest.mark.parametrize("model", MODES)
@pytest.mark.parametrize("shape", [(300, 10**5), None], ids=str, scope="module")
def test_many_columns(race, contestant, model, shape):
    race_to_mode(race, contestant, model, shape)


def race_to_mode(race, contestant, model, shape):
    (X, y, prior, expected), (family, _, make) = mode(model, shape), MODES[model]
    peer = make(len(y)).set_params(max_iter=10**4, **(SPARSE_PEERS[model] if shape is None else {}))
    found = run(
        race,
        contestant,
        f"{model}, {'sparse ' * (shape is None)}{size(*X.shape)}",
        lambda: cr.fit(X, y, family=family, prior=prior).coef,
        lambda: peer.fit(X, y).coef_.ravel(),
        "scikit-learn",
        once=X.shape[1] > 2000,
    )
    assert np.abs(found - expected).max() < PEER_ACCURACY * np.abs(expected).max()


def with_known_sigma(X, y):
    """Under standard Normal priors and noise, and a flat intercept."""
    centred = X - X.mean(axis=0)
    factor = np.linalg.cholesky(centred @ centred.T + np.eye(len(y)))
    inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
    loadings = inverse @ centred
    return inverse @ (y - y.mean()) @ loadings, np.sqrt(
        1 - np.einsum("ij,ij->j", loadings, loadings)
    )


def spectrum(X, y):
    """Under standard Normal priors, an Exponential(1) on sigma, and no intercept."""
    values, vectors = np.linalg.eigh(X @ X.T)
    signal, sigmas = y @ vectors, np.geomspace(1e-7, 40, 120)
    precisions = 1 / (values + sigmas[:, None] ** 2)
    logs = 0.5 * (np.log(precisions).sum(axis=1) - precisions @ signal**2) - sigmas + np.log(sigmas)
    return vectors, signal, precisions, special.softmax(logs)


def with_unknown_sigma(X, y):
    vectors, signal, precisions, weights = spectrum(X, y)
    loadings, pulls = vectors.T @ X, precisions * signal
    mean = weights @ pulls
    between = (weights**0.5)[:, None] * (pulls - mean) @ loadings
    within = 1 - (weights @ precisions) @ (loadings * loadings)
    return mean @ loadings, np.sqrt(within + np.einsum("ij,ij->j", between, between))


def left_out_with_known_sigma(X, y):
    inverse = linalg.lapack.dtrtri(np.linalg.cholesky(X @ X.T + np.eye(len(y))), lower=True)[0]
    precisions, pulls = np.einsum("ij,ij->j", inverse, inverse), inverse @ y @ inverse
    return 0.5 * (np.log(precisions / (2 * np.pi)) - pulls**2 / precisions)


def left_out_with_unknown_sigma(X, y):
    vectors, signal, precisions, weights = spectrum(X, y)
    own, pulls = precisions @ (vectors * vectors).T, precisions * signal @ vectors.T
    return -np.log(weights @ (np.exp(0.5 * pulls**2 / own) * np.sqrt(2 * np.pi / own)))


def posterior(X, y, sigma, intercept):
    prior = cr.Prior(intercept=cr.Flat() if intercept else None, coef=cr.Normal(0, 1), sigma=sigma)
    return cr.posterior(X, y, prior=prior, intercept=intercept)


@pytest.mark.contestants(*PEERS)
@pytest.mark.parametrize("is_known", [True, False])
def test_exact_posterior(race, contestant, is_known):
    X, linear = dense(100, 1500)
    y, peer = response("gaussian", linear), with_known_sigma if is_known else with_unknown_sigma

    def ours():
        post = posterior(X, y, 1.0 if is_known else cr.Exponential(1), is_known)
        return post.coef, post.sd[is_known:][:1500]

    work = f"Exact means and sds, {size(*X.shape)}, sigma {'known' if is_known else 'unknown'}"
    found = run(race, contestant, work, ours, lambda: peer(X, y), "NumPy")
    np.testing.assert_allclose(found, peer(X, y), atol=1e-7)


@pytest.mark.contestants(*PEERS)
@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("is_whole", [False, True])
def test_leave_one_out(race, contestant, is_known, is_whole):
    X, linear = dense(100, 500)
    y, sigma = response("gaussian", linear), 1.0 if is_known else cr.Exponential(1)
    post = posterior(X, y, sigma, False)
    peer = left_out_with_known_sigma if is_known else left_out_with_unknown_sigma

    def ours():
        if is_whole:
            return posterior(X, y, sigma, False).loo().pointwise
        # A posterior remembers its scores.
        for name in "_rough_loo", "_full_loo":
            vars(post).pop(name, None)
        return post.loo().pointwise

    work = f"{'Posterior and ' * is_whole}loo, {size(*X.shape)}, sigma {'un' * (not is_known)}known"
    found = run(race, contestant, work, ours, lambda: peer(X, y), "NumPy")
    np.testing.assert_allclose(found, peer(X, y), atol=1e-5)


MEMORY = f"""
import re, sys
from pathlib import Path
sys.path.insert(0, {str(Path(__file__).parent.parent / "tests")!r})
import ctypes, numpy as np, credibly as cr
from wide_data import response, text

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

form, kind = sys.argv[1:]
if form == "dense":
    X = np.random.default_rng(0).normal(size=(500, 10**5))
    linear, held = X[:, :10].sum(axis=1) / 3, X.nbytes
else:
    X, linear = text(10**5, 10**5)
    X = X.asformat(form)
    held = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
y, prior = response("gaussian", linear), cr.Prior(coef=getattr(cr, kind)(0, 0.1), sigma=1.0)
cr.fit(np.eye(3), [1, 2, 4], prior=prior)
# What making the data left free would otherwise hide some of the fit's own.
ctypes.CDLL(None).malloc_trim(0)
Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
fit = cr.fit(X, y, prior=prior)
print((kilobytes("VmHWM") - before) * 1024 / 1e6, held / 1e6)
assert np.corrcoef(fit.fitted, linear)[0, 1] > 0.8
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize("form", ["csr", "csc", "dense"])
@pytest.mark.parametrize("kind", ["Normal", "Laplace"])
def test_memory(benchmark, limit, form, kind):
    added, held = benchmark.pedantic(lambda: measure(MEMORY, form, kind))
    work = f"Memory added by a fit of 100,000 columns, {form} of {held:.0f} MB, {kind} prior"
    limit(work, added, 0.1 * held + 30, "MB")
