"""Effects, means, contrasts, tests and errors, against R and sums by hand."""

import re
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from monte_carlo import ERRORS
from numpy.testing import assert_allclose
from realdata import frame
from reference import cases
from reference_families import read_case
from scipy import special, stats
from statsmodels.genmod.families import Poisson

import credibly as cr
from credibly.questions import studentized_range

STEPS = 1e-4, -1e-4


def fitted(case, formula=None, **more):
    own, table, options = read_case(case)
    return cr.fit(formula or own, table, family=options["family"], link=options["link"], **more)


def column(rows, key):
    return [row[key] for row in rows]


@pytest.fixture
def table(rng):
    x, year, g = (
        rng.lognormal(size=600),
        rng.integers(1990, 2020, 600),
        rng.choice(list("abc"), 600),
    )
    linear = (
        0.5 * np.log(x)
        + (year - 2005) / 20
        + (g == "b")
        + rng.normal(0, 0.5, 20)[np.arange(600) % 20]
    )
    columns = {
        "amount": rng.gamma(3, np.exp(linear)),
        "rank": np.digitize(linear + rng.logistic(size=600), [0, 1]),
    }
    return pd.DataFrame({"x": x, "year": year, "g": g, "site": np.arange(600) % 20} | columns)


@cases("inference/margins_*.json")
@pytest.mark.parametrize(("cov", "key"), [(None, "error"), ("HC0", "error_hc0")])
def test_effects_are_those_of_r(case, cov, key):
    found, expected = fitted(case, cov=cov).effect(), case["results"]["effects"]
    assert list(found.table()["predictor"]) == column(expected, "term")
    assert_allclose(found.estimate, column(expected, "estimate"), rtol=1e-6)
    assert_allclose(found.stderr, column(expected, key), rtol=1e-5)


@cases("inference/means_*.json")
def test_means_and_pairs_are_those_of_r(case):
    fit, factor, results = fitted(case), case["model"]["factor"], case["results"]
    for scale, key in ("link", "means"), ("response", "means_response"):
        found, expected = fit.means(factor, scale=scale).table(), results.get(key, results["means"])
        for own, theirs in zip(
            ("estimate", "stderr", "lower", "upper"),
            ("estimate", "error", "lower", "upper"),
            strict=True,
        ):
            assert_allclose(found[own], column(expected, theirs), rtol=1e-6)
    pairs, expected = fit.means(factor, scale="link").pairs(), results["pairs"]
    assert_allclose(pairs.pvalues, column(expected, "p_tukey"), rtol=1e-4, atol=1e-9)
    assert_allclose(pairs.interval()[:, 0], column(expected, "tukey_lower"), atol=1e-4)
    if expected := results.get("pairs_by_wool"):
        pairs = fit.means(factor, by="wool").pairs()
        assert pairs.names == tuple(f"{row['contrast']}, {row['wool']}" for row in expected)
        assert_allclose(pairs.pvalues, column(expected, "p_tukey"), rtol=1e-4)


@cases("inference/tests_*.json")
def test_tests_are_those_of_r(case):
    fit, results = fitted(case), case["results"]
    for test, key in ("auto", "type2"), ("wald", "type2_wald"):
        found, expected = fit.anova(test), results.get(key, results["type2"])
        assert list(found["term"]) == column(expected, "term")
        assert list(found["df"]) == column(expected, "df")
        assert_allclose(found["pvalue"], column(expected, "p"), rtol=1e-5)
    nested, small = results["nested"], fitted(case, results["nested"]["formula"])
    tests = cr.compare({"full": fit, "small": small}).tests
    assert_allclose(
        tests["pvalue"], [nested.get("classical", nested["likelihood_ratio"])["p"]], 1e-6
    )
    wald = fit if "wald" in nested else fitted(case, cov="HC3")
    found = wald.test([f"{name} = 0" for name in fit.names if name not in small.names])
    assert_allclose(found.pvalue, (nested.get("wald") or nested["wald_hc3"])["p"], rtol=1e-6)


