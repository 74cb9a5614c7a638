"""Leave-one-out cross-validation."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from credibly.errors import InputError, UndefinedError, counted, silenced
from credibly.gaussian.statistics import check_row_count, summarise
from credibly.inputs.rows import Rows
from credibly.numeric import Array, read_only
from credibly.results.summary import Summary

if TYPE_CHECKING:
    from credibly.results.posterior import Posterior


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
    unreliable: tuple[int, ...]
    """The positions of the rows that needed that, and did not get it."""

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


def without_refits(posterior: "Posterior") -> Loo:
    pointwise, in_sample, shapes, doubtful = read_only(
        posterior._leave_out(posterior._all_rows("loo")).T.copy()
    )
    return Loo(pointwise, in_sample, shapes, (), tuple(np.flatnonzero(doubtful).tolist()))


def with_refits(posterior: "Posterior", rough: Loo) -> Loo:
    rows, pointwise = posterior._all_rows("loo"), rough.pointwise.copy()
    counted_rows = np.flatnonzero(rows.counts)
    with closing(posterior._execution.progress_bar()) as bar:
        for done, place in enumerate(rough.unreliable):
            bar.report("refitting", done, len(rough.unreliable))
            pointwise[place] = _score_without(posterior, rows, int(counted_rows[place]))
    return replace(rough, pointwise=read_only(pointwise), refitted=rough.unreliable, unreliable=())


def _score_without(posterior: "Posterior", rows: Rows, row: int) -> float:
    try:
        data = summarise(rows.without(row), posterior._has_intercept, posterior._execution)
        check_row_count(data.statistics.n_rows, 1)
        with silenced():
            others = posterior._refitted(data)
        if len(others.aliased) > len(posterior.aliased):
            raise InputError("It alone fixes a coefficient that has a flat prior.")
        return posterior._score_by(others, rows.only(row))
    except InputError as error:
        raise UndefinedError(f"The other rows cannot predict row {row}. {error}") from error
