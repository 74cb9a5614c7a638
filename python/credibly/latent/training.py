"""The first pass over the training rows, wherever they are, and what it refuses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution, ReadingWith
from credibly.io.records import record
from credibly.latent.observations import Observations, ObservedColumns, Reader
from credibly.numeric import EPSILON, Array, reserve
from credibly.tables.table import is_dask

# Squares of these, and of a tight cluster's sd, are well within float64.
LEAST_SD, LARGEST_VALUE = 1e-100, 1e100
# Of columns by columns: in the pass, and for each start.
HELD_MATRICES = 64
# The rows that each partition gives to a sample.
PARTITION_SAMPLE = 16_384


@dataclass(frozen=True, eq=False)
class Totals:
    """What the first pass learns of some rows. They add."""

    summary: _core.ColumnSummary
    rows: float
    dropped: int
    has_gaps: bool
    sample: Observations | None

    @classmethod
    def of(
        cls, wants_products: bool, wants_sample: bool, execution: Execution, rows: Observations
    ) -> "Totals":
        if wants_products:
            width = rows.x.shape[1]
            reserve(HELD_MATRICES * width**2, "A model of {:,} correlated columns", width)
        summary = _core.summarise_observations(rows, wants_products, execution)
        found = cls(summary, rows.total, rows.dropped, rows.has_gaps, None)
        return found._sampling(rows) if wants_sample else found

    def _sampling(self, rows: Observations) -> "Totals":
        counts, means, squares, *_ = self.summary.columns()
        sds = np.where(squares > 0, np.sqrt(squares / np.maximum(counts, 1)), 1.0)
        some = rows.sampled(PARTITION_SAMPLE, means, sds)
        return replace(self, sample=replace(some, x=np.asarray(some.x)))

    def __add__(self, other: "Totals") -> "Totals":
        counts = self.rows + other.rows, self.dropped + other.dropped
        both = Totals(self.summary + other.summary, *counts, self.has_gaps or other.has_gaps, None)
        if self.sample is None or other.sample is None:
            return both
        x = np.concatenate([self.sample.x, other.sample.x])
        weights = np.concatenate([self.sample.weights, other.sample.weights])
        return both._sampling(Observations(x, weights, both.has_gaps))


@record("observed_table", "columns moments total dropped missing rows")
@dataclass(frozen=True, eq=False)
class Training:
    """What a result knows of its training rows."""

    columns: ObservedColumns
    moments: Array
    """For each column: its count, mean, sum of squares about that, least value and greatest."""
    total: float
    dropped: int
    missing: str
    rows: Observations | None
    """If they are in memory. Those of a large table are the caller's own."""

    @property
    def centres(self) -> Array:
        return np.asarray(self.moments[1])

    @property
    def sds(self) -> Array:
        """They divide by the count."""
        return np.asarray(np.sqrt(self.moments[2] / self.moments[0]))

    def has_moments_of(self, other: "Training") -> bool:
        """Whether the columns are the same, in any order, as far as their moments show."""
        own, theirs = (
            np.sort([one.moments[0], one.centres / one.sds, one.sds, *one.moments[3:]])
            for one in (self, other)
        )
        if own.shape != theirs.shape or not np.array_equal(own[0], theirs[0]):
            return False
        has_centres = np.allclose(own[1], theirs[1], 1e-6, 1e-9)
        return has_centres and np.allclose(own[2:], theirs[2:], 1e-6, 0)

    def intact_rows(self, purpose: str) -> Observations:
        if self.rows is None:
            raise UndefinedError(
                f"{purpose} needs the training rows, which this result does not hold. Those of a "
                "stream or of Dask are never held, and a file has them only by save(rows=True)."
            )
        now = _core.summarise_observations(self.rows, False, Execution()).columns()
        if not np.allclose(np.array(now)[[0, 2, 3, 4]], self.moments[[0, 2, 3, 4]], 1e-12, 0):
            raise InputError(
                f"The training arrays have changed since they were read, and {purpose} needs them. "
                "Ask for it before changing them, or pass a copy."
            )
        return self.rows


def read_training(
    reader: Reader, X: Any, wants_products: bool, frequencies: Any = None, sequences: Any = None
) -> tuple[Training, Totals, Any]:
    """The third has a `reduce` over the rows, unless they came in a stream. A model that
    `wants_products` needs no rows, and any other gets a sample of those on Dask."""
    summarise = partial(Totals.of, wants_products, False, reader.execution)
    source: Any = None
    with ReadingWith(reader.execution):
        if is_dask(X, frequencies, sequences):
            from credibly.interop.dask.observations import PartitionedObservations

            source = PartitionedObservations(reader, X, frequencies)
            columns = source.columns
            totals = source.reduce(
                partial(Totals.of, wants_products, not wants_products, Execution())
            )
        elif isinstance(X, Iterator) and wants_products:
            totals, columns = _streamed(reader, X, frequencies, summarise)
        else:
            source, columns = reader.read(X, frequencies, sequences, is_checked=False)
            source = source.owned()
            totals = summarise(source)
        moments = np.array(totals.summary.columns())
        is_in_memory = isinstance(source, Observations)
        is_short = reader.missing == "raise" and np.any(moments[0] < totals.rows)
        if is_in_memory and (is_short or not np.isfinite(moments).all()) and not source.has_gaps:
            reader.check_finite(source.x, columns)
    if not totals.rows:
        lost = f' missing="{reader.missing}" left out all {totals.dropped:,}.'
        raise InputError(f"X has no rows.{lost if totals.dropped else ''}")
    _check_columns(moments, columns, totals.rows)
    rows = source if is_in_memory else None
    training = Training(columns, moments, totals.rows, totals.dropped, reader.missing, rows)
    return training, totals, source


def _streamed(
    reader: Reader, chunks: Iterator[Any], frequencies: Any, summarise: Any
) -> tuple[Totals, ObservedColumns]:
    if not isinstance(frequencies, str | None):
        raise InputError("The frequencies of a stream must be the name of a column.")
    totals = None
    for index, chunk in enumerate(chunks):
        try:
            rows, columns = reader.read(chunk, frequencies)
        except InputError as error:
            raise InputError(f"In chunk {index}: {error}") from error
        reader = replace(reader, columns=columns)
        totals = summarise(rows) if totals is None else totals + summarise(rows)
    if totals is None:
        raise InputError("The stream has no chunks. One that has been read cannot be read again.")
    return totals, columns


def _check_columns(moments: Array, columns: ObservedColumns, rows: float) -> None:
    counts, _, squares, lowest, highest = moments
    sizes = np.maximum(np.abs(lowest), np.abs(highest))
    faults = {
        "has no values. Leave it out": counts == 0,
        "has values beyond 1e100. Rescale it": sizes > LARGEST_VALUE,
        "is constant, so it has no variation to explain. Leave it out": (
            highest - lowest <= 4 * EPSILON * sizes
        ),
        "has an sd below 1e-100. Rescale it": squares < counts * LEAST_SD**2,
    }
    if rows == 1:
        raise InputError("X has one row, and the model needs several. A row is one sample.")
    for cause, is_faulty in faults.items():
        if is_faulty.any():
            raise InputError(f"Column {columns.names[is_faulty.argmax()]!r} {cause}.")
