"""Censored responses, and parameters that vary, against R and SciPy's distributions."""

import numpy as np
import pandas as pd
import pytest
from differences import extrapolated_derivatives
from monte_carlo import uniformity
from numpy.testing import assert_allclose
from realdata import frame
from reference import cases
from reference_families import both_ways, read_case
from scipy import special, stats

import credibly as cr

# From the linear predictor and the family's first other parameter.
DISTRIBUTIONS = {
    "gaussian": ("sigma", lambda linear, sigma: stats.norm(linear, sigma)),
    "student_t": ("sigma", lambda linear, sigma, df=4: stats.t(df, linear, sigma)),
    "lognormal": ("sigma", lambda linear, sigma: stats.lognorm(sigma, scale=np.exp(linear))),
    "weibull": ("shape", lambda linear, shape: stats.weibull_min(shape, scale=np.exp(linear))),
    "gamma": ("shape", lambda linear, shape: stats.gamma(shape, scale=np.exp(linear) / shape)),
    "beta": (
        "precision",
        lambda linear, k: stats.beta(k * special.expit(linear), k * special.expit(-linear)),
    ),
}


def censor(rng, y, low, high):
    """Each row has limits of its own."""
    low, high = (np.quantile(y, rng.uniform(*ends, len(y))) for ends in (low, high))
    return np.clip(y, low, high), (y > high) * 1 - (y < low)


def log_likelihood(distribution, y, censored):
    logs = distribution.logpdf(y), distribution.logsf(y), distribution.logcdf(y)
    return np.choose(censored % 3, logs)


@cases("families/[cw]e*.json")
def test_the_fit_is_that_of_r(case):
    formula, table, options = read_case(case)
    y, scale = (
        table[formula.split()[0]],
        case["auxiliaries"].get("shape") or case["auxiliaries"].get("scale"),
    )
    family, name = ("weibull", "shape") if "event" in options else ("gaussian", "sigma")
    table["censored"] = 1 - table.event if "event" in options else -1 * (y <= options["lower"])
    for rows in both_ways(table):
        fit = cr.fit(formula, rows, family=family, censored="censored")
        assert_allclose(
            [*fit.params, fit.auxiliaries[name]], [*case["estimates"], scale["estimate"]], 1e-7
        )
        errors = [*fit.stderr, fit.auxiliary_stderr[name]]
        assert_allclose(errors, [*case["errors"]["observed"], scale["error"]], 1e-7)
        assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-10)
        new = table.iloc[case["fitted"]["rows"]]
        assert_allclose(
            fit.predict(new), case["fitted"].get("mean", case["fitted"]["linear"]), 1e-6
        )


@pytest.mark.parametrize("family", DISTRIBUTIONS)
@pytest.mark.parametrize(("is_censored", "varies"), [(True, False), (False, True), (True, True)])
def test_estimates_and_errors_are_those_of_scipys_likelihood(family, is_censored, varies, rng):
    (name, make), (x, z) = DISTRIBUTIONS[family], rng.normal(size=(2, 500))
    y = make(0.3 + 0.4 * x, np.exp(1 + 0.3 * z * varies) / (1 + 3 * (name == "sigma"))).rvs(
        random_state=rng
    )
    y, censored = censor(rng, y, (0, 0.2), (0.6, 1)) if is_censored else (y, np.zeros(500, int))
    options = {"censored": censored} if is_censored else {}
    options |= {"vary": {name: "~ z"}} if varies else {}
    table = pd.DataFrame({"x": x, "z": z, "y": y})
    fit = cr.fit("y ~ x", table, family=family, **options)

    def at(point):
        others = [np.exp(point[2] + point[3] * z), *point[4:]] if varies else point[2:]
        return make(point[0] + point[1] * x, *others)

    def each(point):
        return log_likelihood(at(point), y, censored)

    point = np.array([*fit.params, *fit.auxiliaries.values()])
    gradient, hessian = extrapolated_derivatives(
        lambda own: each(own).sum(), point, np.full(len(point), 3e-3)
    )
    cov, count = np.linalg.inv(-hessian), len(fit.params)
    assert_allclose(fit.log_likelihood, each(point).sum(), rtol=1e-10)
    assert_allclose(point + cov @ gradient, point, rtol=1e-5)
    assert_allclose(fit.stderr, np.sqrt(np.diag(cov))[:count], rtol=1e-4)
    assert_allclose(fit.predict(table), at(point).mean(), rtol=1e-9, atol=1e-12)

    steps = 1e-5 * np.eye(len(point))
    scores = np.array([each(point + step) - each(point - step) for step in steps]) / 2e-5
    robust = cr.fit("y ~ x", table, family=family, cov="HC0", **options)
    assert_allclose(robust.stderr, np.linalg.norm(cov @ scores, axis=1)[:count], rtol=1e-4)
    slopes = np.array([at(point + step).mean() - at(point - step).mean() for step in steps]) / 2e-5
    errors = np.sqrt(np.sum(slopes * (cov @ slopes), axis=0))
    assert_allclose(fit.predictive(table, noise=False).sd, errors, rtol=0.03)