@cases("inference/cluster_*.json")
def test_two_way_errors_are_those_of_r(case):
    formula, table, options = read_case(case)
    cov = "HC1" if options["family"] == "gaussian" else "HC0"
    for rows in table, dd.from_pandas(table, npartitions=3):
        fit = cr.fit(formula, rows, family=options["family"], cov=cov, cluster=options["clusters"])
        assert_allclose(fit.stderr, case["errors"]["two_way"], rtol=1e-7)


@cases("inference/newey_west_*.json")
def test_newey_west_errors_are_those_of_r(case):
    fit = fitted(case, cov=cr.NeweyWest(case["model"]["lags"]))
    assert_allclose(fit.stderr, case["errors"]["newey_west_adjusted"], rtol=1e-7)


@pytest.mark.parametrize("lags", [0, 3, 700])
def test_newey_west_errors_of_a_long_series_with_gaps(rng, lags):
    X = np.column_stack([np.ones(40_000), np.arange(40_000) / 12 + 1900, rng.normal(size=40_000)])
    y = np.convolve(rng.normal(size=40_009), np.ones(10), "valid")
    y[rng.random(len(y)) < 0.05] = np.nan
    fit = cr.fit(X[:, 1:], y, cov=cr.NeweyWest(lags), missing="drop")
    kept = ~np.isnan(y)
    pulls = np.linalg.pinv(X * kept[:, None]).T * np.nan_to_num(y - X @ fit.params)[:, None]
    variances = np.sum(pulls**2, axis=0)
    for lag in range(1, lags + 1):
        variances += 2 * (1 - lag / (lags + 1)) * np.einsum("ij,ij->j", pulls[lag:], pulls[:-lag])
    assert_allclose(fit.stderr**2, variances * kept.sum() / (kept.sum() - 3), rtol=1e-8)


def test_newey_west_has_no_error_for_an_indicator_of_one_time(rng):
    X = np.column_stack([rng.normal(size=200), np.arange(200) == 77])
    errors = cr.fit(X, rng.normal(size=200), cov=cr.NeweyWest(4)).stderr
    assert np.isnan(errors).tolist() == [False, False, True]


def test_two_way_errors_beside_absorbed_effects_are_those_beside_dummies(table):
    table["wave"] = np.arange(600) // 40
    options = {"cluster": ["site", "wave"], "cov": "HC0"}
    found = cr.fit("amount ~ x", table, absorb="g", **options)
    assert_allclose(found.stderr, cr.fit("amount ~ x + g", table, **options).stderr[1], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("amount ~ log(x) * g + year + I(year**2) + x:year", {}),
        ("amount ~ bs(sqrt(x), 5, lower_bound=0, upper_bound=9) + g", {"family": "gamma"}),
        ("amount ~ poly(scale(x), 2) + g", {"family": "lognormal", "vary": {"sigma": "~ log(x)"}}),
        ("rank ~ log(x) * g", {"family": "categorical"}),
        ("rank ~ log(x) + g + (1 | site)", {"family": "ordinal"}),
        ("amount ~ x + g + (log(x) | site)", {}),
    ],
)
@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_effects_are_those_of_the_predictions(formula, options, verb, table):
    result = verb(formula, table, **options, **{"seed": 0} if verb is cr.posterior else {})
    step = 1e-5 * table.x
    rises = result.predict(table.assign(x=table.x + step)) - result.predict(
        table.assign(x=table.x - step)
    )
    slopes = (rises.T / (2 * step.to_numpy())).T
    noise = (
        0.05 * result.effect("x").stderr.max() if getattr(result, "method", "") == "exact" else 1e-8
    )
    assert_allclose(result.effect("x").estimate, slopes.mean(axis=0), rtol=1e-5, atol=noise)
    expected = np.ravel([slopes[table.g == level].mean(axis=0) for level in "abc"])
    assert_allclose(result.effect("x", by="g").estimate, expected, rtol=1e-5, atol=3 * noise)
    a, b = (result.predict(table.assign(g=level, x=2)).mean(axis=0) for level in "ab")
    assert_allclose(
        result.effect("g", between=("a", "b"), at={"x": 2}).estimate, b - a, atol=5 * noise
    )


