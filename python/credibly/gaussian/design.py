"""The coordinates that results compute in, and the columns that they have left out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.errors import warn
from credibly.gaussian.statistics import SufficientStatistics
from credibly.numeric import EPSILON, Array, chunks

# A new row keeps a dependence if it misses by less than this share of its terms.
DEPENDENCE_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Parameters whose first, if there is an intercept, is the linear predictor at `origin`.

    With the origin among the data, variances of predictions do not cancel.
    """

    intercept: bool
    origin: Array

    @property
    def size(self) -> int:
        return self.intercept + len(self.origin)

    def design(self, x: Array) -> Array:
        """A new matrix whose product with the parameters is the linear predictor at `x`."""
        design = np.ones((len(x), self.size))
        np.subtract(x, self.origin, out=design[:, self.intercept :])
        return design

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

    @classmethod
    def of(
        cls,
        statistics: SufficientStatistics,
        solution: _core.Solution,
        columns: list[int],
        intercept: bool,
    ) -> Self | None:
        """What the fit on `columns` left out, with a warning. None if it kept them all."""
        if not len(solution.dependencies):
            return None
        kept = set(solution.kept)
        left_out = tuple(column for position, column in enumerate(columns) if position not in kept)
        names = [statistics.names[column] for column in left_out]
        shown = ", ".join(map(repr, names[:10])) + ", ..." * (len(names) > 10)
        warn(
            f"Left out as aliased: {shown}. Each is {'constant or ' * intercept}a combination of "
            "earlier columns, so the data cannot tell its effect apart. Its coefficient is 0."
        )
        means, sds = statistics.means[:-1], statistics.sds[:-1]
        combinations = np.zeros((len(left_out), len(means)))
        combinations[:, columns] = solution.dependencies
        if intercept:
            return cls(left_out, combinations, means, sds)
        return cls(left_out, combinations, np.zeros_like(means), np.hypot(means, sds))

    def broken_by(self, x: Array) -> NDArray[np.bool_]:
        """The rows whose prediction would depend on a coefficient that the data do not fix."""
        broken = np.empty(len(x), dtype=bool)
        for rows in chunks(*x.shape):
            centred = x[rows] - self.centre
            slack = DEPENDENCE_TOLERANCE * (np.abs(centred) + self.spread)
            slack += 8 * EPSILON * np.abs(self.centre)
            misses = np.abs(centred @ self.combinations.T) > slack @ np.abs(self.combinations.T)
            broken[rows] = misses.any(axis=1)
        return broken
