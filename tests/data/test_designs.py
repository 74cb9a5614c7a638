"""One design as codes, as sparse matrices and as dense columns."""

import pickle
import tracemalloc
from functools import cache

import dask.dataframe as dd
import numpy as np
import oracles
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import credibly as cr
from credibly.sklearn import Classifier, Regressor

ROWS, FORMULA = 3000, "g + x + h + year + h:x"
FORMS = {"csr": sparse.csr_array, "csc": sparse.csc_matrix, "coo": sparse.coo_array}
FORMS |= {"dok": sparse.dok_array, "bsr": sparse.bsr_array}


@cache
def table():
    """One level has half the rows, and the years are far from zero."""
    rng = np.random.default_rng(0)
    g = np.where(rng.random(ROWS) < 0.55, 7, rng.integers(0, 40, ROWS))
    h, x, year = rng.integers(0, 9, ROWS), rng.normal(size=ROWS), rng.integers(1990, 2020, ROWS)
    linear = 0.3 * x + rng.normal(0, 0.3, 40)[g] + 0.02 * (year - 2000) + 0.03 * h * x
    return pd.DataFrame(
        {
            "g": [f"g{k:02}" for k in g],
            "h": [f"h{k}" for k in h],
            "x": x,
            "year": year,
            "site": rng.integers(0, 150, ROWS),
            "w": np.where(np.arange(ROWS) % 50, rng.uniform(0.5, 2, ROWS), 0),
            "gaussian": linear + rng.normal(size=ROWS),
            "student_t": linear + rng.standard_t(4, ROWS),
            "binomial": (rng.random(ROWS) < special.expit(linear)) * 1,
            "poisson": rng.poisson(np.exp(linear)),
            "negative_binomial": rng.poisson(np.exp(linear) * rng.gamma(2, 1, ROWS)),
        }
    )


def by_hand(frame):
    g, h = (pd.get_dummies(frame[name], dtype=float).to_numpy()[:, 1:] for name in "gh")
    x = frame[["x"]].to_numpy()
    return np.column_stack([g, x, h, frame["year"], h * x])


def in_form(form, verb, family, frame=None, **options):
    """The result, and its rows in the form that it predicts."""
    frame = table() if frame is None else frame
    if form == "codes":
        return verb(f"{family} ~ {FORMULA}", frame, family=family, **options), frame
    X = FORMS.get(form, np.asarray)(by_hand(frame))
    return verb(X, frame[family], family=family, **options), X


every_form = pytest.mark.parametrize("form", ["codes", "csr", "csc"])


@every_form
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("errors", ["nonrobust", "HC0", "cluster"])
def test_fits_match_statsmodels(form, family, errors):
    frame, X = table(), sm.add_constant(by_hand(table()))
    ours = {"HC0": {"cov": "HC0"}, "cluster": {"cluster": frame["site"]}}.get(errors, {})
    fit, rows = in_form(form, cr.fit, family, **ours)
    model = sm.GLM(frame[family].to_numpy(), X, getattr(sm.families, family.title())())
    groups = {"groups": frame["site"].to_numpy()} if errors == "cluster" else None
    peer = model.fit(cov_type=errors, cov_kwds=groups, tol=1e-12)
    assert_allclose(fit.params, peer.params, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.stderr, peer.bse, rtol=1e-6)
    assert_allclose(fit.predict(rows), peer.fittedvalues, rtol=1e-7, atol=1e-9)


@every_form
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {"cov": "HC3"}),
        ("gaussian", {"loss": "huber"}),
        ("gaussian", {"prior": cr.Prior(coef=cr.Laplace(0, 0.02), sigma=1)}),
        ("gaussian", {"intercept": False}),
        ("student_t", {}),
        ("negative_binomial", {"cov": "HC2"}),
        ("binomial", {"link": "probit"}),
    ],
)
def test_weighted_fits_equal_those_of_dense_columns(form, family, options):
    options = options | {"weights": table()["w"]}
    if form == "codes" and "intercept" in options:
        # A formula then gives the first factor a column for every level.
        fit, rows = in_form(form, cr.fit, family, **options)
        dense = cr.fit(X := fit.design(rows), rows[family], **options)
    else:
        (fit, rows), (dense, X) = (in_form(one, cr.fit, family, **options) for one in (form, ""))
    assert_allclose(fit.params, dense.params, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.residuals, dense.residuals, atol=1e-7)
    if "prior" not in options:
        ours, theirs = fit.predictive(rows, noise=False), dense.predictive(X, noise=False)
        assert_allclose(fit.cov, dense.cov, rtol=1e-5, atol=1e-10)
        assert_allclose(ours.interval(), theirs.interval(), rtol=1e-6, atol=1e-8)


