"""Priors on the sds and correlations of group effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from credibly.distributions.base import Parametric
from credibly.errors import InputError, abridged
from credibly.formula.groupings import Grouping
from credibly.numeric import Array
from credibly.options import positive_number


@dataclass(frozen=True, repr=False)
class LKJ:
    """A prior on a correlation matrix, whose density is its determinant to the power `eta - 1`.

    Parameters
    ----------
    eta : float
        At one, all such matrices are equally likely. Larger values favour weak correlations.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Prior(group_sd=cr.Exponential(1), group_corr=cr.LKJ(2))
    Prior(group_sd=Exponential(1), group_corr=LKJ(2))
    """

    eta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "eta", positive_number("eta", self.eta))

    def __repr__(self) -> str:
        return f"LKJ({self.eta:.6g})"


class Variable(NamedTuple):
    """An sd or a correlation, as a posterior names it."""

    name: str
    prior: Parametric | LKJ | float
    bounds: tuple[float, float]
    is_centred: bool
    """Whether the prior describes other columns than the user's own."""
    entry: tuple[int, int]
    """Its place in the covariance matrix."""


class GroupPrior(NamedTuple):
    """As the core takes it. A level's effects are `basis` times those that the priors describe."""

    basis: Array
    sds: list[Any]
    eta: float

    @classmethod
    def of(cls, prior: Any, grouping: Grouping) -> "GroupPrior":
        """One group's part of a `Prior`. An sd that is unset is None."""
        name, size = grouping.name, len(grouping.names)
        given = _part(prior.group_sd, name)
        if isinstance(given, Mapping):
            check_names(f"The prior's group_sd of {name!r}", given, grouping.names, "effect")
        sds = [_part(given, effect) for effect in grouping.names]
        basis = np.eye(size)
        if (matrix := _part(prior.group_basis, name)) is not None:
            _check_basis(basis := np.array(matrix), sds, grouping)
        return cls(basis, sds, (_part(prior.group_corr, name) or LKJ()).eta)

    def variables(self, grouping: Grouping) -> Iterator[Variable]:
        """The sds, known or not, and then the correlations, in the core's order."""
        names, group = grouping.names, grouping.name
        is_mixed = [sum(map(bool, row)) > 1 for row in self.basis.tolist()]
        for j, prior in enumerate(self.sds):
            low, high = (0.0, np.inf) if is_mixed[j] else getattr(prior, "support", (0.0, np.inf))
            bounds = max(float(low), 0.0), float(high)
            yield Variable(f"sd({names[j]} | {group})", prior, bounds, is_mixed[j], (j, j))
        for block in grouping.blocks:
            for i, j in ((i, j) for i in block for j in block if j < i):
                name, is_centred = f"corr({names[j]}, {names[i]} | {group})", is_mixed[j]
                yield Variable(name, LKJ(self.eta), (-1.0, 1.0), is_centred or is_mixed[i], (i, j))


def are_correlated(grouping: Grouping) -> Any:
    """For each pair of its effects, whether they share a term."""
    places = np.repeat(np.arange(len(grouping.blocks)), list(map(len, grouping.blocks)))
    return places[:, None] == places


def _part(given: Any, name: str) -> Any:
    return given.get(name) if isinstance(given, Mapping) else given


def check_names(subject: str, given: Mapping[str, Any], names: Any, noun: str) -> None:
    if unknown := set(given) - set(names):
        raise InputError(
            f"{subject} names {min(unknown)!r}, which is no {noun}. They are {abridged(names)}."
        )


def _check_basis(basis: Array, sds: list[Any], grouping: Grouping) -> None:
    place, size = f"The prior's group_basis of {grouping.name!r}", len(sds)
    free = np.triu(are_correlated(grouping), 1)
    if basis.shape != (size, size) or np.any((basis != np.eye(size)) & ~free):
        raise InputError(
            f"{place} must be {size} by {size}, with ones on its diagonal, and zeros below it and "
            "between effects that are not correlated. Leave it out to describe your own columns."
        )
    if not all(isinstance(one, Parametric) for one in sds):
        raise InputError(f"{place} needs a distribution in group_sd for each of its effects.")


def checked_correlation(given: Any, label: str) -> LKJ:
    if not isinstance(given, LKJ):
        raise InputError(
            f"{label} must be an LKJ, such as LKJ(2), not {given!r:.80}. For effects with no "
            "correlation, write || in the formula."
        )
    return given
