"""What a multilevel posterior takes, and what can be done with it."""

import pickle
from dataclasses import replace

import arviz
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from grouped_data import make_table
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr

TABLE, SLOPES = make_table(), "y ~ x + (x | g) + (1 | h)"
QUICK = {"draws": 50, "chains": 2, "check": False, "seed": 0}
FLAT = cr.Prior(intercept=cr.Flat(), coef=cr.Flat())


@pytest.fixture(scope="module")
def post():
    return cr.posterior(SLOPES, TABLE, seed=0)


def assert_alike(found, expected):
    """Within the Monte Carlo errors of both."""
    errors = np.hypot(found.diagnostics.mcse_mean, expected.diagnostics.mcse_mean)
    assert np.all(np.abs(found.mean - expected.mean) < 4.5 * errors)
    for one, other in zip(found.groups.values(), expected.groups.values(), strict=True):
        assert one.levels == other.levels
        errors = other.effect_sds * np.sqrt(1 / one.ess + 1 / other.ess)
        assert np.all(np.abs(one.effects - other.effects) < 5 * errors)


def test_the_groups_agree_with_the_draws(post):
    assert post.names[2:] == (
        "sigma", "sd(intercept | g)", "sd(x | g)", "corr(intercept, x | g)", "sd(intercept | h)",
    )  # fmt: skip
    group = post.groups["g"]
    assert isinstance(group, cr.GroupEffects)
    assert (group.names, group.levels[:3]) == (("intercept", "x"), ("0", "5", "10"))
    assert group.draws.shape == (4, 1000, 15, 2)
    assert_allclose([*group.sd, group.corr[0, 1]], post.mean[3:6])
    assert_allclose(group.sd_interval(0.8), post.interval(0.8)[3:5], rtol=2e-3)
    assert_allclose(group.cov[0, 1], post.draws[..., 3:6].prod(axis=-1).mean())
    assert_allclose(group.effects, group.draws.mean(axis=(0, 1)), atol=0.02)
    assert_allclose(group.effect_sds, group.draws.std(axis=(0, 1)), rtol=0.05)
    low, high = np.moveaxis(group.interval(0.8), -1, 0)
    assert_allclose(((low < group.draws) & (group.draws < high)).mean(axis=(0, 1)), 0.8, atol=0.002)
    table = group.table(0.8)
    assert_array_equal(table["upper"], high.ravel())
    assert_array_equal(table["ess"], group.ess.ravel())
    assert not any(one.flags.writeable for one in (group.draws, group.effects, group.r_hat))
    assert post.marginal("corr(intercept, x | g)").support == (-1, 1)
    assert_array_equal(post.coef, post.mean[1:2])


def test_the_summary_says_what_ran(post):
    text, groups = post.summary(), post.groups.values()
    assert "integrated out" in text
    assert "g has 15 levels; h has 6 levels" in text
    assert f"R-hat is {max(one.r_hat.max() for one in groups):.3f}" in text
    assert f"least ESS is {min(one.ess.min() for one in groups):.0f}" in text
    assert "independent proposals" in multilevel(method="independence").summary()
    jointly = cr.posterior(SLOPES, TABLE, prior=cr.Prior(coef=cr.Laplace(0, 9)), seed=0)
    assert (jointly.method, "integrated out" in jointly.summary()) == ("nuts", False)
    assert_alike(jointly, post)


def test_a_failure_names_the_effect(post):
    diagnostics = replace(post.diagnostics, fault="unmixed")
    name, group = min(post.groups.items(), key=lambda pair: pair[1].ess.min())
    level, column = np.unravel_index(group.ess.argmin(), group.ess.shape)
    assert f"for '{group.names[column]} of {name} {group.levels[level]}'" in diagnostics.failure
    with pytest.raises(cr.ConvergenceError, match="more draws") as error:
        cr.posterior(SLOPES, TABLE, method="nuts", draws=20, seed=0)
    assert "NOT CONVERGED" in error.value.result.summary()
    with pytest.raises(cr.UndefinedError, match="failed their check"):
        error.value.result.loo(group="g")


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"family": "student_t"}),
        ("won", {"family": "binomial", "link": "probit"}),
        ("hits", {"family": "binomial", "trials": "tries"}),
        ("count", {"family": "negative_binomial", "offset": np.log(TABLE.w)}),
        ("amount", {"family": "gamma", "weights": "tries"}),
    ],
)
def test_every_family_is_near_its_fit(response, options):
    formula = f"{response} ~ x + f + (1 | g)"
    fit, post = cr.fit(formula, TABLE, **options), cr.posterior(formula, TABLE, **options, seed=0)
    assert_allclose(post.mean[:4] / fit.stderr, fit.params / fit.stderr, atol=0.4)
    group, side = post.groups["g"], {"offset": options["offset"]} if "offset" in options else {}
    assert np.all(np.abs(group.effects - fit.groups["g"].effects) < 0.5 * group.effect_sds)
    assert_allclose(post.predict(TABLE, **side), fit.predict(TABLE, **side), rtol=0.1, atol=0.06)
    assert 0.1 < post.predictive_check(draws=200, seed=0).pvalues[0] < 0.9


