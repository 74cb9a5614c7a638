"""Conjugate updates against numerical integration."""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from densities import frozen
from numpy.testing import assert_allclose, assert_array_equal
from oracles import mp
from scipy import integrate, stats

import credibly as cr

VALUES = np.array([1.3, 2.9, 0.4, 2.2, 1.8])
# A prior, its data, their likelihood, a predictive's argument, and a new datum's distribution.
CASES = {
    "Beta": (
        cr.Beta(2, 2.5),
        {"successes": 8, "trials": 10},
        lambda p: stats.binom(10, p).pmf(8),
        6,
        lambda p: stats.binom(6, p),
    ),
    "Gamma": (
        cr.Gamma(2, 0.5),
        {"counts": 7, "exposure": 2.5},
        lambda r: stats.poisson(2.5 * r).pmf(7),
        1.5,
        lambda r: stats.poisson(1.5 * r),
    ),
    "Normal": (
        cr.Normal(0, 2),
        {"values": VALUES, "sigma": 1.5},
        lambda m: stats.norm(m, 1.5).pdf(VALUES[:, None]).prod(0),
        0.7,
        lambda m: stats.norm(m, 0.7),
    ),
    "Uniform": (
        cr.Uniform(2, 3),
        {"values": VALUES, "sigma": 1.5},
        lambda m: stats.norm(m, 1.5).pdf(VALUES[:, None]).prod(0),
        0.7,
        lambda m: stats.norm(m, 0.7),
    ),
}


def rule(low, high):
    nodes, weights = np.polynomial.legendre.leggauss(400)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


@pytest.mark.parametrize("name", CASES)
def test_against_integration(name):
    prior, data, likelihood, argument, new = CASES[name]
    post, (low, high) = prior.update(**data), np.clip(prior.support, -16, 90)

    def joint(x):
        return frozen(prior).pdf(x) * likelihood(x)

    def mass(start, stop):
        x, weights = rule(start, stop)
        return weights @ joint(x)

    x, weights = rule(low, high)
    total = mass(low, high)
    masses = weights * joint(x) / total
    assert post.log_evidence == pytest.approx(np.log(total), abs=1e-10)
    assert_allclose(
        [post.mean, post.sd**2], [masses @ x, masses @ (x - masses @ x) ** 2], rtol=1e-9
    )
    assert_allclose([mass(low, end) / total for end in post.interval(0.9)], [0.05, 0.95], rtol=1e-8)
    assert mass(*post.hdi(0.9)) / total == pytest.approx(0.9)
    assert np.ptp(post.hdi(0.9)) <= np.ptp(post.interval(0.9)) + 1e-12
    assert joint(np.array([post.map]))[0] >= joint(x).max()
    assert likelihood(np.array([post.mle]))[0] >= likelihood(x).max()
    for belief, shares in (post, masses), (prior, weights * frozen(prior).pdf(x)):
        found, each = belief.predictive(argument), new(x)
        density = each.pmf if hasattr(each.dist, "pmf") else each.pdf
        assert_allclose(found.cdf([1, 4]), [shares @ each.cdf(1), shares @ each.cdf(4)], rtol=1e-7)
        assert_allclose(
            found.logpdf([1, 4]), np.log([shares @ density(1), shares @ density(4)]), rtol=1e-7
        )
        assert_allclose(
            [found.mean, found.sd**2 + found.mean**2],
            [shares @ each.mean(), shares @ each.moment(2)],
            rtol=1e-7,
            atol=1e-10,
        )
        end = found.quantile(0.9)
        assert shares @ each.cdf(end - 1e-5) < 0.9 < shares @ each.cdf(end + 1e-5)
        below = np.mean(found.sample(4000, seed=0) <= end)
        assert below == pytest.approx(found.cdf(end), abs=4.5 * 0.3 / 4000**0.5)


