"""Differences and ratios of two independent variables, by quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, Parametric
from credibly.distributions.inversion import invert
from credibly.errors import InputError
from credibly.numeric import Array, Generator, legendre_rule

STEP, REACH = 1 / 16, 3.125


@cache
def _rule() -> tuple[Array, Array]:
    """The tanh-sinh rule between 0 and 1, whose nodes crowd to the ends, where poles may be."""
    steps = np.arange(-REACH, REACH + STEP / 2, STEP)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(steps)))
    weights = np.cosh(steps) * nodes * nodes[::-1]
    return nodes, weights / weights.sum()


def _along(values: Array, dimensions: int) -> Array:
    """Along a new first axis."""
    return values.reshape(-1, *[1] * dimensions)


def _integrate(over: Distribution, low: Any, high: Any, function: Callable[[Array], Any]) -> Any:
    """The integral of `function` under the density of `over`, from `low` to `high`."""
    (nodes, weights), first, last = _rule(), over._cdf(low), over._cdf(high)
    first, share = np.broadcast_arrays(first, last - first)
    values = function(
        over._quantile(np.clip(first + share * _along(nodes, first.ndim), 1e-300, 1 - 1e-16))
    )
    return share * np.tensordot(weights, np.where(np.isfinite(values), values, 0), 1)


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Distribution):
    """`first - second`. The integral is over the narrower, against which the other is smooth."""

    first: Parametric
    second: Parametric

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} - {self.second!r}>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.first.batch_shape, self.second.batch_shape)

    @property
    def support(self) -> tuple[Any, Any]:
        (low, high), (least, most) = self.first.support, self.second.support
        return self._of(low, most), self._of(high, least)

    def _of(self, first: Any, second: Any) -> Any:
        return np.subtract(first, second)

    def _first_at(self, second: Any, x: Array) -> Any:
        return second + x

    def _second_at(self, first: Any, x: Array) -> Any:
        return first - x

    def _slopes(self, first: Any, second: Any, x: Array) -> tuple[Any, Any]:
        """The sizes of the derivatives of `_first_at` and `_second_at` by `x`."""
        return 1.0, 1.0

    def _width(self, one: Distribution) -> Any:
        return self._of(one._quantile(np.array(0.75)), one._quantile(np.array(0.25)))

    def _either(self, x: Array, density: bool) -> Any:
        first, second = self.first, self.second
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.batch_shape))
        inner = np.where((x > self.support[0]) & (x < self.support[1]), x, np.nan)

        def of_first(value: Array) -> Any:
            at = self._first_at(value, inner)
            return (
                np.exp(first._logpdf(at)) * self._slopes(at, value, inner)[0]
                if density
                else first._cdf(at)
            )

        def of_second(value: Array) -> Any:
            at = self._second_at(value, inner)
            return (
                np.exp(second._logpdf(at)) * self._slopes(value, at, inner)[1]
                if density
                else 1 - second._cdf(at)
            )

        # Each integral stops where the other variable's support does, so it holds no kink.
        low, high = (self._second_at(end, inner) for end in first.support)
        over_second = _integrate(second, low, high, of_first) + (not density) * (
            1 - second._cdf(high)
        )
        low, high = (self._first_at(end, inner) for end in second.support)
        over_first = _integrate(first, low, high, of_second) + (not density) * first._cdf(low)
        found = np.where(self._width(second) <= self._width(first), over_second, over_first)
        return np.where(np.isnan(inner), (not density) & (x >= self.support[1]), found)

    def _cdf(self, x: Array) -> Any:
        return np.clip(self._either(x, density=False), 0, 1)

    def _logpdf(self, x: Array) -> Any:
        return np.log(self._either(x, density=True))

    def _quantile(self, probability: Array) -> Any:
        probability = np.broadcast_to(
            probability, np.broadcast_shapes(probability.shape, self.batch_shape)
        )
        inner, (low, high) = np.clip(probability, 1e-15, 1 - 1e-15), self.support
        # If each variable is beyond a quantile with half the probability, so is their contrast.
        below = self._of(self.first._quantile(inner / 2), self.second._quantile(1 - inner / 2))
        above = self._of(
            self.first._quantile((1 + inner) / 2), self.second._quantile((1 - inner) / 2)
        )
        above = np.minimum(above, 1e300)
        found = invert(self._cdf, inner, (below + above) / 2, (above - below) / 2, whole=False)
        return np.where(probability == 0, low, np.where(probability == 1, high, found))

    def _mean(self) -> Any:
        return self.first._mean() - self.second._mean()

    def _sd(self) -> Any:
        return np.hypot(self.first._sd(), self.second._sd())

    def _draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._of(self.first._draw(generator, size), self.second._draw(generator, size))


class Lift(Difference):
    """`first / second - 1`, for positive variables."""

    def __init__(self, first: Parametric, second: Parametric) -> None:
        if not hasattr(second, "_reciprocal_moments") or np.any(first.support[0] < 0):
            raise InputError(
                "A relative lift needs Beta or Gamma distributions. Pass relative=False."
            )
        super().__init__(first, second)

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} / {self.second!r} - 1>"

    def _of(self, first: Any, second: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.divide(first, second) - 1

    def _first_at(self, second: Any, x: Array) -> Any:
        return second * (1 + x)

    def _second_at(self, first: Any, x: Array) -> Any:
        return first / (1 + x)

    def _slopes(self, first: Any, second: Any, x: Array) -> tuple[Any, Any]:
        return second, second / (1 + x)

    @property
    def _reciprocal(self) -> tuple[Any, Any]:
        with np.errstate(divide="ignore"):
            mean, sd = self.second._reciprocal_moments()  # type: ignore[attr-defined]
        return mean, sd

    def _mean(self) -> Any:
        return self.first._mean() * self._reciprocal[0] - 1

    def _sd(self) -> Any:
        mean, sd = self._reciprocal
        return np.hypot(
            np.hypot(self.first._mean(), self.first._sd()) * sd, self.first._sd() * mean
        )


def expected_excess(first: Parametric, second: Parametric) -> Any:
    """The mean of `max(first - second, 0)`: the integral of the chance of lying between them."""
    shape = np.broadcast_shapes(first.batch_shape, second.batch_shape)
    shares, (nodes, weights) = _along(_rule()[0], len(shape)), legendre_rule(8)
    with np.errstate(all="ignore"):
        marks = [
            np.broadcast_to(one._quantile(shares), (len(shares), *shape)) for one in (first, second)
        ]
        edges = np.sort(np.concatenate(marks), axis=0)
        widths = np.diff(edges, axis=0)
        points = edges[:-1] + widths * _along(nodes, edges.ndim)
        return np.sum(
            widths * np.tensordot(weights, second._cdf(points) * (1 - first._cdf(points)), 1),
            axis=0,
        )
