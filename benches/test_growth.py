"""Every kind of model at ten times the size: its time, its memory, and how soon Ctrl-C stops it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from every_model import CALLS, estimates, made, table
from numpy.testing import assert_allclose
from test_interrupt import delay

ROWS = {"fit": 100_000, "posterior": 2000}
# In a process of its own, whose peak memory is then this call's.
MEASURED = """
import json, re, sys, time
from every_model import made, table

def used(field):
    with open("/proc/self/status") as status:
        return int(re.search(field + r":\\s*(\\d+)", status.read())[1]) / 1e3

def timed(rows):
    start = time.perf_counter()
    made(name, verb, rows)
    return time.perf_counter() - start

name, verb, size = json.loads(sys.argv[1])
small, large = (table(rows, levels=rows // 100) for rows in (size, 10 * size))
first = min(timed(small) for _ in range(3))
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")
before = used("VmRSS")
print(first, timed(large), used("VmHWM") - before)
"""
HEADINGS = "Model", "Rows", "Time", "Times a tenth's", "Memory added", "Ctrl-C"


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize(("name", "verb"), CALLS)
def test_ten_times_the_size(benchmark, tabulate, name, verb):
    size, tests = ROWS[verb], Path(__file__).parent.parent / "tests"
    command = [sys.executable, "-c", MEASURED, json.dumps([name, verb, size])]
    options = {"cwd": tests, "check": True, "capture_output": True}
    first, seconds, memory = map(
        float, benchmark.pedantic(subprocess.run, [command], options).stdout.split()
    )
    rows = table(10 * size, levels=size // 10)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        wait = delay(lambda: made(name, verb, rows), seconds / 3)
    finally:
        signal.signal(signal.SIGALRM, previous)
    cells = (
        f"{10 * size:,}",
        f"{1e3 * seconds:,.0f} ms",
        f"{seconds / first:.1f}",
        f"{memory:.0f} MB",
    )
    stopped = "" if wait is None else f"{1e3 * wait:.0f} ms"
    tabulate(HEADINGS, f"{name}, {verb}", *cells, stopped)
    if verb == "fit" and name in ("gamma", "lognormal", "vary", "slopes", "absorbed", "two-way"):
        found = made(name, verb, rows)
        assert_allclose(estimates(found)[found.names.index("x")], 0.5, atol=0.02)