@pytest.mark.parametrize("basis", [cr.Polynomial(4), cr.Spline(4), cr.GaussianBasis(5)])
def test_slopes_through_a_basis_inside_and_beyond_the_data(basis, table):
    fit, x = cr.fit(table[["year"]], table.amount, basis=basis), np.array([1985, 1999.3, 2024])
    above, below = (fit.predict({"year": x + step}) for step in (1e-4, -1e-4))
    assert_allclose(fit.effect(at={"year": x}).estimate, (above - below) / 2e-4, rtol=1e-6)


def test_a_posteriors_effects_are_those_of_its_draws(table):
    post = cr.posterior("I(rank > 0) ~ x + I(x**2)", table, family="binomial", seed=0)
    a, b, c = post.draws.reshape(-1, 3).T[..., None]
    x = table.x.to_numpy()
    shares = special.expit(a + b * x + c * x**2)
    assert_allclose(
        post.effect().draws[:, 0], np.mean(shares * (1 - shares) * (b + 2 * c * x), 1), atol=1e-12
    )
    assert_allclose(post.contrast("-x / (2 * I(x ** 2))").draws, -b / (2 * c))
    assert_allclose(post.fitted, shares.mean(axis=0))
    left = np.var((table["rank"] > 0).to_numpy() - shares, axis=1)
    assert_allclose(post.r_squared, np.mean(shares.var(axis=1) / (shares.var(axis=1) + left)))


def test_a_fits_intervals_cover(rng):
    x, covered = rng.normal(size=300), []
    mean = np.exp(0.5 * x + 0.1 * x**2)
    for _ in range(400):
        fit = cr.fit("y ~ x + I(x**2)", {"x": x, "y": rng.poisson(mean)}, family="poisson")
        ((low, high),) = fit.effect().interval(0.9)
        covered.append(low < np.mean(mean * (0.5 + 0.2 * x)) < high)
    assert abs(np.mean(covered) - 0.9) < ERRORS * 0.015


def test_the_effect_of_a_plain_term_is_its_coefficient(table):
    for fit in (
        cr.fit("amount ~ year + g", table, cluster="site"),
        cr.fit("amount ~ year + g + (1 | site)", table),
        cr.fit("amount ~ year + g", table, loss=cr.Quantile(0.3)),
    ):
        assert_allclose(fit.effect().interval(), fit.interval()[1:], rtol=1e-5)
        assert_allclose(fit.contrast(list(fit.names)).pvalues, fit.pvalues, rtol=1e-5)
        assert_allclose(fit.marginal("year").interval(), fit.interval()[1])


def test_an_empty_cell_is_marked(table):
    table = table.assign(h=table.site % 2 == 0).query("not (h and g == 'c')")
    with pytest.warns(cr.CrediblyWarning):
        fit = cr.fit("amount ~ g * h", table)
    assert np.isnan(fit.means("g").estimate).tolist() == [False, False, True]
    assert np.isnan(fit.effect("h", by="g").estimate).tolist() == [False, False, True]
    assert "dash" in fit.means("g").summary()


def test_nested_least_squares_compare_by_their_statistics_alone(table):
    formulas = "amount ~ 1", "amount ~ g", "amount ~ x + g"
    fits = {one: cr.fit(one, table).without_rows() for one in formulas}
    peers = [smf.ols(one, table).fit() for one in formulas]
    expected = [larger.compare_f_test(smaller)[0] for smaller, larger in pairwise(peers)]
    assert_allclose(cr.compare(fits).tests["statistic"], expected)
    mirrored = cr.fit("other ~ 1", table.assign(other=table["amount"].to_numpy()[::-1]))
    with pytest.raises(cr.InputError, match="responses differ"):
        cr.compare({"a": mirrored, "b": cr.fit(formulas[2], table)})
    # The same names and margins do not make the same columns.
    shuffled = cr.fit("amount ~ x", table.assign(x=table["x"].to_numpy()[::-1]))
    assert not len(cr.compare({"a": shuffled, "b": cr.fit(formulas[2], table)}).tests["test"])


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_a_fit_simulates_from_its_estimate(table, family):
    fit = cr.fit("amount ~ x", table, family=family)
    simulated = fit.simulate(draws=4000, seed=0)
    errors = (simulated.mean(axis=0) - fit.fitted) / simulated.std(axis=0) * 4000**0.5
    assert np.abs(errors).max() < 4.5
    for other in {"loss": "absolute"}, {"absorb": "g"}:
        with pytest.raises(cr.UndefinedError):
            cr.fit("amount ~ x", table, **other).simulate()


