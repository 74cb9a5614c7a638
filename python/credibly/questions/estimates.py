"""Some quantities with their uncertainty, from a fit or from a posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from credibly.errors import InputError, UndefinedError
from credibly.model.family import Family
from credibly.numeric import Array, norm, read_only, special
from credibly.options import fraction, tail_probability
from credibly.plot.canvas import Axes
from credibly.plot.intervals import draw_intervals
from credibly.questions import studentized_range
from credibly.results.summary import ShownAsSummary, Summary, interval_columns, numbers, probability
from credibly.results.table import Table

MAX_PAIRS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(ShownAsSummary):
    """The answer to a question, such as `result.effect()`, `means()` or `contrast()`.

    A fit's errors come from the delta method. A posterior's are those of its draws. What the design
    cannot estimate is NaN.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> effect = cr.fit("score ~ hours", table).effect("hours", between=(2, 4))
    >>> effect.estimate.round(2), effect.stderr.round(2)
    (array([8.17]), array([0.62]))
    """

    _title: str
    _labels: dict[str, list[str]]
    _values: Array
    """A row for each quantity: its draws, or its estimate and then a root of its covariance."""
    _freedom: Callable[[Array], Any] | None
    """A fit's degrees of freedom, from such a root."""
    _link: Family | None = None
    """On whose scale a fit's intervals are symmetric."""
    _are_means: bool = False
    _compared: int = 0
    """For the pairs of means, how many means each set has."""
    _notes: tuple[str, ...] = ()
    _paired: "tuple[Estimates, Estimates] | None" = None
    """The two sides of differences, if those have a link."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            ", ".join(filter(None, row)) for row in zip(*self._labels.values(), strict=True)
        )

    @cached_property
    def estimate(self) -> Array:
        """Of a posterior, the mean."""
        return read_only(self._values[:, 0].copy() if self._freedom else self._values.mean(axis=1))

    @cached_property
    def stderr(self) -> Array:
        """Of a posterior, the standard deviation."""
        values = self._values
        if self._freedom and values.shape[1] == 1:
            return np.full(len(values), np.nan)
        return read_only(norm(values[:, 1:]) if self._freedom else values.std(axis=1, ddof=1))

    @property
    def root(self) -> Array:
        """A matrix that, times its transpose, is their covariance."""
        if self._freedom:
            return read_only(self._values[:, 1:])
        centred = self._values - self.estimate[:, None]
        return np.asarray(centred / (centred.shape[1] - 1) ** 0.5)

    @property
    def draws(self) -> Array:
        """A posterior's, as draws by quantities."""
        if self._freedom:
            raise UndefinedError("A fit has no draws or probabilities. Use pvalues or interval().")
        return read_only(self._values.T)

    @cached_property
    def _df(self) -> Any:
        if not self._freedom:
            raise UndefinedError("A posterior has no p-values. Use probability() or interval().")
        return self._freedom(np.nan_to_num(self._values[:, 1:]))

    @cached_property
    def pvalues(self) -> Array:
        """A fit's two-sided tests of zero. Those of `pairs` have Tukey's adjustment, and are made
        on the link's scale."""
        if self._paired:
            first, second = (one._linked for one in self._paired)
            return replace(self, _values=first - second, _paired=None).pvalues
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.abs(self.estimate / self.stderr)
        if self._compared > 2:
            return studentized_range.tail(sizes, self._compared, self._df)
        return np.asarray(2 * special().stdtr(self._df, -sizes))

    def probability(self, *, above: float | None = None, below: float | None = None) -> Array:
        """For each of a posterior's quantities, the probability that it lies within the limits.

        Parameters
        ----------
        above, below : float, optional
            At least one is needed.

        Returns
        -------
        ndarray
        """
        if above is None and below is None:
            raise InputError("Give a limit, as in probability(above=0).")
        low, high = -np.inf if above is None else above, np.inf if below is None else below
        shares = np.mean((self.draws > low) & (self.draws < high), axis=0)
        return np.where(np.isnan(self.estimate), np.nan, shares)

    def interval(self, level: float = 0.95) -> Array:
        """Confidence or credible intervals. A fit's `pairs` have Tukey's, which hold together.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        ndarray
            The lower and upper end for each quantity.
        """
        tail = tail_probability(level)
        if not self._freedom:
            return np.quantile(self._values, [tail, 1 - tail], axis=1).T
        critical = -special().stdtrit(self._df, tail)
        if self._compared > 2:
            each, places = np.unique(np.round(self._df, 1), return_inverse=True)
            critical = studentized_range.critical(2 * tail, self._compared, each)[places]
        if self._paired is None:
            return self._ends(critical)
        # Zou and Donner (2008) combine the two sides' own intervals, which may be lopsided.
        first, second = self._paired
        own, other = (np.abs(one._ends(critical).T - one.estimate) for one in self._paired)
        with np.errstate(all="ignore"):
            correlation = np.vecdot(first.root, second.root) / (first.stderr * second.stderr)
            reach = np.sqrt(own**2 + other[::-1] ** 2 - 2 * correlation * own * other[::-1])
        return np.asarray(self.estimate[:, None] + reach.T * [-1, 1])

    @property
    def _linked(self) -> Array:
        """A fit's values on the link's scale."""
        assert self._link is not None
        linear = self._link.linear(self.estimate)[:, None]
        return np.hstack([linear, self.root * np.exp(-self._link.log_derivative(linear))])

    def _ends(self, critical: Array) -> Array:
        """So many standard errors to each side, on the scale of any link."""
        if self._link is None:
            return np.asarray(self.estimate[:, None] + np.outer(critical * self.stderr, [-1, 1]))
        own = replace(self, _values=self._linked, _link=None)
        return self._link.mean(own._ends(critical), ())

    def pairs(self) -> "Estimates":
        """The difference between every two means, within each level of `by` and each class.

        Returns
        -------
        Estimates
        """
        if not self._are_means:
            raise UndefinedError("pairs() is for the result of means().")
        (heading, levels), *others = self._labels.items()
        sets: dict[tuple[str, ...], list[int]] = {}
        for k in range(len(levels)):
            sets.setdefault(tuple(own[k] for _, own in others), []).append(k)
        if not 0 < len(levels) * ((size := len(levels) // len(sets)) - 1) <= 2 * MAX_PAIRS:
            raise InputError(f"pairs() needs two or more levels, and up to {MAX_PAIRS:,} pairs.")
        pairs = [pair for places in sets.values() for pair in combinations(places, 2)]
        first, second = np.transpose(pairs)
        labels = {heading: [f"{levels[a]} - {levels[b]}" for a, b in pairs]}
        labels |= {name: [own[k] for k in first] for name, own in others}
        title = f"Differences of {self._title[0].lower()}{self._title[1:]}"
        left, right = (replace(self, _values=self._values[one]) for one in (first, second))
        paired = (left, right) if self._freedom and self._link else None
        values = left._values - right._values
        return Estimates(title, labels, values, self._freedom, _compared=size, _paired=paired)

    def table(self, level: float = 0.95) -> Table:
        """A row for each quantity.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Table
            The labels, then `estimate`, `stderr`, `lower`, `upper`, and a fit's `pvalue`.
        """
        low, high = self.interval(level).T
        columns = {"estimate": self.estimate, "stderr": self.stderr, "lower": low, "upper": high}
        columns |= {"pvalue": self.pvalues} if self._freedom else {}
        labels = {
            k + "_" * (k in columns): np.array(own, object) for k, own in self._labels.items()
        }
        return Table(labels | columns)

    def summary(self, level: float = 0.95) -> Summary:
        """The text that it prints as.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Summary
        """
        first, second = ("estimate", "stderr") if self._freedom else ("mean", "sd")
        cells: Any = {first: numbers(self.estimate, self.stderr), second: numbers(self.stderr)}
        cells |= interval_columns(level, self.interval(level), self.stderr)
        if self._freedom and not self._are_means:
            cells["p"] = list(map(probability, self.pvalues))
        notes = ["Tukey's adjustment applies."] if self._freedom and self._compared > 2 else []
        notes += ["A dash marks what the rows cannot tell."] * bool(np.isnan(self.stderr).any())
        labels = {k + "_" * (k in cells): own for k, own in self._labels.items()}
        return Summary(self._title, labels | cells, [*notes, *self._notes], list(labels))

    def plot(self, *, level: float = 0.95, ax: "Axes | None" = None) -> Axes:
        """The estimates with their intervals."""
        has_errors = np.isfinite(self.stderr).any()
        shares = (fraction("level", level), 0.5) if has_errors else ()
        # What all the rows share is said once.
        varied = {k: own for k, own in self._labels.items() if len(set(own)) > 1} or self._labels
        shared = [_named(k, own[0]) for k, own in self._labels.items() if k not in varied]
        names = [", ".join(map(_named, varied, row)) for row in zip(*varied.values(), strict=True)]
        text = self._title + (f": {', '.join(shared)}" if shared else "")
        text += f",\nwith 50% and {100 * level:g}% intervals" if shares else ""
        intervals = list(map(self.interval, shares))
        return draw_intervals(names, self.estimate, intervals, text, ax, not self._are_means)


def _named(heading: str, label: str) -> str:
    return label if heading in ("predictor", "change", "contrast") else f"{heading} {label}"
