"""Draws of a regression with group effects. An unseen level's come from the population."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from credibly import _core
from credibly.data.group_statistics import GroupStatistics
from credibly.data.rows import NewRows
from credibly.errors import counted, warn
from credibly.model.model import Model
from credibly.numeric import Array, Generator
from credibly.prediction.draws import Draws, mean_response
from credibly.prediction.groups import GroupPredictor, known_codes, populations, unseen_codes
from credibly.prediction.mixtures import Mixture
from credibly.prediction.predictor import DrawPredictor

# The means over two halves of the draws may differ by this factor.
MAX_DISAGREEMENT = 1.5


@dataclass(frozen=True, eq=False)
class GroupDraws(Draws):
    groups: GroupStatistics
    effects: tuple[Array, ...]
    """For each group, as draws by levels by columns."""
    factors: tuple[Array, ...]
    """For each group and draw, a root of the covariance of a level's effects."""
    seed: int
    """Of the unseen levels' effects."""
    picks: Any = None
    """Where these draws are among those of `effects`, which are too large to copy."""

    @classmethod
    def of(cls, draws: Draws, model: Model, *fields: Any) -> "GroupDraws":
        """The `fields` are the effects, the factors and the seed."""
        parts: Any = *vars(draws).values(), model.statistics.groups, *fields
        return cls(*parts)

    def take(self, picks: Any) -> "GroupDraws":
        places = np.arange(len(self)) if self.picks is None else self.picks
        factors = tuple(np.ascontiguousarray(one[picks]) for one in self.factors)
        return replace(super().take(picks), factors=factors, picks=places[picks])

    def resampled(self, generator: Generator, count: int) -> "GroupDraws":
        return replace(super().resampled(generator, count), seed=int(generator.integers(2**63)))

    def codes(self, rows: NewRows) -> list[Any]:
        return known_codes(self.groups, rows, self.execution)

    def given(self, rows: NewRows, groups: dict[int, Any], **more: Any) -> Mixture:
        """With the known effects of some `groups`, which are as `codes` gives them."""
        effects = more.pop("effects", [])
        for index, (codes, _, *columns) in groups.items():
            if codes.max(initial=-1) < 0:
                continue
            table = self.effects[index]
            if self.picks is not None:
                used, codes = compacted(codes)
                table = table[np.ix_(self.picks, used)]
            effects.append(((codes, table.shape[1], *columns), table))
        mixture = super().at(rows)
        return replace(mixture, linear=mixture.linear._replace(effects=effects, **more))

    def at(self, rows: NewRows, jointly: bool = False) -> Mixture:
        """One level stands for all the unseen ones, unless the rows are taken `jointly`. No row's
        distribution then depends on the others."""
        known, effects = self.codes(rows), []
        for index, (one, own) in enumerate(zip(rows.grouped or (), known, strict=True)):
            if own[0].min(initial=0) < 0:
                codes = unseen_codes(one, own)[0]
                used, codes = compacted(codes if jointly else np.minimum(codes, 0))
                # The core stratifies the draws of a single level, and samples must be independent.
                count, seed = max(len(used), 1 + jointly), (self.seed + index) % 2**64
                fresh = _core.population_draws(self.factors[index], count, seed, self.execution)
                effects.append(((codes, count, *own[2:]), fresh))
        return self.given(rows, dict(enumerate(known)), effects=effects)

    def averaged(self, rows: NewRows) -> Mixture:
        known = self.codes(rows)
        return self.given(rows, dict(enumerate(known)), unseen=populations(known, self.factors))

    def expected(self, rows: NewRows) -> Array:
        """NaN where a few large sds make up the mean of an unseen level."""
        known = self.codes(rows)
        unseen = [j for j, own in enumerate(known) if own[0].min(initial=0) < 0]

        if not (unseen and self.family.is_multiplicative and (half := len(self) // 2)):
            return super().expected(rows)
        halves = self.take(slice(half)), self.take(slice(half, None))
        first, second = (mean_response(one.averaged(rows)) for one in halves)
        low, high = np.minimum(first, second), np.maximum(first, second)
        is_unseen = np.any([known[j][0] < 0 for j in unseen], axis=0)
        if (lacking := is_unseen & ~((high <= MAX_DISAGREEMENT * low) & (high < np.inf))).any():
            warn(
                f"There is no mean for {counted(int(lacking.sum()), 'row')} of unseen levels, "
                "because a few large draws of a group's sd would make up nearly all of it. Use "
                "predictive(X).quantile(0.5), or a group_sd prior with a lighter tail."
            )
        share = half / len(self)
        return np.where(lacking, np.nan, share * first + (1 - share) * second)


def compacted(codes: Any) -> tuple[Any, Any]:
    """The levels that occur, and the codes among those."""
    used = np.unique(codes[codes >= 0])
    return used, np.where(codes < 0, -1, used.searchsorted(codes)).astype(np.int32)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupDrawPredictor(GroupPredictor, DrawPredictor):
    """Its `effects` are the posterior means."""

    has_better_means: ClassVar[bool] = True
