"""Simulated data: from priors, from posteriors, and how often predictive intervals hold."""

from itertools import accumulate

import numpy as np
import pytest
from densities import frozen, response
from monte_carlo import ERRORS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import credibly as cr

AUXILIARIES = {
    "gaussian": {"sigma": cr.Gamma(4, 4)},
    "student_t": {"sigma": cr.HalfNormal(1), "df": cr.Gamma(6, 1)},
    "binomial": {},
    "poisson": {},
    "negative_binomial": {"dispersion": cr.InverseGamma(5, 2)},
}
families = pytest.mark.parametrize("family", AUXILIARIES)


def model(family):
    prior = cr.Prior(intercept=cr.Normal(1.5, 0.5), coef=cr.Normal(0, 0.5), **AUXILIARIES[family])
    return {"family": family, "prior": prior} | ({"trials": 30} if family == "binomial" else {})


def by_scipy(family, x, count, rng):
    """Data sets from the prior, as draws by rows."""
    others = {name: frozen(one).rvs((count, 1), rng) for name, one in AUXILIARIES[family].items()}
    linear = rng.normal(1.5, 0.5, (count, 1)) + rng.normal(0, 0.5, (count, 1)) * x
    return response(family, linear, 30, **others).rvs(random_state=rng)


@families
def test_prior_draws_against_scipy(rng, family):
    x = np.array([-2.0, 0.5, 3.0])
    found, wanted = (
        cr.prior_predictive(x, draws=4000, seed=0, **model(family)),
        by_scipy(family, x, 4000, rng),
    )
    assert found.names == ("intercept", "x0", *AUXILIARIES[family])
    assert found.parameters.shape == (4000, len(found.names))
    # A difference between rows shows that they share their parameters.
    for mix in [1, 0, 0], [0, 0, 1], [0, 1, -1]:
        assert stats.ks_2samp(found.draws @ mix, wanted @ mix).pvalue > 1e-4
    ends = found.quantile(0.9)
    assert_allclose(
        np.mean(wanted <= ends, axis=0), found.cdf(ends), atol=ERRORS * 0.3 * np.sqrt(2 / 4000)
    )
    assert_array_equal(
        found.draws, cr.prior_predictive(x, draws=4000, seed=0, **model(family)).draws
    )
    assert len(found.plot.curves(draws=7).lines) == len(found.plot.responses(draws=7).lines) == 7


def test_other_priors_and_arguments(rng):
    x = rng.normal(50, 2, 30)
    default = cr.prior_predictive(x, family="poisson", basis=cr.Spline(2), seed=0)
    assert (
        default.prior
        == cr.posterior(x, np.ones(30), family="poisson", basis=cr.Spline(2), seed=0).prior
    )
    line = cr.prior_predictive(x, family="binomial", seed=0).parameters
    assert stats.kstest(line @ [1, x.mean()], stats.norm(0, 2.5).cdf).pvalue > 1e-4
    conjugate = cr.NormalInverseGamma([1, 2], [[2, 1], [1, 3]], 3, 2)
    found = cr.prior_predictive([1.0], prior=conjugate, weights=4, offset=10, seed=0)
    assert (
        stats.kstest(found.draws[:, 0], stats.t(6, 13, np.sqrt(2 / 3 * (0.6 + 0.25))).cdf).pvalue
        > 1e-4
    )
    tail = cr.Prior(coef=cr.Dirichlet([1, 2]), sigma=cr.Normal(-10, 1))
    *shares, sigma = cr.prior_predictive(
        np.eye(2), prior=tail, intercept=False, seed=0
    ).parameters.T
    assert_allclose(sum(shares), 1)
    assert stats.kstest(sigma, stats.truncnorm(10, np.inf, -10).cdf).pvalue > 1e-4
    with pytest.raises(cr.InputError, match="no y yet"):
        cr.prior_predictive(x)
    with pytest.raises(cr.UndefinedError, match="vague"):
        cr.prior_predictive(x, prior=cr.NormalInverseGamma(0, 1, 0.001, 0.001))
    with pytest.raises(cr.UndefinedError, match="flat"):
        cr.prior_predictive(x, family="poisson", prior=cr.Prior(coef=cr.Flat()))


