"""Derivatives of expressions, and of the columns that terms make from them."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from credibly import _core
from credibly.formula.codings import Dummies
from credibly.formula.expansion import Factor, Term, level_codes
from credibly.formula.expression import Column, ColumnsByName, Evaluation, Expression
from credibly.formula.syntax import LEARNT
from credibly.numeric import Array
from credibly.tables.arrays import new_matrix

# By each argument. A function that is absent is level, but for its steps.
PARTIALS: dict[Any, Callable[..., tuple[Any, ...]]] = {
    ast.UAdd: lambda a: (1,),
    ast.USub: lambda a: (-1,),
    ast.Add: lambda a, b: (1, 1),
    ast.Sub: lambda a, b: (1, -1),
    ast.Mult: lambda a, b: (b, a),
    ast.Div: lambda a, b: (1 / b, -a / b / b),
    ast.Mod: lambda a, b: (1, -(a // b)),
    ast.Pow: lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "abs": lambda a: (np.sign(a),),
    "cos": lambda a: (-np.sin(a),),
    "exp": lambda a: (np.exp(a),),
    "log": lambda a: (1 / a,),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "sin": lambda a: (np.cos(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
    "tan": lambda a: (np.cos(a) ** -2,),
    "tanh": lambda a: (np.cosh(a) ** -2,),
    "maximum": lambda a, b: (np.heaviside(a - b, 0.5), np.heaviside(b - a, 0.5)),
    "minimum": lambda a, b: (np.heaviside(b - a, 0.5), np.heaviside(a - b, 0.5)),
}
PARTIALS |= {"I": PARTIALS[ast.UAdd], "expm1": PARTIALS["exp"], "power": PARTIALS[ast.Pow]}


@np.errstate(all="ignore")
def derivative(expression: Expression, columns: Mapping[str, Column], name: str) -> Any:
    """By the column of that name, in each row."""
    tree, values = expression.tree, Evaluation(expression, columns)

    def of(node: ast.expr) -> Any:
        key: Any = type(getattr(node, "op", None))
        match node:
            case ast.Name(id=placeholder):
                return float(tree.words.meanings[placeholder] == name)
            case ast.Call(ast.Name(function), [argument]) if function in LEARNT:
                return of(argument) / expression.moments[tree.transforms.index(node)][1]
            case ast.Call(ast.Name(function), arguments):
                key = function
            case ast.BinOp(left, _, right):
                arguments = [left, right]
            case ast.UnaryOp(_, operand):
                arguments = [operand]
        if key not in PARTIALS:
            return 0.0
        pairs = zip(PARTIALS[key](*map(values.number, arguments)), map(of, arguments), strict=True)
        return sum(np.where(inner == 0, 0.0, outer * inner) for outer, inner in pairs)

    return of(tree.root)


def has_steps(expression: Expression) -> bool:
    """Whether it may jump, as a comparison or a rounding does."""

    def jumps(node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return getattr(node.func, "id", "") not in (*PARTIALS, *LEARNT)
        return isinstance(node, ast.Compare | ast.BoolOp | ast.Not | ast.FloorDiv | ast.Mod)

    return any(map(jumps, ast.walk(expression.tree.root)))


def inputs_of(term: Term) -> set[str]:
    return {name for value, _ in term.factors for name in value.tree.names}


def term_columns(term: Term, given: ColumnsByName, count: int) -> Array:
    """For so many rows."""
    return _crossed([_columns(factor, given) for factor in term.factors], count)


def term_slopes(term: Term, given: ColumnsByName, name: str) -> Array:
    """Their derivatives by a predictor."""
    each, count = [_columns(factor, given) for factor in term.factors], len(given[name].values)
    total = np.zeros((count, term.size))
    for k, (value, coding) in enumerate(term.factors):
        if name not in value.tree.names or isinstance(coding, Dummies):
            continue
        slopes = np.broadcast_to(derivative(value, given, name), count)[:, None]
        if coding is not None:
            slopes = slopes * _core.coding_slopes(coding, coding.arguments(value(given, True)))
        total += _crossed([*each[:k], slopes, *each[k + 1 :]], count)
    return total


def _columns(factor: Factor, given: ColumnsByName) -> Array:
    """Unlike an `Expansion`, it gives NaN for a value that a basis does not cover."""
    value, coding = factor
    if isinstance(coding, Dummies):
        kept = [k for k in range(len(coding.levels)) if k != coding.baseline]
        return np.equal.outer(level_codes(value, coding, given, True), kept).astype(np.float64)
    values = value(given, True)
    if coding is None:
        return values[:, None]
    found = new_matrix(len(values), _core.coding_size(coding))
    _core.fill_term(found, [(coding, coding.arguments(values))])
    return found


def _crossed(parts: list[Array], count: int) -> Array:
    def cross(fast: Array, slow: Array) -> Array:
        return (slow[:, :, None] * fast[:, None, :]).reshape(count, -1)

    return reduce(cross, parts, np.ones((count, 1)))
