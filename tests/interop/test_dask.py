"""Dask collections against the same rows in memory."""

import pickle
import threading
from contextlib import suppress

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import CASES, CHUNKS, assert_same, make_table

import credibly as cr
from credibly.data.read import concatenate, read_further
from credibly.data.response import Support


@pytest.fixture(scope="module")
def table():
    return make_table()


def split(table):
    parts = np.split(np.arange(len(table)), np.cumsum(CHUNKS)[:-1])
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda part: table.iloc[part], parts, meta=table[:0])


def arrays(table, response="y"):
    X, y = table[["x", "z"]].to_numpy(), table[response].to_numpy()
    return (X, y), (da.from_array(X, (CHUNKS, 1)), da.from_array(y, 250))


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    CASES,
    ids=lambda one: getattr(one, "__name__", None) or str(one)[:50],
)
def test_formulas(table, verb, formula, options):
    found, expected = (
        verb(formula, rows, missing="drop", **options) for rows in (split(table), table)
    )
    assert_same(found, expected)
    new = table.dropna()[:50]
    assert_allclose(found.design(new), expected.design(new), atol=1e-9)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"intercept": False}),
        ("y", {"basis": cr.Polynomial(4)}),
        ("y", {"basis": cr.GaussianBasis(4)}),
        ("y", {"loss": "huber"}),
        ("y", {"prior": cr.Prior(coef=cr.Laplace(0, 0.01))}),
        ("y", {"solver": cr.GradientDescent()}),
        ("won", {"family": "binomial", "cov": "HC2"}),
        ("grade", {"family": "binomial"}),
        ("count", {"family": "poisson", "offset": 0.5}),
    ],
    ids=str,
)
def test_arrays_in_any_chunks(table, response, options):
    (X, y), lazy = arrays(table, response)
    weights = table["w"].to_numpy()
    assert_same(cr.fit(*lazy, weights=weights, **options), cr.fit(X, y, weights=weights, **options))


@pytest.mark.parametrize("formula", ["won ~ coded + g", "won ~ year * rare"])
def test_default_priors_of_awkward_columns(table, formula):
    """A code for a missing value is far out, and a separated level with a year needs a penalty."""
    rows = np.arange(len(table))
    table = table.assign(
        coded=np.where(rows % 40, table["grade"] + rows % 3, 9999),
        year=1990 + rows % 30,
        rare=(rows % 29 == 0) & (table["won"] == 1),
    )
    found, expected = (
        cr.posterior(formula, one, family="binomial", method="laplace", check=False).prior
        for one in (split(table), table)
    )
    assert_allclose(*([one.scale for one in prior.coef.values()] for prior in (found, expected)))
    if "coded" in formula:
        assert found.coef["coded"].scale > 1
    else:
        assert_allclose(np.abs(found.penalty), np.abs(expected.penalty), rtol=1e-5)


def test_a_parameter_of_one_cluster_that_partitions_share_has_no_error(table):
    table = table.assign(one=1.0 * (table["site"] == 3), two=1.0 * (table["site"] < 2))
    found, others = cr.fit("y ~ x + one + two", split(table), cluster="site").stderr, [0, 1, 3]
    peer = smf.ols("y ~ x + one + two", table)
    errors = peer.fit(cov_type="cluster", cov_kwds={"groups": table["site"]}).bse.to_numpy()
    assert np.isnan(found[2])
    assert_allclose(found[others], errors[others])


def test_frames_beside_their_response(table):
    frame, columns = split(table), ["x", "g", "day", "size"]
    assert_same(
        cr.fit(frame[columns], frame["y"], weights=frame["w"], cluster=frame["site"]),
        cr.fit(table[columns], table["y"], weights=table["w"], cluster=table["site"]),
    )
    assert_same(
        cr.fit(frame[["x"]].values, frame["y"].values),
        cr.fit(table[["x"]].values, table["y"].values),
    )