def test_unknown_noise_against_integration():
    post = cr.NormalInverseGamma(1, 0.5, 3, 2).update(VALUES)
    (mean, across), (log_variance, down) = rule(-14, 17), rule(-4, 7)
    variance = np.exp(log_variance)[:, None]
    joint = stats.invgamma(3, scale=2).pdf(variance) * stats.norm(1, np.sqrt(2 * variance)).pdf(
        mean
    )
    joint *= (
        stats.norm(mean, np.sqrt(variance)).pdf(VALUES[:, None, None]).prod(0)
        * variance
        * down[:, None]
        * across
    )
    masses = joint / joint.sum()
    assert post.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-9)
    found = [post.mean, post.sd**2, post.sigma.mean, post.predictive().cdf(3)]
    wanted = [
        mean,
        (mean - post.mean) ** 2,
        np.sqrt(variance),
        stats.norm(mean, np.sqrt(variance)).cdf(3),
    ]
    assert_allclose(found, [np.sum(masses * one) for one in wanted], rtol=1e-7)
    assert_allclose([post.mle, post.sigma_mle], [VALUES.mean(), VALUES.std()])
    regression = cr.posterior(np.empty((5, 0)), VALUES, prior=post.prior)
    assert_allclose(regression.interval()[0], post.interval())


def test_categories_against_integration():
    post = cr.Dirichlet([2, 1, 3]).update(counts=[4, 0, 1])
    first, weights = rule(0, 1)
    shares = np.stack(
        np.broadcast_arrays(
            first[:, None], np.outer(1 - first, first), np.outer(1 - first, 1 - first)
        )
    )
    joint = (
        60
        * shares[0]
        * shares[2] ** 2
        * 5
        * shares[0] ** 4
        * shares[2]
        * np.outer(weights * (1 - first), weights)
    )
    masses = joint / joint.sum()
    assert post.log_evidence == pytest.approx(np.log(joint.sum()))
    assert_allclose(post.mean, np.sum(masses * shares, axis=(1, 2)))
    assert_allclose([post.map, post.mle], [[5 / 8, 0, 3 / 8], [0.8, 0, 0.2]])
    new = post.predictive(3)
    assert new.logpmf([2, 1, 0]) == pytest.approx(
        np.log(np.sum(masses * 3 * shares[0] ** 2 * shares[1]))
    )
    assert new.logpmf([2, 1, 1]) == -np.inf
    assert_allclose(new.sd[0], stats.betabinom(3, 6, 5).std())
    assert_array_equal(new.sample(9, seed=0).sum(axis=1), 3)


@pytest.mark.parametrize(
    ("prior", "whole", "parts"),
    [
        (
            cr.Beta(0.5, 2),
            {"successes": 8, "trials": 10},
            [{"successes": s, "trials": n} for s, n in [(3, 3), (0, 0), (5, 7)]],
        ),
        (
            cr.Gamma(2, 1),
            {"counts": 7, "exposure": 3},
            [{"counts": 7}, {"counts": 0, "exposure": 2}],
        ),
        (cr.Dirichlet([1, 2]), {"counts": [3, 4]}, [{"counts": [3, 0]}, {"counts": [0, 4]}]),
        *[
            (
                prior,
                {"values": VALUES, "sigma": [1, 1, 2, 2, 2]},
                [{"values": v, "sigma": s} for v, s in [([], 1), (VALUES[:2], 1), (VALUES[2:], 2)]],
            )
            for prior in (cr.Normal(5, 1), cr.Uniform(0, 1), cr.TruncatedNormal(0, 1, 1, 4))
        ],
        (
            cr.NormalInverseGamma(0, 1, 2, 1),
            {"values": VALUES},
            [{"values": value} for value in VALUES],
        ),
    ],
)
def test_one_step_equals_many(prior, whole, parts):
    once, stepwise = prior.update(**whole), prior
    for part in parts:
        stepwise = pickle.loads(pickle.dumps(stepwise.update(**part)))
    for member in "mean", "sd", "map", "mle", "log_evidence":
        assert_allclose(getattr(stepwise, member), getattr(once, member), rtol=1e-13)
    assert stepwise.prior == prior
    assert prior.log_evidence == 0


