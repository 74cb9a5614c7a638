"""The posterior of a model with group effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credibly import _core
from credibly.data.groups import for_core
from credibly.data.rows import GroupRows, NewRows, Rows
from credibly.data.statistics import Summarised
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.real import Flat
from credibly.errors import InputError, UndefinedError, counted
from credibly.io.records import record
from credibly.model.mixed import answered, with_group_sums
from credibly.model.model import Model
from credibly.model.prior import Asked, FrozenMapping, Prior
from credibly.model.specification import Specification
from credibly.numeric import Array, read_only
from credibly.options import choice
from credibly.prediction.group_draws import GroupDrawPredictor, GroupDraws
from credibly.priors.conflict import widened
from credibly.results.chains import Chains
from credibly.results.group_loo import LevelScores
from credibly.results.groups import GroupPosterior
from credibly.results.loo import Loo, by_shortcut
from credibly.results.parameters import Parameters
from credibly.results.sampled import SampledPosterior, log_prior, prepared
from credibly.sampling.options import SamplerOptions

if TYPE_CHECKING:
    from credibly.plot.mixed import MultilevelPlots

# Of a row's log density with it, over that without it. A row that fixes its level's effect has
# importance weights with a heavy tail, which the draws can be too few to show.
MAX_INFLUENCE = 0.2
MAX_WIDENINGS = 3
REMEDY = (
    "The data may say too little about some sd. Try a narrower group_sd prior, such as a "
    "HalfNormal, or more draws, or a model with fewer slopes or groups."
)


def _problem(model: Model, prior: Prior, rows: Any) -> tuple[Any, ...]:
    """As the core takes it. A Gaussian model has no `rows`."""
    statistics: Any = model.statistics
    data = statistics.groups.sums if rows is None else (rows, for_core(rows))
    terms, groups = [one.blocks for one in model.schema.groupings], prior.for_groups(model.schema)
    specification = Specification(model, prior)
    return specification, statistics.sums, data, terms, groups, model.execution.timed()


@record(
    "multilevel_posterior",
    "model prior options asked chains origin intercepts is_marginal stride effects factors "
    "summaries",
)
@dataclass(frozen=True, eq=False, repr=False)
class MultilevelPosterior(SampledPosterior):
    """A posterior with group effects. Its `names` end with their sds and correlations."""

    prior: Prior
    _is_marginal: bool
    """Whether the sampler moved only the variances, and the rest was drawn exactly."""
    stride: int
    """The effects are kept for `draws[:, ::stride]`."""
    _effects: tuple[Array, ...]
    _factors: tuple[Array, ...]
    """For each group, chain and draw, a root of the covariance of a level's effects."""
    _summaries: tuple[Array, ...]
    """For each group, the means, sds, R-hats and effective sizes of its effects."""

    @classmethod
    def of(
        cls, model: Model, data: Summarised, prior: Any, options: SamplerOptions, asked: Asked
    ) -> Self:
        result = cls._under(model, data, prior, options, asked)
        for _ in range(MAX_WIDENINGS):
            if not (isinstance(asked, Prior) and result.diagnostics.converged):
                break
            moments = dict(zip(result.names, np.transpose(result._moments), strict=True))
            if (wider := widened(result.prior, asked, result.model, moments)) is None:
                break
            result = cls._under(model, data, wider, options, asked)
        if options.check:
            result.require_convergence(REMEDY)
        return result

    @classmethod
    def _under(
        cls, model: Model, data: Summarised, prior: Any, options: SamplerOptions, asked: Asked
    ) -> Self:
        groupings, rows = model.schema.groupings, None if model.family.has_statistics else data.rows
        squares = sum(len(one.names) ** 2 for one in groupings)
        check_draw_count(options.chains * options.draws * (model.schema.width + 3 + squares))
        model = with_group_sums(model, data).under(prior, data)
        # Whatever makes the coefficients improper without the groups does so with them.
        _, _, powers, signs = prepared(model, data, prior, rows)
        with answered(model):
            found = _core.mixed_posterior(_problem(model, prior, rows), options.method, options)
        run, parameters, origin = found["run"], Parameters(model, prior), found["origin"]
        free = [one for one in prior.group_variables(model.schema) if type(one.prior) is not float]
        effects = [tuple(found[name]) for name in ("effects", "factors", "summaries")]
        worst = _worst_effects(model, effects[2])
        draws, diagnostics = parameters.of_run(run, tuple(one.name for one in free), worst)
        bounds = *parameters.bounds(origin), *(one.bounds for one in free)
        tails = np.append(powers, [np.inf] * len(free)), np.append(signs, [1] * len(free))
        for j, power in _heavy_tails(model, prior, diagnostics.names):
            tails[0][j], tails[1][j] = (
                min(tails[0][j], power),
                tails[1][j] * (j >= len(model.names)),
            )
        chains = Chains(draws, diagnostics, bounds, *tails)
        how = origin, found["intercepts"], found["is_marginal"], found["stride"]
        return cls(model, prior, options, chains, *how, *effects, _asked=asked)

    def __post_init__(self) -> None:
        statistics, (chains, draws, _) = self.model.statistics, self.draws.shape
        each = zip(getattr(statistics.groups, "levels", ()), self._schema.groupings, strict=True)
        sizes = [(len(levels), len(one.names)) for levels, one in each]
        kept = len(range(0, draws, max(self.stride, 1)))
        wanted = [((chains, kept, J, k), (chains, draws, k, k), (4, J, k)) for J, k in sizes]
        parts = zip(self._effects, self._factors, self._summaries, strict=True)
        if self.stride < 1 or [tuple(one.shape for one in part) for part in parts] != wanted:
            raise InputError("Its effects do not match its levels.")

    @property
    def groups(self) -> Mapping[str, GroupPosterior]:
        """Each group by its name, with its `sd`, `corr`, `levels`, `effects` and their `draws`."""
        statistics: Any = self.model.statistics
        parts = self._schema.groupings, statistics.groups.levels, self._summaries
        found = {}
        for k, (one, levels, summary) in enumerate(zip(*parts, strict=True)):
            mean, sd, r_hat, ess = read_only(summary)
            draws = read_only(self._effects[k])
            found[one.name] = GroupPosterior(
                one, levels, mean, sd, self._factors[k], draws, r_hat, ess
            )
        return FrozenMapping(found)

    @property
    def map(self) -> Array:
        raise UndefinedError(
            "With group effects there is no useful joint mode: the density grows without bound as "
            "an sd shrinks. Use mean or median, or fit() for the likeliest sds."
        )

    def _chain_notes(self) -> list[str]:
        notes, groups = super()._chain_notes(), self.groups.values()
        if self._is_marginal:
            notes.append(
                "The coefficients and effects were integrated out, and then drawn exactly."
            )
        sizes = (f"{one.name} has {counted(len(one.levels), 'level')}" for one in groups)
        notes += ["; ".join(sizes), *self.diagnostics.effect_notes()]
        if self.stride > 1:
            notes.append(f"To save memory, the effects are kept for one draw in {self.stride:,}.")
        return notes

    @cached_property
    def predictor(self) -> GroupDrawPredictor:
        plain, (chains, count, _) = self._draw_predictor(), self.draws.shape
        kept = np.arange(chains * count).reshape(chains, -1)[:, :: self.stride].ravel()
        effects = tuple(one.reshape(-1, *one.shape[2:]) for one in self._effects)
        factors = tuple(one.reshape(-1, *one.shape[2:])[kept] for one in self._factors)
        own = GroupDraws.of(plain.own.take(kept), self.model, effects, factors, self._options.seed)
        means = tuple(np.ascontiguousarray(one[0]) for one in self._summaries)
        parts = plain.model, plain.coefficients, plain.unfixed, own
        return GroupDrawPredictor(*parts, effects=means, factors=tuple(one[0] for one in factors))

    def _marginals_of(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        def labelled(one: GroupRows, levels: tuple[str, ...]) -> GroupRows:
            """For a refit with one of these rows, an unseen level needs a label of its own."""
            if one.levels and not one.is_new:
                return one
            label = f"{max(levels, key=len)} (new)"
            return GroupRows((label,), np.zeros_like(one.codes), one.intercept, one.slopes)

        grouped = tuple(map(labelled, rows.grouped or (), self.predictor.groups.levels))
        return super()._marginals_of(rows._replace(grouped=grouped), noise, observed)

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        model = self.model
        problem = _problem(model, self.prior, model.likelihood_rows("the evidence"))
        with answered(model):
            total, error, values = _core.mixed_evidence(problem, self._options)
        sds = [sd for one in problem[4] for sd in one.sds]
        return total + log_prior(model, self.prior, values, sds), error

    @property
    def _importance(self) -> tuple[Array, float, float]:
        efficiency = super()._importance[1]
        thinned = efficiency if self.stride == 1 else min(efficiency * self.stride, 1.0)
        return np.zeros(len(self.predictor.own)), thinned, 0.0

    def _scores(self, rows: Rows) -> LevelScores:
        draws: Any = self.predictor.own
        return LevelScores(draws, rows, self._importance[1])

    def _leave_out(self, rows: Rows) -> Array:
        table = super()._leave_out(rows)
        is_influential = ~(table[:, 1] - table[:, 0] <= MAX_INFLUENCE)
        if len(doubtful := np.flatnonzero(is_influential | (table[:, 3] > 0))):
            better = self._scores(rows).of_rows(doubtful)
            table[doubtful, 0], table[doubtful, 2:] = better[:, 0], better[:, 2:]
        return table

    def _loo_by(self, group: str, refit: bool) -> Loo:
        names = list(self.groups)
        index, rows = names.index(choice("group", group, names)), self.model.repeating_rows("loo")
        self._need_convergence("leave-one-out score")
        scores, levels = self._scores(rows), self.groups[group].levels
        nested = scores.within(index)
        rough = by_shortcut(scores.of_levels(nested), np.ones(len(levels)), group)

        def score_without(level: int) -> float:
            inside = rows.mask
            inside[inside] = scores.known[index][0] == level
            others = self._without(rows.leaving_out(inside), f"level {levels[level]!r}")
            score, error = others._scores(rows.leaving_out(~inside)).of_all(nested)
            return self._surest(score, error, others)

        return self._refitting(rough, score_without) if refit else rough

    def _refitted(self, data: Summarised) -> Any:
        options = replace(self._options, check=True)
        return self.of(self.model.with_data(data), data, self.prior, options, None)

    @property
    def plot(self) -> "MultilevelPlots":
        """The plots of this posterior, such as `plot.groups()` and `plot.shrinkage()`."""
        from credibly.plot.mixed import MultilevelPlots

        return MultilevelPlots(self)


def _heavy_tails(model: Model, prior: Prior, names: tuple[str, ...]) -> Iterator[tuple[int, float]]:
    """Positions, with the powers of their tails. Each level makes an sd's tail lighter by one
    power, but a flat intercept uses up a level, and shares that tail."""
    if isinstance(prior.intercept, Flat):
        groups: Any = model.statistics.groups
        each = zip(
            model.schema.groupings, prior.for_groups(model.schema), groups.levels, strict=True
        )
        for grouping, own, levels in each:
            if grouping.intercept and not isinstance(sd := own.sds[0], float):
                place = names.index(next(own.variables(grouping)).name)
                ends = range(len(model.layout.shown), len(model.names)) or [0]
                yield from ((j, sd.tail_power + len(levels) - 1) for j in (*ends, place))


def _worst_effects(model: Model, summaries: tuple[Array, ...]) -> tuple[tuple[str, float], ...]:
    """The name and value of the largest R-hat, and then of the least effective size."""
    groups: Any = model.statistics.groups
    found = []
    for row, sign in (2, 1), (3, -1):
        # NaN counts as the worst, as it does for argmax.
        places = [(sign * one[row]).argmax() for one in summaries]
        values = np.array([one[row].flat[j] for one, j in zip(summaries, places, strict=True)])
        grouping = model.schema.groupings[k := int((sign * values).argmax())]
        level, column = divmod(places[k], len(grouping.names))
        name = f"{grouping.names[column]} of {grouping.name} {groups.levels[k][level]}"
        found.append((name, float(values[k])))
    return tuple(found)