@pytest.mark.parametrize("name", ["x", 0])
def test_a_series_is_one_predictor(table, name):
    frame, x = split(table), table["x"].rename(name)
    fit = cr.fit(lazy := frame["x"].rename(name), frame["y"])
    line = np.polyval(np.polyfit(x, table["y"], 1), x)
    assert_allclose(fit.predict(lazy).compute(), line)


@pytest.mark.parametrize("types", [(bool, int, float), (float, object, bool)])
def test_a_cluster_is_the_same_whatever_type_a_partition_gives_its_label(table, types):
    table = table[["x", "y"]].assign(site=table["site"] % 2 == 1)
    parts = [table[k::3].astype({"site": kind}) for k, kind in enumerate(types)]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(lambda k: parts[k], range(3), meta=parts[0][:0], enforce_metadata=False)
    peer = smf.ols("y ~ x", table).fit(cov_type="cluster", cov_kwds={"groups": table["site"] * 1})
    assert_allclose(cr.fit("y ~ x", frame, cluster="site").stderr, peer.bse)


@pytest.fixture
def counted(table):
    """A frame, and how many times all its partitions have been made."""
    reads = []

    def read(part):
        reads.append(threading.get_ident())
        return table.iloc[part]

    frame = dd.from_map(read, np.array_split(np.arange(len(table)), 4), meta=table[:0])
    return frame, lambda: len(reads) / 4


@pytest.mark.parametrize(
    ("call", "passes"),
    [
        (lambda frame: cr.posterior(frame[["x", "z"]], frame["y"], weights=frame["w"]), 1),
        (lambda frame: cr.fit("log(w + 1) ~ x * I(z ** 2) + day", frame), 1),
        (lambda frame: cr.posterior("y ~ x", frame, prior=cr.Prior(coef=cr.Laplace(0, 1))), 1),
        (lambda frame: cr.fit("y ~ x * g", frame), 2),
        (lambda frame: cr.fit("y ~ scale(x) + center(z) + g", frame), 3),
        (lambda frame: cr.fit("y ~ poly(x, 6) + bs(z, knots=[0])", frame), 2),
        (lambda frame: cr.fit("y ~ x", frame, cov="HC3"), 2),
    ],
)
def test_gaussian_models_take_one_pass_once_their_terms_are_known(counted, call, passes):
    frame, made = counted
    call(frame).summary()
    assert made() == passes


def test_a_pass_for_each_newton_step_and_a_few_for_all_draws(counted):
    frame, made = counted
    fit = cr.fit("won ~ x + z", frame, family="binomial")
    assert made() == 1 + len(fit.history) <= 8
    before = made()
    post = cr.posterior("won ~ x + z", frame, family="binomial", draws=5000, seed=0)
    assert post.diagnostics.sampler == "independence"
    assert made() - before <= 14


def test_no_rows_reach_the_client(table, monkeypatch):
    """Whatever a pass returns is far smaller than a partition, and smaller than the sample."""
    sizes, large = [], pd.concat([table] * 30, ignore_index=True)

    def recording(*arguments, **options):
        found = dask.get(*arguments, **options)
        sizes.append(len(pickle.dumps(found)))
        return found

    frame = dd.from_pandas(large, npartitions=3)
    with dask.config.set(scheduler=recording):
        cr.posterior("y ~ poly(x, 2) + g", frame)
        cr.fit("y ~ scale(x) + g", frame, cov="HC1")
    assert 0 < max(sizes) < 5000


