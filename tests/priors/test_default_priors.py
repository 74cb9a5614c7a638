"""Default priors give way where the data settle a parameter, and are modest where they do not."""

import numpy as np
import pandas as pd
import pytest
import scant_data
import statsmodels.api as sm
from numpy.testing import assert_allclose
from realdata import frame
from scipy import stats
from scipy.special import log_expit, logsumexp

import credibly as cr

LINKS = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def assert_agrees(post, estimates, errors):
    size = len(errors)
    noise = 0 if post.method == "exact" else 3 * post.diagnostics.mcse_mean[:size] / errors
    assert np.all(np.abs(post.mean[:size] - estimates) / errors < 0.25 + noise)
    assert np.all(post.sd[:size] / errors > 0.9 - noise)


def by_statsmodels(design, y, family, **options):
    """On scaled columns, since it loses digits to calendar years."""
    q, r = np.linalg.qr(design)
    model = sm.OLS(y, q) if family == "gaussian" else sm.GLM(y, q, LINKS[family], **options)
    fit, back = model.fit(), np.linalg.inv(r)
    return back @ np.asarray(fit.params), np.sqrt(
        np.diag(back @ np.asarray(fit.cov_params()) @ back.T)
    )


@pytest.mark.parametrize(
    ("table", "formula", "family"),
    [
        ("openintro/tourism", "tourist_spending ~ year + I(year**2)", "gaussian"),
        ("mosaicData/SwimRecords", "time ~ year * sex", "gaussian"),
        ("boot/aids", "y ~ year + I(year**2)", "poisson"),
        ("nlme/Oxide", "Thickness ~ 0 + C(Lot)", "gaussian"),
        ("datasets/InsectSprays", "count ~ 0 + spray", "poisson"),
        ("carData/Arrests", "released ~ year * colour + I(year**2)", "binomial"),
    ],
)
def test_real_tables_from_formulas_and_arrays(table, formula, family):
    data = frame(*table.split("/"))
    post = cr.posterior(formula, data, family=family, seed=0)
    X, y, intercept = post.design(data), data[post.response], "intercept" in post.names
    y = (y == post.classes[1]) * 1.0 if family == "binomial" else y
    expected = by_statsmodels(sm.add_constant(X) if intercept else X, y.to_numpy(), family)
    assert_agrees(post, *expected)
    assert_agrees(cr.posterior(X, y, family=family, intercept=intercept, seed=0), *expected)


def test_dates_crossed_with_an_arm(rng):
    days, arm = np.tile(np.arange(90), 2), np.repeat(["a", "b"], 90)
    y = days * np.where(arm == "a", 0.2, 0.3) + rng.normal(size=180)
    data = {"date": np.datetime64("2024-01-01") + days, "arm": arm, "y": y}
    post = cr.posterior("y ~ date * arm", data)
    assert_agrees(post, *by_statsmodels(sm.add_constant(post.design(data)), y, "gaussian"))


@pytest.mark.parametrize("far", [9999, 1e9])
@pytest.mark.parametrize("slope", [1, 0.15])
def test_one_far_out_value(rng, far, slope):
    x = rng.normal(size=2000)
    y = 1.0 * (rng.logistic(size=2000) < slope * x)
    expected = by_statsmodels(sm.add_constant(x), y, "binomial")
    post = cr.posterior(np.append(x, far), np.append(y, 1), family="binomial", seed=0)
    assert_agrees(post, *expected)


def test_a_mistyped_year_is_an_outlier_to_student_t(rng):
    year = np.append(np.arange(1950.0, 2020), 9999)
    y = np.append(0.01 * (year[:-1] - 1985) ** 2 + 0.5 * rng.normal(size=70), 3)
    post = cr.posterior("y ~ year + I(year**2)", {"year": year, "y": y}, family="student_t", seed=0)
    assert post.prior.coef["I(year ** 2)"].scale > 0.01
    assert post.median[2] == pytest.approx(0.01, abs=5e-4)


@pytest.mark.parametrize("unit", [2e7, 1, 1e-9])
@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + one"])
def test_any_units_of_exposure(unit, formula):
    exposure = unit * np.array([12, 8, 15, 6, 19, 9, 11, 14])
    data = {"y": [2, 0, 3, 1, 4, 1, 2, 3], "exposure": exposure, "one": np.ones(8)}
    post = cr.posterior(
        f"{formula} + offset(log(exposure))", data, family="negative_binomial", seed=0
    )
    assert post.predict(data).sum() == pytest.approx(16, abs=1.5)


