"""Applies bases to the predictors that a user gives, to make a model's columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.inputs.basis import Basis, Learnt
from credibly.numeric import Array, chunks

# Four gigabytes of float64.
MOST_EXPANDED_VALUES = 1 << 29


@dataclass(frozen=True)
class Expansion:
    inputs: tuple[str, ...]
    """The names of the predictors as they are given."""
    named: bool
    """Whether those names are the user's own."""
    parts: tuple[Learnt | None, ...]
    """For each of them. None leaves it as it is."""
    names: tuple[str, ...]
    sources: tuple[int, ...]
    """Each column's name, and the predictor that it is made from."""
    means: tuple[float, ...]
    """Of the predictors as they are given."""

    @classmethod
    def learn(
        cls, basis: Any, x: Array, counts: NDArray[np.bool_], inputs: tuple[str, ...], named: bool
    ) -> "Expansion":
        """From the rows that count, whose values are finite."""
        parts: list[Learnt | None] = []
        names, sources, means = [], [], []
        for column, (name, one) in enumerate(
            zip(inputs, _by_predictor(basis, inputs), strict=True)
        ):
            values = x[counts, column].astype(np.float64)
            means.append(float(values.mean()))
            indicator = np.all((values == values.min()) | (values == values.max()))
            if one is None or (indicator and one is basis and len(inputs) > 1):
                parts.append(None)
                names.append(name)
                sources.append(column)
                continue
            if one._needs_spread and values.min() == values.max():
                raise InputError(f"{one!r} needs values that differ, but {name!r} is constant.")
            parts.append(one._learn(values))
            names += [f"{one._prefix}({name})[{k}]" for k in range(1, one.size + 1)]
            sources += [column] * one.size
        if len(set(names)) < len(names):
            raise InputError("A column has the name of one that the basis makes. Rename it.")
        return cls(inputs, named, tuple(parts), tuple(names), tuple(sources), tuple(means))

    def __call__(self, x: Array, counts: NDArray[np.bool_] | None = None) -> Array:
        """The model's columns. Rows that do not count may hold anything."""
        if len(x) * len(self.names) > MOST_EXPANDED_VALUES:
            raise InputError(
                f"The basis would make {len(x):,} rows of {len(self.names):,} columns, and the "
                f"limit is {MOST_EXPANDED_VALUES:,} values. Use fewer functions or rows."
            )
        columns = np.empty((len(x), len(self.names)))
        for rows in chunks(len(x), len(self.names) // 8):
            given = x[rows].astype(np.float64)
            if counts is not None:
                given[~counts[rows]] = self.means
            with np.errstate(all="ignore"):
                made = [
                    v[:, None] if part is None else part(v)
                    for part, v in zip(self.parts, given.T, strict=True)
                ]
            columns[rows] = np.hstack(made)
            for row in np.flatnonzero(~np.isfinite(columns[rows]).all(axis=1)):
                raise InputError(f"Row {rows.start + row} is so far out that the basis overflows.")
        return columns


def _by_predictor(basis: Any, inputs: tuple[str, ...]) -> list[Basis | None]:
    if isinstance(basis, Basis) and inputs:
        return [basis] * len(inputs)
    if not (
        isinstance(basis, Mapping)
        and inputs
        and all(isinstance(one, Basis) for one in basis.values())
    ):
        raise InputError(
            "basis must be Polynomial(degree), GaussianBasis(n) or Spline(df), or a dict of them "
            f"by predictor, and X must have a column for it. It is {basis!r:.100}."
        )
    chosen: list[Basis | None] = [None] * len(inputs)
    for key, one in basis.items():
        # A frame's integer labels have become text, and go before positions.
        if str(key) not in inputs and key not in range(len(inputs)):
            raise InputError(
                f"basis names {key!r}, which is no predictor. They are {inputs!r:.300}."
            )
        chosen[inputs.index(str(key)) if str(key) in inputs else int(key)] = one
    return chosen
