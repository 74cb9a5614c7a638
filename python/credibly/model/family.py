"""The families, as the core declares them. All their mathematics is there."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.response import Support
from credibly.data.rows import Rows
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import choice


@dataclass(frozen=True)
class Auxiliary:
    """A positive parameter beside the linear predictor."""

    name: str
    is_scale: bool
    """Whether it is in the response's units."""
    is_freedom: bool
    """Whether all its large values fit about equally well, as degrees of freedom do."""
    range: tuple[float, float]
    default_prior: tuple[str, list[float]]
    limit: tuple[float, str] | None
    """A value at which the family is a simpler one, and what a summary says of that."""


@dataclass(frozen=True, eq=False)
class Family:
    """A family with one of its links."""

    name: str
    link: str
    title: str
    quasi_title: str | None
    """What a fit is called, if one may have a response that is not counts."""
    support: Support
    mean_range: tuple[float, float]
    linear_scale: str
    """What the linear predictor is called."""
    has_precisions: bool
    """Whether weights narrow the noise. Otherwise they multiply the log-likelihood."""
    has_statistics: bool
    """Whether sufficient statistics can stand in for the rows."""
    auxiliaries: tuple[Auxiliary, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return family_named, (self.name, self.link)

    @cached_property
    def auxiliary_names(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.auxiliaries)

    @property
    def is_additive(self) -> bool:
        """Whether the response is the linear predictor plus noise."""
        return self.mean_range[0] == -np.inf

    @property
    def is_multiplicative(self) -> bool:
        """Whether each term multiplies the mean, so that an offset is the log of an exposure."""
        return self.mean_range == (0, np.inf)

    def mean(self, linear: Array, auxiliaries: Iterable[float]) -> Array:
        """For one trial. It is infinite where float64 cannot hold it."""
        if self.is_additive:
            return linear
        found = self._applied("inverse", linear)
        return found if (ratio := self.mean_ratio(auxiliaries)) == 1 else ratio * found

    def mean_ratio(self, auxiliaries: Iterable[float]) -> float:
        """The mean over the inverse link, which is one unless that is a median or the like."""
        return _core.mean_ratio(self, [*auxiliaries]) if self.has_mean_ratio else 1.0

    @cached_property
    def has_mean_ratio(self) -> bool:
        """Whether the mean depends on the auxiliaries."""
        return _core.mean_ratio(self, [one.range[0] + 0.4 for one in self.auxiliaries]) != 1

    def linear(self, mean: Array) -> Array:
        return self._applied("link", mean)

    def log_derivative(self, linear: Array) -> Array:
        """Of the mean by the linear predictor."""
        return self._applied("log derivative", linear)

    def _applied(self, function: str, values: Array) -> Array:
        found = np.array(values, dtype=np.float64, order="C")
        _core.apply_link(self, function, found.reshape(-1))
        return found

    def need_statistics(self, squares: bool = True) -> None:
        if not (self.has_statistics and squares):
            raise InputError("SufficientStatistics suffice only for Gaussian models with squares.")

    def need_precisions(self, weights: object) -> None:
        if weights is not None and not self.has_precisions:
            raise InputError(f"Weights do not change the noise of a {self.name} observation.")

    def need_log_link(self, exposure: object) -> None:
        if exposure is not None and not self.is_multiplicative:
            raise InputError(
                f"An exposure multiplies the mean, so it needs a log link, not the {self.link} one."
            )

    def repeating(self, rows: Rows) -> Rows:
        """With weights that are all whole numbers as the frequencies that they amount to."""
        if self.has_precisions or rows.weights is None or not rows.has_whole_weights:
            return rows
        return replace(rows, frequencies=np.rint(rows.weights, dtype=np.float64))


def _registry() -> dict[str, dict[str, Family]]:
    families: dict[str, dict[str, Family]] = {}
    for fields in _core.families():
        fields["support"] = Support(fields["support"], fields["quasi_title"] is not None)
        fields["auxiliaries"] = tuple(Auxiliary(**one) for one in fields["auxiliaries"])
        families.setdefault(fields["name"], {})[fields["link"]] = Family(**fields)
    return families


# By name and then by link, the default first.
FAMILIES = _registry()


def family_named(name: object, link: object = None) -> Family:
    links = FAMILIES[choice("family", name, FAMILIES)]
    if link is None:
        return next(iter(links.values()))
    return links[choice(f"The link of the {name} family", link, links)]