@every_form
def test_descent_in_batches_takes_the_same_steps(form):
    solver = cr.GradientDescent(batch_size=100, max_epochs=3, tol=None, seed=0)
    fit, dense = (in_form(one, cr.fit, "poisson", solver=solver)[0] for one in (form, ""))
    assert_allclose(fit.history, dense.history, rtol=1e-9)


@every_form
def test_an_exact_posterior_is_the_same(form):
    (post, rows), (dense, X) = (in_form(one, cr.posterior, "gaussian") for one in (form, ""))
    assert_allclose(post.interval(), dense.interval(), rtol=1e-8, atol=1e-11)
    assert_allclose(post.predictive(rows).interval(), dense.predictive(X).interval(), atol=1e-9)
    assert post.loo().elpd == pytest.approx(dense.loo().elpd, rel=1e-9)


@every_form
def test_a_sampled_posterior_has_the_same_priors_and_moments(form):
    frame = table()[:1500]
    post, rows = in_form(form, cr.posterior, "poisson", frame, seed=0)
    dense, X = in_form("", cr.posterior, "poisson", frame, seed=1)
    priors = post.prior.coef.values() if form == "codes" else post.prior.coef
    assert_allclose([one.scale for one in priors], [one.scale for one in dense.prior.coef], 1e-9)
    # Each has at least 400 effective draws.
    assert np.all(np.abs(post.mean - dense.mean) < 4.5 * np.sqrt(2 / 400) * dense.sd)
    draws = post.draws.reshape(-1, len(post.names))
    assert_allclose(post.predict(rows), np.exp(draws[:, :1] + draws[:, 1:] @ X.T).mean(axis=0))


@every_form
@pytest.mark.parametrize(("gap", "noise"), [(1, 1), (1, 1e-12), (1e-7, 1), (1e-7, 1e-9)])
def test_nine_digits_at_any_conditioning_and_noise(form, gap, noise):
    """A column lies `gap` from the span of the levels."""
    rng = np.random.default_rng(0)
    g = rng.integers(0, 36, 1500)
    x = 1000 + rng.normal(size=36)[g] + gap * rng.normal(size=1500)
    X, weights = np.column_stack([np.eye(36)[g, 1:], x]), rng.uniform(0.5, 2, 1500)
    y = 1 + X @ rng.normal(size=36) + noise * rng.normal(size=1500)
    data = ("y ~ C(g) + x", {"y": y, "g": g, "x": x}) if form == "codes" else (FORMS[form](X), y)
    fit, exact = cr.fit(*data, weights=weights), oracles.least_squares(X, y, weights=weights)
    assert oracles.worst_error(fit, exact) < 1e-9
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-8)


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_sparse_values_of_any_magnitude(form, unit):
    X, y = by_hand(table()), table()["gaussian"]
    assert_allclose(cr.fit(FORMS[form](X * unit), y).coef * unit, cr.fit(X, y).coef, rtol=1e-9)


@every_form
def test_a_nested_factor_is_aliased_and_a_row_that_breaks_the_nesting_has_no_prediction(form):
    frame = table().assign(h=lambda one: "h" + (one["g"].str[1:].astype(int) % 9).astype(str))
    with pytest.warns(cr.CrediblyWarning, match="aliased"):
        fit, rows = in_form(form, cr.fit, "gaussian", frame)
    X = sm.add_constant(by_hand(frame))
    assert len(fit.aliased) == 8
    assert_allclose(fit.predict(rows), X @ np.linalg.lstsq(X, frame["gaussian"])[0], atol=1e-8)
    new = table() if form == "codes" else FORMS[form](by_hand(table()))
    assert_array_equal(np.isnan(fit.predict(new)), frame["h"] != table()["h"])


@every_form
def test_the_threads_change_no_bits(form):
    frame = pd.concat([table()] * 50, ignore_index=True)
    one, two = (in_form(form, cr.fit, "binomial", frame, threads=k)[0] for k in (1, 2))
    assert_array_equal(one.cov, two.cov)


