"""A factor analysis of one table, as the core reads it, and its default priors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.positive import InverseGamma
from credibly.distributions.real import Normal
from credibly.errors import InputError, counted
from credibly.execution import Execution
from credibly.io.records import record
from credibly.latent.observations import Observations, Reader
from credibly.latent.search import broadcast
from credibly.latent.training import Training
from credibly.latent.variables import Variable, laid_out
from credibly.model.prior import Prior
from credibly.numeric import Array

FIELDS = "loadings", "uniquenesses"


def degrees_of_freedom(columns: int, factors: int) -> int:
    """How many more correlations there are than the model has parameters for."""
    return ((columns - factors) ** 2 - columns - factors) // 2


@dataclass(frozen=True)
class FactorData:
    rows: float
    centres: list[float]
    sds: list[float]
    correlations: Array
    incomplete: Observations | None
    prior: tuple[list[float], ...] | None


@record("factor_model", "factors rotation training correlations prior")
@dataclass(frozen=True, eq=False)
class FactorModel:
    factors: int
    rotation: str | None
    training: Training
    correlations: Array
    prior: Prior
    is_discrete = False

    @property
    def width(self) -> int:
        return len(self.correlations)

    @property
    def title(self) -> str:
        title = f"Factor analysis with {counted(self.factors, 'factor')}"
        return title if self.rotation is None else f"{title}, {self.rotation} rotation"

    @property
    def n_params(self) -> int:
        width = self.width
        known = width * isinstance(self.prior.uniquenesses, float | tuple)
        return width * (width + 3) // 2 - max(degrees_of_freedom(width, self.factors), 0) - known

    def reader(self, missing: str, execution: Execution) -> Reader:
        return Reader("numbers", False, missing, execution, self.training.columns)

    @property
    def core(self) -> _core.Factors:
        return _core.Factors(self.width, self.factors, self.rotation)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        column, factor = {"column": self.training.columns.names}, range(self.factors)
        is_oblique = ~np.tri(self.factors, dtype=bool) & (self.rotation == "promax")
        return laid_out(
            loadings=(column | {"factor": factor},),
            uniquenesses=(column, True, (0.0, 1.0)),
            means=(column,),
            sds=(column, True, (0.0, np.inf)),
            factor_correlations=(
                {"factor": factor, "other_factor": factor},
                is_oblique,
                (-1.0, 1.0),
            ),
        )

    def with_defaults(self) -> "FactorModel":
        prior = self.prior
        if prior.uniquenesses is None:
            # No uniqueness is above what the other columns leave of its own.
            ridge = _core.MIN_UNIQUENESS * (self.width / self.training.total) * np.eye(self.width)
            left = 1 / np.diag(np.linalg.inv(self.correlations + ridge))
            prior = replace(prior, uniquenesses=InverseGamma(1, left / 2))
        return replace(self, prior=replace(prior, loadings=prior.loadings or Normal(0, 1)))

    def data(self) -> FactorData:
        training, rows = self.training, self.training.rows
        columns = training.centres.tolist(), training.sds.tolist()
        incomplete = rows if rows is not None and rows.has_gaps else None
        return FactorData(training.total, *columns, self.correlations, incomplete, self._priors())

    def _priors(self) -> tuple[list[float], ...] | None:
        loadings: Any = self.prior.loadings
        given: Any = self.prior.uniquenesses
        if loadings is None:
            return None
        if np.any(loadings.loc):
            raise InputError("The prior on loadings must be centred at zero, as rotations need.")
        df: Any = np.inf
        scale = given
        if isinstance(given, InverseGamma):
            df, scale = 2 * given.shape, 2 * given.scale
        elif np.any(np.asarray(given) <= 0):
            raise InputError("Known uniquenesses must be positive.")
        parts = {"loadings": [loadings.scale**-2.0], "uniquenesses": [df, scale]}
        return tuple(
            broadcast(one, (self.width,), name).tolist()
            for name, some in parts.items()
            for one in some
        )