def test_every_way_in_gives_the_same_posterior():
    formula = "y ~ x + (1 | g)"
    expected = cr.posterior(formula, TABLE, seed=0)
    statistics = cr.SufficientStatistics.from_data(formula, TABLE[:100])
    statistics += cr.SufficientStatistics.from_data(TABLE[100:], like=statistics)
    gaps = pd.concat([TABLE, TABLE[:2].assign(g=[np.nan, 1000], y=[1, np.nan])], ignore_index=True)
    for found in (
        cr.posterior(TABLE.x.to_numpy(), TABLE.y, groups=TABLE.g.to_numpy(), seed=0),
        cr.posterior(statistics, seed=0),
        cr.posterior(formula, dd.from_pandas(TABLE, npartitions=3), seed=0),
        cr.posterior(formula, gaps, missing="drop", seed=0),
        cr.posterior(formula, TABLE[::-1], seed=1),
    ):
        assert_alike(found, expected)
    assert_array_equal(cr.posterior(formula, TABLE, seed=0, threads=1).draws, expected.draws)
    lazy = expected.predict(dd.from_pandas(TABLE, npartitions=2))
    assert_allclose(lazy.compute(), expected.predict(TABLE))


def test_segments_have_groups():
    each = cr.posterior(TABLE[["x"]], TABLE.y, groups=TABLE.g, by=TABLE.f, **QUICK)
    rows = TABLE[TABLE.f == "b"]
    alone = cr.posterior(rows[["x"]], rows.y, groups=rows.g, **QUICK)
    assert_array_equal(each["b"].draws, alone.draws)
    assert "sd(intercept | g)" in each.table()["parameter"]
    by_formula = cr.posterior("y ~ x + (1 | g)", TABLE, by="f", **QUICK)
    assert_allclose(by_formula.predict(rows), by_formula["b"].predict(rows))


def test_a_flat_column_that_depends_on_others_is_left_out():
    prior = cr.Prior(coef=cr.Flat())
    with pytest.warns(cr.CrediblyWarning, match="aliased"):
        post = cr.posterior("y ~ x + I(2 * x) + z + (1 | g)", TABLE, prior=prior, seed=0)
    expected = cr.posterior("y ~ x + z + (1 | g)", TABLE, prior=prior, seed=0)
    assert_allclose(np.delete(post.mean, 2), expected.mean, atol=0.03)
    assert_allclose(post.predict(TABLE), expected.predict(TABLE), atol=0.03)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_an_update_brings_new_levels(response, family):
    formula, is_first = f"{response} ~ x + f + (x | g)", (TABLE.g % 15 > 0) & (TABLE.f != "c")
    first = cr.posterior(formula, TABLE[is_first], family=family, seed=0)
    later = first.update(TABLE[~is_first])
    assert (len(first.groups["g"].levels), later.n_rows) == (10, 300)
    assert later.prior.group_sd == first.prior.group_sd
    ordered = pd.concat([TABLE[is_first], TABLE[~is_first]])
    whole = cr.posterior(formula, ordered, family=family, prior=later.prior, seed=1)
    assert_alike(later, whole)
    assert_allclose(later.loo().pointwise, whole.loo().pointwise, atol=0.25)


def test_an_update_replaces_a_default_that_no_longer_serves():
    first = cr.posterior("y ~ x + (x | g)", TABLE[:100], **QUICK)
    later = first.update(TABLE[100:].assign(x=TABLE.x + 30))
    assert later.prior.group_basis["g"][0][1] == pytest.approx(-20, abs=0.3)
    arrays = cr.posterior(TABLE.x[:50], TABLE.y[:50], groups=TABLE.h[:50], **QUICK)
    assert arrays.update([1.0], [2.0], groups=["new"]).groups["h"].levels[0] == "new"


