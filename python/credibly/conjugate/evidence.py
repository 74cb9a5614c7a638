"""The prior precision and the noise under which a linear model's data are most probable."""

from dataclasses import dataclass, replace

import numpy as np

from credibly import _core
from credibly.conjugate.exact import Linear
from credibly.conjugate.model import check_noise, solve
from credibly.conjugate.spectrum import Spectrum
from credibly.data.rows import NewRows
from credibly.data.statistics import Summarised, regress
from credibly.distributions.real import Flat, Normal
from credibly.errors import warn
from credibly.execution import Execution
from credibly.model.design import Coordinates
from credibly.model.prior import Prior
from credibly.numeric import Array, filled, norm


@dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence under a flat intercept, as a function of sigma and of the ratio to it of the
    coefficients' prior scale. In the core, those two are in multiples of `size` and `unit`."""

    core: _core.Evidence
    spectrum: Spectrum
    coordinates: Coordinates
    unit: float
    size: float
    """The norm of the response about the intercept."""
    execution: Execution

    @classmethod
    def of(cls, data: Summarised, intercept: bool, execution: Execution) -> "Evidence":
        solution = regress(data, intercept, execution)
        check_noise(data, solution, intercept, Flat())
        unit = 1 / (float(np.abs(solution.factor).max(initial=0)) or 1.0)
        trial = Prior(intercept=Flat() if intercept else None, coef=Normal(0, unit), sigma=1.0)
        exact, coordinates, *_ = solve(data, trial, intercept, execution)
        spectrum, count = exact.spectrum, data.statistics.n_rows - intercept
        size = float(np.hypot(norm(spectrum.signal), solution.residual_norm))
        rest = (solution.residual_norm / size) ** 2
        core = _core.Evidence(spectrum.strength, spectrum.signal / size, rest, count)
        return cls(core, spectrum, coordinates, unit, size, execution)

    def leave_out(self, rows: NewRows, y: Array) -> Array:
        """Each row's log density under the ratio and sigma that the other rows would choose."""
        spectrum, offset = self.spectrum, filled(rows.offset, 0.0, len(y))
        directions = spectrum.basis[:, : spectrum.flat + len(spectrum.signal)] * self.size
        noise, values = rows.noise() * self.size, y - offset
        linear = Linear(self.coordinates, rows.x, offset, noise, self.execution, y.shape)
        self.core.leave_out(np.column_stack([spectrum.base, directions]), linear, values)
        return values

    def log_occam_factor(self, scale: float, sigma: float) -> float:
        """The log of the evidence on average over both scales, as a share of that at these."""
        return self.core.log_occam_factor(scale / (self.unit * sigma), sigma / self.size)


def most_probable(data: Summarised, default: Prior, intercept: bool, execution: Execution) -> Prior:
    """The default prior on the intercept, one Normal for all coefficients, and a known sigma.

    That intercept is centred on the data and independent of the slopes, so it hardly matters here.
    But it is proper, which lets evidences be compared.
    """
    statistics, evidence = data.statistics, Evidence.of(data, intercept, execution)
    scale = default.intercept.scale if isinstance(default.intercept, Normal) else 0.0
    variance = (scale / evidence.size) ** 2 * statistics.sums.weight
    ratio, sigma, no_effect, no_noise = evidence.core.maximum(statistics.n_rows, variance)
    if len(evidence.spectrum.strength) and (no_effect or no_noise):
        warn(
            "The evidence is highest where the predictors have no effect, so they stay at 0."
            if no_effect
            else "The evidence is highest with no noise, so the curve passes through every row."
        )
    sigma *= evidence.size
    return replace(default, coef=Normal(0.0, evidence.unit * ratio * sigma), sigma=sigma)
