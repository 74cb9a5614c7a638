import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import mp
from scipy import stats

import credibly as cr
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
    (cr.Exponential(2), stats.expon(0, 0.5)),
    (cr.Gamma(3, 2), stats.gamma(3, 0, 0.5)),
    (cr.Gamma(0.5, 2), stats.gamma(0.5, 0, 0.5)),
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
