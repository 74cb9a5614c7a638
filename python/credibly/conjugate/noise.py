"""Rows that a linear model fits exactly, which leave its sigma no posterior."""

import numpy as np

from credibly.data.rows import Rows
from credibly.data.statistics import Summarised
from credibly.distributions.base import Distribution
from credibly.distributions.positive import Gamma, InverseGamma, LogNormal
from credibly.errors import ExactFitError
from credibly.model.model import Model


def _noise_free_spare(model: Model, data: Summarised) -> int:
    """How many rows are to spare, if the columns fit y exactly. Otherwise zero."""
    if data.statistics.sums.is_wide:
        rank, is_exact = data.statistics.sums.span(model.intercept, model.execution)
    else:
        solution = model.regress(data)
        rank, is_exact = len(solution.kept), solution.residual_norm <= solution.rounding_norm
    return max(data.statistics.n_rows - model.intercept - rank, 0) if is_exact else 0


def repeats_among_few(model: Model, data: Summarised) -> int:
    """If the columns could fit any distinct rows, how many of the rows are repeats."""
    if model.intercept + np.count_nonzero(data.statistics.sds[:-1]) < data.statistics.n_rows:
        return 0
    return _noise_free_spare(model, data)


def check_noise(model: Model, data: Summarised, sigma: Distribution | float) -> None:
    """With spare rows and no residual, the likelihood grows without bound as sigma shrinks."""
    if not isinstance(sigma, Distribution) or isinstance(sigma, InverseGamma | LogNormal):
        return
    if not (spare := _noise_free_spare(model, data)):
        return
    if sigma.support[0] > 0 or (isinstance(sigma, Gamma) and sigma.shape > spare):
        return
    cause = "The data are noise-free: the columns fit y exactly, but for rounding"
    remedy = "Use fit() for the exact line"
    if repeats := _repeats(data, data.statistics.n_rows - spare):
        cause = f"The columns can fit every distinct row, and {repeats} with the very same y"
        remedy = "Leave the repeats out"
    raise ExactFitError(
        f"{cause}, so the posterior of sigma collapses to zero. {remedy}, or say what noise to "
        "expect: Prior(sigma=0.1), or Prior(sigma=InverseGamma(shape, scale))."
    )


def _repeats(data: Summarised, rank: int) -> str | None:
    """Which rows repeat others, if no more than `rank` are distinct and the columns are more."""
    statistics, rows = data.statistics, data.rows
    if len(statistics.names) < rank:
        return None
    if not isinstance(rows, Rows) or rows.frequencies is not None:
        wide = len(statistics.names) >= statistics.n_rows
        return f"{statistics.n_rows - rank:,} of the rows repeat others" if wide else None
    counted = np.flatnonzero(rows.mask)
    firsts = np.unique(np.asarray(rows.x[counted]), axis=0, return_index=True)[1]
    repeats = np.delete(counted, firsts).tolist()
    return f"the rows {repeats!r:.200} repeat earlier ones" if len(firsts) <= rank else None
