"""A formula's response or offset: one value for each row, computed from a frame."""

from dataclasses import dataclass
from typing import Any

from credibly.formula.expression import Expression, by_name
from credibly.numeric import Array
from credibly.tables.kinds import Kind


@dataclass(frozen=True)
class Derived:
    value: Expression
    kinds: tuple[Kind, ...] | None = None
    """Of the columns that it reads. None until it is learnt."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.value.tree.names

    def __call__(self, x: Array, mask: Any) -> Array:
        """From its columns, whose labels are positions among their levels."""
        return self.value(by_name(x, self.names, self.kinds or ()), mask).copy()