@families
def test_predictive_intervals_cover(rng, family):
    """Each data set has eight rows and one more to predict, far enough out to need the slope."""
    x, runs, options = np.append(np.linspace(-1, 1, 8), 2.5), 400, model(family)
    side = {"trials": 30} if family == "binomial" else {}
    covered = expected = 0
    for seed, y in enumerate(by_scipy(family, x, runs, rng)):
        post = cr.posterior(
            x[:8], y[:8], chains=2, draws=200, check=False, threads=1, seed=seed, **options
        )
        new = post.predictive(x[8:], **side)
        ((low, high),) = new.interval(0.95)
        covered += low <= y[8] <= high
        # An interval of counts holds more than its level, and says how much.
        expected += np.diff(new.cdf([low - 1e-6, high]))[0]
    assert expected / runs >= 0.95 - 1e-5
    assert stats.binomtest(int(covered), runs, expected / runs).pvalue > 1e-3


@families
def test_a_right_model_passes_its_check(rng, family):
    x = rng.normal(size=200)
    y, options = by_scipy(family, x, 2, rng)[0], model(family)
    post = cr.posterior(x, y, seed=0, **options)
    found = post.predictive_check(seed=0)
    assert np.all((found.pvalues > 0.005) & (found.pvalues < 0.995))
    assert found.observed[0] == pytest.approx(y.mean(), rel=1e-14)
    simulated, new = (
        post.simulate(draws=2000, seed=0),
        post.predictive(x[:3], trials=options.get("trials")),
    )
    share = new.cdf(new.quantile(0.3))
    assert_allclose(
        np.mean(simulated[:, :3] <= new.quantile(0.3), axis=0), share, atol=ERRORS * 0.5 / 2000**0.5
    )
    ax = post.plot.predictive_check(draws=5)
    widths = np.ones(len(centres := ax.lines[0].get_xdata()))
    if "for each count" in ax.get_ylabel():
        widths = np.diff([*accumulate(centres, lambda edge, at: 2 * at - edge, initial=-0.5)])
    assert_allclose([line.get_ydata() @ widths for line in ax.lines], np.ones(6))


def test_a_wrong_model_fails_it(rng):
    x = rng.normal(size=300)
    y = rng.negative_binomial(0.7, 0.2, 300)
    found = cr.posterior(x, y, family="poisson", seed=0).predictive_check(seed=0)
    assert dict(zip(found.names, found.pvalues, strict=True))["share of zeros"] == 0
    custom = cr.posterior(x, y).predictive_check(
        {"negatives": lambda y: np.sum(y < 0)}, draws=50, seed=0
    )
    assert (custom.pvalues[0], custom.replicated.shape) == (1, (50, 1))
    assert "negatives" in custom.summary()


def test_simulated_rows_share_their_parameters(data):
    post = cr.posterior(data[0][:, 0], data[1])
    far = post.simulate([1e4, 1e4], draws=500, seed=0)
    assert np.corrcoef(far.T)[0, 1] > 0.99
    assert stats.kstest(far[:, 0], post.predictive([1e4]).cdf).pvalue > 1e-4


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_counts_beyond_float64_are_infinite(family):
    prior = cr.Prior(intercept=cr.Normal(600, 100), coef=cr.Normal(0, 1), **AUXILIARIES[family])
    found = cr.prior_predictive([0.0], family=family, prior=prior, seed=0)
    linear, counts = found.parameters[:, 0], found.draws[:, 0]
    assert np.all(counts[linear > 710] == np.inf)
    large = (linear > 691) & (linear < 705)
    assert abs(np.median(np.log(counts[large]) - linear[large])) < 1
    assert found.mean == found.sd == found.quantile(0.99) == np.inf
    assert np.log(found.quantile(0.5)) == pytest.approx(np.median(linear), abs=2)
    assert found.cdf(np.exp(700)) == pytest.approx(np.mean(linear < 700), abs=0.005)
    assert not np.isnan(found.logpmf([0, 1e9])).any()
    assert np.isfinite(found.plot.responses().lines[0].get_xydata()).all()