@reference.cases("hard-inputs.json", kind="conjugate")
def test_hard_inputs(case):
    expect = case["expect"]
    if case["family"] == "normal_inverse_gamma":
        post = cr.NormalInverseGamma(*case["prior"].values()).update(**case["data"])
        found = [post.mean, post.precision, post.shape, post.scale]
        assert_allclose(found, list(expect["posterior"].values()), rtol=expect["rtol"])
        return
    post = cr.Beta(**case["prior"]).update(**case["data"])
    if "error" in expect:
        with pytest.raises(cr.UndefinedError, match=expect["error"]):
            _ = post.map
    else:
        assert post == cr.Beta(**expect["posterior"])
        assert_allclose(
            [post.mean, post.sd**2, post.map],
            [expect[k] for k in ("mean", "variance", "map")],
            rtol=expect["rtol"],
        )


def test_modes_on_the_boundary():
    assert_array_equal(
        cr.Beta([0.5, 2, 1, 0.5, 1, 3], [2, 0.5, 3, 1, 0.5, 1]).map, [0, 1, 0, 0, 1, 1]
    )
    assert cr.Gamma(0.5, 1).update(counts=0).map == 0
    assert cr.Uniform(0, 1).update([5], sigma=1).map == 1
    for level in (
        cr.Beta(1, 1),
        cr.Uniform(0, 1),
        cr.Dirichlet([1, 1, 1]),
        cr.Dirichlet([0.5, 2, 2]),
    ):
        with pytest.raises(cr.UndefinedError, match="unique"):
            _ = level.map


@pytest.mark.parametrize("distance", [0.5, 30, 1e6])
def test_data_far_outside_a_uniform_prior(distance):
    post, d = cr.Uniform(-1, 0).update([distance], sigma=1), mp.mpf(distance)
    mass = mp.ncdf(-d) - mp.ncdf(-1 - d)
    shift = (mp.npdf(1 + d) - mp.npdf(d)) / mass
    variance = 1 + (d * mp.npdf(d) - (1 + d) * mp.npdf(1 + d)) / mass - shift**2
    assert_allclose(
        [post.mean, post.sd, post.log_evidence],
        [float(d + shift), float(mp.sqrt(variance)), float(mp.log(mass))],
        rtol=1e-10,
    )
    assert float((mp.ncdf(post.quantile(0.3) - d) - mp.ncdf(-1 - d)) / mass) == pytest.approx(0.3)


def test_arrays_broadcast():
    coins = cr.Beta([[1], [2]], 2).update(successes=[1, 5, 9], trials=10)
    one = cr.Beta(2, 2).update(successes=9, trials=10)
    assert (coins[1, 2], coins[1, 2].mle, coins.log_evidence[1, 2]) == (one, 0.9, one.log_evidence)
    assert_array_equal(coins.predictive([5, 6, 7]).interval()[1, 2], one.predictive(7).interval())
    for prior, options in (
        (cr.Normal(0, 1), {"sigma": 2}),
        (cr.Uniform(0, 2), {"sigma": 2}),
        (cr.NormalInverseGamma(0, 1, 2, 1), {}),
    ):
        both, second = prior.update([VALUES, -VALUES], **options), prior.update(-VALUES, **options)
        assert_allclose(
            [*both.hdi()[1], both.log_evidence[1], both.sd[1]],
            [*second.hdi(), second.log_evidence, second.sd],
            atol=1e-9,
        )


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: cr.Beta(1, 1).update(successes=12, trials=10), "12 successes in 10 trials"),
        (lambda: cr.Beta(1, 1).update(successes=0.8, trials=10), "whole"),
        (lambda: cr.Beta([1, 2], 1).update(successes=[1, 2, 3], trials=3), "broadcast"),
        (
            lambda: cr.Beta(1, 1).update(
                successes=pd.Series([1, 2]), trials=pd.Series([9, 5], index=[1, 0])
            ),
            "indexes",
        ),
        (lambda: cr.Gamma(0.001, 1).lift(cr.Gamma(0.001, 1)), "too near zero"),
        (lambda: cr.Gamma(1, 1).update(counts=-1), "negative"),
        (lambda: cr.Gamma(1, 1).update(counts=1, exposure=0), "exposure"),
        (lambda: cr.Gamma(1, 1).update(counts=[1, 2]), "one rate"),
        (lambda: cr.Dirichlet([1, 1]).update(counts=[1, 2, 3]), "2 numbers"),
        (lambda: cr.Normal(0, 1).update([1, np.nan], sigma=1), "finite"),
        (lambda: cr.Normal(0, 1).update([1], sigma=0), "positive"),
        (lambda: cr.NormalInverseGamma(0, np.eye(2), 1, 1).update([1]), "regression"),
        (lambda: cr.Beta(1, 1).mle, "no data"),
        (lambda: cr.Beta(1, 1).update(successes=0, trials=0).mle, "no data"),
        (lambda: cr.Normal(1, 1).lift(cr.Normal(0, 1)), "relative=False"),
    ],
)
def test_impossible_requests_are_refused(call, text):
    with pytest.raises(cr.InputError, match=text):
        call()


