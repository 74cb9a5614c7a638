"""Marginal means: what a model expects of each level, with the other factors in balance."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from credibly.data.rows import NewRows
from credibly.data.schema import Schema
from credibly.data.variables import Variable, typical_row
from credibly.errors import InputError
from credibly.formula.derivatives import inputs_of, term_columns
from credibly.formula.expression import by_name
from credibly.model.family import family_named
from credibly.numeric import Array
from credibly.options import choice, position, several
from credibly.questions.effects import Setting, beside, settings, subject
from credibly.questions.estimates import Estimates
from credibly.questions.uncertainty import Uncertainty
from credibly.tables.text import label_text

MAX_MEANS = 5000


def marginal_means(result: Any, factor: Any, by: Any, at: Any, scale: str) -> Estimates:
    model, family, uncertainty = result.model, result.model.family, Uncertainty.of(result)
    schema, is_linked = model.schema, choice("scale", scale, ("response", "link")) == "link"
    if is_linked and model.layout.copies > 1:
        raise InputError('A categorical model has several linear predictors. Use scale="response".')
    names, at = schema.given.names, dict(at) if isinstance(at, Mapping) else at
    chosen = [position(one, names, "predictor") for one in several(factor)]
    beside_them = [] if by is None else [position(by, names, "predictor")]
    if not chosen or len({*chosen, *beside_them}) < len(chosen + beside_them):
        raise InputError("means() needs a factor, and by must be another.")
    each = [_levels(result, column, at) for column in beside_them]
    each.append([_joined(one) for one in product(*(_levels(result, j, at) for j in chosen))])
    cells = [cell[::-1] for cell in product(settings(result, at, ()), *each)]
    if len(cells) > MAX_MEANS:
        raise InputError(f"That makes {len(cells):,} means, and the limit is {MAX_MEANS:,}.")
    typical = typical_row(schema, model.statistics.means[:-1])
    held = [{j: v for _, part in cell[::-1] for j, v in part.items()} for cell in cells]
    rows = NewRows(np.array([_balanced(schema, typical, one) for one in held]))
    if is_linked:
        draws = uncertainty.draws
        lines = draws.coefficients[:, : 1 + schema.width]
        values = (lines[:, :1] + lines[:, 1:] @ (rows.x - draws.origin).T)[None]
    else:
        values = uncertainty.means(rows)
    if (unfixed := result.predictor.unfixed) is not None:
        values[..., unfixed.broken_by(rows.x)] = np.nan
    classes = [{"class": label_text(one)} for one in result.classes] if len(values) > 1 else [{}]
    labels = [beside(*(texts for texts, _ in cell), one) for one in classes for cell in cells]
    title = f"Marginal means of {f'the {family.linear_scale}' if is_linked else subject(result)}"
    title += ", per unit of exposure" * (schema.has_offset and family.is_multiplicative)
    link = family_named("binomial") if family.class_count else family
    link = family_named("poisson") if family.is_multiplicative else link
    found = uncertainty.estimates(title, labels, np.hstack([*values]).T, _are_means=True)
    return found if is_linked or family.is_additive else replace(found, _link=link)


def _levels(result: Any, column: int, at: Any) -> list[Setting]:
    """Any values that `at` has for the predictor, which it then loses, or else its levels."""
    own = Variable.of(result.model.schema, column)
    if isinstance(at, dict) and own.name in at:
        return settings(result, {own.name: at.pop(own.name)}, ())
    if not own.levels:
        raise InputError(
            f"{own.name!r} is a number, and means() needs a factor. Write C({own.name}) in the "
            "formula, or give its values as at=."
        )
    return [({own.name: text}, {column: k}) for text, k in zip(own.levels, own.values, strict=True)]


def _joined(parts: Iterable[Setting]) -> Setting:
    """A combination of levels, as one level."""
    texts, held = zip(*parts, strict=True)
    names, labels = zip(*(item for one in texts for item in one.items()), strict=True)
    return {":".join(names): ":".join(labels)}, dict(ChainMap(*held))


def _balanced(schema: Schema, typical: Array, held: dict[int, float]) -> Array:
    """The model's columns, averaged equally over the levels of any factors that are not `held`."""
    if schema.expansion is None:
        return np.array([held.get(j, value) for j, value in enumerate(typical)])
    names, parts = schema.expansion.inputs, []
    for term in schema.expansion.terms:
        columns = [names.index(name) for name in inputs_of(term)]
        grids = [
            [held[j]] if j in held else Variable.of(schema, j).values or [typical[j]]
            for j in columns
        ]
        given = np.tile(typical, (count := prod(map(len, grids)), 1))
        given[:, columns] = np.reshape(list(product(*grids)), (count, len(columns)))
        parts.append(
            term_columns(term, by_name(given, names, schema.input_kinds), count).mean(axis=0)
        )
    return np.concatenate(parts)
