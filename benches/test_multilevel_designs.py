"""Posteriors of random designs with group effects: nearly all converge, and the rest raise."""

import time

import numpy as np
from test_lme4 import design

import credibly as cr

SEEDS = range(1000, 1300)


def sampled(seed):
    """The diagnostics, and the time."""
    one, start = design(seed), time.perf_counter()
    try:
        post = cr.posterior(one.formula, one.table, family=one.family, seed=seed)
    except cr.ConvergenceError as error:
        post = error.result
    return post.diagnostics, time.perf_counter() - start


def test_random_designs(benchmark, tabulate):
    found, seconds = zip(*benchmark.pedantic(lambda: list(map(sampled, SEEDS))), strict=True)
    counts = {
        "Posteriors": len(found),
        "Converged": sum(one.converged for one in found),
        "By NUTS": sum(one.sampler == "nuts" for one in found),
        "With a divergence": sum(one.divergences > 0 for one in found),
        "Median, ms": 1000 * np.median(seconds),
        "Slowest, ms": 1000 * max(seconds),
    }
    tabulate(tuple(counts), *(f"{count:,.0f}" for count in counts.values()))
    assert counts["Converged"] >= 0.99 * len(found)
