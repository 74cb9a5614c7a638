"""Posteriors that rare levels skew: right by quadrature, and still by independent proposals."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_mean, assert_moments, assert_quantiles, assert_share
from numpy.testing import assert_array_equal
from scipy import sparse, special, stats

import credibly as cr

COMMON = 400
# The options, the common level's responses, and the log density of one given its linear predictor.
BERNOULLI = np.arange(COMMON) % 3 == 0
LIKELIHOODS = {
    "logit": ({"family": "binomial"}, BERNOULLI, lambda y, z: special.log_expit((2 * y - 1) * z)),
    "probit": (
        {"family": "binomial", "link": "probit"},
        BERNOULLI,
        lambda y, z: special.log_ndtr((2 * y - 1) * z),
    ),
    "poisson": (
        {"family": "poisson"},
        np.arange(COMMON) % 3,
        lambda y, z: y * z - np.exp(np.minimum(z, 300)),
    ),
    "gamma": (
        {"family": "gamma"},
        1 + np.arange(COMMON) % 3,
        lambda y, z: -z - y * np.exp(np.minimum(-z, 300)),
    ),
}
WIDE, CAUCHY = (cr.Normal(0, 40), stats.norm(0, 40)), (cr.Cauchy(0, 2.5), stats.cauchy(0, 2.5))


def assert_quick(post, acceptance=0.8):
    assert post.diagnostics.sampler == "independence"
    assert post.diagnostics.acceptance > acceptance


def two_levels(name, rare, priors, is_baseline=False, wrap=np.asarray, **more):
    """A posterior whose draws have been compared with a grid over both linear predictors."""
    options, common, log_density = LIKELIHOODS[name]
    own, peer = priors
    x, y = np.arange(COMMON + len(rare)) >= COMMON, np.r_[common, rare] * 1.0
    shape = {"shape": 1.0} if name == "gamma" else {}
    prior = cr.Prior(intercept=cr.Normal(0, 30), coef=own, **shape)
    X = 1.0 * (x != is_baseline)[:, None]
    post = cr.posterior(wrap(X), wrap(y), prior=prior, seed=0, **options, **more)

    steps = np.linspace(-14, 14, 5601)
    usual, few = np.linspace(-1.5, 1.5, 301)[:, None], np.sinh(steps)
    logs = sum(
        n * log_density(y, usual)
        for y, n in zip(*np.unique(y[:COMMON], return_counts=True), strict=True)
    )
    logs = logs + sum(log_density(one, few) for one in rare) + np.log(np.cosh(steps))
    logs += stats.norm(0, 30).logpdf(few if is_baseline else usual) + peer.logpdf(few - usual)
    mass = special.softmax(logs)

    intercept, other = post.draws[..., 0], post.draws.sum(axis=-1)
    drawn_usual, drawn_few = (other, intercept) if is_baseline else (intercept, other)
    below = np.cumsum(mass.sum(axis=0)) - mass.sum(axis=0) / 2
    assert_quantiles(drawn_few, lambda probability: np.interp(probability, below, few))
    for probability in 0.005, 0.995:
        assert_share(drawn_few <= np.interp(probability, below, few), probability)
    mean = np.sum(mass * usual)
    assert_moments(drawn_usual[..., None], [mean], [np.sum(mass * (usual - mean) ** 2) ** 0.5])
    return post


@pytest.mark.parametrize("is_baseline", [False, True])
@pytest.mark.parametrize(
    ("name", "rare", "priors"),
    [
        ("logit", [1, 1, 1, 1, 1], WIDE),
        ("logit", [1, 0, 0, 0, 0], WIDE),
        ("logit", [0], WIDE),
        ("probit", [1, 1, 1], WIDE),
        ("poisson", [0, 0, 0, 0], WIDE),
        ("poisson", [0, 1], WIDE),
        ("gamma", [3], WIDE),
        ("logit", [1, 1, 1, 1, 1], CAUCHY),
        ("poisson", [0, 0], CAUCHY),
    ],
)
def test_a_rare_level_matches_quadrature(name, rare, priors, is_baseline):
    assert_quick(two_levels(name, rare, priors, is_baseline, draws=10_000))


def test_nuts_meets_no_wall_at_a_separated_level():
    post = two_levels("poisson", [0, 0, 0], WIDE, method="nuts", draws=3000)
    assert post.method == "nuts"
    assert post.diagnostics.divergences == 0


@pytest.mark.parametrize("is_baseline", [False, True])
def test_partitions_take_a_separated_level(is_baseline):
    chunked = lambda values: da.from_array(values, chunks=150)  # noqa: E731
    assert_quick(two_levels("logit", [1] * 5, WIDE, is_baseline, chunked))


def many_levels(rng, levels, rows):
    g, x = np.repeat(range(levels), rows), rng.normal(size=levels * rows)
    y = rng.logistic(size=len(g)) < x + rng.normal(size=levels)[g]
    return pd.DataFrame({"y": 1.0 * y, "x": x, "g": g})


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_hundreds_of_small_levels_match_quadrature(rng, method):
    """Given the slope, each level is one integral. Its mode is far to one side of its mean."""
    levels, rows, scale = 250, 6, 3
    frame, prior = many_levels(rng, levels, rows), cr.Prior(coef=cr.Normal(0, scale))
    options = {"family": "binomial", "prior": prior, "method": method, "seed": 0}
    post = cr.posterior("y ~ 0 + x + C(g)", frame, **options)
    if method == "auto":
        assert_quick(post, 0.5)

    slopes, effects = np.linspace(0.7, 2.2, 41)[:, None, None], np.linspace(-15, 15, 101)
    x, signs = (np.reshape(one, (levels, rows)).T[..., None] for one in (frame.x, 2 * frame.y - 1))
    logs = sum(special.log_expit(s * (slopes * x + effects)) for x, s in zip(x, signs, strict=True))
    logs -= 0.5 * (effects / scale) ** 2
    slopes = slopes.ravel()
    weights = special.softmax(special.logsumexp(logs, 2).sum(1) - 0.5 * (slopes / scale) ** 2)
    masses = np.tensordot(weights, special.softmax(logs, 2), 1)
    mean, square = (np.r_[weights @ slopes**k, masses @ effects**k] for k in (1, 2))
    order = [post.names.index("x"), *(j for j, name in enumerate(post.names) if name != "x")]
    draws, sd = post.draws[..., order], np.sqrt(square - mean**2)
    assert_moments(draws[..., :20], mean[:20], sd[:20])
    z = (draws - mean) / sd
    assert_mean(np.mean(z**2, axis=-1), 1)
    assert_mean(np.mean(z[..., 1:] * np.sign(mean[1:]), axis=-1), 0)


def crossed(rng):
    """Both baselines are rare and separated."""
    frame = many_levels(rng, 12, 40).assign(h=rng.integers(5, size=480))
    frame.loc[:3, ["g", "y"]] = -1, 0
    frame.loc[100:102, ["h", "y"]] = -1, 1
    return frame


@pytest.mark.parametrize("formula", ["x + C(g) + C(h)", "0 + x + C(g) + C(h)", "C(g) * C(h > 2)"])
def test_rare_baselines_and_cells_keep_independent_proposals(rng, formula):
    frame = crossed(rng).query("g >= 0" if "*" in formula else "g == g")
    assert_quick(cr.posterior(f"y ~ {formula}", frame, family="binomial", seed=0), 0.7)


def test_separated_levels_that_cross_others_may_have_cauchy_priors(rng):
    frame = many_levels(rng, 12, 40).assign(h=rng.integers(3, size=480))
    frame.loc[:3, ["g", "y"]] = 20, 0
    frame.loc[100:102, ["g", "y"]] = 21, 1
    prior = cr.Prior(coef=cr.Cauchy(0, 2.5))
    post = cr.posterior("y ~ x + C(g) + C(h)", frame, family="binomial", prior=prior, seed=0)
    assert_quick(post, 0.7)


@pytest.mark.parametrize("form", ["rescaled", "shuffled", "sparse"])
def test_indicators_may_come_in_any_form(rng, form):
    frame = crossed(rng)
    X = pd.get_dummies(frame.drop(columns="y"), columns=["g", "h"], drop_first=True).to_numpy(float)
    X = {
        "rescaled": X * 10.0 ** rng.integers(-4, 5, X.shape[1]) + 7,
        "shuffled": X[:, rng.permutation(X.shape[1])],
        "sparse": sparse.csr_array(X),
    }[form]
    assert_quick(cr.posterior(X, frame.y, family="binomial", seed=0), 0.7)


def test_threads_change_no_draw(rng):
    frame = pd.concat([crossed(rng).drop(columns="x")] * 9)
    frame = pd.concat([frame, pd.DataFrame({"y": [1.0], "g": [99], "h": [0]})])
    one, two = (
        cr.posterior("y ~ C(g) + C(h)", frame, family="binomial", seed=0, threads=threads).draws
        for threads in (1, 3)
    )
    assert_array_equal(one, two)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_pooling_equal_rows_changes_neither_posterior_nor_evidence(rng, family):
    """A slight jitter keeps the same rows apart."""
    n = 3000
    x, offset, weights = rng.integers(3, size=(3, n)) * [[1.0], [0.5], [1.0]]
    options = {"family": family, "offset": offset, "weights": weights, "seed": 0}
    if family == "binomial":
        options["trials"] = trials = rng.integers(1, 4, n)
        y = rng.binomial(trials, special.expit(x + offset - 1))
    else:
        y = rng.poisson(np.exp(0.3 * x + offset - 1) * rng.gamma(3, 1 / 3, n))
    options["prior"] = cr.Prior(intercept=cr.Normal(0, 2), coef=cr.Normal(0, 2))
    pooled = cr.posterior(x, y, **options)
    apart = cr.posterior(x + 1e-9 * rng.normal(size=n), y, **options)
    assert np.all(np.abs(pooled.mean - apart.mean) < 7 * apart.diagnostics.mcse_mean)
    assert np.all(np.abs(pooled.sd - apart.sd) < 7 * apart.diagnostics.mcse_sd)
    assert pooled.log_evidence == pytest.approx(apart.log_evidence, abs=0.02)
