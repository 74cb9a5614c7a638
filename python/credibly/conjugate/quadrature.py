"""Integrates a one-dimensional density that may be very narrow, heavy-tailed or bimodal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from credibly.numeric import Array, gauss_rule, legendre_rule, log_sum_exp

ORDER = 16
# A panel is integrated to rounding error once it is this narrow and this level in log density.
WIDEST_PANEL = 2.0
STEEPEST_PANEL = 8.0
# Log densities this far below the peak are dropped.
NEGLIGIBLE = 36.0
MAX_ROUNDS = 26
MAX_PANELS = 1000
FLOOR = -1e200

LogDensity = Callable[[Array], Array]


def _points(starts: Array, widths: Array) -> Array:
    return starts[:, None] + widths[:, None] * legendre_rule(ORDER)[0]


@cache
def _to_series() -> Array:
    """Takes values at the nodes, times their weights over (-1, 1), to Legendre coefficients."""
    terms = np.polynomial.legendre.legvander(2 * legendre_rule(ORDER)[0] - 1, ORDER - 1)
    return np.asarray(terms * (np.arange(ORDER) + 0.5), dtype=np.float64)


def _is_rough(values: Array, widths: Array) -> NDArray[np.bool_]:
    """Which panels are too wide, too steep, or not yet a polynomial in their log density."""
    last_terms = np.abs((values * 2 * legendre_rule(ORDER)[1]) @ _to_series()[:, -2:]).max(axis=1)
    # The rounding noise of a log-likelihood grows with its size, and no split removes it.
    uneven = last_terms > 1e-8 + 1e-13 * np.abs(values).max(axis=1)
    return np.asarray((widths > WIDEST_PANEL) | (np.ptp(values, axis=1) > STEEPEST_PANEL) | uneven)


def _upper_bound(values: Array) -> Array:
    """How high a concave function could rise in each panel, between and beyond its nodes."""
    panels, best = np.arange(len(values)), values.argmax(axis=1)
    top = values[panels, best]
    neighbours = np.minimum(
        values[panels, np.maximum(best - 1, 0)], values[panels, np.minimum(best + 1, ORDER - 1)]
    )
    return np.asarray(top + np.where(best % (ORDER - 1), 1.0, 0.3) * (top - neighbours))


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Gauss-Legendre panels, in increasing order, that hold all the mass that matters."""

    starts: Array
    widths: Array
    log_values: Array

    @classmethod
    def of(cls, log_density: LogDensity, edges: Array, tilt: float = 0.0) -> "Quadrature":
        """Split the panels between `edges` until they resolve the density.

        They also resolve the density times `exp(tilt * x)`, for moments that rest on its tail.
        """
        starts, widths = edges[:-1], np.diff(edges)
        values = np.empty((0, ORDER))
        for remaining in reversed(range(MAX_ROUNDS)):
            fresh = _points(starts[len(values) :], widths[len(values) :])
            found = np.fmax(log_density(fresh.ravel()), FLOOR).reshape(fresh.shape)
            values = np.concatenate([values, found])
            live = np.zeros(len(values), dtype=bool)
            for tilted in values, values + tilt * _points(starts, widths):
                live |= _upper_bound(tilted) >= tilted.max() - NEGLIGIBLE
            rough = live & _is_rough(values, widths)
            if not (remaining and rough.any()) or live.sum() > MAX_PANELS:
                break
            done = live & ~rough
            quarters = starts[rough, None] + widths[rough, None] * np.arange(4) / 4
            starts = np.concatenate([starts[done], quarters.ravel()])
            widths = np.concatenate([widths[done], np.repeat(widths[rough] / 4, 4)])
            values = values[done]
        order = np.flatnonzero(live)[np.argsort(starts[live])]
        return cls(starts[order], widths[order], values[order])

    @cached_property
    def nodes(self) -> Array:
        return _points(self.starts, self.widths).ravel()

    @cached_property
    def _log_masses(self) -> Array:
        return np.ravel(self.log_values + np.log(self.widths[:, None] * legendre_rule(ORDER)[1]))

    @cached_property
    def log_integral(self) -> float:
        return float(log_sum_exp(self._log_masses))

    @cached_property
    def weights(self) -> Array:
        """The probability of each node."""
        masses = np.exp(self._log_masses - self._log_masses.max())
        return np.asarray(masses / masses.sum())

    @cached_property
    def compressed(self) -> tuple[Array, Array]:
        """Few nodes and weights that integrate smooth functions as well as all of them do.

        For a narrow density this is its own Gaussian rule.
        """
        centre = self.weights @ self.nodes
        spread = np.sqrt(self.weights @ (self.nodes - centre) ** 2)
        if spread > 0.12 or np.ptp(self.nodes) > 40 * spread:
            return self.nodes, self.weights
        return gauss_rule(self.nodes, self.weights, ORDER)

    @cached_property
    def _series(self) -> tuple[Array, Array, Array]:
        """Each panel's density and its integral as Legendre series, and the mass before it."""
        legendre = np.polynomial.legendre
        masses = self.weights.reshape(-1, ORDER)
        density = (masses @ _to_series()).T
        before = np.concatenate([[0.0], np.cumsum(masses.sum(axis=1))])
        return density, np.asarray(legendre.legint(density, lbnd=-1), dtype=np.float64), before

    def cdf(self, x: Array) -> Array:
        _, integral, before = self._series
        panel = np.maximum(np.searchsorted(self.starts, x, side="right") - 1, 0)
        local = np.clip(2 * (x - self.starts[panel]) / self.widths[panel] - 1, -1, 1)
        within = np.polynomial.legendre.legval(local, integral[:, panel], tensor=False)
        return np.asarray(np.clip(before[panel] + within, 0, 1))

    def quantile(self, probability: Array) -> Array:
        density, integral, before = self._series
        evaluate = np.polynomial.legendre.legval
        panel = np.clip(np.searchsorted(before, probability) - 1, 0, len(self.starts) - 1)
        density, integral = density[:, panel], integral[:, panel]
        wanted = probability - before[panel]
        # Halving brings Newton's method close enough, as the density varies slowly in a panel.
        local = np.zeros_like(wanted)
        for halving in range(1, 7):
            local -= np.sign(evaluate(local, integral, tensor=False) - wanted) / 2**halving
        for _ in range(4):
            excess = evaluate(local, integral, tensor=False) - wanted
            slope = np.maximum(evaluate(local, density, tensor=False), 1e-300)
            local = np.clip(local - excess / slope, -1, 1)
        return np.asarray(self.starts[panel] + self.widths[panel] * (local + 1) / 2)


def maximise(function: LogDensity, edges: Array) -> tuple[float, float]:
    """Where between the outer edges a function is highest, and its value there."""
    points = np.sort(np.concatenate([Quadrature.of(function, edges).nodes, edges]))
    for _ in range(12):
        values = np.fmax(function(points), FLOOR)
        best = int(values.argmax())
        peak = float(points[best]), float(values[best])
        points = np.linspace(points[max(best - 1, 0)], points[min(best + 1, len(points) - 1)], 17)
    return peak
