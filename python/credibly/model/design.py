"""The coordinates that results compute in, and the columns that they have left out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.rows import Rows
from credibly.data.statistics import SufficientStatistics
from credibly.errors import warn
from credibly.execution import Execution
from credibly.numeric import Array

ONE_THREAD = Execution(threads=1, progress=False)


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

    def norms(self, x: Array, root: Array, execution: Execution) -> Array:
        """For each row of `x`, the norm of its linear predictors under the columns of `root`."""
        lines = np.zeros((root.shape[1], 1 + len(self.origin)))
        lines[:, 1 - self.intercept :] = root.T
        return _core.row_norms(lines, self.origin.tolist(), x, execution)

    def line(self, parameters: Array) -> Array:
        """The constant and the coefficients of these parameters, as in `line_through`."""
        level = parameters[0] if self.intercept else 0.0
        return line_through((level, 0.0), self.origin, parameters[self.intercept :])

    def to_user(self, values: Array) -> Array:
        """Parameters, along the first axis, with the intercept at zero instead."""
        values = values.copy()
        if self.intercept:
            values[0] -= self.origin @ values[1:]
        return values


def line_through(level: tuple[float, float], origin: Array, coef: Array) -> Array:
    """The constant and the coefficients, each as two floats to be added, of the line whose value
    at `origin` is the sum of `level`."""
    line = np.zeros((1 + len(coef), 2))
    line[0], line[1:, 0] = level, coef
    # The line at minus the origin is the constant, and the second call finds its rounding.
    high = _core.evaluate_linear(line, -origin[None], None, None, Execution())
    line[0] = high[0], _core.evaluate_linear(line, -origin[None], None, high, Execution())[0]
    return line


def excess(line: Array, execution: Execution, rows: Rows) -> Array:
    """How far a line lies above each row."""
    return _core.evaluate_linear(line, rows.x, rows.offset, rows.y, execution)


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
        origin: Array | None = None,
    ) -> Self | None:
        """What the fit on `columns` left out. None if it kept them all.

        With `origin`, the intercept there has a proper prior, so one column may stand in for it.
        """
        if len(solution.kept) == len(columns):
            return None
        left_out = np.delete(columns, solution.kept)
        means, sds = statistics.means[:-1], statistics.sds[:-1]
        combinations = np.zeros((len(left_out), len(means)))
        combinations[:, columns] = solution.dependencies
        centre, spread = (means, sds) if intercept else (np.zeros_like(means), np.hypot(means, sds))
        if origin is not None:
            misses = [
                _core.broken_rows(one[None], centre, spread, origin[None], ONE_THREAD)[0]
                for one in combinations
            ]
            if any(misses):
                levels, first = combinations @ (origin - centre), misses.index(True)
                combinations -= np.outer(
                    np.where(misses, levels / levels[first], 0), combinations[first]
                )
                left_out, combinations = (
                    np.delete(left_out, first),
                    np.delete(combinations, first, 0),
                )
        return (
            cls(tuple(left_out.tolist()), combinations, centre, spread) if len(left_out) else None
        )

    def announce(self, all_names: tuple[str, ...]) -> None:
        names = [all_names[column] for column in self.columns]
        shown = ", ".join(map(repr, names[:10]))
        if len(names) > 10:
            shown += ", ..."
        warn(
            f"Left out as aliased: {shown}. Each is constant or a combination of "
            "other columns, so the data cannot tell its effect apart. Its coefficient is 0, and "
            "a new row that breaks the dependence has no prediction."
        )

    def broken_by(self, x: Array, execution: Execution = ONE_THREAD) -> NDArray[np.bool_]:
        """The rows whose prediction would depend on a coefficient that the data do not fix."""
        return _core.broken_rows(self.combinations, self.centre, self.spread, x, execution)
