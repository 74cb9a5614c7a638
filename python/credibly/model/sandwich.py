"""Leverage and robust covariances, from rows whitened by a root of the inverse information."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from credibly import _core
from credibly.data.rows import Rows, RowSet
from credibly.data.statistics import SufficientStatistics, Summarised, regress
from credibly.errors import InputError, counted
from credibly.execution import Execution
from credibly.model.design import Coordinates
from credibly.numeric import Array, filled, norm
from credibly.options import choice
from credibly.tables.text import label_text

# The power of 1 - leverage that divides each squared score.
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# Closer to one than this, leverage is one but for rounding.
FULL_LEVERAGE = 1 - 1e-10
# Below these shares, the scores' variance and a parameter's part in a direction may be rounding.
SINGULAR, NEGLIGIBLE = 1e-6, 1e-5


def read_kind(cov: object, clustered: bool) -> str | None:
    """The kind of robust covariance that the arguments ask for, if any."""
    if cov is None:
        return "HC1" if clustered else None
    if clustered:
        return choice("Beside cluster, cov", cov, ("HC0", "HC1"))
    return choice("cov", cov, LEVERAGE_POWERS)


@dataclass(frozen=True, eq=False)
class Whitening:
    """Maps rows to coordinates in which the information matrix is the identity."""

    coordinates: Coordinates
    root: Array
    """A row for each of the coordinates' parameters."""
    execution: Execution

    @classmethod
    def of(
        cls, sums: _core.Statistics, root: Array, intercept: bool, execution: Execution
    ) -> "Whitening":
        """For least squares, whose solution has this `root`."""
        if not intercept:
            return cls(Coordinates(False, np.zeros(len(root))), root, execution)
        means, remainders = sums.means[:-1].T
        top = np.concatenate([[sums.weight**-0.5], -remainders @ root])
        return cls(
            Coordinates(True, means), np.vstack([top, np.pad(root, ((0, 0), (1, 0)))]), execution
        )

    def products(self, rows: Rows, multiples: Array) -> Array:
        """The sum of the outer products of the whitened rows, each times its multiple."""
        none, origin = np.empty((len(rows), 0)), self.coordinates.origin
        return _core.sum_scores(rows.x, origin, multiples, none, self.root, None, self.execution)

    def leverage(self, rows: Rows, information: Array | None) -> Array:
        """The diagonal of the hat matrix, for rows of the given weight in the information."""
        norms = np.where(rows.mask, self.coordinates.norms(rows.x, self.root, self.execution), 0)
        leverage = (
            norms * (1.0 if information is None else np.sqrt(information, dtype=float))
        ) ** 2
        return np.where(leverage > FULL_LEVERAGE, 1.0, leverage)


@dataclass(frozen=True, eq=False)
class Sandwich:
    whitened_root: Array
    """A square root of the covariance of the whitened parameters."""
    kind: str
    clusters: int | None
    unknown: tuple[int, ...] = ()
    """The parameters that rest on one row or cluster, whose noise no residual shows."""

    @property
    def description(self) -> str:
        unit, robust = "row", "to heteroscedasticity"
        if self.clusters is not None:
            unit, robust = "cluster", f"within {self.clusters:,} clusters"
        text = f"Standard errors are robust {robust} ({self.kind})."
        return (
            f"{text} None exists for a parameter that rests on one {unit}."
            if self.unknown
            else text
        )


class Derivatives(NamedTuple):
    scores: Array
    """Of each row's term, by its linear predictor."""
    information: Array | None
    auxiliary: tuple[Array, Array] | None = None
    """The rows' scores for other parameters, and those parameters' rows of the root."""


@dataclass(frozen=True, eq=False)
class _Meat:
    """The whitened scores of some rows, in multiples of `unit`."""

    unit: float
    sums: Array
    """Their products with themselves or, if they are in clusters, each one's total."""
    groups: Sequence[Any] | None

    def __add__(self, other: "_Meat") -> "_Meat":
        unit = max(self.unit, other.unit)
        shares = [one.unit / unit if unit else 0.0 for one in (self, other)]
        if self.groups is None or other.groups is None:
            return _Meat(unit, self.sums * shares[0] ** 2 + other.sums * shares[1] ** 2, None)
        places: dict[str, int] = {}
        rows = [
            places.setdefault(_label_key(k), len(places)) for k in (*self.groups, *other.groups)
        ]
        totals = np.zeros((len(places), self.sums.shape[1]))
        np.add.at(totals, rows, np.vstack([self.sums * shares[0], other.sums * shares[1]]))
        return _Meat(unit, totals, list(places))


def sandwich(
    whitening: Whitening,
    rows: RowSet,
    statistics: SufficientStatistics,
    derivatives: Callable[[Rows], Derivatives],
    kind: str,
    classical: float,
) -> Sandwich:
    """The covariance from the rows' scores. `classical` is a whitened parameter's usual error.

    The corrections are MacKinnon and White's (1985). Clusters add the factor G / (G - 1).
    """
    rank, count = whitening.root.shape[1], statistics.n_rows
    if count <= rank:
        raise InputError(f"Robust errors need more rows than the {counted(rank, 'parameter')}.")
    meat = rows.reduce(partial(_meat, whitening, derivatives, kind))
    products, clusters = meat.sums, None if meat.groups is None else len(meat.groups)
    correction = (count - (clusters is not None)) / (count - rank) if kind == "HC1" else 1.0
    if clusters is not None:
        if clusters < 2:
            raise InputError("Clustered errors need at least two clusters, and there is one.")
        products, correction = products.T @ products, correction * clusters / (clusters - 1)
    values, vectors = np.linalg.eigh(products)
    half = vectors * np.sqrt(np.maximum(values, 0) * correction) * meat.unit
    # In the scores' unit, the usual eigenvalue is one over the number of rows.
    if values[0] * count > SINGULAR:
        return Sandwich(half, kind, clusters)
    unknown, directions = _resting_on_one(whitening, rows, statistics)
    # Predictions for that very row or cluster fall back on the model's own error.
    return Sandwich(np.hstack([half, classical * directions]), kind, clusters, unknown)


