"""What a posterior from Markov chains promises, beyond having the right distribution."""

import pickle
import tracemalloc
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import realdata
import statsmodels.api as sm
from densities import response
from monte_carlo import ERRORS, assert_moments, assert_quantiles
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import credibly as cr

AUXILIARIES = {
    "gaussian": {"sigma": 1.0},
    "binomial": {},
    "poisson": {},
    "negative_binomial": {"dispersion": 0.5},
    "student_t": {"sigma": 1.0, "df": 5.0},
}
families = pytest.mark.parametrize("family", AUXILIARIES)


def simulated(family, rng, rows=200, columns=2):
    X = rng.normal(size=(rows, columns))
    linear = 0.5 + X @ np.linspace(0.8, -0.4, columns) / np.sqrt(columns)
    return X, response(family, linear, **AUXILIARIES[family]).rvs(random_state=rng) * 1.0


def sampled(X, y, family, **options):
    method = "metropolis" if family == "gaussian" else "auto"
    return cr.posterior(X, y, family=family, **{"method": method, "seed": 0} | options)


def test_many_rows_agree_with_maximum_likelihood():
    X, y = realdata.wells()
    post, peer = (
        cr.posterior(X, y, family="binomial", seed=0),
        sm.Logit(y, sm.add_constant(X)).fit(disp=0),
    )
    assert post.diagnostics.sampler == "independence"
    # The posterior's skew moves its mean by a few hundredths of a standard error.
    assert np.all(
        np.abs(post.mean - peer.params) < ERRORS * post.diagnostics.mcse_mean + 0.05 * peer.bse
    )
    assert np.all(np.abs(post.sd - peer.bse) < ERRORS * post.diagnostics.mcse_sd)


@pytest.mark.parametrize(("family", "trials"), [("binomial", 1), ("binomial", 7), ("poisson", 1)])
def test_a_skewed_posterior_of_many_rows_against_quadrature(rng, family, trials):
    """The rare indicator's rows move too far for a power series, and the other rows do not."""
    x, offset = 1.0 * (np.arange(4000) < 25), np.tile([-1.0, 0.0], 2000)
    given = {"offset": offset} | ({"trials": trials} if trials > 1 else {})

    def law(linear):
        if family == "poisson":
            return stats.poisson(np.exp(linear))
        return stats.binom(trials, special.expit(linear))

    y, prior = law(offset - x).rvs(random_state=rng), cr.Normal(0, 2)
    post = sampled(x, y, family, prior=cr.Prior(intercept=prior, coef=prior), **given)
    a, b = np.meshgrid(np.linspace(-0.3, 0.3, 201), np.linspace(-9, 3, 201))
    logs = stats.norm(0, 2).logpdf([a, b]).sum(axis=0)
    for (one, shift, count), repeats in Counter(zip(x, offset, y, strict=True)).items():
        logs += repeats * law(a + b * one + shift).logpmf(count)
    weights, table = special.softmax(logs).ravel(), np.stack([a.ravel(), b.ravel()])
    mean = table @ weights
    assert_moments(post.draws, mean, np.sqrt((table - mean[:, None]) ** 2 @ weights))
    wanted = special.logsumexp(logs) + np.log(0.003 * 0.06)
    assert post.log_evidence == pytest.approx(wanted, abs=ERRORS * post._evidence[1])


@families
def test_names_defaults_and_the_mode(rng, family):
    X, y = simulated(family, rng)
    post = sampled(X, y, family)
    assert post.names == ("intercept", "x0", "x1", *AUXILIARIES[family])
    assert post.draws.shape == (4, 1000, len(post.names))
    centre, spread = (y.mean(), y.std(ddof=1)) if "sigma" in post.names else (np.log(y.mean()), 1)
    if family == "binomial":
        centre = np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5))
    assert (post.prior.intercept.loc, post.prior.intercept.scale) == pytest.approx(
        (centre, 2.5 * spread)
    )
    assert [one.scale for one in post.prior.coef] == pytest.approx(
        2.5 * spread / X.std(axis=0, ddof=1), rel=0.02
    )
    table = post.draws.reshape(4000, -1)
    assert_allclose(post.mean, table.mean(axis=0))
    assert_allclose(post.cov, np.cov(table.T))
    assert_allclose(post.interval(0.9), np.quantile(table, [0.05, 0.95], axis=0).T)
    mode = cr.fit(X, y, family=family, prior=post.prior)
    assert_allclose(post.map, [*mode.params, *mode.auxiliaries.values()], rtol=1e-6)
    assert all(text in post.summary() for text in (*post.names, "R-hat", "4 chains of 1,000 draws"))