def test_compare_refuses_what_has_no_common_likelihood(table):
    mixed = {k: cr.fit(f"amount ~ {k} + (1 | site)", table) for k in ("x", "x + g")}
    with pytest.raises(cr.InputError, match='method="ml"'):
        cr.compare(mixed)
    with pytest.raises(cr.InputError, match="numbers of rows"):
        cr.compare({k: cr.fit("amount ~ x", table[k:]) for k in (0, 1)})
    apart = cr.compare({k: cr.fit(f"amount ~ {k}", table) for k in ("log(x)", "x + g")})
    assert not apart.tests.n_rows
    assert np.isnan(apart.coefficients["log(x)"]).tolist() == [False, False, True, True, True]


def test_overdispersion_is_noted_and_the_null_deviance_is_statsmodels():
    quine = frame("MASS", "quine")
    fit, peer = (
        cr.fit("Days ~ Age", quine, family="poisson"),
        smf.poisson("Days ~ Age", quine).fit(disp=0),
    )
    assert "Overdispersed" in fit.summary()
    assert "Overdispersed" not in cr.fit("Days ~ Age", quine, family="poisson", cov="HC1").summary()
    assert_allclose(fit.null_deviance - fit.deviance, peer.llr, rtol=1e-6)
    assert f"null deviance {fit.null_deviance:.2f}" in fit.summary()
    assert_allclose(fit.table(ratios=True)["ratio_upper"], np.exp(peer.conf_int()[1]), rtol=1e-5)
    assert "rate ratio" in fit.summary(ratios=True)
    line = cr.fit("Days ~ Age", quine)
    assert_allclose(line.null_deviance, np.sum((quine.Days - quine.Days.mean()) ** 2))


def test_rows_join_back_to_their_frame(table):
    table.loc[[3, 8], "x"] = np.nan
    found = cr.fit("amount ~ x", table, missing="drop").by_row()
    assert_allclose(found["fitted"] + found["residual"], table.amount.where(table.x.notna()))


def test_names_stay_text(table):
    name = "=<b>$x$"
    fit = cr.fit(table[["x", "g"]].rename(columns={"g": name}), table.amount)
    for shown in fit, fit.table(), fit.effect(), fit.means(name).pairs(), fit.anova():
        assert "<b>" not in shown._repr_html_()
        assert "=&lt;b&gt;$x$" in shown._repr_html_()
    assert fit.test(f"{name}[T.b] = {name}[T.c]").df == 1


@pytest.mark.parametrize("spelling", ["I(wt**2)", "I(wt ^ 2)", "I( (wt) ** 2 )", "`I(wt ** 2)`"])
def test_a_term_is_its_coefficient_however_it_is_spelt(spelling):
    fit = cr.fit("mpg ~ wt + I(wt**2) + np.log(hp)", frame("datasets", "mtcars"))
    assert_allclose(fit.contrast([spelling, "np.log(hp)"]).estimate, fit.params[2:])
    assert_allclose(fit.test(f"{spelling} = 0").pvalue, fit.pvalues[2])
    with pytest.raises(cr.InputError, match="as a list"):
        fit.test(f"wt = 0, {spelling} = 0")


@pytest.mark.parametrize("errors", [{"cov": "HC1"}, {"cluster": ["carb", "gear"]}])
def test_what_rests_on_one_row_has_no_robust_error(errors):
    fit = cr.fit("mpg ~ wt + C(carb)", frame("datasets", "mtcars"), **errors)
    assert np.isnan(fit.stderr[-2:]).all()
    assert_allclose(fit.effect().stderr, fit.stderr[1:], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"absorb": "Month"}])
def test_rows_join_back_to_a_filtered_frame(options):
    air = frame("datasets", "airquality").query("Month > 5").sort_values("Temp")
    both = air.join(cr.fit("Ozone ~ Wind", air, missing="drop", **options).by_row().to_pandas())
    assert_allclose(both.fitted + both.residual, air.Ozone)


