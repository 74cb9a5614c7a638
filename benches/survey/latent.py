"""Mixtures, hidden Markov models and factor analysis. Peers get as many starts as they need."""

import numpy as np
from hmmlearn import hmm
from sklearn import decomposition, mixture
from survey import MODERATE, call

import credibly as cr


def clusters(t):
    return t.Z[:, :3].clip(-3, 3) + t.weights[:, None] + 6 * t.y["categorical"][:, None] + noise(t)


def noise(t):
    return np.random.default_rng(t.rows).normal(size=(t.rows, 3))


def regimes(t):
    return np.repeat(t.y["binomial"], 20)[: t.rows, None] * 3 + t.y["gaussian"][:, None]


def mixtures(t):
    """Our fit, and scikit-learn's with the same parameters."""
    X = clusters(t)
    fit, peer = cr.GaussianMixture(3).fit(X), mixture.GaussianMixture(3)
    peer.weights_, peer.means_ = fit.weights, fit.means
    peer.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(fit.covariances)).mT
    return X, fit, peer


def chains(t):
    X = regimes(t)
    fit, peer = cr.HiddenMarkov(2).fit(X), hmm.GaussianHMM(2, "full", implementation="scaling")
    peer.startprob_, peer.transmat_ = fit.initial, fit.transitions
    peer.means_, peer.covars_ = fit.means, fit.covariances
    return X, fit, peer


@call("Mixture, fit", "scikit-learn", tolerance=0.01)
def _(t):
    X = clusters(t)
    return (
        lambda: cr.GaussianMixture(3).fit(X).log_likelihood / t.rows,
        lambda: mixture.GaussianMixture(3, random_state=0).fit(X).lower_bound_,
    )


@call("Hidden Markov model, fit", "hmmlearn", MODERATE, tolerance=0.01)
def _(t):
    X = regimes(t)
    options = {"n_iter": 100, "implementation": "scaling", "random_state": 0}
    return (
        lambda: cr.HiddenMarkov(2).fit(X).log_likelihood,
        lambda: hmm.GaussianHMM(2, **options).fit(X).monitor_.history[-1],
    )


def method(model, pair, peer_name, ours, theirs):
    @call(f"{model}, `{ours}`", peer_name)
    def _(t):
        X, fit, peer = pair(t)
        return lambda: getattr(fit, ours)(X), lambda: getattr(peer, theirs)(X)


method("Mixture", mixtures, "scikit-learn", "probabilities", "predict_proba")
method("Mixture", mixtures, "scikit-learn", "predict", "predict")
method("Mixture", mixtures, "scikit-learn", "logpdf", "score_samples")
method("Hidden Markov model", chains, "hmmlearn", "probabilities", "predict_proba")
method("Hidden Markov model", chains, "hmmlearn", "predict", "predict")


@call("Mixture, `simulate`", "scikit-learn", tolerance=0.3)
def _(t):
    _, fit, peer = mixtures(t)
    peer.covariances_ = fit.covariances
    return lambda: fit.simulate(t.rows, seed=0).std(), lambda: peer.sample(t.rows)[0].std()


def items(t):
    """Each has some noise of its own, since scikit-learn has no least uniqueness."""
    measured = t.Z[:, :3].clip(-3, 3) + noise(t)[::-1] / 2
    return np.hstack([measured, noise(t)]) + t.y["gaussian"][:, None]


@call("Factor analysis, fit", "scikit-learn", tolerance=0.05)
def _(t):
    X = items(t)
    return (
        lambda: cr.FactorAnalysis(1).fit(X).log_likelihood,
        lambda: decomposition.FactorAnalysis(1).fit(X).loglike_[-1],
    )


@call("Factor analysis, `scores`", "scikit-learn", tolerance=0.05)
def _(t):
    X = items(t)
    fit, peer = cr.FactorAnalysis(1).fit(X), decomposition.FactorAnalysis(1, tol=1e-4).fit(X)
    peer.components_ = abs(peer.components_)
    return lambda: fit.scores(X), lambda: peer.transform(X)
