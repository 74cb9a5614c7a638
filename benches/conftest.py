"""Collects the timings, and ends the run with a table of ratios against their targets."""

import statistics
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

# The contestants take turns, so that a busy spell of the machine falls on them all.
TURNS = 3
# BLAS and OpenMP threads spin for a while after a call, at the next contestant's expense.
SETTLING_SECONDS = 0.3

timings = defaultdict(lambda: defaultdict(list))
targets = {}
limits = []
tables = defaultdict(list)
survey = []


class Limit(NamedTuple):
    work: str
    measured: float
    most: float | None
    unit: str


class Surveyed(NamedTuple):
    seed: int
    work: str
    table: str
    ours: float
    peer: str
    theirs: float
    allowed: float

    @property
    def over_the_floor(self):
        return self.ours / (self.theirs + self.allowed)


def pytest_generate_tests(metafunc):
    if "contestant" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("contestants")
        count, names = marker.kwargs.get("turns", TURNS), marker.args
        turns = [(turn, name) for turn in range(count) for name in names]
        metafunc.parametrize(
            "contestant", [name for _, name in turns], ids=[f"{n}-{t}" for t, n in turns]
        )


def pytest_configure(config):
    config.addinivalue_line("markers", "contestants(*names, turns): ours first, then the peers")


@pytest.fixture
def race(benchmark, contestant, request):
    """Times the contestant's call and returns its result, for the benchmark to check.

    Times are divided by `worth(result)`, where results differ in how much they give. A call
    that takes seconds may run `once` in each turn.
    """

    def run(work, target, calls, worth=lambda _: 1, once=False):
        benchmark.group = work
        ours = request.node.get_closest_marker("contestants").args[0]
        targets[work] = ours, target
        time.sleep(SETTLING_SECONDS)
        result = (benchmark.pedantic if once else benchmark)(calls[contestant])
        timings[work][contestant] += (np.array(benchmark.stats.stats.data) / worth(result)).tolist()
        return result

    return run


@pytest.fixture
def limit():
    """Records a measurement that has a ceiling."""
    return lambda *fields: limits.append(Limit(*fields))


@pytest.fixture
def tabulate():
    """Adds a row to the table that has these headings."""
    return lambda headings, *cells: tables[headings].append(cells)


@pytest.fixture
def surveyed():
    """Records a row of the survey."""
    return lambda *fields: survey.append(Surveyed(*fields))


def duration(seconds):
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.4g} ms"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    terminalreporter.section("ratios of median times")
    write("| Work | Ours | Fastest peer | Its time | Ratio | Target | |")
    write("| --- | ---: | --- | ---: | ---: | ---: | --- |")
    for work, (ours, target) in targets.items():
        medians = {name: statistics.median(data) for name, data in timings[work].items()}
        if ours in medians and len(medians) > 1:
            own = medians.pop(ours)
            peer = min(medians, key=medians.get)
            ratio = medians[peer] / own
            cells = [
                work,
                duration(own),
                peer,
                duration(medians[peer]),
                f"{ratio:.3g}",
                "" if target is None else f"{target:.3g}",
                "" if target is None else "met" if ratio >= target else "MISSED",
            ]
            write(f"| {' | '.join(cells)} |")
    write("\n| Work | Measured | At most | |\n| --- | ---: | ---: | --- |")
    for work, measured, most, unit in limits:
        cells = [work, f"{measured:.3g} {unit}".strip(), "", ""]
        if most is not None:
            cells[2:] = f"{most:.3g} {unit}".strip(), "met" if measured <= most else "MISSED"
        write(f"| {' | '.join(cells)} |")
    for headings, rows in tables.items():
        write(f"\n| {' | '.join(headings)} |\n| --- |{' ---: |' * (len(headings) - 1)}")
        for cells in rows:
            write(f"| {' | '.join(cells)} |")
    if survey:
        write_survey(write)


def write_survey(write):
    misses = sum(row.over_the_floor > 1 for row in survey)
    write(f"\nThe survey, worst first: {misses} of {len(survey)} miss. Seed {survey[0].seed}.\n")
    write("| Work | Table | Ours | Peer | Its time | Ratio | Floor |")
    write("| --- | --- | ---: | --- | ---: | ---: | --- |")
    for row in sorted(survey, key=lambda row: -row.over_the_floor):
        cells = [row.work, row.table, duration(row.ours), row.peer, duration(row.theirs)]
        cells += f"{row.theirs / row.ours:.3g}", "MISSED" if row.over_the_floor > 1 else "met"
        write(f"| {' | '.join(cells)} |")
