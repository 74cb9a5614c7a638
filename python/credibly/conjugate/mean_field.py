"""Variational Bayes for the linear model, with the coefficients independent of sigma.

Each factor's best form, given the other, is known: Normal for the coefficients, and for sigma its
posterior from the expected sum of squares. So coordinate ascent needs only the spectrum.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credibly.conjugate.exact import ONE, Conjugate, Linear, Moments
from credibly.conjugate.integrated import Mixed, Part, UnknownNoise
from credibly.conjugate.sigma import SigmaPosterior
from credibly.distributions.base import Distribution
from credibly.distributions.positive import RootInverseGamma
from credibly.distributions.real import Normal
from credibly.numeric import LOG_ROOT_TWO_PI, Array, Generator, norm

MAX_STEPS = 1000
TOLERANCE = 1e-9


class Factors(NamedTuple):
    means: Array
    sds: Array
    """Of the spectrum's variables."""
    sigma: SigmaPosterior
    history: list[float]
    converged: bool


@dataclass(frozen=True, eq=False)
class MeanField(Mixed):
    """The mode and the evidence are the model's own, from `truth`."""

    truth: UnknownNoise | Conjugate

    @property
    def _scaled(self) -> bool:
        """Whether the coefficients' prior scales with sigma, and so acts as further rows."""
        return isinstance(self.truth, Conjugate)

    def _misses(self, w: Array, signal: Any) -> Array:
        """What sigma is the scale of, beside the residual that no column reaches."""
        spectrum = self.truth.spectrum
        informed = w[..., spectrum.flat :][..., : len(spectrum.strength)]
        own = w if self._scaled else w[..., : spectrum.flat]
        return np.concatenate([signal - spectrum.strength * informed, own], axis=-1)

    def _sigma_given(self, means: Array, sds: Array) -> SigmaPosterior:
        truth, spectrum = self.truth, self.truth.spectrum
        parts = [
            spectrum.likelihood.residual_norm * ONE,
            self._misses(means, spectrum.signal),
            self._misses(sds, 0),
        ]
        likelihood = replace(
            spectrum.likelihood,
            residual_norm=float(norm(np.concatenate(parts))),
            count=spectrum.likelihood.count + self._scaled * len(means),
        )
        alone = replace(
            spectrum, likelihood=likelihood, flat=0, strength=means[:0], signal=means[:0]
        )
        if isinstance(truth, Conjugate):
            return SigmaPosterior(alone, RootInverseGamma(truth.prior_shape, truth.prior_scale))
        return SigmaPosterior(alone, truth.prior)

    def _log_prior(self, squares: Array) -> Any:
        """Of the variables whose prior is not among `_misses`, from their squares."""
        proper = squares[..., :0] if self._scaled else squares[..., self.truth.spectrum.flat :]
        return -np.sum(0.5 * proper + LOG_ROOT_TWO_PI, axis=-1)

    @cached_property
    def factors(self) -> Factors:
        spectrum, history = self.truth.spectrum, []
        typical = float(self.truth.sigma.quantile(0.99))
        for _ in range(MAX_STEPS):
            (means,), (sds,) = spectrum.given(ONE if self._scaled else typical * ONE)
            sds = sds * typical if self._scaled else sds
            sigma = self._sigma_given(means, sds)
            entropy = np.sum(np.log(sds[sds > 0]) + 0.5 + LOG_ROOT_TWO_PI)
            history.append(float(sigma.log_integral + self._log_prior(means**2 + sds**2) + entropy))
            precisions = (typical / sigma.at(sigma.quadrature.nodes)) ** 2
            change = float(sigma.quadrature.weights @ precisions) ** -0.5
            if converged := abs(change - 1) < TOLERANCE:
                break
            typical *= change
        return Factors(means, sds, sigma, history, converged)

    def log_weights(self, generator: Generator, count: int) -> Array:
        """The posterior's density over the approximation's at new draws, up to a constant."""
        means, sds, sigma, *_ = self.factors
        z, sigmas = generator.standard_normal((count, len(means))), sigma.draw(generator, (count,))
        w, signal = means + sds * z, self.truth.spectrum.signal
        expected = np.hypot(norm(self._misses(means, signal)), norm(self._misses(sds, 0)))
        excess = (norm(self._misses(w, signal)) / sigmas) ** 2 - (expected / sigmas) ** 2
        return np.asarray(self._log_prior(w**2) + 0.5 * (np.sum(z**2, axis=1) - excess))

    @property
    def sigma(self) -> SigmaPosterior:
        return self.factors.sigma

    @cached_property
    def moments(self) -> Moments:
        spectrum = self.truth.spectrum
        root = spectrum.basis * self.factors.sds
        return Moments(
            spectrum.parameters(self.factors.means), root, np.zeros(root.shape[1]), root[:, :0]
        )

    @property
    def log_evidence(self) -> float:
        return self.truth.log_evidence

    def mode(self) -> tuple[Array, float]:
        return self.truth.mode()

    def draw(self, generator: Generator, count: int) -> tuple[Array, Array]:
        mean, root, *_ = self.moments
        parameters = mean + generator.standard_normal((count, root.shape[1])) @ root.T
        return parameters, self.sigma.draw(generator, (count,))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        mean, root, *_ = self.moments
        # No direction of sigma's own spectrum is informed, so none varies with sigma.
        return (Part.over(self.sigma, replace(self.sigma.spectrum, base=mean, basis=root)),)

    def marginal(self, linear: Linear) -> Distribution:
        if linear.noise.any():
            return super().marginal(linear)
        mean, root, *_ = self.moments
        return Normal.computed(linear.design @ mean + linear.offset, norm(linear.design @ root))
