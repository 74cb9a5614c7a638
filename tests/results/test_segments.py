"""`by=` against separate calls on each segment's own rows."""

import pickle
import signal
import time
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from scipy import sparse
from scipy.integrate import quad

import credibly as cr
from credibly.api.segments import Fitter
from credibly.formula.parser import Formula

pytestmark = pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")


def sample(sizes=(40, 25, 60, 33, 300), seed=0):
    random = np.random.default_rng(seed)
    g = random.permutation(np.arange(len(sizes)).repeat(sizes))
    n = len(g)
    x, z = random.normal(size=n) + g % 5, random.uniform(1, 2, n)
    linear = 0.4 * (x - g % 5) - 0.3 * z + 0.5
    columns = {
        "g": [f"s{k:03}" for k in g],
        "x": x,
        "z": z,
        "year": random.integers(1990, 2020, n),
        "kind": random.choice(["a", "b", "c"], n),
        "firm": random.integers(0, 8, n),
        "y": linear + random.standard_t(5, n),
        "won": (random.random(n) < 1 / (1 + np.exp(-linear))).astype(int),
        "count": random.negative_binomial(2, 2 / (2 + 3 * np.exp(linear))),
        "amount": random.gamma(3, np.exp(linear)),
        "hits": random.binomial(5, 0.4, n),
        "w": random.uniform(0.5, 2, n) * (random.random(n) > 0.05),
        "f": random.integers(0, 4, n),
    }
    return pd.DataFrame(columns).assign(
        answer=lambda d: np.where(d.won, "yes", "no"), tries=5, flag=lambda d: d.z > 1.5
    )


def awkward():
    """Ordinary segments, and then one fault in each of the others."""
    d = sample([30] * 24 + [1, 2, 3], seed=1)
    for k, kinds in zip(
        range(3, 14), ["ab"] * 3 + ["bc"] * 3 + ["b"] * 3 + ["ac", "c"], strict=True
    ):
        d.loc[d.g == f"s{k:03}", "kind"] = np.resize([*kinds], 30)
    d.loc[d.g == "s014", "z"] = 1.1
    d.loc[d.g == "s015", "z"] = 2 * d.x
    d.loc[d.g == "s016", "won"] = (d.x > d.x[d.g == "s016"].median()).astype(int)
    d.loc[d.g == "s017", ["won", "count", "y"]] = 0
    d.loc[(d.g == "s018") & (d.kind == "a"), ["won", "count"]] = 0
    d.loc[d.g == "s019", "y"] = 1 + 2 * d.x
    d.loc[d.g == "s020", "x"] += 1e9
    d.loc[d.g == "s021", "firm"] = 0
    d.loc[d.g == "s022", "y"] *= 1e-120
    d.loc[d.index[d.g == "s023"][0], "x"] = 1e6
    return d.assign(answer=np.where(d.won, "yes", "no"))


