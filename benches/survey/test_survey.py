"""Every feature beside a peer, on tables that no other benchmark uses."""

import importlib
import statistics
import time
from functools import lru_cache

import numpy as np
import pytest
import survey

for module in "fits", "results", "posteriors", "latent":
    importlib.import_module(module)

pytestmark = pytest.mark.filterwarnings("ignore")
# The floor: no call is slower than its peer by more than this.
ALLOWED_SECONDS = 5e-4
# BLAS and OpenMP threads spin for a while after a call, at the other side's expense.
SETTLING_SECONDS = 0.1
CASES = [
    pytest.param(size, one, side, id=f"{size}: {one.work}: {side}")
    for size in survey.ROWS
    for one in survey.CALLS
    if size in one.sizes
    for side in ("peer", "ours")
]


@lru_cache(maxsize=1)
def prepared(size, call):
    """Both sides' calls, and a place for their answers and times."""
    return dict(zip(("ours", "peer"), call.prepare(survey.table(size)), strict=True)), {}


@pytest.mark.benchmark(max_time=0.1, min_rounds=2)
@pytest.mark.parametrize(("size", "call", "side"), CASES)
def test_a_call(benchmark, surveyed, size, call, side):
    calls, found = prepared(size, call)
    # A first call imports what it needs.
    answer = np.asarray(calls[side](), float)
    time.sleep(SETTLING_SECONDS)
    benchmark(calls[side])
    found[side] = answer, statistics.median(benchmark.stats.stats.data)
    assert np.isfinite(answer).all()
    if len(found) == 2:
        (ours, own_time), (peer, peer_time) = found["ours"], found["peer"]
        table = survey.table(size).name
        surveyed(survey.SEED, call.work, table, own_time, call.peer, peer_time, ALLOWED_SECONDS)
        slack = call.tolerance * (abs(peer) + np.median(abs(peer))) + 1e-12
        assert ours.shape == peer.shape
        assert (abs(ours - peer) / slack).max() <= 1
