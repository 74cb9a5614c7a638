"""Errors that allow for two groupings of the rows, or for rows that follow each other in time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from credibly.data.rows import Rows, RowSet
from credibly.errors import InputError
from credibly.model.sandwich import Sandwich
from credibly.numeric import Array
from credibly.options import whole_number
from credibly.tables.kinds import Labels

MAX_LAGS = 1000


@dataclass(frozen=True)
class NeweyWest:
    """For `fit(cov=...)`: errors that allow for autocorrelation, in rows that are in time order.

    Parameters
    ----------
    lags : int, optional
        How many rows apart errors may be correlated. By default, `4 (n / 100) ** (2 / 9)`, rounded
        down.

    Examples
    --------
    >>> import credibly as cr
    >>> sales = [3, 5, 8, 7, 6, 8, 12, 13, 12, 12]
    >>> cr.fit(range(10), sales, cov=cr.NeweyWest(2)).stderr.round(2)
    array([0.59, 0.12])
    """

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number("lags", self.lags, least=0, most=MAX_LAGS)


Dependence = NeweyWest | Literal["two-way"] | None


def with_dependence(
    dependence: Dependence, rows: RowSet, kind: str, robust: Callable[[Any, str, int], Sandwich]
) -> Sandwich:
    """`robust` gives a kind of sandwich for the same rows, by their own clusters or some lags."""
    if not isinstance(dependence, NeweyWest):
        return combined([robust(one, kind, 0) for one in clusterings(dependence, rows)])
    rows, lags = cast(Rows, rows), dependence.lags
    lags = int(4 * (rows.total / 100) ** (2 / 9)) if lags is None else lags
    if rows.frequencies is not None:
        raise InputError("NeweyWest needs a row for each time, so it takes no frequencies.")
    if not 2 * lags < rows.total:
        raise InputError(
            f"NeweyWest({lags}) needs over {2 * lags} rows, and there are {rows.total}."
        )
    return replace(robust(rows, "HC1", lags), kind=f"Newey-West, {lags} lags")


def clusterings(dependence: Dependence, rows: RowSet) -> list[Any]:
    """The rows by each of two sets of clusters, and by their own, which are the pairs of those."""
    ways = (0, 1) if dependence == "two-way" else ()
    return [*(rows.mapped(partial(_one_way, which)) for which in ways), rows]


def combined(sandwiches: list[Sandwich]) -> Sandwich:
    """From one for each of the `clusterings`, as in Cameron, Gelbach and Miller (2011)."""
    if len(sandwiches) == 1:
        return sandwiches[0]
    first, second, both = sandwiches
    root = _summed([(1, first), (1, second), (-1, both)])
    fewest = min(first.clusters or 0, second.clusters or 0)
    unknown = sorted({*first.unknown, *second.unknown})
    return Sandwich(root, f"{both.kind}, two-way", fewest, tuple(unknown))


def _one_way(which: int, rows: Rows) -> Rows:
    assert rows.groups is not None
    places: dict[Any, int] = {}
    codes = [places.setdefault(pair[which], len(places)) for pair in rows.groups.labels]
    cluster = np.array([*codes, -1], np.int32)[cast(Any, rows.cluster)]
    return replace(rows, cluster=cluster, groups=Labels(list(places)))


def _summed(parts: list[tuple[float, Sandwich]]) -> Array:
    """A root of the weighted sum. Any classical errors keep columns of their own."""
    rank = len(parts[0][1].whitened_root)
    root = _root_of_sum([(weight, own.whitened_root[:, :rank]) for weight, own in parts])
    classical = [(weight, own.whitened_root[:, rank:]) for weight, own in parts]
    if any(own.size for _, own in classical):
        return np.hstack([root, _root_of_sum(classical)])
    return root


def _root_of_sum(parts: list[tuple[float, Array]]) -> Array:
    """A difference may have negative variances, which become zero."""
    unit = max(np.abs(root).max(initial=0) for _, root in parts) or 1.0
    roots = [(weight, root / unit) for weight, root in parts]
    values, vectors = np.linalg.eigh(sum(weight * root @ root.T for weight, root in roots))
    return np.asarray(unit * vectors * np.sqrt(np.maximum(values, 0)))