def separately(verb, formula, part, options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return verb(formula, part, **options), tuple(str(one.message) for one in caught)
        except cr.CrediblyError as error:
            return error, ()


def summaries(result, level):
    if isinstance(result, cr.Posterior):
        ends = dict(zip(("lower", "upper"), result.interval(level).T, strict=True))
        return {"mean": result.mean, "sd": result.sd, **ends}
    found = {"estimate": result.params, "stderr": np.full(len(result.names), np.nan)}
    with suppress(cr.UndefinedError):
        found |= zip(("lower", "upper"), result.interval(level).T, strict=True)
        found |= {"stderr": result.stderr, "pvalue": result.pvalues}
    return found


def check(verb, formula, data, level=0.95, **options):
    """Every result, failure, warning, row of the table and prediction."""
    results = verb(formula, data, by="g", **options)
    table, complete = results.table(level).to_pandas(), data.dropna()
    predictions = results.predict(complete)
    assert list(results) == list(table.g.unique()) == sorted({*data.g} - {*results.failures})
    for key, part in data.groupby("g"):
        alone, messages = separately(verb, formula, part, options)
        assert results.warnings.get(key, ()) == messages
        if isinstance(alone, Exception):
            assert repr(results.failures[key]) == repr(alone)
            assert np.isnan(predictions[complete.g == key]).all()
            continue
        rows, own = table[table.g == key], summaries(results[key], level)
        assert (tuple(rows.parameter), {*rows.n_rows}) == (alone.names, {alone.n_rows})
        assert results[key].summary() == alone.summary()
        errors = np.nan_to_num(own.get("sd", own.get("stderr")), posinf=0)
        for name, expected in summaries(alone, level).items():
            np.testing.assert_array_equal(own[name], expected)
            # A whole posterior interpolates sigma's quantiles, and has only seven digits of them.
            slack = np.where(rows.parameter == "sigma", 1e-6, 1e-8) * errors * (name != "pvalue")
            close = np.isclose(rows[name], expected, 1e-9, slack, equal_nan=True)
            assert close.all(), (key, name, rows[name], expected)
        expected = alone.predict(part.dropna())
        np.testing.assert_allclose(predictions[complete.g == key], expected, 1e-8, 1e-9)
    return results


@pytest.fixture
def calls(monkeypatch):
    """The segments that went through the ordinary call."""
    made, alone = [], Fitter.alone
    monkeypatch.setattr(Fitter, "alone", lambda self, k: made.append(k) or alone(self, k))
    return made


RIDGE = cr.Prior(coef=cr.Normal(0, 0.3))
FITS = [
    ("y ~ x + z", {}),
    ("y ~ 1", {}),
    ("y ~ 0 + x + z", {"level": 0.5}),
    ("y ~ year + I(year**2) + flag", {}),
    ("log(amount) ~ x * kind + offset(z)", {"level": 0.99}),
    ("y ~ x + poly(z, 2, raw=True)", {"weights": "w", "offset": "z"}),
    ("y ~ x + z", {"frequencies": "f", "cov": "HC3"}),
    ("y ~ x + z", {"cluster": "firm", "weights": "w"}),
    ("y ~ x + z", {"prior": RIDGE}),
    ("y ~ x + kind", {"prior": cr.Prior(coef={"kind": cr.Laplace(0, 0.1)}, sigma=1.0)}),
    ("y ~ x + z", {"prior": cr.Prior(sigma=2.0)}),
    ("y ~ x + z", {"family": "student_t", "cov": "HC1"}),
    ("answer ~ x + z", {"family": "binomial"}),
    ("won ~ 0 + x", {"family": "binomial", "link": "probit", "cluster": "firm"}),
    ("hits ~ x", {"family": "binomial", "trials": "tries", "frequencies": "f"}),
    ("count ~ x + kind", {"family": "poisson", "offset": "z", "cov": "HC0", "weights": "w"}),
    ("count ~ x", {"family": "negative_binomial"}),
    ("amount ~ x + z", {"family": "gamma", "cov": "HC2"}),
]
POSTERIORS = [
    ("y ~ x + z", {}),
    ("y ~ 1", {"level": 0.5}),
    ("y ~ 0 + x + year", {"level": 0.9999}),
    ("y ~ x * kind + year", {"weights": "w", "offset": "z"}),
    ("y ~ x + z", {"frequencies": "f", "prior": cr.Prior(coef={"z": cr.Flat()})}),
    ("y ~ x + z", {"prior": cr.Prior(intercept=cr.Cauchy(0, 1), sigma=cr.HalfCauchy(1))}),
    ("y ~ x", {"prior": cr.Prior(intercept=cr.Normal(9, 0.5), intercept_at={"x": 3})}),
    ("y ~ x", {"prior": cr.Prior(intercept=cr.Flat(), sigma=cr.InverseGamma(2, 3))}),
    ("y ~ x", {"prior": cr.Prior(sigma=cr.Uniform(0.5, 1.3))}),
    ("y ~ x + z", {"prior": cr.Prior(coef=cr.Normal(0, 1), sigma=2.0)}),
    ("y ~ x + z", {"prior": cr.NormalInverseGamma(0, 0.1, 2, 1)}),
    ("y ~ 0 + x + z", {"prior": cr.NormalInverseGamma([0, 1], [[2, 1], [1, 3]], 2, 1)}),
]
REGULAR = [(cr.fit, *one) for one in FITS] + [(cr.posterior, *one) for one in POSTERIORS]


@pytest.mark.parametrize(("verb", "formula", "options"), REGULAR)
def test_regular_segments_are_answered_together(verb, formula, options, calls):
    results = verb(formula, sample(), by="g", **{k: v for k, v in options.items() if k != "level"})
    results.table(0.9), results.predict(sample())
    assert (len(results), calls) == (5, [0])
    check(verb, formula, sample(), **options)


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    [
        (cr.fit, "y ~ center(x) + kind", {}),
        (cr.fit, "scale(y) ~ x", {}),
        (cr.fit, "y ~ poly(x, 2) + bs(z, df=4)", {}),
        (cr.fit, "y ~ x", {"basis": cr.Spline(3)}),
        (cr.fit, "y ~ x + z", {"absorb": "firm"}),
        (cr.fit, "count ~ x", {"absorb": ["flag", "kind"], "family": "poisson", "cluster": "firm"}),
        (cr.fit, "y ~ x", {"loss": "huber"}),
        (cr.fit, "y ~ x", {"loss": "absolute"}),
        (cr.fit, "y ~ x + z", {"prior": "evidence"}),
        (cr.fit, "y ~ x", {"solver": cr.GradientDescent(batch_size=16, seed=1)}),
        (cr.posterior, "y ~ x", {"prior": "evidence"}),
        (cr.posterior, "y ~ x", {"prior": cr.Prior(sigma=cr.Normal(1, 1))}),
        (cr.posterior, "y ~ x", {"prior": cr.Prior(coef=cr.Laplace(0, 1)), "seed": 1}),
        (cr.posterior, "y ~ x", {"method": "variational", "seed": 1}),
        (cr.posterior, "won ~ x", {"family": "binomial", "seed": 1}),
        (cr.posterior, "count ~ x", {"family": "poisson", "seed": 1, "threads": 1}),
    ],
)
def test_other_models_learn_from_their_own_rows(verb, formula, options):
    assert len(check(verb, formula, sample(), **options)) == 5


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    [
        (cr.fit, "y ~ x + z", {}),
        (cr.fit, "y ~ x + z + kind", {}),
        (cr.fit, "y ~ 0 + x:kind", {"cov": "HC1"}),
        (cr.fit, "y ~ x + C(firm)", {}),
        (cr.fit, "y ~ x + I(kind == 'a')", {"cluster": "firm"}),
        (cr.fit, "answer ~ x + kind", {"family": "binomial"}),
        (
            cr.fit,
            "answer ~ x",
            {"family": "binomial", "prior": cr.Prior(intercept=cr.Normal(0, 1))},
        ),
        (cr.fit, "count ~ z + kind", {"family": "poisson"}),
        (cr.posterior, "y ~ x + z + kind", {}),
        (cr.posterior, "y ~ x + kind", {"prior": cr.Prior(coef={"kind[T.c]": cr.Normal(0, 1)})}),
    ],
)
def test_awkward_segments_equal_their_own_calls(verb, formula, options):
    assert check(verb, formula, awkward(), **options).failures


