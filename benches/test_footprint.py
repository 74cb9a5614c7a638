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

IMPORT = """
import time, numpy
start = time.perf_counter()
import credibly
print(1e3 * (time.perf_counter() - start))
credibly.fit([1, 2, 3], [1, 3, 4]).stderr
print(1e3 * (time.perf_counter() - start))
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


def test_import_time(benchmark, limit):
    """Modules load on first use, so the time to a first fit is shown too. It has no target."""
    bare, used = zip(*benchmark.pedantic(lambda: [measure(IMPORT) for _ in range(11)]), strict=True)
    limit("Import, after NumPy", statistics.median(bare), 50, "ms")
    limit("Import and a first small fit, after NumPy", statistics.median(used), None, "ms")
