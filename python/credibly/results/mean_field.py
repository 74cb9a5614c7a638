"""The linear model's variational posterior."""

from functools import cached_property

import numpy as np

from credibly.io.records import record
from credibly.numeric import Array, read_only
from credibly.results.approximate import judged, misses
from credibly.results.diagnostics import Diagnostics
from credibly.results.exact import ExactPosterior
from credibly.results.summary import Summary

# How many fresh draws judge the approximation.
JUDGING_DRAWS = 4000


@record("mean_field_posterior", "model prior options asked")
class MeanFieldPosterior(ExactPosterior):
    """Variational Bayes in closed form. With sigma known, that is the posterior itself."""

    @property
    def method(self) -> str:
        return "variational"

    @cached_property
    def elbo(self) -> Array:
        return read_only(self._exact.ascent[0])

    @cached_property
    def diagnostics(self) -> Diagnostics:
        _, converged, sigma_moments = self._exact.ascent
        fault = "wrong moments" if misses(*sigma_moments) else None
        generator = np.random.default_rng([self._options.seed, 1])
        log_weights = self._exact.log_weights(generator, JUDGING_DRAWS)
        plain = Diagnostics.of_exact(self.names, self.present, self.draws, self.model.execution)
        return judged(plain, "variational", log_weights, fault if converged else "unfinished")

    def summary(self, level: float = 0.95) -> Summary:
        title = f"{self.model.family.title}, approximate posterior"
        return self._tabulate(title, level, {}, self.diagnostics.notes(), [])