def test_effects_far_beyond_the_usual(rng):
    level = np.arange(63) % 21
    y = rng.poisson(np.where(level == 0, 8, 50_000))
    post = cr.posterior("y ~ C(level)", {"level": level, "y": y}, family="poisson", seed=0)
    X = sm.add_constant(post.design({"level": level}))
    assert_agrees(post, *by_statsmodels(X, y, "poisson"))


def test_levels_of_two_rows_stay_modest(rng):
    level = np.r_[np.zeros(920), np.repeat(np.arange(1, 41), 2)]
    data = {"level": level, "y": rng.random(1000) < 0.5}
    post = cr.posterior("y ~ C(level)", data, family="binomial", seed=0)
    low, high = post.predictive({"level": np.arange(1, 41)}, noise=False).interval().T
    assert np.sum((low > 0.5) | (high < 0.5)) <= 4


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_separated_level_among_many_rows(rng, family):
    x, rare = rng.normal(size=20_000), np.arange(20_000) < 3
    y = rng.poisson(np.exp(0.3 * x)) if family == "poisson" else rng.logistic(size=20_000) < x
    post = cr.posterior(
        np.c_[x, rare], np.where(rare, family == "binomial", y), family=family, seed=0
    )
    assert post.prior.coef[1].scale == pytest.approx(2.5, rel=0.01)
    assert 1 < abs(post.coef[1]) < 4


@pytest.mark.parametrize("formula", ["y ~ year * g", "y ~ 0 + year + g"])
@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_separated_level_beside_a_calendar_year(rng, formula, rare):
    year, g = rng.integers(1980, 2020, 600), np.r_[[rare] * 4, rng.choice(["m", "n"], 596)]
    data = pd.DataFrame({"year": year, "g": g, "y": rng.logistic(size=600) < (year - 2000) / 15})
    data.loc[:3, "y"] = False
    post = cr.posterior(formula, data, family="binomial", seed=0)
    assert np.all(post.predictive(data[:4], noise=False).quantile(0.975) > 0.1)
    assert np.all(post.predict_linear(data[:4]) > -8)
    rest, new = cr.fit(formula, data[4:], family="binomial"), {"year": [1980, 2020], "g": "m"}
    errors = rest.predictive(new, noise=False).sd
    assert np.all(np.abs(post.predict(new) - rest.predict(new)) < 0.4 * errors)
    again = cr.posterior(formula, data, family="binomial", prior=post.prior, seed=0)
    assert_allclose(again.draws, post.draws)


def test_a_penalty_against_quadrature(rng):
    x, y = np.array([-1.0, 0, 1, 2, 3]), np.array([0, 1, 0, 1, 1])
    prior = cr.Prior(intercept=cr.Normal(1, 2), coef=cr.Normal(-0.5, 3), penalty=[[1, 2]])
    covariance = np.linalg.inv(np.diag([1 / 4, 1 / 9]) + np.outer([1, 2], [1, 2]))
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 401)] * 2), -1).reshape(-1, 2)
    logs = stats.multivariate_normal([1, -0.5], covariance).logpdf(grid)
    logs += log_expit((2 * y - 1) * (grid[:, :1] + grid[:, 1:] * x)).sum(axis=1)
    post = cr.posterior(x, y, family="binomial", prior=prior, seed=0)
    mean = np.exp(logs - logsumexp(logs)) @ grid
    assert np.all(np.abs(post.mean - mean) < 4 * post.diagnostics.mcse_mean)
    assert abs(post.log_evidence - logsumexp(logs) - 2 * np.log(0.05)) < 4 * post.log_evidence_error
    assert_allclose(
        cr.fit(x, y, family="binomial", prior=prior).params, grid[logs.argmax()], atol=0.06
    )
    drawn = cr.prior_predictive(x, family="binomial", prior=prior, draws=20_000, seed=0).parameters
    assert_allclose(np.cov(drawn.T), covariance, rtol=0.05)
    for wrong, text in ([[1, 2, 3]], "a column for each"), ([[1, 1]], "Normal priors"):
        with pytest.raises(cr.InputError, match=text):
            cr.posterior(x, y, prior=cr.Prior(coef=cr.Laplace(0, 1), penalty=wrong))


