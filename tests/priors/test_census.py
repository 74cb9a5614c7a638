"""The short form of `benches/test_census.py`."""

import census
import pytest


@pytest.mark.parametrize("seed", range(3))
def test_default_posteriors_of_real_tables(seed):
    models = [one for some in census.tables(seed, 5, max_rows=500) for one in some]
    outcomes = list(map(census.judge, models))
    for model, verdict, *_ in outcomes:
        assert verdict in census.EXPLAINED or verdict.startswith(census.REFUSALS), model[:4]
    assert sum(one.verdict == census.AGREES for one in outcomes) > 0.7 * len(models)
