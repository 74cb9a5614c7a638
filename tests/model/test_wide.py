"""Modes of models with more columns than rows, or too many for their cross-products."""

import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame
from scipy import optimize, sparse, special, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from wide_data import KINDS, response, table, text

import credibly as cr
import credibly.data.statistics
from credibly import Flat, Laplace, Normal, Prior
from credibly.sklearn import Classifier, Regressor

RIDGE = Prior(coef=Normal(0, 0.5), sigma=1.0)
LASSO = Prior(coef=Laplace(0, 0.2), sigma=1.0)
KNOWN = {"gaussian": {"sigma": 1.0}, "gamma": {"shape": cr.Gamma(2, 0.5)}}


@pytest.fixture
def both(monkeypatch):
    """A call's result, and that of Newton's method on the whole cross-products."""

    def run(*arguments, **options):
        wide = cr.fit(*arguments, **options)
        with monkeypatch.context() as patch:
            patch.setattr(credibly.data.statistics, "MIN_WIDE", 10**9)
            whole = cr.fit(*arguments, **options)
        assert wide.model.statistics.sums.is_wide
        assert not whole.model.statistics.sums.is_wide
        return wide, whole

    return run


def slopes(fit, X, y):
    """The log-likelihood's derivatives by the coefficients, under a canonical link."""
    linear = X @ fit.coef + fit.intercept
    mean = {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}[fit.family]
    residuals = (y - mean(linear)) / fit.auxiliaries.get("sigma", 1.0) ** 2
    assert abs(residuals.sum()) < 1e-5
    return X.T @ residuals


def assert_lasso_mode(fit, X, y, scale, tolerance=1e-5):
    pulls, free = slopes(fit, X, y) * scale, fit.coef != 0
    assert 0 < free.sum() < len(free)
    assert_allclose(pulls[free], np.sign(fit.coef[free]), atol=tolerance)
    assert np.abs(pulls[~free]).max() <= 1 + tolerance


@pytest.mark.parametrize("kind", ["plain", "smooth", "repeats", "binary"])
def test_penalties_match_scikit_learn(kind):
    X, y, linear = table(kind, 60, 700)
    weights, classes = np.linspace(0.5, 2, 60), response("binomial", linear)
    peer = Ridge(4.0, solver="svd").fit(X, y, weights)
    fit = cr.fit(X, y, prior=RIDGE, weights=weights)
    assert_allclose(fit.params, np.r_[peer.intercept_, peer.coef_], atol=1e-9)
    assert_allclose(fit.r_squared, peer.score(X, y, weights), rtol=1e-10)
    assert_allclose(fit.deviance, weights @ (y - peer.predict(X)) ** 2, rtol=1e-8)
    density = stats.norm(peer.predict(X), weights**-0.5).logpdf(y)
    assert_allclose(fit.log_likelihood, density.sum(), rtol=1e-10)
    assert_lasso_mode(cr.fit(X, y, prior=LASSO), X, y, 0.2)
    peer = LogisticRegression(C=0.25, solver="newton-cg", tol=1e-12).fit(X, classes)
    fit = cr.fit(X, classes, family="binomial", prior=Prior(coef=Normal(0, 0.5)))
    assert_allclose(fit.coef, peer.coef_[0], atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "coef",
    [
        Normal(0.1, 2),
        Laplace(0, 0.1),
        Laplace(0, 30),
        cr.HalfNormal(1),
        cr.Exponential(5),
        [Flat()] * 2 + [Normal(0, 0.2)] * 40 + [Laplace(0, 0.2)] * 48,
    ],
    ids=["normal", "laplace", "weak laplace", "half normal", "exponential", "mixed"],
)
def test_priors_agree_with_the_whole_hessian(both, kind, coef):
    X, _, linear = table(kind)
    weights = np.r_[0, np.linspace(0.2, 3, 39)]
    for family, prior, options in (
        ("gaussian", {}, {"weights": weights, "offset": linear / 5}),
        ("gaussian", {}, {"intercept": False}),
        ("binomial", {"intercept": Normal(1, 2)}, {}),
    ):
        prior = Prior(coef=coef, **prior, **KNOWN.get(family, {}))
        wide, whole = both(X, response(family, linear), family=family, prior=prior, **options)
        assert_allclose(wide.history[-1], whole.history[-1], atol=1e-8)
        assert_allclose(wide.fitted[1:], whole.fitted[1:], atol=1e-5)


