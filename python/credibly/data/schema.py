"""What a model remembers about its columns, to read new rows the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from credibly.formula.expansion import Expansion
from credibly.formula.expression import Derived
from credibly.formula.groupings import Grouping
from credibly.formula.summaries import Extent
from credibly.numeric import Array
from credibly.tables.kinds import NUMBERS, Kind, check_span


@dataclass(frozen=True)
class Schema:
    width: int
    columns: tuple[str, ...] | None = None
    """The predictors' own names, if they had any."""
    response: str | None = None
    weighted: bool = False
    has_offset: bool = False
    has_trials: bool = False
    classes: tuple[Any, ...] | None = None
    """The labels of the response's classes. Of two, the second is success."""
    side_columns: tuple[tuple[str, str], ...] = ()
    """The arguments that were given as column names, such as `("offset", "exposure")`."""
    expansion: Expansion | None = None
    """What makes the columns, if they are not as given. `width` and `columns` describe those."""
    kinds: tuple[Kind, ...] | None = None
    """Of the predictors as they are given. None if all are numbers."""
    formula: str | None = None
    derived_response: Derived | None = None
    derived_offset: Derived | None = None
    """How a formula computes them. A response that is a column needs no computing."""
    groupings: tuple[Grouping, ...] = ()
    """Of any group effects."""
    has_censoring: bool = False
    varied: tuple[tuple[str, str, int], ...] = ()
    """For each parameter that has a predictor of its own: its name, its formula, and the first of
    its columns, which is all ones. They follow the mean's."""

    @property
    def mean_width(self) -> int:
        return self.varied[0][2] if self.varied else self.width

    def with_only(self, columns: range) -> "Schema":
        """As a model of one linear predictor, whose terms make these columns."""
        assert self.expansion is not None
        return replace(self, varied=()).expanded(self.expansion.with_only(columns))

    @property
    def label(self) -> str:
        """What messages call the predictors."""
        return "X" if self.formula is None else "data"

    @property
    def input_kinds(self) -> tuple[Kind, ...]:
        return self.kinds or (NUMBERS,) * self.given.width

    @property
    def derived(self) -> dict[str, Derived]:
        """What a formula computes, by the argument that it stands in for."""
        both = {"y": self.derived_response, "offset": self.derived_offset}
        return {role: one for role, one in both.items() if one is not None}

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The names of the labels that the groups' levels are made from."""
        return tuple(dict.fromkeys(name for one in self.groupings for name in one.columns))

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns or tuple(f"x{column}" for column in range(self.width))

    @property
    def given(self) -> "Schema":
        """The schema of the predictors as the user gives them."""
        if self.expansion is None:
            return self
        inputs = self.expansion.inputs
        columns = inputs if self.expansion.named else None
        return replace(self, width=len(inputs), columns=columns, expansion=None)

    def expanded(self, expansion: Expansion) -> "Schema":
        names = expansion.names
        return replace(self, width=len(names), columns=names, expansion=expansion)

    def expand(self, given: Array, mask: Any = True) -> Array:
        """The model's columns, from predictors whose labels are positions among their levels."""
        return given if self.expansion is None else self.expansion(given, self.input_kinds, mask)

    def with_extents(self, extents: Mapping[int, Extent]) -> "Schema":
        """With the ranges and typical values of its first rows, from `Rows.extents`."""
        names, kinds = self.given.names, self.input_kinds
        for index, one in extents.items():
            check_span(kinds[index], one.low, one.high, f"{self.label}, column {names[index]!r}")
        if self.expansion is None or self.expansion.typical:
            return self
        typical = tuple(one.typical for one in extents.values())
        ranges = tuple((one.low, one.high) for one in extents.values())
        return replace(self, expansion=replace(self.expansion, typical=typical, ranges=ranges))
