"""Memory and import time, each measured in a new process."""

import statistics
import subprocess
import sys

import pytest
from problems import size

# Linux only: it resets the high-water mark of resident memory, and reads it after the fit.
MEMORY = """
import re, sys
from pathlib import Path
import numpy as np, credibly as cr

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

verb, rows, columns, dtype, order = sys.argv[1:]
X = np.empty((int(rows), int(columns)), dtype, order)
rng = np.random.default_rng(0)
rng.standard_normal(dtype=dtype, out=X)
y = X[:, 0] + rng.standard_normal(len(X), dtype=dtype)
if verb.startswith("logistic"):
    y = (X[:, 0] + rng.logistic(size=len(X)) > 0).astype(dtype)
Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
call = cr.posterior if verb.endswith("posterior") else cr.fit
result = call(X, y, family="binomial" if verb.startswith("logistic") else "gaussian")
assert abs(result.coef[0] - 1) < 0.04 and np.isfinite(result.cov).all()
print((kilobytes("VmHWM") - before) * 1024 / 1e6, X.nbytes / 1e6)
"""

SPARSE = (
    MEMORY[: MEMORY.index("verb, rows")]
    + """
from scipy import sparse

form, rows, rng = sys.argv[1], 4 * 10**6, np.random.default_rng(0)
codes, x = rng.integers(0, 600, rows), rng.normal(size=rows)
y = x + codes % 3 + rng.normal(size=rows)
X, size = {"y": y, "x": x, "g": codes}, 4 * rows
if form != "codes":
    levels = sparse.csr_array((np.ones(rows), codes, np.arange(rows + 1)))
    X = sparse.hstack([sparse.csr_array(x[:, None]), levels[:, 1:]], form)
    size = (X.data.nbytes + X.indices.nbytes + X.indptr.nbytes) / 10
cr.fit("y ~ x + C(g)", {"y": y[:9], "x": x[:9], "g": codes[:9] % 2})
Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
fit = cr.fit("y ~ x + C(g)", X) if form == "codes" else cr.fit(X, y)
assert abs(fit.coef[0] - 1) < 0.01
print((kilobytes("VmHWM") - before) * 1024 / 1e6, size / 1e6)
"""
)

IMPORT = """
import time, numpy
start = time.perf_counter()
import credibly
print(1e3 * (time.perf_counter() - start))
credibly.fit([1, 2, 3], [1, 3, 4]).stderr
print(1e3 * (time.perf_counter() - start))
"""


STREAM = """
import re, sys, time
import numpy as np, credibly as cr

rng, coef, seconds = np.random.default_rng(0), np.linspace(-1, 1, 20), 0.0
total = 0
for chunk in range(int(sys.argv[1]) // 10**5):
    X = rng.random((10**5, 20)) + chunk
    y = X @ coef + rng.standard_normal(len(X))
    start = time.perf_counter()
    total += cr.SufficientStatistics.from_data(X, y)
    seconds += time.perf_counter() - start
fit = cr.fit(total)
assert fit.n_rows == int(sys.argv[1]) and np.all(np.abs(fit.coef - coef) < 5 * fit.stderr[1:])
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(seconds, int(peak) * 1024 / 1e6)
"""


def measure(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command).split()]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize(
    ("verb", "rows", "columns"),
    [
        ("fit", 10**6, 50),
        ("fit", 10**5, 500),
        ("logistic", 10**6, 20),
        ("logistic", 10**5, 200),
        ("logistic posterior", 10**5, 20),
        ("posterior", 10**6, 50),
        ("posterior", 10**5, 500),
    ],
)
def test_memory(benchmark, limit, verb, rows, columns):
    layouts = [(dtype, order) for dtype in ("float64", "float32") for order in "CF"]
    results = benchmark.pedantic(
        lambda: [measure(MEMORY, verb, rows, columns, *layout) for layout in layouts]
    )
    added, most = max(
        ((added, 0.1 * held + 30) for added, held in results), key=lambda pair: pair[0] / pair[1]
    )
    limit(f"Memory added by {verb}, {size(rows, columns)}, worst layout", added, most, "MB")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_a_stream(benchmark, limit, monkeypatch):
    """Generated chunks of 100,000 rows, whose means drift. The time leaves out generating them."""
    # Idle BLAS threads would spin after each product that makes a response.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    (tenth, _), (whole, peak) = benchmark.pedantic(lambda: [measure(STREAM, 10**k) for k in (7, 8)])
    limit(f"Stream of {size(10**8, 20)}: peak memory of the process", peak, 500, "MB")
    limit(f"Stream of {size(10**8, 20)}: time", whole, None, "s")
    limit("The same, over the time of a tenth of the rows", whole / tenth, 12, "")


def test_import_time(benchmark, limit):
    """Modules load on first use, so the time to a first fit is shown too. It has no target."""
    bare, used = zip(*benchmark.pedantic(lambda: [measure(IMPORT) for _ in range(11)]), strict=True)
    limit("Import, after NumPy", statistics.median(bare), 50, "ms")
    limit("Import and a first small fit, after NumPy", statistics.median(used), None, "ms")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize("form", ["codes", "csr", "csc"])
def test_memory_of_many_levels(limit, form):
    """A factor may take an integer a row, and a sparse matrix a tenth of its size."""
    added, allowed = measure(SPARSE, form)
    matrices = 8 * 8 * 600**2 / 1e6
    limit(
        f"Memory added by fit, 4e6 rows of 600 levels as {form}",
        added,
        allowed + 30 + matrices,
        "MB",
    )
