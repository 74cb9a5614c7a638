"""Maximum likelihood in each family, against statsmodels and against plain formulas."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import realdata
import statsmodels.api as sm
from differences import extrapolated_derivatives
from numpy.testing import assert_allclose, assert_array_equal
from oracles import mp
from scipy import integrate, optimize, special, stats
from statsmodels.miscmodels.tmodel import TLinearModel

import credibly as cr
from credibly.prediction.influence import Influence

FAMILIES = ["binomial", "poisson", "negative_binomial", "student_t"]


def simulate(rng, family, rows=300, columns=2):
    X = rng.normal(size=(rows, columns))
    linear = 0.5 + X @ np.resize([0.8, -0.4], columns) / np.sqrt(columns / 2)
    y = {
        "binomial": lambda: rng.random(rows) < special.expit(linear),
        "poisson": lambda: rng.poisson(np.exp(linear)),
        "negative_binomial": lambda: rng.poisson(np.exp(linear) * rng.gamma(2, 0.5, rows)),
        "student_t": lambda: linear + rng.standard_t(3, rows),
    }[family]()
    return X, y * 1.0


def glm_case(name, weighted):
    """Our arguments and statsmodels's model."""
    if name == "wells":
        (X, y), options = realdata.wells(), {"family": "binomial"}
        peer = {"endog": y, "family": sm.families.Binomial()}
    elif name == "menarche":
        X, y, trials = realdata.menarche()
        options = {"family": "binomial", "trials": trials, "offset": np.sin(X[:, 0])}
        peer = {"endog": np.column_stack([y, trials - y]), "family": sm.families.Binomial()}
    else:
        X, y, offset = realdata.insurance_claims()
        options, peer = (
            {"family": "poisson", "offset": offset},
            {"endog": y, "family": sm.families.Poisson()},
        )
    weights = 1 + np.arange(len(y)) % 3 if weighted else None
    model = sm.GLM(
        exog=sm.add_constant(X), offset=options.get("offset"), freq_weights=weights, **peer
    )
    return X, y, options | {"weights": weights}, model


def assert_same_inference(ours, theirs, rtol=1e-7):
    k = len(ours.params)
    assert_allclose(ours.params, theirs.params[:k], rtol=rtol)
    assert_allclose(ours.stderr, theirs.bse[:k], rtol=rtol)
    assert_allclose(ours.zvalues, theirs.tvalues[:k], rtol=10 * rtol)
    assert_allclose(ours.pvalues, theirs.pvalues[:k], rtol=1e3 * rtol, atol=1e-200)
    assert_allclose(ours.interval(0.9), theirs.conf_int(0.1)[:k], rtol=100 * rtol)


@pytest.mark.parametrize("name", ["wells", "menarche", "insurance"])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_statsmodels(name, weighted):
    X, y, options, model = glm_case(name, weighted)
    ours, theirs = cr.fit(X, y, **options), model.fit(tol=1e-13)
    assert_same_inference(ours, theirs)
    assert_allclose(
        [ours.log_likelihood, ours.deviance, ours.aic], [theirs.llf, theirs.deviance, theirs.aic]
    )
    assert_allclose(ours.fitted, theirs.fittedvalues * options.get("trials", 1))
    assert_allclose(ours.residuals, y - ours.fitted)
    assert_allclose(ours.history[-1], -theirs.llf / len(y))
    offset = options.get("offset")
    band = theirs.get_prediction(model.exog, offset=offset).conf_int(alpha=0.1)
    assert_allclose(ours.predictive(X, noise=False, offset=offset).interval(0.9), band)


@pytest.mark.parametrize("name", ["wells", "insurance"])
def test_robust_errors_against_statsmodels(name):
    X, y, options, model = glm_case(name, False)
    groups, theirs = np.arange(len(y)) % 17, model.fit(tol=1e-13, cov_type="HC0")
    assert_same_inference(cr.fit(X, y, cov="HC0", **options), theirs)
    clustered = model.fit(tol=1e-13, cov_type="cluster", cov_kwds={"groups": groups})
    assert_same_inference(cr.fit(X, y, cluster=groups, **options), clustered)
    # statsmodels applies no leverage correction to these families.
    bread = np.linalg.inv(-model.hessian(theirs.params))
    leverage = model.hessian_factor(theirs.params) * np.sum(model.exog @ bread * model.exog, axis=1)
    scores = model.score_obs(theirs.params) / (1 - leverage[:, None])
    assert_allclose(
        cr.fit(X, y, cov="HC3", **options).cov, bread @ scores.T @ scores @ bread, rtol=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"cov": "HC0"}, {"cluster": np.arange(146) % 20}])