def test_more_columns_than_rows_and_dependent_ones(rng):
    X, y = rng.normal(size=(30, 100)), rng.normal(size=30)
    assert cr.posterior(X, y).predictive(rng.normal(size=(5, 100))).sd.max() < 4 * y.std()
    year = np.arange(1970.0, 2000)
    y = 0.1 * (year - 1985) ** 2 + y
    post = cr.posterior(np.c_[X[:, 0], year, year**2, 2 * X[:, 0]], y)
    estimates, errors = by_statsmodels(
        sm.add_constant(np.c_[X[:, 0], year, year**2]), y, "gaussian"
    )
    assert np.all(np.abs(post.mean[2:4] - estimates[2:]) < 0.25 * errors[2:])
    assert post.prior.coef[0].scale == pytest.approx(2 * post.prior.coef[3].scale)


@pytest.mark.parametrize("basis", [cr.Spline(5), cr.Polynomial(3)], ids=repr)
@pytest.mark.parametrize(
    ("table", "formula"),
    [("MASS/mammals", "brain ~ body"), ("datasets/pressure", "temperature ~ pressure")],
)
def test_a_basis_of_a_skewed_predictor(table, formula, basis):
    table = frame(*table.split("/"))
    post = cr.posterior(formula, table, basis=basis)
    peer = sm.OLS(table[formula.split()[0]].to_numpy(), sm.add_constant(post.design(table))).fit()
    assert_agrees(post, peer.params, peer.bse)


def test_a_basis_that_a_small_start_placed():
    table, formula = frame("openintro", "tourism"), "tourist_spending ~ year"
    updated = cr.posterior(formula, table[:2], basis=cr.Polynomial(2)).update(table[2:])
    expected = np.polynomial.Polynomial.fit(table["year"], table["tourist_spending"], 2)
    assert_allclose(updated.predict(table), expected(table["year"]), atol=20)
    with pytest.raises(cr.InputError, match="42 of the new rows lie beyond the basis of 'year'"):
        cr.posterior(formula, table[:5], basis=cr.Spline(2)).update(table[5:])


@pytest.mark.parametrize("coded", [40, 200])
def test_a_far_out_code_in_many_rows(rng, coded):
    x = rng.normal(size=300)
    y = x + rng.logistic(size=300) > 0
    x[:coded], y[:coded] = 9999, True
    flat = cr.Prior(intercept=cr.Flat(), coef=cr.Flat())
    expected = cr.posterior(x[coded:], y[coded:], family="binomial", prior=flat, seed=0)
    assert_agrees(cr.posterior(x, y, family="binomial", seed=1), expected.mean, expected.sd)


def test_a_far_out_value_among_few_rows(rng):
    x = rng.normal(size=20)
    y = x + rng.logistic(size=20) > 0
    x[0], y[0] = 9999, True
    prior = cr.Prior(intercept=cr.Normal(0, 2.5), coef=cr.Normal(0, 2.5))
    post = cr.posterior(x, y, family="binomial", prior=prior, seed=0)
    a, b = np.meshgrid(np.linspace(-5, 5, 101), np.linspace(0.005, 9.995, 1000))
    logs = log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
    expected = np.average(b, weights=np.exp(logs - (a**2 + b**2) / 12.5))
    assert abs(post.mean[1] - expected) < 4 * post.diagnostics.mcse_mean[1]


@pytest.mark.parametrize(
    ("table", "formula"),
    [("ISLR/Smarket", "Direction ~ Today + Lag1"), ("sampleSelection/Mroz87", "lfp ~ wage")],
)
def test_many_rows_that_a_narrow_gap_separates_keep_a_modest_slope(table, formula):
    post = cr.posterior(formula, frame(*table.split("/")), family="binomial", seed=0)
    assert 0 < post.interval()[1, 0] < post.interval()[1, 1] < 100


def test_a_large_dispersion():
    spent = frame("Ecdat", "MCAS")["occupday"]
    peer = sm.NegativeBinomial(spent, np.ones(len(spent))).fit([7, 50], disp=0)
    post = cr.posterior("y ~ 1", {"y": spent}, family="negative_binomial", seed=0)
    assert abs(post.median[-1] - peer.params.iloc[-1]) < 0.3 * peer.bse.iloc[-1]


