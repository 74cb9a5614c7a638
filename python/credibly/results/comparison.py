"""Models of the same rows, side by side."""

from dataclasses import dataclass

import numpy as np

from credibly.errors import UndefinedError, counted, listed
from credibly.numeric import Array
from credibly.plot.canvas import Axes
from credibly.plot.intervals import draw_comparison, draw_intervals
from credibly.results.loo import Loo, total_error
from credibly.results.summary import (
    Columns,
    ShownAsSummary,
    Summary,
    formatted,
    probability,
)
from credibly.results.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ShownAsSummary):
    """Models of the same rows, side by side. Make one with `credibly.compare`.

    Arrays follow `names`, with the best predictor first.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> formulas = {"line": "score ~ hours", "level": "score ~ 1"}
    >>> models = {name: cr.posterior(formula, table) for name, formula in formulas.items()}
    >>> comparison = cr.compare(models)
    >>> comparison.names
    ('line', 'level')
    >>> comparison.elpd_diff.round(1)
    array([ 0. , -8.9])
    """

    names: tuple[str, ...]
    loos: tuple[Loo, ...]
    log_evidence: Array
    """NaN for a model that has none. Under `prior="evidence"` it allows for the tuning."""
    log_evidence_error: Array
    _no_evidence: str | None
    """Why one of them has none."""
    coefficients: Table
    """Each model's means and sds, with a row for each parameter."""

    def table(self) -> Table:
        """The scores by name."""
        scores = "elpd", "elpd_diff", "diff_se", "log_evidence"
        return Table({"name": self.names} | {name: getattr(self, name) for name in scores})

    @property
    def best(self) -> str:
        """The model with the highest `elpd`."""
        return self.names[0]

    @property
    def elpd(self) -> Array:
        return np.array([loo.elpd for loo in self.loos])

    @property
    def elpd_diff(self) -> Array:
        """Each model's `elpd` less the best one's."""
        return np.asarray(self.elpd - self.elpd[0])

    @property
    def diff_se(self) -> Array:
        """The standard errors of those differences, which pair the rows."""
        best = self.loos[0]
        differences = [loo.pointwise - best.pointwise for loo in self.loos]
        return np.array([total_error(one, best.frequencies) for one in differences])

    @property
    def log_bayes_factors(self) -> Array:
        """Each model's log evidence less the highest."""
        if self._no_evidence is not None:
            raise UndefinedError(self._no_evidence)
        return np.asarray(self.log_evidence - self.log_evidence.max())

    @property
    def bayes_factors(self) -> Array:
        return np.exp(self.log_bayes_factors)

    @property
    def probabilities(self) -> Array:
        """Each model's posterior probability, if just one is true and all were equally likely."""
        return np.asarray(self.bayes_factors / self.bayes_factors.sum())

    def summary(self) -> Summary:
        """A table of the models.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        columns: Columns = {
            "": self.names,
            "elpd": formatted(self.elpd, ".2f"),
            "difference": formatted(self.elpd_diff, ".2f"),
            "its se": formatted(self.diff_se, ".2f"),
            "p_loo": formatted([loo.p_loo for loo in self.loos], ".2f"),
        }
        notes = [f"No Bayes factors. {self._no_evidence}"]
        if self._no_evidence is None:
            columns["log evidence"] = formatted(self.log_evidence, ".2f")
            columns["Bayes factor"] = formatted(self.bayes_factors, ".3g")
            columns["probability"] = list(map(probability, self.probabilities))
            notes = ["Bayes factors depend on the width of the priors, far more than elpd does."]
            if most := self.log_evidence_error.max():
                notes.insert(0, f"Monte Carlo errors of the log evidences are at most {most:.2g}.")
        title = f"Models by leave-one-out prediction: {self.loos[0].extent}"
        return Summary(title, columns, notes)

    def plot(self, *, ax: "Axes | None" = None) -> Axes:
        """The differences in `elpd` with one and two standard errors, and any probabilities."""
        texts = None if self._no_evidence else [probability(share) for share in self.probabilities]
        return draw_comparison(self.names, self.elpd_diff, self.diff_se, texts, ax)


@dataclass(frozen=True, eq=False, repr=False)
class FitComparison(ShownAsSummary):
    """Fits of the same rows, side by side. Make one with `credibly.compare`.

    Arrays follow `names`, with the least BIC first.

    Examples
    --------
    >>> import credibly as cr
    >>> minutes = [1.8, 1.9, 2.0, 2.1, 2.2, 4.0, 4.2, 4.3, 4.4, 4.6]
    >>> comparison = cr.compare({k: cr.GaussianMixture(k).fit(minutes) for k in (1, 2)})
    >>> comparison.best
    '2'
    >>> comparison.bic_diff.round(1)
    array([ 0. , 17.9])
    """

    names: tuple[str, ...]
    log_likelihood: Array
    n_params: Array
    aic: Array
    bic: Array
    n_rows: int
    _under_priors: tuple[str, ...]
    tests: Table | None = None
    """Of regressions: each against the largest that is nested in it, by F or likelihood ratio."""
    coefficients: Table | None = None
    """Of regressions: each one's estimates and errors, with a row for each parameter."""

    @property
    def best(self) -> str:
        """The model with the least BIC."""
        return self.names[0]

    @property
    def bic_diff(self) -> Array:
        """Each model's BIC less the best one's."""
        return np.asarray(self.bic - self.bic[0])

    def table(self) -> Table:
        """The scores by name."""
        scores = "log_likelihood", "n_params", "aic", "bic", "bic_diff"
        return Table({"name": self.names} | {name: getattr(self, name) for name in scores})

    def summary(self) -> Summary:
        """A table of the models.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        columns: Columns = {
            "": self.names,
            "log-likelihood": formatted(self.log_likelihood, ".2f"),
            "parameters": formatted(self.n_params, ".0f"),
            "AIC": formatted(self.aic, ".2f"),
            "BIC": formatted(self.bic, ".2f"),
            "difference": formatted(self.bic_diff, ".2f"),
        }
        note = f"Scored at the mode under a prior: {listed(self._under_priors)}"
        title = f"Models by BIC: {counted(self.n_rows, 'row')}"
        tests = self.tests.summary() if self.tests and self.tests.n_rows else None
        return Summary(title, columns, [note] if self._under_priors else [], more=tests)

    def plot(self, *, ax: "Axes | None" = None) -> Axes:
        """The differences in BIC."""
        return draw_intervals(self.names, self.bic_diff, [], "BIC less the least", ax, zero=True)