@every_form
def test_rows_survive_files_pickles_and_updates(form, tmp_path):
    fit, rows = in_form(form, cr.fit, "poisson")
    fit.save(tmp_path / "fit", rows=True)
    for copy in cr.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert_allclose(copy.residuals, table()["poisson"] - fit.predict(rows), atol=1e-12)
    options = {"method": "laplace", "prior": cr.Prior(intercept=cr.Flat(), coef=cr.Normal(0, 1))}
    post, _ = in_form(form, cr.posterior, "poisson", **options)
    twice, _ = in_form(form, cr.posterior, "poisson", pd.concat([table()] * 2), **options)
    updated = post.update(rows) if form == "codes" else post.update(rows, table()["poisson"])
    assert_allclose(updated.map, twice.map, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_dask_gives_the_same_when_partitions_lack_levels(family):
    frame, options = table().sort_values("g"), {"family": family, "cluster": "site"}
    parts = dd.from_pandas(frame.reset_index(drop=True), npartitions=5)
    lazy, fit = (cr.fit(f"{family} ~ {FORMULA}", one, **options) for one in (parts, frame))
    assert_allclose(lazy.params, fit.params, rtol=1e-8)
    assert_allclose(lazy.stderr, fit.stderr, rtol=1e-7)
    assert_allclose(lazy.predict(parts).compute(), fit.predict(frame), rtol=1e-7, atol=1e-9)


def test_streams_of_codes_and_of_sparse_rows_give_the_same():
    frame, formula, from_data = table(), f"gaussian ~ {FORMULA}", cr.SufficientStatistics.from_data
    X, y, first = (
        sparse.csr_array(by_hand(frame)),
        frame["gaussian"],
        from_data(formula, frame[:2990]),
    )
    coded = first + from_data(frame[2990:], like=first)
    for total in coded, from_data(X[:2990], y[:2990]) + from_data(X[2990:], y[2990:]):
        assert_allclose(cr.fit(total).params, cr.fit(by_hand(frame), y).params, rtol=1e-9)


def test_a_stream_adds_the_levels_that_come_late():
    frame, formula = table().sort_values("g"), f"gaussian ~ {FORMULA} + g:x"
    total = first = cr.SufficientStatistics.from_data(formula, frame[:100])
    for start in range(100, ROWS, 100):
        total += cr.SufficientStatistics.from_data(frame[start : start + 100], like=total)
    fit, whole = cr.fit(total), cr.fit(formula, frame)
    assert fit.names == whole.names
    assert_allclose(fit.interval(), whole.interval(), rtol=1e-8)
    # The same names, less one, stand for other contrasts beside another baseline.
    others = cr.SufficientStatistics.from_data(formula, frame[frame["g"] != "g00"])
    apart = [cr.SufficientStatistics.from_data(frame[k:][:50], like=first) for k in (200, 2900)]
    for one, other in (total, others), apart:
        with pytest.raises(cr.InputError, match="cannot merge"):
            _ = one + other


LABELS = {
    "objects": lambda g: pd.Series(g, dtype=object),
    "text in pandas": lambda g: pd.Series(g, dtype="string[pyarrow]"),
    "categories with one unused": lambda g: pd.Series(pd.Categorical(g, [*sorted({*g}), "z"])),
    "polars": pl.Series,
    "polars categories": lambda g: pl.Series(g, dtype=pl.Categorical),
    "sliced chunks of Arrow": lambda g: pa.chunked_array([["?", *g[:9]], g[9:]])[1:],
    "a slice of Arrow": lambda g: pa.array(["?", *g], pa.large_string())[1:],
    "Arrow's dictionary": lambda g: pa.array(g).dictionary_encode(),
    "NumPy": np.array,
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("stem", ["g", "a label that is longer than sixteen bytes, é"])
def test_labels_of_any_library_give_the_means_of_their_levels(kind, stem, rng):
    """There are rows enough for each thread to number some."""
    codes, y = rng.integers(0, 50, 140_000), rng.normal(size=140_000)
    codes[:70_000] //= 2
    labels = LABELS[kind]([f"{stem}{code:02}x" for code in codes.tolist()])
    fit = cr.fit("y ~ 0 + g", {"y": y, "g": labels})
    assert_allclose(fit.coef, np.bincount(codes, y) / np.bincount(codes), rtol=1e-9)


def test_a_factor_takes_no_memory_by_its_levels(rng):
    frame = {"g": rng.integers(0, 200, 10**6), "y": rng.normal(size=10**6)}
    tracemalloc.start()
    found = cr.fit("y ~ C(g)", frame).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    means = np.bincount(frame["g"], frame["y"]) / np.bincount(frame["g"])
    assert_allclose(found, means[frame["g"]], atol=1e-12)
    assert peak < 40e6


def test_a_change_to_a_large_frame_is_seen_or_does_no_harm(rng):
    frame = {"x": rng.random(10**5), "z": rng.random(10**5) + 1, "g": rng.integers(0, 40, 10**5)}
    frame["y"] = rng.normal(size=10**5)
    first, second, third = (cr.fit("y ~ x + log(z) + C(g)", frame) for _ in range(3))
    residuals = first.residuals
    frame["z"][0] = frame["g"][0] = 39
    assert_array_equal(second.residuals, residuals)
    frame["x"][0] = 5
    with pytest.raises(cr.InputError, match="have changed"):
        _ = third.residuals


@pytest.mark.parametrize("name", ["g", "x", "year"])
def test_a_missing_value_in_many_new_rows_is_named(name):
    fit, frame = in_form("codes", cr.fit, "gaussian")
    new = pd.concat([frame] * 20, ignore_index=True).astype({"year": float})
    new.loc[41_234, name] = np.nan
    with pytest.raises(cr.InputError, match=f"Missing value .* column '{name}', row 41234"):
        fit.predict(new)


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_value_in_a_sparse_matrix_is_named_or_dropped(form):
    X, y = by_hand(table()), table()["gaussian"]
    X[1234, 3] = np.nan
    with pytest.raises(cr.InputError, match="column 3, row 1234"):
        cr.fit(FORMS[form](X), y)
    dropped = cr.fit(FORMS[form](X), y, missing="drop")
    assert_allclose(dropped.coef, cr.fit(np.delete(X, 1234, 0), y.drop(1234)).coef, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_unsorted_and_repeated_entries_of_any_type_are_left_as_they_were(dtype, rng):
    indices, y = rng.integers(0, 40, 4000), rng.normal(size=1000)
    X = sparse.csr_array((np.ones(4000, dtype), indices.copy(), np.arange(1001) * 4), (1000, 40))
    assert_allclose(
        cr.fit(X, y, intercept=False).coef, np.linalg.lstsq(X.toarray() * 1.0, y)[0], 1e-6
    )
    assert_array_equal(X.indices, indices)


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "place", "value", "fault"),
    [
        ("indices", 5, 10**6, "outside its shape"),
        ("indices", 5, -1, "outside its shape"),
        ("indptr", 2, 0, "indptr decreases"),
        ("indptr", -1, 10**8, "beyond its data"),
        ("indptr", 0, 1, "does not suit"),
    ],
)
def test_a_malformed_matrix_is_refused(form, part, place, value, fault):
    X = FORMS[form](by_hand(table()))
    getattr(X, part)[place] = value
    with pytest.raises(cr.InputError, match=f"malformed sparse matrix: .*{fault}"):
        cr.fit(X, table()["gaussian"])


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(("kind", "family"), [(Regressor, "gaussian"), (Classifier, "binomial")])
def test_estimators_keep_a_matrix_sparse(form, kind, family, monkeypatch):
    X, y = by_hand(table()), table()[family]
    matrix, dense = FORMS[form](X), kind().fit(X, y)
    monkeypatch.setattr(type(matrix), "toarray", None)
    assert_allclose(kind().fit(matrix, y).predict(matrix), dense.predict(X), atol=1e-9)


@pytest.mark.parametrize("index", [ROWS, 2 * 10**9, -1])
def test_coordinates_outside_the_shape_are_refused(index):
    X = sparse.coo_array(by_hand(table()))
    X.row[3] = index
    with pytest.raises(cr.InputError, match="malformed sparse matrix"):
        cr.fit(X, table()["gaussian"])


@pytest.mark.parametrize("kind", [sparse.csc_array, sparse.coo_array])
def test_too_many_empty_rows_are_refused(kind):
    with pytest.raises(cr.OutOfMemoryError, match="10,000,000,000,000 rows"):
        cr.fit([1, 2, 3], [1, 3, 4]).predict(kind((10**13, 1)))
