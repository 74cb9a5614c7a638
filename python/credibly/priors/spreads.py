"""How much each column varies, which sets the scale of its coefficient's default prior."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics, Summarised, regress, summarise
from credibly.execution import Execution
from credibly.formula.basis import RadialBasis, StatefulTransform
from credibly.numeric import Array, chunks, filled, norm

# The spread of a basis function that the rows hardly reach, as a share of its term's largest.
MIN_BASIS_SPREAD = 0.25
SAMPLED_ROWS = 255
# In a column's usual distances from its median: the root mean square that shows some far-out
# values, and the distance of those.
FAR_OUT_SPREAD, FAR_OUT = 2.0, 8.0


class Spreads(NamedTuple):
    means: Array
    values: Array
    """Zero for a column that is constant."""
    inflation: Array | float
    """By how much the other columns have shrunk them."""

    @classmethod
    def of(cls, data: Summarised, intercept: bool, execution: Execution) -> "Spreads":
        """Each column's spread given the others: about its mean or, with no intercept, zero."""
        statistics = data.statistics
        own = own_spreads(statistics, intercept)[:-1]
        inflation = _inflation(data, own, intercept, execution)
        floors = MIN_BASIS_SPREAD * _largest_in_basis(statistics.schema, own)
        unreached = own <= MIN_BASIS_SPREAD * _largest_in_basis(statistics.schema, own, RadialBasis)
        return cls(statistics.means[:-1], np.where(unreached, floors, own / inflation), inflation)

    @classmethod
    def resistant(
        cls, data: Summarised, intercept: bool, of_levels: bool, execution: Execution
    ) -> "Spreads":
        """The same without the far-out rows, which need not bear on a slope outside least squares.

        `of_levels` gives a column that is nearly always at one value, such as the indicator of a
        rare level, about the spread of its steps from there.
        """
        statistics, rows = data.statistics, data.rows
        assert rows is not None
        found = cls.of(data, intercept, execution)
        medians, usual, shares = rows.sampled(SAMPLED_ROWS).reduce(_sample_distances)
        steps, shares = _steps(statistics, rows, medians, shares)
        far = (steps > FAR_OUT_SPREAD * usual) & ~_largest_in_basis(rows.schema, steps).astype(bool)
        if far.any():
            # A power of two hardly depends on which rows were sampled.
            limits = FAR_OUT * 2 ** np.ceil(np.log2(usual[far]))
            rows = rows.mapped(partial(_without_far_out, np.flatnonzero(far), medians[far], limits))
            near = summarise(rows, intercept, execution)
            if near.rows is not None and 2 * near.statistics.n_rows > statistics.n_rows:
                means, values, inflation = cls.of(near, intercept, execution)
                found = cls(means, np.where(values > 0, values, found.values), inflation)
                if of_levels:
                    statistics = near.statistics
                    steps, shares = _steps(statistics, near.rows, medians, shares)
        if not of_levels:
            return found
        own = own_spreads(statistics, intercept)[:-1]
        raised = np.maximum(steps * (1 - 2 * shares) / np.where(own > 0, own, np.inf), 1)
        return found._replace(values=found.values * raised)


def own_spreads(statistics: SufficientStatistics, intercept: bool) -> Array:
    """Of each column and then the response: the standard deviation or, with no intercept, the root
    mean square."""
    sds = np.where(statistics.is_constant, 0.0, statistics.sds)
    return sds if intercept else np.hypot(sds, statistics.means)


def _inflation(
    data: Summarised, own: Array, intercept: bool, execution: Execution
) -> Array | float:
    """The root of each column's variance inflation factor, less what chance alone would give."""
    statistics, varying = data.statistics, int(np.count_nonzero(own))
    count = statistics.n_rows
    if varying + intercept > count:
        # Every column then depends on the others. They share the scale that one would have.
        return float(max(varying, 1) ** -0.5)
    solution = regress(data, intercept, execution)
    sums, units = statistics.sums, np.where(own > 0, own, 1.0)
    norms = np.hypot(sums.norms, (not intercept) * statistics.means * sums.weight**0.5)[:-1]
    root = solution.root * norms[:, None]
    if len(solution.dependencies):
        # The pseudo-inverse treats dependent columns alike, whichever of them came last.
        null = np.linalg.qr((solution.dependencies * units).T)[0]
        root -= null @ (null.T @ root)
    by_chance = max(count - intercept, 1) / max(count - intercept - len(solution.kept) + 1, 1)
    return np.asarray(np.maximum(norm(root) / by_chance**0.5, 1))


def _largest_in_basis(schema: Schema, values: Array, kind: type = StatefulTransform) -> Array:
    """For each column of a basis, the largest value in its term. For other columns, zero."""
    largest, first = np.zeros(len(values)), 0
    for term in () if schema.expansion is None else schema.expansion.terms:
        columns = slice(first, first := first + term.size)
        if term.from_basis and any(isinstance(one.coding, kind) for one in term.factors):
            largest[columns] = values[columns].max(initial=0)
    return largest


def _sample_distances(rows: Rows) -> tuple[Array, Array, Array]:
    """Each column's median, the usual distance of the other values from it, and their share.

    Nine in ten keep within the usual distance, unless so many are far out that they would set it.
    """
    x = np.sort(np.asarray(rows.x, dtype=np.float64).T, axis=1)
    medians = x[:, len(rows) // 2]
    distances = np.sort(np.abs(x - medians[:, None]), axis=1)
    others = np.count_nonzero(distances, axis=1)
    ranks = len(rows) - 1 - np.ceil(np.outer([0.1, 0.48], others)).astype(np.intp)
    most, half = distances[np.arange(len(x)), np.maximum(ranks, 0)]
    usual = np.where(half > 0, np.minimum(most, FAR_OUT * half), most)
    return medians, np.where(usual > 0, usual, np.inf), others / len(rows)


def _steps(
    statistics: SufficientStatistics, rows: RowSet, medians: Array, shares: Array
) -> tuple[Array, Array]:
    """The root mean square distance of the values that differ from the median, and their share.
    A sample gives that share well enough unless it is small."""
    sums, shares = statistics.sums, shares.copy()
    if (rare := np.flatnonzero(shares < 0.45)).size:
        shares[rare] = rows.reduce(partial(_weight_off_median, rare, medians[rare])) / sums.weight
    about_median = np.hypot(sums.norms[:-1] / sums.weight**0.5, statistics.means[:-1] - medians)
    return about_median / np.sqrt(np.where(shares > 0, shares, np.inf)), shares


def _weight_off_median(columns: NDArray[np.intp], medians: Array, rows: Rows) -> Array:
    weights, totals = filled(rows.weights, 1.0, len(rows)), np.zeros(len(columns))
    for part in chunks(*rows.x.shape):
        totals += np.einsum("i,ij", weights[part], rows.x[part][:, columns] != medians)
    return totals


def _without_far_out(columns: NDArray[np.intp], medians: Array, limits: Array, rows: Rows) -> Rows:
    far = np.zeros(len(rows), dtype=bool)
    for column, median, limit in zip(columns.tolist(), medians, limits, strict=True):
        far |= np.abs(rows.x[:, column] - median) > limit
    return rows.leaving_out(far)
