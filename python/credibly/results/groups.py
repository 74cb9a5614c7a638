"""One group's effects, as a result shows them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from credibly.errors import counted
from credibly.formula.groupings import Grouping
from credibly.model.group_prior import are_correlated
from credibly.numeric import Array, chunks, norm, special
from credibly.options import fraction, tail_probability
from credibly.plot.canvas import Axes
from credibly.results.summary import Summary, formatted, number
from credibly.results.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class GroupEffects:
    """The effects of a group's levels, and the population that they come from.

    A result has one for each group, in `groups`. All are on the scale of the linear predictor.
    Those of a posterior are its means, sds and credible intervals, and it adds the effects'
    `draws`, `r_hat` and `ess`.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"y": [3, 4, 5, 7, 9, 8, 1, 2, 3], "farm": list("aaabbbccc")}
    >>> farm = cr.fit("y ~ (1 | farm)", table).groups["farm"]
    >>> farm.levels, farm.sd.round(2)
    (('a', 'b', 'c'), array([3.]))
    >>> farm.effects[:, 0].round(2)
    array([-0.64,  3.21, -2.57])
    """

    grouping: Grouping
    """How it is read from the data, for the library's other parts."""
    levels: tuple[str, ...]
    """The labels, as text."""
    effects: Array
    """Levels by `names`: how far each level is from the coefficients, as conditional modes."""
    effect_sds: Array
    """Their conditional sds, which take the other parameters as known."""
    _root: Array
    _profile: Callable[[float], Array]

    @property
    def name(self) -> str:
        """Its grouping column, or several with colons between them."""
        return self.grouping.name

    @property
    def names(self) -> tuple[str, ...]:
        """Of the effects that each level has, such as "intercept" and a predictor."""
        return self.grouping.names

    @property
    def sd(self) -> Array:
        """Of each effect, over the population of levels."""
        return self._averaged(norm(self._root))

    @property
    def cov(self) -> Array:
        """The covariance matrix of a level's effects, over the population."""
        return self._averaged(self._root @ self._root.mT)

    @property
    def corr(self) -> Array:
        """Their correlation matrix. It is NaN beside an sd of zero, if a correlation is fitted."""
        sds = norm(self._root)
        unit = self._root / np.where(sds > 0, sds, np.nan)[..., None]
        found = np.where(self._correlated, np.clip(self._averaged(unit @ unit.mT), -1, 1), 0.0)
        np.fill_diagonal(found, 1.0)
        return found

    @property
    def _correlated(self) -> Any:
        return are_correlated(self.grouping)

    def _averaged(self, values: Array) -> Array:
        """Over any chains and draws, which come first in the root."""
        return np.asarray(values.mean(axis=tuple(range(self._root.ndim - 2))))

    @property
    def is_singular(self) -> bool:
        """Whether an sd is zero, or some effects are perfectly correlated."""
        return not self._root.any(axis=-2).all()

    def sd_interval(self, level: float = 0.95) -> Array:
        """Confidence intervals for `sd`, from the profile of the likelihood that was maximised.

        Parameters
        ----------
        level : float
            The confidence, between 0 and 1.

        Returns
        -------
        ndarray
            Two ends for each of `names`. An end that the search could not find is NaN.
        """
        return self._profile(fraction("level", level))

    def interval(self, level: float = 0.95) -> Array:
        """Normal intervals for `effects`, from their conditional sds.

        Parameters
        ----------
        level : float
            The probability inside, between 0 and 1.

        Returns
        -------
        ndarray
            Levels by `names` by two ends.
        """
        reach = -special().ndtri(tail_probability(level)) * self.effect_sds
        return np.stack([self.effects - reach, self.effects + reach], axis=-1)

    def table(self, level: float = 0.95) -> Table:
        """A row for each effect of each level, with its conditional sd and its `interval`."""
        lower, upper = self.interval(level).reshape(-1, 2).T
        labels = {
            "level": np.array(self.levels, dtype=object).repeat(len(self.names)),
            "effect": np.tile(np.array(self.names, dtype=object), len(self.levels)),
        }
        values = {"estimate": self.effects.ravel(), "sd": self.effect_sds.ravel()}
        return Table({**labels, **values, "lower": lower, "upper": upper})

    def plot(
        self, name: str | int | None = None, *, level: float = 0.95, ax: "Axes | None" = None
    ) -> Any:
        """A caterpillar plot: the levels in order of their effects, with intervals.

        Parameters
        ----------
        name : str or int, optional
            One of `names`. By default the first four have a panel each, in the first's order.
        level : float
            The probability inside each interval.
        ax : matplotlib axes, optional
            To draw one effect on. By default, a new figure.

        Returns
        -------
        matplotlib axes
            An array of them, if there are several panels.
        """
        from credibly.plot.caterpillar import draw_caterpillar

        return draw_caterpillar(self, name, level, ax)

    def cells(self) -> Iterable[list[str]]:
        """Its lines in a summary."""
        corr = np.where(self._correlated, self.corr, np.nan)
        for row, (name, sd) in enumerate(zip(self.names, self.sd, strict=True)):
            earlier = (
                formatted(corr[row, :row], "5.2f") if self._correlated[row, :row].any() else []
            )
            first = ["", ""] if row else [self.name, f"{len(self.levels):,}"]
            yield [*first, name, number(sd), " ".join(f"{one:>5}" for one in earlier)]

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {counted(len(self.levels), 'level')}; see .table()>"


@dataclass(frozen=True, eq=False, repr=False)
class GroupPosterior(GroupEffects):
    """A group of a posterior."""

    _profile: Any = field(default=None, init=False)
    draws: Array
    """The effects', as chains by draws by levels by `names`."""
    r_hat: Array
    """Levels by `names`: each effect's split R-hat."""
    ess: Array
    """Levels by `names`: how many independent draws would find each effect's mean as well."""

    def sd_interval(self, level: float = 0.95) -> Array:
        """Equal-tailed credible intervals for `sd`, with two ends for each of `names`."""
        return _ends(norm(self._root), level)

    def interval(self, level: float = 0.95) -> Array:
        """Equal-tailed credible intervals for `effects`, as levels by `names` by two ends."""
        parts = chunks(len(self.levels), self.draws[:, :, 0].size)
        return np.concatenate([_ends(self.draws[:, :, part], level) for part in parts])

    def table(self, level: float = 0.95) -> Table:
        """A row for each effect of each level, with its mean, sd, `interval` and diagnostics."""
        return Table({**super().table(level), "r_hat": self.r_hat.ravel(), "ess": self.ess.ravel()})


def _ends(draws: Array, level: float) -> Array:
    tail = tail_probability(level)
    return np.moveaxis(np.quantile(draws, [tail, 1 - tail], axis=(0, 1)), 0, -1)


def sd_table(groups: Iterable[GroupEffects], sigma: float | None) -> Summary:
    """The groups' sds and correlations, above any sd of the noise."""
    lines = [line for group in groups for line in group.cells()]
    lines += [] if sigma is None else [["residual", "", "", number(sigma), ""]]
    columns = zip(
        ("group", "levels", "effect", "sd", "corr"), zip(*lines, strict=True), strict=True
    )
    shown = {heading: cells for heading, cells in columns if any(cells)}
    return Summary("", {**shown}, [], ("group", "effect", "corr"))
