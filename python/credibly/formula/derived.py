"""A formula's response or offset: one value for each row, computed from a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.data.faults import check_finite, missing_rows
from credibly.data.frames import Frame
from credibly.data.kinds import LABELS, Kind, settle
from credibly.data.table import Table
from credibly.errors import InputError
from credibly.formula.expansion import by_name
from credibly.formula.expression import Expression
from credibly.formula.summaries import InMemory, with_transforms
from credibly.numeric import Array


@dataclass(frozen=True)
class Derived:
    value: Expression
    kinds: tuple[Kind, ...] | None = None
    """Of the columns that it reads. None until it is learnt."""

    def read(self, frame: Frame) -> "Pending":
        return Pending(self, frame.table(self.value.tree.names, self.kinds), frame.label)


@dataclass(frozen=True, eq=False)
class Pending:
    """Its columns, until it is known which rows count."""

    derived: Derived
    inputs: Table
    label: str

    @property
    def gaps(self) -> Table:
        """NaN in the rows that lack a value, and zero in the others."""
        values = np.where(missing_rows(self.inputs.values), np.nan, 0.0)
        return Table(values, (self.derived.value.tree.text,), self.inputs.row_labels)

    def computed(
        self, counts: Any, advice: str, frequencies: Array | None = None
    ) -> tuple[Array, Derived]:
        """The values, and the recipe as it has now been learnt."""
        value, known, names = self.derived.value, self.derived.kinds, self.derived.value.tree.names
        x, counts = np.asarray(self.inputs.values), np.broadcast_to(counts, len(self.inputs.values))
        check_finite(x, self.label, names, counts, advice)
        kinds = settle(x, names, self.inputs.found, known, counts, self.label)
        if value.tree.column is not None and kinds[0].name == LABELS:
            raise InputError(f"An offset needs numbers, but {names[0]!r} holds labels.")
        columns = by_name(x, names, kinds)
        value = with_transforms([value], InMemory(columns, counts, frequencies))[0]
        return value(columns, counts).copy(), Derived(value, kinds)