@pytest.mark.parametrize("method", ["auto", "random_walk", "nuts"])
def test_a_seed_gives_the_same_draws_at_any_thread_count(rng, method):
    X, y = simulated("binomial", rng, rows=1500)
    options = {"method": method, "chains": 3, "draws": 300, "check": False}
    first, *others = (
        sampled(X, y, "binomial", threads=threads, **options).draws for threads in (1, 2, 5)
    )
    for draws in others:
        assert_array_equal(draws, first)
    assert not np.array_equal(first[0], first[1])
    assert not np.array_equal(first, sampled(X, y, "binomial", seed=1, **options).draws)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_units_and_origins_change_only_their_own_parameters(rng, family):
    X, y = simulated(family, rng, rows=2000)
    X = np.round(X * 1024) / 1024
    moved, scales = X * [2.0**20, 2.0**-70] + [1.7e15, 0], np.array([2.0**20, 2.0**-70])
    plain, other = sampled(X, y, family), sampled(np.asfortranarray(moved), y, family)
    assert_allclose(other.coef * scales, plain.coef, rtol=1e-5)
    assert_allclose(other.predict(moved[:9]), plain.predict(X[:9]), rtol=1e-5)
    assert_allclose(
        other.predictive(moved[:9], noise=False).interval(),
        plain.predictive(X[:9], noise=False).interval(),
        atol=1e-5,
    )


@pytest.mark.parametrize("method", ["metropolis", "nuts"])
@pytest.mark.parametrize("intercept", [True, False])
def test_gaussian_chains_match_the_exact_posterior(data, rng, method, intercept):
    X, y = data
    X = np.column_stack([X, X[:, 0] + 1e-7 * rng.normal(size=40)])
    side = {"weights": rng.random(40) * 50, "offset": rng.normal(size=40)}
    statistics, size = cr.SufficientStatistics.from_data(X, y, **side), 4 + intercept
    conjugate = cr.NormalInverseGamma(np.arange(size), 20 * np.eye(size) + 5, 3, 2)
    flat = cr.Prior(intercept=cr.Flat() if intercept else None, coef=cr.Flat(), sigma=cr.Flat())
    for prior in None, conjugate, flat:
        exact = cr.posterior(X, y, prior=prior, intercept=intercept, **side)
        post = cr.posterior(statistics, prior=prior, intercept=intercept, method=method, seed=0)
        assert_moments(post.draws, exact.mean, exact.sd)
        assert np.all(np.abs(post.map - exact.map) < 1e-5 * exact.sd)


def test_hundreds_of_parameters_converge(rng):
    X, y = simulated("binomial", rng, rows=500, columns=200)
    post = cr.posterior(X, y, family="binomial", seed=0)
    assert post.method == "nuts"
    assert post.diagnostics.r_hat.max() <= 1.01


def test_short_chains_are_lengthened_only_to_pass_their_check(rng):
    X, y = simulated("binomial", rng)
    lengthened = sampled(X, y, "binomial", draws=20)
    assert lengthened.diagnostics.ess_tail.min() >= 400
    assert 100 <= lengthened.draws.shape[1] <= 1000
    unchecked = sampled(X, y, "binomial", draws=20, check=False)
    assert unchecked.draws.shape == (4, 20, 3)
    assert "NOT CONVERGED" in unchecked.summary()
    with pytest.raises(cr.ConvergenceError, match="more draws") as caught:
        sampled(X, y, "binomial", draws=20, method="nuts")
    assert pickle.loads(pickle.dumps(caught.value)).result.draws.shape == (4, 20, 3)
    assert not sampled(X, y, "binomial", draws=1, chains=1, check=False).diagnostics.converged


