"""The linear model's variational posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.conjugate.exact import Exact
from credibly.conjugate.integrated import MeanField
from credibly.conjugate.model import Solved
from credibly.distributions.base import Distribution
from credibly.execution import Execution
from credibly.io.records import record
from credibly.numeric import Array, read_only
from credibly.results.approximate import judged, misses
from credibly.results.diagnostics import Diagnostics
from credibly.results.exact import ExactPosterior
from credibly.results.summary import Summary

# How many fresh draws judge the approximation.
JUDGING_DRAWS = 4000


@record("mean_field_posterior", "model prior options asked")
@dataclass(frozen=True, eq=False, repr=False)
class MeanFieldPosterior(ExactPosterior):
    """Variational Bayes in closed form. With sigma known, that is the posterior itself."""

    @classmethod
    def _described(cls, solved: Solved, execution: Execution) -> Solved:
        exact, coordinates, aliasing, improper = solved
        if isinstance(exact.sigma, Distribution):
            exact = MeanField(exact, execution)
        return Solved(exact, coordinates, aliasing, improper)

    @property
    def _truth(self) -> Exact:
        exact = self._solved.exact
        return exact.truth if isinstance(exact, MeanField) else exact

    @property
    def method(self) -> str:
        return "variational"

    @cached_property
    def elbo(self) -> Array:
        exact = self._solved.exact
        bounds = exact.history if isinstance(exact, MeanField) else [exact.log_evidence]
        return read_only(np.array(bounds))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        exact, log_weights, fault = self._solved.exact, np.zeros(JUDGING_DRAWS), None
        if isinstance(exact, MeanField):
            log_weights = exact.log_weights(
                np.random.default_rng([self._options.seed, 1]), JUDGING_DRAWS
            )
            fault = None if exact.converged else "unfinished"
            sigmas: Any = exact.sigma, exact.truth.sigma
            noise = [(np.array(one.mean), np.array(one.sd)) for one in sigmas]
            fault = fault or ("wrong moments" if misses(*noise) else None)
        plain = Diagnostics.of_exact(self.names, self.present, self.draws, self.model.execution)
        return judged(plain, "variational", log_weights, fault)

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self.model.family.title}, approximate posterior"
        return self._tabulate(title, level, {}, self.diagnostics.notes(), [])
