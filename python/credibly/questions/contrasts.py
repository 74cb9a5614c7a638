"""Expressions in a result's parameters."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from credibly.errors import InputError, abridged
from credibly.formula.derivatives import derivative
from credibly.formula.expression import Column, Evaluation, Expression
from credibly.formula.syntax import quoted, tree_of
from credibly.numeric import Array
from credibly.questions.estimates import Estimates
from credibly.tables.kinds import NUMBERS

QUOTED = r"`(?:\\.|[^`\\])*`"


def contrasts(result: Any, texts: str | Sequence[str]) -> Estimates:
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not (texts and all(isinstance(one, str) for one in texts)):
        raise InputError('A contrast is text, such as "a - b", or a list of such.')
    if (freedom := getattr(result, "freedom_of", None)) is None:
        values = [_of_draws(result, _read(one, result.names)) for one in texts]
    else:
        names, estimates, root = result.every_parameter()
        values = [_of_fit(names, estimates, root, _read(one, names)) for one in texts]
    return Estimates("Contrasts", {"contrast": texts}, np.array(values), freedom)


def _read(text: str, names: tuple[str, ...]) -> Expression:
    """An equation is its left side less its right. A name such as g[T.b] needs no backticks."""
    sides = 0

    def subtracted(match: re.Match[str]) -> str:
        nonlocal sides
        sides += match[0][0] == "="
        return ") - (" if match[0][0] == "=" else match[0]

    marked = _with_backticks(text, names)
    if "," in re.sub(rf"{QUOTED}|\(.*\)", "", marked):
        raise InputError(f"{text!r:.200} has a comma. Give several expressions as a list.")
    tree = tree_of(f"({re.sub(rf'{QUOTED}|(?<![<>=!])==?', subtracted, marked)})")
    # Names are in the parser's own spelling: a formula's I(x**2) is the parameter "I(x ** 2)".
    expression = Expression(_with_backticks(tree.text, names))
    if sides > 1 or expression.tree.transforms or not expression.tree.names:
        raise InputError(f"{text!r:.200} must be an expression in the parameters, or one equation.")
    for name in expression.tree.names:
        if names.count(name) != 1:
            raise InputError(f"{name!r:.80} must name exactly one of {abridged(names)}.")
    return expression


def _with_backticks(text: str, names: tuple[str, ...]) -> str:
    odd = sorted((k for k in names if quoted(k) != k and k in text), key=len, reverse=True)
    pattern = "|".join([QUOTED, *(rf"(?<![\w.]){re.escape(one)}(?![\w.])" for one in odd)])
    return re.sub(pattern, lambda match: quoted(match[0]) if match[0] in odd else match[0], text)


@np.errstate(all="ignore")
def _evaluated(expression: Expression, columns: dict[str, Column]) -> Array:
    return np.asarray(Evaluation(expression, columns).number(expression.tree.root))


def _of_draws(result: Any, expression: Expression) -> Array:
    table, columns = result.draws.reshape(-1, len(result.names)), {}
    for name in expression.tree.names:
        j = result.names.index(name)
        columns[name] = Column(table[:, j] + (0 if j in result.present else np.nan), NUMBERS)
    return _evaluated(expression, columns)


def _of_fit(names: tuple[str, ...], values: Array, root: Array, expression: Expression) -> Array:
    places = {name: names.index(name) for name in expression.tree.names}
    columns = {name: Column(np.asarray(values[j]), NUMBERS) for name, j in places.items()}
    row = sum(derivative(expression, columns, name) * root[j] for name, j in places.items())
    return np.append(_evaluated(expression, columns), row)
