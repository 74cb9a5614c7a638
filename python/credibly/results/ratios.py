"""Odds ratios and rate ratios: coefficients under the logit or the log link, as multipliers."""

import numpy as np

from credibly.errors import UndefinedError
from credibly.model.family import Family
from credibly.numeric import Array
from credibly.options import flag
from credibly.results.table import Table


def ratio_heading(family: Family) -> str:
    if family.varied:
        return "ratio"
    if family.link == "logit":
        return "odds ratio"
    return "rate ratio" if family.support.is_discrete else "ratio of means"


@np.errstate(over="ignore")
def with_ratios(table: Table, family: Family, wanted: bool, centres: Array | None = None) -> Table:
    """`centres` are of the table's first rows, which alone get ratios. They are by default its
    estimates."""
    if not flag("ratios", wanted):
        return table
    if family.link not in ("log", "logit"):
        raise UndefinedError("Only a model with the logit or the log link has ratios.")
    centres = table["estimate"] if centres is None else centres
    ratios = np.full((3, table.n_rows), np.nan)
    ratios[:, : len(centres)] = centres, *(table[end][: len(centres)] for end in ("lower", "upper"))
    more = zip(("ratio", "ratio_lower", "ratio_upper"), np.exp(ratios), strict=True)
    return Table({**table, **dict(more)})
