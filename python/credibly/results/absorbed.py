"""The results of fits with absorbed factors. Each member is that of the model with dummies."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.arguments import is_row
from credibly.data.factors import (
    columns_of,
    known_levels,
    listed_factors,
    numbered_levels,
    read_factors,
)
from credibly.data.rows import NewRows, Rows
from credibly.distributions.base import Distribution
from credibly.errors import InputError, UndefinedError
from credibly.execution import ReadingWith
from credibly.io.records import record
from credibly.model.absorbed import AbsorbedFactor, Absorption, answered, for_core, need_inverse
from credibly.model.design import Coordinates
from credibly.model.prior import FrozenMapping
from credibly.model.sandwich import Whitening
from credibly.numeric import Array, filled, read_only
from credibly.prediction.classes import likeliest
from credibly.prediction.estimate import EstimatePredictor
from credibly.prediction.predictive import Predictive
from credibly.prediction.predictor import representable
from credibly.questions.hypotheses import Test
from credibly.results.fit import Fit
from credibly.results.least_squares import FTest, LeastSquaresFit
from credibly.results.optimized import QUASI, QUASI_NOISE
from credibly.tables.designs import Codes
from credibly.tables.table import as_frame, is_dask
from credibly.types import Column, TableLike

if TYPE_CHECKING:
    from credibly.plot.plots import FitPlots

# With fewer trials than this for each effect, a summary warns of the bias.
SHORT_PANEL = 50


def _refuse(*_: Any) -> NoReturn:
    raise UndefinedError(
        "This needs a coefficient for each level, and absorb= leaves those out. Give the model a "
        'column for each level instead, as in "y ~ x + C(firm)".'
    )


class CoefficientsOnly(EstimatePredictor):
    """Refuses whatever would take the coefficients for the whole model."""

    linear = residuals = draws = fresh_draws = marginals = _refuse  # type: ignore[assignment]


class OffsetsOnly(CoefficientsOnly):
    """For rows whose offsets are their whole linear predictors."""

    def expected(self, rows: NewRows) -> Array:
        assert rows.offset is not None
        return self.mean(rows.offset)


class AbsorbedFit(Fit):
    _absorption: Absorption
    polynomial = property(_refuse)

    def __post_init__(self) -> None:
        coef = self._absorption.coef
        if coef.dtype != np.float64 or coef.shape[1:] != (self._schema.width,):
            raise InputError("Its coefficients do not match its columns.")

    @property
    @abstractmethod
    def _noise(self) -> tuple[dict[str, float], str | None]:
        """The auxiliary parameters, and any reason why a new observation has no distribution."""

    def _predictor(self, kind: type[EstimatePredictor] = EstimatePredictor) -> EstimatePredictor:
        """For rows whose offsets include their effects."""
        (auxiliaries, no_noise), coefficients = self._noise, self._absorption.coefficients()
        estimate = coefficients, None, auxiliaries, self._errors, self._test_freedom, no_noise
        return kind(self.model.without_rows(), *estimate)

    @cached_property
    def predictor(self) -> EstimatePredictor:
        return self._predictor(CoefficientsOnly)

    @cached_property
    def absorbed(self) -> Mapping[str, AbsorbedFactor]:
        return FrozenMapping({one.name: one for one in self._absorption.factors})

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The levels that the model has seen, by categorical column or absorbed factor."""
        return super().levels | {one.name: one.levels for one in self._absorption.factors}

    @property
    def n_singletons(self) -> int:
        """How many rows were set aside for being alone in a level."""
        return self._absorption.singletons

    @property
    def n_separated(self) -> int:
        """How many rows were set aside because infinite effects predict them perfectly."""
        return self._absorption.separated

    @property
    def rank(self) -> int:
        """How many coefficients and effects were estimated."""
        return self.model.rank + self._absorption.rank

    def without_rows(self) -> Self:
        changes: Any = {"_absorption": replace(self._absorption, codes=(), set_aside=None)}
        return replace(super().without_rows(), **changes)

    def _codes(self, X: Any, rows: NewRows, absorb: Any) -> list[Any]:
        """Each new row's level of each factor."""
        known = self._absorption.factors
        names = tuple(one.name for one in known)
        frame = as_frame(X.to_frame().T if is_row(X, names) else X, self._schema.label)
        if absorb is None:
            columns = [k for one in names for k in columns_of(one, frame)] if frame else names
            if frame is None or not set(columns) <= set(frame.names):
                raise InputError(
                    f"New rows need their levels of {list(names)!r:.200}. Give those as columns, "
                    "or pass absorb= in that order."
                )
            each = (one for one in known if one.name in frame.names)
            codes = [numbered_levels(frame.column(one.name), one.numbers) for one in each]
            if len(codes) == len(known) and all(one is not None for one in codes):
                return codes
        factors = listed_factors(names if absorb is None else absorb, frame)
        if len(tables := read_factors(factors, frame, rows.x)) != len(known):
            raise InputError(f"absorb must have labels for each of {list(names)!r:.200}.")
        ordered = map(tables.__getitem__, names) if set(names) == set(tables) else tables.values()
        return list(map(known_levels, ordered, (one.positions for one in known), names))

    def _with_levels(self, X: Any, rows: NewRows, absorb: Any) -> tuple[Array, list[Codes]]:
        """Each row's sum of effects, and its levels."""
        with ReadingWith(self.model.execution):
            codes = self._codes(X, rows, absorb)
        return self._absorption.fixed_effects(rows.x, codes, self.model.execution), codes

    def _linear(self, X: Any, absorb: Any, **side: Any) -> tuple[NewRows, Array]:
        _refuse_dask(X)
        rows = self._read(X, True, **side)
        effects, _ = self._with_levels(X, rows, absorb)
        linear = rows.unexposed(self._predictor().checked_linear(rows))
        return rows, np.add(linear, effects, out=effects)

    def predict_linear(  # type: ignore[override]
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        absorb: Any = None,
    ) -> Array:
        """As for any fit. `absorb` gives the rows' labels, unless they are columns of `X`."""
        return self._linear(X, absorb, offset=offset, exposure=exposure)[1]

    def predict(  # type: ignore[override]
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        absorb: Any = None,
    ) -> Array:
        """As for any fit. `absorb` gives the rows' labels, unless they are columns of `X`."""
        family = self.model.family
        side = {} if trials is None else family.support.trial_argument(trials)
        rows, linear = self._linear(X, absorb, offset=offset, exposure=exposure, **side)
        mean = self.predictor.mean(linear)
        mean = mean if rows.trials is None else mean * rows.trials
        return representable(mean, np.isinf(mean))

    def predict_class(  # type: ignore[override]
        self,
        X: TableLike,
        *,
        offset: Column | None = None,
        threshold: float = 0.5,
        absorb: Any = None,
    ) -> NDArray[Any]:
        """As for any fit. `absorb` gives the rows' labels, unless they are columns of `X`."""
        return likeliest(self.classes, self.predict(X, offset=offset, absorb=absorb), threshold)

    def predictive(  # type: ignore[override]
        self,
        X: TableLike,
        noise: bool = True,
        *,
        offset: Column | None = None,
        exposure: Column | None = None,
        weights: Column | None = None,
        trials: Column | None = None,
        absorb: Any = None,
    ) -> Distribution:
        """As for any fit, with the effects' errors. It needs the training rows."""
        _refuse_dask(X)
        self._need_classical_errors("predictive()")
        side = {"offset": offset, "exposure": exposure, "weights": weights, "trials": trials}
        rows, multiples = self._new_rows(X, noise, **side)
        effects, codes = self._with_levels(X, rows, absorb)
        unknown = ~np.isfinite(effects)
        multiples[unknown] = np.inf
        variances = np.where(unknown, 1.0, self._variances("predictive()", rows.x, codes))
        errors = self._error_scale * np.sqrt(variances)
        # With its error as its one predictor, a row needs no covariance of the parameters.
        plain, unit = self._predictor(), (Coordinates(False, np.zeros(1)), np.eye(1))
        linear = plain.checked_linear(rows) + effects
        reduced = rows._replace(x=errors[:, None], offset=np.where(unknown, 0.0, linear))
        plain = replace(plain, coefficients=np.zeros((2, 2)), errors=unit)
        marginals = plain.marginals(reduced, multiples, bool(noise))
        rows = rows._replace(offset=linear)
        return Predictive.of(marginals, self._predictor(OffsetsOnly), rows, multiples, bool(noise))

    def _need_classical_errors(self, purpose: str) -> None:
        self._need_errors()
        if self.sandwich is not None or not self.df_residual:
            raise UndefinedError(
                f"{purpose} needs the errors of the absorbed effects. Those need rows to spare, "
                "and have no robust form: fit without cov or cluster."
            )

    def _variances(self, purpose: str, x: Array, codes: Any) -> Array:
        """Of some rows' linear predictors, for noise of size one. It solves the model again."""
        model, rows = self.model, self.model.rows(purpose)
        levels = [one.levels for one in self._absorption.factors]
        sized = list(map(for_core, self._absorption.codes, levels))
        need_inverse(sized, purpose)
        problem = rows, sized, model.family, model.statistics.sums, model.execution
        with answered(model):
            return _core.absorbed_variances(problem, x, list(map(for_core, codes, levels)))

    def _training(self, purpose: str) -> tuple[Rows, Any]:
        """The rows with their effects in their offsets, and which of them were set aside."""
        rows, found = self.model.rows(purpose), self._absorption
        effects = found.effects(found.codes)
        if rows.weights is not None and (idle := ~rows.mask).any():
            fixed = found.fixed_effects(rows.x, found.codes, self.model.execution)
            effects[idle] = np.where(np.min(found.codes, axis=0) < 0, np.nan, fixed)[idle]
        return replace(rows, offset=effects + filled(rows.offset, 0, len(rows))), found.set_aside

    @cached_property
    def fitted(self) -> Array:
        """The mean response, for each row that was not dropped. One set aside is fitted exactly."""
        rows, set_aside = self._training("fitted")
        mean = self._predictor().fitted(rows)
        return read_only(rows.without_dropped(np.where(set_aside, rows.y, mean)))

    @cached_property
    def residuals(self) -> Array:
        """The response less the fitted value, for each row that was not dropped."""
        rows = self.model.rows("residuals")
        return read_only(rows.without_dropped(rows.y) - self.fitted)

    @property
    def plot(self) -> "FitPlots":
        """The plots that need no column for each level, such as `plot.coefficients()`."""
        from credibly.plot.absorbed import AbsorbedPlots

        return AbsorbedPlots(self, _refuse)