def test_whole_weights_beside_robust_errors_fail_only_their_segment():
    data = sample()
    data.loc[data.g == "s002", "w"] = 2.0
    results = check(cr.fit, "count ~ x", data, family="poisson", weights="w", cov="HC1")
    assert list(results.failures) == ["s002"]


@pytest.mark.parametrize("loc", [3, 10, 30, 100])
def test_a_prior_in_conflict_with_the_data_keeps_its_second_mode(loc):
    for prior in (
        cr.Prior(coef=cr.Normal(loc, loc / 12), sigma=cr.HalfCauchy(1)),
        cr.Prior(sigma=cr.Gamma(400, 400 / loc)),
    ):
        check(cr.posterior, "y ~ x", sample((5, 8, 12, 20, 40, 120)), prior=prior)


def test_sigmas_interval_matches_direct_integration():
    results = cr.posterior("y ~ x", sample((6, 30, 400)), by="g")
    table = results.table().to_pandas().query("parameter == 'sigma'")
    for key, lower, upper in zip(table.g, table.lower, table.upper, strict=True):
        logpdf = results[key].marginal("sigma").logpdf
        tails = [
            quad(lambda s, f=logpdf: np.exp(f(s)), *ends, epsabs=1e-13)[0]
            for ends in [(0, lower), (lower, upper)]
        ]
        np.testing.assert_allclose(tails, [0.025, 0.95], atol=1e-10)


