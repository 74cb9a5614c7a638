"""Draws how the time of a fit grows with rows, columns and threads, for the manual."""

import os
import statistics
import timeit
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from problems import design

import credibly as cr

SWEEPS = {
    "rows (20 columns)": {10**k: (10**k, 20, None) for k in range(2, 8)},
    "columns (100,000 rows)": {p: (10**5, p, None) for p in (2, 5, 20, 50, 200, 500)},
    "threads (1,000,000 by 20)": {k: (10**6, 20, k) for k in range(1, os.cpu_count() + 1)},
}


def milliseconds(rows, columns, threads):
    rng = np.random.default_rng(0)
    X, coef = design(rows, columns, rng)
    y = np.einsum("ij,j", X, coef) + rng.logistic(size=rows)
    calls = partial(cr.fit, X, y), partial(cr.fit, X, 1.0 * (y > 0), family="binomial")
    times = (timeit.repeat(partial(call, threads=threads), number=1, repeat=7) for call in calls)
    return [1e3 * statistics.median(some) for some in times]


figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for ax, (name, sweep) in zip(axes, SWEEPS.items(), strict=True):
    times = [milliseconds(*shape) for shape in sweep.values()]
    ax.plot(list(sweep), times, "o-", label=["least squares", "logistic"])
    ax.set(xlabel=name, ylabel="milliseconds")
    ax.set(
        **(
            {"xticks": list(sweep), "ylim": 0}
            if "threads" in name
            else {"xscale": "log", "yscale": "log"}
        )
    )
    ax.grid(alpha=0.3)
axes[0].legend()
figure.savefig(Path(__file__).parent.parent / "docs" / "images" / "scaling.png", dpi=90)
