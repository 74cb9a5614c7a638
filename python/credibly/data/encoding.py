"""The fourth stage: a partition as the rows that the core reads, once the schema is known."""

from dataclasses import replace
from typing import Any

from credibly.data.parsing import Partition
from credibly.data.response import Classes, Support, zero_or_one
from credibly.data.rows import Rows
from credibly.data.schema import Schema


def encode(schema: Schema, support: Support, robust: bool, part: Partition) -> Rows:
    """Its labels must be numbered by `with_levels`."""
    rows = support.prepared(_with_derived(schema, part) if part.inputs else part.rows, robust)
    if schema.classes is not None:
        rows = replace(rows, schema=schema, y=zero_or_one(rows, part.labels, schema.classes))
    return rows.expanded(schema)


def find_classes(schema: Schema, part: Partition) -> Classes:
    return Classes.of(_with_derived(schema, part), part.labels)


def _with_derived(schema: Schema, part: Partition) -> Rows:
    values: Any = {
        role: schema.derived[role](table.values, part.mask)
        for role, table in part.inputs.items()
        if role != "X"
    }
    return replace(part.rows, **values) if values else part.rows
