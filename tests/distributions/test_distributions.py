import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import mp
from scipy import stats

import credibly as cr
from credibly.distributions.discrete import Poisson
from credibly.distributions.positive import RootInverseGamma

PEERS = [
    (cr.Normal(1, 2), stats.norm(1, 2)),
    (cr.StudentT(4, 1, 2), stats.t(4, 1, 2)),
    (cr.StudentT(1e9, 1, 2), stats.t(1e9, 1, 2)),
    (cr.Cauchy(1, 2), stats.cauchy(1, 2)),
    (cr.Laplace(1, 2), stats.laplace(1, 2)),
    (cr.Uniform(-1, 3), stats.uniform(-1, 4)),
    (cr.HalfNormal(2), stats.halfnorm(0, 2)),
    (cr.HalfCauchy(2), stats.halfcauchy(0, 2)),
    (cr.Beta(2, 5), stats.beta(2, 5)),
    (cr.Beta(0.5, 2), stats.beta(0.5, 2)),
    (cr.Exponential(2), stats.expon(0, 0.5)),
    (cr.Gamma(3, 2), stats.gamma(3, 0, 0.5)),
    (cr.Gamma(0.5, 2), stats.gamma(0.5, 0, 0.5)),
    (cr.LogUniform(0.5, 30), stats.loguniform(0.5, 30)),
    (cr.InverseGamma(3, 2), stats.invgamma(3, 0, 2)),
    (cr.InverseGamma(1.5, 2), stats.invgamma(1.5, 0, 2)),
]


@pytest.mark.parametrize(("ours", "peer"), PEERS, ids=[repr(pair[0]) for pair in PEERS])
def test_against_scipy(ours, peer):
    x, probabilities = np.array([-3, 0, 0.01, 0.9, 2.5, 40]), [0, 1e-4, 0.3, 0.5, 0.99, 1]
    assert_allclose(ours.logpdf(x), peer.logpdf(x), rtol=1e-10)
    assert_allclose(ours.cdf(x), peer.cdf(x), rtol=1e-10)
    assert_allclose(ours.quantile(probabilities), peer.ppf(probabilities), rtol=1e-9)
    assert_allclose(ours.interval(0.8), peer.interval(0.8))
    assert stats.kstest(ours.sample(3000, seed=0), peer.cdf).pvalue > 1e-4
    if not isinstance(ours, cr.Cauchy):
        assert_allclose([ours.mean, ours.sd], [peer.mean(), peer.std()])
    if not isinstance(ours, cr.Uniform):
        assert peer.pdf(ours.map) > peer.pdf(ours.map + np.array([-1e-3, 1e-3])).max()


@pytest.mark.parametrize(("ours", "peer"), PEERS, ids=[repr(pair[0]) for pair in PEERS])
def test_no_interval_is_shorter_than_the_densest(ours, peer):
    low, high = ours.hdi(0.9)
    assert peer.cdf(high) - peer.cdf(low) == pytest.approx(0.9, abs=1e-9)
    below = np.linspace(0, 0.1, 2001)[:-1]
    assert high - low <= np.min(peer.ppf(below + 0.9) - peer.ppf(below)) * (1 + 1e-9)


def test_densest_intervals_reach_a_mode_on_a_bound():
    assert_allclose(cr.Beta([1, 3], [3, 1]).hdi(0.875), [[0, 0.5], [0.5, 1]])
    with pytest.raises(cr.UndefinedError, match="both ends"):
        cr.Beta(0.5, 0.5).hdi()


@pytest.mark.parametrize("level", [0.3, 0.8, 0.95])
def test_the_densest_counts(level):
    rates = np.geomspace(0.01, 300, 60)
    for rate, ends in zip(rates, Poisson.computed(rates).hdi(level), strict=True):
        chances = stats.poisson(rate).pmf(np.arange(500))
        order = np.argsort(-chances)
        likeliest = order[: 1 + np.searchsorted(np.cumsum(chances[order]), level)]
        assert list(ends) == [likeliest.min(), likeliest.max()]


