"""The prior precision and the noise under which a linear model's data are most probable."""

from dataclasses import dataclass, replace

import numpy as np

from credibly.conjugate.exact import KnownNoise
from credibly.conjugate.leave_out import MIN_SPARE
from credibly.conjugate.model import check_noise, solve
from credibly.conjugate.quadrature import Quadrature, maximise
from credibly.conjugate.spectrum import Spectrum
from credibly.data.rows import NewRows
from credibly.data.statistics import Summarised, regress
from credibly.distributions.real import Flat, Normal
from credibly.errors import warn
from credibly.execution import Execution
from credibly.model.design import Coordinates
from credibly.model.prior import Prior
from credibly.numeric import Array, filled, log_sum_exp, norm

# The prior's scale stays within this factor, in logarithm, of where the data can notice it.
REACH = 14.0
MAX_STEPS = 500
GRID_POINTS, REFINEMENTS = 40, 6


@dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence under a flat intercept, as a function of the logarithm of the ratio of the
    coefficients' prior scale, in multiples of `unit`, to sigma."""

    spectrum: Spectrum
    coordinates: Coordinates
    unit: float
    size: float
    """The norm of the response about the intercept, which is the unit of `signal` and sigma."""
    signal: Array
    rest: float
    """The square of what no column can fit."""
    count: int
    """The rows, less any intercept."""

    @classmethod
    def of(cls, data: Summarised, intercept: bool, execution: Execution) -> "Evidence":
        solution = regress(data, intercept, execution)
        check_noise(data, solution, intercept, Flat())
        unit = 1 / (float(np.abs(solution.factor).max(initial=0)) or 1.0)
        trial = Prior(intercept=Flat() if intercept else None, coef=Normal(0, unit), sigma=1.0)
        exact, coordinates, *_ = solve(data, trial, intercept, execution)
        assert isinstance(exact, KnownNoise)
        spectrum, count = exact.spectrum, data.statistics.n_rows - intercept
        size = float(np.hypot(norm(spectrum.signal), solution.residual_norm))
        rest = (solution.residual_norm / size) ** 2
        return cls(spectrum, coordinates, unit, size, spectrum.signal / size, rest, count)

    @property
    def ends(self) -> Array:
        strength, closeness = self.spectrum.strength, -0.5 * np.log(self.rest or 1.0)
        extremes = [strength.max(), strength.min()] if len(strength) else 1
        return np.asarray(np.array([-REACH, REACH + closeness]) - np.log(extremes))

    @property
    def grid(self) -> Array:
        return np.linspace(self.ends[0], self.ends[1], GRID_POINTS)

    def at(self, log_ratios: Array) -> tuple[Array, Array, Array]:
        """For each ratio: the share of each direction that is left unfitted, the penalised sum of
        squares, and the log determinant of the responses' covariance over sigma²."""
        gains = (np.exp(log_ratios)[:, None] * self.spectrum.strength) ** 2
        unfitted = 1 / (1 + gains)
        return unfitted, self.rest + unfitted @ self.signal**2, np.log1p(gains).sum(axis=1)

    def profile(self, log_ratios: Array) -> Array:
        """At the best sigma, up to a constant."""
        _, squares, log_determinants = self.at(log_ratios)
        return np.asarray(-0.5 * (self.count * np.log(squares / self.count) + log_determinants))

    def leave_out(self, rows: NewRows, y: Array) -> Array:
        """Each row's log density under the ratio and sigma that the other rows would choose.

        Taking a row away changes the sum of squares and the determinant by terms in its residual
        and its leverage, so every row's own evidence is searched at once, on ever finer grids.
        """
        spectrum, noise = self.spectrum, rows.noise()
        design = self.coordinates.design(rows.x) / noise[:, None]
        flat, informed = np.split(design @ spectrum.basis, [spectrum.flat], axis=1)
        scores = informed[:, : len(self.signal)] / spectrum.strength
        centred = (y - filled(rows.offset, 0.0, len(y))) / noise - design @ spectrum.base
        least_residuals = centred / self.size - scores @ self.signal
        least_spare = 1 - np.sum(flat**2, axis=1) - np.sum(scores**2, axis=1)
        # Rounding would pass for noise in a row that least squares fits exactly.
        is_exact = least_spare < MIN_SPARE
        least_spare[is_exact] = least_residuals[is_exact] = 0
        grid, step = self.grid, float(np.ptp(self.ends)) / (GRID_POINTS - 1)
        for _ in range(REFINEMENTS):
            unfitted, squares, log_determinants = self.at(grid)
            residuals = least_residuals[:, None] + scores @ (unfitted * self.signal).T
            spare = least_spare[:, None] + scores**2 @ unfitted.T
            variances = (squares - residuals**2 / spare) / (self.count - 1)
            costs = (self.count - 1) * np.log(variances) + log_determinants + np.log(spare)
            best = np.arange(len(y)), np.argmin(np.nan_to_num(costs, nan=np.inf), axis=1)
            step /= 4
            nearby = np.unique(grid[best[1]])[:, None] + step * np.arange(-4, 5)
            grid = np.unique(np.clip(nearby, *self.ends))
        units = self.size * noise / spare[best]
        spreads = units * np.sqrt(variances[best] * spare[best])
        return np.asarray(Normal.computed(0.0, spreads)._logpdf(units * residuals[best]))

    def log_occam_factor(self, scale: float, sigma: float) -> float:
        """The evidence on average over both scales, as a share of that at this `scale` and `sigma`.

        The spreads of the noise and of the linear predictor have Exponential priors, whose mean is
        the spread of the response.
        """
        count, strength = self.count, float(norm(self.spectrum.strength))
        steps = np.arange(-12, 60) * 0.5 / count**0.5

        def log_likelihood(log_ratios: Array, log_sigmas: Array) -> Array:
            _, squares, log_determinants = self.at(log_ratios)
            misfit = squares[:, None] * np.exp(-2 * log_sigmas)
            return np.asarray(-count * log_sigmas - 0.5 * (misfit + log_determinants[:, None]))

        def over_sigma(log_ratios: Array) -> Array:
            log_sigmas = 0.5 * np.log(self.at(log_ratios)[1] / count)[:, None] + steps
            spreads = (
                log_sigmas + 0.5 * np.log(count),
                log_sigmas + log_ratios[:, None] + np.log(strength or 1.0),
            )
            log_prior = sum(one - np.exp(one) for one in spreads)
            terms = log_likelihood(log_ratios, log_sigmas) + log_prior
            return np.asarray(log_sum_exp(terms) + np.log(steps[1] - steps[0]))

        chosen = np.log([scale / (self.unit * sigma)]), np.log([[sigma / self.size]])
        return Quadrature.of(over_sigma, self.grid).log_integral - log_likelihood(*chosen).item()


