"""Numeric data frames beside the array of the same numbers."""

from functools import lru_cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import linear, size

import credibly as cr

# The rows of a chunk, as in a Parquet file's usual row group.
CHUNK = 1 << 17


def chunked(columns):
    return pa.Table.from_batches(pa.table(columns).to_batches(CHUNK))


FRAMES = {
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "polars": pl.DataFrame,
    "pyarrow in chunks": chunked,
    "pandas, a fifth integers": lambda columns: pd.DataFrame(columns, copy=False),
}


@lru_cache(maxsize=1)
def problem(kind, rows, width):
    X, y, *_ = linear(rows, width)
    columns = {f"x{j}": X[:, j].copy() for j in range(width)}
    if "integers" in kind:
        columns |= {name: (9 * columns[name]).astype(int) for name in list(columns)[::5]}
        X = np.column_stack(list(columns.values()))
    return FRAMES[kind](columns), X, y, cr.fit(X, y).interval()


@pytest.mark.benchmark(max_time=0.2, min_rounds=2)
@pytest.mark.contestants("frame", "array", turns=4)
@pytest.mark.parametrize("kind", FRAMES, scope="module")
@pytest.mark.parametrize(
    ("rows", "width"), [(10**6, 10), (10**6, 50), (10**5, 500)], scope="module"
)
def test_a_numeric_frame(race, contestant, kind, rows, width):
    frame, X, y, expected = problem(kind, rows, width)
    calls = {"frame": lambda: cr.fit(frame, y), "array": lambda: cr.fit(X, y)}
    fit = race(f"Least squares from {kind}, {size(rows, width)}", 1 / 1.5, calls)
    np.testing.assert_allclose(fit.interval(), expected, rtol=1e-9)
