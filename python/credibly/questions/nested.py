"""Fits of the same rows, side by side: their coefficients, and tests of nested ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import Rows
from credibly.data.statistics import are_alike, summarise
from credibly.errors import InputError
from credibly.numeric import norm
from credibly.questions.hypotheses import Test
from credibly.results.table import Table, unused_heading


def check_restricted(fits: Mapping[Any, Any]) -> None:
    """A restricted likelihood is that of the residuals, which differ with the columns."""
    restricted = [name for name, fit in fits.items() if getattr(fit, "method", None) == "reml"]
    if not restricted:
        return
    first = fits[restricted[0]]
    for name, fit in fits.items():
        has_columns = fit.names == first.names and _spans(fit, first) and _spans(first, fit)
        if name not in restricted or not has_columns:
            raise InputError(
                f"{restricted[0]!r} and {name!r} cannot be compared: a REML fit compares only with "
                'another of the same coefficients. Fit them with method="ml".'
            )


def has_statistics_of(larger: Any, smaller: Any) -> bool:
    """Whether one fit's sufficient statistics are a part of the other's. That shows, with no need
    of the rows, that they share a response and that the first has all the second's columns."""
    for fit in larger, smaller:
        model, schema = fit.model, fit.model.schema
        has_more = schema.weighted or schema.has_offset or schema.groupings or fit.absorbed
        if has_more or not model.family.has_statistics or model.statistics.sums.is_wide:
            return False
    big, small = larger.model, smaller.model
    places = {name: column for column, name in enumerate(big.schema.names)}
    columns = [places.get(name) for name in small.schema.names]
    # Any two standardised responses have the same mean and sd, so the names must agree too.
    if None in columns or small.intercept > big.intercept or larger.response != smaller.response:
        return False
    return are_alike(big.statistics.sums.reordered(columns), small.statistics.sums)


def _spans(larger: Any, smaller: Any) -> bool:
    """Whether one's columns and offset can make any linear predictor of the other's. One that is
    drawn at random stands for them all."""
    big, small = (fit.model.rows("compare") for fit in (larger, smaller))
    statistics, execution = smaller.model.statistics, larger.model.execution
    sizes = np.where(
        statistics.is_constant[:-1], np.abs(statistics.means[:-1]), statistics.sds[:-1]
    )
    line = np.zeros((1 + len(sizes), 2))
    line[:, 0] = np.random.default_rng(0).standard_normal(len(line))
    line[:, 0] *= np.append(smaller.model.intercept, 1 / np.where(sizes > 0, sizes, 1))
    target = _core.evaluate_linear(line, small.x, small.offset, big.offset, execution)
    counts = None if big.weights is None else big.mask.astype(np.float64)
    rows = Rows(big.schema, big.x, target, counts)
    misses = summarise(rows, larger.model.intercept, execution)
    left = larger.model.with_data(misses).regress(misses).residual_norm
    return bool(left <= 1e-8 * norm(target[big.mask]))


def _is_nested(smaller: Any, larger: Any) -> bool:
    """Only columns may differ. A test at a parameter's bound has another distribution."""

    def rest(fit: Any) -> Any:
        schema = fit.model.schema
        groups = [(one.name, one.names, one.blocks) for one in schema.groupings]
        others = fit.n_params - fit.rank, [one[:2] for one in schema.varied], list(fit.absorbed)
        return fit.model.family, groups, others, fit.is_classical

    if rest(smaller) != rest(larger) or not larger.is_classical or smaller.rank >= larger.rank:
        return False
    if has_statistics_of(larger, smaller):
        return True
    weights = (fit.model.rows("compare").weights for fit in (smaller, larger))
    return np.array_equal(*weights) and _spans(larger, smaller)


def nested_tests(fits: Mapping[str, Any]) -> Table:
    """Each fit against the largest that is nested in it."""
    ordered, rows = sorted(fits, key=lambda name: fits[name].n_params), []
    for k, name in enumerate(ordered):
        fit = fits[name]
        null = next((one for one in ordered[:k][::-1] if _is_nested(fits[one], fit)), None)
        if null is None:
            continue
        gain, freedom = 2 * (fit.log_likelihood - fits[null].log_likelihood), np.inf
        if hasattr(fit, "rss"):
            gain, freedom = (fits[null].rss - fit.rss) / fit.sigma**2, fit.df_residual
        test = Test.of(max(gain, 0.0), fit.rank - fits[null].rank, freedom)
        kind = "F" if freedom < np.inf else "likelihood ratio"
        rows.append((name, null, kind, test.df, test.statistic, test.pvalue))
    headings = "model", "against", "test", "df", "statistic", "pvalue"
    return Table({heading: [row[k] for row in rows] for k, heading in enumerate(headings)})


def side_by_side(results: Mapping[str, Any]) -> Table:
    names = list(dict.fromkeys(name for one in results.values() for name in one.names))
    columns: dict[str, Any] = {"parameter": np.array(names, object)}
    for label, result in results.items():
        own = list(result.table().items())
        for suffix, values in ("", own[1][1]), (f" {own[2][0]}", own[2][1]):
            heading = unused_heading(label + suffix, columns)
            by_name = dict(zip(result.names, values, strict=True))
            columns[heading] = [by_name.get(name, np.nan) for name in names]
    return Table(columns)
