"""Computes a checked expression from columns. All arithmetic is in float64."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from credibly.errors import InputError
from credibly.formula.syntax import ELEMENTWISE, LEARNT, OPERATORS, Tree, tree_of
from credibly.numeric import Array
from credibly.tables.designs import Chunks, chunks_of
from credibly.tables.faults import first_true
from credibly.tables.kinds import DATES, INSTANTS, LABELS, Kind, as_days, unseen
from credibly.tables.text import label_text


class Column(NamedTuple):
    values: Array
    kind: Kind


class ColumnsByName(dict[str, Column]):
    """Each is converted to float64 when it is first asked for."""

    def __init__(self, x: Array, names: Sequence[str], kinds: Sequence[Any]) -> None:
        self._x, self._kinds = x, kinds
        self._places = dict(zip(names, range(x.shape[1]), strict=True))

    def __missing__(self, name: str) -> Column:
        place = self._places[name]
        self[name] = Column(np.asarray(self._x[:, place], dtype=np.float64), self._kinds[place])
        return self[name]

    def stored(self, name: str) -> tuple[Chunks, Kind]:
        """A column as it lies."""
        return chunks_of(self._x, self._places[name]), self._kinds[self._places[name]]


def by_name(x: Array, names: Sequence[str], kinds: Sequence[Any]) -> ColumnsByName:
    return ColumnsByName(x, names, kinds)


@dataclass(frozen=True)
class Expression:
    text: str
    moments: tuple[tuple[float, float], ...] = ()
    """What each `center` and `scale` subtracts and divides by, the innermost first."""

    def __post_init__(self) -> None:
        if self.tree.function is not None:
            raise InputError(
                f"{self.text!r:.200} makes a whole factor, not one value for each row."
            )

    @cached_property
    def tree(self) -> Tree:
        return tree_of(self.text)

    def __getstate__(self) -> dict[str, Any]:
        return {"text": self.text, "moments": self.moments}

    @property
    def unlearnt(self) -> str | None:
        """The name of its first transform that has no moments yet."""
        waiting = self.tree.transforms[len(self.moments) :]
        return ast.unparse(waiting[0].func) if waiting else None

    def __call__(self, columns: Mapping[str, Column], mask: Any) -> Array:
        """Its values or, while it has an unlearnt transform, those of that one's argument.

        A row that does not count is NaN if some step has no value there.
        """
        waiting = self.tree.transforms[len(self.moments) :]
        node = waiting[0].args[0] if waiting else self.tree.root
        if self.tree.column is not None:
            values = columns[self.tree.column].values
        else:
            with np.errstate(all="ignore"):
                values = np.asarray(Evaluation(self, columns).number(node))
        if not values.ndim:
            raise InputError(f"{self.text} reads no column, or centres a constant.")
        if (index := first_true(~np.isfinite(values) & mask)) is not None:
            shown = (f"{name!r} is {columns[name].values[index]:g}" for name in self.tree.names[:5])
            raise InputError(
                f"{self.text} has no finite value in row {index}, where "
                f"{', '.join(shown)}. Change the expression, or leave the row out."
            )
        return values


class Evaluation:
    def __init__(self, expression: Expression, columns: Mapping[str, Column]) -> None:
        self._tree, self._moments, self._columns = expression.tree, expression.moments, columns

    def _operand(self, node: ast.expr) -> Column | str | None:
        """The column or the string that a node names."""
        if not isinstance(node, ast.Name):
            return None
        meaning = self._tree.words.meanings[node.id]
        return self._columns[meaning] if node.id[0] == "v" else meaning

    def number(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=placeholder):
                found = self._operand(node)
                if isinstance(found, Column) and found.kind.name != LABELS:
                    return found.values
                raise InputError(
                    f"{self._tree.text} computes with {self._tree.words.meanings[placeholder]!r}, "
                    "which is text. Labels can only be compared with ==, != or in."
                )
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.UnaryOp(op, operand):
                return _apply(OPERATORS[type(op)], self.number(operand))
            case ast.BinOp(left, op, right):
                return _apply(OPERATORS[type(op)], self.number(left), self.number(right))
            case ast.BoolOp(op, values):
                return reduce(
                    lambda a, b: _apply(OPERATORS[type(op)], a, b), map(self.number, values)
                )
            case ast.Compare(left, ops, rights):
                pairs = zip(ops, pairwise([left, *rights]), strict=True)
                return reduce(np.multiply, [self._compared(op, *pair) for op, pair in pairs])
            case ast.Call(ast.Name(name), [argument]) if name in LEARNT:
                mean, spread = self._moments[self._tree.transforms.index(node)]
                return (self.number(argument) - mean) / spread
            case ast.Call(ast.Name(name), arguments):
                return _apply(ELEMENTWISE[name], *map(self.number, arguments))
        raise AssertionError("The tree has been checked.")

    def _compared(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        test = OPERATORS[type(op)]
        if isinstance(right, ast.List | ast.Tuple):
            choices = [self._beside(left, self._tree.literal(item)) for item in right.elts]
            return _apply(lambda values: test(values, choices), self._coded(left))
        for first, second, sign in (left, right, 1), (right, left, -1):
            column = self._operand(first)
            labelled = isinstance(column, Column) and column.kind.name == LABELS
            if labelled and not isinstance(op, ast.Eq | ast.NotEq):
                break
            dated = isinstance(column, Column) and column.kind in (DATES, INSTANTS)
            has_text = labelled or isinstance(self._operand(second), str)
            if has_text or (dated and isinstance(second, ast.Constant)):
                pair = self._coded(first), self._beside(first, self._tree.literal(second))
                return _apply(test, *pair[::sign])
        return _apply(test, self.number(left), self.number(right))

    def _coded(self, node: ast.expr) -> Any:
        found = self._operand(node)
        return found.values if isinstance(found, Column) else self.number(node)

    def _beside(self, node: ast.expr, literal: Any) -> float:
        """A literal in the terms of the column that it is compared with."""
        found = self._operand(node)
        kind = found.kind if isinstance(found, Column) else None
        if kind is not None and kind.name == LABELS:
            if (label := label_text(literal)) not in kind.levels:
                raise unseen(label, kind.levels, f"A label in {self._tree.text}")
            return kind.levels.index(label)
        if isinstance(literal, int | float) and kind not in (DATES, INSTANTS):
            return literal
        if kind == DATES and isinstance(literal, str):
            with suppress(ValueError):
                if (moment := datetime.fromisoformat(literal)).tzinfo is None:
                    return float(as_days(np.array([moment], "M8[us]"))[0])
        raise InputError(
            f"{self._tree.text} cannot compare with {literal!r:.60}. Numbers go with numbers, "
            "a quoted level with labels, and '2024-12-31' with dates that have no time zone."
        )


def _apply(function: Any, *arguments: Any) -> Any:
    """A comparison with NaN, or its power of zero, would hide that a row has no value."""
    result = np.asarray(function(*arguments), dtype=np.float64)
    for argument in arguments:
        if (gaps := np.isnan(argument)).any():
            result = np.where(gaps, np.nan, result)
    return result


@dataclass(frozen=True)
class Derived:
    """A formula's response or offset: one value for each row, computed from a frame."""

    value: Expression
    kinds: tuple[Kind, ...] | None = None
    """Of the columns that it reads. None until it is learnt."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.value.tree.names

    def __call__(self, x: Array, mask: Any) -> Array:
        """From its columns, whose labels are positions among their levels."""
        return self.value(by_name(x, self.names, self.kinds or ()), mask).copy()