def test_least_squares_match_statsmodels():
    data = sample()
    table = cr.fit("y ~ x + year", data, by="g").table().to_pandas()
    for key, part in data.groupby("g"):
        peer, rows = smf.ols("y ~ x + year", part).fit(), table[table.g == key]
        expected = np.column_stack([peer.params, peer.bse, peer.conf_int(), peer.pvalues])
        np.testing.assert_allclose(rows.loc[:, "estimate":"pvalue"], expected, 1e-7)


def test_segments_that_lack_the_same_levels_are_answered_together(calls):
    data = sample([40] * 30)
    data["kind"] = data.kind.mask(data.kind == data.g.str[-1].map({"1": "a", "2": "b"}), "c")
    results = cr.fit("y ~ x + kind", data, by="g")
    assert sorted(calls) == [0, 1, 2]
    assert results["s011"].names == ("intercept", "x", "kind[T.c]")


@pytest.mark.parametrize(
    ("column", "value"), [("x", np.nan), ("z", -1.0), ("x", np.inf), ("w", -1.0), ("count", -1)]
)
def test_one_bad_row_fails_one_segment_with_one_warning(column, value, calls):
    data = sample([12] * 200)
    data.loc[data.index[data.g == "s077"][3], column] = value
    data["w"] = data.w.replace(0, 1)
    with pytest.warns(cr.CrediblyWarning, match="1 of 200 segments failed.*'s077'.*ow 3") as caught:
        results = cr.fit("count ~ x + log(z)", data, family="poisson", weights="w", by="g")
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert (list(results.failures), len(results)) == (["s077"], 199)
    assert len(calls) < 40
    assert "s077" not in results
    with pytest.raises(KeyError, match="failed"):
        results["s077"]


def test_failures_and_warnings_make_one_warning():
    with pytest.warns(cr.CrediblyWarning, match=r"\.failures.*\.warnings") as caught:
        results = cr.fit("y ~ x + z + kind", awkward(), by="g")
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert len(dict(results)) == 24
    assert "3 in .failures: 's024', 's025', 's026'" in repr(results)


def test_if_every_segment_fails_the_call_does():
    with pytest.raises(cr.SeparationError, match=r"Every segment failed.*'s000'"):
        cr.fit("I(x > 99) ~ z", sample(), family="binomial", by="g")


def test_missing_values_and_labels_can_be_dropped():
    data = sample()
    data.loc[::7, "x"] = np.nan
    check(cr.fit, "y ~ x + kind", data, missing="drop")
    labelled = cr.fit("y ~ z", data.drop(index=5), by="g").table()
    data.loc[5, ["g", "z"]] = None, np.inf
    assert cr.fit("y ~ z", data, by="g", missing="drop").table() == labelled
    for by in "g", ["flag", "g"]:
        with pytest.raises(cr.InputError, match="Missing label in by, row 5"):
            cr.fit("y ~ z", data, by=by)


def test_the_formula_is_read_once(monkeypatch):
    read, texts = Formula.read, []
    monkeypatch.setattr(Formula, "read", lambda *given: texts.append(given[0]) or read(*given))
    assert len(dict(cr.fit("y ~ center(x)", sample(), by="g"))) == 5
    assert len(texts) == 1


KINDS = pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.to_dict("list")


@pytest.mark.parametrize("convert", KINDS)
def test_a_named_column_is_no_predictor(convert):
    data = sample()[["g", "x", "kind", "w", "y", "firm"]]
    expected = cr.fit("y ~ x + kind", data, weights="w", by="g")
    found = cr.fit("y ~ . - firm", convert(data), weights="w", by="g")
    plain = cr.fit(convert(data.iloc[:, :4]), data.y.to_numpy(), weights="w", by="g")
    for results in found, plain:
        assert results.table() == expected.table()
        assert results["s003"].names == expected["s003"].names
        np.testing.assert_array_equal(results.predict(convert(data)), expected.predict(data))


