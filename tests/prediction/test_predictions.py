"""What predictions are of, what their samples share, and what they carry with them."""

import pickle

import numpy as np
import pytest
import realdata
from numpy.testing import assert_allclose
from realdata import frame
from scipy import integrate, stats

import credibly as cr
from credibly.sklearn import Regressor


@pytest.mark.parametrize(
    ("verb", "family"),
    [
        (cr.fit, "gaussian"),
        (cr.fit, "student_t"),
        (cr.fit, "poisson"),
        (cr.posterior, "gaussian"),
        (cr.posterior, "poisson"),
    ],
)
def test_rows_share_each_draw_of_the_parameters(rng, verb, family):
    x = rng.normal(size=12)
    result = verb(x, rng.poisson(np.exp(3 + 0.2 * x)), family=family)
    means = result.predictive([4.0, 4.0, -1.0], noise=False)
    drawn = means.sample(4000, seed=0)
    assert_allclose(drawn[:, 0], drawn[:, 1])
    observed = result.predictive([4.0, 4.0, -1.0])
    noisy = observed.sample(20_000, seed=0)
    assert np.cov(noisy.T)[0, 1] == pytest.approx(means.sd[0] ** 2, rel=0.15)
    for distribution, values in (means, drawn), (observed, noisy):
        below = np.mean(values <= (end := distribution.quantile(0.9)), axis=0)
        assert_allclose(below, distribution.cdf(end), atol=4 * 0.3 / len(values) ** 0.5)


def test_single_trials_share_their_probability():
    post = cr.posterior([0, 1, 0, 1.0], [0, 0, 1, 1], family="binomial", seed=0)
    drawn = post.predictive([5.0, 5.0]).sample(20_000, seed=0)
    assert np.cov(drawn.T)[0, 1] == pytest.approx(
        post.predictive([5.0], noise=False).sd[0] ** 2, abs=0.01
    )


def test_a_sample_is_not_of_rows_that_have_changed(rng):
    X = rng.normal(size=(100_000, 2))
    predictive = cr.fit(X[:50], X[:50, 0] ** 2).predictive(X)
    X[7] = 0
    with pytest.raises(cr.InputError, match="new rows have changed"):
        predictive.sample()


@pytest.mark.parametrize(
    ("verb", "family"),
    [(cr.fit, "gaussian"), (cr.posterior, "gaussian"), (cr.posterior, "student_t")],
)
def test_a_pickled_predictive_holds_no_training_rows(data, verb, family):
    X, y = data
    predictive = verb(X, y, family=family).predictive(X[:1])
    pickled = pickle.dumps(predictive)
    assert y[1:3].tobytes() not in pickled
    assert X[5].tobytes() not in pickled
    assert_allclose(pickle.loads(pickled).sample(3, seed=0), predictive.sample(3, seed=0))


def test_binomial_predictions_are_probabilities_whatever_the_frame_holds():
    table = frame("MASS", "menarche")
    fit = cr.fit("Menarche ~ Age", data=table, family="binomial", trials="Total")
    probabilities = fit.predict(table[["Age"]])
    assert_allclose(fit.predict(table), probabilities)
    assert_allclose(fit.predictive(table, noise=False).quantile(0.5), probabilities)
    assert_allclose(fit.predict(table, trials="Total"), probabilities * table["Total"])
    assert_allclose(fit.predictive(table).support[1], table["Total"])


def test_a_quasi_likelihood_has_no_likelihood():
    table = frame("sampleSelection", "RandHIE")
    fit = cr.fit("meddol ~ xage + female", table, family="poisson", cov="HC1")
    for member in lambda: fit.aic, lambda: fit.predictive(table[:2]), fit.plot.predictive_check:
        with pytest.raises(cr.UndefinedError, match="quasi-likelihood"):
            member()
    assert "AIC" not in fit.summary()
    assert np.all(fit.predictive(table[:2], noise=False).sd < 0.1 * fit.predict(table[:2]))