def test_negative_binomial_against_statsmodels(options):
    X, y = realdata.school_absences()
    offset = np.arange(len(y)) % 5 / 10
    ours = cr.fit(X, y, family="negative_binomial", offset=offset, **options)
    model = sm.NegativeBinomial(y, sm.add_constant(X), offset=offset)
    robust = {"cov_type": options["cov"]} if "cov" in options else {}
    if "cluster" in options:
        robust = {"cov_type": "cluster", "cov_kwds": {"groups": options["cluster"]}}
    theirs = model.fit(model.fit(disp=0, maxiter=200).params, method="newton", disp=0, **robust)
    assert_same_inference(ours, theirs)
    assert_allclose(
        [ours.dispersion, ours.log_likelihood, ours.aic, ours.bic],
        [theirs.params[-1], theirs.llf, theirs.aic, theirs.bic],
    )
    known = sm.GLM(
        y, model.exog, sm.families.NegativeBinomial(alpha=ours.dispersion), offset=offset
    )
    assert_allclose(ours.deviance, known.fit(tol=1e-13).deviance)


def test_student_t_against_the_likelihood_of_statsmodels():
    """Its own optimiser stops short of the maximum, and its Hessian has about three digits."""
    X, y = realdata.house_prices()
    ours, model = cr.fit(X, y, family="student_t"), TLinearModel(y, sm.add_constant(X))
    point = np.array([*ours.params, ours.df, ours.sigma])
    gradient, hessian = extrapolated_derivatives(
        model.loglike, point, 0.02 * np.array([*ours.stderr, 1, 500])
    )
    cov = np.linalg.inv(-hessian)
    assert_allclose(point + cov @ gradient, point, rtol=1e-7)
    assert_allclose(ours.stderr, np.sqrt(np.diag(cov))[:5], rtol=1e-6)
    assert_allclose(ours.log_likelihood, model.loglike(point))


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_weights_repeat_rows_and_zero_weights_hide_them(rng, family):
    X, y = simulate(rng, family)
    weights, offset = rng.integers(0, 4, len(y)), rng.normal(size=len(y)) / 3
    repeated = cr.fit(
        *(np.repeat(v, weights, axis=0) for v in (X, y)),
        family=family,
        offset=np.repeat(offset, weights),
    )
    X[weights == 0], y[weights == 0] = np.nan, -7.5
    weighted = cr.fit(X, y, family=family, weights=weights, offset=offset)
    for name in "params", "stderr", "log_likelihood", "deviance":
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-6)
    tiny = cr.fit(X, y, family=family, weights=weights * 1e-14, offset=offset)
    assert_allclose(tiny.params, repeated.params, rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rows", [300, 200_000])
def test_units_origins_layouts_and_threads_change_nothing_else(rng, family, rows):
    X, y = simulate(rng, family, rows, 4)
    X = np.round(X * 1024) / 1024
    plain, units = cr.fit(X, y, family=family, threads=1), np.array([1e-180, 60, 1e150, 1])
    moved = cr.fit((X + np.array([0, 2**35, 0, 0])) * units, y, family=family)
    assert_allclose(
        [moved.coef * units, moved.stderr[1:] * units], [plain.coef, plain.stderr[1:]], rtol=1e-7
    )
    assert_array_equal(cr.fit(X, y, family=family, threads=3).interval(), plain.interval())
    assert_allclose(
        cr.fit(X.astype("f4", order="F"), y, family=family).interval(), plain.interval()
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rows", [300, 200_000])
def test_nearly_dependent_columns(rng, family, rows):
    X, y = simulate(rng, family, rows, 4)
    X = np.round(X * 1024) / 1024
    plain = cr.fit(X, y, family=family)
    close = cr.fit(np.column_stack([X[:, :3], X[:, 0] + 2.0**-24 * X[:, 3]]), y, family=family)
    assert_allclose(close.interval()[-1] * 2.0**-24, plain.interval()[-1], rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_dependent_column_is_left_out(rng, family):
    X, y = simulate(rng, family)
    with pytest.warns(cr.CrediblyWarning, match="x2"):
        fit = cr.fit(np.column_stack([X, X.sum(axis=1)]), y, family=family, cov="HC1")
    reduced = cr.fit(X, y, family=family, cov="HC1")
    assert_allclose(
        [fit.params, fit.stderr], [[*reduced.params, 0], [*reduced.stderr, np.nan]], rtol=1e-6
    )
    whole = {"binomial": [0, 1], "student_t": [-np.inf, np.inf]}.get(family, [0, np.inf])
    for noise in True, False:
        ends = fit.predictive([[1, 1, 2], [1, 1, 0]], noise).interval()
        assert_allclose(ends, [reduced.predictive([[1, 1]], noise).interval()[0], whole], rtol=1e-6)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize("family", FAMILIES)
def test_no_intercept(rng, family):
    X, y = simulate(rng, family)
    ours = cr.fit(sm.add_constant(X), y, family=family, intercept=False)
    assert_allclose(ours.interval(), cr.fit(X, y, family=family).interval(), rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_new_observation_mixes_the_noise_over_the_uncertain_mean(rng, family):
    X, y = simulate(rng, family, rows=60)
    fit, new = cr.fit(X, y, family=family), np.array([[0.3, 0.1], [4, -3]])
    trials = {"trials": 50} if family == "binomial" else {}
    predictive = fit.predictive(new, **trials)

    def noise(linear):
        if family == "binomial":
            return stats.binom(50, special.expit(linear))
        if family == "student_t":
            return stats.t(fit.df, linear, fit.sigma)
        if family == "poisson":
            return stats.poisson(np.exp(linear))
        return stats.nbinom(1 / fit.dispersion, 1 / (1 + fit.dispersion * np.exp(linear)))

    grid = np.linspace(-10, 10, 8001)
    for row, ends in enumerate(predictive.interval(0.9)):
        design = np.array([1, *new[row]])
        given = noise(design @ fit.params + grid * np.sqrt(design @ fit.cov @ design))

        def mixed(values):
            return integrate.trapezoid(values * stats.norm.pdf(grid), grid)

        mean = mixed(given.mean())
        assert_allclose(
            [predictive.mean[row], predictive.sd[row] ** 2],
            [mean, mixed(given.var() + (given.mean() - mean) ** 2)],
            rtol=1e-6,
        )
        for end, probability in zip(ends, [0.05, 0.95], strict=True):
            assert_allclose(predictive.cdf(end)[row], mixed(given.cdf(end)), atol=1e-7)
            assert (
                mixed(given.cdf(end - (1e-5 if family == "student_t" else 1)))
                < probability
                <= mixed(given.cdf(end + 1e-5))
            )
            density = given.pdf(end) if family == "student_t" else given.pmf(end)
            assert_allclose(np.exp(predictive.logpdf(end)[row]), mixed(density), rtol=1e-5)
        draws = predictive.sample(4000, seed=0)[:, row]
        assert abs(np.mean(draws <= ends[1]) - predictive.cdf(ends[1])[row]) < 4 * np.sqrt(
            0.05 * 0.95 / 4000
        )


def test_counts_that_vary_little_give_the_poisson_fit(rng):
    X = rng.normal(size=(200, 1))
    y = rng.binomial(6, special.expit(X[:, 0] / 3))
    fit, poisson = cr.fit(X, y, family="negative_binomial"), cr.fit(X, y, family="poisson")
    assert fit.dispersion == 0
    assert_allclose([*fit.stderr, fit.deviance], [*poisson.stderr, poisson.deviance])
    assert_array_equal(fit.predictive(X).interval(), poisson.predictive(X).interval())
    assert "Poisson fit" in fit.summary()


def test_light_tails_give_the_gaussian_fit(rng):
    x = rng.normal(size=200)
    y = x + rng.random(200)
    fit, gaussian = cr.fit(x, y, family="student_t"), cr.fit(x, y)
    assert fit.df == np.inf
    assert_allclose(
        [*fit.params, fit.sigma, fit.log_likelihood],
        [*gaussian.params, gaussian.sigma_ml, gaussian.log_likelihood],
    )
    assert_allclose(fit.stderr, gaussian.stderr * np.sqrt(198 / 200))


def test_student_t_ignores_wild_values(rng):
    x = rng.normal(size=200)
    y = 1e6 + 2 * x + 0.01 * rng.normal(size=200)
    y[:10] = 1e13
    for prior in None, cr.Prior(df=4):
        fit = cr.fit(x, y, family="student_t", prior=prior)
        assert np.all(np.abs(fit.params - [1e6, 2]) < 4 * fit.stderr)
        assert fit.stderr.max() < 0.003
    with pytest.raises(cr.InputError, match="passes exactly through"):
        cr.fit(np.arange(30), np.arange(30) + (np.arange(30) % 10 == 0), family="student_t")


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("intercept", [True, False])
def test_huge_counts(rng, family, intercept):
    x = 1 + rng.random(100)
    y = rng.poisson(np.exp(12 * x) * (rng.gamma(1e4, 1e-4, 100) if family != "poisson" else 1))
    fit = cr.fit(x, y, family=family, intercept=intercept)
    assert abs(fit.coef[0] - 12) < 4 * fit.stderr[-1] < 0.05
    if family == "poisson":
        means = [mp.exp(mp.mpf(fit.intercept) + mp.mpf(fit.coef[0]) * v) for v in x]
        exact = sum(
            int(k) * mp.log(m) - m - mp.loggamma(int(k) + 1) for k, m in zip(y, means, strict=True)
        )
        assert_allclose(fit.log_likelihood, float(exact), atol=5e-3)


@pytest.mark.parametrize(
    ("form", "classes"),
    [
        (lambda y: y == 1, (False, True)),
        (lambda y: (y == 1).tolist(), (False, True)),
        (lambda y: y.astype(int).tolist(), (0, 1)),
        (lambda y: 2 * y - 1, (-1, 1)),
        (lambda y: y.astype("u1") + 1, (1, 2)),
        (lambda y: np.where(y, "yes", "no"), ("no", "yes")),
        (lambda y: np.where(y, "yes", "no").tolist(), ("no", "yes")),
        (lambda y: pl.Series(np.where(y, "yes", "no"), dtype=pl.Categorical), ("no", "yes")),
        (
            lambda y: pd.Series(
                pd.Categorical(np.where(y, "dead", "well"), ["well", "ill", "dead"], ordered=True)
            ),
            ("well", "dead"),
        ),
        (
            lambda y: pd.Categorical(np.where(y, "case", "control"), ["control", "case"], True),
            ("control", "case"),
        ),
        (lambda y: pd.DataFrame({"y": y}).astype("boolean"), (False, True)),
    ],
)
def test_any_two_labels(rng, form, classes):
    X, y = simulate(rng, "binomial")
    fit, plain = cr.fit(X, form(y), family="binomial"), cr.fit(X, y, family="binomial")
    assert_array_equal(fit.params, plain.params)
    assert repr(fit.classes) == repr(classes)
    probability = fit.predict(X)
    assert_allclose(special.logit(probability), fit.predict_linear(X))
    assert_allclose(fit.odds_ratios, np.exp(fit.coef))
    assert fit.predict_class(X, threshold=0.7).tolist() == [
        classes[int(p > 0.7)] for p in probability
    ]
    assert_allclose(cr.metrics.log_loss(form(y), probability), -fit.log_likelihood / len(y))
    assert cr.metrics.accuracy(form(y), fit.predict_class(X)) == np.mean(y == (probability > 0.5))


def test_missing_labels_and_empty_trials(rng):
    X, y = simulate(rng, "binomial")
    labels = [None, *np.where(y[1:], "b", "a")]
    clean = cr.fit(X[1:], y[1:], family="binomial")
    with pytest.raises(cr.InputError, match=r"Missing.*y, row 0"):
        cr.fit(X, labels, family="binomial")
    assert_allclose(cr.fit(X, labels, family="binomial", missing="drop").params, clean.params)
    trials = np.arange(len(y)) > 0
    assert_allclose(cr.fit(X, y * trials, family="binomial", trials=trials).bic, clean.bic)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1, 2, 1], {"family": "binomial"}, "two classes"),
        ([0.2, 0.7, 0.2, 0.7], {"family": "binomial"}, "proportions"),
        (["a", 1, "a", 1], {"family": "binomial"}, "mixes"),
        (
            [1, 12, 3, 1],
            {"family": "binomial", "trials": 10},
            "Row 1 has 12 successes in 10 trials",
        ),
        ([1, 0.5, 0, 1], {"family": "binomial", "trials": 10}, "row 1 is 0.5"),
        ([1, 2, 0, 1], {"family": "binomial", "trials": [2, 2, np.nan, 2]}, "trials, row 2"),
        ([1, -1, 0, 1], {"family": "poisson"}, "row 1 is -1"),
        ([1, 2.5, 0, 1], {"family": "poisson"}, "HC1"),
        ([1, 2.5, 0, 1], {"family": "negative_binomial"}, "not a count"),
        ([1, np.inf, 0, 1], {"family": "poisson"}, "Infinite"),
        ([1, 2, 0, 1], {"family": "poisson", "trials": 3}, "only with"),
        ([1, 2, 0, 1], {"family": "poisson", "prior": cr.Prior(sigma=1)}, "no sigma"),
        ([1, 2, 0, 1], {"family": "poisson", "loss": "huber"}, "no family"),
        ([1, 2, 0, 1], {"family": "logistic"}, "'binomial'"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.fit([1, 2, 3, 4], y, **options)


def test_one_large_count_does_not_hide_the_dispersion():
    x, y = [0] * 8 + [1], [0, 0, 1, 2, 5, 9, 20, 40, 5000]
    means = np.array([77 / 8] * 8 + [5000])
    best = optimize.minimize_scalar(
        lambda a: -stats.nbinom.logpmf(y, 1 / a, 1 / (1 + a * means)).sum(), bounds=(0.1, 10)
    )
    assert_allclose(cr.fit(x, y, family="negative_binomial").dispersion, best.x, rtol=1e-4)


@pytest.mark.parametrize(("rows", "remote"), [(200, 100), (200, 999), (20_000, 1e6)])
def test_student_t_is_not_captured_by_a_remote_row(rng, rows, remote):
    x = rng.normal(size=rows)
    y = x + rng.standard_t(3, rows)
    x[1] = remote
    fit = cr.fit(x, y, family="student_t")
    assert abs(fit.coef[0] - 1) < 4 * fit.stderr[1] < 0.5


def test_student_t_on_few_rows_and_on_many_ties(rng):
    for _ in range(40):
        X = rng.normal(size=(8, 2))
        assert cr.fit(X, X[:, 0] + rng.standard_t(4, 8), family="student_t").sigma > 0.01
    x = rng.normal(size=200)
    y = (x + rng.standard_t(3, 200)) * (np.arange(200) >= 120)
    fit = cr.fit(x, y, family="student_t", prior=cr.Prior(df=4))
    best = optimize.minimize(
        lambda v: -stats.t.logpdf(y, 4, v[0] + v[1] * x, np.exp(v[2])).sum(), [0, 0, 0]
    )
    assert_allclose(fit.log_likelihood, -best.fun)


@pytest.mark.parametrize("repeats", [1, 100, 10_000])
def test_the_probability_of_a_surprising_count(repeats):
    fit = cr.fit(
        np.tile(np.arange(5.0), repeats), np.tile([1, 3, 2, 8, 9], repeats), family="poisson"
    )
    counts, z = np.array([0, 12, 30, 100, 3000]), np.linspace(-20, 400, 200_001)
    linear = fit.predict_linear([2.0]) + z * np.sqrt([1, 2] @ fit.cov @ [1, 2])
    terms = stats.poisson.logpmf(counts[:, None], np.exp(linear)) + stats.norm.logpdf(z)
    assert_allclose(
        fit.predictive([2.0]).logpmf(counts),
        special.logsumexp(terms, axis=1) + np.log(z[1] - z[0]),
        atol=1e-5,
    )


def test_either_class_may_be_all_but_impossible(rng):
    """At log-odds of 60, the probability of success rounds to one."""
    x = np.append(rng.normal(size=2000), 60)
    y = x + rng.logistic(size=len(x)) > 0
    fit = cr.fit(x, y, family="binomial")
    design = np.array([1, 60.0])
    # The mean of the odds of failure, which are log-normal.
    wanted = -design @ fit.params + design @ fit.cov @ design / 2
    assert_allclose(fit.predictive([60.0]).logpmf(0), wanted, rtol=1e-6)
    slope = special.expit(fit.predict_linear(x)) * special.expit(-fit.predict_linear(x))
    rows = np.column_stack([np.ones(len(x)), x])
    assert_allclose(
        Influence.of(fit.model, fit.predictor).leverage,
        slope * np.sum(rows @ fit.cov * rows, 1),
        rtol=1e-5,
    )


def test_a_student_fit_of_infinite_df_predicts_as_a_gaussian_one():
    x = np.linspace(-1, 1, 12)
    y = x + np.resize([0.5, -0.5], 12)
    fit, peer = cr.fit(x, y, family="student_t"), sm.OLS(y, sm.add_constant(x)).fit()
    assert fit.df == np.inf
    design = np.array([1, 4.0])
    variance = peer.ssr / 12 * (1 + design @ peer.normalized_cov_params @ design)
    wanted = stats.norm(design @ peer.params, variance**0.5).logpdf([4, 20])
    assert_allclose(fit.predictive([4.0]).logpdf([4, 20]), wanted, rtol=1e-6)


def test_a_student_fit_finds_the_line_that_most_rows_are_near():
    year, price = realdata.frame("Stat2Data", "USstamps")[["Year", "Price"]].to_numpy(float).T
    recent = np.polynomial.Polynomial.fit(year[-15:], price[-15:], 1)
    expected = stats.cauchy.logpdf(price - recent(year)).sum()
    assert cr.fit(year, price).log_likelihood < expected
    assert cr.fit(year, price, family="student_t").log_likelihood > expected
