"""Finds what the user has chosen to plot, by name or by position."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.errors import InputError
from credibly.options import whole_number

if TYPE_CHECKING:
    from credibly.results.base import Result


class RegressionPlots:
    def __init__(self, result: "Result") -> None:
        self._result = result

    def _column(self, predictor: str | int) -> int:
        return position(predictor, self._result.model.schema.given.names, "predictor")


def position(chosen: str | int, names: tuple[str, ...], noun: str) -> int:
    """Where a name or an index is among `names`."""
    if not names:
        raise InputError(f"The model has no {noun}.")
    if not isinstance(chosen, str):
        return whole_number(noun, chosen, least=0, most=len(names) - 1)
    if chosen not in names:
        raise InputError(f"There is no {noun} {chosen!r}. They are {names!r:.300}.")
    if names.count(chosen) > 1:
        raise InputError(f"More than one {noun} is named {chosen!r}. Give its position.")
    return names.index(chosen)


def several(chosen: Any) -> Any:
    return [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else chosen
