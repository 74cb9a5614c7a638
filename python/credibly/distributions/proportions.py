"""Distributions of a proportion, and of proportions that sum to one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.distributions.base import Parameters, Parametric, check_draw_count, number_or_array
from credibly.errors import InputError, UndefinedError
from credibly.inputs.options import fixed_seed, whole_number
from credibly.inputs.table import read_table
from credibly.numeric import Array, Generator, special

SUM_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Parametric):
    """A density in proportion to `x ** (a - 1) * (1 - x) ** (b - 1)`, between 0 and 1."""

    a: Any
    b: Any

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _mean(self) -> Any:
        return self.a / (self.a + self.b)

    def _sd(self) -> Any:
        total = self.a + self.b
        return np.sqrt((self.a / total) * (self.b / total) / (total + 1))

    def _mode(self) -> Any:
        return Dirichlet.computed(np.stack(np.broadcast_arrays(self.a, self.b), -1))._mode(self)[
            ..., 0
        ]

    def _logpdf(self, x: Array) -> Any:
        functions = special()
        density = functions.xlogy(self.a - 1, x) + functions.xlog1py(self.b - 1, -x)
        return np.where((x >= 0) & (x <= 1), density - functions.betaln(self.a, self.b), -np.inf)

    def _cdf(self, x: Array) -> Any:
        return special().betainc(self.a, self.b, np.clip(x, 0, 1))

    def _quantile(self, probability: Array) -> Any:
        return special().betaincinv(self.a, self.b, probability)

    def _densest(self, level: float) -> tuple[Any, Any]:
        if np.any((self.a < 1) & (self.b < 1)):
            raise UndefinedError(f"{self!r} is densest at both ends, which make no one interval.")
        return super()._densest(level)

    def _draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return generator.beta(self.a, self.b, size)


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Parameters):
    """Proportions that sum to one, with a density in proportion to `prod(x ** (alpha - 1))`.

    They lie along the last axis of `alpha`. Moments and intervals are of each proportion alone.
    """

    alpha: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.alpha)[-1:] < (2,):
            raise InputError(f"Dirichlet's alpha needs two or more entries, not {self.alpha!r}.")

    @property
    def marginals(self) -> Beta:
        """The distribution of each proportion."""
        # Sums from either end, where a total less each entry would cancel.
        before, after = np.zeros((2, *self.alpha.shape))
        before[..., 1:] = np.cumsum(self.alpha[..., :-1], axis=-1)
        after[..., -2::-1] = np.cumsum(self.alpha[..., :0:-1], axis=-1)
        return Beta.computed(self.alpha, before + after)

    @property
    def mean(self) -> Any:
        return self.marginals.mean

    @property
    def sd(self) -> Any:
        return self.marginals.sd

    @property
    def map(self) -> Array:
        """The joint mode."""
        return self._mode(self)

    def _mode(self, shown: object) -> Array:
        excess, poles = np.maximum(self.alpha - 1, 0), np.sum(self.alpha < 1, axis=-1)
        total = excess.sum(axis=-1, keepdims=True)
        # Between two proportions, one pole fixes both.
        corner = (poles == 1) & (self.alpha.shape[-1] == 2)
        if np.any((total[..., 0] == 0) & ~corner):
            raise UndefinedError(f"{shown!r} has no unique mode. Use its mean or an interval.")
        inner: Array = excess / np.where(total, total, 1)
        return np.asarray(np.where(corner[..., None], self.alpha >= 1, inner))

    def interval(self, level: float = 0.95) -> Array:
        """Equal-tailed intervals, with their two ends along a new last axis."""
        return self.marginals.interval(level)

    def hdi(self, level: float = 0.95) -> Array:
        """As `interval`, but of the highest density."""
        return self.marginals.hdi(level)

    def cdf(self, x: Any) -> Any:
        """For each proportion alone, the probability of at most `x`."""
        return self.marginals.cdf(x)

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the joint density of the proportions along the last axis."""
        values, functions = read_table(x, "x").values.astype(np.float64), special()
        if values.shape[-1:] != self.alpha.shape[-1:] or np.isnan(values).any():
            raise InputError(f"x needs {self.alpha.shape[-1]} proportions along its last axis.")
        with np.errstate(invalid="ignore"):
            terms = functions.xlogy(self.alpha - 1, values) - functions.gammaln(self.alpha)
            density = terms.sum(axis=-1) + functions.gammaln(self.alpha.sum(axis=-1))
        possible = (values >= 0).all(axis=-1) & (np.abs(values.sum(axis=-1) - 1) <= SUM_TOLERANCE)
        return number_or_array(np.where(possible & ~np.isnan(density), density, -np.inf))

    def sample(self, n: int = 1, *, seed: int | None = None) -> Array:
        """`n` independent draws, along the first axis."""
        size = (whole_number("n", n, least=0), *self.alpha.shape)
        check_draw_count(size[0] * self.alpha.size)
        return self._draw(np.random.default_rng(fixed_seed(seed)), size)

    def _draw(self, generator: Generator, size: tuple[int, ...]) -> Array:
        # In logarithms, because Gamma draws of a small shape underflow.
        logs = np.log(generator.standard_gamma(self.alpha + 1, size))
        logs -= generator.standard_exponential(size) / self.alpha
        shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=-1, keepdims=True))
