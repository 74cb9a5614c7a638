"""Data as people hold it gives the same fit as clean data, or a message that names the cause."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import credibly as cr

VERBS = pytest.mark.parametrize("verb", [cr.fit, cr.posterior])


def packed(values):
    """A view at odd addresses and strides."""
    records = np.zeros(len(values), dtype=[("flag", "u1"), ("value", "f8", values.shape[1:])])
    records["value"] = values
    return records["value"]


def read_only(values):
    values = values.copy()
    values.setflags(write=False)
    return values


FORMS = {
    "list": lambda v: v.tolist(),
    "fortran": np.asfortranarray,
    "float32": lambda v: v.astype("f4"),
    "float32 fortran": lambda v: v.astype("f4", order="F"),
    "float16": lambda v: v.astype("f2"),
    "longdouble": lambda v: v.astype(np.longdouble),
    "int16": lambda v: v.astype("i2"),
    "uint64": lambda v: v.astype("u8"),
    "big-endian": lambda v: v.astype(">f8"),
    "reversed": lambda v: np.flip(np.flip(v).copy()),
    "every other row": lambda v: np.repeat(v, 2, axis=0)[::2],
    "every other value": lambda v: np.repeat(v, 2, axis=-1)[..., ::2],
    "packed": packed,
    "read-only": read_only,
    "nothing masked": np.ma.asarray,
    "column": lambda v: v.reshape(len(v), -1),
    "pandas": pd.DataFrame,
    "nullable": lambda v: pd.DataFrame(v).astype("Int64"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("rows", [21, 45_003])
def test_every_form_gives_the_same_bits(rng, form, rows):
    X, y, weights, offset = (
        rng.integers(1, 99, shape).astype(float) for shape in [(rows, 6), rows, rows, rows]
    )
    clean = cr.fit(X, y, weights=weights, offset=offset)
    fit = cr.fit(form(X), form(y), weights=form(weights), offset=form(offset))
    assert_array_equal(fit.params, clean.params)
    assert_array_equal(fit.residuals, clean.residuals)
    assert_allclose(fit.cooks_distance, clean.cooks_distance, rtol=1e-12)
    assert_array_equal(fit.predict(form(X), offset=form(offset)), clean.fitted)


def test_memory_maps_records_and_objects(data, tmp_path):
    X, y = data
    np.save(tmp_path / "x.npy", X)
    records = np.rec.fromarrays(X.T, names="a,b,c")
    decimals = [[Decimal(value) for value in row] for row in X]
    for form in np.load(tmp_path / "x.npy", mmap_mode="r"), records, decimals, X.astype(object):
        assert_array_equal(cr.fit(form, y).params, cr.fit(X, y).params)
    assert cr.fit(records, y).names == ("intercept", "a", "b", "c")


@VERBS
@pytest.mark.parametrize("rows", [9, 300_000])
@pytest.mark.parametrize("target", ["X", "y", "weights", "offset"])
@pytest.mark.parametrize(
    ("value", "kind"),
    [(np.nan, "Missing"), (-np.inf, "Infinite"), (np.inf, "Infinite"), (np.ma.masked, "Missing")],
)
def test_a_bad_value_is_named_with_its_place(rng, verb, rows, target, value, kind):
    arrays = {"X": rng.random((rows, 2))} | {
        name: rng.random(rows) for name in ("y", "weights", "offset")
    }
    arrays[target] = np.ma.asarray(arrays[target])
    arrays[target][(rows - 2, 1) if target == "X" else rows - 2] = value
    place = "X, column 1" if target == "X" else target
    with pytest.raises(cr.InputError, match=f"{kind} value.* in {place}, row {rows - 2}"):
        verb(**arrays)


@VERBS
def test_dropping_rows_equals_leaving_them_out(data, verb):
    X, y = data
    keep = np.ones(40, dtype=bool)
    X[3, 1], y[8], keep[[3, 8]] = np.nan, np.nan, False
    frame = pd.DataFrame(X, columns=list("abc")).astype("Float64")
    dropped, clean = verb(frame, y, missing="drop"), verb(X[keep], y[keep])
    assert_allclose(dropped.interval(), clean.interval(), rtol=1e-12)
    assert "38 rows (2 dropped" in dropped.summary()
    if verb is cr.fit:
        assert_allclose(dropped.residuals, clean.residuals)
    with pytest.raises(cr.InputError, match="column 'b', row 3"):
        verb(frame, y)
    y[9] = np.inf
    with pytest.raises(cr.InputError, match=r"Infinite.*y, row 9"):
        verb(X, y, missing="drop")


BIG = 2**60


@VERBS
@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([1, 2, 3], [1, 2], {}, "3 rows but y has 2"),
        ([1, 2, 3], [1, 2, 4], {"weights": [1, 1]}, "weights has 2"),
        ([1, 2, 3], [1, 2, 4], {"weights": [1, -2, 1]}, "Negative weight in row 1"),
        ([1, 2, 3], [1, 2, 4], {"weights": [0, 0, 0]}, "no rows"),
        ([], [], {}, "no rows"),
        ([1, 2, 3], None, {}, "response is missing"),
        ([1, 2, 3], np.ones((3, 2)), {}, "one value for each row"),
        (np.ones((3, 1, 1)), [1, 2, 4], {}, "rows by columns"),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        ([1, "2", 3], [1, 2, 4], {}, "row 1 is '2'"),
        ([1, None, 3], [1, 2, 4], {}, "Missing.*row 1"),
        (
            [np.ma.array([1.0]), np.ma.array([2.0], mask=True), [3.0]],
            [1, 2, 4],
            {},
            "Missing.*row 1",
        ),
        (np.array([1j, 2, 3]), [1, 2, 4], {}, "complex"),
        (np.arange(3).astype("M8[D]"), [1, 2, 4], {}, "dates"),
        ([1, 2, 4], sparse.eye(3, 1), {}, "y is a sparse matrix"),
        (np.arange(3) + BIG, [1, 2, 4], {}, "merge"),
        ([[0.5, BIG], [1.5, BIG + 1], [0.0, 3]], [1, 2, 4], {}, "column 1.*merge"),
        (pd.DataFrame({"a": [0.5, 1, 2], "t": np.arange(3) + BIG}), [1, 2, 4], {}, "'t'.*merge"),
        (np.arange(3) * 1000 + BIG, [1, 2, 4], {}, "move"),
        ([1, 2, 4], pd.Series(["a", "b", "c"], name="make"), {}, "'make'.*text"),
        (pd.DataFrame(np.eye(3)[:, :2], columns=["a", "a"]), [1, 2, 4], {}, "'a'"),
        (pd.Series([1, 2, 3]), pd.Series([1, 2, 4], index=[2, 1, 0]), {}, "indexes of X and y"),
        (
            [1, 2, 3],
            pd.Series([1, 2, 4]),
            {"weights": pd.Series([1, 1, 1], index=[1, 2, 3])},
            "y and weights",
        ),
        (np.zeros((3, 10**6)), [1, 2, 4], {}, "limit is 5,000 columns"),
        ([1e-200, 2e-200, 4e-200], [1e200, 3e200, 4e200], {}, "units"),
        ([1, 2, 3], [1, 2, 4], {"missing": "skip"}, "'raise', 'drop'"),
        ([1, 2, 3], [1, 2, 4], {"intercept": "no"}, "True or False"),
        ([1, 2, 3], [1, 2, 4], {"threads": 0}, "threads"),
    ],
)
def test_refusals(verb, X, y, options, message):
    with pytest.raises(cr.InputError, match=message) as caught:
        verb(X, y, **options)
    assert isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_nanosecond_timestamps_that_stay_distinct_are_accepted(rng):
    seconds, y = np.arange(30) * 3600, rng.normal(size=30)
    nanoseconds = (1_700_000_000 + seconds) * 10**9 + 1
    assert_allclose(cr.fit(nanoseconds, y).coef * 1e9, cr.fit(seconds, y).coef)


@VERBS
@pytest.mark.parametrize("library", [pd, pl])
def test_named_columns_are_matched_by_name(data, verb, library):
    X, y = data
    columns = dict(zip("abc", X.T, strict=True))
    result = verb(library.DataFrame(columns), y)
    shuffled = library.DataFrame({"note": ["text"] * 40} | dict(reversed(columns.items())))
    assert_array_equal(result.predict(shuffled), result.predict(X))
    with pytest.raises(cr.InputError, match="no column 'b'"):
        result.predict(shuffled[["a", "c"]])


@VERBS
def test_offsets_and_weights_by_column_name(data, verb):
    X, y = data
    frame = pd.DataFrame({"x": X[:, 0], "known": X[:, 1], "w": -X[:, 2]})
    named = verb(frame, y, offset="known", weights="w")
    plain = verb(X[:, 0], y - X[:, 1], weights=-X[:, 2])
    assert_allclose(named.predict(frame), plain.predict(X[:, 0]) + X[:, 1])
    with pytest.raises(cr.InputError, match="fitted with an offset"):
        named.predict(frame[["x"]])


@VERBS
def test_new_rows_are_checked(data, verb):
    result = verb(*data)
    with pytest.raises(cr.InputError, match="2 columns, but the model has 3"):
        result.predict(np.ones((4, 2)))
    with pytest.raises(cr.InputError, match="column 2, row 0"):
        result.predictive([[1, 2, np.nan]])
    for bad, text in (np.nan, "Missing"), (-np.inf, "Infinite"):
        with pytest.raises(cr.InputError, match=f"{text}.*column 1, row 1"):
            result.predict([[1, 2, 3], [1, bad, 3]])
    assert result.predictive(np.empty((0, 3))).interval().shape == (0, 2)


def test_a_row_of_a_frame_is_one_row(data):
    frame = pd.DataFrame(data[0], columns=list("abc")).assign(note="text")
    for names in ["a"], ["c", "a"]:
        fit = cr.fit(frame[names], data[1])
        assert_array_equal(fit.predict(frame.iloc[3]), fit.fitted[3:4])
    with pytest.raises(cr.InputError, match="the model uses"):
        cr.fit(frame[["a"]], data[1]).predict(frame[["b"]].iloc[0])


def test_cluster_labels_are_checked_like_other_columns(data):
    X, y = pd.DataFrame(data[0]), data[1]
    labels = pd.DataFrame({"g": np.arange(40) // 5})
    with pytest.raises(cr.InputError, match="indexes of X and cluster"):
        cr.fit(X, y, cluster=labels[::-1])
    assert cr.fit(X, y, cluster=[1, 2, 3, pd.NA] * 10, missing="drop").n_dropped == 10


def test_wide_integers():
    assert_allclose(cr.fit(pl.Series([1, 2, 3], dtype=pl.Int128), [2, 4, 6]).coef, 2)
