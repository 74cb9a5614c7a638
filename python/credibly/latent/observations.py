"""Reads the observed columns of a latent-variable model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError, counted
from credibly.execution import Execution
from credibly.io.records import record
from credibly.numeric import Array, chunks, whole_if_near
from credibly.options import choice
from credibly.tables.arrays import COPIED_BYTES
from credibly.tables.designs import is_sparse
from credibly.tables.faults import check_counts, check_finite, first_true, missing_rows
from credibly.tables.groups import read_groups, sorted_labels
from credibly.tables.kinds import MAX_LEVELS, NUMBERS
from credibly.tables.table import Frame, Table, as_frame, check_aligned, read_matrix, read_vector
from credibly.tables.text import label_text, python_label

Value = TypeVar("Value")
Positions = NDArray[np.uintp]
# A sample of a sequence is in runs of this many rows.
RUN = 256


@record("observed_columns", "names is_named classes sequences")
@dataclass(frozen=True)
class ObservedColumns:
    names: tuple[str, ...]
    is_named: bool
    classes: tuple[Any, ...] | None = None
    """The labels of a categorical column."""
    sequences: str | None = None
    """The column that labelled the sequences."""


@record("observations", "x frequencies has_gaps lengths:counts order:positions dropped")
@dataclass(frozen=True, eq=False)
class Observations:
    """Rows that all count, as the core reads them. Classes are their positions."""

    x: Array
    frequencies: Array | None = None
    has_gaps: bool = False
    counts: NDArray[np.int64] | None = None
    """The lengths of any sequences."""
    positions: NDArray[np.int64] | None = None
    """Their rows, one sequence after another, unless they are in that order."""
    dropped: int = 0

    @property
    def lengths(self) -> Positions | None:
        return None if self.counts is None else self.counts.astype(np.uintp)

    @property
    def order(self) -> Positions | None:
        return None if self.positions is None else self.positions.view(np.uintp)

    @property
    def weights(self) -> Array:
        return np.ones(len(self.x)) if self.frequencies is None else self.frequencies

    @property
    def total(self) -> float:
        return len(self.x) if self.frequencies is None else float(self.frequencies.sum())

    def reduce(self, function: "Callable[[Observations], Value]") -> Value:
        """The sum of `function` over the parts, of which rows in memory are one."""
        return function(self)

    def owned(self) -> "Observations":
        """Small tables are copied, so that a result outlives changes to them."""
        return replace(self, x=np.array(self.x)) if self.x.nbytes <= COPIED_BYTES else self

    def sampled(self, most: int, centres: Array, sds: Array) -> "Observations":
        """About `most` rows that stand for all. Far rows are likelier to be among them, at a lower
        frequency, so that a small cluster is not missed. The frequencies keep their total."""
        if len(self.x) <= most:
            return self
        if self.counts is not None:
            return self._runs(self.counts, most // RUN)
        chances = np.empty(len(self.x))
        for part in chunks(*self.x.shape):
            scaled = np.nan_to_num((self.x[part] - centres) / sds, copy=False)
            chances[part] = np.einsum("ij,ij->i", scaled, scaled) + 2 * len(sds)
        ends = np.cumsum(chances if self.frequencies is None else chances * self.frequencies)
        # One row from each stratum, at a place that no period of the table's can follow.
        places = (np.arange(most) + np.random.default_rng(0).random(most)) * (ends[-1] / most)
        rows, repeats = np.unique(ends.searchsorted(places), return_counts=True)
        weights = repeats / chances[rows]
        return Observations(self.x[rows], weights * (self.total / weights.sum()), self.has_gaps)

    def _runs(self, counts: NDArray[np.int64], runs: int) -> "Observations":
        starts = np.linspace(0, len(self.x) - RUN, runs).astype(np.int64)
        places = (starts[:, None] + np.arange(RUN)).ravel()
        pieces = np.cumsum(counts).searchsorted(places, "right") + np.arange(len(places)) // RUN
        rows = places if self.positions is None else self.positions[places]
        lengths = np.unique(pieces, return_counts=True)[1]
        return Observations(self.x[rows], None, self.has_gaps, lengths)


@dataclass(frozen=True)
class Reader:
    """How a model reads a table: as `numbers`, `counts` or `classes`, and in order or not."""

    values: str
    is_ordered: bool
    missing: str
    execution: Execution
    columns: ObservedColumns | None = None
    """Those that it was fitted to, if it has been."""

    def __post_init__(self) -> None:
        if self.is_ordered and self.missing == "drop":
            raise InputError(
                "Dropping a row would make neighbours of the rows on either side of it. "
                'Use missing="integrate", which keeps its place.'
            )
        choice("missing", self.missing, ("raise", "drop", "integrate"))

    def read(
        self, X: Any, frequencies: Any = None, sequences: Any = None, is_checked: bool = True
    ) -> tuple[Observations, ObservedColumns]:
        """Unless `is_checked`, values that are not finite are left for a later pass to find."""
        if isinstance(X, str | Iterator):
            given = "a formula" if isinstance(X, str) else "a stream, which can be read only once"
            raise InputError(f"X must be an array or a frame of the columns, not {given}.")
        frame, named = as_frame(X, "X"), self.columns and self.columns.sequences
        if sequences is None and frame is not None and named in frame.names:
            sequences = named
        table, columns = self._table(X, frame, [frequencies, sequences])
        if self.columns is None and isinstance(sequences, str):
            columns = replace(columns, sequences=sequences)
        side = {"frequencies": (frequencies, read_vector), "sequences": (sequences, read_groups)}
        tables = {
            name: read(_column(one, frame, name), name)
            for name, (one, read) in side.items()
            if one is not None
        }
        check_aligned({"X": table} | tables)
        x, kept, weights = table.values, None, None
        if "frequencies" in tables:
            weights = whole_if_near(tables["frequencies"].values.astype(np.float64))
            absent = np.isnan(weights) & (self.missing == "drop")
            check_finite(weights, "frequencies", None, ~absent)
            check_counts(weights, "frequencies")
            kept = (weights > 0) | absent
        rows = Observations(x, weights)
        if is_checked or kept is not None or self.missing != "raise" or self.values != "numbers":
            rows = self._checked(rows, columns, kept)
        if self.is_ordered:
            rows = _in_sequences(rows, tables.get("sequences"))
        return rows, columns

    def check_finite(self, x: Array, columns: ObservedColumns, mask: Any = None) -> None:
        advice = ', or pass missing="integrate"' + (
            "" if self.is_ordered or self.columns else ' or "drop"'
        )
        check_finite(x, "X", columns.names if columns.is_named else None, mask, advice)

    def _checked(self, rows: Observations, columns: ObservedColumns, kept: Any) -> Observations:
        x, weights = rows.x, rows.frequencies
        kept = np.ones(len(x), bool) if kept is None else kept
        gaps = np.zeros(len(x), bool) if self.missing == "raise" else missing_rows(x) & kept
        self.check_finite(x, columns, kept & ~gaps)
        incomplete = np.flatnonzero(gaps)
        values = x[incomplete]
        if (row := first_true(np.asarray(np.isinf(values).any(axis=1)))) is not None:
            raise InputError(f"Infinite value (inf) in X, row {incomplete[row]}. Correct it.")
        for j, name in enumerate(columns.names if self.values == "counts" else ()):
            check_counts(x[:, j], f"X, column {name!r}", kept)
        count = np.count_nonzero(kept)
        if self.missing == "drop":
            kept = kept & ~gaps & (True if weights is None else ~np.isnan(weights))
        elif self.columns is None and not self.is_ordered:
            # A row with no values says nothing, and must not count towards BIC.
            kept[incomplete[np.isnan(values).all(axis=1)]] = False
        if not kept.all():
            x, weights = x[kept], None if weights is None else weights[kept]
        return Observations(x, weights, bool((gaps & kept).any()), dropped=int(count) - len(x))

    def _table(self, X: Any, frame: Frame | None, side: list[Any]) -> tuple[Table, ObservedColumns]:
        known, names = self.columns, None
        if frame is not None:
            names = known.names if known and known.is_named else frame.names_but(side)
        if self.values == "classes":
            if frame is not None and names is not None:
                if len(names) != 1:
                    raise InputError(f"A categorical model takes one column, and X has {names}.")
                X = frame.column(names[0])
            table, classes = _read_classes(X, known.classes if known else None)
        elif frame is not None and names is not None:
            table, classes = frame.table(names, [NUMBERS] * len(names)), None
        else:
            table, classes = read_matrix(X, "X"), None
        if is_sparse(table.values):
            raise InputError("X is a sparse matrix, and this model needs X.toarray().")
        names, width = names or table.names, table.values.shape[1]
        if known is not None and width != len(known.names):
            wanted = counted(len(known.names), "column")
            hint = " Write one row as [[a, b, ...]]." if np.ndim(X) == 1 else ""
            raise InputError(f"The model has {wanted}, but X has {width:,}.{hint}")
        if not width:
            raise InputError("X has no columns.")
        made_up = tuple(f"x{j}" for j in range(width))
        return table, known or ObservedColumns(names or made_up, names is not None, classes)


def _column(value: Any, frame: Frame | None, name: str) -> Any:
    if not isinstance(value, str):
        return value
    if frame is None:
        raise InputError(f"{name}={value!r} names a column, but X is not a frame.")
    return frame.column(value)


def _read_classes(value: Any, classes: tuple[Any, ...] | None) -> tuple[Table, tuple[Any, ...]]:
    table = read_groups(value[:, 0] if np.shape(value)[1:] == (1,) else value, "X")
    found: Any = table.found[0]
    if classes is None:
        if len(found.labels) > MAX_LEVELS:
            raise InputError(
                f"X has {len(found.labels):,} classes, and the limit is {MAX_LEVELS:,}. "
                'Measurements need family="gaussian".'
            )
        labels = list(map(python_label, found.labels))
        classes = tuple(sorted_labels(labels, found.order if found.ordered else (), "X"))
    codes = found.as_levels(table.values, tuple(map(label_text, classes)), True, "X")
    return table._replace(values=np.where(codes < 0, np.nan, codes)[:, None]), classes


def _in_sequences(rows: Observations, labels: Table | None) -> Observations:
    """The rows of a sequence need not be adjacent, as in a panel that is sorted by date."""
    if labels is None:
        return replace(rows, counts=np.array([len(rows.x)], np.int64))
    codes: Any = labels.values
    if (row := first_true(codes < 0)) is not None:
        raise InputError(f"Missing label in sequences, row {row}. Fill it in.")
    ends = np.append(np.flatnonzero(codes[1:] != codes[:-1]) + 1, len(codes))
    counts = np.bincount(codes).astype(np.int64)
    if len(ends) == np.count_nonzero(counts):
        return replace(rows, counts=np.diff(ends, prepend=0).astype(np.int64))
    order = np.argsort(codes, kind="stable").astype(np.int64)
    return replace(rows, counts=counts[counts > 0], positions=order)
