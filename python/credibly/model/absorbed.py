"""The fixed effects of absorbed factors, and the words for what the core refuses of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.factors import whole_numbers
from credibly.errors import InputError, SeparationError, UndefinedError, counted, listed
from credibly.execution import Execution
from credibly.io.records import record
from credibly.model.model import OVERFLOW, Model
from credibly.numeric import Array, read_only
from credibly.tables.designs import Codes

REFUSALS = {
    "NoSpareRows": "No row is left to fit: each is alone in a level of an absorbed factor, or in "
    "a level whose response never varies. Absorb factors of fewer levels.",
    "ExactFit": "Robust errors need more rows than there are coefficients and absorbed effects.",
    "OneCluster": "Clustered errors need at least two clusters, and there is one.",
    "VarianceOverflow": "The weights are too uneven for float64 to give the variances of the "
    'absorbed effects, which leverage, predictive(), "HC2" and "HC3" need.',
}


@record("absorbed_factor", "name levels functions")
@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedFactor:
    """A factor's `levels`, as text, and their `effects` on the linear predictor."""

    name: str
    levels: tuple[str, ...]
    _functions: Array
    """The levels' part in the linear predictor, and then in each relation."""

    @cached_property
    def effects(self) -> Array:
        """Infinite for a level whose response never varies, and NaN if no row fixes it."""
        return read_only(self._functions[0].copy())

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each level is among `levels`."""
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def numbers(self) -> Array | None:
        """The levels, if they are increasing integers."""
        return whole_numbers(self.levels)

    def __repr__(self) -> str:
        return f"<Absorbed factor {self.name!r} of {counted(len(self.levels), 'level')}>"


@record("absorption", "factors coef rank is_exact singletons separated codes set_aside")
@dataclass(frozen=True, eq=False)
class Absorption:
    factors: tuple[AbsorbedFactor, ...]
    coef: Array
    """Of the linear predictor, and then of the relations: functions that are within one of zero
    in just the rows that the data fix."""
    rank: int
    is_exact: bool
    """If not, the rank may be too high."""
    singletons: int
    separated: int
    codes: tuple[Codes, ...]
    set_aside: NDArray[np.bool_] | None
    """These two describe the training rows, while the result has those."""

    def __post_init__(self) -> None:
        if not self.factors or any(
            one._functions.shape != (len(self.coef), len(one.levels)) for one in self.factors
        ):
            raise InputError("Its effects do not match its levels.")

    def coefficients(self, function: int = 0) -> Array:
        """As the core's linear functions have them."""
        return np.pad(self.coef[function][:, None], [(1, 0), (0, 1)])

    @np.errstate(invalid="ignore")
    def effects(self, codes: Sequence[Codes], function: int = 0) -> Array:
        """Their sum in each row. An infinite one outweighs one that is unknown."""
        pairs = zip(self.factors, codes, strict=True)
        each = [one._functions[function].take(own) for one, own in pairs]
        total = np.asarray(sum(each[1:], each[0]))
        if self.separated and (unknown := np.isnan(total)).any():
            known = np.nansum([one[unknown] for one in each], axis=0)
            total[unknown] = np.where(np.isinf(known), known, np.nan)
        return total

    def fixed_effects(self, x: Array, codes: Sequence[Codes], execution: Execution) -> Array:
        """The same, with NaN in the rows that the data do not fix."""
        effects = self.effects(codes)
        for one in range(1, len(self.coef)):
            parts = self.coefficients(one), x, self.effects(codes, one)
            effects[np.abs(_core.evaluate_linear(*parts, None, execution)) > 1] = np.nan
        return effects

    @property
    def notes(self) -> list[str]:
        sizes = [f"{one.name} ({counted(len(one.levels), 'level')})" for one in self.factors]
        freedom = f"{'' if self.is_exact else 'at most '}{counted(self.rank, 'degree')} of freedom"
        notes = [f"Absorbed: {listed(sizes)}, with {freedom}."]
        if not self.is_exact:
            notes[0] += " So many are counted, which makes the errors conservative."
        if self.singletons:
            notes.append(f"Set aside: {counted(self.singletons, 'row')} alone in a level.")
        if self.separated:
            levels = sum(int(np.sum(~np.isfinite(one.effects))) for one in self.factors)
            notes.append(
                f"Set aside: {counted(self.separated, 'row')} that the effects predict perfectly, "
                f"leaving {counted(levels, 'level')} with no finite effect."
            )
        return notes


def for_core(codes: Codes, levels: Sequence[Any]) -> tuple[Codes, int]:
    """The core wants some level even in a row that does not count."""
    return codes if codes.min(initial=0) == 0 else np.maximum(codes, 0), len(levels)


def need_inverse(sized: list[tuple[Any, int]], purpose: str, advice: str = "") -> None:
    count = sum(sorted(levels for _, levels in sized)[:-1])
    if count > _core.MAX_INVERTED_LEVELS:
        raise UndefinedError(
            f"{purpose} needs a matrix of the absorbed levels, but for the largest factor's. They "
            f"are {count:,}, and the limit is {_core.MAX_INVERTED_LEVELS:,}.{advice}"
        )


@contextmanager
def answered(model: Model) -> Iterator[None]:
    try:
        yield
    except _core.NotFinite:
        raise InputError(OVERFLOW) from None
    except _core.Refused as refusal:
        if refusal.args[0] in REFUSALS:
            raise InputError(REFUSALS[refusal.args[0]]) from None
        _, columns, complete = refusal.args
        names = tuple(model.schema.names[column] for column in columns)
        raise SeparationError(
            f"{'Complete' if complete else 'Quasi-complete'} separation: with the absorbed "
            f"effects, {listed(list(map(repr, names)))} can predict "
            f"{'every row' if complete else 'some rows'} perfectly, so there is no finite "
            "estimate. Leave out such a column, or the rows that it predicts.",
            names,
            complete,
        ) from None
