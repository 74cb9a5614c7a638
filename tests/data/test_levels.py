"""Levels that are rare, separated, missing from a cell, or new."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from realdata import frame

import credibly as cr

quietly = pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")


@pytest.fixture
def table(rng):
    x, g = rng.normal(size=240), np.tile(list("abcd"), 60)
    columns = {"x": x, "g": g, "h": rng.choice(["p", "q"], 240), "y": x + rng.normal(size=240)}
    return pd.DataFrame(
        columns | {"won": 1 * (rng.logistic(size=240) < x), "n": rng.negative_binomial(2, 0.4, 240)}
    )


@pytest.mark.parametrize("spread", [lambda table: table, lambda table: dd.from_pandas(table, 3)])
@pytest.mark.parametrize(
    ("y", "family", "peer", "value"),
    [
        ("won", "binomial", smf.logit, 1),
        ("n", "poisson", smf.poisson, 0),
        ("n", "negative_binomial", smf.negativebinomial, 0),
    ],
)
def test_a_level_of_one_class_is_set_aside(table, spread, y, family, peer, value):
    table.loc[table["g"] == "c", y] = value
    with pytest.warns(cr.CrediblyWarning, match="Set aside: 60 rows of g = 'c'") as warned:
        fit = cr.fit(f"{y} ~ g + x", spread(table), family=family)
    expected = peer(f"{y} ~ g + x", table[table["g"] != "c"]).fit(method="newton", disp=0)
    assert len(warned) == 1
    assert fit.params[2] == (np.inf if value else -np.inf)
    assert np.isnan(fit.stderr[2])
    assert_allclose(np.delete(fit.params, 2), expected.params[:4], rtol=1e-6)
    assert_allclose(np.delete(fit.stderr, 2), expected.bse[:4], rtol=1e-5)
    assert fit.aic == pytest.approx(expected.aic + 2)
    assert_array_equal(fit.predict(table)[2::4], value)
    assert_allclose(fit.predict(table)[::4], expected.predict(table[::4]), rtol=1e-6)
    assert "Set aside" in fit.summary()


@quietly
def test_a_baseline_and_levels_that_separate_in_turn(table, tmp_path):
    table.loc[table["h"] == "q", "won"] = np.where(table.loc[table["h"] == "q", "g"] == "a", 0, 1)
    table.loc[table["g"] == "a", "won"] = 0
    formula = "won ~ C(g, 'a') + h + x"
    cr.fit(formula, table, family="binomial", cov="HC1").save(tmp_path / "fit", rows=True)
    fit, rest = cr.load(tmp_path / "fit"), table.query("g != 'a' and h == 'p'")
    expected = cr.fit("won ~ g + x", rest, family="binomial", cov="HC1")
    assert_array_equal(fit.params[:5], [-np.inf, *[np.inf] * 4])
    assert_allclose([fit.coef[-1], fit.stderr[-1]], [expected.coef[-1], expected.stderr[-1]])
    assert_allclose(fit.predict(rest), expected.predict(rest))
    assert_array_equal(np.delete(fit.residuals, rest.index), 0)
    assert_array_equal(fit.predictive(table[:1], noise=False).interval(), [[0, 1]])


@quietly
def test_a_first_level_that_is_set_aside_is_not_the_baseline(tmp_path):
    parks = frame("Ecdat", "Kakadu")
    rest = parks.query("answer != 'nn'")
    expected = smf.poisson("lower ~ income * answer", rest).fit(disp=0)
    cr.fit("lower ~ income * answer", parks, family="poisson").save(tmp_path / "fit", rows=True)
    fit, names = cr.load(tmp_path / "fit"), ["income", "answer[T.yy]", "income:answer[T.yy]"]
    places = [fit.names.index(name) for name in names]
    assert_allclose(fit.params[places], expected.params[names], rtol=1e-6)
    assert_allclose(fit.stderr[places], expected.bse[names], rtol=1e-5)
    assert fit.params[fit.names.index("answer[T.nn]")] == -np.inf
    assert_allclose(fit.predict(parks), expected.predict(rest).reindex(parks.index, fill_value=0))
    assert_allclose(fit.fitted, fit.predict(parks))
    # A baseline that the user chose stays, and has no slope to compare the others with.
    chosen = cr.fit("lower ~ income * C(answer, 'nn')", parks, family="poisson")
    assert np.isnan(chosen.coef[[0, 3]]).all()
    assert np.isnan(chosen.stderr).all()


def test_other_separation_still_raises(table):
    for formula in "I(g == 'a') ~ g", "I(x > 0 and g != 'a') ~ g + x":
        with pytest.raises(cr.SeparationError):
            cr.fit(formula, table, family="binomial")
    with pytest.raises(cr.SeparationError, match="'fte'") as raised:
        cr.fit("degree ~ fte + base + retirement", frame("openintro", "teacher"), family="binomial")
    assert raised.value.columns == ("fte",)


@pytest.mark.parametrize("cov", ["HC0", "HC2", "HC3"])
@pytest.mark.parametrize(("y", "family"), [("y", "gaussian"), ("n", "poisson")])
def test_a_level_of_one_row_has_no_robust_error(table, cov, y, family):
    table.loc[0, ["g", "n"]] = "z", 3
    fit = cr.fit(f"{y} ~ x + g", table, cov=cov, family=family)
    expected = cr.fit(f"{y} ~ x + g", table[1:], cov=cov, family=family)
    assert np.isnan(fit.stderr[-1])
    assert_allclose(fit.stderr[:-1], expected.stderr, rtol=1e-6)
    assert "rests on one row" in fit.summary()


@pytest.mark.parametrize("spread", [lambda table: table, lambda table: dd.from_pandas(table, 3)])
def test_no_error_exists_for_a_level_that_is_one_cluster(table, spread):
    fit = cr.fit("y ~ h", spread(table), cluster="h")
    assert np.isnan(fit.pvalues).all()
    assert fit.predictive({"h": "p"}, noise=False).quantile(0.9) > fit.predict({"h": "p"}) + 0.1
    table["site"] = np.arange(240) % 20
    fit = cr.fit("y ~ x + C(site)", spread(table), cluster="site")
    peer = smf.ols("y ~ x + C(site)", table).fit(
        cov_type="cluster", cov_kwds={"groups": table["site"]}
    )
    assert_array_equal(np.isfinite(fit.stderr), np.array(fit.names) == "x")
    assert fit.stderr[1] == pytest.approx(peer.bse["x"])
    # Few clusters leave the covariance singular too, but each of these levels is in several.
    assert np.isfinite(cr.fit("y ~ x * h + C(site > 9)", spread(table), cluster="g").stderr).all()


@quietly
@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
@pytest.mark.parametrize("baseline", ["a", "b"])
def test_a_cell_that_the_design_lacks_has_no_prediction(table, verb, baseline):
    table = table.query("g != 'b' or h != 'q'")
    result, new = verb(f"y ~ C(g, '{baseline}') * h", table), {"g": ["b", "c"], "h": "q"}
    for found in result.predict(new), result.predictive(new).mean:
        assert_allclose(
            found, [np.nan, table.query("g == 'c' and h == 'q'")["y"].mean()], atol=0.01
        )
    assert_array_equal(result.predictive(new).interval()[0], [-np.inf, np.inf])


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("late", ["b", "d"])
@pytest.mark.parametrize(
    "formula", ["y ~ x + g", "y ~ 0 + g * poly(x, 2) + h", "y ~ . - won - n", "won ~ x * C(g)"]
)
def test_an_update_adds_a_level(table, formula, late, declared, tmp_path):
    table["g"] = table["g"].astype("category") if declared else table["g"]
    options = {"family": "binomial" if "won ~" in formula else "gaussian", "seed": 0}
    first = table[:120][lambda rows: rows["g"] != late]
    cr.posterior(formula, first, **options).save(tmp_path / "first", rows=True)
    updated = cr.load(tmp_path / "first").update(table.drop(first.index))
    whole = cr.posterior(formula, table, **options)
    assert updated.names == whole.names
    expected = whole.predictive(table, noise=False)
    assert np.all(np.abs(updated.predict(table) - expected.mean) < 0.2 * expected.sd)
    assert updated.loo().elpd == pytest.approx(whole.loo().elpd, abs=0.5)


def test_a_new_level_takes_the_prior_of_its_term(table):
    prior = cr.Prior(coef={"g": cr.Normal(0, 0.1)})
    first = cr.posterior({"g": table["g"][:2], "x": [0.0, 1]}, [1, 2], prior=prior)
    assert first.update(table, table["y"]).prior.coef["g[T.d]"] == cr.Normal(0, 0.1)
    for label, text in ("A", "differ only by case"), ("n/a", "missing value"):
        with pytest.raises(cr.InputError, match=text):
            first.update({"g": [label], "x": [0.0]}, [1])


def test_one_class_of_two_that_are_declared():
    x, labels = np.arange(10.0), pd.Categorical(["no"] * 10, ["yes", "no"])
    post = cr.posterior(x, labels, family="binomial", seed=0)
    assert post.classes == ("no", "yes")
    assert_array_equal(post.draws, cr.posterior(x, np.zeros(10), family="binomial", seed=0).draws)


@pytest.mark.parametrize("formula", ["y ~ C(d)", "y ~ C(d) + I(d * x)"])
@pytest.mark.parametrize(("old", "new"), [(np.float32, np.float64), (np.float64, np.float32)])
def test_a_fraction_is_one_level_in_either_precision(table, formula, old, new):
    fit = cr.fit(formula, table.assign(d=np.tile([0.1, 0.2], 120).astype(old)))
    assert fit.names[1] == "C(d)[T.0.2]"
    assert fit.predict({"d": np.array([0.1], new), "x": 0}) == fit.intercept
