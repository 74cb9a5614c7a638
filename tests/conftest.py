import gc
import itertools
import os

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
# The peers keep a million objects alive, which makes each full collection slow.
gc.set_threshold(50_000)
EXAMPLES = int(os.environ.get("CREDIBLY_EXAMPLES", 60))
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=EXAMPLES
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(20270101)


@pytest.fixture
def data(rng):
    """Forty rows of three predictors, with noise of unequal size."""
    X = rng.normal(size=(40, 3)) * [1, 5, 0.2] + [0, 10, -3]
    return X, 2 + X @ [1.5, -0.3, 4] + rng.normal(size=40) * (1 + 0.5 * np.abs(X[:, 0]))


@pytest.fixture(autouse=True)
def _repeatable_fresh_seeds(monkeypatch):
    """Calls with no seed still differ from each other, but are the same in every run."""
    make, seeds = np.random.default_rng, itertools.count(1)
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: make([next(seeds), 1] if seed is None else seed)
    )


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