@pytest.mark.parametrize("coef", [Normal(0, 0.03), Laplace(0, 0.04)], ids=repr)
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", None),
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("poisson", None),
        ("negative_binomial", None),
        ("gamma", None),
    ],
)
def test_families_agree_with_the_whole_hessian(both, family, link, coef):
    X, _, linear = table("plain")
    prior = Prior(coef=coef, **({} if family == "gaussian" else KNOWN.get(family, {})))
    wide, whole = both(X, response(family, linear), family=family, link=link, prior=prior)
    assert_allclose(wide.params, whole.params, atol=1e-6)
    assert_allclose([*wide.auxiliaries.values()], [*whole.auxiliaries.values()], rtol=1e-5)
    assert_allclose(
        [wide.log_likelihood, wide.deviance], [whole.log_likelihood, whole.deviance], 1e-5
    )


def test_with_sigma_unknown_the_mode_interpolates_at_the_least_norm():
    X, y, _ = table("plain", 30, 400)
    centred, target = X - X.mean(axis=0), y - y.mean()
    with pytest.warns(UserWarning, match="sigma near 0"):
        fit = cr.fit(X, y, prior=Prior(coef=Normal(0, 1)))
    assert_allclose(fit.coef, np.linalg.pinv(centred) @ target, atol=1e-8)
    with pytest.warns(UserWarning, match="sigma near 0"):
        fit = cr.fit(X, y, prior=Prior(coef=Laplace(0, 5)))
    both_signs = np.hstack([centred, -centred])[1:]
    pursuit = optimize.linprog(np.ones(800), A_eq=both_signs, b_eq=target[1:]).x
    assert_allclose(fit.coef, pursuit[:400] - pursuit[400:], atol=1e-6)


def test_a_lasso_of_words_with_sigma_unknown_has_the_least_total_size():
    X, linear = text(600, 20_000)
    y = response("gaussian", linear)
    with pytest.warns(UserWarning, match="sigma near 0"):
        fit = cr.fit(X, y, prior=Prior(coef=Laplace(0, 1)))
    bounds = [(None, None)] + [(0, None)] * 40_000
    equations = sparse.hstack([np.ones((600, 1)), X, -X])
    least = optimize.linprog(np.r_[0, np.ones(40_000)], A_eq=equations, b_eq=y, bounds=bounds).fun
    assert_allclose(fit.fitted, y, atol=1e-8)
    assert_allclose(np.abs(fit.coef).sum(), least, rtol=1e-8)


@pytest.mark.parametrize("rows", [41, 1103])
def test_rows_read_in_place_agree_with_rows_read_in_blocks(rows):
    X, _, linear = table("plain", rows, 2_200_000 // rows)
    X, y, weights = X + 5, response("binomial", linear), np.resize([1.0, 0, 2.5], rows)
    X[1] = np.nan
    options = {"family": "binomial", "weights": weights, "prior": Prior(coef=Normal(0, 0.02))}
    by_rows, by_columns = (cr.fit(np.asarray(X, order=one), y, **options) for one in "CF")
    assert_allclose(by_rows.params, by_columns.params, atol=1e-8)
    used = weights > 0
    residuals = weights[used] * (y[used] - by_rows.predict(X[used]))
    assert_allclose(residuals @ X[used] * 0.02**2, by_rows.coef, atol=1e-8)


def test_heavy_tailed_priors_reach_a_mode():
    X, y, _ = table("plain", 50, 600)
    fit = cr.fit(X, y, prior=Prior(coef=cr.StudentT(3, 0, 0.05), sigma=1.0))
    assert_allclose(slopes(fit, X, y), 4 * fit.coef / (3 * 0.05**2 + fit.coef**2), atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "columns"), [(300, 8000), (3500, 20_000), (8000, 6000), (6000, 1500)]
)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_sparse_modes_meet_their_conditions(rows, columns, family):
    X, linear = text(rows, columns)
    y, known = response(family, linear), KNOWN.get(family, {})
    fit = cr.fit(X, y, family=family, prior=Prior(coef=Normal(0, 0.5), **known))
    assert_allclose(slopes(fit, X, y), 4 * fit.coef, atol=2e-5)
    assert_allclose(fit.predict_linear(X[:9]), X[:9] @ fit.coef + fit.intercept, atol=1e-12)
    fit = cr.fit(X, y, family=family, prior=Prior(coef=Laplace(0, 0.4), **known))
    assert_lasso_mode(fit, X, y, 0.4)


