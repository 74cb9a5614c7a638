"""The keywords that `fit` and `posterior` share, for their overloads."""

from collections.abc import Mapping
from typing import TypedDict

from credibly.formula.basis import Basis
from credibly.types import By, Column, TableLike


class SharedOptions(TypedDict, total=False):
    data: TableLike | None
    family: str
    link: str | None
    intercept: bool
    weights: Column | None
    frequencies: Column | None
    offset: Column | None
    exposure: Column | None
    trials: Column | None
    censored: Column | None
    vary: Mapping[str, str] | None
    basis: Basis | Mapping[str, Basis] | None
    groups: By | None
    method: str
    missing: str
    check: bool
    threads: int | None
    progress: bool | None
