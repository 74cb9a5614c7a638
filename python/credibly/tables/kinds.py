"""What a column's floats stand for: numbers, days, or the positions of labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import InputError, abridged
from credibly.execution import reading
from credibly.numeric import Array
from credibly.tables.arrays import TOLERABLE_ROUNDING
from credibly.tables.designs import Codes, Columns, chunks_of
from credibly.tables.faults import first_true
from credibly.tables.text import check_categories, folded, label_text, misread, positions_by_text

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
    """As a categorical type lists them."""
    marked: bool = False
    """Whether the user has said that these are categories."""
    ordered: bool = False
    """Whether that order matters. An unordered type often lists them as they first appeared."""

    def count(
        self, codes: Any, mask: Any = True, frequencies: Array | None = None
    ) -> "LevelCounts":
        """`codes` are integers, or floats with NaN for a missing label."""
        mask = None if mask is True else mask
        tally, firsts = _core.count_levels(codes, len(self.labels), mask, frequencies)
        found = np.flatnonzero(tally)
        found = found[np.argsort(firsts[found])]
        labels = [self.labels[code] for code in found.tolist()]
        return LevelCounts(
            Counter(dict(zip(labels, tally[found].tolist(), strict=True))),
            dict(zip(labels, firsts[found].tolist(), strict=True)),
            list(self.order),
            self.marked,
        )

    def as_levels(self, codes: Any, levels: tuple[str, ...], mask: Any, place: str) -> Codes:
        """Each row's position among `levels`. It is missing if there is none, in a row that may."""
        positions = positions_by_text(levels)
        table = [positions.get(label_text(label), -1) for label in self.labels]
        if codes.dtype == np.int32 and table == list(range(len(table))):
            return np.asarray(codes)
        recoded = _core.recode(codes, table, reading())
        if -1 in table and (row := first_true((recoded < 0) & (codes >= 0) & mask)) is not None:
            raise unseen(label_text(self.labels[int(codes[row])]), levels, f"{place}, row {row}")
        return recoded


@dataclass(frozen=True, eq=False)
class LevelCounts:
    """The labels in the rows that count, as they first appear."""

    tally: Counter[Any]
    first_rows: dict[Any, Any]
    order: list[Any]
    marked: bool

    def __add__(self, other: "LevelCounts") -> "LevelCounts":
        """An order that differs between the two was not the user's."""
        order = self.order if self.order == other.order else []
        first_rows = other.first_rows | self.first_rows
        return LevelCounts(self.tally + other.tally, first_rows, order, self.marked)

    def texts(self) -> tuple[list[str], list[Any], list[int]]:
        """The texts, first rows and tallies. Of very many labels, the first and any that differ."""
        labels = iter(self.tally)
        shown = list(islice(labels, MAX_LEVELS + 1))
        shown += islice((label for label in labels if not str(label)[-1:].isdigit()), 10)
        rows, tallies = [self.first_rows[k] for k in shown], [self.tally[k] for k in shown]
        return list(map(label_text, shown)), rows, tallies

    def bounded(self, place: str) -> "LevelCounts":
        """Itself, unless the labels are too many."""
        if len(self.tally) > MAX_LEVELS and not self.marked and misread(*self.texts()):
            check_categories(*self.texts(), place)
        check_level_count(len(self.tally), place)
        return self

    def kind(self, place: str) -> Kind:
        if not self.marked:
            check_categories(*self.texts(), place)
        ranks = {label: rank for rank, label in enumerate(self.order)}
        try:
            labels = sorted(self.tally, key=lambda label: ranks.get(label, label))
        except TypeError:
            labels = sorted(self.tally, key=label_text)
        return Kind(LABELS, tuple(dict.fromkeys(map(label_text, labels))))

    @property
    def example(self) -> str:
        label = next(iter(self.tally))
        return f"{label_text(label)!r:.60} in row {self.first_rows[label]}"


def check_level_count(count: int, place: str) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"{place} has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "In a fit() with no prior, give the levels group effects instead, as in (1 | column). "
            "A Gaussian, Poisson or binomial one can also take the column as absorb= for fixed "
            "effects. Otherwise merge the rare levels, or leave the column out."
        )


def unseen(label: str, levels: Sequence[str], place: str) -> InputError:
    near = [level for level in levels if folded(level) == folded(label)]
    known = f"Did you mean {near[0]!r}?" if near else f"Its levels are {abridged(list(levels))}."
    return InputError(f"{place} is {label!r:.80}, a level that the model has not seen. {known}")


def as_days(times: NDArray[Any]) -> Array:
    """Durations in days, or dates in days since 1970. The bits do not depend on their unit."""
    whole = times.astype(f"{times.dtype.kind}8[D]")
    rest = (times - whole) / np.timedelta64(1, "D") if times.dtype != whole.dtype else 0.0
    return np.where(np.isnat(times), np.nan, whole.astype(np.int64) + rest)


def as_times(days: Array) -> NDArray[Any]:
    """The dates that `as_days` gives these for, to the microsecond."""
    return np.round(days * 86400e6).astype("M8[us]")


def conform(values: Array, found: Kind | Labels, wanted: Kind, place: str) -> None:
    """Raise unless a column that has any values is of the wanted kind."""
    if found == wanted or np.isnan(values).all():
        return
    if isinstance(found, Labels):
        counts = found.count(values)
        held = misread(*counts.texts()) or f"text, such as {counts.example}, and not numbers."
        raise InputError(f"{place} must hold {wanted.name}. It holds {held}")
    raise InputError(f"{place} must hold {wanted.name}, but holds {found.name}. Convert it.")


def recode(
    values: Array,
    names: Sequence[str],
    found: Sequence[Kind | Labels],
    kinds: Sequence[Kind],
    mask: Any,
    label: str,
) -> Array:
    """`values`, with the codes of labels as their positions among the model's levels."""
    if tuple(found) == tuple(kinds):
        return values
    columns = [chunks_of(values, index) for index in range(len(names))]
    for index, (name, one, kind) in enumerate(zip(names, found, kinds, strict=True)):
        place = f"{label}, column {name!r}"
        if isinstance(one, Labels) and kind.name == LABELS:
            columns[index] = [one.as_levels(columns[index][0], kind.levels, mask, place)]
        elif one != kind:
            conform(np.where(mask, values[:, index], np.nan), one, kind, place)
    return cast(Array, Columns(columns))


def check_span(kind: Kind, low: float, high: float, place: str) -> None:
    rounding = np.spacing(max(-low, high)) / 2
    if kind in (DATES, INSTANTS) and 0 < TOLERABLE_ROUNDING * (high - low) < rounding:
        raise InputError(
            f"{place} spans only {(high - low) * 86400:.2g} seconds, too little for days since "
            "1970 to hold. Subtract the first time from it."
        )
