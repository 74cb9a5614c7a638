"""Whether draws can be trusted."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from credibly import _core
from credibly.execution import Execution
from credibly.io.records import record
from credibly.numeric import Array, read_only
from credibly.results.summary import Columns, ShownAsSummary, Summary, formatted, numbers

SAMPLERS = {
    "exact": "independent draws from the exact posterior",
    "independence": "Metropolis-Hastings with independent proposals",
    "random_walk": "random-walk Metropolis",
    "custom": "Metropolis-Hastings with your proposal",
    "nuts": "NUTS",
    "gibbs": "Gibbs sampling",
    "laplace": "Laplace's approximation",
    "variational": "variational Bayes",
}
FAULTS = {
    "poor fit": "its Pareto k is {pareto_k:.2f}, above {limit}",
    "wrong moments": "some parameter's mean or spread is far from the posterior's",
    "several modes": "the posterior has several modes",
    "unfinished": "the evidence lower bound did not reach its maximum",
    "divergent": "{divergences:,} of {steps:,} NUTS trajectories diverged",
    "missed tails": "the posterior has tails that the independent proposals do not reach",
    "at edge": "the draws reach the end of float64's range, or a bound to within rounding",
    "missed mode": "the chains began at a mode that none of their draws is near",
}
# Above this Pareto shape, no practical number of draws makes importance sampling reliable.
MAX_PARETO_K = 0.7
# Nearly equal weights can have a heavy shape too. It is harmless while none has this share of all.
HARMLESS_SHARE = 0.005
# Chains that disagree by this much are in different places, and more draws will not help.
APART = 1.1


@record(
    "diagnostics",
    "names r_hat ess_bulk ess_tail mcse_mean mcse_sd sampler acceptance divergences thin pareto_k "
    "fault steps diverged worst_effects",
)
@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(ShownAsSummary):
    """Whether draws can be trusted. It is the `diagnostics` of a posterior or of samples.

    The arrays follow `names`, and hold NaN for a column that was left out.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> post = cr.posterior("score ~ hours", table, seed=0)
    >>> post.diagnostics.converged
    True
    >>> post.diagnostics.r_hat.round(1)
    array([1., 1., 1.])
    """

    names: tuple[str, ...]
    r_hat: Array
    """Rank-normalised split R-hat. It is near one if the chains agree."""
    ess_bulk: Array
    """How many independent draws would find the centre as well."""
    ess_tail: Array
    """The same for the 5% and 95% quantiles."""
    mcse_mean: Array
    """The Monte Carlo standard error of the draws' mean."""
    mcse_sd: Array
    sampler: str = "exact"
    """What ran: "independence", "random_walk", "custom", "nuts", "gibbs", or one with no chains."""
    acceptance: float = 1.0
    divergences: int = 0
    thin: int = 1
    """How many steps apart the draws are."""
    pareto_k: float = nan
    """The tail shape of the importance weights of independent proposals or an approximation."""
    fault: str | None = None
    """A short name for what `failure` says."""
    steps: int = 0
    diverged: tuple[int, ...] = ()
    """For each divergence, the position of its draw among those of all the chains."""
    worst_effects: tuple[tuple[str, float], ...] = ()
    """Of any group effects: the name and value of the largest R-hat, and of the least ESS."""

    @classmethod
    def of_run(
        cls, names: tuple[str, ...], present: list[int], run: _core.Run, effects: Any = ()
    ) -> "Diagnostics":
        r_hat, bulk, tail, of_mean, of_sd = _spread(run.diagnoses, present, len(names))
        acceptance = run.accepted / max(run.steps, 1)
        sampling = run.sampler, acceptance, len(run.diverged), run.thin, run.pareto_k
        faults = run.fault, run.steps, tuple(run.diverged), effects
        return cls(names, r_hat, bulk, tail, of_mean, of_sd, *sampling, *faults)

    @classmethod
    def of_exact(
        cls, names: tuple[str, ...], present: list[int], draws: Array, execution: Execution
    ) -> "Diagnostics":
        table = _core.diagnose(draws[..., present], execution)
        r_hat, bulk, tail, of_mean, of_sd = _spread(table, present, len(names))
        return cls(names, r_hat, bulk, tail, of_mean, of_sd)

    @property
    def converged(self) -> bool:
        return self.fault is None

    @property
    def failure(self) -> str | None:
        """Why the draws cannot be trusted, or None if they can."""
        if self.fault is None:
            return None
        if self.fault in FAULTS:
            return FAULTS[self.fault].format(**vars(self), limit=MAX_PARETO_K)
        worst, ess = int(np.nanargmax(self.r_hat)), np.minimum(self.ess_bulk, self.ess_tail)
        fewest = int(np.nanargmin(ess))
        faults, name, r_hat = [], self.names[worst], self.r_hat[worst]
        if r_hat == np.inf and self.fault == "unmixed":
            return f"a chain is frozen or not finite in {name!r}"
        if r_hat > _core.MAX_R_HAT:
            faults.append(f"R-hat is {r_hat:.3f} for {name!r}, above {_core.MAX_R_HAT}")
        if ess[fewest] < _core.MIN_ESS:
            size = f"{int(ess[fewest])} for {self.names[fewest]!r}"
            faults.append(f"the effective sample size is {size}, below {_core.MIN_ESS:.0f}")
        if not faults and self.worst_effects:
            (name, r_hat), (slowest, least) = self.worst_effects
            faults.append(f"among the effects, R-hat is {r_hat:.3f} for {name!r}")
            faults.append(f"the effective sample size is {least:.0f} for {slowest!r}")
        return ", and ".join(faults)

    @property
    def is_approximate(self) -> bool:
        return self.sampler in ("laplace", "variational")

    def remedy(self, otherwise: str, only: str | None) -> str:
        if only and not self.is_approximate and self.fault != "too short":
            return only
        if self.is_approximate or self.fault == "missed tails":
            return 'Use method="auto".'
        if self.fault == "too short":
            return "Ask for more draws."
        if self.fault == "at edge":
            return "The distribution may be improper. Give each parameter a proper, narrower prior."
        if self.fault == "missed mode" or np.nanmax(self.r_hat) > APART:
            return f"The distribution may have separate modes, or be improper. {otherwise}"
        return otherwise

    def columns(self) -> Columns:
        bulk, tail = formatted(self.ess_bulk, ".0f"), formatted(self.ess_tail, ".0f")
        return {"bulk ESS": bulk, "tail ESS": tail, "R-hat": formatted(self.r_hat, ".3f")}

    def notes(self) -> list[str]:
        text = SAMPLERS[self.sampler]
        if self.is_approximate:
            text += "" if np.isnan(self.pareto_k) else f"; Pareto k {self.pareto_k:.2f}"
            if self.converged and self.pareto_k > MAX_PARETO_K:
                text += ", but no weight is large enough to matter"
        elif self.sampler not in ("exact", "gibbs"):
            text += f"; acceptance {self.acceptance:.2f}"
        if self.sampler == "nuts":
            text += f"; divergences {self.divergences:,}"
        if self.thin > 1:
            text += f"; one step in {self.thin:,} kept"
        return [text] if self.converged else [f"NOT CONVERGED: {self.failure}.", text]

    def effect_notes(self) -> list[str]:
        note = "The effects' largest R-hat is {:.3f}, and their least ESS is {:.0f}."
        return [note.format(*(one for _, one in self.worst_effects))] if self.worst_effects else []

    def summary(self) -> Summary:
        """A table of each parameter's errors and effective sizes.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        errors = {"MCSE mean": numbers(self.mcse_mean), "MCSE sd": numbers(self.mcse_sd)}
        notes = self.notes() + self.effect_notes()
        return Summary("Diagnostics", {"": self.names, **errors, **self.columns()}, notes)


def _spread(table: Array, present: list[int], size: int) -> Array:
    columns = np.full((table.shape[1], size), np.nan)
    columns[:, present] = table.T
    return read_only(columns)