def test_predictions_are_lazy(table, counted):
    frame, made = counted
    fit = cr.fit("won ~ scale(x) + g + offset(z / 9)", table, family="binomial")
    post = cr.posterior("y ~ x * g", table)
    asks = [
        fit.predict,
        fit.predict_class,
        fit.predict_linear,
        fit.design,
        lambda rows: fit.predictive(rows, noise=False).sd,
        lambda rows: post.predictive(rows).interval(0.8),
        lambda rows: post.predictive(rows, weights=2).logpdf(rows["y"]),
        lambda rows: post.predictive(rows).pdf(rows["y"]),
    ]
    found = [ask(frame) for ask in asks]
    assert not made()
    for lazy, ask in zip(found, asks, strict=True):
        assert_allclose(lazy.compute(), ask(table), rtol=1e-9)
    assert_array_equal(post.predict(split(table)).compute(), post.predict(table))
    with pytest.raises(cr.InputError, match="no column 'g'"):
        post.predictive(frame[["x"]])
    (X, y), (lazy, _) = arrays(table)
    assert cr.fit(X, y).predict(lazy).shape == y.shape


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + g", "gaussian"), ("won ~ x + g", "binomial")]
)
def test_updates_mix_partitions_and_rows(table, formula, family):
    first, second, third = table[600:], table[300:600], table[:300]
    options = {"family": family, "seed": 0}
    post = cr.posterior(formula, first, **options).update(dd.from_pandas(second, 2)).update(third)
    whole = cr.posterior(formula, table, prior=post.prior, **options)
    assert_same(post, whole)
    assert_allclose(post.map, whole.map, rtol=1e-6)
    assert post.log_evidence == pytest.approx(
        whole.log_evidence, abs=1e-6 + 6 * whole.log_evidence_error
    )


@pytest.mark.parametrize("lazy", [(False, False), (False, True), (True, False), (True, True)])
def test_rows_concatenate_wherever_they_are(table, lazy):
    schema = cr.SufficientStatistics.from_data("y ~ x + g", table).schema
    halves = (
        read_further(
            schema, Support("real"), dd.from_pandas(one, 2) if far else one, None, "raise", {}
        )
        for one, far in zip((table[:400], table[400:]), lazy, strict=True)
    )
    totals = concatenate(*halves).reduce(lambda rows: np.r_[rows.x.sum(axis=0), rows.y.sum()])
    assert_allclose(totals, [table.x.sum(), sum(table.g == "b"), 100, table.y.sum()])


def test_ordered_classes_that_no_partition_has_both_of(table):
    table = table.sort_values("answer", ignore_index=True)
    table["answer"] = pd.Categorical(table["answer"], ["maybe", "yes", "no"], ordered=True)
    parts = [table[table["answer"] == one] for one in ("no", "yes")]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(lambda k: parts[k], range(2), meta=table[:0])
    fit = cr.fit("answer ~ 1", frame, family="binomial")
    assert fit.classes == ("yes", "no")
    assert fit.intercept == pytest.approx(np.log(len(parts[0]) / len(parts[1])))


def test_a_column_of_objects_is_what_its_rows_hold(table):
    table = table.astype({"x": object, "g": object})
    assert_same(cr.fit("y ~ x + g", split(table)), cr.fit("y ~ x + g", table.astype({"x": float})))


def test_statistics(table):
    first = cr.SufficientStatistics.from_data("y ~ x + g", split(table))
    more = cr.SufficientStatistics.from_data(split(table), like=first)
    assert_same(cr.fit(first + more), cr.fit("y ~ x + g", pd.concat([table] * 2)))


def test_what_needs_the_rows_says_so(table, tmp_path):
    X, y = (one.copy() for one in arrays(table, "won")[0])
    lazy = da.from_delayed(dask.delayed(lambda: X)(), X.shape, float)
    post = cr.posterior(lazy, y, family="binomial", seed=0)
    for call in post.loo, post.plot.residuals, lambda: post.save(tmp_path / "model", rows=True):
        with pytest.raises(cr.UndefinedError, match="never gathered"):
            call()
    assert post.plot.fit().lines
    post.save(tmp_path / "model")
    assert_array_equal(cr.load(tmp_path / "model").predict(X), post.predict(X))
    with pytest.raises(cr.UndefinedError, match="pickling"):
        _ = pickle.loads(pickle.dumps(post)).map
    X[5, 0] += 1
    with pytest.raises(cr.InputError, match="changed"):
        _ = post.map