def _refuse_dask(X: Any) -> None:
    if is_dask(X):
        raise UndefinedError("A fit with absorb= predicts only rows in memory, and not Dask's.")


@record("absorbed_least_squares", "model search no_errors sandwich solution absorption")
@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedLeastSquares(AbsorbedFit, LeastSquaresFit):
    _absorption: Absorption

    @property
    def _noise(self) -> tuple[dict[str, float], str | None]:
        return {"sigma": self.sigma}, None

    @property
    def _has_constant(self) -> bool:
        return True

    @property
    def r_squared(self) -> float:
        """The share of variation about the mean that the predictors and the effects explain."""
        if self.model.statistics.is_constant[-1]:
            raise UndefinedError("R² is undefined, because y does not vary.")
        return 1 - float(self._solution.residual_norm / self.model.statistics.sums.norms[-1]) ** 2

    @property
    def within_r_squared(self) -> float:
        """The share of the variation that the effects alone leave, which the predictors explain."""
        left = np.hypot.reduce([*self._solution.effects, self._solution.residual_norm])
        if left <= 1e-12 * self.model.statistics.sums.norms[-1]:
            raise UndefinedError(
                "The within R² is undefined, because the effects explain all of y."
            )
        return super().r_squared

    @cached_property
    def effects_test(self) -> FTest:
        """The F test of the absorbed effects, against one intercept."""
        self._need_classical_errors("The test of the effects")
        pooled = replace(self.model, intercept=True).regress()
        if (extra := self.rank - 1 - len(pooled.kept)) < 1 or not self.sigma:
            raise UndefinedError("The test of the effects needs two that differ, and some noise.")
        gain = (pooled.residual_norm / self._solution.residual_norm) ** 2 - 1
        return FTest._make(Test.of(max(gain, 0.0) * self.df_residual, extra, self.df_residual))

    @cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix, for each row that was not dropped. A singleton's is 1."""
        rows = self.model.rows("leverage")
        codes = self._absorption.codes
        found = self._variances("leverage", rows.x, codes) * filled(
            rows.single_weights, 1, len(rows)
        )
        found = np.select([~rows.mask, found > 1 - 1e-9], [0.0, 1.0], found)
        return read_only(rows.without_dropped(found))

    def _notes(self) -> list[str]:
        notes = super()._notes()
        with suppress(UndefinedError):
            notes[0] += f", within {self.within_r_squared:.4f}" if self.df_residual else ""
        return notes + self._absorption.notes