def test_unseen_levels_do_not_depend_on_the_other_rows(post):
    new = TABLE[:4].assign(g=[0, 998, 999, 5])
    ends = post.predictive(new).interval()
    assert_allclose(post.predictive(new[2:3]).interval(), ends[2:3], rtol=1e-6)
    unseen = post.predictive(new.assign(g=999, h="new")).interval()
    assert_allclose(post.predictive(new[["x"]], groups=False).interval(), unseen, rtol=1e-6)
    assert_allclose(post.predict(new, groups=False), post.intercept + post.coef * new.x)


def test_fresh_effects_are_shared_within_a_level(post):
    means = pd.DataFrame(post.simulate(draws=2000, groups=False, seed=0).T).groupby(TABLE.h).mean()
    contrast = means.iloc[0] - means.iloc[1]
    assert contrast.var() == pytest.approx(2 * post.groups["h"].cov[0, 0], rel=0.25)
    known = pd.DataFrame(post.simulate(draws=500, seed=0).T).groupby(TABLE.h).mean()
    assert_allclose(known.mean(axis=1), TABLE.groupby("h").y.mean(), atol=0.12)
    spreads = [
        post.predictive_check(groups=one, seed=0).replicated[:, 0].std() for one in (True, False)
    ]
    assert spreads[1] > 4 * spreads[0]


def test_a_mean_that_a_few_draws_would_make_is_withheld():
    table = {"y": [0, 1, 0, 9, 12, 8, 160, 170, 150], "g": list("aaabbbccc")}
    post = cr.posterior("y ~ (1 | g)", table, family="poisson", seed=0)
    with pytest.warns(cr.CrediblyWarning, match="no mean for 1 row"):
        assert_allclose(post.predict({"g": ["c", "d"]}), [160, np.nan], rtol=0.01)
    assert 1 < post.predictive({"g": ["d"]}).quantile(0.5)[0] < 100


def test_models_with_and_without_groups_compare(post):
    others = {"pooled": "y ~ x", "intercepts": "y ~ x + (1 | g) + (1 | h)"}
    models = {name: cr.posterior(formula, TABLE, seed=0) for name, formula in others.items()}
    comparison = cr.compare(models | {"slopes": post})
    assert comparison.names == ("slopes", "intercepts", "pooled")
    assert np.all(np.diff(comparison.log_evidence) < 0)
    by_level = cr.compare({"intercepts": models["intercepts"], "slopes": post}, group="g")
    assert "15 levels of g" in by_level.summary()
    assert by_level.elpd[by_level.names.index("slopes")] == post.loo(group="g").elpd
    shuffled = cr.posterior(SLOPES, TABLE.assign(g=np.roll(TABLE.g, 1)), seed=0)
    with pytest.raises(cr.InputError, match="different levels"):
        cr.compare({"shuffled": shuffled, "slopes": post}, group="g")


def test_arviz_has_the_levels_as_coordinates(post):
    data = post.to_arviz()
    effects = data.posterior["g_effects"].sel(g_level="10", g_effect="x")
    assert_array_equal(effects, post.groups["g"].draws[:, :, 2, 1])
    assert_array_equal(data.posterior["sd(x | g)"], post.draws[..., 4])
    logs = data.log_likelihood["y"].to_numpy()
    assert_allclose(np.log(np.exp(logs).mean(axis=(0, 1))), post.loo().in_sample, atol=1e-6)
    assert float(arviz.rhat(effects.to_numpy())) < 1.01


def test_effects_beyond_the_limit_are_thinned(post, monkeypatch, tmp_path):
    solve = cr._core.mixed_posterior

    def thinned(*given):
        found = solve(*given)
        return found | {"stride": 3, "effects": [one[:, ::3].copy() for one in found["effects"]]}

    monkeypatch.setattr(cr._core, "mixed_posterior", thinned)
    cr.posterior(SLOPES, TABLE, seed=0).save(tmp_path / "thin", rows=True)
    found = cr.load(tmp_path / "thin")
    assert "one draw in 3" in found.summary()
    assert_array_equal(found.predict(TABLE), post.predict(TABLE))
    assert_allclose(found.predictive(TABLE, False).sd, post.predictive(TABLE, False).sd, rtol=0.12)
    assert found.loo().elpd == pytest.approx(post.loo().elpd, abs=1.5)
    logs = post.to_arviz().log_likelihood["y"][:, ::3]
    assert_allclose(found.to_arviz().log_likelihood["y"], logs)