def test_skewed_counts_on_words_that_repeat():
    """Curvatures span five orders of magnitude, and many titles are equal."""
    movies = frame("ggplot2movies", "movies").sample(5000, random_state=0)
    X = CountVectorizer(ngram_range=(1, 2)).fit_transform(movies["title"].astype(str))
    y, start = movies["votes"].to_numpy(), time.process_time()
    fit = cr.fit(X, y, family="poisson", prior=Prior(coef=Normal(0, 1)), threads=1)
    assert time.process_time() - start < 20
    assert_allclose(X.T @ (y - fit.fitted), fit.coef, atol=1e-3)


def test_a_weak_prior_on_sparse_columns_still_sets_what_the_rows_leave_free():
    X, linear = text(3100, 40_000)
    y = response("gaussian", linear)
    fit = cr.fit(X, y, prior=Prior(coef=Normal(0, 1000), sigma=1.0), intercept=False)
    residuals = sparse.linalg.cg(X @ X.T + 1e-6 * sparse.eye_array(3100), y, rtol=1e-13)[0]
    assert_allclose(fit.coef, X.T @ residuals, atol=1e-6)


@pytest.mark.parametrize("prior", [RIDGE, LASSO], ids=["ridge", "lasso"])
@pytest.mark.parametrize("level", [2010.0, 1.7e9])
def test_every_form_of_a_design_gives_one_fit(prior, level):
    """With a full column far from zero, and a row that does not count and holds NaN."""
    X, linear = text(420, 5200)
    rng = np.random.default_rng(0)
    X = X.toarray() * rng.uniform(1, 2, X.shape).astype(np.float32)
    X[:, 7] = level + 128 * rng.integers(0, 4, 420)
    X, y = X.astype(np.float32).astype(float), response("gaussian", linear) + X[:, 7] / 128
    expected = cr.fit(X[1:], y[1:], prior=prior)
    for spoilt in 5.0, np.nan:
        X[0, :20] = spoilt
        for form in np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array:
            fit = cr.fit(form(X), y, prior=prior, weights=np.arange(420) > 0)
            assert_allclose(fit.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize("prior", [RIDGE, LASSO], ids=["ridge", "lasso"])
def test_threads_change_no_bits(prior):
    words, linear = text(9000, 9000)
    for X in words, words.tocsc(), table("plain", 250, 9000)[0]:
        y = response("gaussian", linear)[: X.shape[0]]
        assert_array_equal(*(cr.fit(X, y, prior=prior, threads=k).params for k in (1, 3)))


@pytest.mark.parametrize("kind", [Normal, Laplace])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_units_and_origins_change_nothing(kind, form):
    X, _, linear = table("binary", 50, 300)
    X, y = X * np.random.default_rng(0).uniform(1, 2, X.shape), response("poisson", linear)
    units, origins = 10.0 ** np.linspace(-160, 160, 300), np.where(np.arange(300) % 50, 0, 1e5)
    plain = cr.fit(X, y, family="poisson", prior=Prior(coef=kind(0, 0.3)))
    moved = form((X + origins) * units)
    fit = cr.fit(moved, y, family="poisson", prior=Prior(coef=kind(0, 0.3 / units)))
    assert_allclose(fit.coef * units, plain.coef, atol=1e-6)


def test_gene_expression_and_molecules():
    genes = frame("ISLR", "NCI60")
    X = genes.filter(like="data.").to_numpy(float)
    y = (genes["labs"] == "MELANOMA").to_numpy(float)
    fit = cr.fit(X, y, family="binomial", prior=Prior(coef=Laplace(0, 2)))
    assert_lasso_mode(fit, X, y, 2)
    # Its fingerprints repeat, by row and by column.
    molecules = frame("modeldata", "permeability_qsar")
    X, y = molecules.filter(like="chem_fp"), molecules["permeability"].to_numpy()
    fit = cr.fit(X, y, prior=Prior(coef=Laplace(0, 1), sigma=8.0))
    peer = Lasso(64 / len(y), tol=1e-12, max_iter=10**5).fit(X, y)
    assert_allclose(fit.fitted, peer.predict(X), atol=1e-5)


def test_flat_columns_are_checked_by_themselves():
    X, linear = text(200, 6000)
    y, prior = response("binomial", linear), [Normal(0, 1)] * 6000
    prior[3] = prior[9] = Flat()
    X = X.tolil()
    X[:, [3, 9]] = np.outer(np.arange(200) % 3, [1, 2])
    with pytest.warns(UserWarning, match="aliased: 'x9'"):
        fit = cr.fit(X, y, family="binomial", prior=Prior(coef=prior))
    assert_allclose(slopes(fit, X, y), fit.coef * [one != Flat() for one in prior], atol=1e-5)
    X[:, [9]] = (y * (np.arange(200) < 20))[:, None]
    with pytest.raises(cr.SeparationError, match=r"column 9 \('x9'\)"):
        cr.fit(X, y, family="binomial", prior=Prior(coef=prior))
    with pytest.raises(cr.SeparationError, match="One class"):
        cr.fit(X, 0 * y, family="poisson", prior=Prior(coef=Normal(0, 1)))


@pytest.mark.parametrize("prior", [RIDGE, LASSO], ids=["ridge", "lasso"])
@pytest.mark.parametrize("columns", [45, 90, 6000])
def test_statistics_stand_in_for_the_rows(prior, columns):
    """At 45 columns, the chunks are wide and their sum is not."""
    X, y, _ = table("units", 60, columns)
    counts, parts = 1 + np.arange(60) % 2, [slice(0, 0), slice(0, 1), slice(1, 20), slice(20, 60)]
    total = sum(cr.SufficientStatistics.from_data(X[k], y[k], frequencies=counts[k]) for k in parts)
    expected = cr.fit(X.repeat(counts, axis=0), y.repeat(counts), prior=prior)
    for fit in cr.fit(total, prior=prior), cr.fit(X, y, frequencies=counts, prior=prior):
        assert_allclose(fit.predict(X), expected.predict(X), atol=1e-5)
        assert_allclose(fit.log_likelihood, expected.log_likelihood, rtol=1e-7)


@pytest.mark.parametrize("shape", [(40, 90), (700, 7000)])
def test_a_fit_saves_and_pickles(tmp_path, shape):
    X, linear = text(*shape)
    fit = cr.fit(X, y := response("gaussian", linear), prior=LASSO)
    fit.save(tmp_path / "fit")
    for copy in cr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert_array_equal(copy.predict(X), fit.predict(X))
        assert (str(copy.summary()), copy.r_squared) == (str(fit.summary()), fit.r_squared)
    assert_allclose(fit.r_squared, 1 - np.var(fit.residuals) / np.var(y), rtol=1e-9)


def test_scikit_learn_estimators():
    X, y, _ = table("plain")
    grown = Regressor(prior=RIDGE).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_allclose(grown.coef_, Ridge(4.0).fit(X, y).coef_, atol=1e-9)
    X, linear = text(700, 7000)
    y = response("binomial", linear)
    peer = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    ours = Classifier(prior=Prior(coef=Normal(0, 1))).fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    with pytest.raises(cr.InputError, match="cannot take more rows"):
        Regressor(prior=RIDGE).fit(X, y).partial_fit(X[:5], y[:5])


def test_other_models_fall_back_on_the_whole_matrix(both):
    X, _, linear = table("plain")
    for family in "gaussian", "poisson":
        prior = Prior(intercept=Laplace(0, 0.1), coef=Normal(0, 0.1), **KNOWN.get(family, {}))
        wide, whole = both(X, response(family, linear), family=family, prior=prior)
        assert_allclose(wide.params, whole.params, atol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: cr.fit(X, y),
        lambda X, y: cr.fit(X, y, loss="huber"),
        lambda X, y: cr.fit(X, y, prior=Prior(sigma=1.0)),
        lambda X, y: cr.fit(X, y, prior=Prior(coef={"x0": Normal(0, 1)})),
        lambda X, y: cr.fit(X, y, prior="evidence"),
        lambda X, y: cr.fit(X, y, prior=RIDGE, family="student_t"),
        lambda X, y: cr.fit(X, y, prior=RIDGE, solver=cr.GradientDescent()),
        lambda X, y: cr.fit(X, y, prior=Prior(coef=Normal(0, 1), intercept=cr.HalfNormal(1))),
        lambda X, y: cr.posterior(X, y),
        lambda X, y: cr.posterior(X[:50], y[:50], prior=LASSO),
        lambda X, y: cr.posterior(X[:50], y[:50] > 0, family="binomial"),
        lambda X, y: cr.SufficientStatistics.from_data(X, y),
    ],
)
def test_what_needs_the_whole_matrix_is_refused_quickly(call):
    X, linear = text(7000, 6000)
    start = time.process_time()
    with pytest.raises(cr.InputError, match=r"limit is 5,000 columns.*Prior\(coef=Normal"):
        call(X, linear)
    assert time.process_time() - start < 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [9, 500])
def test_a_missing_value_is_located(form, rows):
    X = np.eye(rows, 6000)
    X[4, 5555] = np.nan
    with pytest.raises(cr.InputError, match=r"row 4.*5,?555|5,?555.*row 4"):
        cr.fit(form(X), np.arange(rows), prior=RIDGE)
