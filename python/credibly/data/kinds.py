"""What a column's floats stand for: numbers, days, or the positions of labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly.data.arrays import TOLERABLE_ROUNDING
from credibly.data.text import check_categories, folded, label_text, misread, positions_by_text
from credibly.errors import InputError
from credibly.numeric import Array

MAX_LEVELS = 2000


class Kind(NamedTuple):
    name: str
    """What messages call the values."""
    levels: tuple[str, ...] = ()


NUMBERS, DURATIONS = Kind("numbers"), Kind("durations")
DATES, INSTANTS = Kind("dates"), Kind("times with a time zone")
LABELS = "labels"


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct labels of a column as it was read. Not all of them may become levels."""

    labels: Sequence[Any]
    order: Sequence[Any] = ()
    """As the user has declared it."""
    marked: bool = False
    """Whether the user has said that these are categories."""

    def census(
        self, codes: Array, counts: Any = True, frequencies: Array | None = None
    ) -> "LevelCounts":
        rows = np.flatnonzero(counts & ~np.isnan(codes))[::-1]
        present, firsts = codes[rows].astype(np.intp), np.zeros(len(self.labels), dtype=np.intp)
        firsts[present] = rows
        tally = np.bincount(
            present, None if frequencies is None else frequencies[rows], len(self.labels)
        )
        found = np.flatnonzero(tally)
        found = found[np.argsort(firsts[found])]
        labels = [self.labels[code] for code in found.tolist()]
        return LevelCounts(
            labels, firsts[found].tolist(), tally[found].tolist(), list(self.order), self.marked
        )

    def as_levels(self, codes: Array, levels: tuple[str, ...], counts: Any, place: str) -> Array:
        """Each row's position among `levels`. NaN where it has none, in a row that may."""
        positions = positions_by_text(levels)
        table = [positions.get(label_text(label), np.nan) for label in self.labels]
        recoded = np.array([*table, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.intp)]
        for row in np.flatnonzero(np.isnan(recoded) & ~np.isnan(codes) & counts):
            raise unseen(label_text(self.labels[int(codes[row])]), levels, f"{place}, row {row}")
        return np.asarray(recoded)


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """The labels in the rows that count, as they first appear."""

    labels: list[Any]
    rows: Sequence[Any]
    """Where each first appears."""
    tally: list[int]
    order: list[Any]
    marked: bool

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        """An order that differs between the two was not the user's."""
        rows, tally = dict[Any, Any](), Counter[Any]()
        for one in self, other:
            for label, row, count in zip(one.labels, one.rows, one.tally, strict=True):
                rows.setdefault(label, row)
                tally[label] += count
        order = self.order if self.order == other.order else []
        return LevelCounts(
            list(rows), list(rows.values()), list(tally.values()), order, self.marked
        )

    @cached_property
    def _telling(self) -> tuple[list[str], list[Any], list[int]]:
        """The texts, first rows and tallies. Of very many labels, the first and any that differ."""
        kept = list(range(min(len(self.labels), MAX_LEVELS + 1)))
        later = range(len(kept), len(self.labels))
        kept += islice((k for k in later if not str(self.labels[k])[-1:].isdigit()), 10)
        texts = [label_text(self.labels[k]) for k in kept]
        return texts, [self.rows[k] for k in kept], [self.tally[k] for k in kept]

    def bounded(self, place: str) -> "LevelCounts":
        """Itself, unless the labels are too many."""
        if len(self.labels) > MAX_LEVELS and not self.marked and misread(*self._telling):
            check_categories(*self._telling, place)
        check_level_count(len(self.labels), place)
        return self

    def kind(self, place: str) -> Kind:
        if not self.bounded(place).marked:
            check_categories(*self._telling, place)
        ranks = {label: rank for rank, label in enumerate(self.order)}
        try:
            labels = sorted(self.labels, key=lambda label: ranks.get(label, label))
        except TypeError:
            labels = sorted(self.labels, key=label_text)
        return Kind(LABELS, tuple(dict.fromkeys(map(label_text, labels))))

    def explain(self) -> str:
        """What a column holds that should have held numbers."""
        first = f"{label_text(self.labels[0])!r:.60} in row {self.rows[0]}"
        return misread(*self._telling) or f"text, such as {first}, and not numbers."


def check_level_count(count: int, place: str) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"{place} has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Merge the rare ones, or leave the column out."
        )


def unseen(label: str, levels: Sequence[str], place: str) -> InputError:
    near = [level for level in levels if folded(level) == folded(label)]
    known = f"Did you mean {near[0]!r}?" if near else f"Its levels are {list(levels)!r:.300}."
    return InputError(f"{place} is {label!r:.80}, a level that the model has not seen. {known}")


def as_days(times: NDArray[Any]) -> Array:
    """Durations in days, or dates in days since 1970. The bits do not depend on their unit."""
    whole = times.astype(f"{times.dtype.kind}8[D]")
    rest = (times - whole) / np.timedelta64(1, "D") if times.dtype != whole.dtype else 0.0
    return np.where(np.isnat(times), np.nan, whole.astype(np.int64) + rest)


def as_times(days: Array) -> NDArray[Any]:
    """The dates that `as_days` gives these for, to the microsecond."""
    return np.round(days * 86400e6).astype("M8[us]")


def settle(
    values: Array,
    names: Sequence[str],
    found: Sequence[Kind | Labels],
    known: Sequence[Kind] | None,
    counts: Any,
    label: str,
    frequencies: Array | None = None,
) -> tuple[Kind, ...]:
    """The columns' kinds, learnt from the rows that count unless they are `known`.

    It overwrites the codes of labels in `values` with the positions of levels.
    """
    kinds = []
    for index, (name, one) in enumerate(zip(names, found, strict=True)):
        column, place = values[:, index], f"{label}, column {name!r}"
        if isinstance(one, Labels):
            kinds.append(
                known[index] if known else one.census(column, counts, frequencies).kind(place)
            )
            column[:] = one.as_levels(column, kinds[-1].levels, counts, place)
            continue
        kinds.append(one)
        if not known and one != NUMBERS:
            check_span(one, column[counts].min(), column[counts].max(), place)
    return tuple(kinds)


def check_span(kind: Kind, low: float, high: float, place: str) -> None:
    rounding = np.spacing(max(-low, high)) / 2
    if kind in (DATES, INSTANTS) and 0 < TOLERABLE_ROUNDING * (high - low) < rounding:
        raise InputError(
            f"{place} spans only {(high - low) * 86400:.2g} seconds, too little for days since "
            "1970 to hold. Subtract the first time from it."
        )
