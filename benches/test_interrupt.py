"""How soon Ctrl-C stops each kind of long call."""

import signal
import time

import dask.array as da
import numpy as np
import pytest
from problems import linear, logistic

import credibly as cr

MOMENTS = [0.05, 0.2, 0.4, 0.6, 0.8]


def calls():
    X, y, *_ = linear(10**5, 500)
    wide = np.random.default_rng(0).normal(size=(3000, 2000))
    close = np.column_stack([wide[:, :1000], wide[:, 0] + 1e-9 * wide[:, -1]])
    counts, tall = np.round(np.exp(y / 2)), X.reshape(-1, 20)
    fit = cr.fit(tall[:, :3], tall[:, 3] > 0, family="binomial")
    heavy = cr.posterior(tall[:500, :3], tall[:500, 4] ** 3, family="student_t")
    lasso = cr.Prior(coef=cr.Laplace(0, 0.01), sigma=1)
    rare = X[:2000, 0] > 2
    table = {"y": tall[: 10**6, 0], "x": tall[: 10**6, 1], "g": np.arange(10**6) % 99}
    rng, outcome = np.random.default_rng(1), tall[:100_000, 0] + tall[:100_000, 1]
    g, h = rng.integers(3000, size=(2, 100_000))
    crossed = {"y": outcome + np.sin(g) + np.cos(h), "x": tall[:100_000, 1], "g": g, "h": h}
    binary = {"y": outcome + 3 * np.sin(g) > 0, "x": crossed["x"], "g": g * 9 + h % 9, "h": h % 50}
    binary = {name: column[g < 900] for name, column in binary.items()}
    few = {name: column[:3000] for name, column in crossed.items()} | {"g": g[:3000] % 60}
    # Dask copies the array here, which nothing can interrupt.
    partitioned = da.from_array(X, (10**4, -1))
    steps, endless = (cr.GradientDescent(max_epochs=k, tol=None) for k in (20, 50_000))
    return {
        "2,000 columns": lambda: cr.fit(wide, y[:3000]),
        "double-double": lambda: cr.fit(close, y[:3000]),
        "robust errors": lambda: cr.fit(X, y, cov="HC3"),
        "posterior": lambda: cr.posterior(wide[:, :1000], y[:3000]),
        "Newton": lambda: cr.fit(X, counts, family="negative_binomial"),
        "lasso": lambda: cr.fit(wide[:, :1000], y[:3000], prior=lasso),
        "absolute loss": lambda: cr.fit(tall[: 10**6], tall[-(10**6) :, 0], loss="absolute"),
        "full batch": lambda: cr.fit(X, y > 0, family="binomial", solver=steps),
        "full batch, by statistics": lambda: cr.fit(X[:9000], y[:9000], solver=endless),
        "single rows": lambda: cr.fit(X, y, solver=cr.GradientDescent(1, max_epochs=2, tol=None)),
        "independent proposals": lambda: cr.posterior(X[:, :50], y > 0, family="binomial"),
        "NUTS": lambda: cr.posterior(X[:2000, 1:60], rare, family="binomial"),
        "leave-one-out": lambda: cr.posterior(X[:9000, :9], y[:9000] > 0, family="binomial").loo(),
        "variational": lambda: cr.posterior(
            X[:, :9], y > 0, family="binomial", method="variational"
        ),
        "a Python density": lambda: cr.sample(lambda x: -0.5 * x @ x, np.zeros(12)),
        "formula": lambda: cr.fit("y ~ C(g) + bs(x, 9)", table),
        "crossed groups": lambda: cr.fit("y ~ x + (1 | g) + (1 | h)", crossed).df_satterthwaite,
        "many slopes": lambda: cr.fit("y ~ x + (bs(x, 14) | g)", few),
        "quadrature": lambda: cr.fit("y ~ x + (1 | g)", binary, family="binomial"),
        "propagation": lambda: cr.fit("y ~ x + (1 | g) + (1 | h)", binary, family="binomial"),
        "Dask": lambda: cr.fit(partitioned, y > 0, family="binomial"),
        "predictive": lambda: fit.predictive(tall[:200_000, :3], trials=20).interval(),
        "predictive of draws": lambda: heavy.predictive(tall[:4000, :3]).hdi(),
        "simulation": lambda: heavy.simulate(tall[:20_000, :3], draws=1000),
    }


def delay(call, after):
    """The seconds from an interrupt to its exception, or None if the call ended first."""
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return time.perf_counter() - start - after
    return None


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timer")
def test_interrupts(benchmark, limit):
    def measure():
        delays = []
        for name, call in calls().items():
            start = time.perf_counter()
            call()
            whole = time.perf_counter() - start
            for moment in MOMENTS:
                found = delay(call, moment * whole)
                delays += [] if found is None else [(found, name)]
                # Abandoned linear algebra finishes in the background.
                time.sleep(min(whole, 1))
        return delays

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        delays = benchmark.pedantic(measure)
    finally:
        signal.signal(signal.SIGALRM, previous)
    worst, name = max(delays)
    limit(f"Ctrl-C, slowest of {len(delays)} ({name})", 1e3 * worst, 200, "ms")
    X, y, coef, _ = logistic(10**5, 200)
    np.testing.assert_allclose(cr.fit(X, y, family="binomial").coef, coef, atol=1e-8)