def test_densest_intervals_of_posteriors(data):
    X, y = data[0][:8], data[1][:8]
    exact, sampled = cr.posterior(X, y), cr.posterior(X, y, method="nuts", seed=0)
    ends, sigma = exact.hdi(0.9)[-1], exact.marginal("sigma")
    assert np.diff(sigma.cdf(ends)) == pytest.approx(0.9)
    assert np.diff(sigma.logpdf(ends)) == pytest.approx(0, abs=1e-6)
    assert_array_equal(sampled.hdi(0.9), [arviz.hdi(one.ravel(), 0.9) for one in sampled.draws.T])


def test_the_density_of_draws_keeps_its_mass_within_bounds():
    marginal = cr.sample(lambda x: -x[0], [1.0], bounds=(0, None), seed=0).marginal(0)
    x = np.linspace(0, 20, 2001)
    assert np.trapezoid(np.exp(marginal.logpdf(x)), x) == pytest.approx(1, abs=1e-4)
    assert marginal.logpdf(-0.01) == -np.inf


def test_the_dirichlet_against_scipy():
    ours, peer = cr.Dirichlet([2, 1, 5]), stats.dirichlet([2, 1, 5])
    assert_allclose([ours.mean, ours.sd**2, ours.map], [peer.mean(), peer.var(), [0.2, 0, 0.8]])
    assert_allclose(
        ours.logpdf([[0.1, 0.2, 0.7], [0.5, 0.5, 0.5]]), [peer.logpdf([0.1, 0.2, 0.7]), -np.inf]
    )
    assert_allclose(ours.interval(0.8)[0], stats.beta(2, 6).interval(0.8))
    assert stats.kstest(ours.sample(3000, seed=0)[:, 2], stats.beta(5, 3).cdf).pvalue > 1e-4
    assert_allclose(cr.Dirichlet([1e-4] * 3).sample(50, seed=0).sum(axis=1), 1)


def test_the_half_t_is_a_folded_t():
    ours, whole = cr.HalfStudentT(5, 2), stats.t(5, 0, 2)
    assert_allclose(ours.logpdf([0.3, 9]), whole.logpdf([0.3, 9]) + np.log(2))
    assert_allclose(ours.mean, whole.expect(abs))
    assert_allclose(ours.sd**2, whole.var() - whole.expect(abs) ** 2)


@pytest.mark.parametrize("shape", [1.5, 300.9, 301.1, 5e3, 1e9])
def test_the_moments_of_sigma_do_not_cancel(shape):
    mean = mp.sqrt(3) * mp.gammaprod([shape - mp.mpf(0.5)], [shape])
    sd = mp.sqrt(3 / (mp.mpf(shape) - 1) - mean**2)
    sigma = RootInverseGamma(shape, 3)
    assert_allclose([sigma.mean, sigma.sd], [float(mean), float(sd)], rtol=1e-9)


def test_arrays_of_distributions():
    locs = np.array([0.0, 10.0])
    both = cr.Normal(locs, 2)
    locs[0] = 99
    assert both[1] == cr.Normal(10, 2)
    assert_array_equal(both.sd, [2, 2])
    assert_allclose(both.interval()[0], cr.Normal(0, 2).interval())
    assert both.sample(5, seed=0).shape == (5, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cr.Normal(0, 0),
        lambda: cr.Normal(np.nan, 1),
        lambda: cr.Normal("0", 1),
        lambda: cr.Normal([0, 1], [1, 2, 3]),
        lambda: cr.Uniform(2, 1),
        lambda: cr.Uniform(0, 1).map,
        lambda: cr.Cauchy().mean,
        lambda: cr.Flat().sample(1),
        lambda: cr.Normal().interval(95),
        lambda: cr.Normal().cdf(np.nan),
        lambda: cr.Normal().sample(10**12),
    ],
)
def test_what_has_no_answer_is_refused(call):
    with pytest.raises(cr.InputError):
        call()
