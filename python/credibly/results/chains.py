"""Moments and marginals from the draws of Markov chains."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.distributions.base import Distribution
from credibly.distributions.empirical import Marginal, moments
from credibly.errors import UndefinedError, counted
from credibly.io.records import record
from credibly.numeric import Array, read_only
from credibly.results.diagnostics import Diagnostics
from credibly.results.joint import JointPosterior


@record("chains", "draws diagnostics bounds tail_powers tail_signs")
@dataclass(frozen=True, eq=False)
class Chains:
    draws: Array
    diagnostics: Diagnostics
    bounds: tuple[tuple[float, float], ...]
    tail_powers: Array
    tail_signs: Array
    """Each density falls as its power, on the side of its sign or, for zero, on both. The powers
    are infinite where nothing is known."""


class FromChains(JointPosterior):
    _chains: Chains

    @property
    def method(self) -> str:
        sampler = self.diagnostics.sampler
        return sampler if sampler in ("nuts", "gibbs", "exact") else "metropolis"

    @property
    def draws(self) -> Array:
        # Unpickling makes an array writable again.
        return read_only(self._chains.draws)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._chains.diagnostics

    @cached_property
    def _columns(self) -> Array:
        """Parameters by draws."""
        return read_only(self.draws.reshape(-1, len(self.names)).T.copy())

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The draws' own, which are finite even where the distribution's are not."""
        with np.errstate(all="ignore"):
            return moments(self._columns)

    @cached_property
    def mean(self) -> Array:
        mean, signs = self._moments[0].copy(), self._chains.tail_signs
        for index in np.flatnonzero(self._chains.tail_powers <= 2):
            mean[index] = signs[index] * np.inf if signs[index] else np.median(self._columns[index])
        return read_only(mean)

    @cached_property
    def sd(self) -> Array:
        sd = np.where(self._chains.tail_powers <= 3, np.inf, self._moments[1])
        return read_only(np.where(np.isin(np.arange(len(sd)), self.present), sd, np.nan))

    @cached_property
    def cov(self) -> Array:
        if (heavy := np.isinf(self.sd)).any():
            raise UndefinedError(
                f"The tails of {self.names[heavy.argmax()]!r} are too heavy for a covariance. "
                "Use interval(), or priors with lighter tails."
            )
        deviations = self._columns - self.mean[:, None]
        deviations[np.isnan(self.sd)] = np.nan
        return read_only(deviations @ deviations.T / max(deviations.shape[1] - 1, 1))

    def _marginal(self, index: int) -> Distribution:
        found = float(self.mean[index]), float(self.sd[index])
        return Marginal(self._columns[index], self._chains.bounds[index], found)

    def _chain_notes(self) -> list[str]:
        *failure, sampler = self.diagnostics.notes()
        chains, draws, _ = self.draws.shape
        made = f"{counted(chains, 'chain')} of {counted(draws, 'draw')} by {sampler}"
        return [*failure, made, *self._tail_notes()]

    def _tail_notes(self) -> list[str]:
        note = "Tails this heavy have infinite moments. Use the median and the interval."
        return [note] if np.any(self._chains.tail_powers <= 3) else []
