"""Relabelling, alignment, checks and predictions of latent-variable posteriors."""

import arviz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from realdata import frame
from scipy import stats
from scipy.special import logsumexp

import credibly as cr

FAITHFUL = frame("datasets", "faithful")[["eruptions", "waiting"]]
ITEMS = frame("psych", "bfi").loc[:, "A1":"E5"].dropna()
CASES = {
    "mixture": (cr.GaussianMixture(2), FAITHFUL),
    "markov": (cr.HiddenMarkov(2), FAITHFUL),
    "varimax": (cr.FactorAnalysis(3, "varimax"), ITEMS),
    "promax": (cr.FactorAnalysis(3, "promax"), ITEMS),
}
every_case = pytest.mark.parametrize(("model", "X"), CASES.values(), ids=CASES)


@every_case
@pytest.mark.parametrize("method", ["gibbs", "variational"])
def test_the_default_posterior_follows_the_likelihood(model, X, method):
    fit, post = model.fit(X), model.posterior(X, method=method, seed=0)
    inside = [not name.startswith("initial") for name in post.names]
    assert np.all(np.abs(post.mean - fit.params)[inside] < 0.6 * post.sd[inside])


def test_components_that_share_a_mean_are_told_apart_by_their_spread(rng):
    """Under a prior that is not quite even, the sampler swaps the labels again and again."""
    x = rng.normal(0, np.where(rng.random(600) < 0.5, 1, 8))
    post = cr.GaussianMixture(2).posterior(
        x, prior=cr.Prior(weights=cr.Dirichlet([1, 1.01])), seed=0
    )
    variances = np.sort(post.covariances.ravel())
    narrow, wide = np.moveaxis(post.draws_of("covariances")[..., 0, 0], -1, 0)
    assert len(np.unique(narrow < wide)) == 1
    assert_allclose(variances, [1, 64], 0.3)


def test_chains_in_different_modes_fail_their_check(rng):
    """Two components can pair the corners of a square in either of two ways."""
    half = rng.normal(size=(400, 2)) + np.repeat([[0, 0], [0, 40], [40, 0], [40, 40]], 100, axis=0)
    x = np.vstack([half, half[:, ::-1], [[1, 0]]])
    with pytest.raises(cr.ConvergenceError, match="R-hat") as caught:
        cr.GaussianMixture(2).posterior(x, seed=0)
    assert np.ptp(caught.value.result.draws_of("means")[..., 0, 0].mean(axis=1)) > 15


def test_a_heap_of_ties_that_the_likelihood_sets_aside_is_a_mode_of_the_posterior():
    hours = frame("Ecdat", "Mroz")["hoursw"]
    post = cr.GaussianMixture(2).posterior(hours, seed=0)
    assert post.weights[0] == pytest.approx(np.mean(hours == 0), abs=0.03)


def test_variational_bayes_empties_spare_components():
    post = cr.GaussianMixture(6).posterior(FAITHFUL, method="variational", seed=0)
    assert np.count_nonzero(post.probabilities().sum(axis=0) > 1) in (2, 3)
    assert np.sort(post.weights)[:3].sum() < 0.02


def test_predictions_average_over_the_draws():
    post = cr.GaussianMixture(2).posterior(
        FAITHFUL["waiting"], draws=250, seed=0, check=False, method="gibbs"
    )
    weights, means, variances = np.split(post.draws.reshape(-1, 6), 3, axis=1)
    x = np.array([40.0, 66, 80])
    logs = np.log(weights) + stats.norm.logpdf(x[:, None, None], means, np.sqrt(variances))
    expected = logsumexp(logs, axis=(1, 2)) - np.log(1000)
    assert_allclose(post.logpdf(x), expected)
    assert_allclose(post.predictive().logpdf(x[:, None])[:, 0], expected)
    shares = np.exp(logs - logsumexp(logs, axis=2, keepdims=True))
    assert_allclose(post.probabilities(x), shares.mean(axis=1), atol=1e-12)


@every_case
def test_simulated_rows_have_the_tables_moments(model, X):
    rows = model.fit(X).simulate(50_000, seed=0)
    assert_allclose((rows.mean(axis=0) - X.mean()) / X.std(), 0, atol=0.03)
    assert_allclose(rows.std(axis=0) / X.std(), 1, atol=0.03)


@every_case
def test_arviz_gets_the_same_scores(model, X):
    post = model.posterior(X[:300], seed=0)
    data, loo = post.to_arviz(), post.loo()
    theirs = arviz.loo(data, pointwise=True, reff=1)
    assert_allclose(
        theirs.elpd_i if hasattr(theirs, "elpd_i") else theirs.loo_i, loo.pointwise, atol=1e-3
    )
    assert list(data.posterior["means"].coords["column"].values) == list(X)
    assert list(post.table()["parameter"]) == list(post.names)


def test_classes_keep_their_labels():
    weather = np.where(frame("datasets", "airquality")["Temp"] > 80, "<hot>", "$mild$")
    post = cr.HiddenMarkov(2, "categorical").posterior(pd.Series(weather, name="day"), seed=0)
    assert post.classes == ("$mild$", "<hot>")
    assert set(post.simulate(200, seed=0)) == set(post.classes)
    assert_allclose(post.forecast(steps=3).sum(axis=1), 1)
    assert "&lt;hot&gt;" in post.summary()._repr_html_()
    assert [one.get_text() for one in post.plot().get_yticklabels()] == list(post.classes)


def test_each_ellipse_holds_its_share():
    fit = cr.GaussianMixture(2).fit(FAITHFUL)
    lines = fit.plot.components(["waiting", "eruptions"], level=0.8).lines
    for line, mean, covariance in zip(lines, fit.means, fit.covariances, strict=True):
        gaps = line.get_xydata()[:, ::-1] - mean
        assert_allclose(
            np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=1), stats.chi2.ppf(0.8, 2)
        )
    along, density = fit.plot.components("waiting").lines[-1].get_data()
    assert_allclose(np.log(density), fit.predictive().logpdf(along[:, None])[:, 1])


def test_the_scree_plot_shows_what_chance_would_give(rng):
    fit = cr.FactorAnalysis(2).fit(ITEMS[:60])
    found, chance = (line.get_ydata() for line in fit.plot.scree().lines)
    assert_allclose(found, np.linalg.eigvalsh(ITEMS[:60].corr())[::-1])
    tables = rng.normal(size=(300, 15, 60))
    assert_allclose(
        chance, np.mean([np.linalg.eigvalsh(np.corrcoef(x))[::-1] for x in tables], 0), atol=0.07
    )
    assert_allclose(fit.plot().images[0].get_array(), fit.loadings)
    with pytest.raises(cr.UndefinedError, match="no draws"):
        fit.plot.trace()


def test_a_forecast_is_drawn_after_its_series():
    fit = cr.HiddenMarkov(2).fit(FAITHFUL)
    series, mean = fit.plot.forecast(5, "waiting").lines
    assert_allclose(series.get_ydata(), FAITHFUL["waiting"][-50:])
    assert_allclose(mean.get_xydata().T, [range(272, 277), fit.forecast(steps=5).mean[:, 1]])
    assert len(fit.plot.states("waiting").collections) == 2
