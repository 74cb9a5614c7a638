from itertools import pairwise

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import mp
from scipy import integrate, stats

import credibly as cr
from credibly.distributions.discrete import BetaBinomial, Binomial, NegativeBinomial, Poisson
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
    (cr.LogNormal(0.5, 0.8), stats.lognorm(0.8, 0, np.exp(0.5))),
    (cr.InverseGamma(3, 2), stats.invgamma(3, 0, 2)),
    (cr.InverseGamma(1.5, 2), stats.invgamma(1.5, 0, 2)),
]


@pytest.mark.parametrize(("ours", "peer"), PEERS, ids=[repr(pair[0]) for pair in PEERS])
def test_against_scipy(ours, peer):
    x, probabilities = np.array([-3, 0, 0.01, 0.9, 2.5, 40]), [0, 1e-4, 0.3, 0.5, 0.99, 1]
    assert_allclose(ours.logpdf(x), peer.logpdf(x), rtol=1e-10)
    assert_allclose(ours.pdf(x), peer.pdf(x), rtol=1e-10)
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
    assert ours.pdf([0.1, 0.2, 0.7]) == pytest.approx(peer.pdf([0.1, 0.2, 0.7]))
    counts = stats.dirichlet_multinomial([2, 1, 5], 4)
    assert ours.predictive(4).pmf([1, 0, 3]) == pytest.approx(counts.pmf([1, 0, 3]))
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


def series(ratio):
    """One plus the terms that have these ratios to the one before."""
    total, term, k = mp.mpf(1), mp.mpf(1), 0
    while term > 1e-30 * total:
        term *= ratio(k)
        total, k = total + term, k + 1
    return total


def exact_gamma(shape):
    a = mp.mpf(shape)

    def at(x):
        density = mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))
        return density, density * x / a * series(lambda k: x / (a + k + 1))

    return cr.Gamma(shape, 1), at


def exact_beta(first, second):
    a, b = mp.mpf(first), mp.mpf(second)

    def at(x):
        density = x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)
        return density, density * x * (1 - x) / a * series(lambda k: x * (a + b + k) / (a + k + 1))

    return cr.Beta(first, second), at


def exact_student(df):
    def at(x):
        share = df / (df + x * x)
        density = share ** (mp.mpf(df + 1) / 2) / mp.beta(df / 2, 0.5) / mp.sqrt(df)
        tail = mp.betainc(df / 2, 0.5, 0, share, regularized=True) / 2
        return density, tail if x < 0 else 1 - tail

    return cr.StudentT(df), at


def exact_truncated(loc, low, high):
    def at(x):
        start, mass = mp.ncdf(low - loc), mp.ncdf(high - loc) - mp.ncdf(low - loc)
        return mp.npdf(x - loc) / mass, (mp.ncdf(x - loc) - start) / mass

    return cr.TruncatedNormal(loc, 1, low, high), at


ORDINARY = [1e-6, 0.3, 0.8, 1 - 1e-9]
EXACT = [
    ((cr.Normal(), lambda x: (mp.npdf(x), mp.ncdf(x))), [1e-300, 1e-20, 0.07, *ORDINARY]),
    ((cr.HalfNormal(), lambda x: (2 * mp.npdf(x), mp.erf(x / mp.sqrt(2)))), [1e-300, *ORDINARY]),
    (exact_student(0.25), [1e-70, *ORDINARY]),
    *[(exact_student(df), [1e-300, *ORDINARY]) for df in (1, 5, 300)],
    (exact_gamma(1e-3), [0.6, 0.99, 1 - 1e-9]),
    *[(exact_gamma(shape), [1e-300, *ORDINARY]) for shape in (3, 12, 1e5)],
    (exact_beta(1e-3, 5), [0.6, 0.99, 1 - 1e-6]),
    *[
        (exact_beta(*ab), [1e-200, *ORDINARY])
        for ab in [(2, 9), (150, 2252), (3, 1e12), (40, 1e15)]
    ],
    (exact_truncated(30, -1, 0), ORDINARY),
    (exact_truncated(0, 0, 1e-3), [1e-20, *ORDINARY]),
]


@pytest.mark.parametrize(("pair", "probabilities"), EXACT, ids=[repr(one[0][0]) for one in EXACT])
def test_far_tails_and_extreme_parameters(pair, probabilities):
    ours, exact = pair
    for probability in probabilities:
        x = ours.quantile(probability)
        density, below = exact(mp.mpf(x))
        assert abs((below - probability) / density / x) < 1e-12
        assert ours.cdf(x) == pytest.approx(float(below), rel=1e-11, abs=0)
        assert ours.logpdf(x) == pytest.approx(float(mp.log(density)), rel=1e-13, abs=1e-12)


def test_quantiles_beyond_float64_are_the_ends():
    assert cr.Gamma(1e-20, 1).quantile(1 - 1e-13) == 0
    assert_array_equal(cr.Beta(1e-9, 1e-9).interval(), [0, 1])
    assert_array_equal(cr.StudentT(1e-3).interval(), [-np.inf, np.inf])


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (Binomial.computed(1, 0.3), stats.binom(1, 0.3)),
        (Binomial.computed(40, 0.9), stats.binom(40, 0.9)),
        (Poisson.computed(2.5), stats.poisson(2.5)),
        (NegativeBinomial.computed(6, 2), stats.nbinom(0.5, 1 / 13)),
        (BetaBinomial.computed(40, 0.4, 3), stats.betabinom(40, 0.4, 3)),
        (BetaBinomial.computed(5000, 300, 700), stats.betabinom(5000, 300, 700)),
    ],
)
def test_counts_against_scipy(ours, peer):
    probabilities = [1e-6, 0.025, 0.4, 0.75, 0.999]
    counts = peer.ppf(probabilities)
    assert_array_equal(ours.quantile(probabilities), counts)
    assert_allclose(ours.cdf(counts + 0.5), peer.cdf(counts), rtol=1e-9)
    assert_allclose(ours.logpmf([-1, 0.5, *counts]), peer.logpmf([-1, 0.5, *counts]), rtol=1e-9)
    assert_allclose([ours.mean, ours.sd], [peer.mean(), peer.std()])


