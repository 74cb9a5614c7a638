"""Leave-one-out cross-validation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from credibly._core import Evidence
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised, check_row_count
from credibly.errors import InputError, UndefinedError, counted, silenced, warn
from credibly.model.model import Model
from credibly.numeric import Array, chunks, filled, read_only
from credibly.options import flag
from credibly.results.summary import (
    ShownAsSummary,
    Summary,
    formatted,
)


def total_error(terms: Array, frequencies: Array) -> float:
    """The standard error of a sum of terms, each the total of some equal rows."""
    count = frequencies.sum()
    squares = frequencies @ (terms / frequencies - terms.sum() / count) ** 2
    return float(np.sqrt(squares * count / (count - 1))) if count > 1 else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class Loo(ShownAsSummary):
    """How well the model predicts each row from the others. Make one with `Posterior.loo`.

    Arrays cover the rows that count or, under `loo(group=...)`, that group's levels.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> post = cr.posterior("score ~ hours", table, seed=0)
    >>> loo = post.loo()
    >>> round(loo.elpd, 1), loo.pointwise.shape
    (-13.1, (6,))
    """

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
    group: str | None = None
    """The group whose whole levels took the place of rows, if any did."""

    @property
    def _unit(self) -> str:
        return "row" if self.group is None else "level"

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
        """The effective number of parameters. It is infinite if the posterior lets the fit pass
        through every row with no noise."""
        return float(np.sum(self.in_sample - self.pointwise))

    @property
    def shortfall(self) -> str:
        return f"{counted(len(self.unreliable), self._unit)} needed a refit"

    @property
    def extent(self) -> str:
        """What was left out in turn, in words."""
        return counted(self.n_rows, self._unit) + (
            "" if self.group is None else f" of {self.group}"
        )

    def summary(self) -> Summary:
        """A table of the score and its error.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        estimates, errors = formatted([self.elpd, self.p_loo], ".2f"), [f"{self.se:.2f}", "-"]
        notes = ["in closed form"]
        if not np.isnan(self.pareto_k).all():
            notes = [f"by Pareto-smoothed importance sampling; largest k {self.pareto_k.max():.2f}"]
        if self.refitted:
            notes[0] += f"; {counted(len(self.refitted), self._unit)} refitted"
        if self.unreliable:
            notes.insert(0, f"NOT RELIABLE: {self.shortfall}.")
        title = f"Leave-one-out cross-validation: {self.extent}"
        return Summary(title, {"": ["elpd", "p_loo"], "estimate": estimates, "se": errors}, notes)


def by_shortcut(table: Array, frequencies: Array, group: str | None = None) -> Loo:
    """The score before any refits, from a table as `CrossValidated._leave_out` gives it."""
    columns = table.T.copy()
    columns[:2] *= frequencies
    pointwise, in_sample, shapes, doubtful = read_only(columns)
    unreliable = tuple(np.flatnonzero(doubtful).tolist())
    return Loo(pointwise, in_sample, shapes, (), unreliable, read_only(frequencies), group)


class CrossValidated(ABC):
    """Leave-one-out scores, from a shortcut and from refits where that fails."""

    model: Model

    @abstractmethod
    def _leave_out(self, rows: Rows) -> Array:
        """For each row that counts: its log density without it and with it, any Pareto shape, and
        whether it needs a refit."""

    @abstractmethod
    def _refitted(self, data: Summarised) -> Self:
        """The same model of other rows."""

    @property
    @abstractmethod
    def _tuning(self) -> Evidence | None:
        """Under `prior="evidence"`, what the prior was tuned to maximise."""

    def _score_by(self, others: Self, row: Rows) -> float:
        """The log density of one row under the posterior of all the others."""
        return float(others._leave_out(row)[0, 1])

    def loo(self, *, group: str | None = None, refit: bool = True) -> Loo:
        """Leave-one-out cross-validation.

        It is in closed form for an exact posterior, and otherwise by Pareto-smoothed importance
        sampling.

        Parameters
        ----------
        group : str, optional
            One of the model's groups. Each of its levels is then left out whole, which scores the
            prediction of an unseen level.
        refit : bool
            Whether to leave out in earnest the rows for which that is unreliable, at the cost of
            one fit each.

        Returns
        -------
        Loo
        """
        if group is None:
            found = self._full_loo if flag("refit", refit) else self._rough_loo
        else:
            found = self._loo_by(group, flag("refit", refit))
        if found.unreliable:
            warn(f"{found.shortfall} for a reliable score.")
        return found

    def _loo_by(self, group: str, refit: bool) -> Loo:
        raise InputError(f"The model has no group effects, so there is no group {group!r:.80}.")

    @cached_property
    def _rough_loo(self) -> Loo:
        rows = self.model.repeating_rows("loo")
        table, counted_rows = self._leave_out(rows), np.flatnonzero(rows.mask)
        if (tuning := self._tuning) is not None:
            for part in chunks(len(counted_rows), rows.schema.width + 100):
                some = counted_rows[part]
                with np.errstate(all="ignore"):
                    table[part, 0] = tuning.leave_out(rows.as_new(some), rows.y[some])
            table[:, 2], table[:, 3] = np.nan, np.isnan(table[:, 0])
        return by_shortcut(table, filled(rows.frequencies, 1.0, len(rows))[counted_rows])

    @cached_property
    def _full_loo(self) -> Loo:
        if not self._rough_loo.unreliable:
            return self._rough_loo
        rows = self.model.repeating_rows("loo")
        counted_rows = np.flatnonzero(rows.mask).tolist()

        def score_without(place: int) -> float:
            others = self._without(rows.without(row := counted_rows[place]), f"row {row}")
            return self._score_by(others, rows.only(slice(row, row + 1)))

        return self._refitting(self._rough_loo, score_without)

    def _refitting(self, rough: Loo, score_without: Callable[[int], float]) -> Loo:
        pointwise = rough.pointwise.copy()
        with closing(self.model.execution.progress_bar()) as bar:
            for done, place in enumerate(rough.unreliable):
                bar.report("refitting", done, len(rough.unreliable))
                pointwise[place] = score_without(place) * rough.frequencies[place]
        pointwise = read_only(pointwise)
        return replace(rough, pointwise=pointwise, refitted=rough.unreliable, unreliable=())

    def _without(self, rest: Rows, left_out: str) -> Self:
        """The posterior of the `rest`."""
        try:
            data = self.model.summarise(rest)
            check_row_count(data.statistics.n_rows, 1)
            with silenced():
                others = self._refitted(data)
            if others.model.rank < self.model.rank:
                raise InputError("It alone fixes a coefficient that has a flat prior.")
        except InputError as error:
            raise UndefinedError(f"The other rows cannot predict {left_out}. {error}") from error
        return others