@pytest.mark.parametrize(
    "keys",
    [
        [30, -2, 2**62],
        [0.5, -1.0, 2.0],
        ["b", "a", "<c>"],
        [2, "a", 1.5],
        list(pd.to_datetime(["2024-03-01", "2020-01-01", "2022-01-01"])),
    ],
)
@pytest.mark.parametrize("holder", [list, pd.Series, lambda labels: pd.Series(labels).to_numpy()])
def test_keys_are_the_users_own_values(keys, holder):
    data = sample((20, 20, 20))
    X, y, labels = data[["x", "z"]].to_numpy(), data.y.to_numpy(), holder(keys * 20)
    results = cr.fit(X, y, by=labels)
    assert list(results) == sorted([labels[k] for k in range(3)], key=str if 1.5 in keys else None)
    for k in range(3):
        alone = cr.fit(X[k::3], y[k::3])
        np.testing.assert_array_equal(results[labels[k]].params, alone.params)
        np.testing.assert_allclose(results.predict(X, by=labels)[k::3], alone.fitted)
    assert list(results.table()["segment"][::3]) == list(results)
    with pytest.raises(cr.InputError, match="Pass by="):
        results.predict(X)


def test_a_list_gives_tuples_in_the_order_of_their_types():
    data = sample([200] * 2).rename(columns={"flag": "parameter"})
    data["kind"] = pd.Categorical(data.kind, ["c", "unused", "a", "b"])
    by = ["kind", "parameter", "g"]
    results, groups = cr.fit("y ~ x", data, by=by), data.groupby(by, observed=True)
    assert list(results) == [key for key, _ in groups]
    assert list(results.table())[:4] == ["kind", "parameter_", "g", "parameter"]
    for key, part in groups:
        np.testing.assert_allclose(results.predict(data)[part.index], results[key].fitted)
        np.testing.assert_array_equal(results[key].params, cr.fit("y ~ x", part).params)
    assert list(cr.fit("y ~ x", data, by=["kind"])) == [("c",), ("a",), ("b",)]
    mixed = cr.fit("y ~ x", data, by=[data.kind, "parameter", data.g.to_numpy()])
    assert list(mixed) == list(results)
    assert cr.fit("y ~ x", data, by=data[by]).table() == results.table()


def test_absorbed_factors_come_in_any_form():
    data = sample([100] * 3)[["g", "x", "kind", "flag", "y"]]
    expected = cr.fit("y ~ .", data, absorb=["kind", "flag"], by="g")
    assert expected["s001"].names == ("x",)
    for absorb in data[["kind", "flag"]], [data.kind.to_numpy(), data.flag.tolist()]:
        found = cr.fit(data.x.to_numpy(), data.y, absorb=absorb, by=data.g)
        np.testing.assert_array_equal(found.table()["stderr"], expected.table()["stderr"])
        predictions = found.predict(data.x.to_numpy(), by=data.g, absorb=absorb)
        np.testing.assert_array_equal(predictions, expected.predict(data))
    assert np.isnan(expected.predict(data[:2].assign(kind=["a", "new"]))).tolist() == [False, True]


@pytest.mark.parametrize("formula", ["y ~ x + kind + C(f)", "y ~ center(x) + kind + C(f)"])
def test_rows_with_no_model_are_nan(formula):
    data = sample([80] * 6 + [1])
    data.loc[data.g > "s002", "kind"] = data.kind.replace("c", "a")
    results, new = cr.fit(formula, data, by="g"), data[:8].assign(kind="a", f=1)
    new["g"] = ["s001", "other", "s006", None, "s004", "s004", "s001", "s001"]
    new.loc[[5, 6], "kind"], new.loc[7, "f"] = "c", 9
    with pytest.warns(cr.CrediblyWarning, match="NaN in 5 rows. Row 1 is of 'other'") as caught:
        predictions = results.predict(new)
    assert (len(caught), np.flatnonzero(np.isnan(predictions)).tolist()) == (1, [1, 2, 3, 5, 7])
    for row in 0, 4, 6:
        assert predictions[row] == pytest.approx(results[new.g[row]].predict(new[row:][:1])[0])
    for row, cause in (2, "failed"), (3, "has no label"), (5, "a level"):
        with pytest.warns(cr.CrediblyWarning, match=cause):
            results.predict(new[row:][:1])
    assert results.predict(new[:0]).shape == (0,)
    new.loc[4, "x"] = np.nan
    with pytest.raises(cr.InputError, match="'x', row 4"):
        results.predict(new)


