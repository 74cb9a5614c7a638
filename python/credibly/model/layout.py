"""Where a model's parameters are: as Python holds them, as the core does, and as users see them.

Python holds an intercept and a coefficient for each column, once for each class after the first if
the classes have no order. The core gives every linear predictor all the columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.schema import Schema
from credibly.model.family import Family
from credibly.numeric import Array


class Part(NamedTuple):
    """The columns of the mean's linear predictor, or of an auxiliary's."""

    name: str | None
    intercept: int
    """Its position among the coefficients that Python holds."""
    columns: range


@dataclass(frozen=True, eq=False)
class Layout:
    family: Family
    schema: Schema
    intercept: bool

    @property
    def is_simple(self) -> bool:
        """Whether it is one linear predictor, which users see as it is."""
        return not (self.family.class_count or self.schema.varied)

    @property
    def copies(self) -> int:
        """How many linear predictors each column is in."""
        return self.family.class_count - 1 if self.family.support.name == "classes" else 1

    @property
    def size(self) -> int:
        """Of the core's intercepts and coefficients."""
        return (self.copies + len(self.schema.varied)) * (1 + self.schema.width)

    @cached_property
    def parts(self) -> list[Part]:
        ends = [*(first for _, _, first in self.schema.varied), self.schema.width]
        pairs = zip(self.schema.varied, ends[1:], strict=True)
        further = [Part(name, 1 + first, range(first + 1, end)) for (name, _, first), end in pairs]
        return [Part(None, 0, range(ends[0])), *further]

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """Where the core has each of Python's intercepts and coefficients."""
        length = 1 + self.schema.width
        places = np.arange(self.copies * length)
        for k, (_, intercept, columns) in enumerate(self.parts[1:], 1):
            places[intercept] = k * length
            places[1 + columns.start : 1 + columns.stop] += k * length
        return places

    @cached_property
    def estimated(self) -> NDArray[np.intp]:
        """Those of Python's that the model has."""
        every = np.arange(len(self.places))
        return every if self.intercept else every[every % (1 + self.schema.width) > 0]

    @property
    def shown(self) -> NDArray[np.intp]:
        """Those that come first among the names. Any thresholds follow them."""
        return self.estimated[1:] if self.family.is_ordinal else self.estimated

    @property
    def inner_names(self) -> tuple[str, ...]:
        """Of all Python's intercepts and coefficients."""
        names = ("intercept", *self.schema.names)
        if self.family.support.name != "classes":
            return names
        return tuple(f"{one}/{name}" for one in (self.schema.classes or ())[1:] for name in names)

    @property
    def threshold_names(self) -> tuple[str, ...]:
        classes = (self.schema.classes or ()) if self.family.is_ordinal else ()
        return tuple(map("{}|{}".format, classes, classes[1:]))

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.is_simple:
            return self.inner_names[1 - self.intercept :]
        inner = self.inner_names
        return (*(inner[j] for j in self.shown), *self.threshold_names)

    def positions(self, columns: Any) -> list[int]:
        """Where the coefficients of some columns are among the names."""
        first = int(self.intercept and not self.family.is_ordinal)
        length = first + self.schema.width
        return [k * length + first + column for k in range(self.copies) for column in columns]

    def spread(self, values: Array) -> Array:
        """Python's intercepts and coefficients, along the first axis, as the core has them."""
        if not self.schema.varied:
            return values
        found = np.zeros((self.size, *values.shape[1:]))
        found[self.places] = values
        return found

    def blocks(self, values: Array) -> list[Array]:
        """The same, for each of the core's linear predictors."""
        return np.split(self.spread(values), self.size // (1 + self.schema.width))

    def moved(self, values: Array, by: Array) -> Array:
        """The same, with the intercepts at predictors that are larger `by` this."""
        blocks = [np.concatenate([one[:1] + by @ one[1:], one[1:]]) for one in self.blocks(values)]
        return np.asarray(np.concatenate(blocks)[self.places])

    def thresholds(self, intercept: Any, gaps: Array) -> Array:
        """Along the first axis, as the `gaps` are."""
        count = len(gaps)
        matrix = np.reshape([_core.thresholds(one) for one in np.eye(count)], (count, count + 1))
        return np.asarray(np.tensordot(matrix.T, gaps, 1) - intercept)

    def reported(self, values: Array, auxiliaries: Array) -> Array:
        """The parameters that have `names`, along the first axis."""
        if not self.family.is_ordinal:
            return np.asarray(values[self.shown])
        return np.concatenate([values[self.shown], self.thresholds(values[0], auxiliaries)])
