"""Leave-one-out cross-validation."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from credibly.data.rows import Rows
from credibly.data.statistics import check_row_count, summarise
from credibly.errors import InputError, UndefinedError, counted, silenced
from credibly.numeric import Array, chunks, filled, read_only
from credibly.results.summary import Summary

if TYPE_CHECKING:
    from credibly.results.posterior import Posterior


def total_error(terms: Array, frequencies: Array) -> float:
    """The standard error of a sum of terms, each the total of some equal rows."""
    count = frequencies.sum()
    squares = frequencies @ (terms / frequencies - terms.sum() / count) ** 2
    return float(np.sqrt(squares * count / (count - 1))) if count > 1 else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """How well the model predicts each row from the others. Arrays cover the rows that count."""

    pointwise: Array
    """The log density of each row under the posterior of the rest, times its frequency."""
    in_sample: Array
    """The same under the posterior of all rows."""
    pareto_k: Array
    """The tail shape of each row's importance weights, or NaN where a formula took their place."""
    refitted: tuple[int, ...]
    """The positions of the rows that were left out in earnest, since the shortcut failed."""
    unreliable: tuple[int, ...]
    """The positions of the rows that needed that, and did not get it."""
    frequencies: Array
    """How many equal rows each stands for. They are left out one at a time."""

    @property
    def n_rows(self) -> int:
        return int(self.frequencies.sum())

    @property
    def elpd(self) -> float:
        """The expected log predictive density: the sum of `pointwise`. Higher is better."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`, from the variation among rows."""
        return total_error(self.pointwise, self.frequencies)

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
        title = f"Leave-one-out cross-validation: {counted(self.n_rows, 'row')}"
        return Summary(title, ["", "estimate", "se"], rows, notes)

    def __repr__(self) -> str:
        return str(self.summary())


def without_refits(posterior: "Posterior") -> Loo:
    rows = posterior._repeating_rows("loo")
    table, counted_rows = posterior._leave_out(rows), np.flatnonzero(rows.mask)
    if (tuning := posterior._tuning) is not None:
        for part in chunks(len(counted_rows), rows.schema.width + 100):
            some = counted_rows[part]
            with np.errstate(all="ignore"):
                table[part, 0] = tuning.leave_out(rows.as_new(some), rows.y[some])
        table[:, 2], table[:, 3] = np.nan, np.isnan(table[:, 0])
    frequencies = read_only(filled(rows.frequencies, 1.0, len(rows))[counted_rows])
    table[:, :2] *= frequencies[:, None]
    pointwise, in_sample, shapes, doubtful = read_only(table.T.copy())
    unreliable = tuple(np.flatnonzero(doubtful).tolist())
    return Loo(pointwise, in_sample, shapes, (), unreliable, frequencies)


def with_refits(posterior: "Posterior", rough: Loo) -> Loo:
    rows, pointwise = posterior._repeating_rows("loo"), rough.pointwise.copy()
    counted_rows = np.flatnonzero(rows.mask)
    with closing(posterior._execution.progress_bar()) as bar:
        for done, place in enumerate(rough.unreliable):
            bar.report("refitting", done, len(rough.unreliable))
            score = _score_without(posterior, rows, int(counted_rows[place]))
            pointwise[place] = score * rough.frequencies[place]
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