def test_a_tail_that_proposals_miss_goes_to_nuts(rng):
    """A rare level with its own slope separates in a cone, among many near-Gaussian columns."""
    X, y = simulated("binomial", rng, rows=1000, columns=10)
    X[:, 0], y[:5] = np.arange(1000) < 5, 1
    X[:, 1] *= X[:, 0]
    prior = cr.Prior(coef=cr.Normal(0, 20))
    assert sampled(X, y, "binomial", prior=prior).method == "nuts"
    with pytest.raises(cr.ConvergenceError, match="do not reach"):
        sampled(X, y, "binomial", prior=prior, method="independence")


@families
@pytest.mark.parametrize("noise", [True, False])
def test_predictive_distributions_mix_over_the_draws(rng, family, noise):
    X, y = simulated(family, rng, rows=30)
    post, X_new = sampled(X, y, family, offset=X[:, 0] / 2, draws=500), 2 * rng.normal(size=(5, 2))
    side = {"offset": rng.normal(size=5)} | (
        {"trials": [1, 2, 5, 40, 0]} if family == "binomial" else {}
    )
    table = post.draws.reshape(-1, len(post.names))
    linear = table[:, :1] + table[:, 1:3] @ X_new.T + side["offset"]
    others = dict(zip(post.names[3:], table.T[3:, :, None], strict=True))
    each, found = (
        response(family, linear, np.array(side.get("trials", 1)), **others),
        post.predictive(X_new, noise, **side),
    )
    means = linear if family == "student_t" else each.mean()
    assert_allclose(post.predict(X_new, **side), means.mean(axis=0), rtol=1e-11)
    assert_allclose(found.mean, means.mean(axis=0), rtol=1e-11)
    if not noise:
        assert_allclose(found.interval(0.8), np.quantile(means, [0.1, 0.9], axis=0).T, rtol=1e-11)
        assert_allclose(found.sd, means.std(axis=0, ddof=1), rtol=1e-11)
        return
    variance = np.nan_to_num(each.var(), nan=np.inf, posinf=np.inf).mean(axis=0) + means.var(axis=0)
    assert_allclose(found.sd, np.sqrt(variance), rtol=1e-10)
    ends = found.interval(0.9).T
    discrete = "sigma" not in others
    for end, probability in zip(ends, [0.05, 0.95], strict=True):
        density = each.pmf(end) if discrete else each.pdf(end)
        assert_allclose(found.logpdf(end), np.log(density.mean(axis=0)), atol=1e-9)
        assert_allclose(found.cdf(end), each.cdf(end).mean(axis=0), rtol=1e-9)
        if discrete:
            assert np.all(
                (each.cdf(end - 1).mean(axis=0) < probability) & (found.cdf(end) >= probability)
            )
        else:
            assert_allclose(found.cdf(end), probability, rtol=1e-9)
    below, share = np.mean(found.sample(4000, seed=0) <= ends[0], axis=0), found.cdf(ends[0])
    assert np.all(np.abs(below - share) <= ERRORS * np.sqrt(share * (1 - share) / 4000) + 1e-12)


def test_a_single_trial_has_the_mean_probability(rng):
    X, y = simulated("binomial", rng, rows=20)
    post = sampled(X, np.where(y, "yes", "no"), "binomial")
    chance = special.expit(post.draws[..., :1] + post.draws[..., 1:] @ X.T).mean(axis=(0, 1))
    assert_allclose(post.predictive(X).logpmf(y), stats.bernoulli(chance).logpmf(y), rtol=1e-10)
    assert_array_equal(post.predict_class(X), np.where(chance > 0.5, "yes", "no"))


def test_summaries_never_hold_rows_by_draws(rng):
    post, X_new = sampled(*simulated("poisson", rng), "poisson"), rng.normal(size=(3000, 2))
    post.predictive(X_new[:1]).interval()
    tracemalloc.start()
    post.predictive(X_new, noise=False).interval()
    assert post.predictive(X_new).sd.shape == post.predict(X_new).shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * len(X_new) * 4000


def test_probabilities(data):
    exact, post = cr.posterior(*data), cr.posterior(*data, method="nuts", seed=0)
    low, high = exact.interval(0.6)[1]
    assert exact.probability("x0", above=low, below=high) == pytest.approx(0.6)
    share = np.mean(post.draws[..., 1] > low)
    assert post.probability("x0", above=low) == pytest.approx(share, rel=1e-14)
    assert post.probability(lambda p: p["x2"] > 3 * p["x0"]) == np.mean(
        post.draws[..., 3] > 3 * post.draws[..., 1]
    )
    for call in lambda: post.probability("x0"), lambda: post.probability(lambda p: p["x0"]):
        with pytest.raises(cr.InputError):
            call()


