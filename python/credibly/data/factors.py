"""The labels of absorbed factors and of groups as codes, for training rows and for new ones."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import Rows
from credibly.errors import InputError
from credibly.execution import reading
from credibly.formula.syntax import quoted
from credibly.numeric import Array
from credibly.tables.arrays import EXACT_INTEGERS
from credibly.tables.designs import Codes
from credibly.tables.faults import first_true
from credibly.tables.groups import read_groups, read_pairs
from credibly.tables.kinds import Labels, unseen
from credibly.tables.series import chunks_in_place
from credibly.tables.table import Frame, Table, as_frame, check_aligned
from credibly.tables.text import label_text


def bare_column(frame: Frame, name: str) -> Any:
    """As an array if it holds numbers in one piece, which is quicker to read and to cut."""
    chunks = chunks_in_place(column := frame.column(name)) or ()
    return chunks[0] if len(chunks) == 1 else column


def listed_factors(absorb: Any, frame: Frame | None) -> list[Any]:
    """Each factor as the name of a column, or as its labels."""
    if (given := as_frame(absorb, "absorb")) is not None:
        return [{name: given.column(name)} for name in given.names]
    if isinstance(absorb, np.ndarray) and absorb.ndim == 2:
        return list(absorb.T)
    if not isinstance(absorb, list | tuple):
        return [absorb]
    if all(isinstance(one, str) for one in absorb):
        # There is a label for every row, and there are never many names.
        columns = () if frame is None else frame.names
        are_names = 0 < len(absorb) <= len(columns) and absorb[0] in columns
        return list(absorb) if are_names or len(set(absorb)) == len(absorb) else [absorb]
    return list(absorb) if any(np.ndim(one) for one in absorb[:64]) else [absorb]


def columns_of(factor: Any, frame: Frame) -> list[Any]:
    """An absorbed factor such as "state:year" is the combinations of those columns."""
    parts = factor.split(":") if isinstance(factor, str) and factor not in frame.names else []
    return parts if parts and set(parts) <= set(frame.names) else [factor]


def read_factors(
    factors: list[Any], frame: Frame | None, x: Any, label: str = "absorb", stem: str = "factor"
) -> dict[str, Table]:
    """By name, or else by `stem` and position. They hold codes, and their kinds the labels."""
    tables = {"X": Table(x, None, None if frame is None else frame.row_labels)}
    found: dict[str, Table] = {}
    for index, one in enumerate(factors):
        if isinstance(one, str):
            if frame is None:
                raise InputError(f"{label}={one!r} names a column, but X has no named columns.")
            name, columns = one, columns_of(one, frame) if label == "absorb" else [one]
            table = combined([read_groups({k: frame.column(k)}, f"{label} {k!r}") for k in columns])
            table = table._replace(row_labels=frame.row_labels)
        else:
            name = next(iter(one), "") if isinstance(one, dict) else ""
            table = read_groups(one, f"{label} {name!r}" if name else label)
            name = name or (table.names or [f"{stem}{index}"])[0]
        if name in found:
            raise InputError(f"{label} has two factors named {name!r}.")
        found[name] = tables[f"{label} {name!r}"] = table
    check_aligned(tables)
    return found


def combined(tables: list[Table]) -> Table:
    """A label for each combination that occurs, such as "A:a"."""
    table, *others = tables
    for index, other in enumerate(others):
        (first, outer), (second, inner) = learn_levels(table, None), learn_levels(other, None)
        first, second = first if index else _spelt(first), _spelt(second)
        pairs: Any = read_pairs(outer, inner, len(second), "groups")
        parts = (divmod(key, len(second)) for key in pairs.found[0].labels)
        labels = [f"{first[j]}:{second[k]}" for j, k in parts]
        table = Table(pairs.values, kinds=(Labels(labels, labels),))
    return table


def _spelt(levels: tuple[str, ...]) -> tuple[str, ...]:
    """Quoted where two combinations could otherwise have one text."""
    return tuple(quoted(one) if ":" in one or "`" in one else one for one in levels)


def learn_levels(table: Table, rows: Rows | None) -> tuple[tuple[str, ...], Codes]:
    """The sorted levels of the rows that count, and each row's. Another label is -1."""
    found: Any = table.found[0]
    codes: Any = table.values
    labels, every = found.labels, list(range(len(found.labels)))
    used = every
    if rows is not None and rows.weights is not None:
        used = np.flatnonzero(_core.count_levels(codes, len(labels), rows.mask, None)[0]).tolist()
    if found.order != labels:
        ranks = {label: rank for rank, label in enumerate(found.order)}
        try:
            used = sorted(
                used, key=([ranks[one] for one in labels] if ranks else labels).__getitem__
            )
        except (TypeError, KeyError):
            used = sorted(used, key=lambda code: label_text(labels[code]))
    texts = _texts([labels[code] for code in used])
    positions = np.full(len(labels), -1, dtype=np.int32)
    if set(map(type, labels)) not in ({int}, {str}):
        # Other labels may share a text, and are then one level.
        merged = {text: position for position, text in enumerate(dict.fromkeys(texts))}
        positions[used], texts = [merged[text] for text in texts], list(merged)
    elif used == every:
        return tuple(texts), codes
    else:
        positions[used] = np.arange(len(used))
    return tuple(texts), _core.recode(codes, positions, reading())


def known_levels(table: Table, positions: dict[str, int], name: str) -> Codes:
    """Each new row's position among a factor's levels."""
    found: Any = table.found[0]
    codes: Any = table.values
    texts = _texts(found.labels)
    recoded: Codes = np.array([*(positions.get(text, -1) for text in texts), -1], np.int32)[codes]
    if (row := first_true(recoded < 0)) is not None:
        place = f"absorb {name!r}, row {row}"
        if codes[row] < 0:
            raise InputError(f"{place} is missing. Fill it in, or leave the row out.")
        raise unseen(texts[codes[row]], list(positions), place)
    return recoded


def whole_numbers(levels: Sequence[str]) -> Array | None:
    """The levels, if they are increasing integers that float64 holds."""
    with suppress(ValueError, OverflowError):
        numbers = np.array(levels, dtype=np.int64)
        is_plain = tuple(map(str, numbers.tolist())) == levels and np.all(np.diff(numbers) > 0)
        if is_plain and np.abs(values := numbers.astype(np.float64)).max() < EXACT_INTEGERS:
            return values
    return None


def numbered_levels(column: Any, numbers: Array | None) -> Codes | None:
    """The positions of a column of those numbers, found with no text. None for any other."""
    chunks = None if numbers is None else chunks_in_place(column)
    if numbers is None or chunks is None or len(chunks) > 1 or chunks[0].dtype.kind != "i":
        return None
    codes = _core.level_positions(numbers, chunks[0], reading())
    return codes if codes.min(initial=0) >= 0 else None


def _texts(labels: Sequence[Any]) -> list[str]:
    return list(map(str if set(map(type, labels)) <= {int, str} else label_text, labels))
