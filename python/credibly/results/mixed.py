"""The fit of a model with group effects."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf, isfinite, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly import _core
from credibly.data.groups import for_core
from credibly.errors import InputError, UndefinedError, counted, listed
from credibly.io.records import record
from credibly.model.losses import Loss
from credibly.model.mixed import answered, design
from credibly.model.prior import FrozenMapping, Prior
from credibly.model.sandwich import Sandwich
from credibly.numeric import Array, read_only
from credibly.options import fraction
from credibly.prediction.mixed import MixedPredictor
from credibly.results.groups import GroupEffects, sd_table
from credibly.results.optimized import OptimizedFit
from credibly.results.summary import Summary

if TYPE_CHECKING:
    from credibly.plot.mixed import MixedPlots

METHODS = {
    "reml": "REML",
    "ml": "maximum likelihood",
    "laplace": "maximum likelihood, with Laplace's approximation",
    "quadrature": "maximum likelihood, with adaptive quadrature",
    "expectation propagation": "maximum likelihood, with expectation propagation",
}


@record(
    "mixed_fit",
    "model search no_errors coefficients origin root:_covariance_root auxiliaries log_likelihood "
    "limits sample_size method nodes laplace_error factors effects effect_sds variances "
    "auxiliary_root",
)
@dataclass(frozen=True, eq=False, repr=False)
class MixedFit(OptimizedFit):
    """A fit with group effects. Its coefficients are the population's. `groups` has the rest."""

    sandwich: Sandwich | None = field(default=None, init=False)
    _held: tuple[str, ...] = field(default=(), init=False)
    _prior: Prior = field(default=Prior(), init=False)
    _loss: Loss | None = field(default=None, init=False)
    _saturated: float = field(default=nan, init=False)
    _quasi: bool = field(default=False, init=False)
    method: str
    """What was maximised: "reml" or "ml" for a Gaussian model, and otherwise the likelihood by
    "quadrature", "laplace" or "expectation propagation"."""
    _nodes: int
    _laplace_error: float | None
    """In standard errors, if it was estimated."""
    _factors: tuple[Array, ...]
    _effects: tuple[Array, ...]
    _effect_sds: tuple[Array, ...]
    _variances: tuple[float, tuple[float, ...], float]
    """On the linear predictor's scale: of the coefficients' part, each group's, and the noise."""

    def __post_init__(self) -> None:
        super().__post_init__()
        groups, parts = self.model.statistics.groups, (self._effects, self._effect_sds)
        sizes = [len(one.names) for one in self._schema.groupings]
        shapes = list(zip(map(len, () if groups is None else groups.levels), sizes, strict=True))
        have_shapes = all([one.shape for one in part] == shapes for part in parts)
        if not (have_shapes and [one.shape for one in self._factors] == [(k, k) for k in sizes]):
            raise InputError("Its effects do not match its levels.")

    @cached_property
    def predictor(self) -> MixedPredictor:
        model = self.model.without_rows()
        return MixedPredictor(
            *(model, self._coefficients, model.aliasing, self.auxiliaries, self._errors, inf),
            limits=self._limits,
            auxiliary_root=self._auxiliary_root,
            factors=self._factors,
            effects=self._effects,
            restricted=self.method == "reml" if model.family.has_statistics else None,
        )

    @property
    def groups(self) -> Mapping[str, GroupEffects]:
        """Each group by its name, with its `sd`, `corr`, `levels` and `effects`."""
        levels, found = self.predictor.groups.levels, {}
        for k, one in enumerate(self._schema.groupings):
            effects = read_only(self._effects[k]), read_only(self._effect_sds[k])
            profile = partial(self._profile, k)
            found[one.name] = GroupEffects(one, levels[k], *effects, self._factors[k], profile)
        return FrozenMapping(found)

    def _profile(self, group: int, level: float) -> Array:
        model, predictor = self.model, self.predictor
        estimate, sums = predictor.estimate, predictor.groups.sums
        with answered(model):
            if predictor.restricted is not None:
                linear = design(model), sums, predictor.restricted
                return _core.linear_mixed_profile(linear, estimate, group, level)
            rows, coef = model.rows("sd_interval"), self._coefficients[:, 0].copy()
            problem = design(model), rows, for_core(rows), model.family, "laplace"
            how = self.method, self._nodes
            return _core.mixed_profile(problem, estimate, coef, *how, group, level)

    def sigma_interval(self, level: float = 0.95) -> Array:
        """The two ends of a Gaussian model's confidence interval for sigma, by its profile."""
        if not self.model.family.has_statistics:
            raise UndefinedError("Only a Gaussian model has a profile interval for sigma.")
        return np.asarray(self._profile(-1, fraction("level", level))[0])

    @property
    def is_singular(self) -> bool:
        """Whether some group has an sd of zero, or perfectly correlated effects."""
        return any(one.is_singular for one in self.groups.values())

    @cached_property
    def df_satterthwaite(self) -> Array:
        """The degrees of freedom of each test and interval. They are infinite unless Gaussian."""
        contrasts = np.eye(1 + self._schema.width)[1 - self.model.intercept :]
        return self._mark_aliased(np.zeros(len(contrasts)) + self.predictor.freedom_of(contrasts))

    @property
    def _test_freedom(self) -> Any:
        return self.df_satterthwaite if self.model.family.has_statistics else inf

    def freedom_of(self, root: Array) -> Any:
        if not (self.model.family.has_statistics and root.size):
            return np.full(len(root), inf)
        # Each row is that of some combination of the coefficients.
        scales = np.where((errors := self.stderr) > 0, errors, 1.0)
        own = np.nan_to_num(self.params_root) / scales[:, None]
        contrasts = np.linalg.lstsq(own.T, root.T)[0].T / scales
        found = self.predictor.freedom_of(
            np.pad(contrasts, [(0, 0), (1 - self.model.intercept, 0)])
        )
        return np.where(found > 0, found, inf)

    def _shares(self) -> tuple[float, float, float]:
        fixed, groups, noise = self._variances
        if not isfinite(total := fixed + sum(groups) + noise):
            raise UndefinedError("The noise has no finite variance, so nothing has a share of it.")
        return fixed / total, sum(groups) / total, noise / total

    @property
    def icc(self) -> float:
        """The intraclass correlation: the groups' share of the variance about the coefficients.

        As for both kinds of R², variances are on the linear predictor's scale, averaged over rows.
        """
        _, groups, noise = self._shares()
        return groups / (groups + noise)

    @property
    def marginal_r_squared(self) -> float:
        """The share of the variance that the coefficients explain."""
        return self._shares()[0]

    @property
    def conditional_r_squared(self) -> float:
        """The share of the variance that the coefficients and the group effects explain."""
        return sum(self._shares()[:2])

    @property
    def r_squared(self) -> float:
        raise UndefinedError("With group effects, use marginal_r_squared or conditional_r_squared.")

    @property
    def deviance(self) -> float:
        raise UndefinedError("A fit with group effects has no deviance. Use log_likelihood.")

    @property
    def df_residual(self) -> int:
        raise UndefinedError(
            "With group effects, each test has degrees of freedom of its own: df_satterthwaite."
        )

    @property
    def _counted_parameters(self) -> int:
        sizes = [len(block) for one in self._schema.groupings for block in one.blocks]
        return super()._counted_parameters + sum(size * (size + 1) // 2 for size in sizes)

    @property
    def plot(self) -> "MixedPlots":
        """The plots of this fit, such as `plot.groups()`."""
        from credibly.plot.mixed import MixedPlots

        return MixedPlots(self, self._costs)

    def summary(self, level: float = 0.95, *, ratios: bool = False) -> Summary:
        sigma = self.sigma if self.model.family.has_statistics else None
        return Summary(
            *super().summary(level, ratios=ratios).parts, sd_table(self.groups.values(), sigma)
        )

    @property
    def _title(self) -> str:
        family = self.model.family
        return "Linear mixed model" if family.has_statistics else family.title

    def _notes(self) -> list[str]:
        is_gaussian, how = self.model.family.has_statistics, f"Fitted by {METHODS[self.method]}"
        if self.method == "quadrature":
            how += f" on {counted(self._nodes, 'node')}"
        elif self.method == "laplace":
            error = self._laplace_error
            how += (
                ", unchecked" if error is None else f", good to about {error:.2f} standard errors"
            )
        notes = [f"{how}, with Satterthwaite's degrees of freedom."] if is_gaussian else [f"{how}."]
        notes += [] if is_gaussian else self._auxiliary_notes()
        restricted = f"restricted log-likelihood {self.log_likelihood:.2f}"
        notes.append(restricted if self.method == "reml" else self._likelihood_note())
        with suppress(UndefinedError):
            marginal, conditional = self.marginal_r_squared, self.conditional_r_squared
            notes.append(
                f"ICC {self.icc:.4f}; R² {marginal:.4f} marginal, {conditional:.4f} conditional"
            )
        if singular := [name for name, one in self.groups.items() if one.is_singular]:
            notes.append(
                f"Singular fit: {listed(singular)} has an sd of zero, or perfectly correlated "
                "effects. The coefficients' errors hold."
            )
        pairs = (abs(one.corr[0, 1:]) for one in self.groups.values() if not one.is_singular)
        if any(np.any(one > 0.995) for one in pairs):
            notes.append(
                "A correlation is near 1 or -1, but not on the boundary. That is usual for a slope "
                "whose column is far from zero, as years are. Centring it changes no prediction."
            )
        return notes + self._limit_notes()
