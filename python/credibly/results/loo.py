"""Leave-one-out cross-validation."""

from dataclasses import dataclass

import numpy as np

from credibly.errors import counted
from credibly.numeric import Array
from credibly.results.summary import Summary
from credibly.sampling.importance import MOST_PARETO_K


def total_error(terms: Array) -> float:
    """The standard error of a sum over the rows."""
    return float(np.sqrt(len(terms)) * terms.std(ddof=1)) if len(terms) > 1 else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well the model predicts each row from the others. Arrays cover the rows that count."""

    pointwise: Array
    """The log density of each row under the posterior of the rest."""
    in_sample: Array
    """The same under the posterior of all rows."""
    pareto_k: Array
    """The tail shape of each row's importance weights, or NaN where a formula took their place."""
    refitted: tuple[int, ...]
    """The positions of the rows that were left out in earnest, since the shortcut failed."""

    @property
    def elpd(self) -> float:
        """The expected log predictive density: the sum of `pointwise`. Higher is better."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`, from the variation among rows."""
        return total_error(self.pointwise)

    @property
    def p_loo(self) -> float:
        """The effective number of parameters."""
        return float(np.sum(self.in_sample - self.pointwise))

    @property
    def unreliable(self) -> tuple[int, ...]:
        """The positions of the rows that needed a refit and did not get one."""
        needed = np.flatnonzero((self.pareto_k > MOST_PARETO_K) | np.isnan(self.pointwise))
        return tuple(np.setdiff1d(needed, self.refitted).tolist())

    def summary(self) -> Summary:
        rows = [["elpd", f"{self.elpd:.2f}", f"{self.se:.2f}"], ["p_loo", f"{self.p_loo:.2f}", "-"]]
        notes = ["in closed form"]
        if not np.isnan(self.pareto_k).all():
            notes = [f"by Pareto-smoothed importance sampling; largest k {self.pareto_k.max():.2f}"]
        if self.refitted:
            notes[0] += f"; {counted(len(self.refitted), 'row')} refitted"
        if self.unreliable:
            notes.insert(0, f"NOT RELIABLE: {counted(len(self.unreliable), 'row')} needed a refit.")
        title = f"Leave-one-out cross-validation: {counted(len(self.pointwise), 'row')}"
        return Summary(title, ["", "estimate", "se"], rows, notes)

    def __repr__(self) -> str:
        return str(self.summary())
