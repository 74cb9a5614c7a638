"""Computes a checked expression from columns. All arithmetic is in float64."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from credibly.errors import InputError
from credibly.inputs.kinds import DATES, LABELS, Kind, as_days, unseen
from credibly.inputs.syntax import ELEMENTWISE, LEARNT, OPERATORS, Tree
from credibly.inputs.text import label_text
from credibly.numeric import Array, norm


class Column(NamedTuple):
    values: Array
    kind: Kind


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
        return Tree(self.text)

    def __getstate__(self) -> dict[str, Any]:
        return {"text": self.text, "moments": self.moments}

    def learnt(self, columns: Mapping[str, Column], counts: Any) -> "Expression":
        """With its transforms fixed to the rows that count."""
        evaluation = _Evaluation(self.tree, columns, [], counts)
        evaluation.run()
        return Expression(self.text, tuple(evaluation.moments))

    def __call__(self, columns: Mapping[str, Column], counts: Any, first_row: int = 0) -> Array:
        """A row that does not count is NaN if some step has no value there."""
        values = _Evaluation(self.tree, columns, list(self.moments), None).run()
        _check_finite(values, self.tree, columns, counts, first_row)
        return values


def _check_finite(
    values: Array, tree: Tree, columns: Mapping[str, Column], counts: Any, first_row: int = 0
) -> None:
    for index in np.flatnonzero(~np.isfinite(values) & counts):
        shown = (f"{name!r} is {columns[name].values[index]:g}" for name in tree.names[:5])
        raise InputError(
            f"{tree.text} has no finite value in row {first_row + index}, where "
            f"{', '.join(shown)}. Change the expression, or leave the row out."
        )


class _Evaluation:
    def __init__(
        self,
        tree: Tree,
        columns: Mapping[str, Column],
        moments: list[tuple[float, float]],
        counts: Any,
    ) -> None:
        """With `counts`, it learns `moments` from those rows."""
        self._tree, self._columns, self._counts = tree, columns, counts
        self.moments, self._used = moments, 0

    def run(self) -> Array:
        if not self._tree.names:
            raise InputError(f"{self._tree.text} reads no column.")
        if (name := self._tree.column) is not None:
            return self._columns[name].values
        with np.errstate(all="ignore"):
            return np.asarray(self._number(self._tree.root))

    def _operand(self, node: ast.expr) -> Column | str | None:
        """The column or the string that a node names."""
        if not isinstance(node, ast.Name):
            return None
        meaning = self._tree.words.meanings[node.id]
        return self._columns[meaning] if node.id[0] == "v" else meaning

    def _number(self, node: ast.expr) -> Any:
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
                return _apply(OPERATORS[type(op)], self._number(operand))
            case ast.BinOp(left, op, right):
                return _apply(OPERATORS[type(op)], self._number(left), self._number(right))
            case ast.BoolOp(op, values):
                return reduce(
                    lambda a, b: _apply(OPERATORS[type(op)], a, b), map(self._number, values)
                )
            case ast.Compare(left, ops, rights):
                pairs = zip(ops, pairwise([left, *rights]), strict=True)
                return reduce(np.multiply, [self._compared(op, *pair) for op, pair in pairs])
            case ast.Call(ast.Name(name), [argument]) if name in LEARNT:
                return self._standardised(self._number(argument), name == "scale")
            case ast.Call(ast.Name(name), arguments):
                return _apply(ELEMENTWISE[name], *map(self._number, arguments))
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
            if labelled or isinstance(self._operand(second), str):
                pair = self._coded(first), self._beside(first, self._tree.literal(second))
                return _apply(test, *pair[::sign])
        return _apply(test, self._number(left), self._number(right))

    def _coded(self, node: ast.expr) -> Any:
        found = self._operand(node)
        return found.values if isinstance(found, Column) else self._number(node)

    def _beside(self, node: ast.expr, literal: Any) -> float:
        """A literal in the terms of the column that it is compared with."""
        found = self._operand(node)
        kind = found.kind if isinstance(found, Column) else None
        if kind is not None and kind.name == LABELS:
            if (label := label_text(literal)) not in kind.levels:
                raise unseen(label, kind.levels, f"A label in {self._tree.text}")
            return kind.levels.index(label)
        if isinstance(literal, int | float):
            return literal
        if kind == DATES and isinstance(literal, str):
            with suppress(ValueError):
                if (moment := datetime.fromisoformat(literal)).tzinfo is None:
                    return float(as_days(np.array([moment], "M8[us]"))[0])
        raise InputError(
            f"{self._tree.text} compares {literal!r:.60} with what is neither labels nor dates "
            "without a time zone. A date is written '2024-12-31'."
        )

    def _standardised(self, values: Array, scaled: bool) -> Array:
        if self._counts is not None:
            if not np.ndim(values):
                raise InputError(f"{self._tree.text} centres a constant.")
            _check_finite(values, self._tree, self._columns, self._counts)
            counted = values[self._counts]
            if scaled and counted.min() == counted.max():
                raise InputError(f"{self._tree.text} scales values that are all the same.")
            mean = float(counted.mean())
            spread = float(norm(counted - mean)) / (len(counted) - 1) ** 0.5 if scaled else 1.0
            self.moments.append((mean, spread))
        mean, spread = self.moments[self._used]
        self._used += 1
        return (values - mean) / spread


def _apply(function: Any, *arguments: Any) -> Any:
    """A comparison with NaN, or its power of zero, would hide that a row has no value."""
    result = np.asarray(function(*arguments), dtype=np.float64)
    for argument in arguments:
        if (gaps := np.isnan(argument)).any():
            result = np.where(gaps, np.nan, result)
    return result
