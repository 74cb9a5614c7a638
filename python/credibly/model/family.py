"""The families, as the core declares them. All their mathematics is there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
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
    field: str
    """That of its prior. The gaps between thresholds share one."""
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
    has_mean_ratio: bool
    """Whether the mean depends on the other parameters."""
    auxiliaries: tuple[Auxiliary, ...]
    """The other parameters that are the same in every row."""
    varying: tuple[Auxiliary, ...]
    """Those that have linear predictors of their own."""
    class_count: int
    censored: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return family_named, self.key

    @cached_property
    def key(self) -> tuple[str, str, int, tuple[str, ...], bool]:
        """What the core knows it by."""
        return self.name, self.link, self.class_count, self.varied, self.censored

    @property
    def varied(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.varying)

    @property
    def is_plain(self) -> bool:
        return not (self.class_count or self.varying or self.censored)

    @property
    def is_ordinal(self) -> bool:
        return self.support.name == "ranks"

    def with_classes(self, classes: tuple[Any, ...] | None) -> "Family":
        has_own = self.class_count and classes
        return family_named(self.name, self.link, len(classes or ())) if has_own else self

    def extended(self, vary: Any, censored: Any) -> tuple["Family", dict[str, str]]:
        """With these arguments of a verb. The formulas come in the order of their parameters."""
        if vary is None and censored is None:
            return self, {}
        if censored is not None and self.support.is_discrete:
            raise InputError(f"censored needs a continuous family, and {self.name} is none.")
        vary, names = {} if vary is None else vary, () if self.class_count else self.auxiliary_names
        if not (isinstance(vary, Mapping) and all(isinstance(one, str) for one in vary.values())):
            raise InputError('vary must be a dict of formulas, such as {"sigma": "~ x"}.')
        for name in vary.keys() - names:
            others = f"Those that can are {names!r}." if names else "It has none that can."
            raise InputError(f"The {self.name} family has no {name!r:.60} to vary. {others}")
        formulas = {name: vary[name] for name in names if name in vary}
        own = self.class_count, tuple(formulas), censored is not None
        return family_named(self.name, self.link, *own), formulas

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
        has_one = self.has_mean_ratio and not self.varying
        return _core.mean_ratio(self, [*auxiliaries]) if has_one else 1.0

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
            raise InputError(f"Weights do not change the noise of this {self.name} model.")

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


@cache
def _made(*key: Any) -> Family:
    fields = _core.family(*key)
    fields["support"] = Support(fields["support"], fields["quasi_title"] is not None)
    for part in "auxiliaries", "varying":
        each = [Auxiliary(field=one["name"], **one) for one in fields[part]]
        if fields["class_count"]:
            each = [replace(one, name=f"{one.name} {k}") for k, one in enumerate(each, 1)]
        fields[part] = tuple(each)
    return Family(**fields)


# The links of each, with its default first.
FAMILIES: dict[str, list[str]] = {}
for _name, _link in _core.families():
    FAMILIES.setdefault(_name, []).append(_link)


def family_named(
    name: object,
    link: object = None,
    class_count: int = 3,
    varied: tuple[str, ...] = (),
    censored: bool = False,
) -> Family:
    links = FAMILIES[choice("family", name, FAMILIES)]
    link = links[0] if link is None else choice(f"The link of the {name} family", link, links)
    return _made(name, link, class_count, varied, censored)