@pytest.mark.parametrize(
    ("b", "a"),
    [
        (cr.Beta(131, 871), cr.Beta(101, 901)),
        (cr.Beta(1, 1), cr.Beta(1, 1)),
        (cr.Beta(3, 2), cr.Beta(60_000, 40_000)),
        (cr.Beta(0.5, 12.5), cr.Beta(3.5, 9.5)),
        (cr.Gamma(900, 30), cr.Gamma(4, 0.15)),
    ],
    ids=repr,
)
def test_two_arms_against_integration(b, a):
    first, second = frozen(b), frozen(a)

    def over_b(function):
        edges = first.cdf(second.ppf([1e-5, 0.01, 0.5, 0.99]))
        return integrate.quad(
            lambda u: function(first.ppf(u)), 0, 1, points=edges, epsabs=1e-10, limit=200
        )[0]

    assert b.probability_above(a) == pytest.approx(over_b(second.cdf), abs=1e-8)
    for end, share in zip(b.lift(a).interval(0.9), [0.05, 0.95], strict=True):
        assert over_b(lambda x, end=end: second.sf(x / (1 + end))) == pytest.approx(share, abs=1e-7)
    gap = b.lift(a, relative=False)
    low, high = gap.interval(0.9)
    assert over_b(lambda x: second.sf(x - high)) == pytest.approx(0.95, abs=1e-7)
    step = 1e-5 * (high - low)
    assert np.exp(gap.logpdf(high)) == pytest.approx(
        np.diff(gap.cdf([high - step, high + step]))[0] / 2 / step, rel=1e-3
    )
    # The part of a's mean that lies above x comes from the same shape with its first number raised.
    raised = frozen(type(a)(*np.add(list(a.parameters.values()), [1, 0])))
    loss = over_b(lambda x: a.mean * raised.sf(x) - x * second.sf(x))
    assert b.expected_loss(a) == pytest.approx(loss, rel=1e-6)
    assert b.lift(a).mean == (
        np.inf
        if a == cr.Beta(1, 1)
        else pytest.approx(
            b.mean * second.expect(np.reciprocal, lb=second.ppf(1e-14), ub=second.isf(1e-14)) - 1,
            abs=1e-6,
        )
    )


@pytest.mark.parametrize(
    ("first", "second"), [(0.001, 0.001), (0.001, 0.004), (3.001, 0.001), (0.3, 40)]
)
def test_shapes_too_small_for_float64(first, second):
    """A ratio of Gamma variables is a Beta's odds, and a Beta(a, 1) is a power of a uniform."""
    assert cr.Gamma(first, 2).probability_above(cr.Gamma(second, 3)) == pytest.approx(
        stats.beta(second, first).cdf(0.6), abs=1e-9
    )
    share = first / (first + second)
    assert cr.Beta(first, 1).probability_above(cr.Beta(second, 1)) == pytest.approx(share, abs=1e-7)
    assert cr.Beta(1, second).probability_above(cr.Beta(1, first)) == pytest.approx(share, abs=1e-7)


@pytest.mark.parametrize("shape", [0.001, 0.02, 0.5])
def test_the_lift_over_a_baseline_with_no_events(shape):
    found = cr.Gamma(3 + shape, 100).lift(cr.Gamma(shape, 100)).quantile(0.025)
    assert stats.beta(shape, 3 + shape).sf(1 / (2 + found)) == pytest.approx(0.025, rel=1e-5)


def test_the_densest_lift_starts_at_a_pole():
    lift = cr.Beta(0.02, 3).lift(cr.Gamma(3, 9))
    assert_allclose(lift.hdi(0.9), [-1, lift.quantile(0.9)])


