"""The mixture and the factor analysis, inside scikit-learn's machinery."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from realdata import frame
from sklearn import decomposition, mixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils.estimator_checks import check_estimator

import credibly as cr
from credibly.sklearn import FactorAnalysis, GaussianMixture


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
@pytest.mark.parametrize(
    "estimator",
    [GaussianMixture(), GaussianMixture(2, missing="integrate"), FactorAnalysis()],
    ids=str,
)
def test_every_check_passes(estimator):
    outcomes = check_estimator(estimator, on_skip=None)
    assert sum(one["status"] == "passed" for one in outcomes) > 35


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_the_peer_started_at_our_mixture_stays_there(kind):
    X = frame("datasets", "faithful")[["eruptions", "waiting"]]
    ours = GaussianMixture(2, covariance_type=kind).fit(X)
    start = {"weights_init": ours.weights_, "means_init": ours.means_}
    peer = mixture.GaussianMixture(2, covariance_type=kind, tol=1e-13, reg_covar=0, **start).fit(X)
    for name in "weights_", "means_", "covariances_":
        assert_allclose(getattr(ours, name), getattr(peer, name), 1e-4)
    for name in "predict_proba", "score_samples", "predict", "aic", "bic":
        assert_allclose(getattr(ours, name)(X), getattr(peer, name)(X), atol=1e-3)


def test_factors_are_the_peers_up_to_sign_and_order():
    X = frame("psych", "bfi").loc[:, "A1":"C5"].dropna()
    ours = FactorAnalysis(2).set_output(transform="pandas").fit(X)
    peer = decomposition.FactorAnalysis(2, tol=1e-10, svd_method="lapack").fit(X)
    signs = np.sign(np.sum(ours.components_ * peer.components_, axis=1))
    assert_allclose(ours.components_, signs[:, None] * peer.components_, atol=1e-4)
    assert_allclose(ours.noise_variance_, peer.noise_variance_, 1e-4)
    assert_allclose(ours.transform(X), signs * peer.transform(X), atol=1e-3)
    assert list(ours.transform(X)) == ["factoranalysis0", "factoranalysis1"]
    assert ours.result_.columns == tuple(X)


def test_a_search_finds_the_two_kinds_of_eruption():
    X, folds = frame("datasets", "faithful")[["waiting"]], KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(GaussianMixture(), {"n_components": [1, 2]}, cv=folds).fit(X)
    assert search.best_params_ == {"n_components": 2}


def test_unidentified_factors_warn_and_reproduce_the_covariance():
    X = frame("datasets", "trees")[["Girth", "Height"]]
    with pytest.warns(cr.CrediblyWarning, match="2 columns cannot identify 1 factor"):
        found = FactorAnalysis().fit(X)
    covariance = found.components_.T @ found.components_ + np.diag(found.noise_variance_)
    assert_allclose(covariance, X.cov(ddof=0), 1e-4)
