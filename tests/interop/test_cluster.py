"""A real cluster of worker processes, on loopback."""

import os
import sys
import uuid
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from partitioned import CASES, CHUNKS, assert_same, make_table

import credibly as cr
from credibly.data.rows import Rows

# distributed leaves sockets to the garbage collector when a worker dies.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def files(client, tmp_path_factory):
    table, folder = make_table(), tmp_path_factory.mktemp("parquet")
    for index, part in enumerate(np.split(np.arange(len(table)), np.cumsum(CHUNKS)[:-1])):
        table.iloc[part].to_parquet(folder / f"part.{index}.parquet", index=False)
    return dd.read_parquet(folder), table


@pytest.mark.parametrize("case", [0, 1, 4, 6, 7, 8])
def test_parquet_files(files, case, monkeypatch):
    (verb, formula, options), (frame, table) = CASES[case], files
    expected, arrivals = verb(formula, table, missing="drop", **options), []
    monkeypatch.setattr(Rows, "__setstate__", lambda *_: arrivals.append(1), raising=False)
    found = verb(formula, frame, missing="drop", **options)
    assert not arrivals
    assert_same(found, expected)


def test_arrays_use_one_thread_a_task(client, rng):
    X, y = rng.normal(size=(200_000, 8)), rng.integers(2, size=200_000)
    lazy = da.concatenate(
        [
            da.from_delayed(client.scatter(part), part.shape, float)
            for part in np.split(X, [120_000])
        ]
    )
    fit = cr.fit(lazy, da.from_array(y.astype(np.int8)), family="binomial")
    assert_same(fit, cr.fit(X, y, family="binomial"))
    assert_allclose(fit.predict(lazy).compute(), fit.predict(X))
    if sys.platform == "linux":
        names = client.run(
            lambda: [one.read_text() for one in Path("/proc/self/task").glob("*/comm")]
        )
        assert not any("credibly" in name for some in names.values() for name in some)


def test_arrays_from_a_shuffle_are_refused(files):
    frame = files[0][["x", "y", "site"]]
    for moved in frame.shuffle("site"), frame.merge(frame[["site"]], broadcast=False):
        with pytest.raises(cr.InputError, match="shuffled"):
            cr.fit(moved[["x"]].values, moved["y"].values)


def test_an_error_comes_back_with_its_place(files):
    with pytest.raises(cr.InputError, match=r"partition \d: Missing.*column 'gaps', row \d"):
        cr.fit("y ~ gaps", files[0])


@pytest.mark.parametrize(("verb", "survived"), [(cr.fit, 2), (cr.posterior, 8)])
def test_a_worker_is_killed_part_way(client, tmp_path, verb, survived):
    table = make_table()

    def read(part, fatal):
        """The first worker to read the last partition in a later pass dies."""
        if fatal and part[-1] == len(table) - 1:
            (tmp_path / uuid.uuid4().hex).touch()
            if len(list(tmp_path.iterdir())) == survived + 1:
                os._exit(1)
        return table.iloc[part]

    options = {"family": "binomial"} | ({"seed": 0} if verb is cr.posterior else {})
    parts = np.array_split(np.arange(len(table)), 5)
    before = set(client.run(os.getpid).values())
    calm, shaken = (
        verb("won ~ x + z", dd.from_map(read, parts, fatal=fatal, meta=table[:0]), **options)
        for fatal in (False, True)
    )
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before
    assert_array_equal(shaken.interval(), calm.interval())
    assert_same(shaken, verb("won ~ x + z", table, **options))