def test_the_loss_against_a_very_skewed_arm():
    """The other arm is all but fixed at 0.3."""
    loss = integrate.quad(stats.beta(0.02, 3).sf, 0.3, 1)[0]
    assert cr.Gamma(9e9, 3e10).expected_loss(cr.Beta(0.02, 3)) == pytest.approx(loss, rel=1e-8)


@pytest.mark.parametrize(
    ("b", "a"),
    [
        (cr.Beta(0.02, 3), cr.Beta(131, 871)),
        (cr.Gamma(0.01, 9), cr.Gamma(900, 3000)),
        (cr.Gamma(3, 9), cr.Beta(1, 1)),
    ],
    ids=repr,
)
def test_an_arm_that_lies_in_the_long_tail_of_the_other(b, a):
    first, second = frozen(b), frozen(a)
    x, weights = rule(*second.interval(1 - 1e-14))
    masses, gap = weights * second.pdf(x), b.lift(a, relative=False)
    assert b.probability_above(a) == pytest.approx(masses @ first.sf(x), rel=1e-8)
    assert gap.cdf(0.1) == pytest.approx(masses @ first.cdf(x + 0.1), rel=1e-8)
    assert np.exp(gap.logpdf(0.1)) == pytest.approx(masses @ first.pdf(x + 0.1), rel=1e-6)


def test_categories_are_not_independent():
    poll = cr.Dirichlet([1, 1, 1]).update(counts=[40, 45, 15])
    draws = np.random.default_rng(0).dirichlet(poll.alpha, 10**5)
    assert poll.probability_above(1, 0) == pytest.approx(
        np.mean(draws[:, 1] > draws[:, 0]), abs=4.5 * 0.5 / 316
    )
    with pytest.raises(cr.InputError, match="not independent"):
        poll.marginals[1].probability_above(poll.marginals[0])


def test_means_with_unknown_noise_compare():
    b, a = (cr.NormalInverseGamma(0, 1, 2, 1).update(values) for values in (VALUES, VALUES / 2))
    assert b.probability_above(a) == pytest.approx(
        integrate.quad(lambda x: a.cdf(x) * np.exp(b.logpdf(x)), -30, 30)[0]
    )


def test_the_densest_interval_of_a_symmetric_difference_is_central():
    heavy = cr.NormalInverseGamma(0, 1, 0.4, 1)
    low, high = heavy.lift(heavy, relative=False).hdi(0.9)
    assert low == pytest.approx(-high)


def test_evidence_when_the_mean_rounds_to_one():
    assert cr.Beta(1e-9, 1e-9).update(successes=10**8, trials=10**8).log_evidence == pytest.approx(
        -np.log(2), abs=1e-6
    )


def test_normal_arms_and_arrays_of_arms():
    b, a = cr.Normal([1, 2], 3), cr.Normal(0, 4)
    assert_allclose(b.probability_above(a), stats.norm.cdf([0.2, 0.4]))
    assert_allclose(b.lift(a, relative=False).interval()[1], stats.norm(2, 5).interval(0.95))
    assert_allclose(b.expected_loss(a)[0], 5 * stats.norm.pdf(0.2) - stats.norm.sf(0.2))


def test_a_posterior_serves_as_a_regressions_prior():
    first = cr.Uniform(0, 2).update(VALUES[:2], sigma=1)
    post = cr.posterior(
        np.empty((3, 0)), VALUES[2:], prior=cr.Prior(intercept=first, sigma=1), seed=0
    )
    whole = first.update(VALUES[2:], sigma=1)
    assert post.mean[0] == pytest.approx(whole.mean, abs=4.5 * post.diagnostics.mcse_mean[0])
    assert post.log_evidence == pytest.approx(
        whole.log_evidence - first.log_evidence, abs=4.5 * post.log_evidence_error
    )


@pytest.mark.parametrize("name", CASES)
def test_the_plot_multiplies_prior_and_likelihood(name):
    prior, data, *_ = CASES[name]
    before, likelihood, after = (
        line.get_ydata() for line in prior.update(**data).plot(label="$p$").lines
    )
    ratio = (after / before / likelihood)[after > 1e-9]
    assert_allclose(ratio, ratio[0])
    assert len(prior.plot().lines) == 1
