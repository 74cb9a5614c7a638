"""`SufficientStatistics`, as users make and save them."""

from os import PathLike
from typing import TYPE_CHECKING, Any, Self, cast

from credibly.data import statistics
from credibly.data.read import ReadOptions, read_data, read_further
from credibly.data.response import Support
from credibly.data.updating import adds_levels_to
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.types import By, Column, TableLike

if TYPE_CHECKING:
    from credibly.results.fit import Fit
    from credibly.results.posterior import Posterior


class SufficientStatistics(statistics.SufficientStatistics):
    """The count, means and centred cross-products of some rows.

    Make them with `from_data`, merge them with `+`, and pass them to `fit`, `posterior` or
    `Posterior.update` in place of `X` and `y`. Their size does not depend on the rows.

    Parameters
    ----------
    sums, schema, n_dropped, groups
        The totals, what is known of the columns, how many rows were left out for missing values,
        and the totals of each level of any groups. `from_data` makes them all.

    Examples
    --------
    >>> import credibly as cr
    >>> first = cr.SufficientStatistics.from_data([0, 1], [1, 3])
    >>> second = cr.SufficientStatistics.from_data([2, 3], [4, 8])
    >>> first + second
    <SufficientStatistics of 4 rows, 1 predictor>
    >>> cr.fit(first + second).params.round(2).tolist()
    [0.7, 2.2]
    """

    @classmethod
    def from_data(
        cls,
        X: TableLike | str,
        y: TableLike | None = None,
        weights: Column | None = None,
        *,
        frequencies: Column | None = None,
        offset: Column | None = None,
        groups: By | None = None,
        like: "SufficientStatistics | Fit | Posterior | None" = None,
        missing: str = "raise",
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """The statistics of some rows, however few.

        Parameters
        ----------
        X, y : array or data frame
            The predictors and the response, or a formula and its frame.
        weights, frequencies, offset : array, number or column name, optional
            As in `fit`.
        groups : column name, array of labels or a list of them, optional
            As in `fit`. Later rows may bring new levels.
        like : SufficientStatistics, Fit or Posterior, optional
            Earlier statistics or a Gaussian result, whose levels and transforms these then share.
            The rows of a formula's model are then one frame.
        missing : {"raise", "drop"}
            What to do with a row that lacks a value.
        threads, progress : optional
            As in `fit`.

        Returns
        -------
        SufficientStatistics

        Examples
        --------
        >>> import credibly as cr
        >>> monday = {"y": [1, 2, 6], "shop": ["east", "east", "west"]}
        >>> first = cr.SufficientStatistics.from_data("y ~ shop", monday)
        >>> later = cr.SufficientStatistics.from_data({"y": [7], "shop": ["west"]}, like=first)
        >>> (first + later).names
        ('shop[T.west]',)
        >>> (first + later).means.tolist()
        [0.5, 4.0]
        """
        side: dict[str, Any] = {"weights": weights, "frequencies": frequencies, "offset": offset}
        side["groups"] = groups
        real, execution = Support("real"), Execution(threads, progress)
        if like is None:
            how = ReadOptions(missing, execution, may_be_empty=True)
            data, intercept = read_data(X, y, side, real, how)
            if not intercept:
                raise InputError("The statistics of a formula need its intercept.")
        else:
            schema = _schema_of(like)
            x: Any = X
            if isinstance(X, str) and " ".join(X.strip().splitlines()) == schema.formula:
                x, y = y, None
            may_grow = isinstance(like, statistics.SufficientStatistics) or None
            rows = read_further(schema, real, x, y, missing, side, may_grow)
            data = statistics.summarise(rows, True, execution)
        found = data.statistics
        return cls(found.sums, found.schema, found.n_dropped, found.groups)

    def __add__(self, other: Self) -> Self:
        if isinstance(other, statistics.SufficientStatistics):
            for earlier, later in (self, other), (other, self):
                if adds_levels_to(later.schema, earlier.schema):
                    return later + cast(Self, earlier.with_columns_of(later.schema))
        return super().__add__(other)

    def save(self, path: str | PathLike[str]) -> None:
        """Write them to one file, atomically, for `credibly.load`.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced.

        Examples
        --------
        >>> import tempfile
        >>> import credibly as cr
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cr.SufficientStatistics.from_data([0, 1, 2], [1, 3, 4]).save(f"{folder}/sums")
        ...     print(cr.load(f"{folder}/sums"))
        <SufficientStatistics of 3 rows, 1 predictor>
        """
        from credibly.io.archive import save

        plain = statistics.SufficientStatistics(self.sums, self.schema, self.n_dropped, self.groups)
        save(plain, repr(self), path)


def _schema_of(like: Any) -> Any:
    if isinstance(like, statistics.SufficientStatistics):
        if like.schema.formula is not None and not like.n_rows:
            raise InputError("like has no rows, so it has not learnt the terms of its formula.")
        return like.schema
    if getattr(like, "family", None) != "gaussian" or not hasattr(like, "n_rows"):
        raise InputError(f"like must be statistics or a Gaussian result, not {like!r:.80}.")
    return like.model.schema
