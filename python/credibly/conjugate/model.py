"""Puts statistics and a prior together, and picks the exact posterior that fits them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.conjugate.exact import Conjugate, Exact
from credibly.conjugate.integrated import Mixed
from credibly.conjugate.spectrum import Likelihood, Spectrum
from credibly.data.rows import Rows
from credibly.data.statistics import SufficientStatistics, Summarised, check_row_count, regress
from credibly.distributions.base import Distribution
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.positive import Gamma, InverseGamma, RootInverseGamma
from credibly.distributions.real import Flat, Normal, Student
from credibly.errors import InputError
from credibly.execution import Execution, abandonable
from credibly.model.design import Aliasing, Coordinates
from credibly.model.prior import Prior
from credibly.numeric import Array

QUICK_PARAMETERS = 200


class Solved(NamedTuple):
    exact: Exact
    coordinates: Coordinates
    aliasing: Aliasing | None
    improper: tuple[str, ...]
    """The parameters in the model that have a flat prior."""


def solve(
    data: Summarised, prior: Prior | NormalInverseGamma, intercept: bool, execution: Execution
) -> Solved:
    """The posterior under a prior that leaves nothing unset."""
    statistics = data.statistics
    width = len(statistics.names)
    if isinstance(prior, Prior):
        return _solve_independent(data, prior, intercept, execution)
    coordinates = Coordinates(intercept, np.zeros(width))
    mean, factor = prior.mean_and_factor(coordinates.size)
    root = np.asarray(np.linalg.inv(factor.T), dtype=np.float64)
    columns = list(range(width))
    solution = regress(data, intercept, execution, columns)
    likelihood = _likelihood(statistics, solution, columns, coordinates, mean)
    spectrum = _diagonalise(likelihood, np.zeros(len(mean), dtype=bool), root)
    exact = Conjugate(spectrum, RootInverseGamma(prior.shape, prior.scale))
    return Solved(exact, coordinates, None, ())


def _diagonalise(likelihood: Likelihood, flat: NDArray[np.bool_], prior_root: Array) -> Spectrum:
    work = partial(Spectrum.of, likelihood, flat, prior_root)
    return abandonable(work) if len(flat) > QUICK_PARAMETERS else work()


def _solve_independent(
    data: Summarised, prior: Prior, intercept: bool, execution: Execution
) -> Solved:
    statistics = data.statistics
    coef = [one or Flat() for one in prior.for_columns(statistics.names, intercept)]
    priors, names = coef, statistics.names
    if intercept:
        priors, names = [prior.intercept or Flat(), *coef], ("intercept", *names)
    aliasing = flat_aliasing(data, prior, intercept, execution)
    if aliasing is not None:
        aliasing.announce(statistics.names)
    columns = [j for j in range(len(coef)) if aliasing is None or j not in aliasing.columns]
    columns.sort(key=lambda column: not isinstance(coef[column], Flat))
    present = np.isin(np.arange(len(priors)) - intercept, [-1, *columns])
    flat = present & [isinstance(one, Flat) for one in priors]
    centre = np.array([getattr(one, "loc", 0.0) for one in priors])
    origin = prior.origin(statistics.names)
    if intercept and flat[0]:
        origin, centre[0] = statistics.means[:-1], statistics.means[-1]
    coordinates = Coordinates(intercept, origin)

    solution = regress(data, intercept, execution, columns)
    likelihood = _likelihood(statistics, solution, columns, coordinates, centre)
    sigma = prior.sigma or Flat()
    check_noise(data, solution, intercept, sigma)
    scales = np.array([getattr(one, "scale", 0.0) for one in priors])
    spectrum = _diagonalise(likelihood, flat, np.diag(scales)[:, scales > 0])
    student = prior.intercept if isinstance(prior.intercept, Student) else None
    improper = [name for name, is_flat in zip(names, flat, strict=True) if is_flat]
    if isinstance(sigma, Flat):
        improper.append("sigma")
    exact = Mixed(spectrum, sigma, execution, student)
    return Solved(exact, coordinates, aliasing, tuple(improper))


def has_exact(prior: Prior | NormalInverseGamma, names: tuple[str, ...], intercept: bool) -> bool:
    """Whether `solve` takes this prior."""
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
    """The columns with a flat prior that the data cannot tell apart."""
    statistics = data.statistics
    flat = _flat_columns(prior, statistics.names, intercept)
    if not flat:
        return None
    proper_intercept = intercept and not isinstance(prior.intercept, Flat)
    origin = prior.origin(statistics.names) if proper_intercept else None
    solution = regress(data, intercept, execution, flat)
    return Aliasing.of(statistics, solution, flat, intercept, origin)


def _likelihood(
    statistics: SufficientStatistics,
    solution: _core.Solution,
    columns: list[int],
    coordinates: Coordinates,
    centre: Array,
) -> Likelihood:
    """The least-squares form of the rows. With an intercept, its first row is their mean."""
    sums, first = statistics.sums, int(coordinates.intercept)
    factor = np.zeros((first + len(solution.factor), coordinates.size))
    factor[first:, first + np.array(columns, dtype=np.intp)] = solution.factor
    target = solution.effects - factor[first:] @ centre
    if coordinates.intercept:
        high, low = sums.means.T
        gaps = (high - [*coordinates.origin, centre[0]]) + low
        root_weight = np.sqrt(sums.weight)
        factor[0] = root_weight * np.concatenate([[1.0], gaps[:-1]])
        target = np.concatenate([[root_weight * (gaps[-1] - gaps[:-1] @ centre[1:])], target])
    return Likelihood(factor, target, centre, solution.residual_norm, sums.count, sums.log_weight)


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