def most_probable(data: Summarised, default: Prior, intercept: bool, execution: Execution) -> Prior:
    """The default prior on the intercept, one Normal for all coefficients, and a known sigma.

    That intercept is centred on the data and independent of the slopes, so it hardly matters here.
    But it is proper, which lets evidences be compared.
    """
    statistics, evidence = data.statistics, Evidence.of(data, intercept, execution)
    strength, signal, ends = evidence.spectrum.strength, evidence.signal, evidence.ends
    # The evidence may have several peaks, so a search along the ratio picks the start.
    log_ratio, height = maximise(evidence.profile, evidence.grid)
    at_end = evidence.profile(ends) >= height - 1e-9 * (1 + abs(height))
    if at_end.any():
        log_ratio = ends[int(at_end.argmax())]
        if len(strength):
            warn(
                "The evidence is highest where the predictors have no effect, so they stay at 0."
                if at_end[0]
                else "The evidence is highest with no noise, so the curve passes through every row."
            )
    ratio = float(np.exp(log_ratio))
    variance = float(evidence.at(np.array([log_ratio]))[1][0]) / evidence.count
    level = (
        (default.intercept.scale / evidence.size) ** 2 * statistics.sums.weight
        if isinstance(default.intercept, Normal)
        else 0.0
    )
    for _ in range(0 if at_end[1] and not at_end[0] else MAX_STEPS):
        # MacKay's fixed point. Each direction counts as a parameter as far as the data fix it.
        gains, before = (ratio * strength) ** 2, (ratio, variance)
        fixed, misses = gains / (1 + gains), signal / (1 + gains)
        variance = (evidence.rest + misses @ misses) / (
            statistics.n_rows - fixed.sum() - level / (level + variance)
        )
        if not at_end.any():
            ratio = float(norm(fixed * signal / strength)) / (fixed.sum() * variance) ** 0.5
        if np.allclose((ratio, variance), before, rtol=1e-13, atol=0):
            break
    sigma = evidence.size * float(variance) ** 0.5
    return replace(default, coef=Normal(0.0, evidence.unit * ratio * sigma), sigma=sigma)