def test_predictions_take_offsets_and_trials():
    data = sample()
    results = cr.fit(data.x, data.hits, family="binomial", trials=5, offset=data.z, by=data.g)
    found, part = results.predict(data.x, by=data.g, offset=data.z, trials=data.f), data.g == "s002"
    expected = results["s002"].predict(data.x, offset=data.z, trials=data.f)
    np.testing.assert_allclose(found[part], expected[part])


@pytest.mark.parametrize("rows", [30, 40_000])
def test_later_changes_to_the_data_do_not_matter(rows):
    random = np.random.default_rng(0)
    data = {"x": random.random(3 * rows), "y": random.random(3 * rows), "w": np.ones(3 * rows)}
    data["g"] = np.arange(3).repeat(rows)
    alone = cr.fit("y ~ x", {name: one[-rows:].copy() for name, one in data.items()})
    results = cr.fit("y ~ x", pd.DataFrame(data, copy=False), weights=data["w"], by="g")
    table = results.table(0.8)
    for column in data.values():
        column[:] = 0
    np.testing.assert_allclose(results[2].residuals, alone.residuals, atol=1e-12)
    assert results.table(0.8) == table


@pytest.mark.parametrize("verb", [cr.fit, cr.posterior])
def test_it_pickles_but_is_not_saved(verb, tmp_path):
    results = verb("y ~ x + kind", awkward(), by="g")
    restored = pickle.loads(pickle.dumps(results))
    assert restored.table(0.8) == results.table(0.8)
    assert repr(restored.failures) == repr(results.failures)
    np.testing.assert_array_equal(restored.predict(awkward()), results.predict(awkward()))
    with pytest.raises(cr.UndefinedError, match="by="):
        results.save(tmp_path / "all")
    restored["s001"].save(tmp_path / "one")
    assert cr.load(tmp_path / "one").summary() == results["s001"].summary()


@pytest.mark.parametrize(
    "holder", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]
)
@pytest.mark.parametrize(("rows", "columns"), [(130_000, 3), (400, 5), (60, 700)])
def test_every_form_and_size_of_array(holder, rows, columns):
    random, ridge = np.random.default_rng(0), cr.Prior(coef=cr.Normal(0, 0.3), sigma=1.0)
    options = {"prior": ridge} if rows < columns else {}
    X = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < 0.5)
    y, labels = random.normal(size=rows), random.choice(4, rows, p=[0.7, 0.1, 0.1, 0.1])
    results = cr.fit(holder(X), y, by=labels, **options)
    estimates, predictions = results.table()["estimate"], results.predict(holder(X), by=labels)
    for k, found in enumerate(estimates.reshape(4, -1)):
        alone = cr.fit(X[labels == k], y[labels == k], **options)
        np.testing.assert_allclose(found, alone.params, atol=1e-7)
        np.testing.assert_allclose(predictions[labels == k], alone.fitted, atol=1e-6)