def test_a_posterior_saves_and_pickles(tmp_path):
    post = cr.posterior("count ~ x + (x | g)", TABLE, family="poisson", seed=0)
    post.save(tmp_path / "post", rows=True)
    for found in cr.load(tmp_path / "post"), pickle.loads(pickle.dumps(post)):
        assert (found.summary(), found.prior) == (post.summary(), post.prior)
        assert found.groups["g"].table() == post.groups["g"].table()
        assert_array_equal(found.simulate(draws=3, seed=0), post.simulate(draws=3, seed=0))
        assert found.log_evidence == pytest.approx(post.log_evidence, abs=1e-6)
    with pytest.raises(cr.InputError, match="effects do not match"):
        replace(post, stride=2)


@pytest.mark.parametrize("formula", [SLOPES, "won ~ x + z + (1 | g)"])
def test_the_plots_draw(formula):
    post = cr.posterior(
        formula, TABLE, family="binomial" if "won" in formula else "gaussian", **QUICK
    )
    names = "fit effect coefficients residuals qq predictive_check groups shrinkage forest trace"
    for name in names.split():
        assert np.ravel(getattr(post.plot, name)())[0].lines
    assert np.ravel(post.groups["g"].plot())[0].lines


@pytest.mark.parametrize("verb", [cr.fit, lambda *given: cr.posterior(*given, seed=0)])
def test_the_plot_of_shrinkage_has_each_levels_mean_and_effect(verb):
    result = verb("y ~ (1 | g)", TABLE)
    own, pooled = (line.get_ydata() for line in result.plot.shrinkage().lines[1:])
    levels = TABLE.groupby("g").y.agg(["size", "mean"]).assign(effect=result.groups["g"].effects)
    levels = levels.sort_values(["size", "mean"])
    assert_allclose(own, levels["mean"] - result.intercept)
    assert_allclose(pooled, levels.effect)


def multilevel(formula="y ~ x + (1 | g)", table=TABLE, **options):
    return cr.posterior(formula, table, **QUICK | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: multilevel(method="laplace"), 'method="laplace" does not go with group'),
        (lambda: multilevel(method="variational"), 'method="variational" does not go'),
        (lambda: multilevel(method="exact"), 'method="exact" does not go'),
        (lambda: multilevel(prior="evidence"), 'prior="evidence" does not go'),
        (lambda: multilevel(prior=cr.NormalInverseGamma(0, 1, 2, 1)), "NormalInverseGamma prior"),
        (lambda: multilevel(family="student_t", method="metropolis"), "needs the Gaussian family"),
        (lambda: multilevel(table=dd.from_pandas(TABLE, 2), family="student_t"), "rows in memory"),
        (lambda: multilevel(family="student_t").update(dd.from_pandas(TABLE, 2)), "rows in memory"),
        (lambda: multilevel(table=TABLE.assign(g=1)), "only one level"),
        (lambda: multilevel("y ~ (x + I(2 * x) | g)"), "combination of the others"),
        (lambda: multilevel("I(1.0 * g) ~ (1 | g)"), "fit every row exactly"),
        (
            lambda: multilevel("I(x > 0) ~ x + (1|g)", family="binomial", prior=FLAT),
            "eparation",
        ),
        (lambda: multilevel().map, "no useful joint mode"),
        (lambda: multilevel().plot.leverage(), "no plot of leverage"),
        (lambda: multilevel().loo(group="h"), "group must be one of 'g'"),
        (lambda: multilevel("y ~ x").loo(group="g"), "has no group effects"),
    ],
)
def test_calls_that_are_refused(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()


@pytest.mark.parametrize("formula", ["I(g > 30) ~ (1 | g)", "I(x > 0) ~ x + (1 | g)"])
def test_what_a_fit_refuses_has_the_posterior_that_it_advises(formula):
    with pytest.raises(cr.SeparationError, match=r"posterior\(\)"):
        cr.fit(formula, TABLE, family="binomial")
    post = cr.posterior(formula, TABLE, family="binomial", seed=0)
    assert np.isfinite(post.mean).all()