@families
def test_an_update_equals_one_fit(rng, family):
    X, y = simulated(family, rng)
    frame, weights = pd.DataFrame(X, columns=["a", "b"]), np.append(np.ones(150), rng.random(50))
    frame.loc[160, "a"] = np.nan
    first = sampled(frame[:150], y[:150], family)
    updated = first.update(frame[150:][["b", "a"]], y[150:], weights=weights[150:], missing="drop")
    whole = sampled(frame, y, family, weights=weights, missing="drop", prior=first.prior)
    assert_allclose(updated.draws, whole.draws, rtol=1e-6, atol=1e-9)
    assert (updated.n_rows, updated.n_dropped, first.n_rows) == (199, 1, 150)


def test_an_update_keeps_the_classes(rng):
    X, y = simulated("binomial", rng)
    labels = pd.Categorical(np.where(y, "alive", "dead"), ["dead", "alive"], ordered=True)
    post = sampled(X, labels, "binomial")
    updated = post.update(np.zeros((60, 2)), ["alive"] * 60)
    assert updated.classes == ("dead", "alive")
    assert updated.intercept > post.intercept + 2 * post.sd[0]
    with pytest.raises(cr.InputError, match="'Alive'"):
        post.update(X[:1], ["Alive"])
    with pytest.raises(cr.InputError, match="without trials"):
        post.update(X[:1], [1], trials=3)
    with pytest.raises(cr.InputError, match="only for Gaussian"):
        post.update(cr.SufficientStatistics.from_data(X, y))


def test_a_reused_buffer_does_not_spoil_an_update(rng):
    X, y = simulated("binomial", rng, rows=9000, columns=15)
    options = {"draws": 20, "check": False}
    post, original = sampled(X, y, "binomial", **options), X.copy()
    X[:] = X[::-1]
    whole = sampled(
        np.vstack([original, X]), np.tile(y, 2), "binomial", prior=post.prior, **options
    )
    assert_allclose(post.update(X, y).draws, whole.draws, rtol=1e-9)


def test_results_pickle_and_stay_frozen(rng):
    X, y = simulated("negative_binomial", rng)
    post = sampled(X, y, "negative_binomial")
    copy = pickle.loads(pickle.dumps(post))
    assert copy.summary() == post.summary()
    assert_array_equal(copy.map, post.map)
    assert not any(
        one.flags.writeable for one in (copy.draws, post.mean, post.coef, post.diagnostics.r_hat)
    )


@pytest.mark.parametrize("family", ["poisson", "student_t"])
def test_a_dependent_flat_column_is_left_out(rng, family):
    X, y = simulated(family, rng)
    wider, prior = np.column_stack([X, X[:, 0]]), cr.Prior(coef=cr.Flat())
    with pytest.warns(cr.CrediblyWarning, match="aliased"):
        post = sampled(wider, y, family, prior=prior)
    plain = sampled(X, y, family, prior=prior)
    assert np.all(np.abs(np.delete(post.mean, 3) - plain.mean) < 5 * plain.diagnostics.mcse_mean)
    assert post.coef[2] == 0
    assert np.isnan([post.sd[3], *post.interval()[3], post.diagnostics.r_hat[3]]).all()
    assert np.isinf(post.predictive([[1, 0, 1], [1, 0, 0]]).interval()[:, 1]).tolist() == [
        False,
        True,
    ]
    assert "aliased" in post.summary()


X12 = np.arange(12.0) - 5.5
FLAT = {"intercept": cr.Flat(), "coef": cr.Flat()}