@pytest.mark.parametrize("family", ["gaussian", "weibull", "gamma"])
def test_censored_posteriors_are_calibrated(family, rng):
    X, kept = rng.normal(size=(25, 1)), 40
    others = {DISTRIBUTIONS[family][0]: cr.Gamma(12, 8)}
    options = {
        "family": family,
        "prior": cr.Prior(intercept=cr.Normal(0.4, 0.5), coef=cr.Normal(0, 0.3), **others),
    }
    simulated, ranks = cr.prior_predictive(X, draws=200, seed=0, **options), []
    for seed, (true, y) in enumerate(zip(simulated.parameters, simulated.draws, strict=True)):
        options |= {"censored": (y > 1.6) * 1 - (y < 0.4), "seed": seed, "check": False}
        post = cr.posterior(X, y.clip(0.4, 1.6), chains=1, draws=10 * kept, **options)
        ranks.append((np.sum(post.draws[0, ::10] < true, axis=0) + rng.random(3)) / (kept + 1))
    assert uniformity(np.array(ranks)) > 1e-4


def test_loo_scores_a_censored_row_by_its_tail(rng):
    x = rng.normal(size=200)
    y, censored = censor(rng, np.exp(x + rng.normal(size=200)), (0, 0.2), (0.5, 1))
    post = cr.posterior(x, y, family="lognormal", censored=censored, seed=0)
    intercept, slope, sigma = post.draws.reshape(-1, 3).T[..., None]
    logs = log_likelihood(DISTRIBUTIONS["lognormal"][1](intercept + slope * x, sigma), y, censored)
    assert_allclose(post.loo().pointwise, -np.log(np.exp(-logs).mean(axis=0)), atol=0.02)
    more = post.update(x[:9], y[:9], censored=censored[:9])
    assert more.n_rows == 209
    with pytest.raises(cr.InputError, match="censored"):
        post.update(x[:9], y[:9])


def test_group_effects_allow_for_censoring(rng):
    g, x = np.arange(1500) % 50, rng.normal(size=1500)
    y = x + rng.normal(size=50)[g] + rng.normal(size=1500)
    table = {"y": y.clip(max=0), "x": x, "g": g, "censored": y > 0}
    fit = cr.fit("y ~ x + (1 | g)", table, censored="censored")
    post = cr.posterior("y ~ x + (1 | g)", table, censored="censored", seed=0)
    assert abs(fit.coef[0] - 1) < 4 * fit.stderr[1] < 0.2
    assert np.all(np.abs(post.mean[:2] - fit.params) < 0.3 * fit.stderr)


def test_a_time_censored_at_zero_says_nothing(rng):
    y = rng.weibull(2, 30)
    fit = cr.fit("y ~ 1", {"y": [0, *y]}, family="weibull", censored=[1] + [0] * 30)
    assert_allclose(fit.params, cr.fit("y ~ 1", {"y": y}, family="weibull").params)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored": [1] * 6}, "Every row is censored"),
        ({"censored": [1, 2] * 3}, "row 1 is 2"),
        ({"censored": [1, 0] * 3, "family": "poisson"}, "continuous"),
        ({"vary": {"shape": "~ x"}}, "no 'shape'"),
        ({"vary": {"sigma": "~ y"}}, "response"),
        ({"vary": {"sigma": "~ C(x)"}}, "Too few rows"),
        ({"vary": {"sigma": "~ x"}, "prior": cr.Prior(sigma=1)}, "sigma/intercept"),
    ],
)
def test_the_cause_is_named(options, message):
    with pytest.raises(cr.InputError, match=message):
        cr.fit("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 1, 5, 3, 9, 4]}, **options)


def test_a_level_that_is_all_censored_is_set_aside(rng):
    table = pd.DataFrame({"y": rng.weibull(2, 60), "g": list("abc") * 20})
    with pytest.warns(cr.CrediblyWarning, match="Every row is censored"):
        fit = cr.fit("y ~ g", table, family="weibull", censored=table.g == "b")
    rest = cr.fit("y ~ g", table[table.g != "b"], family="weibull")
    assert_allclose(fit.params, [rest.intercept, np.inf, *rest.coef], rtol=1e-6)


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
@pytest.mark.parametrize("mean", ["year", "0 + g"])
def test_noise_may_vary_with_a_calendar_year_in_any_units(verb, mean, rng):
    year, g = rng.integers(1990, 2020, 400), rng.choice(["a", "b"], 400)
    table = pd.DataFrame({"year": year, "g": g, "y": rng.normal(3, np.exp((year - 2000) / 10))})
    seed = {"seed": 0} if verb is cr.posterior else {}
    found = verb(f"I(1e6 * y) ~ {mean}", table, vary={"sigma": "~ year"}, **seed)
    expected = cr.fit(f"y ~ {mean}", table.assign(year=year - 2000), vary={"sigma": "~ year"})
    assert abs(found.estimates[-1] - expected.params[-1]) < 0.2 * expected.stderr[-1]
    sigmas = found.predict_auxiliary("sigma", table) / 1e6
    assert_allclose(
        np.log(sigmas), expected.params[-2] + expected.params[-1] * (year - 2000), atol=0.03
    )


@pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
@pytest.mark.parametrize(
    "formula", ["Pool_Area ~ Gr_Liv_Area", "Screen_Porch ~ Bldg_Type + Street"]
)
def test_the_defaults_give_way_when_nearly_all_is_censored(formula):
    houses = frame("modeldata", "ames")
    censored = -1 * (houses[formula.split()[0]] == 0)
    fit, post = (
        cr.fit(formula, houses, censored=censored),
        cr.posterior(formula, houses, censored=censored, seed=0),
    )
    low, high = post.interval(0.8)[-1]
    assert low < fit.sigma < high
    assert abs(post.predictive(houses).cdf(0).mean() + censored.mean()) < 0.005