@record(
    "absorbed_fit",
    "model search no_errors sandwich root:_covariance_root log_likelihood deviance sample_size "
    "absorption",
)
@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedLikelihood(AbsorbedFit):
    _covariance_root: Array
    _log_likelihood: float | None
    """None if the response is not the counts that the family describes."""
    _deviance: float
    _sample_size: float
    _absorption: Absorption

    @property
    def _noise(self) -> tuple[dict[str, float], str | None]:
        return {}, QUASI_NOISE if self._log_likelihood is None else None

    @property
    def sigma(self) -> float:
        raise UndefinedError(f"{self._title} has no sigma.")

    @property
    def r_squared(self) -> float:
        raise UndefinedError(f"{self._title} has no R². Compare deviances instead.")

    @property
    def log_likelihood(self) -> float:
        if self._log_likelihood is None:
            raise UndefinedError(f"{QUASI} log-likelihood, AIC or BIC.")
        return self._log_likelihood

    @property
    def deviance(self) -> float:
        return self._deviance

    @property
    def _likelihood_rows(self) -> float:
        return self._sample_size

    @cached_property
    def _whitening(self) -> Whitening:
        coordinates = Coordinates(False, np.zeros(self._schema.width))
        return Whitening(coordinates, self._covariance_root, self.model.execution)

    @property
    def _title(self) -> str:
        family = self.model.family
        return (self._log_likelihood is None and family.quasi_title) or family.title

    def _notes(self) -> list[str]:
        notes = [] if self._log_likelihood is None else [self._likelihood_note()]
        notes.append(f"deviance {self.deviance:.2f} on {self.df_residual:,} degrees of freedom")
        notes += self._absorption.notes
        each = self._sample_size / self._absorption.rank
        if self.model.family.support.has_trials and each < SHORT_PANEL and len(self.params):
            unless = ", unless each row has many trials" if self._schema.has_trials else ""
            notes.append(
                f"With {each:.1f} rows for each effect, the coefficients are biased away from "
                f"zero{unless}, and more levels do not help (the incidental-parameter problem)."
            )
        return notes
