"""What every exact posterior of the Gaussian linear model offers, and the one in closed form."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly import _core
from credibly.conjugate.spectrum import Spectrum
from credibly.data.statistics import TrainingData
from credibly.distributions.base import Distribution
from credibly.distributions.normal_inverse_gamma import log_normaliser
from credibly.distributions.positive import RootInverseGamma
from credibly.distributions.real import StudentT
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.design import Coordinates
from credibly.numeric import Array, Generator

# One less a leverage, or a share of the squares, has too few digits below this.
MIN_SPARE = 1e-9


@dataclass(frozen=True, eq=False)
class Linear:
    """For each row of `x`: the linear predictor + `offset` + `noise` * sigma * a standard Normal.

    `noise` is infinite for the rows that the data leave wholly unknown.
    """

    coordinates: Coordinates
    x: Array
    offset: Array
    noise: Array
    execution: Execution
    shape: tuple[int, ...]
    """The batch shape of their distributions."""
    source: TrainingData | None = None
    """It notices changes to `x`, if that is the caller's own array."""

    @property
    def origin(self) -> Array:
        return self.coordinates.origin

    def at(self, parameters: Array) -> Array:
        """The quantities without their noise."""
        line = self.coordinates.line(parameters)
        values = _core.evaluate_linear(line, self.x, self.offset, None, self.execution)
        return values.reshape(self.shape)

    def spread(self, root: Array, sigma: float) -> Array:
        """Their standard deviations, if `root` is that of the parameters' covariance."""
        noise = self.noise * np.where((self.noise > 0) & (self.noise < np.inf), sigma, 1.0)
        norms = self.coordinates.norms(self.x, root, self.execution)
        return np.asarray(np.hypot(norms, noise)).reshape(self.shape)


class Moments(NamedTuple):
    """Means, and a square root of the covariance with a row for each parameter and for sigma."""

    mean: Array
    root: Array
    sigma_row: Array
    unbounded: Array
    """Directions, as columns, along which the variance is infinite."""


class Exact(ABC):
    """The posterior of the intercept and coefficients, and of sigma unless it is known."""

    spectrum: Spectrum
    prior: Distribution | float
    """Of sigma, or its known value."""

    @property
    @abstractmethod
    def sigma(self) -> Distribution | float: ...

    @property
    @abstractmethod
    def moments(self) -> Moments: ...

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """Meaningful only under proper priors."""

    @abstractmethod
    def mode(self) -> tuple[Array, float]:
        """The parameters and sigma at the joint mode."""

    @abstractmethod
    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        """Independent draws of the parameters, as rows, and of sigma."""

    @abstractmethod
    def marginal(self, linear: Linear) -> Distribution:
        """The distribution of each quantity."""

    @abstractmethod
    def leave_out(self, linear: Linear, y: Array) -> Array:
        """Each training row's log density under the posterior of the others, from its residual
        and its leverage. It is NaN for the rows that need a refit."""


class Conjugate(Exact):
    """Under a Normal-inverse-gamma prior, the posterior is one too.

    The prior's spread scales with sigma, so the posterior at sigma = 1 scales to all others.
    """

    prior: RootInverseGamma

    def __init__(self, spectrum: Spectrum, prior: RootInverseGamma) -> None:
        at_unit_sigma = _core.MixedPosterior(spectrum, 1.0, None, None)
        self.spectrum, self.prior = spectrum, prior
        self._mean, self._root, *_ = at_unit_sigma.moments()
        self._misfit, self._log_normaliser = at_unit_sigma.evidence_terms(1.0)

    @cached_property
    def sigma(self) -> RootInverseGamma:
        scale = self.prior.scale + self._misfit / 2
        if not np.isfinite(scale):
            raise InputError("The variance of y is too large for float64. Change its units.")
        return RootInverseGamma(self.prior.shape + self.spectrum.count / 2, scale)

    @cached_property
    def moments(self) -> Moments:
        mean, root = self._mean, self._root
        if self.sigma.shape <= 1:
            return Moments(mean, root[:, :0], np.zeros(0), root)
        typical = np.sqrt(self.sigma.scale / (self.sigma.shape - 1))
        return Moments(mean, root * typical, np.zeros(root.shape[1]), root[:, :0])

    @property
    def log_evidence(self) -> float:
        before, after = (log_normaliser(one.shape, one.scale) for one in (self.prior, self.sigma))
        return float(self._log_normaliser + after - before)

    def mode(self) -> tuple[Array, float]:
        power = 2 * self.sigma.shape + len(self._mean) + 1
        return self._mean, float(np.sqrt(2 * self.sigma.scale / power))

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        sigma = self.sigma.draw(generator, (count,))
        standard = generator.standard_normal((count, len(self._mean)))
        return self._mean + sigma[:, None] * standard @ self._root.T, sigma

    def marginal(self, linear: Linear) -> Distribution:
        spread = linear.spread(self._root, 1.0) * np.sqrt(self.sigma.scale / self.sigma.shape)
        return StudentT.computed(2 * self.sigma.shape, linear.at(self._mean), spread)

    def leave_out(self, linear: Linear, y: Array) -> Array:
        shape, residual = self.sigma.shape - 0.5, y - linear.at(self._mean)
        with np.errstate(all="ignore"):
            spare = 1 - (linear.spread(self._root, 0.0) / linear.noise) ** 2
            scale = self.sigma.scale - 0.5 * (residual / linear.noise) ** 2 / spare
            usable = (spare > MIN_SPARE) & (spare * scale > MIN_SPARE * self.sigma.scale)
            others = StudentT.computed(2 * shape, 0, linear.noise * np.sqrt(scale / shape / spare))
            return np.where(usable, others.logpdf(np.where(usable, residual / spare, 0)), np.nan)
