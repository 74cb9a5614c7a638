"""Results are immutable values, whatever happens to the arrays that they came from."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr

VERBS = pytest.mark.parametrize("verb", [cr.fit, cr.posterior])


@VERBS
def test_results_cannot_be_changed(data, verb):
    result = verb(*data)
    with pytest.raises(AttributeError):
        result.coef = np.zeros(3)
    for name in "coef", "cov", "stderr" if verb is cr.fit else "draws":
        with pytest.raises(ValueError, match="read-only"):
            getattr(result, name)[0] = 0


def test_a_small_fit_outlives_changes_to_its_arrays(data):
    X, y = data
    expected = y - cr.fit(X, y).predict(X)
    fit = cr.fit(X, y)
    X[:], y[:] = 0, 0
    assert_allclose(fit.residuals, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("target", ["X", "y", "weights", "offset"])
def test_a_large_fit_notices_changes_to_its_arrays(rng, order, target):
    arrays = {name: rng.random(50_001) for name in ("y", "weights", "offset")}
    arrays["X"] = np.asarray(rng.random((50_001, 5)), order=order)
    before = {name: values.copy() for name, values in arrays.items()}
    fit = cr.fit(**arrays)
    stderr = cr.fit(**arrays, cov="HC3").stderr
    assert all(np.array_equal(arrays[name], before[name]) for name in arrays)
    arrays[target].flat[777] = np.nextafter(arrays[target].flat[777], 2)
    with pytest.raises(cr.InputError, match="have changed"):
        _ = fit.residuals
    assert_allclose(fit.stderr, stderr, rtol=0.3)


@VERBS
def test_results_pickle(rng, verb):
    X = rng.normal(size=(100_000, 8))[:, ::2]
    result = verb(X, X[:, 0] + rng.normal(size=len(X)))
    copy = pickle.loads(pickle.dumps(result))
    name = "residuals" if verb is cr.fit else "draws"
    assert_array_equal(getattr(copy, name), getattr(result, name))
    assert pickle.loads(pickle.dumps(copy.summary())) == result.summary()


@VERBS
def test_names_stay_text(data, verb):
    names = ["<b>bold</b>", "$x$ & y", "two\nlines\x1b[2J"]
    summary = verb(pd.DataFrame(data[0], columns=names), pd.Series(data[1], name="<i>")).summary()
    assert names[0] in str(summary)
    assert "two\\nlines\\x1b[2J" in repr(summary)
    assert "&lt;b&gt;bold&lt;/b&gt;" in summary._repr_html_()
    assert "<i>" not in summary._repr_html_()


def test_the_summary_shows_enough_digits_to_tell_the_ends_apart(rng):
    x = rng.normal(size=100)
    fit = cr.fit(x, 1e6 + x + 0.01 * rng.normal(size=100))
    cells = next(
        line for line in fit.summary().splitlines() if line.startswith("intercept")
    ).split()
    assert_allclose(
        [float(cell) for cell in cells[-2:]], fit.interval()[0], rtol=0, atol=fit.stderr[0] / 10
    )


def test_statistics_merge_in_any_order_and_by_name(data):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abc"))
    parts = [
        cr.SufficientStatistics.from_data(frame[:0], y[:0]),
        cr.SufficientStatistics.from_data(frame[:2], y[:2]),
        cr.SufficientStatistics.from_data(frame[2:][["c", "a", "b"]], y[2:]),
    ]
    whole = cr.fit(frame, y)
    for merged in sum(parts), parts[1] + parts[0] + pickle.loads(pickle.dumps(parts[2])):
        assert_allclose(cr.fit(merged).interval(), whole.interval(), rtol=1e-13)
        assert_allclose(merged.sds, np.column_stack([X, y]).std(axis=0, ddof=1))
    with pytest.raises(cr.InputError, match="needs the training rows"):
        _ = cr.fit(sum(parts)).residuals
    with pytest.raises(cr.InputError, match="3 predictors cannot merge"):
        _ = parts[1] + cr.SufficientStatistics.from_data(X[:, :2], y)
