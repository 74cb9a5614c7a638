"""The exact posterior's distributions: of sigma, of the other parameters, and of new rows."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import Distribution
from credibly.distributions.real import Normal, StudentT
from credibly.numeric import Array
from credibly.options import fraction


@dataclass(frozen=True, eq=False, repr=False)
class Integrated(Distribution):
    """A distribution that the core finds by quadrature."""

    exact: _core.Exact
    subject: Any = None
    """The parameters' positions, or the rows' predictors, offsets and noise, or None for sigma."""
    shape: tuple[int, ...] = ()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.shape

    def _mean(self) -> Any:
        return self.exact.moment(self.subject, sd=False).reshape(self.shape)

    def _sd(self) -> Any:
        return self.exact.moment(self.subject, sd=True).reshape(self.shape)

    def _logpdf(self, x: Array) -> Any:
        return self.exact.ask(self.subject, "logpdf", np.asarray(self._broadcast(x)))

    def _cdf(self, x: Array) -> Any:
        return self.exact.ask(self.subject, "cdf", np.asarray(self._broadcast(x)))

    def _quantile(self, probability: Array) -> Any:
        return self.exact.ask(self.subject, "quantile", np.asarray(self._broadcast(probability)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SigmaPosterior(Integrated):
    prior: Distribution

    def __repr__(self) -> str:
        return f"<posterior of sigma under {self.prior!r}>"

    @property
    def support(self) -> tuple[float, float]:
        return self.exact.sigma_range[0]

    @property
    def tail_power(self) -> float:
        return self.exact.sigma_range[1]

    def _mode(self) -> Any:
        return self.exact.sigma_mode()


class NormalMixture(Integrated):
    def __repr__(self) -> str:
        return f"NormalMixture(batch_shape={self.shape})"

    def interval(self, level: float = 0.95) -> Array:
        ends = self.exact.intervals(self.subject, fraction("level", level), densest=False)
        return ends.reshape(*self.shape, 2)

    def _densest(self, level: float) -> Any:
        return self.exact.intervals(self.subject, level, densest=True).reshape(*self.shape, 2).T


def marginals(exact: _core.Exact, subject: Any, shape: tuple[int, ...]) -> Distribution:
    """By name if they have a closed form."""
    if (found := exact.closed_form(subject)) is None:
        # It reads any rows at each question, and the caller may have changed them by then.
        return NormalMixture(exact, deepcopy(subject), shape)
    df, loc, scale = found[0], found[1].reshape(shape), found[2].reshape(shape)
    return Normal.computed(loc, scale) if df == np.inf else StudentT.computed(df, loc, scale)
