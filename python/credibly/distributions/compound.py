"""Counts of successes, and of categories, whose probabilities are themselves uncertain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.distributions.base import Joint, Parameters, draw_sample, number_or_array, read_floats
from credibly.distributions.discrete import Count, log_choose
from credibly.distributions.observed import common_shape, log_multinomial_beta
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator, chunks, special

MAX_SUMMED_COUNTS = 1 << 24


@dataclass(frozen=True, eq=False, repr=False)
class BetaBinomial(Count):
    trials: Any
    a: Any
    b: Any

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def _mean(self) -> Any:
        return self.trials * (self.a / (self.a + self.b))

    def _sd(self) -> Any:
        total = self.a + self.b
        return np.sqrt(self._mean() * (self.b / total) * (total + self.trials) / (total + 1))

    def _log_probability(self, count: Array) -> Any:
        failures, betaln = self.trials - count, special().betaln
        ways = log_choose(self.trials, count)
        return ways + betaln(self.a + count, self.b + failures) - betaln(self.a, self.b)

    @cached_property
    def _cumulative(self) -> Array:
        """The probability up to each count, along the last axis."""
        most = int(np.max(self.trials, initial=0))
        if (size := (most + 1) * int(np.prod(self.batch_shape))) > MAX_SUMMED_COUNTS:
            raise InputError(
                f"Quantiles and cdf sum over the possible counts. "
                f"There are {size:,}, and the limit is {MAX_SUMMED_COUNTS:,}."
            )
        running, each = np.empty((*self.batch_shape, most + 1)), self[..., None]
        for part in chunks(most + 1, size // (most + 1)):
            running[..., part] = np.exp(each.logpmf(np.arange(part.start, part.stop, dtype=float)))
        return np.cumsum(running, axis=-1, out=running)

    def _up_to(self, count: Array) -> Any:
        places = np.clip(count, 0, self._cumulative.shape[-1] - 1).astype(np.intp)
        return np.minimum(self._cumulative[(*np.indices(self.batch_shape, sparse=True), places)], 1)

    def _quantile(self, probability: Array) -> Any:
        # The allowance keeps rounding from passing over a count whose probability is exact.
        return super()._quantile(np.where(probability < 1, probability * (1 - 1e-13), 1.0))

    def _densest(self, level: float) -> tuple[Any, Any]:
        if np.any((self.a < 1) & (self.b < 1) & (self.trials > 1)):
            raise UndefinedError(f"{self!r} is likeliest at both ends, which make no one interval.")
        return super()._densest(level)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        trials = np.asarray(self.trials, dtype=np.int64)
        return generator.binomial(trials, generator.beta(self.a, self.b, size)).astype(float)


class Composition(Parameters, Joint):
    """Composition of a whole, along the last axis. Moments and intervals are of each part alone."""

    alpha: Any

    @property
    def _rest(self) -> Array:
        """The sum of the other entries of `alpha`, from either end so that nothing cancels."""
        before, after = np.zeros((2, *self.alpha.shape))
        before[..., 1:] = np.cumsum(self.alpha[..., :-1], axis=-1)
        after[..., -2::-1] = np.cumsum(self.alpha[..., :0:-1], axis=-1)
        return np.asarray(before + after)

    @property
    def mean(self) -> Any:
        return self.marginals.mean

    def sample(self, n: int = 1, *, seed: int | None = None) -> Array:
        """`n` independent draws, along the first axis.

        Parameters
        ----------
        n : int
            How many draws.
        seed : int, optional
            Makes them repeatable.

        Returns
        -------
        ndarray
        """
        return draw_sample(self.draw, self.marginals.batch_shape, n, seed)

    def _read(self, x: Any, label: str = "x") -> Array:
        values = read_floats(x, label)
        if values.shape[-1:] != self.alpha.shape[-1:] or np.isnan(values).any():
            raise InputError(f"{label} needs {self.alpha.shape[-1]} numbers along its last axis.")
        common_shape(alpha=self.alpha, values=values)
        return values

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Array:
        """Dirichlet shares. In logarithms, because Gamma draws of a small shape underflow."""
        logs = np.log(generator.standard_gamma(self.alpha + 1, size))
        logs -= generator.standard_exponential(size) / self.alpha
        shares = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False, repr=False)
class DirichletMultinomial(Composition):
    trials: Any
    alpha: Any

    @property
    def marginals(self) -> BetaBinomial:
        return BetaBinomial.computed(np.expand_dims(self.trials, -1), self.alpha, self._rest)

    def logpmf(self, x: Any) -> Any:
        """The logarithm of the joint probability of the counts along the last axis."""
        counts = self._read(x)
        possible = np.all((counts >= 0) & (counts == np.floor(counts)), axis=-1)
        possible = possible & (counts.sum(axis=-1) == self.trials)
        counts, size = np.where(possible[..., None], counts, 0), counts.shape[-1]
        ways = -log_multinomial_beta(counts + 1) - np.log(
            np.expand_dims(self.trials, -1) + np.arange(1, size)
        ).sum(-1)
        chance = ways + log_multinomial_beta(self.alpha + counts) - log_multinomial_beta(self.alpha)
        return number_or_array(np.where(possible, chance, -np.inf))

    logpdf = logpmf

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Array:
        trials = np.asarray(self.trials, dtype=np.int64)
        return generator.multinomial(trials, super().draw(generator, size)).astype(float)
