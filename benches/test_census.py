"""How default posteriors fare on real tables, and on simulated data that say little."""

import os
from collections import Counter

import census
import numpy as np
import pytest
import scant_data

TABLES = 160
SEED = int(os.environ.get("CREDIBLY_CENSUS_SEED", 2027))


def test_census(benchmark, limit, tabulate):
    models = [one for some in census.tables(SEED, TABLES) for one in some]
    outcomes = benchmark.pedantic(lambda: list(map(census.judge, models)))
    families = list(dict.fromkeys(model.family for model in models))
    tally = Counter((one.verdict, one.model.family) for one in outcomes)
    for verdict, _ in Counter(one.verdict for one in outcomes).most_common():
        counts = (str(tally[verdict, family]) for family in families)
        tabulate((f"{len(models):,} models", *families), verdict, *counts)
    for model, verdict, seconds, _ in sorted(outcomes, key=lambda one: -one.seconds)[:5]:
        cells = f"{model.table}, {model.shape}", model.family, verdict, f"{seconds:.1f} s"
        tabulate(("Slowest", "Family", "Verdict", "Time"), *cells)
    for model, verdict, _, shift in outcomes:
        if verdict not in census.EXPLAINED and not verdict.startswith(census.REFUSALS):
            cells = f"{model.table}, {model.shape}", model.family, verdict, f"{shift:.2f}"
            tabulate(("Unexplained", "Family", "Verdict", "Shift"), *cells)
    seconds = sorted(one.seconds for one in outcomes)
    limit("Census, median time of a posterior", 1e3 * seconds[len(seconds) // 2], None, "ms")
    far = [one for one in outcomes if one.model.shape == "quadratic" and one.shift > 2]
    limit("Census, quadratic models over two errors from the estimate", len(far), None, "")
    verdicts = [one.verdict for one in outcomes]
    limit("Census, posteriors that leave the likelihood", verdicts.count(census.LEAVES), 0, "")
    limit("Census, ConvergenceError", sum("Convergence" in one for one in verdicts), 0, "")
    assert len({model.table for model in models}) == TABLES


@pytest.mark.parametrize("case", scant_data.CASES)
def test_coverage(benchmark, limit, case):
    count, rng = 1000, np.random.default_rng(SEED)
    covered = benchmark.pedantic(scant_data.times_covered, (case, count, rng))
    name = case.__name__.replace("_", " ")
    limit(f"95% intervals that miss: {name}", 100 * (1 - covered / count), 10, "%")
    assert covered > 0.8 * count