def test_a_prediction_that_overflows_names_its_row():
    results = cr.fit("count ~ x", sample(), family="poisson", by="g")
    with pytest.raises(cr.InputError, match="row 2 is too large"):
        results.predict({"g": ["other", "s004", "s004"], "x": [0, 0, 1e6]})


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs a timer.")
@pytest.mark.parametrize(
    ("verb", "formula", "family"),
    [
        (cr.fit, "y ~ x", "student_t"),
        (cr.fit, "y ~ center(x)", "student_t"),
        (cr.posterior, "won ~ x", "binomial"),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_it_can_be_interrupted(verb, formula, family):
    data = pd.concat([sample([40] * 100)[["x", "y", "won"]]] * 200, ignore_index=True)
    data["g"] = data.index // 40
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        started = time.monotonic()
        # Python drops an interrupt that lands in a finaliser, so a second one follows.
        signal.setitimer(signal.ITIMER_REAL, 0.4, 1.0)
        with pytest.raises(KeyboardInterrupt):
            verb(formula, data, family=family, by="g", threads=2)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert time.monotonic() - started < 3


def test_threads_change_nothing():
    data = sample([20] * 300)
    for verb in cr.fit, cr.posterior:
        one, three = (verb("y ~ x", data, by="g", threads=n).table() for n in (1, 3))
        assert one == three


def test_without_a_seed_segments_have_independent_draws():
    first, second, *_ = cr.posterior("y ~ x", sample(), by="g").values()
    assert abs(np.corrcoef(first.draws[..., 1].ravel(), second.draws[..., 1].ravel())[0, 1]) < 0.15


def test_unchecked_results_are_marked():
    solver = cr.GradientDescent(learning_rate=1e-4, max_epochs=2)
    table = cr.fit("y ~ x", sample(), by="g", solver=solver, check=False).table()
    assert not table["converged"].any()
    assert cr.posterior("y ~ x", sample(), by="g", check=False).table()["converged"].all()


def test_progress_counts_segments(capsys):
    cr.fit("y ~ center(x)", sample(), by="g", progress=True)
    assert "segments" in capsys.readouterr().err


def test_what_cannot_work_is_refused_by_name():
    import dask.dataframe as dd

    data = sample()
    for arguments, options, message in [
        (("y ~ x", dd.from_pandas(data, 2)), {"by": "g"}, "by does not work with Dask"),
        ((cr.SufficientStatistics.from_data(data.x, data.y),), {"by": "g"}, "SufficientStatistics"),
        (("y ~ x", data), {"by": ["g", "knd"]}, "no column 'knd'"),
        (("y ~ x", data), {"by": []}, "by"),
        (("y ~ x", data), {"by": 3}, "by"),
        (("y ~ x", data), {"by": "g", "weights": "v"}, "^data has no column 'v'"),
        ((data.x.to_numpy(), data.y), {"by": "g"}, "no named columns"),
        (("y ~ x", data), {"by": data.g.to_numpy()[1:]}, "equal length"),
        ((data.x, data.y.to_numpy()[1:]), {"by": data.g}, "equal length"),
        (("y ~ x", data), {"by": "g", "weights": np.ones(999)}, "equal length"),
        (("y ~ x", data), {"by": data.g[::-1]}, "indexes"),
        (("y ~ x", data[:0]), {"by": "g"}, "no rows"),
        (
            ("y ~ x", data),
            {"by": "g", "prior": cr.Prior(coef={"v": cr.Flat()})},
            "^The prior names",
        ),
    ]:
        for verb in cr.fit, cr.posterior:
            with pytest.raises(cr.InputError, match=message):
                verb(*arguments, **options)


@pytest.mark.parametrize("sigma", [cr.Flat(), cr.Normal(1, 2), cr.StudentT(3, -1, 2)], ids=repr)
def test_a_prior_on_sigma_is_cut_off_at_zero(rng, sigma):
    X, y, by = rng.normal(size=(90, 2)), rng.normal(size=90), np.arange(90) % 3
    prior = cr.Prior(sigma=sigma)
    table = cr.posterior(X, y, prior=prior, by=by).table()
    alone = [cr.posterior(X[by == k], y[by == k], prior=prior).mean for k in range(3)]
    np.testing.assert_allclose(table["mean"], np.ravel(alone), rtol=1e-7)


def test_messages_say_where_a_row_is_and_list_whole_keys():
    data = sample([20] * 200)
    data.loc[data.index[data.g == data.g.iloc[-1]][3], "x"] = np.nan
    with pytest.warns(cr.CrediblyWarning, match="row 3.*counted within that segment"):
        fits = cr.fit("y ~ x", data, by="g")
    with pytest.raises(KeyError, match=r"no segment 'other'.*, \.\.\.\]"):
        fits["other"]