def test_a_quantile_does_not_pass_over_an_exact_probability():
    assert_array_equal(cr.Beta(1, 1).predictive(9).quantile(np.arange(1, 11) / 10), np.arange(10))


@pytest.mark.parametrize("shape", [(), (4, 1, 1, 1), (3,), (2, 1, 3), (0, 1, 1, 1)])
def test_parameters_and_arguments_broadcast_on_any_axes(shape):
    rng = np.random.default_rng(0)
    df, loc, scale = rng.uniform(1, 9, (2, 1, 1)), rng.normal(size=(5, 1)), rng.uniform(1, 2, 3)
    ours, peer = cr.StudentT(df, loc, scale), stats.t(df, loc, scale)
    x = rng.random(shape[::-1]).T
    for found, wanted in [
        (ours.logpdf(x), peer.logpdf(x)),
        (ours.cdf(x), peer.cdf(x)),
        (ours.quantile(x), peer.ppf(x)),
        (ours.hdi(0.9), np.stack(peer.interval(0.9), axis=-1)),
    ]:
        assert_allclose(found, wanted, rtol=1e-9, strict=True)


def test_long_arrays_keep_their_order():
    rates, x = np.linspace(1, 2, 40_001), np.array([[0.5], [1], [2]])
    assert_allclose(cr.Exponential(rates).cdf(x), -np.expm1(-rates * x))
    assert_allclose(cr.Exponential(2).cdf(rates[::-1]), -np.expm1(-2 * rates[::-1]))


@pytest.mark.parametrize(
    "pair",
    [
        (cr.Uniform(0, 1), cr.Normal(0.3, 0.1)),
        (cr.Uniform(0, 1), cr.Uniform(0.9, 1.2)),
        (cr.TruncatedNormal(0, 1, -1, 2), cr.Gamma(3, 9)),
        (cr.NormalInverseGamma(0, 1, 2, 1), cr.Normal(1, 3)),
    ],
    ids=repr,
)
def test_expected_losses_of_unlike_arms(pair):
    edges = [-np.inf, -30, -1, 0, 0.9, 1, 1.2, 2, 30, np.inf]
    for own, other in pair, pair[::-1]:

        def between(x, own=own, other=other):
            return own.cdf(x) * (1 - other.cdf(x))

        loss = sum(integrate.quad(between, *ends)[0] for ends in pairwise(edges))
        assert own.expected_loss(other) == pytest.approx(loss, rel=1e-7)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [(cr.Binomial(9, 0.3), stats.binom(9, 0.3)), (cr.Poisson(2.5), stats.poisson(2.5))],
)
def test_public_counts_against_scipy(ours, peer):
    x = [-1, 0, 1.5, 2, 9, 12]
    assert_allclose([ours.pmf(x), ours.cdf(x)], [peer.pmf(x), peer.cdf(x)], rtol=1e-12)
    assert_allclose([ours.mean, ours.sd], [peer.mean(), peer.std()])
    assert_allclose(ours.interval(0.8), peer.interval(0.8))


@pytest.mark.parametrize("parameters", [(2.5, 0.5), (-1, 0.5), (3, 1.2)])
def test_an_impossible_binomial_is_refused(parameters):
    with pytest.raises(cr.InputError, match="Binomial"):
        cr.Binomial(*parameters)


@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_a_log_normal_prior_on_sigma_against_a_grid(method):
    y, sigma = np.array([1.0, 4, 2, 7, 3]), np.linspace(0.05, 40, 8000)
    weights = stats.lognorm(0.5).pdf(sigma) * sigma**-4 * np.exp(-2.5 * y.var() / sigma**2)
    prior = cr.Prior(intercept=cr.Flat(), sigma=cr.LogNormal(0, 0.5))
    post = cr.posterior("y ~ 1", {"y": y}, prior=prior, method=method, seed=0)
    error = 1e-6 if method == "exact" else 4 * post.diagnostics.mcse_mean[1]
    assert post.sigma == pytest.approx(np.average(sigma, weights=weights), abs=error)


@pytest.mark.parametrize("bounds", [(3, 3.000003), (3, 3.18), (3, 3.2), (1e-200, 1e200)])
def test_log_uniform_bounds_may_be_close_or_far_apart(bounds):
    own, (low, high) = cr.LogUniform(*bounds), map(mp.mpf, bounds)
    width = mp.log(high / low)
    mean = (high - low) / width
    sd = mp.sqrt((high**2 - low**2) / (2 * width) - mean**2)
    median = float(mp.sqrt(low * high))
    assert_allclose(
        [own.mean, own.sd, own.quantile(0.5)], np.array([mean, sd, median], float), 1e-11
    )
    assert own.cdf(median) == pytest.approx(0.5, abs=1e-9)


@pytest.mark.parametrize("shapes", [(1, 1), (1, 39), (39, 1), (7, 12), (20, 21)])
def test_beta_distributions_of_small_counts_keep_their_digits_in_the_tails(shapes):
    x = np.array([1e-9, 2e-7, 0.01, 0.4, 0.99, 1 - 2e-7])
    expected = [float(mp.betainc(*shapes, 0, one, regularized=True)) for one in x]
    assert_allclose(cr.Beta(*shapes).cdf(x), expected, 1e-12, 1e-300)
