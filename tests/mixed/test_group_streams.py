"""Gaussian group effects from statistics that merge, and from Dask."""

import pickle
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from grouped_data import assert_same, make_table
from numpy.testing import assert_allclose

import credibly as cr

# In this order, most parts bring new levels of g, and the first has only one.
TABLE = make_table().sort_values("g", ascending=False, ignore_index=True)
TABLE.loc[:99, "f"] = TABLE.f[:100].replace("c", "a")
TABLE.loc[150:159, "z"] = np.nan
BOUNDS = 0, 8, 8, 100, 150, 160, 300
PARTS = [TABLE[start:end] for start, end in pairwise(BOUNDS)]
OPTIONS = {"weights": "w", "missing": "drop"}
of = cr.SufficientStatistics.from_data


def collection(read=lambda part: part):
    return dd.from_delayed([dask.delayed(read)(part) for part in PARTS], meta=TABLE[:0])


@pytest.mark.parametrize("formula", ["y ~ x + z + (x | g) + (1 | h)", "y ~ z + (1 | g/tries)"])
def test_parts_merge_in_any_order(formula):
    each, expected = (
        [of(formula, part, **OPTIONS) for part in PARTS],
        cr.fit(formula, TABLE, **OPTIONS),
    )
    for total in sum(each), sum(each[::-1]), pickle.loads(pickle.dumps(sum(each))):
        assert_same(fit := cr.fit(total), expected)
        assert fit.summary() == expected.summary()
    assert_allclose(fit.predictive(TABLE[:9]).interval(), expected.predictive(TABLE[:9]).interval())


def test_a_stream_learns_its_terms_once_and_gains_levels(tmp_path):
    formula = "y ~ x + f + (I(z / 2) | g)"
    total = of(formula, TABLE[:100], **OPTIONS)
    for part in PARTS[3:]:
        total.save(tmp_path / "sums")
        total = cr.load(tmp_path / "sums")
        total += of(part, like=total, missing="drop")
    assert_same(cr.fit(total, method="ml"), cr.fit(formula, TABLE, method="ml", **OPTIONS))


def test_statistics_of_arrays_whose_columns_change_places():
    first, second = TABLE[:100], TABLE[100:]
    total = of(first[["x", "w"]], first.y, groups=first.g)
    total += of(second[["w", "g", "x"]], second.y, groups="g")
    assert_same(cr.fit(total), cr.fit("y ~ x + w + (1 | g)", TABLE))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda one: one + of("y ~ x", TABLE), "differ in their levels, terms, groups"),
        (lambda one: one + of("y ~ x + (x | g)", TABLE), "differ in their levels, terms, groups"),
        (lambda one: cr.fit(one, family="poisson"), "only for Gaussian"),
        (lambda one: cr.fit(one, groups=TABLE.g), "groups needs the rows"),
        (lambda one: cr.fit(one, prior=cr.Prior(sigma=1.0)), "prior does not go with group"),
        (lambda one: cr.posterior("y ~ x", TABLE).update(one), "differ in their levels"),
        (lambda one: cr.fit(one).fitted, "needs the training rows"),
        (lambda _: of(TABLE, like=of("y ~ f + (f | g)", TABLE[:100])), "'c', a level that the"),
        (lambda _: of(TABLE, like=of("y ~ x", TABLE), groups="g"), "has no group effects"),
    ],
)
def test_what_statistics_refuse(call, message):
    with pytest.raises(cr.InputError, match=message):
        call(of("y ~ x + (1 | g)", TABLE))


@pytest.mark.parametrize(
    ("formula", "passes"), [("y ~ x + (z | g) + (1 | h)", 1), ("y ~ f + (scale(z) || g)", 3)]
)
def test_dask_takes_one_pass_once_the_terms_are_known(formula, passes):
    reads = []
    frame = collection(lambda part: reads.append(1) or part)
    fit, expected = cr.fit(formula, frame, **OPTIONS), cr.fit(formula, TABLE, **OPTIONS)
    assert_same(fit, expected)
    assert fit.summary() == expected.summary()
    assert len(reads) == passes * len(PARTS)
    rows = TABLE.dropna()
    new = dd.from_pandas(rows, 3)
    assert_allclose(fit.predict(new).compute(), expected.predict(rows))
    found = fit.predictive(new, groups=False).interval().compute()
    assert_allclose(found, expected.predictive(rows, groups=False).interval(), rtol=1e-5)


def test_dask_arrays():
    X, y, g = (da.from_array(TABLE[name].to_numpy(), 70) for name in "xyg")
    expected = cr.fit("y ~ x + (1 | g)", TABLE)
    assert_same(fit := cr.fit(X, y, groups=g), expected)
    assert_allclose(fit.predict(X, groups=g).compute(), expected.fitted)


def test_other_families_are_refused_before_any_pass():
    with pytest.raises(cr.InputError, match="the poisson family needs its rows in memory"):
        cr.fit("count ~ x + (1 | g)", collection(lambda _: 1 / 0), family="poisson")
