"""The questions that every regression result answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from credibly.types import Column, Groups, TableLike

if TYPE_CHECKING:
    from credibly.questions.estimates import Estimates


class Questions:
    def effect(
        self,
        predictor: str | int | Sequence[str] | None = None,
        *,
        between: Sequence[Any] | None = None,
        by: str | int | None = None,
        at: Mapping[str, Any] | None = None,
        data: TableLike | None = None,
        offset: Column | None = None,
        exposure: Column | None = None,
        groups: Groups = True,
    ) -> Estimates:
        """How much a predictor changes the mean response, on average over the rows.

        For a number it is the slope, through every term that holds it. For a factor it is each
        level against the baseline. With several classes, each has a row.

        Parameters
        ----------
        predictor : str, int or list, optional
            By default, each in turn.
        between : pair of values, optional
            Gives the change from the first value to the second, in place of the slope.
        by : str or int, optional
            A predictor, each of whose levels gets the average of its own rows.
        at : dict, optional
            Sets some predictors to a value in every row, or to each of a list of values.
        data : array or data frame, optional
            The rows to average over. By default, the training rows.
        offset, exposure : array or column name, optional
            As in `predict`. They go with `data`.
        groups : bool, or labels
            As in `predict`. False gives the effect in the population of levels.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> import credibly as cr
        >>> fit = cr.fit([1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1], family="binomial")
        >>> fit.effect().estimate.round(3)
        array([0.159])
        """
        from credibly.questions.effects import average_effects

        beside = {"offset": offset, "exposure": exposure, "groups": groups}
        return average_effects(self, predictor, between, by, at, data, **beside)

    def means(
        self,
        factor: str | int | Sequence[str],
        *,
        by: str | int | None = None,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
    ) -> Estimates:
        """The marginal mean of each level of a factor. `pairs()` on the result compares them.

        Numbers are at their means. The linear predictor is averaged equally over the levels of
        other factors, with any offset and group effects at zero.

        Parameters
        ----------
        factor : str, int or list
            A categorical predictor, or several for each combination of their levels.
        by : str or int, optional
            Another, each of whose levels gets its own means.
        at : dict, optional
            Sets other predictors to a value, or to each of a list of values. If `factor` is a
            number, it gives that one's values too.
        scale : {"response", "link"}
            "link" leaves the means on the linear predictor's scale.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> import credibly as cr
        >>> fit = cr.fit("y ~ shop", {"y": [1, 2, 6, 7], "shop": ["east", "east", "west", "west"]})
        >>> fit.means("shop").estimate.round(1)
        array([1.5, 6.5])
        """
        from credibly.questions.means import marginal_means

        return marginal_means(self, factor, by, at, scale)

    def contrast(self, expressions: str | Sequence[str]) -> Estimates:
        """Any expression in the parameters, such as "a - b" or "exp(10 * age)".

        Parameters
        ----------
        expressions : str or list of str
            They have the operators and functions of a formula's `I()`, and the result's `names`.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> cr.fit("score ~ hours", table).contrast("(80 - intercept) / hours").estimate.round(1)
        array([7.9])
        """
        from credibly.questions.contrasts import contrasts

        return contrasts(self, expressions)
