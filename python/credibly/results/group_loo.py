"""Leave-out scores in which some groups' effects are integrated out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows, Rows
from credibly.numeric import Array, filled
from credibly.prediction.group_draws import GroupDraws, compacted
from credibly.results.diagnostics import MAX_PARETO_K

# Of log-likelihoods and copied predictors, in one call to the core.
MAX_HELD_VALUES = 1 << 23


@dataclass(frozen=True, eq=False)
class LevelScores:
    """Its tables are as those of `CrossValidated._leave_out`. Positions are among the rows that
    count."""

    draws: GroupDraws
    rows: Rows
    efficiency: float

    @cached_property
    def _counted(self) -> tuple[NewRows, Array, Array]:
        rows, mask = self.rows, self.rows.mask
        frequencies = filled(rows.frequencies, 1.0, len(rows))[mask]
        return rows.as_new(mask), rows.y[mask].astype(np.float64), frequencies

    @cached_property
    def known(self) -> list[Any]:
        return self.draws.codes(self._counted[0])

    def _logs(
        self, new: NewRows, y: Array, frequencies: Array, integrated: dict[int, Any]
    ) -> Array:
        """Draws by levels of the first of the `integrated` groups."""
        draws = self.draws
        others = {j: own for j, own in enumerate(draws.codes(new)) if j not in integrated}
        mixture = replace(draws.given(new.scored(), others), frequencies=frequencies)
        groups = [(own, draws.factors[j]) for j, own in integrated.items()]
        return _core.level_likelihoods(mixture, y, groups, draws.seed)

    def _smoothed(self, logs: Array) -> Array:
        table = _core.smoothed_leave_out(logs, self.efficiency, self.draws.execution)
        table[:, 3] = table[:, 2] > MAX_PARETO_K
        return table

    def within(self, group: int) -> list[int]:
        """The group, and then those that are nested in it."""
        outer, found = self.known[group][0], [group]
        for index, (codes, count, *_) in enumerate(self.known):
            owners = np.zeros(count, np.int32)
            owners[codes] = outer
            if index != group and np.array_equal(owners[codes], outer):
                found.append(index)
        return found

    def of_levels(self, groups: list[int]) -> Array:
        """Of the first of some nested `groups`."""
        return self._smoothed(self._logs(*self._counted, {j: self.known[j] for j in groups}))

    def of_all(self, groups: list[int]) -> tuple[float, float]:
        """The log density and its error, if the rows are one level that the draws have not seen."""
        own = {j: compacted(self.known[j][0]) for j in groups}
        levels = {j: (codes, len(used), *self.known[j][2:]) for j, (used, codes) in own.items()}
        logs = self._logs(*self._counted, levels)[:, 0]
        ratios = np.exp(logs - logs.max())
        error = ratios.std() / ratios.mean() / np.sqrt(self.efficiency * len(logs))
        return float(logs.max() + np.log(ratios.mean())), float(error)

    def of_rows(self, chosen: Any) -> Array:
        """Each row given the rest of its level, in the group that has the most levels."""
        group = int(np.argmax([own[1] for own in self.known]))
        codes, (new, y, frequencies) = self.known[group][0], self._counted
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        starts, costs = sizes.cumsum() - sizes, sizes[codes[chosen]] * (new.x.shape[1] + 8)
        batches = 2 * np.cumsum(costs + len(self.draws)) // MAX_HELD_VALUES
        tables = []
        for some in np.split(chosen, np.flatnonzero(np.diff(batches)) + 1):
            # Each row's level comes twice: whole, and then without it.
            rows = np.tile(some, 2)
            counts = sizes[codes[rows]]
            copies = np.repeat(np.arange(len(rows), dtype=np.int32), counts)
            shifts = starts[codes[rows]] - (counts.cumsum() - counts)
            members = order[np.arange(len(copies)) + shifts[copies]]
            left = frequencies[members] - ((members == rows[copies]) & (copies >= len(some)))
            own: Any = new.take(members)
            own = own._replace(weights=filled(own.weights, 1.0, len(left)) * (left > 0))
            level = copies, len(rows), own.grouped[group].intercept, own.grouped[group].slopes
            whole, rest = np.hsplit(self._logs(own, y[members], left, {group: level}), 2)
            tables.append(self._smoothed(whole - rest))
        return np.vstack(tables)
