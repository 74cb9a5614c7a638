"""What fits and posteriors share in predicting with group effects."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.group_statistics import GroupStatistics
from credibly.data.rows import GroupRows, NewRows, Rows
from credibly.execution import Execution
from credibly.numeric import Array
from credibly.prediction.predictor import Predictor


def known_codes(groups: GroupStatistics, rows: Rows | NewRows, execution: Execution) -> list[Any]:
    """For the core: the rows' groups, with codes among the model's levels."""
    found = []
    for index, one in enumerate(rows.grouped or ()):
        levels, codes = groups.levels[index], one.codes
        if one.is_new or not one.levels:
            codes = np.full(len(codes), -1, np.int32)
        elif one.levels != levels:
            table = [groups.positions[index].get(level, -1) for level in one.levels]
            codes = _core.recode(codes, table, execution)
        found.append((codes, len(levels), one.intercept, one.slopes))
    return found


def unseen_codes(rows: GroupRows, known: tuple[Any, ...]) -> tuple[Any, ...]:
    """For the core: codes for just the rows whose levels the model has not seen."""
    codes, lone = np.where(known[0] < 0, rows.codes, -1), np.flatnonzero(rows.codes < 0)
    codes[lone] = len(rows.levels) + np.arange(len(lone))
    return codes, len(rows.levels) + len(lone), rows.intercept, rows.slopes


def populations(known: list[Any], factors: Iterable[Array]) -> list[Any]:
    """For the core: the groups in which some row's level is unseen, with their factors' draws."""
    pairs = zip(known, factors, strict=False)
    return [(own, factor) for own, factor in pairs if own[0].min(initial=0) < 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupPredictor(Predictor):
    factors: tuple[Array, ...]
    """For each group, a root of the covariance of a level's effects."""
    effects: tuple[Array, ...]

    @property
    def groups(self) -> GroupStatistics:
        assert self.model.statistics.groups is not None
        return self.model.statistics.groups

    def _known(self, rows: Rows | NewRows) -> list[Any]:
        return known_codes(self.groups, rows, self.model.execution)

    def of_levels(self, rows: Rows | NewRows) -> tuple[Array, Array | None]:
        """For each row, the sum of its known levels' effects, and the sd of any others'."""
        if not rows.grouped:
            return np.zeros(len(rows.x)), None
        estimate = list(self.effects), list(self.factors)
        return _core.group_effects(self._known(rows), *estimate, self.model.execution)

    def with_effects(self, rows: Rows) -> Rows:
        """With their effects in their offsets."""
        effects = self.of_levels(rows)[0]
        offset = effects if rows.offset is None else effects + rows.offset
        return replace(rows, offset=offset, grouped=None)

    def linear(self, rows: Rows | NewRows) -> Array:
        linear = super().linear(rows)
        return np.add(linear, self.of_levels(rows)[0], out=linear)

    def residuals(self, rows: Rows) -> Array:
        return super().residuals(self.with_effects(rows) if self.model.family.is_additive else rows)
