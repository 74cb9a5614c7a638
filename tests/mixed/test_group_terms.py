"""How formulas and arguments give groups, and what is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from grouped_data import Dense, assert_same, make_table, with_ones
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr

TABLE = make_table()
SLOPES = "y ~ x + (x | g)"


def ones(frame):
    return np.ones((len(frame), 1))


def dummies(frame):
    return (frame.f.to_numpy()[:, None] == np.array(list("abc"))).astype(float)


def scaled(frame):
    return (frame.z - TABLE.z.mean()) / TABLE.z.std()


@pytest.mark.parametrize(
    ("terms", "names", "parts"),
    [
        ("(1 | g)", {"g": ["intercept"]}, lambda t: [(t.g, ones(t))]),
        ("(x | g)", {"g": ["intercept", "x"]}, lambda t: [(t.g, with_ones(t.x))]),
        ("(0 + z | g)", {"g": ["z"]}, lambda t: [(t.g, t[["z"]].to_numpy())]),
        ("(z - 1 | g) + (1 | g)", {"g": ["intercept", "z"]}, lambda t: [(t.g, with_ones(t.z))]),
        (
            "(scale(z) + x:z || g)",
            {"g": ["intercept", "scale(z)", "x:z"]},
            lambda t: [(t.g, with_ones(scaled(t), t.x * t.z))],
        ),
        ("(0 + f | g)", {"g": ["f[a]", "f[b]", "f[c]"]}, lambda t: [(t.g, dummies(t))]),
        (
            "(I(z > 0) | h) + (1 | g)",
            {"h": ["intercept", "I(z > 0)[T.True]"], "g": ["intercept"]},
            lambda t: [(t.h, with_ones(t.z > 0)), (t.g, ones(t))],
        ),
        (
            "(1 | h/f) + (1 | h)",
            {"h": ["intercept"], "h:f": ["intercept"]},
            lambda t: [(t.h, ones(t)), (t.h + ":" + t.f, ones(t))],
        ),
        (
            "(1 | g:f:h)",
            {"g:f:h": ["intercept"]},
            lambda t: [(t.g.astype(str) + ":" + t.f + ":" + t.h, ones(t))],
        ),
    ],
)
def test_terms_make_the_model_that_they_say(terms, names, parts):
    fit = cr.fit(f"y ~ {terms} + x", TABLE, weights="w")
    assert {name: list(one.names) for name, one in fit.groups.items()} == names
    dense = Dense(fit, lambda t: [with_ones(t.x), *parts(t)], TABLE, TABLE.y, TABLE.w.to_numpy())
    assert_allclose(fit.params, dense.coef, rtol=1e-8)
    assert_allclose(fit.cov, dense.cov, rtol=1e-7)
    assert fit.log_likelihood == pytest.approx(dense.reml, abs=1e-7)
    effects = np.concatenate([one.effects.ravel() for one in fit.groups.values()])
    assert_allclose(effects, dense.effects, atol=1e-8)
    # What was learnt on the training rows is applied to new ones.
    new = TABLE[:7].assign(z=TABLE.z[:7] + 1)
    assert_allclose(fit.predict(new), dense.predicted(new)[0], atol=1e-8)


def test_effects_are_correlated_only_within_a_term():
    apart = cr.fit("y ~ x + (x | g) + (0 + z | g)", TABLE).groups["g"]
    assert_array_equal(apart.corr != 0, [[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    assert_same(cr.fit("y ~ x + (x || g)", TABLE), cr.fit("y ~ x + (1|g) + (0+x|g)", TABLE))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (1 + x | g) + x",
        "y~x+((x|g))",
        "y ~ . + (. | g)",
        "y ~ x + (`x` | C(g))",
        "y ~ x + (x|g) + (x|g)",
    ],
)
def test_other_spellings(formula):
    assert_same(cr.fit(formula, TABLE[["y", "x", "g"]]), cr.fit(SLOPES, TABLE))


def test_each_part_has_an_intercept_of_its_own():
    assert cr.fit("y ~ 0 + x + (1 | g)", TABLE).names == ("x",)
    assert cr.fit("y ~ (0 + x | g)", TABLE).names == ("intercept",)
    assert cr.fit("y ~ x + (1 | g)", TABLE, intercept=False).groups["g"].names == ("intercept",)
    assert not cr.fit("y ~ I((x > 0) | (z > 0))", TABLE).groups


def test_a_basis_applies_to_its_predictor_in_a_group_term_too():
    fit = cr.fit(SLOPES, TABLE, basis=cr.Polynomial(2))
    assert fit.groups["g"].names == fit.names
    spelt = cr.fit("y ~ poly(x, 2) + (poly(x, 2) | g)", TABLE)
    assert_allclose(fit.predict(TABLE), spelt.predict(TABLE), atol=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        lambda g: g / 4,
        lambda g: "s" + g.astype(str).str.zfill(2),
        lambda g: pd.Categorical(g, [-1, *range(0, 200, 5)]),
        lambda g: pd.Timestamp("2024-01-01") + pd.to_timedelta(g, "D"),
        lambda g: g * 2**55,
    ],
)
def test_a_grouping_column_is_levels_whatever_its_type(labels):
    table, expected = TABLE.assign(g=labels(TABLE.g)), cr.fit(SLOPES, TABLE)
    fit = cr.fit(SLOPES, table)
    assert_same(fit, expected)
    assert_allclose(fit.predict(table[::-3]), expected.predict(TABLE[::-3]))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda t: t.to_dict("list")])
def test_any_frame(convert):
    formula = "y ~ x + (x | g) + (1 | h)"
    fit, expected = cr.fit(formula, convert(TABLE)), cr.fit(formula, TABLE)
    assert_same(fit, expected)
    assert fit.groups["g"].levels[:3] == ("0", "5", "10")
    assert_allclose(expected.predict(convert(TABLE)), fit.predict(TABLE))


def test_combinations_that_would_have_one_text_stay_apart():
    table = TABLE.assign(a=np.where(TABLE.g < 40, "p:q", "p"), b=np.where(TABLE.z < 0, "q:r", "r"))
    assert len(set(cr.fit("y ~ (1 | a:b)", table).groups["a:b"].levels)) == 4


def test_spellings_are_checked_unless_the_column_is_marked():
    table = TABLE.assign(h=TABLE.h.replace("v", "U"))
    with pytest.raises(cr.InputError, match=r"differ only by case.*C\(\.\.\.\)"):
        cr.fit("y ~ (1 | h)", table)
    fit = cr.fit("y ~ (1 | C(h))", table)
    assert len(fit.groups["h"].levels) == 6
    assert_allclose(fit.predict(table), fit.fitted)


def test_groups_beside_arrays():
    X, y, g, h = (TABLE[name].to_numpy() for name in "xygh")
    one, both = cr.fit("y ~ x + (1 | g)", TABLE), cr.fit("y ~ x + (1 | g) + (1 | h)", TABLE)
    assert_same(fit := cr.fit(X, y, groups=g), one)
    assert_allclose(fit.predict(X, groups=g), one.fitted)
    assert_allclose(fit.predict(X, groups=False), one.intercept + one.coef[0] * X)
    assert_same(fit := cr.fit(X, y, groups=[g, h]), both)
    assert list(fit.groups) == ["group0", "group1"]
    assert_allclose(fit.predict(X, groups=[g, h]), both.fitted)
    assert_same(fit := cr.fit(TABLE[["g", "x", "h"]], y, groups=["g", "h"]), both)
    assert_allclose(fit.predict(TABLE), both.fitted)
    fit = cr.fit(X, y, groups=TABLE.h)
    assert list(fit.groups) == ["h"]
    assert_allclose(fit.predict(X[:2], groups=list(h[:2])), fit.fitted[:2])


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
class TestRows:
    def test_missing_values_in_any_column(self, response, family):
        table, formula = TABLE.astype({"g": float}), f"{response} ~ x + (z || g) + (1 | h)"
        table.loc[3, "g"] = table.loc[4, "z"] = table.loc[5, "h"] = table.loc[6, "x"] = np.nan
        table.loc[6, "h"] = "only here"
        fit = cr.fit(formula, table, family=family, missing="drop")
        assert_same(fit, expected := cr.fit(formula, table.dropna(), family=family))
        assert fit.n_dropped == 4
        assert_allclose(fit.residuals, expected.residuals, atol=1e-6)
        with pytest.raises(cr.InputError, match=r"grouping column 'g', row 3.*drop"):
            cr.fit(formula, table, family=family)

    def test_frequencies_repeat_rows(self, response, family):
        formula, table = f"{response} ~ x + (x | g)", TABLE.assign(k=TABLE.tries - 1)
        fit = cr.fit(formula, table, family=family, frequencies="k")
        expected = cr.fit(formula, table.loc[table.index.repeat(table.k)], family=family)
        assert_same(fit, expected, rtol=1e-5)
        assert (fit.bic, fit.icc) == pytest.approx((expected.bic, expected.icc), rel=1e-5)

    def test_rows_of_weight_zero_are_predicted(self, response, family):
        formula, held = f"{response} ~ x + (x | g)", (TABLE.g == 10) | (TABLE.z > 1)
        fit = cr.fit(formula, TABLE, family=family, weights=1.0 * ~held)
        assert_same(fit, cr.fit(formula, TABLE[~held], family=family), rtol=1e-5)
        assert_allclose(fit.fitted, fit.predict(TABLE))

    def test_an_offset(self, response, family):
        plain = cr.fit(f"{response} ~ x + (1 | g)", TABLE, family=family)
        fit = cr.fit(f"{response} ~ x + offset(x / 2) + (1 | g)", TABLE, family=family)
        assert_allclose(fit.params, plain.params - [0, 0.5], atol=1e-5)
        assert_allclose(fit.predict(TABLE), plain.fitted, atol=1e-4)
        assert_allclose(fit.residuals, plain.residuals, atol=1e-4)

    def test_aliased_columns(self, response, family):
        with pytest.warns(cr.CrediblyWarning, match="aliased") as caught:
            fit = cr.fit(f"{response} ~ x + I(2 * x) + z + (x | g)", TABLE, family=family)
        expected = cr.fit(f"{response} ~ x + z + (x | g)", TABLE, family=family)
        assert (len(caught), fit.aliased, fit.aic) == (1, (1,), pytest.approx(expected.aic))
        assert_allclose(fit.interval()[[0, 1, 3]], expected.interval(), atol=1e-5)
        assert np.isnan([fit.stderr[2], fit.pvalues[2], fit.df_satterthwaite[2]]).all()
        assert_allclose(fit.predictive(TABLE).sd, expected.predictive(TABLE).sd, rtol=1e-4)

    def test_by_segment(self, response, family):
        formula = f"{response} ~ x + (1 | g)"
        fits = cr.fit(formula, TABLE, family=family, by="f", method="ml")
        by_arrays = cr.fit(
            TABLE.x, TABLE[response], family=family, groups=TABLE.g, by=TABLE.f, method="ml"
        )
        predicted, unseen = fits.predict(TABLE), fits.predict(TABLE, groups=False)
        for label, rows in TABLE.groupby("f"):
            assert_same(fits[label], own := cr.fit(formula, rows, family=family, method="ml"))
            assert_same(by_arrays[label], own)
            assert_allclose(predicted[rows.index], own.fitted)
            assert_allclose(unseen[rows.index], own.predict(rows, groups=False))
        assert_allclose(by_arrays.predict(TABLE.x, by=TABLE.f, groups=TABLE.g), predicted)
        assert fits.table().n_rows == 6


def test_trials_are_so_many_single_ones():
    rows = TABLE.loc[TABLE.index.repeat(TABLE.tries)]
    rows = rows.assign(hits=rows.groupby(level=0).cumcount() < rows.hits)
    fit = cr.fit("hits ~ x + (1 | g)", TABLE, family="binomial", trials="tries")
    single = cr.fit("hits ~ x + (1 | g)", rows, family="binomial")
    assert_allclose(fit.interval(), single.interval(), atol=1e-5)
    assert_allclose(fit.groups["g"].effects, single.groups["g"].effects, atol=1e-5)


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_fixed_level_that_separates_is_set_aside(level):
    table = TABLE.assign(won=TABLE.won * (TABLE.f != level))
    table.loc[table.index[table.f == level][:4], "g"] = 999
    with pytest.warns(cr.CrediblyWarning, match="Set aside.*group effects instead"):
        fit = cr.fit("won ~ x + f + (1 | g)", table, family="binomial")
    rest = cr.fit("won ~ x + f + (1 | g)", table[table.f != level], family="binomial")
    finite = np.isfinite(fit.params)
    assert_allclose(fit.interval()[finite], rest.interval(), atol=1e-5)
    assert fit.params[~finite].tolist() == [-np.inf]
    assert_allclose(fit.fitted[table.f != level], rest.fitted, atol=1e-5)
    assert not fit.predict(table)[table.f == level].any()
    assert "Set aside" in fit.summary()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *(
            (f"y ~ {terms}", "A group term is added")
            for terms in (
                *("x * (1 | g)", "x - (1 | g)", "(1 | 1)", "(| g)", "(1 | g | h)", "(1 ||| g)"),
                *("(1 | (x | g))", "((1 | g) | h)", "(1 | I(x > 0))", "(0 | g)", "(offset(z) | g)"),
                "(1 | g) + (1 | g):x",
            )
        ),
        ("(1 | g) ~ x", "A group term is added"),
        ("y ~ x + (1 | g", "not a formula that can be read"),
        ("y ~ x + (1 | )", "A group term is added"),
        ("y ~ x + (y | g)", "both sides"),
        ("y ~ x + (1 | y)", "both sides"),
        ("y ~ x + (1 | gg)", "no column 'gg'"),
        ("y ~ (1 | g) + (x | g)", r"one effect in two terms.*\(0 \+ x \| g\)"),
        ("y ~ (C(row) | g)", "300 effects in each level, and the limit is 50"),
        ("y ~ (1 | g * h * f * x * z * w)", "63 groups, and the limit is 32"),
        ("y ~ x + (1 | one)", "'one' has only one level, '1'"),
        ("y ~ x + (1 | row)", "not identified.*'row' cannot be told from the noise"),
        ("y ~ x + (1 | g) + (1 | twin)", "not identified.*'g' and 'twin'.*each other"),
        ("y ~ x + (one | g)", "'g' has an effect whose column is constant"),
        ("y ~ C(g) + (1 | g)", "'g' has an effect that the coefficients already give"),
        ("twin ~ x + (1 | g)", "fit every row exactly"),
    ],
)
def test_formulas_that_are_refused(formula, message):
    with pytest.raises(cr.InputError, match=message):
        cr.fit(formula, TABLE.assign(one=1, row=TABLE.index, twin=-TABLE.g))


@pytest.mark.parametrize(
    "option",
    [
        {"prior": cr.Prior(coef=cr.Normal(0, 1))},
        {"prior": "evidence"},
        {"loss": "huber"},
        {"solver": cr.GradientDescent()},
        {"cov": "HC1"},
        {"cluster": "h"},
        {"absorb": "h"},
    ],
    ids=str,
)
@pytest.mark.parametrize("by", [None, "f"])
def test_options_that_do_not_go_with_groups(option, by):
    message = f"^{next(iter(option))} does not go with group effects"
    with pytest.raises(cr.InputError, match=message):
        cr.fit(SLOPES, TABLE, by=by, **option)
    with pytest.raises(cr.InputError, match=message):
        cr.fit(TABLE[["x", "h", "f"]], TABLE.y, groups=TABLE.g, by=by, **option)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.fit("y ~ x", TABLE, method="reml"), "method is for group effects"),
        (lambda: cr.fit(SLOPES, TABLE, method="REML"), "method must be one of"),
        (lambda: cr.fit("won ~ (1|g)", TABLE, family="binomial", method="reml"), "only for the G"),
        (lambda: cr.fit("y ~ x", TABLE, groups="g"), r"In a formula, write .*\(1 \| group\)"),
        (lambda: cr.fit(TABLE.x, TABLE.y, groups=TABLE.g[1:]), "equal length"),
        (lambda: cr.fit(TABLE.x, TABLE.y, groups=TABLE.g[::-1]), "indexes.*disagree"),
        (lambda: cr.fit(TABLE.x, TABLE.y, groups=True), "a label for each row"),
        (lambda: cr.fit(TABLE.x, TABLE.y, groups=[]), "must have labels"),
        (lambda: cr.fit(TABLE.x, TABLE.y).predict([1], groups=[1]), "has no group effects"),
        (lambda: cr.fit("y ~ C(k)", {"y": range(3000), "k": range(3000)}), r"\(1 \| column\)"),
        (lambda: cr.fit("amount ~ (1 | g)", TABLE, family="poisson"), r"not a count\.$"),
        (lambda: cr.fit("count ~ (1 | g)", TABLE, family="gamma"), "above zero"),
        (lambda: cr.fit("I(g > 30) ~ (1 | g)", TABLE, family="binomial"), "only successes or only"),
        (lambda: cr.fit("I(x > 0) ~ x + (1|g)", TABLE, family="binomial"), r"\. Leave the column"),
    ],
)
def test_calls_that_are_refused(call, message):
    with pytest.raises(cr.InputError, match=message):
        call()


@pytest.mark.parametrize("status", ["stalled", "inexact"])
def test_a_search_that_fails_says_what_would_work(monkeypatch, status):
    solve = cr._core.mixed_fit
    monkeypatch.setattr(cr._core, "mixed_fit", lambda *given: solve(*given) | {"status": status})
    with pytest.raises(cr.ConvergenceError, match=r"Use cr.posterior.*Simplify") as error:
        cr.fit("won ~ x + (1 | g)", TABLE, family="binomial")
    assert ('method="laplace"' in str(error.value)) == (status == "inexact")
    fit = cr.fit("won ~ x + (1 | g)", TABLE, family="binomial", check=False)
    assert not fit.converged
    assert "NOT CONVERGED" in fit.summary()
    assert_array_equal(fit.predict(TABLE), error.value.result.predict(TABLE))


@pytest.mark.parametrize("absorb", [None, "g"])
def test_three_sets_of_clusters_are_refused(absorb):
    with pytest.raises(cr.InputError, match="a list of two"):
        cr.fit("y ~ x", TABLE, cluster=["g", "h", "won"], absorb=absorb)
