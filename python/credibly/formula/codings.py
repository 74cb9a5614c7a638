"""The columns that `C`, `poly` and `bs` make from one value in each row."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import InputError
from credibly.execution import reading
from credibly.formula.basis import MAX_DEGREE, MAX_FUNCTIONS, Polynomial, StatefulTransform
from credibly.formula.syntax import Tree
from credibly.numeric import Array
from credibly.options import flag, whole_number
from credibly.tables.designs import Codes
from credibly.tables.kinds import DATES, INSTANTS, LABELS, Kind, as_times, check_level_count, unseen
from credibly.tables.text import label_text, positions_by_text


@dataclass(frozen=True)
class Dummies(StatefulTransform):
    """An indicator of each level, but for any baseline."""

    values: tuple[float, ...]
    levels: tuple[str, ...]
    baseline: int | None

    @classmethod
    def learn(cls, x: Array, kind: Kind | None, tree: Tree, **options: Any) -> "Dummies":
        """`kind` is the column's, if `x` is one. `options` override those of the factor."""
        values, name, options = np.unique(x), tree.name, tree.options | options
        check_level_count(len(values), name)
        if kind is not None and kind.name == LABELS:
            texts = [kind.levels[int(value)] for value in values.tolist()]
        else:
            texts = list(map(label_text, as_times(values) if kind in (DATES, INSTANTS) else values))
        found = dict(zip(texts, values.tolist(), strict=True))
        levels = list(found)
        if "levels" in options:
            order = list(
                dict.fromkeys(map(label_text, np.array(options["levels"], object).ravel()))
            )
            if lost := [level for level in found if level not in order]:
                raise InputError(
                    f"The levels of {name} leave out {lost[0]!r}, which is in the data."
                )
            levels = [level for level in order if level in found]
        baseline = label_text(options.get("reference", levels[0]))
        if baseline not in found:
            raise unseen(baseline, levels, f"The reference of {name}")
        return cls(tuple(found[level] for level in levels), tuple(levels), levels.index(baseline))

    @property
    def suffixes(self) -> list[str]:
        prefix = "" if self.baseline is None else "T."
        return [f"[{prefix}{one}]" for k, one in enumerate(self.levels) if k != self.baseline]

    def covers(self, x: Array) -> Any:
        return self.codes(x) >= 0

    def codes(self, x: Array) -> Codes:
        """Each row's position among the levels, if any. A fraction matches in either precision."""
        positions = _core.level_positions(self.values, x, reading())
        if (unknown := positions < 0).any():
            others, places = np.unique(x[unknown], return_inverse=True)
            by_text = positions_by_text(self.levels)
            found = [by_text.get(label_text(value), -1) for value in others.tolist()]
            positions[unknown] = np.array(found)[places]
        return positions

    def refusal(self, value: float, place: str) -> InputError:
        return unseen(label_text(value), self.levels, place)


@dataclass(frozen=True)
class Powers(StatefulTransform):
    degree: int


@dataclass(frozen=True)
class BSplines(StatefulTransform):
    """All but the first, which the intercept and the others would add up to."""

    knots: tuple[float, ...]
    """The two bounds are the first and the last."""
    degree: int

    def arguments(self, x: Array) -> Array:
        return np.where((self.knots[0] <= x) & (x <= self.knots[-1]), x, np.nan)

    def refusal(self, value: float, place: str) -> InputError:
        return InputError(
            f"{place} is {value:g}, but the B-splines reach only from {self.knots[0]:g} to "
            f"{self.knots[-1]:g}. Give bs() a lower_bound and an upper_bound, or use "
            "basis=Spline(df), which continues in a straight line."
        )


def learn_poly(
    x: Array, weights: Array | None, degree: Any = 1, raw: Any = False
) -> StatefulTransform:
    """As in R, orthogonal columns are of length one."""
    degree = whole_number("The degree of poly()", degree, most=MAX_DEGREE)
    if flag("raw", raw):
        return Powers(degree)
    count = len(x) if weights is None else float(weights.sum())
    return replace(Polynomial(degree).learn(x, weights), divisor=count**0.5)


def learn_bs(
    x: Array,
    weights: Array | None,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    lower_bound: Any = None,
    upper_bound: Any = None,
) -> StatefulTransform:
    """As in R, the knots are at quantiles."""
    degree = whole_number("The degree of bs()", degree, most=MAX_DEGREE)
    low = x.min() if lower_bound is None else lower_bound
    high = x.max() if upper_bound is None else upper_bound
    if knots is not None and df is not None:
        raise InputError("bs() takes df or knots, not both.")
    inner = knots if isinstance(knots, list) else [] if knots is None else [knots]
    if df is not None:
        count = whole_number("The df of bs()", df, least=degree, most=MAX_FUNCTIONS) - degree
        # More knots in one place than the degree would break the curve.
        inner = _core.quantile_knots(x, weights, count + 1, degree)[1:-1]
    if not all(isinstance(one, Real) for one in (low, high, *inner)) or not (
        -np.inf < low < high < np.inf and all(low < one < high for one in inner)
    ):
        raise InputError("The knots of bs() must be numbers between its bounds.")
    return BSplines(tuple(map(float, (low, *sorted(inner), high))), degree)
