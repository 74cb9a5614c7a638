"""The result of maximum likelihood, of a posterior mode, or of a loss other than squares."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import hypot, inf, nan, sqrt
from os import PathLike

import numpy as np

from credibly.errors import CrediblyError, InputError, UndefinedError
from credibly.io.records import record
from credibly.model.design import Coordinates
from credibly.model.limits import Limits, infinite_at
from credibly.model.losses import Loss, loss_title
from credibly.model.prior import AUXILIARIES, FrozenMapping, Prior
from credibly.model.sandwich import Whitening
from credibly.numeric import Array, norm, read_only
from credibly.prediction.estimate import EstimatePredictor
from credibly.results.fit import Fit
from credibly.results.summary import number

NO_NOISE = (
    "A loss does not describe the noise, so there is no distribution of a new observation, and "
    'nothing can be simulated. Pass noise=False, or fit family="student_t".'
)
QUASI = "The response is not counts, so this is a quasi-likelihood, which has no"
QUASI_NOISE = f"{QUASI} distribution of a new observation to predict or simulate. Pass noise=False."


@record(
    "fit",
    "model search no_errors sandwich coefficients origin root:_covariance_root auxiliaries held "
    "prior loss log_likelihood saturated limits quasi sample_size auxiliary_root null_deviance",
)
@dataclass(frozen=True, eq=False, repr=False)
class OptimizedFit(Fit):
    _coefficients: Array
    _origin: Array
    _covariance_root: Array | None
    """With a row for each of `params`, of which an intercept's is for the value at the origin."""
    auxiliaries: FrozenMapping[float]
    """The family's other parameters by name, such as `sigma`. Each is an attribute too."""
    _held: tuple[str, ...]
    """Those of them that a bound holds."""
    _prior: Prior
    _loss: Loss | None
    _log_likelihood: float
    _saturated: float
    _limits: Limits | None
    """Any levels that were set aside. The rest describes the fit to the other rows."""
    _quasi: bool
    """Whether the response is not the counts that the family describes."""
    _sample_size: float
    """For BIC. Weights that repeat rows, and rows set aside, make it more than `n_rows`."""
    _auxiliary_root: Array | None = field(default=None, kw_only=True)
    """The auxiliaries' rows of the covariance's root."""
    _null_deviance: float | None = field(default=None, kw_only=True)
    """As a file holds it, since it needs the rows."""

    def __post_init__(self) -> None:
        if self._loss is None and tuple(self.auxiliaries) != self.model.family.auxiliary_names:
            raise InputError("Its parameters are not those of its family.")

    @cached_property
    def predictor(self) -> EstimatePredictor:
        no_noise = NO_NOISE if self._loss is not None else QUASI_NOISE if self._quasi else None
        model = self.model.without_rows()
        estimate = self._coefficients, model.aliasing, self.auxiliaries
        more = no_noise, self._limits, self._root_of_auxiliaries
        return EstimatePredictor(model, *estimate, self._errors, inf, *more)

    @property
    def _root_of_auxiliaries(self) -> Array | None:
        root, robust = self._auxiliary_root, self.sandwich
        return root if root is None or robust is None else root @ robust.whitened_root

    @cached_property
    def params(self) -> Array:
        """The estimates that have `names`: any intercept, the coefficients, and any thresholds."""
        auxiliaries = np.array([*self.auxiliaries.values()])
        return read_only(self.model.layout.reported(self._estimates, auxiliaries))

    def _named_root(self) -> Array:
        layout = self.model.layout
        if layout.is_simple:
            return super()._named_root()
        others = self._root_of_auxiliaries
        others = np.empty((0, self._root.shape[1])) if others is None else others
        return layout.reported(layout.moved(self.predictor.whole_root, -self._origin), others)

    def every_parameter(self) -> tuple[tuple[str, ...], Array, Array]:
        (names, values, root), more = super().every_parameter(), self._root_of_auxiliaries
        is_apart = self.model.family.is_ordinal or self._schema.groupings or self._no_errors
        if more is None or is_apart or self.auxiliaries.keys() & names:
            return names, values, root
        values = np.append(values, [*self.auxiliaries.values()])
        return (*names, *self.auxiliaries), values, np.vstack([root, more])

    @property
    def auxiliary_stderr(self) -> FrozenMapping[float]:
        """The standard errors of `auxiliaries`. It is NaN for one that is known or at a limit."""
        self._need_errors()
        root = self._root_of_auxiliaries
        errors = [0.0] * len(self.auxiliaries) if root is None else norm(root).tolist()
        return FrozenMapping(
            {k: one or nan for k, one in zip(self.auxiliaries, errors, strict=True)}
        )

    @cached_property
    def _estimates(self) -> Array:
        finite, limits = self._coefficients[:, 0], self._limits
        if limits is None:
            return finite
        unfixed = limits.unfixed(self.model.aliasing, self.model.intercept)
        return infinite_at(limits.signs, np.where(unfixed, np.nan, finite))

    @property
    def aliased(self) -> tuple[int, ...]:
        return tuple(j for j in super().aliased if np.isfinite(self._estimates[1 + j]))

    @property
    def _without_errors(self) -> list[int]:
        return [*super()._without_errors, *np.flatnonzero(~np.isfinite(self.params)).tolist()]

    @property
    def _objective(self) -> tuple[Prior, Loss | None, list[float]]:
        return self._prior, self._loss, [*self.auxiliaries.values()] or [1.0] * bool(self._loss)

    @property
    def refitting_prior(self) -> Prior | None:
        is_plain = self.is_classical and not (self._quasi or self._limits or self._schema.groupings)
        return self._prior if is_plain and not self.model.family.has_statistics else None

    def _auxiliary(self, name: str) -> float:
        if name in self.model.family.varied:
            raise UndefinedError(f'{name} varies by row. Use predict_auxiliary("{name}", X).')
        if name not in self.auxiliaries:
            raise UndefinedError(f"{self._title} has no {name}.")
        return self.auxiliaries[name]

    @property
    def sigma(self) -> float:
        return self._auxiliary("sigma")

    @property
    def r_squared(self) -> float:
        if not self.model.family.is_additive or self.model.family.censored:
            raise UndefinedError(f"{self._title} has no R² here. Compare likelihoods instead.")
        sums = self.model.statistics.sums
        level = 0.0 if self.model.intercept else sums.means[-1, 0] * sums.weight**0.5
        if not (total := hypot(sums.norms[-1], level)):
            raise UndefinedError("R² is undefined, because y does not vary.")
        return 1 - (self._residual_norm / total) ** 2

    @property
    def _residual_norm(self) -> float:
        sums = self.model.statistics.sums
        if not (sums.is_wide and self.model.family.has_statistics):
            return sums.residual_norm(self.predictor.lines[0])
        # Wide statistics may be too few to tell, but the likelihood does.
        return self.sigma * sqrt(max(2 * (self._saturated - self._log_likelihood), 0.0))

    @property
    def log_likelihood(self) -> float:
        if self._loss is not None:
            raise UndefinedError(f"{self._title} has a loss and no likelihood.")
        if self._quasi:
            raise UndefinedError(f"{QUASI} log-likelihood, AIC or BIC.")
        return self._log_likelihood

    @property
    def deviance(self) -> float:
        log_likelihood = self._log_likelihood if self._quasi else self.log_likelihood
        if self.model.family.has_statistics:
            return self._residual_norm**2
        if self.model.family.varying or self.model.family.censored:
            raise UndefinedError("With vary or censored there is no deviance. Use log_likelihood.")
        return max(2 * (self._saturated - log_likelihood), 0.0)

    @property
    def _counted_parameters(self) -> int:
        if self._prior.restrains:
            raise UndefinedError("AIC and BIC count free parameters, which a prior restrains.")
        # An infinite estimate is fitted too.
        aliasing = self.model.aliasing if self._limits is None else self._limits.aliasing
        left_out = 0 if aliasing is None else len(aliasing.columns)
        layout, priors = self.model.layout, self._prior.for_auxiliaries(self.model.family)
        estimated = sum(not isinstance(one, float) for one in priors)
        linear = len(layout.estimated) - layout.copies * left_out
        return linear + (0 if self.model.family.has_statistics else estimated)

    @property
    def _likelihood_rows(self) -> float:
        return self._sample_size

    @cached_property
    def _whitening(self) -> Whitening:
        assert self._covariance_root is not None
        coordinates = Coordinates(self.model.intercept, self._origin)
        return Whitening(coordinates, self._covariance_root, self.model.execution)

    @property
    def _title(self) -> str:
        if self._loss is not None:
            return loss_title(self._loss)
        title = (self._quasi and self.model.family.quasi_title) or self.model.family.title
        return f"{title} (posterior mode)" if self._prior.restrains else title

    def _auxiliary_notes(self) -> list[str]:
        values = self.auxiliaries
        if self.model.family.is_ordinal:
            return []
        notes = ["; ".join(f"{name} {number(values[name])}" for name in values)] if values else []
        for one in self.model.family.auxiliaries:
            if one.limit is not None and values[one.name] == one.limit[0]:
                notes[0] += f": {one.limit[1]}"
            elif one.is_freedom and one.name in self._held:
                notes[0] += ", held at its lower limit"
            elif one.range[1] < inf and one.name in self._held:
                notes[0] += f"; {one.name} is held at the end of its range"
        return notes

    def _notes(self) -> list[str]:
        notes = self._auxiliary_notes()
        if self._loss is None:
            with suppress(UndefinedError):
                notes.append(self._likelihood_note())
            family = self.model.family
            if not (family.is_additive or family.varying or family.censored):
                freedom = f"{self.df_residual:,} degrees of freedom"
                null = self._null_deviance_at_hand()
                more = "" if null is None else f"; null deviance {null:.2f}"
                notes.append(f"deviance {self.deviance:.2f} on {freedom}{more}")
        return notes + self._limit_notes()

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the model with only its intercept and any offset."""
        return super().null_deviance if self._null_deviance is None else self._null_deviance

    def _null_deviance_at_hand(self) -> float | None:
        """A summary waits neither for a cluster nor for a wide model."""
        if self._null_deviance is None and self.model.has_rows_in_memory and not self._no_errors:
            with suppress(CrediblyError):
                return self.null_deviance
        return self._null_deviance

    def save(self, path: str | PathLike[str], *, rows: bool = False) -> None:
        Fit.save(replace(self, _null_deviance=self._null_deviance_at_hand()), path, rows=rows)

    def _limit_notes(self) -> list[str]:
        return [] if self._limits is None else [self._limits.description(self.model.family)]


def _auxiliary_property(name: str) -> property:
    return property(lambda self: self._auxiliary(name), doc=f"The estimate of {name}.")


for _name in AUXILIARIES.keys() - {"sigma", "gap"}:
    setattr(OptimizedFit, _name, _auxiliary_property(_name))