@pytest.mark.parametrize(
    ("y", "family", "prior", "error", "text"),
    [
        (X12 > 0, "binomial", FLAT, cr.SeparationError, "'x0'"),
        (X12 > 2, "binomial", FLAT | {"coef": cr.Cauchy()}, cr.SeparationError, "improper"),
        (0 * X12, "poisson", {"intercept": cr.Flat()}, cr.SeparationError, "One class"),
        (np.sin(X12), "student_t", {"df": cr.Flat()}, cr.InputError, "improper"),
        (X12 == 0.5, "negative_binomial", {"dispersion": cr.Flat()}, cr.InputError, "improper"),
        (2 * X12, "gaussian", {"coef": cr.Laplace()}, cr.InputError, "noise-free"),
        (X12 > 0, "poisson", {"sigma": 1.0}, cr.InputError, "no sigma"),
        (X12, "poisson", {}, cr.InputError, "count"),
        (X12, "gaussian", {"coef": cr.Dirichlet([1, 1])}, cr.InputError, "length 2"),
    ],
)
def test_what_has_no_posterior_is_refused(y, family, prior, error, text):
    with pytest.raises(error, match=text):
        cr.posterior(X12, y * 1.0, family=family, prior=cr.Prior(**prior))


def test_moments_that_do_not_exist_are_not_estimated():
    prior = cr.Prior(intercept=cr.Cauchy(0, 10), coef=cr.Cauchy(0, 2.5))
    together = sampled(X12, X12 > 2, "binomial", prior=prior)
    assert np.isfinite(together.mean).all()
    assert np.isinf(together.sd).all()
    assert "infinite moments" in together.summary()
    with pytest.raises(cr.UndefinedError, match="too heavy"):
        _ = together.cov
    alone = sampled(X12, X12 < 0, "binomial", prior=prior)
    assert (alone.coef[0], alone.marginal("x0").mean) == (-np.inf, -np.inf)
    assert alone.median[1] < 0
    assert alone.predict([-3])[0] > 0.99
    with pytest.raises(cr.UndefinedError, match="too heavy"):
        alone.predict_linear([1])


SINGLE = np.column_stack([np.sin(X12), X12 == 0.5])


@pytest.mark.parametrize(
    ("X", "y", "family", "prior", "means", "sds"),
    [
        (X12, X12 > 0, "binomial", {"coef": cr.InverseGamma(1, 1)}, [0, 1], [0, 1]),
        (X12, X12 > 0, "binomial", FLAT | {"coef": cr.StudentT(3)}, [0, 0], [1, 1]),
        (
            np.outer(X12, [1, -1]),
            np.sin(X12),
            "gaussian",
            {"coef": [cr.HalfCauchy(), cr.Flat()]},
            [0, 1, 1, 0],
            [0, 1, 1, 0],
        ),
        (np.outer(X12, [1, 0]), X12**2 > 9, "poisson", {"coef": cr.Cauchy()}, [0, 0, 0], [0, 0, 1]),
        (SINGLE, np.cos(X12), "student_t", FLAT | {"df": 2.0}, [0, 0, 0, 0], [0, 0, 1, 0]),
    ],
)
def test_infinite_moments(X, y, family, prior, means, sds):
    post = cr.posterior(X, y * 1.0, family=family, prior=cr.Prior(**prior), seed=0, check=False)
    assert (np.isinf(post.mean).tolist(), np.isinf(post.sd).tolist()) == (means, sds)


@pytest.mark.parametrize("seed", range(3))
def test_irises_under_cauchy_priors(seed):
    X, species = realdata.columns("datasets", "iris", ["Petal.Length", "Petal.Width"], "Species")
    X, prior = (
        (X - X.mean(axis=0)) / X.std(axis=0) / 2,
        cr.Prior(intercept=cr.Cauchy(0, 10), coef=cr.Cauchy(0, 2.5)),
    )
    post = sampled(X, species == "setosa", "binomial", prior=prior, seed=seed)
    # Importance sampling from the prior.
    points = np.random.default_rng(0).standard_cauchy((200_000, 3)) * [10, 2.5, 2.5]
    signed = np.column_stack([np.ones(150), X]) * np.where(species == "setosa", 1, -1)[:, None]
    weights = np.exp(sum(special.log_expit(points @ row) for row in signed))
    for index, values in enumerate(points.T):
        assert_quantiles(
            post.draws[..., index],
            partial(np.quantile, values, weights=weights, method="inverted_cdf"),
        )


