"""Leverage and robust covariances, from rows whitened by a root of the inverse information."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from credibly import _core
from credibly.data.rows import RowSet
from credibly.errors import InputError, counted
from credibly.execution import Execution
from credibly.model.design import Coordinates
from credibly.numeric import Array, norm
from credibly.options import choice

# Of a standard error. It is about a tenth of the variance.
MAX_CLASSICAL = 0.3

Estimate: TypeAlias = Array | tuple[bytes, Array]
"""Least-squares coefficients, or else the core's point and the auxiliaries' rows of the root."""


def read_kind(cov: object, clustered: bool) -> str | None:
    """The kind of robust covariance that the arguments ask for, if any."""
    if cov is None:
        return "HC1" if clustered else None
    if clustered:
        return choice("Beside cluster, cov", cov, ("HC0", "HC1"))
    return choice("cov", cov, ("HC0", "HC1", "HC2", "HC3"))


class Whitening(NamedTuple):
    """Maps rows to coordinates in which the information matrix is the identity."""

    coordinates: Coordinates
    root: Array
    """A row for each of the coordinates' parameters."""
    execution: Execution


@dataclass(frozen=True, eq=False)
class Sandwich:
    whitened_root: Array
    """A square root of the covariance of the whitened parameters. Any columns beyond a square
    hold the classical errors of what rests on one row or cluster."""
    kind: str
    clusters: int | None
    unknown: tuple[int, ...] = ()
    """The parameters that rest on one row or cluster, whose noise no residual shows."""

    def marked(self, root: Array) -> Array:
        """With NaN for the quantities whose errors, the rows of `root`, are far from robust."""
        is_unknown = norm(root[:, len(self.whitened_root) :]) > MAX_CLASSICAL * norm(root)
        return np.where(is_unknown[:, None], np.nan, root)

    @property
    def description(self) -> str:
        unit, robust = "row", "to heteroscedasticity"
        if self.clusters is not None:
            unit, robust = "cluster", f"within {self.clusters:,} clusters"
        if self.kind.startswith("Newey"):
            robust = "to autocorrelation"
        elif self.kind.endswith("two-way"):
            robust = f"within two sets of clusters, of which the smaller has {self.clusters:,}"
        text = f"Standard errors are robust {robust} ({self.kind})."
        if self.unknown:
            text += f" None exists for a parameter that rests on one {unit}."
        return text


def sandwich(
    whitening: Whitening,
    sums: _core.Statistics,
    at: Estimate,
    sd: float,
    rows: RowSet,
    kind: str,
    lags: int,
) -> Sandwich:
    """The covariance from the rows' scores. `sd` is a whitened parameter's classical error."""
    if sums.count <= (rank := whitening.root.shape[1]):
        raise InputError(f"Robust errors need more rows than the {counted(rank, 'parameter')}.")
    try:
        root, clusters, unknown = _core.sandwich(whitening, rows, sums, at, (kind, lags), sd)
    except _core.Refused:
        raise InputError("Clustered errors need at least two clusters, and there is one.") from None
    return Sandwich(root, kind, clusters, tuple(unknown))
