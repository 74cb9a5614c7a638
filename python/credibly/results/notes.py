"""What a summary says about how the table was read."""

from credibly.data.schema import Schema
from credibly.errors import listed
from credibly.tables.kinds import DATES, DURATIONS, INSTANTS

MAX_NAMED = 12


def describe(schema: Schema, has_classes: bool) -> list[str]:
    if schema.kinds is None and schema.formula is None:
        return []
    from credibly.formula.codings import Dummies

    notes = [] if schema.formula is None else [f"Formula: {schema.formula}"]
    baselines = {
        f"{coding.levels[coding.baseline]} for {value.tree.column or value.text}": None
        for term in (() if schema.expansion is None else schema.expansion.terms)
        for value, coding in term.factors
        if isinstance(coding, Dummies) and coding.baseline is not None
    }
    if baselines:
        notes.append(f"Baselines: {listed(list(baselines), '; ', MAX_NAMED)}")
    pairs = list(zip(schema.given.names, schema.input_kinds, strict=True))
    for kinds, unit in ((DATES, INSTANTS), "days since 1970-01-01"), ((DURATIONS,), "days"):
        if names := [name for name, kind in pairs if kind in kinds]:
            notes.append(f"In {unit}: {listed(names, '; ', MAX_NAMED)}")
    if schema.derived_response is not None and not has_classes:
        columns = " or ".join(schema.derived_response.value.tree.names)
        notes.append(f"Predictions are of {schema.response}, not of {columns}.")
    return notes
