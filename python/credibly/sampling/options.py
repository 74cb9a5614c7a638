"""How many draws to make, and how."""

from dataclasses import dataclass

from credibly.errors import InputError
from credibly.options import fixed_seed, flag, whole_number

MAX_CHAINS = 1024


@dataclass(frozen=True)
class SamplerOptions:
    method: str
    chains: int
    draws: int
    seed: int
    check: bool

    @classmethod
    def read(
        cls, method: str, chains: object, draws: object, seed: object, check: object
    ) -> "SamplerOptions":
        counts = whole_number("chains", chains, most=MAX_CHAINS), whole_number("draws", draws)
        return cls(method, *counts, fixed_seed(seed), flag("check", check))

    def check_for_partitions(self) -> None:
        if self.method not in ("auto", "exact", "metropolis", "independence", "laplace"):
            raise InputError(
                f"With Dask, method={self.method!r} would take a pass over the partitions for "
                'each of its thousands of steps. Use "auto" or "laplace".'
            )

    @property
    def may_lengthen(self) -> bool:
        """Whether chains that are too short to pass their check get more draws."""
        return self.method == "auto" and self.check