def _resting_on_one(
    whitening: Whitening, rows: RowSet, statistics: SufficientStatistics
) -> tuple[tuple[int, ...], Array]:
    """The parameters, and the whitened directions, that move the fit of just one row or cluster.

    The fit makes that one's score zero along them, so the sandwich would see no variance there.
    """
    own, execution = whitening.coordinates, whitening.execution
    root = regress(Summarised(statistics, None, ()), own.intercept, execution).root
    design = Whitening.of(statistics.sums, root, own.intercept, execution)
    _, sizes, vectors = np.linalg.svd(rows.reduce(partial(_turned_products, design)), False)
    moves = design.root @ vectors[sizes > FULL_LEVERAGE].T
    named, every = map(design.coordinates.to_user, (moves, design.root))
    unknown = np.flatnonzero(norm(named) > NEGLIGIBLE * norm(every))
    if own.intercept:
        moves[0] += (own.origin - design.coordinates.origin) @ moves[1:]
    units = np.where(whitening.root.any(axis=1), norm(whitening.root), 1.0)[:, None]
    whitened = np.linalg.lstsq(whitening.root / units, moves / units)[0]
    return tuple(unknown.tolist()), np.asarray(np.linalg.qr(whitened)[0], dtype=np.float64)


def _turned_products(design: Whitening, rows: Rows) -> Array:
    """A matrix that keeps the length of just the directions that lie within one row or cluster.

    For rows it is the products of those of leverage one. For clusters it is all the products, each
    cluster's turned by an angle of its own, so that a sum over several comes out shorter.
    """
    weights = filled(rows.weights, 1.0, len(rows))
    if rows.cluster is None or rows.groups is None:
        alone = design.leverage(rows, rows.single_weights) == 1
        return design.products(rows, np.where(alone, np.sqrt(weights), 0.0))
    hashes = [
        blake2b(_label_key(one).encode(errors="replace")).digest() for one in rows.groups.labels
    ]
    angles = 2 * np.pi / 2**32 * np.array([int.from_bytes(one[:4]) for one in hashes] or [0])
    angles = angles[np.nan_to_num(rows.cluster).astype(np.intp)]
    # The core's weights are squares, so each is raised by one that is then taken away.
    plain, *turned = (
        design.products(rows, np.sqrt(weights * (1 + turn)))
        for turn in (0, np.cos(angles), np.sin(angles))
    )
    return np.vstack([one - plain for one in turned])


def _label_key(label: Any) -> str:
    """The same for a cluster in every partition."""
    return label_text(int(label) if isinstance(label, bool) else label)


def _meat(
    whitening: Whitening, derivatives: Callable[[Rows], Derivatives], kind: str, rows: Rows
) -> _Meat:
    (scores, information, auxiliary), counted_rows = derivatives(rows), rows.mask
    others, other_root = auxiliary or (np.empty((len(rows), 0)), whitening.root[:0])
    factors = counted_rows.astype(np.float64)
    if rows.frequencies is not None and rows.cluster is None and information is not None:
        # Each of the equal rows that one stands for has a share of its score and its information.
        copies = np.maximum(rows.frequencies, 1)
        scores, others = scores / copies, others / copies[:, None]
        information, factors = information / copies, factors * np.sqrt(copies)
    if LEVERAGE_POWERS[kind]:
        spare = 1 - whitening.leverage(rows, information)
        # A row of leverage one has no residual, but for rounding.
        factors /= np.where(spare > 0, spare, np.inf) ** (LEVERAGE_POWERS[kind] / 2)
    # Whitened rows scale as one over the root of the information, which may be of any size.
    typical = 1.0 if information is None else float(information.max(initial=0)) ** 0.5 or 1.0
    scores = np.where(counted_rows, scores, 0.0)
    unit = float(norm(scores)) / typical or float(auxiliary is not None and counted_rows.any())
    clusters = None
    if rows.cluster is not None and rows.groups is not None:
        codes = np.where(counted_rows, rows.cluster, 0).astype(np.uintp)
        clusters = codes, len(rows.groups.labels) or 1
    sums = _core.sum_scores(
        rows.x,
        whitening.coordinates.origin,
        scores / (unit or 1.0) * factors,
        np.multiply(others / (unit or 1.0), factors[:, None], order="C"),
        np.vstack([whitening.root, other_root]),
        clusters,
        whitening.execution,
    )
    if rows.groups is None or clusters is None:
        return _Meat(unit, sums, None)
    present = np.flatnonzero(np.bincount(codes[counted_rows].astype(np.intp)))
    return _Meat(unit, sums[present], [rows.groups.labels[code] for code in present.tolist()])
