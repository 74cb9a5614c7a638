"""The options of the restart loop, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import InputError, counted
from credibly.io.records import record
from credibly.model.prior import Prior
from credibly.numeric import Array, read_only
from credibly.options import fixed_seed, whole_number

MAX_STEPS = 20_000
MAX_STARTS = 100_000
# Chains also begin at the modes that are within this of the highest's log density.
NEAR_MODE = 4.0


@dataclass(frozen=True)
class Search:
    """As the core reads it."""

    starts: int | None
    max_steps: int
    seed: int
    is_variational: bool = False
    given: Sequence[Sequence[float]] = ()

    @classmethod
    def read(cls, starts: object, max_steps: object, seed: object) -> "Search":
        count = None if starts is None else whole_number("starts", starts, most=MAX_STARTS)
        return cls(count, whole_number("max_steps", max_steps, most=10**9), fixed_seed(seed))


@record("latent_search", "history steps converged starts agreed collapsed")
@dataclass(frozen=True, eq=False)
class Outcome:
    history: Array
    steps: int
    converged: bool
    starts: int
    agreed: int
    collapsed: int

    @classmethod
    def of(cls, found: _core.Maxima, restarted: _core.Maxima | None = None) -> "Outcome":
        """The starts may have been `restarted` apart, on a sample."""
        counts = restarted or found
        history = read_only(np.array(found.history))
        return cls(
            history, found.steps, found.converged, counts.starts, counts.agreed, counts.collapsed
        )

    @property
    def failure(self) -> str:
        return f"the objective was still rising after {counted(self.steps, 'step')}"

    def notes(self) -> list[str]:
        text = f"{self.agreed:,} of {counted(self.starts, 'start')} reached this maximum"
        if self.collapsed:
            text += f"; {self.collapsed:,} collapsed, and were set aside"
        return [text] if self.converged else [f"NOT CONVERGED: {self.failure}.", text]


def near_modes(found: _core.Maxima, margin: float = NEAR_MODE, most: int = 4) -> list[list[float]]:
    pairs = zip(found.points[:most], found.objectives, strict=False)
    return [point for point, height in pairs if height > found.objectives[0] - margin]


def read_prior(prior: Any, fields: Sequence[str], model: str) -> Prior:
    """Without the string, which its caller has acted on."""
    if prior is None or (isinstance(prior, str) and prior == "default"):
        return Prior()
    if not isinstance(prior, Prior):
        raise InputError(f'prior must be a Prior or "default", not {prior!r:.80}.')
    for name, value in vars(prior).items():
        if value is not None and name not in fields:
            raise InputError(
                f"There is a prior on {name}, which {model} does not have. "
                f"It has {', '.join(fields)}."
            )
    return prior


def broadcast(values: Any, shape: tuple[int, ...], name: str) -> Array:
    try:
        return np.broadcast_to(np.asarray(values, np.float64), shape)
    except ValueError:
        raise InputError(
            f"The prior on {name} has shape {np.shape(values)}, which does not fit {shape}."
        ) from None
