"""Modes of categorical models with many columns, and the default prior for text."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from realdata import frame
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from wide_data import KINDS, table, text

import credibly as cr
import credibly.data.statistics
from credibly.sklearn import Classifier

# Ours describes a difference of two classes, each of which has the peer's variance of one.
RIDGE = cr.Prior(coef=cr.Normal(0, 2**0.5))


def classes(linear, count=4):
    noise = np.random.default_rng(1).gumbel(size=(len(linear), count))
    return (np.outer(linear, np.linspace(-2, 2, count)) + noise).argmax(axis=1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_counts_give_the_peers_mode(rng, intercept, is_weighted):
    X, linear = text(600, 8000)
    y, weights = classes(linear), rng.gamma(2, size=600) * (rng.random(600) < 0.9)
    weights = weights if is_weighted else None
    fit = cr.fit(X, y, family="categorical", prior=RIDGE, intercept=intercept, weights=weights)
    peer = LogisticRegression(solver="newton-cg", tol=1e-12, fit_intercept=intercept)
    peer.fit(X, y, weights)
    assert_allclose(fit.coef, peer.coef_[1:] - peer.coef_[0], atol=1e-6)
    assert_allclose(fit.predict(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [None, cr.Normal(1, 0.5)])
def test_it_is_the_mode_of_the_whole_matrix(monkeypatch, rng, kind, intercept):
    X, _, linear = table(kind)
    coef = cr.Normal(rng.normal(0, 0.01, 90), rng.uniform(0.2, 2, 90))
    coef = cr.Normal(0, 1) if kind == "units" else coef
    options = {"family": "categorical", "prior": cr.Prior(intercept=intercept, coef=coef)}
    wide = cr.fit(X, classes(linear, 3), **options)
    monkeypatch.setattr(credibly.data.statistics, "MIN_WIDE", 10**9)
    whole = cr.fit(X, classes(linear, 3), **options)
    assert wide.model.statistics.sums.is_wide
    assert not whole.model.statistics.sums.is_wide
    assert_allclose(wide.predict(X), whole.predict(X), atol=1e-6)
    assert_allclose(wide.log_likelihood, whole.log_likelihood, atol=1e-5)


def test_a_summary_shows_the_largest_coefficients():
    X, linear = text(300, 3000)
    fit = cr.fit(X, classes(linear), family="categorical", prior=RIDGE)
    sizes = np.abs(fit.coef) * X.toarray().std(axis=0)
    own, column = np.unravel_index(sizes.argmax(), sizes.shape)
    assert f"{own + 1}/x{column} " in fit.summary()
    assert "the 30 largest of 9,003" in fit.summary()
    assert len(fit.summary().splitlines()) < 40


def test_other_priors_are_refused_beyond_the_limit():
    X, linear = text(300, 3000)
    with pytest.raises(cr.InputError, match=r"the limit is 5,000.*Normal"):
        cr.fit(X, classes(linear), family="categorical", prior=cr.Prior(coef=cr.Laplace(0, 1)))


def test_the_default_prior_gives_a_rare_column_less_of_the_variance(rng):
    X = rng.random((100, 30)) * (rng.random((100, 30)) < np.geomspace(0.05, 1, 30))
    y, counts = np.arange(100) % 3, rng.integers(1, 4, 100)
    repeated = np.repeat(X, counts, axis=0)
    shares = np.minimum(np.mean(repeated != 0, axis=0), 0.5)
    parts = np.sqrt(shares * (1 - shares))
    expected = 5 * np.sqrt(parts / parts.sum()) / repeated.std(axis=0, ddof=1)
    for form in X, sparse.csr_array(X), sparse.csc_array(X):
        fit = cr.fit(form, y, family="categorical", prior="default", frequencies=counts)
        assert_allclose([one.scale for one in fit.prior.coef], expected)


def test_the_default_classifier_of_several_sources_of_tweets_beats_scikit_learns():
    tweets = frame("dslabs", "trump_tweets").sample(2400, random_state=0)
    tweets = tweets[tweets.source.isin(tweets.source.value_counts().index[:3])]
    X, y = TfidfVectorizer().fit_transform(tweets.text), tweets.source.to_numpy()
    ours, peer = (one.fit(X[:1500], y[:1500]) for one in (Classifier(), LogisticRegression()))
    assert ours.result_.classes == tuple(peer.classes_)
    assert list(ours.result_.predict_class(X)) == list(ours.predict(X))
    assert log_loss(y[1500:], ours.predict_proba(X[1500:])) < log_loss(
        y[1500:], peer.predict_proba(X[1500:])
    )
