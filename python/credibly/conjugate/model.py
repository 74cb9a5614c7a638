"""What a linear model's prior asks of its rows, and whether it has an exact posterior."""

import numpy as np

from credibly import _core
from credibly.data.rows import Rows
from credibly.data.statistics import SufficientStatistics, Summarised, check_row_count, regress
from credibly.distributions.base import Distribution
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.positive import Gamma, InverseGamma
from credibly.distributions.real import Flat, Normal, Student
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.design import Aliasing
from credibly.model.prior import Prior


def has_exact(prior: Prior | NormalInverseGamma, names: tuple[str, ...], intercept: bool) -> bool:
    return isinstance(prior, NormalInverseGamma) or (
        prior.penalty is None
        and isinstance(prior.intercept, Normal | Flat | Student | None)
        and all(isinstance(one, Normal | Flat) for one in prior.for_columns(names, intercept))
    )


def _flat_columns(prior: Prior, names: tuple[str, ...], intercept: bool) -> list[int]:
    return [j for j, one in enumerate(prior.for_columns(names, intercept)) if isinstance(one, Flat)]


def check_rows_for(prior: Prior, statistics: SufficientStatistics, intercept: bool) -> None:
    """There must be a row for each flat parameter. Constant columns will be left out anyway."""
    constant = statistics.is_constant
    flat = _flat_columns(prior, statistics.names, intercept)
    needed = sum(statistics.n_rows == 1 or not constant[column] for column in flat)
    needed += isinstance(prior.intercept, Flat)
    check_row_count(statistics.n_rows, needed, statistics.n_dropped)


def flat_aliasing(
    data: Summarised, prior: Prior, intercept: bool, execution: Execution
) -> Aliasing | None:
    """The columns with a flat prior that the data cannot tell apart. If the intercept has a proper
    prior, one of them may stand in for it."""
    names, sums = data.statistics.names, data.statistics.sums
    if not (flat := _flat_columns(prior, names, intercept)):
        return None
    origin = prior.origin(names) if intercept and not isinstance(prior.intercept, Flat) else None
    fields = sums.aliasing(regress(data, intercept, execution, flat), flat, intercept, origin)
    return None if fields is None else Aliasing(*fields)


def _noise_free_spare(data: Summarised, solution: _core.Solution, intercept: bool) -> int:
    """How many rows are to spare, if the columns fit y exactly. Otherwise zero."""
    spare = data.statistics.n_rows - intercept - len(solution.kept)
    return max(spare, 0) if solution.residual_norm <= solution.rounding_norm else 0


def repeats_among_few(data: Summarised, intercept: bool, execution: Execution) -> int:
    """If the columns could fit any distinct rows, how many of the rows are repeats."""
    statistics = data.statistics
    if intercept + np.count_nonzero(statistics.sds[:-1]) < statistics.n_rows:
        return 0
    return _noise_free_spare(data, regress(data, intercept, execution), intercept)


def check_noise(
    data: Summarised, solution: _core.Solution, intercept: bool, sigma: Distribution | float
) -> None:
    """With spare rows and no residual, the likelihood grows without bound as sigma shrinks."""
    spare = _noise_free_spare(data, solution, intercept)
    if not spare or not isinstance(sigma, Distribution) or isinstance(sigma, InverseGamma):
        return
    if sigma.support[0] > 0 or (isinstance(sigma, Gamma) and sigma.shape > spare):
        return
    cause = "The data are noise-free: the columns fit y exactly, but for rounding"
    remedy = "Use fit() for the exact line"
    if repeats := _repeats(data, intercept + len(solution.kept)):
        cause = f"The columns can fit every distinct row, and {repeats} with the very same y"
        remedy = "Leave the repeats out"
    raise InputError(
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
    firsts = np.unique(rows.x[counted], axis=0, return_index=True)[1]
    repeats = np.delete(counted, firsts).tolist()
    return f"the rows {repeats!r:.200} repeat earlier ones" if len(firsts) <= rank else None
