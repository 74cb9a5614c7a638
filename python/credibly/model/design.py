"""The coordinates that results compute in, and the columns that they have left out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import listed, warn
from credibly.execution import ONE_THREAD, Execution
from credibly.numeric import Array


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Parameters whose first, if there is an intercept, is the linear predictor at `origin`.

    With the origin among the data, variances of predictions do not cancel.
    """

    intercept: bool
    origin: Array

    def to_user(self, values: Array) -> Array:
        """Parameters, along the first axis, with the intercept at zero instead."""
        values = values.copy()
        if self.intercept:
            values[0] -= self.origin @ values[1:]
        return values


@dataclass(frozen=True, eq=False)
class Aliasing:
    """The columns left out, and the combinations that were constant in the training rows."""

    columns: tuple[int, ...]
    combinations: Array
    centre: Array
    spread: Array

    def announce(self, all_names: tuple[str, ...]) -> None:
        shown = listed([repr(all_names[column]) for column in self.columns])
        warn(
            f"Left out as aliased: {shown}. Each is constant or a combination of "
            "other columns, so the data cannot tell its effect apart. Its coefficient is 0, and "
            "a new row that breaks the dependence has no prediction."
        )

    def beside(self, other: "Aliasing", columns: range) -> "Aliasing":
        """With that of some other `columns`."""
        centre, spread = self.centre.copy(), self.spread.copy()
        centre[columns], spread[columns] = other.centre[columns], other.spread[columns]
        combinations = np.vstack([self.combinations, other.combinations])
        return Aliasing(self.columns + other.columns, combinations, centre, spread)

    def broken_by(self, x: Array, execution: Execution = ONE_THREAD) -> NDArray[np.bool_]:
        """The rows whose prediction would depend on a coefficient that the data do not fix."""
        return _core.broken_rows(self.combinations, self.centre, self.spread, x, execution)