@pytest.mark.parametrize("group", ["1", "1 + lbase"])
def test_a_fit_averages_over_unseen_levels(group):
    table = frame("MASS", "epil").assign(lbase=lambda one: one.lbase + one.period / 4)
    fit = cr.fit(f"y ~ lbase + ({group} | subject)", table, family="poisson")
    above, below = (fit.predict(table.assign(lbase=table.lbase + k), groups=False) for k in STEPS)
    expected = np.mean(above - below) / np.ptp(STEPS)
    assert_allclose(fit.effect(groups=False).estimate, expected, rtol=1e-6)
    assert_allclose(fit.effect(data=table.assign(subject=0)).estimate, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("offset", "options"),
    [
        ("", {"family": "poisson", "exposure": "Holders"}),
        ("+ offset(log(Holders))", {"family": "poisson"}),
        ("+ offset(sqrt(Holders))", {"vary": {"sigma": "~ Age"}}),
    ],
)
def test_an_effect_moves_the_exposure_too(offset, options):
    table = frame("MASS", "Insurance")
    fit = cr.fit(f"Claims ~ log(Holders) + Age {offset}", table, **options)
    low, high = (fit.predict(table.assign(Holders=k)).mean() for k in (100, 200))
    assert_allclose(fit.effect("Holders", between=(100, 200)).estimate, high - low)
    above, below = (fit.predict(table.assign(Holders=table.Holders + k)) for k in STEPS)
    assert_allclose(fit.effect("Holders").estimate, np.mean(above - below) / np.ptp(STEPS), 1e-6)


def test_each_trial_counts_once():
    herds = frame("lme4", "cbpp")
    cows = herds.loc[herds.index.repeat(herds["size"])]
    cows = cows.assign(incidence=cows.groupby(level=0).cumcount() < cows.incidence)
    each = cr.fit("incidence ~ period + herd", cows, family="binomial").effect()
    fit = cr.fit("incidence ~ period + herd", herds, family="binomial", trials="size")
    assert_allclose(fit.effect().estimate, each.estimate, rtol=1e-6)
    assert_allclose(fit.effect(data=herds).stderr, each.stderr, rtol=1e-5)


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_overdispersion_shows_in_sparse_counts(verb, tmp_path, rng):
    table = frame("COUNT", "rwm5yr")[:3000]
    result = verb("hospvis ~ age + female", table, family="poisson")
    peer = smf.glm("hospvis ~ age + female", table, family=Poisson()).fit()
    assert peer.deviance < 1.5 * peer.df_resid
    noted = float(re.search(r"Pearson's statistic is (\S+)", result.summary())[1])
    assert noted == pytest.approx(peer.pearson_chi2 / peer.df_resid, abs=0.1)
    result.save(tmp_path / "counts")
    assert cr.load(tmp_path / "counts").summary() == result.summary()
    table = table.assign(hospvis=rng.poisson(peer.fittedvalues / 5))
    assert "Overdispersed" not in verb("hospvis ~ age + female", table, family="poisson").summary()


def test_a_term_that_the_model_cannot_do_without_blocks_no_other():
    options = {"family": "zero_inflated_negative_binomial", "vary": {"zero": "~ ment"}}
    fit = cr.fit("art ~ fem + mar + kid5 + ment", frame("pscl", "bioChemists"), **options)
    with pytest.warns(cr.CrediblyWarning, match='test="wald"'):
        assert np.isfinite(fit.anova()["pvalue"]).sum() >= 3
    assert np.isfinite(fit.anova(test="wald")["pvalue"]).all()


@pytest.mark.parametrize("count", [3, 20, 140])
@pytest.mark.parametrize("df", [1, 4.5, 60, 5000, np.inf])
def test_the_studentized_range_is_scipys(count, df):
    sizes, peer = np.array([0, 0.5, 2, 3.5, 4.5]), stats.studentized_range(count, df)
    found = studentized_range.tail(sizes, count, np.full(len(sizes), df))
    assert_allclose(found, peer.sf(sizes * 2**0.5), rtol=2e-5, atol=1e-9)
    (critical,) = studentized_range.critical(0.05, count, np.array([df]))
    assert peer.sf(critical * 2**0.5) == pytest.approx(0.05, rel=2e-5)