@pytest.mark.parametrize(
    ("table", "formula"), [("MatchIt/lalonde", "re75 ~ age"), ("boot/aids", "y ~ year")]
)
def test_student_noise_with_a_third_of_the_responses_tied(table, formula):
    table = frame(*table.split("/"))
    post = cr.posterior(formula, table, family="student_t", seed=0)
    assert post.interval()[2, 0] > 0.1 * table[formula.split()[0]].std()


def test_repeats_among_more_columns_leave_sigma_alone(rng):
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 100)) + 1e-3 * rng.normal(size=(60, 100))
    y, again = X[:, 0] + 0.01 * rng.normal(size=60), np.r_[0:60, 0]
    once = cr.posterior(X, y)
    assert abs(cr.posterior(X[again], y[again]).mean[-1] - once.mean[-1]) < 0.25 * once.sd[-1]


def test_repeated_rows_among_more_columns():
    meats = frame("modeldata", "meats").iloc[[*range(60), 0, 1, 2, 3]]
    X, y = meats.filter(like="x_"), meats["fat"]
    assert np.isfinite(cr.posterior(X, y).sd).all()
    with pytest.raises(cr.InputError, match=r"rows \[.*60, 61, 62, 63\] repeat earlier ones"):
        cr.posterior(X, y, prior=cr.Prior(sigma=cr.Exponential(1)))


@pytest.mark.parametrize("case", scant_data.CASES)
def test_intervals_cover(rng, case):
    covered = scant_data.times_covered(case, 100, rng)
    assert stats.binomtest(covered, 100, 0.9, alternative="less").pvalue > 0.01


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_start_of_two_rows_does_not_bind_an_update(rng, family):
    x = np.r_[0, 3, rng.normal(size=200)]
    y = np.r_[5, 5.01, 10 + 30 * x[2:] + rng.normal(size=200)]
    y = y if family == "gaussian" else np.r_[0, 1, rng.poisson(np.exp(6 + x[2:]))]
    updated = cr.posterior(x[:2], y[:2], family=family, seed=0).update(x[2:], y[2:])
    whole = cr.posterior(x, y, family=family, seed=1)
    assert_agrees(updated, whole.mean, whole.sd)


def test_an_update_keeps_given_priors_and_tunes_the_evidence_anew(data):
    X, y = data
    given = cr.Prior(coef={"x0": cr.Normal(0, 0.01)})
    assert cr.posterior(X[:3], y[:3], prior=given).update(X[3:], y[3:]).prior.coef[0].scale == 0.01
    updated = cr.posterior(X[:10], y[:10], prior="evidence").update(X[10:], y[10:])
    assert_allclose(updated.mean, cr.posterior(X, y, prior="evidence").mean)


@pytest.mark.parametrize(
    ("table", "formula"),
    [
        ("robustbase/telef", "Calls ~ Year"),
        ("vcd/Trucks", "Freq ~ ."),
        ("MASS/mammals", "brain ~ body + I(body**2)"),
    ],
)
def test_student_t_posteriors_converge_at_every_seed(table, formula):
    data = frame(*table.split("/")).drop(columns="rownames")
    found = [cr.posterior(formula, data, family="student_t", seed=seed) for seed in range(4)]
    means = np.array([one.mean for one in found])
    errors = np.max([one.diagnostics.mcse_mean for one in found], axis=0)
    assert np.all(np.ptp(means, axis=0) < 7 * errors)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("mean", [1e6, 1e12, 1e15])
def test_very_large_counts(rng, family, mean):
    x = rng.normal(size=3000)
    means = mean * np.exp(0.1 * x) * (1 if family == "poisson" else rng.gamma(20, 0.05, 3000))
    y = np.round(rng.normal(means, means**0.5))
    fit, post = cr.fit(x, y, family=family), cr.posterior(x, y, family=family, seed=0)
    assert post.diagnostics.sampler == "independence"
    assert_agrees(post, fit.params, fit.stderr)
    # So large a Poisson count is Normal, and a negative binomial one is Gamma.
    peer = stats.norm(fit.fitted, fit.fitted**0.5)
    if family != "poisson":
        peer = stats.gamma(1 / fit.dispersion, scale=fit.fitted * fit.dispersion)
    assert fit.log_likelihood == pytest.approx(peer.logpdf(y).sum(), abs=0.5)
