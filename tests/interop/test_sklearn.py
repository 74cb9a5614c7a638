"""The estimators, inside scikit-learn's machinery."""

import pickle
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame, wells
from sklearn import datasets, linear_model
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import credibly as cr
from credibly.sklearn import BayesianClassifier, BayesianRegressor, Classifier, Regressor

RIDGE = cr.Prior(coef=cr.Normal(0, 1))
pytestmark = pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")


@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(),
        Regressor(prior=RIDGE),
        BayesianRegressor(),
        BayesianRegressor(prior=cr.Prior(coef=cr.Normal(0, 9), sigma=cr.InverseGamma(2, 1))),
        Classifier(),
        Classifier(prior=RIDGE),
        BayesianClassifier(),
    ],
    ids=str,
)
def test_every_check_passes(estimator):
    outcomes = check_estimator(estimator, on_fail=None, on_skip=None)
    assert sum(one["status"] == "passed" for one in outcomes) > 40
    if sklearn.__version__.startswith("1.6.") and sklearn.base.is_classifier(estimator):
        # That release's check gives the weighted and the repeated rows different classes.
        outcomes = [one for one in outcomes if "weight_equivalence" not in one["check_name"]]
    assert not [one["exception"] for one in outcomes if one["status"] == "failed"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_the_default_classifier_takes_classes_that_separate(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert cross_val_score(Classifier(), X, y).mean() > 0.94
    with pytest.raises(cr.SeparationError):
        Classifier(prior=None).fit(X, y)


def test_a_normal_prior_on_several_classes_is_the_peers_penalty():
    X, y = datasets.load_iris(return_X_y=True)
    # Each class has a coefficient of variance C there, and ours describes a difference of two.
    ours = Classifier(prior=cr.Prior(coef=cr.Normal(0, 2**0.5))).fit(X, y)
    peer = linear_model.LogisticRegression(C=1, solver="newton-cg", tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    for method in "predict_proba", "predict_log_proba", "decision_function":
        assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), atol=1e-5)


def test_the_default_classifier_takes_more_columns_than_rows(rng):
    X, y = rng.normal(size=(80, 6000)), np.arange(80) % 2
    X[:, :300] += y[:, None]
    assert cross_val_score(Classifier(), X, y, cv=2).mean() > 0.9


def test_columns_that_fit_every_row_give_the_least_norm(rng):
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    with pytest.warns(cr.CrediblyWarning, match="every row"):
        ours = Regressor().fit(X, y)
    assert_allclose(ours.coef_, linear_model.LinearRegression().fit(X, y).coef_, atol=1e-8)


def test_a_search_can_set_the_parts_of_a_prior():
    X, y = datasets.load_wine(return_X_y=True)
    scales = [0.001, 1.0]
    whole = GridSearchCV(Classifier(), {"prior": [cr.Prior(coef=cr.Normal(0, k)) for k in scales]})
    parts = GridSearchCV(Classifier(prior=RIDGE), {"prior__coef__scale": scales})
    scores = (one.fit(X, y).cv_results_["mean_test_score"] for one in (whole, parts))
    assert_allclose(*scores)
    assert parts.best_estimator_.prior == RIDGE


@pytest.mark.parametrize(
    ("ours", "peer", "response", "tolerance"),
    [
        (Regressor(), linear_model.Ridge(1e-9, tol=1e-12), "salary", 1e-7),
        (BayesianRegressor(), linear_model.LinearRegression(), "salary", 0.01),
        (
            Classifier(prior=None),
            linear_model.LogisticRegression(C=np.inf, tol=1e-10),
            "discipline",
            1e-5,
        ),
        (
            BayesianClassifier(random_state=0),
            linear_model.LogisticRegression(C=np.inf),
            "discipline",
            0.1,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_cross_validation_after_a_default_encoder(ours, peer, response, tolerance):
    table, folds = frame("carData", "Salaries"), KFold(3, shuffle=True, random_state=0)
    method = "predict" if response == "salary" else "predict_proba"
    found, expected = (
        cross_val_predict(
            make_pipeline(OneHotEncoder(), one),
            table[["rank", "sex"]],
            table[response],
            cv=folds,
            method=method,
        )
        for one in (ours, peer)
    )
    assert_allclose(found, expected, rtol=tolerance)


def test_a_search_over_priors_in_other_processes():
    table = frame("carData", "Salaries")
    steps = make_column_transformer((OneHotEncoder(), ["rank"]), ("passthrough", ["yrs.service"]))
    priors = [cr.Prior(coef=cr.Normal(0, scale)) for scale in (1, 1e5)]
    searches = [
        GridSearchCV(
            make_pipeline(steps, BayesianRegressor()),
            {"bayesianregressor__prior": priors},
            n_jobs=jobs,
        ).fit(table, table["salary"])
        for jobs in (1, 2)
    ]
    assert [one.best_index_ for one in searches] == [1, 1]
    assert_allclose(*(one.cv_results_["mean_test_score"] for one in searches))


def test_results_return_from_other_processes():
    table = frame("datasets", "warpbreaks")
    with get_context("spawn").Pool(1) as pool:
        post = pool.apply(cr.posterior, ("breaks ~ wool * tension", table))
    assert_array_equal(
        post.predict(table), cr.posterior("breaks ~ wool * tension", table).predict(table)
    )


@pytest.mark.parametrize("kind", [Regressor, BayesianRegressor])
def test_partial_fit_equals_one_fit(data, kind):
    X, y = pd.DataFrame(data[0], columns=list("abc")), data[1]
    whole, batched = kind().fit(X, y), kind()
    for part in np.split(np.arange(40), [1, 2, 25]):
        batched.partial_fit(X.iloc[part], y[part])
    continued = kind().fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    for one in batched, continued:
        assert_allclose(one.predict(X, return_std=True), whole.predict(X, return_std=True))
    assert batched.result_.names[1:4] == ("a", "b", "c")
    assert not hasattr(kind(family="poisson"), "partial_fit")
    assert not hasattr(Regressor(loss="huber"), "partial_fit")


def test_return_std_is_that_of_a_new_observation(data):
    X, y = data
    found = (
        BayesianRegressor(prior="evidence", fit_intercept=False)
        .fit(X, y)
        .predict(X, return_std=True)
    )
    vague = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = linear_model.BayesianRidge(fit_intercept=False, tol=1e-13, **vague).fit(X, y)
    assert_allclose(found, peer.predict(X, return_std=True), rtol=1e-6)
    labels, spread = BayesianClassifier(random_state=0).fit(X, y > -13).predict(X, return_std=True)
    post = cr.posterior(X, y > -13, family="binomial", seed=0)
    assert_array_equal(labels, post.predict_class(X))
    assert_allclose(spread, post.predictive(X, noise=False).sd)


def test_return_std_ignores_the_units_of_weights_that_repeat_no_row(data):
    X, y = data
    found = [Regressor().fit(X, y, np.full(40, w)).predict(X, return_std=True) for w in (1, 0.01)]
    assert_allclose(*found)


def test_an_estimator_keeps_no_rows_and_no_stale_fit(data):
    X, y = data
    estimator = Regressor().fit(X, y)
    assert y[1:3].tobytes() not in pickle.dumps(estimator)
    with pytest.raises(cr.InputError):
        estimator.fit(X, y, sample_weight=np.zeros(len(y)))
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize("estimator", [Regressor(), BayesianRegressor(), Classifier()], ids=str)
def test_indexes_that_disagree_are_refused(data, estimator):
    X, y = pd.DataFrame(data[0]), pd.Series(data[1] > -13) * 1
    for arguments in {"y": y[::-1]}, {"y": y, "sample_weight": y[::-1] + 1}:
        with pytest.raises(cr.InputError, match="indexes"):
            estimator.fit(X, **arguments)


def test_log_probabilities_keep_their_digits(data):
    X, y = data[0], np.arange(40) % 3 == 0
    for estimator in BayesianClassifier(random_state=0), Classifier():
        assert_allclose(
            np.exp(estimator.fit(X, y).predict_log_proba(X)), estimator.predict_proba(X)
        )
    far = estimator.predict_log_proba(1e5 * X).min(axis=1)
    assert_allclose(far, -np.abs(estimator.decision_function(1e5 * X)))


def test_a_level_that_a_fold_lacks_still_has_a_prediction(data):
    X = np.c_[data[0], np.arange(40) == 0]
    model = Regressor().fit(X[1:], data[1][1:])
    with pytest.warns(cr.CrediblyWarning, match="do not fix 1 prediction"):
        assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)


def test_weights_near_one_repeat_no_row(data):
    X, y = data
    expected = Regressor().fit(X, y).result_.stderr
    for weights in np.full(len(y), 1 + 4e-16), np.linspace(0.999, 1.001, len(y)):
        assert_allclose(Regressor().fit(X, y, weights).result_.stderr, expected, rtol=0.002)


@pytest.mark.parametrize("estimator", [Regressor(), Classifier()], ids=str)
def test_a_score_refuses_indexes_that_disagree(estimator):
    cars = frame("datasets", "mtcars")
    with pytest.raises(cr.InputError, match="indexes"):
        estimator.fit(cars[["wt"]], cars["am"]).score(cars[["wt"]], cars["am"].sort_values())


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_the_classifiers_take_a_link(link):
    X, y = wells()
    expected = cr.fit(X, y, family="binomial", link=link)
    assert_allclose(
        Classifier(link=link, prior=None).fit(X, y).predict_proba(X)[:, 1], expected.predict(X)
    )
    found = BayesianClassifier(link=link, random_state=0).fit(X, y)
    assert np.all(np.abs(found.coef_ - expected.coef) < 0.25 * expected.stderr[1:])


def test_a_search_over_distributions(data):
    grid = {"prior__coef": [cr.Normal(0, 1e-3), cr.Normal(0, 100)]}
    search = GridSearchCV(Regressor(prior=cr.Prior(sigma=1)), grid).fit(*data)
    assert search.best_params_["prior__coef"] == cr.Normal(0, 100)


def test_the_default_classifier_of_text_is_about_as_good_as_scikit_learns():
    tweets = frame("dslabs", "trump_tweets")[-1500:]
    X, y = (
        TfidfVectorizer(min_df=2).fit_transform(tweets.text),
        tweets.source.str.contains("Android"),
    )
    ours, peer = (
        cross_val_score(
            one, X, y, scoring="neg_log_loss", cv=KFold(3, shuffle=True, random_state=0)
        )
        for one in (Classifier(), LogisticRegression())
    )
    assert -ours.mean() < -1.15 * peer.mean()
