"""Labels as text, and the signs that text is not the categories that it seems to be."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal
from statistics import mode
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import InputError

# Spreadsheets and other programs write these for a missing value. "None" is too often a real level.
MISSING_MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "?", "-", "--", ".", "#value!"}
    | {"#div/0!", "#ref!", "\N{EN DASH}", "\N{EM DASH}"}
)
# With fewer labels than this, "2 doors" and "4 doors" are levels, and so is a label in one row.
MANY_LABELS = 20

_MONEY = r"(?:[a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|chf|cad|aud|kr|rs\.?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|[eyt]|ust|\w+ber)?"
_FIELD = r"\d{1,4}(?:st|nd|rd|th)?[-/., ]*"
# Digits with their decimal and thousands marks, and with any sign, currency or percent sign.
_NUMBER = rf"(?:[-+\u2212(~ ]|{_MONEY})*[.,]?\d[\d.,'\u2019 ]*(?:e[-+]?\d+)?(?:[%) ]|{_MONEY})*"
# It ends in a time of day, or it is up to three fields: numbers, or the names of a day and a month.
_DATE = (
    r"(?:.*[ t])?\d\d?:\d\d.*|\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}|\d{4}[-/](?:0\d|1[0-2])|\d{4}年.*"
    rf"|\d\d?[-/](?:19|20)\d\d|(?:[a-z]+,? )?(?:{_FIELD}{_MONTH}[-/., ]*|{_MONTH}[-/., ]*{_FIELD})"
    rf"(?:{_FIELD})?"
)
_UNLESS = "If these are categories, say so: C(...) in a formula, or a categorical type."


def python_label(label: Any) -> Any:
    """NumPy's scalars as Python's own. By itself, NumPy makes an integer of a time too fine."""
    if isinstance(label, np.datetime64) and isinstance(label.item(), int):
        label = label.astype("M8[us]")
    return label.item() if isinstance(label, np.generic) else label


def label_text(label: object) -> str:
    """One spelling for a label, whichever type a library has read it as."""
    if type(label) is str:
        return label
    label = python_label(label)
    if isinstance(label, float | Decimal):
        number = float(label)
        if number.is_integer():
            return str(int(label)) if abs(number) < 1e21 else repr(number)
        # A float32 of 0.1 is 0.10000000149 once it is widened.
        single = np.float32(number)
        return repr(float(str(single)) if float(single) == number else number)
    if isinstance(label, datetime) and label.tzinfo is None and label.time() == time():
        return label.date().isoformat()
    return str(label)


def positions_by_text(levels: Sequence[str]) -> dict[str, int]:
    """Where each label is among a model's levels, whose text may spell a float32 out in full."""
    widened = {
        label_text(float(level)): position
        for position, level in enumerate(levels)
        if len(level) > 12 and "." in level and _is_plain_number(level)
    }
    return widened | {level: position for position, level in enumerate(levels)}


def folded(text: str) -> str:
    """Without what a reader would not see as a difference."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return " ".join(plain.casefold().strip("\0\ufeff\u200b").split())


def are_distinct(labels: list[Any]) -> bool:
    """Whether they surely pass `check_spelling`. The core can tell that quickly of plain text."""
    return _core.are_plainly_distinct(labels, MISSING_MARKS)


def check_spelling(
    labels: Sequence[str], rows: Sequence[object], place: str, levels: Sequence[str] = ()
) -> None:
    """Refuse a mark for a missing value, and two spellings of one label.

    `rows` says where each label first appears, in that order. `levels` are those of earlier rows.
    """
    seen = {folded(level): f"the model's level {level!r:.80}" for level in levels}
    for index, label in enumerate(labels):
        plain = folded(label)
        # Sodium is not "NA", and a minus beside a plus is a sign.
        if plain in MISSING_MARKS and label != "Na" and not (label == "-" and "+" in labels):
            raise InputError(
                f"{place}, row {rows[index]} is {label!r}, which looks like a missing value. "
                f"Make it one when you read the file. {_UNLESS}"
            )
        here = f"{label!r:.80} (row {rows[index]})"
        if (first := seen.setdefault(plain, here)) != here:
            raise InputError(
                f"{place} holds {first} and {here}, which differ only by case, spaces, width or "
                f"the encoding of accents. Give them one spelling. {_UNLESS}"
            )


def misread(labels: Sequence[str], rows: Sequence[object], counts: Sequence[int]) -> str | None:
    """If most of the text is numbers or dates, what it is and how to put it right.

    Two things that look like numbers are labels: a few with a unit, as in "2 doors" and "4 doors",
    and a few whole ones beside bins or codes, as in "K", "1", "2" and "3+". `counts` holds how many
    rows have each label.
    """
    if (whole := "".join(labels)).isascii() and not re.search(r"\d", whole):
        return None
    plain = {k: folded(label)[:100] for k, label in enumerate(labels)}
    plain = {k: text for k, text in plain.items() if text not in MISSING_MARKS}

    def are_most(some: Sequence[int]) -> bool:
        by_rows = 2 * sum(counts[k] for k in some) > sum(counts[k] for k in plain)
        return by_rows or 2 * len(some) > len(plain)

    def cell(index: int) -> str:
        return f"{labels[index]!r:.60} in row {rows[index]}"

    date, number = re.compile(_DATE).fullmatch, re.compile(_NUMBER).match
    if are_most(dates := [k for k, text in plain.items() if date(text)]):
        return f"dates or times as text, such as {cell(dates[0])}. Parse them with their format."
    units = {k: text[m.end() :] for k, text in plain.items() if (m := number(text))}
    many = len(plain) >= MANY_LABELS
    unit = mode(units.values()) if many and units else ""
    if not are_most(numbers := [k for k in units if units[k] == unit]):
        return None
    odd = next((k for k in numbers if not _is_plain_number(labels[k])), None)
    if odd is not None:
        return (
            f"numbers as text, such as {cell(odd)}. Read the file with its decimal and thousands "
            "marks, and take off any units."
        )
    if not (others := sorted(set(range(len(labels))) - set(numbers))):
        return f"numbers as text, such as {cell(numbers[0])}. Convert them."
    # A label in one row could be a slip of the hand, and so could any where numbers do not recur.
    recur = sum(counts) >= 2 * len(labels)
    are_levels = (k in plain and (_is_bin(plain[k]) or (recur and counts[k] > 1)) for k in others)
    if not many and all(plain[k].isdigit() for k in numbers) and all(are_levels):
        return None
    return f"numbers, but also the text {cell(others[0])}. Correct it, or make it a missing value."


def _is_bin(text: str) -> bool:
    return bool(re.search(r"\d ?(?:\+|- ?\d|or )|[<>≤≥]=? ?\d", text))


def _is_plain_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.I | re.A))


def check_categories(
    labels: list[str], rows: Sequence[object], counts: Sequence[int], place: str
) -> None:
    """Refuse text that is likelier to be a mistake than categories."""
    if (fault := misread(labels, rows, counts)) is not None:
        raise InputError(f"{place} holds {fault} {_UNLESS}")
    if not are_distinct(labels):
        check_spelling(labels, rows, place)
    if len(labels) >= MANY_LABELS and max(counts) == 1:
        raise InputError(
            f"{place} has another label in every row, such as {labels[0]!r:.60}, so it looks like "
            f"an identifier. Leave it out. {_UNLESS}"
        )
