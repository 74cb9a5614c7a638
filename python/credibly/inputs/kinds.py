"""What a column's floats stand for: numbers, days, or the positions of labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.inputs.arrays import TOLERABLE_ROUNDING
from credibly.inputs.text import check_categories, folded, label_text, misread
from credibly.numeric import Array

MOST_LEVELS = 2000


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

    def census(self, codes: Array, counts: Any) -> tuple[Any, list[int], list[int]]:
        """The codes in the rows that count, each one's first row, and its number of rows."""
        rows = np.flatnonzero(counts & ~np.isnan(codes))[::-1]
        present, firsts = codes[rows].astype(np.intp), np.zeros(len(self.labels), dtype=np.intp)
        firsts[present] = rows
        tally = np.bincount(present, minlength=len(self.labels))
        found = np.flatnonzero(tally)
        found = found[np.argsort(firsts[found])]
        return found, firsts[found].tolist(), tally[found].tolist()

    def sample(self, codes: Array, counts: Any = True) -> tuple[list[str], list[int], list[int]]:
        """The texts, first rows and tallies of the labels. Of very many, only those that tell."""
        found, rows, tally = self.census(codes, counts)
        kept = list(range(min(len(found), MOST_LEVELS + 1)))
        if len(kept) < len(found):
            later = range(len(kept), len(found))
            kept += [k for k in later if not str(self.labels[found[k]])[-1:].isdigit()][:10]
        texts = [label_text(self.labels[found[k]]) for k in kept]
        return texts, [rows[k] for k in kept], [tally[k] for k in kept]

    def learn(self, codes: Array, counts: Any, place: str) -> Kind:
        found = self.census(codes, counts)[0]
        if not self.marked and (len(found) <= MOST_LEVELS or misread(*self.sample(codes, counts))):
            check_categories(*self.sample(codes, counts), place)
        check_level_count(len(found), place)
        labels = [self.labels[code] for code in found]
        ranks = {label: rank for rank, label in enumerate(self.order)}
        try:
            labels.sort(key=lambda label: ranks.get(label, label))
        except TypeError:
            labels.sort(key=label_text)
        return Kind(LABELS, tuple(dict.fromkeys(map(label_text, labels))))

    def as_levels(self, codes: Array, levels: tuple[str, ...], counts: Any, place: str) -> Array:
        """Each row's position among `levels`. NaN where it has none, in a row that may."""
        positions = {level: position for position, level in enumerate(levels)}
        table = [positions.get(label_text(label), np.nan) for label in self.labels]
        recoded = np.array([*table, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.intp)]
        for row in np.flatnonzero(np.isnan(recoded) & ~np.isnan(codes) & counts):
            raise unseen(label_text(self.labels[int(codes[row])]), levels, f"{place}, row {row}")
        return np.asarray(recoded)

    def explain(self, codes: Array) -> str:
        """What a column holds that should have held numbers."""
        texts, rows, tally = self.sample(codes)
        found = misread(texts, rows, tally)
        return found or f"text, such as {texts[0]!r:.60} in row {rows[0]}, and not numbers."


def check_level_count(count: int, place: str) -> None:
    if count > MOST_LEVELS:
        raise InputError(
            f"{place} has {count:,} levels, and the limit is {MOST_LEVELS:,}. "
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


def settle(
    values: Array,
    names: Sequence[str],
    found: Sequence[Kind | Labels],
    known: Sequence[Kind] | None,
    counts: Any,
    label: str,
) -> tuple[Kind, ...]:
    """The columns' kinds, learnt from the rows that count unless they are `known`.

    It overwrites the codes of labels in `values` with the positions of levels.
    """
    kinds = []
    for index, (name, one) in enumerate(zip(names, found, strict=True)):
        column, place = values[:, index], f"{label}, column {name!r}"
        if isinstance(one, Labels):
            kinds.append(known[index] if known else one.learn(column, counts, place))
            column[:] = one.as_levels(column, kinds[-1].levels, counts, place)
            continue
        kinds.append(one)
        if not known and one in (DATES, INSTANTS):
            days = column[counts]
            if 0 < TOLERABLE_ROUNDING * np.ptp(days) < np.spacing(np.abs(days).max()) / 2:
                raise InputError(
                    f"{place} spans only {np.ptp(days) * 86400:.2g} seconds, too little for days "
                    "since 1970 to hold. Subtract the first time from it."
                )
    return tuple(kinds)
