"""The linear model's variational posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.conjugate.exact import Conjugate, Exact
from credibly.conjugate.integrated import UnknownNoise
from credibly.conjugate.mean_field import MeanField
from credibly.numeric import Array, read_only
from credibly.results.approximate import judged, misses
from credibly.results.diagnostics import Diagnostics
from credibly.results.exact import ExactPosterior
from credibly.results.summary import Summary
from credibly.sampling.importance import JUDGING_DRAWS


@dataclass(frozen=True, eq=False, repr=False)
class MeanFieldPosterior(ExactPosterior):
    """Variational Bayes in closed form. With sigma known, that is the posterior itself."""

    @classmethod
    def _described(cls, exact: Exact) -> Exact:
        return MeanField(exact) if isinstance(exact, UnknownNoise | Conjugate) else exact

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
        bounds = exact.factors.history if isinstance(exact, MeanField) else [exact.log_evidence]
        return read_only(np.array(bounds))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        exact, log_weights, fault = self._solved.exact, np.zeros(JUDGING_DRAWS), None
        if isinstance(exact, MeanField):
            log_weights = exact.log_weights(
                np.random.default_rng([self._plan.seed, 1]), JUDGING_DRAWS
            )
            fault = None if exact.factors.converged else "unfinished"
            noise = [
                (np.array(one.mean), np.array(one.sd)) for one in (exact.sigma, exact.truth.sigma)
            ]
            fault = fault or ("wrong moments" if misses(*noise) else None)
        plain = Diagnostics.of_exact(self.names, self._present, self.draws, self._execution)
        return judged(plain, "variational", log_weights, fault)

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self._family.title}, approximate posterior"
        return self._tabulate(title, level, [], self.diagnostics._notes(), [])
