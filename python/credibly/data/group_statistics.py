"""What a Gaussian model needs to know about the levels of its groups. It merges."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from credibly import _core
from credibly.data.groups import for_core
from credibly.data.rows import Rows, united
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.tables.text import positions_by_text


@dataclass(frozen=True, eq=False)
class GroupStatistics:
    levels: tuple[tuple[str, ...], ...]
    """Of each group."""
    sums: _core.GroupSums

    @classmethod
    def of(cls, rows: Rows, execution: Execution) -> "GroupStatistics":
        try:
            with within_limit():
                sums = _core.GroupSums.of(rows, for_core(rows), execution)
        except _core.NotFinite:
            rows.explain_failure()
        return cls(tuple(one.levels for one in rows.grouped or ()), sums)

    @cached_property
    def positions(self) -> list[dict[str, int]]:
        """For each group, where each label is among its levels."""
        return list(map(positions_by_text, self.levels))

    def with_columns(self, own: Schema, schema: Schema) -> "GroupStatistics":
        """For another schema, which has all the columns of their `own`."""
        places = {name: column for column, name in enumerate(schema.names)}
        sums = self.sums.with_columns([places[name] for name in own.names], schema.width)
        return replace(self, sums=sums)


def merged(first: GroupStatistics | None, second: GroupStatistics | None) -> GroupStatistics | None:
    """None stands for no rows, or no groups."""
    if first is None or second is None:
        return first or second
    levels, own, theirs = zip(*map(united, first.levels, second.levels), strict=True)
    with within_limit():
        sums = first.sums.merged(second.sums, list(own), list(theirs), list(map(len, levels)))
    return GroupStatistics(levels, sums)


@contextmanager
def within_limit() -> Iterator[None]:
    try:
        yield
    except _core.Refused as refusal:
        if refusal.args != ("TooCrossed",):
            raise
        raise InputError(
            "The group effects are too many: their matrix would have more than "
            f"{_core.MAX_FACTOR_ENTRIES:,} entries, which is the limit. That allows about 10,000 "
            "crossed effects beside the largest group's, and it also bounds the effects times the "
            "coefficients. Leave out a group or a slope, or merge rare levels."
        ) from None