def test_files_keep_their_partitions_and_their_order_of_classes(table, tmp_path):
    table = table.assign(answer=pd.Categorical(table["answer"], ["yes", "no"], ordered=True))
    for index, part in enumerate(np.array_split(np.arange(len(table)), 9)):
        table.iloc[part].to_parquet(tmp_path / f"part.{index}.parquet")
    frame = dd.read_parquet(tmp_path).assign(x=lambda part: 2 * part.x)
    fit, table = cr.fit("answer ~ x", frame, family="binomial"), frame.compute()
    assert_same(fit, cr.fit("answer ~ x", table, family="binomial"))
    assert cr.fit(frame[["x"]], frame[["answer"]], family="binomial").classes == ("yes", "no")
    assert_allclose(frame.assign(p=fit.predict(frame))["p"].compute(), fit.predict(table))


def test_shuffled_frames(table):
    frame = dd.from_pandas(table, 6).set_index("site")
    assert_same(cr.fit(frame[["x"]], frame["y"]), cr.fit(table[["x"]], table["y"]))
    with pytest.raises(cr.InputError, match="shuffled"):
        cr.fit(frame[["x"]].values, frame["y"].values)
    assert cr.posterior("won ~ x", frame, family="binomial", seed=0).update(table).n_rows == 1800


def test_a_bad_value_is_reported_with_its_place(table):
    X, y = (one.copy() for one in arrays(table)[0])
    X[410, 1] = np.inf
    with pytest.raises(
        cr.InputError,
        match=r"partition 3: Infinite value \(inf\) in X, column 1, row 9\..*row 410 of all",
    ):
        cr.fit(da.from_array(X, (CHUNKS, 2)), y)


@pytest.mark.parametrize(
    ("column", "value", "formula", "options", "message"),
    [
        ("x", np.nan, "y ~ x", {}, "partition 3: Missing.*column 'x', row 9"),
        ("x", np.nan, "y ~ x + g", {}, "partition 3: Missing.*column 'x', row 9"),
        ("w", -1.0, "y ~ x", {"weights": "w"}, "partition 3: Negative weight in row 9"),
        ("count", -1, "count ~ x", {"family": "poisson"}, "partition 3: y, row 9 is -1"),
        ("w", -5.0, "y ~ scale(log(w + 1))", {}, "partition 3: .*no finite value in row 9"),
        ("g", "Late", "y ~ g", {}, r"'Late' \(row 9 of partition 3\) and 'late'"),
        ("won", 2, "won ~ x", {"family": "binomial"}, "two classes"),
    ],
)
def test_a_bad_cell(table, column, value, formula, options, message):
    spoilt = table.copy()
    spoilt.loc[410, column] = value
    with pytest.raises(cr.InputError, match=message):
        cr.fit(formula, split(spoilt), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: cr.fit("y ~ bs(x, df=5)", d), r"bs\(\) knots"),
        (lambda d: cr.fit("y ~ x", d, basis=cr.Spline(3)), "Spline's knots"),
        (lambda d: cr.fit("y ~ x", d, loss=4), "power above 2"),
        (lambda d: cr.fit("y ~ x", d, solver=cr.GradientDescent(batch_size=9)), "gradient descent"),
        (lambda d: cr.posterior("won ~ x", d, family="binomial", method="nuts"), "'nuts'"),
        (lambda d: cr.fit(d[["x"]], d["y"].repartition(npartitions=2)), "cannot be paired"),
        (lambda d: cr.fit(d[["x"]], np.zeros(900)), "cannot be cut"),
        (lambda d: cr.fit(da.ones((5, 2)), da.ones(6)), "equal length"),
        (lambda d: cr.fit("y ~ x + g", d[d.x > 99]), "no rows"),
        (lambda d: cr.fit("y ~ x", d[d.x > 99]), "no rows"),
        (lambda d: cr.fit("I(x > 0) ~ x + z", d, family="binomial"), r"Complete separation.*'x'"),
        (lambda d: cr.fit("I(x > 99) ~ z", d, family="binomial"), "One class"),
        (lambda d: cr.fit("won ~ I(won * (x > 2))", d, family="binomial"), "Quasi-complete"),
    ],
)
def test_refusals(table, call, message):
    with pytest.raises(cr.InputError, match=message):
        call(split(table))