@pytest.mark.parametrize("rows", [30, 45])
def test_more_columns_than_rows_leave_no_funnel(rng, rows):
    X = rng.normal(size=(rows, 40))
    y = X[:, :3] @ [3, -2, 2] + rng.normal(size=rows)
    exact = cr.posterior(X, y)
    assert_moments(sampled(X, y, "gaussian", method="nuts").draws, exact.mean, exact.sd)
    lasso = cr.posterior(X, y, prior=cr.Prior(coef=cr.Laplace(0, 0.3)), seed=0)
    assert lasso.probability("x0", above=0) > 0.99


def test_tied_responses_under_student_noise(rng):
    x = rng.normal(size=200)
    with pytest.raises(cr.InputError, match="collapses"):
        sampled(x, np.where(rng.random(200) < 0.75, 0, np.exp(x)), "student_t")
    ratings = np.round(3 + 0.3 * x + rng.normal(size=200))
    assert sampled(x, ratings, "student_t").interval()[2, 0] > 0.7


def test_exact_methods_say_when_they_do_not_apply(rng):
    X, y = simulated("poisson", rng)
    for options in {"family": "poisson"}, {"prior": cr.Prior(coef=cr.Laplace())}:
        with pytest.raises(cr.InputError, match="no exact posterior"):
            cr.posterior(X, y, method="exact", **options)


def evidence_tolerance(post):
    """Of a ratio of two evidences, and a mean over draws whose error is at most 0.05."""
    return ERRORS * np.hypot(2 * post._evidence[1], 0.05)


@pytest.mark.parametrize("method", ["metropolis", "laplace"])
def test_a_gaussian_density_far_beyond_the_draws(rng, method):
    X, y = simulated("gaussian", rng, rows=100)
    post, exact = sampled(X, y, "gaussian", method=method), cr.posterior(X, y)
    values = np.array([[-np.inf], [0], [15], [15.1], [40], [-300], [1e9]])
    found, wanted = (one.predictive(X[:2], weights=[1, 4]).logpdf(values) for one in (post, exact))
    assert_allclose(found, wanted, atol=evidence_tolerance(post))


def test_refits_in_other_threads_silence_no_warning_here(rng):
    X, y = simulated("gaussian", rng, rows=60)
    new = sampled(X, y, "gaussian").predictive(X[:1])
    with (
        ThreadPoolExecutor(4) as pool,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        refits, fits = [pool.submit(new.logpdf, 50 + k) for k in range(8)], 0
        while not (fits and all(one.done() for one in refits)):
            cr.fit(np.c_[X, X], y)
            fits += 1
    assert len(caught) == fits


def test_a_count_far_beyond_the_draws(rng, tmp_path):
    """With a flat prior on its logarithm, the rate is Gamma and a new count negative binomial."""
    y, none = rng.poisson(3, 20), np.empty((20, 0))
    post = sampled(none, y, "poisson", prior=cr.Prior(intercept=cr.Flat()), offset=np.zeros(20))
    new, counts = {"X": none[:1], "offset": np.log([2])}, np.array([-1, 2.5, 6, 60, 61, 500])
    wanted = stats.nbinom(y.sum(), 20 / 22).logpmf(counts)
    found = post.predictive(**new).logpmf(counts)
    assert_allclose(found, wanted, atol=evidence_tolerance(post))
    post.save(tmp_path / "without_rows")
    with pytest.warns(cr.CrediblyWarning, match="too low at 3 values"):
        cr.load(tmp_path / "without_rows").predictive(**new).logpmf(counts)


def test_a_class_far_beyond_the_draws(rng):
    x, slopes = rng.normal(size=200), np.linspace(-2, 6, 8001)[:, None]
    y = 2 * x + rng.logistic(size=200) > 0
    post = sampled(x, y, "binomial", prior=cr.Prior(coef=cr.Normal(0, 2)), intercept=False)
    logs = special.log_expit(slopes * np.where(y, x, -x)).sum(axis=1, keepdims=True)
    logs = special.log_softmax(logs + stats.norm(0, 2).logpdf(slopes))
    new = np.array([1.0, 15, 60])
    wanted = special.logsumexp(logs + special.log_expit(-slopes * new), axis=0)
    found = post.predictive(new)
    new[:] = 0
    assert_allclose(found.logpmf(0), wanted, atol=evidence_tolerance(post))