def test_means_of_numbers_and_of_several_factors():
    cars = frame("datasets", "mtcars")
    line = cr.fit("mpg ~ cyl", cars)
    assert_allclose(line.means("cyl", at={"cyl": [4, 8]}).estimate, line.predict({"cyl": [4, 8]}))
    fit = cr.fit("mpg ~ C(cyl) * C(am)", cars)
    assert_allclose(fit.means(["cyl", "am"]).estimate, cars.groupby(["cyl", "am"]).mpg.mean())
    with pytest.raises(cr.InputError, match="at cannot set 'cyl'"):
        line.effect("cyl", between=(4, 6), at={"cyl": 8})
    assert "steps in hp" in cr.fit("mpg ~ I(hp > 150)", cars).effect().summary()


def test_a_posterior_has_odds_ratios():
    post = cr.posterior("am ~ wt", frame("datasets", "mtcars"), family="binomial", seed=0)
    table, odds = post.table(ratios=True), np.exp(post.draws[..., 1])
    found = [table[name][1] for name in ("ratio_lower", "ratio", "ratio_upper")]
    assert_allclose(found, np.quantile(odds, [0.025, 0.5, 0.975]), rtol=0.01)


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "zero_inflated_negative_binomial"])
def test_a_family_at_its_limit_answers_as_the_simpler_one(family):
    cars = frame("datasets", "mtcars")
    fit, plain = (cr.fit("gear ~ wt", cars, family=one) for one in (family, "poisson"))
    assert fit.zero == 0
    assert np.isnan(fit.auxiliary_stderr["zero"])
    assert_allclose(fit.effect().stderr, plain.effect().stderr, rtol=1e-5)


@pytest.mark.parametrize("nitro", ["nitro", "C(nitro)", "I(nitro + 10)"])
def test_a_split_plot_has_its_textbook_degrees_of_freedom(nitro):
    fit = cr.fit(f"yield ~ Variety * {nitro} + (1 | Block / Variety)", frame("nlme", "Oats"))
    within = 45 if nitro[0] == "C" else 51
    assert_allclose(fit.anova()["df_residual"], [10, within, within], rtol=1e-3)


def test_a_posteriors_effect_in_the_population():
    post = cr.posterior("Reaction ~ Days + (Days | Subject)", frame("lme4", "sleepstudy"), seed=0)
    assert_allclose(post.effect(groups=False).draws[:, 0], post.draws[..., 1].ravel())
    table = frame("MASS", "epil")
    post = cr.posterior("y ~ lbase + (1 | subject)", table, family="poisson", seed=0)
    level, slope, sd = post.draws.reshape(-1, 3).T
    by_hand = slope * np.exp(level + sd**2 / 2 + np.outer(table.lbase, slope)).mean(axis=0)
    assert_allclose(post.effect(groups=False).draws[:, 0], by_hand)


def test_pairs_are_tested_on_the_links_scale():
    table = {"n": [40, 55, 3], "years": [40, 45, 9], "band": list("abc")}
    fit = cr.fit("n ~ band", table, family="poisson", exposure="years")
    pairs, linked = (fit.means("band", scale=one).pairs() for one in ("response", "link"))
    assert_allclose(pairs.estimate[1], 1 - 3 / 9)
    assert_allclose(pairs.pvalues, linked.pvalues, rtol=1e-5)
    assert (np.sign(pairs.interval()) == np.sign(linked.interval())).all()


def test_a_hazard_ratio_of_a_fit():
    lung = frame("survival", "cancer").assign(alive=lambda one: one.status == 1)
    options = {"family": "weibull", "censored": "alive"}
    fit = cr.fit("time ~ sex", lung, **options)
    found = fit.contrast("-shape * sex")
    expected = cr.posterior("time ~ sex", lung, seed=0, **options).contrast("-shape * sex")
    assert_allclose([found.estimate, found.stderr], [expected.estimate, expected.stderr], rtol=0.05)
    assert (np.isnan(fit.by_row()["residual"]) == lung.alive).all()


def test_rows_that_are_set_aside_still_compare():
    table = {"n": [4, 6, 1, 2, 0, 0], "g": list("aabbcc")}
    with pytest.warns(cr.CrediblyWarning):
        fits = {terms: cr.fit(f"n ~ {terms}", table, family="poisson") for terms in ("g", "1")}
    assert_allclose(cr.compare(fits).bic, [one.bic for one in fits.values()])