@pytest.mark.parametrize("prior", [None, cr.Prior(coef=cr.Normal(0, 1e6))])
def test_rates_weighted_by_exposure(prior):
    table = frame("MASS", "Insurance")
    X, exposure = table[["District"]], table["Holders"]
    model = Regressor(family="poisson", prior=prior).fit(X, table["Claims"] / exposure, exposure)
    counts = cr.fit(X, table["Claims"], family="poisson", offset=np.log(exposure))
    assert_allclose([model.intercept_, *model.coef_], counts.params)


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
@pytest.mark.parametrize(("columns", "signal"), [(40, 0), (40, 1), (3, 1)])
def test_scores_under_a_tuned_prior_are_those_of_true_refits(rng, columns, signal):
    # The refits' prior on an intercept is not quite flat, which shows where no rows are spare.
    options = {"prior": "evidence", "intercept": columns < 30}
    X = rng.normal(size=(30, columns))
    y = signal * X.sum(axis=1) + rng.normal(size=30)
    expected = []
    for row in range(30):
        rest = cr.posterior(np.delete(X, row, 0), np.delete(y, row), **options)
        expected.append(rest.predictive(X[row : row + 1]).logpdf(y[row])[0])
    assert_allclose(cr.posterior(X, y, **options).loo().pointwise, expected, atol=0.03)


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
def test_tuning_does_not_make_noise_look_better_than_nothing(rng):
    by_score = by_evidence = 0
    for _ in range(15):
        X, y = rng.normal(size=(30, 40)), rng.normal(size=30)
        ranked = cr.compare(
            {"noise": cr.posterior(X, y, prior="evidence"), "null": cr.posterior(X[:, :0], y)}
        )
        by_score += ranked.best == "noise"
        by_evidence += ranked.probabilities[ranked.names.index("noise")] > 0.5
    assert max(by_score, by_evidence) < 15 / 2


def test_the_evidence_of_a_tuned_prior_is_averaged_over_its_scales(rng):
    X = rng.normal(size=(15, 3))
    y = X[:, 0] + rng.normal(size=15)
    post, centred = cr.posterior(X, y, prior="evidence"), X - X.mean(axis=0)
    sigmas = stats.expon(scale=y.std(ddof=1)).ppf((np.arange(80) + 0.5) / 80)
    scales = sigmas / np.sqrt(X.var(axis=0, ddof=1).sum())
    shared = post.prior.intercept.scale**2 * np.ones((15, 15))
    densities = [
        stats.multivariate_normal.pdf(
            y - y.mean(), cov=shared + scale**2 * centred @ centred.T + sigma**2 * np.eye(15)
        )
        for sigma in sigmas
        for scale in scales[1::2]
    ]
    ranked = cr.compare({"tuned": post, "default": cr.posterior(X, y)})
    found = ranked.log_evidence[ranked.names.index("tuned")]
    assert found == pytest.approx(np.log(np.mean(densities)), abs=0.05)


@pytest.mark.parametrize("reach", [1, 1e3, 1e7])
def test_a_student_interval_is_right_however_far_out_the_row(reach):
    frame = realdata.frame("datasets", "stackloss")
    fit = cr.fit("`stack.loss` ~ `Air.Flow`", frame, family="student_t", cov="HC3")
    new = {"Air.Flow": [80.0 * reach]}
    line, low = fit.predictive(new, noise=False), fit.predictive(new).interval(0.8)[0, 0]

    def over_noise(u):
        density = stats.t.pdf(np.sinh(u), fit.df) * np.cosh(u)
        return line.cdf(low - fit.sigma * np.sinh(u))[0] * density

    mass = integrate.quad(over_noise, -60, 60, points=range(-40, 41), limit=500, epsabs=1e-13)[0]
    assert mass == pytest.approx(0.1, abs=1e-10)
