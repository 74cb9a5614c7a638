"""Fits on a cluster of two worker processes, beside Dask's own. The data are persisted there."""

import dask.array as da
import numpy as np
import pytest
from dask_glm import algorithms, families
from distributed import Client, LocalCluster, wait
from problems import linear, logistic, size

import credibly as cr

ROWS, COLUMNS, PARTITIONS = 4 * 10**6, 20, 16
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


def persisted(client, problem):
    """The peers get their column of ones in advance."""
    X, y, *answer = problem(ROWS, COLUMNS)
    workers, lazy = list(client.scheduler_info()["workers"]), []
    for array in X, np.column_stack([np.ones(ROWS), X]), y:
        parts = [
            da.from_delayed(client.scatter(part, workers[k % 2], hash=False), part.shape, float)
            for k, part in enumerate(np.split(array, PARTITIONS))
        ]
        lazy.append(da.concatenate(parts).persist())
    wait(lazy)
    return *lazy, *answer


@pytest.fixture(scope="module")
def linear_data(client):
    return persisted(client, linear)


@pytest.fixture(scope="module")
def logistic_data(client):
    return persisted(client, logistic)


def ours(X, y, stderr, **options):
    fit = cr.fit(X, y, **options)
    np.testing.assert_allclose(fit.stderr[1:], stderr, rtol=1e-6)
    return fit.params


@pytest.mark.contestants("credibly", "dask.array.linalg.lstsq", turns=5)
def test_least_squares(race, contestant, linear_data):
    X, with_ones, y, coef, stderr = linear_data
    calls = {
        "credibly": lambda: ours(X, y, stderr),
        "dask.array.linalg.lstsq": lambda: da.linalg.lstsq(with_ones, y)[0].compute(),
    }
    found = race(f"Least squares on a cluster, {size(ROWS, COLUMNS)}", 5, calls, once=True)
    assert np.all(np.abs(found[1:] - coef) < 0.01 * stderr)


@pytest.mark.contestants("credibly", "dask-glm, Newton")
def test_logistic(race, contestant, logistic_data):
    """The tolerance is the loosest power of ten that gives the answer. L-BFGS is far slower."""
    X, with_ones, y, coef, stderr = logistic_data
    peer = {"X": with_ones, "y": y, "family": families.Logistic}
    calls = {
        "credibly": lambda: ours(X, y, stderr, family="binomial"),
        "dask-glm, Newton": lambda: algorithms.newton(**peer, tol=1e-2),
    }
    found = race(f"Logistic fit on a cluster, {size(ROWS, COLUMNS)}", 5, calls, once=True)
    assert np.all(np.abs(found[1:] - coef) < 0.01 * stderr)