def test_a_posterior_that_the_sampler_does_not_suit(rng):
    X, y = da.from_array(rng.normal(size=(60, 50)), 30), rng.integers(2, size=60)
    with pytest.raises(cr.ConvergenceError, match=r"do not suit.*compute\(\)"):
        cr.posterior(X, y, family="binomial", seed=0)


def test_an_interruption_in_a_pass_reaches_the_caller(table, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("credibly._core.reduce_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cr.fit("won ~ x", split(table), family="binomial")


def test_files_that_list_the_classes_in_different_orders(table, tmp_path):
    for ordered in False, True:
        for index, order in enumerate([["yes", "no"], ["no", "yes"], ["yes", "no"]]):
            part = table[index::3][["x", "answer"]]
            part["answer"] = pd.Categorical(part["answer"], order, ordered)
            part.to_parquet(tmp_path / f"{index}.parquet", index=False)
        if ordered:
            with pytest.raises(cr.InputError, match="different orders"):
                cr.fit("answer ~ x", dd.read_parquet(tmp_path), family="binomial")
            continue
        for read in dd.read_parquet, pd.read_parquet, pl.read_parquet:
            assert cr.fit("answer ~ x", read(tmp_path), family="binomial").classes == ("no", "yes")


@pytest.mark.parametrize("move", ["merge", "set_index", "sort_values"])
def test_rows_of_a_shuffled_frame_pair_or_are_refused(table, move):
    frame, fit = dd.from_pandas(table, 4), cr.fit(table[["x"]], table["y"])
    sites = dd.from_pandas(table[["site"]].drop_duplicates(), 3)
    moved = frame.merge(sites, broadcast=False) if move == "merge" else getattr(frame, move)("site")
    for call in (
        lambda: fit.predict(moved),
        lambda: cr.fit(moved[["x"]].values.persist(), moved["y"].values.persist()),
    ):
        with pytest.raises(cr.InputError, match=r"frame = frame.persist\(\) once"):
            call()
    with suppress(cr.InputError):
        assert_same(cr.fit(moved[["x"]].persist(), moved["y"].persist()), fit)
    held = moved.persist()
    assert_allclose(cr.fit(held[["x"]].values, held["y"].values).params, fit.params)
    assert cr.metrics.rss(held["y"], fit.predict(held)) == pytest.approx(fit.rss)
    assert_same(cr.fit(frame[["x"]].persist(), frame["y"].persist()), fit)


def test_arrays_from_one_parquet_frame(table, tmp_path):
    table = table[["x", "y"]].assign(z=table["x"] ** 2, w=table["x"] ** 3)
    dd.from_pandas(table, 8).to_parquet(tmp_path)
    frame, expected = dd.read_parquet(tmp_path), cr.fit("y ~ x + z + w", table).params
    for X in frame[["x", "z", "w"]].values, frame[["x", "z", "w"]]:
        assert_allclose(cr.fit(X, frame["y"].values).params, expected)


@pytest.mark.parametrize("name", cr.metrics.__all__)
def test_metrics_by_partition(table, name):
    table = table.assign(p=1 / (1 + np.exp(-table["x"])), guess=table["answer"].to_numpy()[::-1])
    table = table.sort_values("answer", ascending=False, ignore_index=True)
    first, second = {"accuracy": ("answer", "guess"), "log_loss": ("answer", "p")}.get(name, "yx")
    frame, metric = dd.from_pandas(table, 5), getattr(cr.metrics, name)
    expected = metric(table[first], table[second], weights=table["p"])
    assert metric(frame[first], frame[second], weights=frame["p"]) == pytest.approx(expected)
