"""Tests of several parameters at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from credibly.distributions.real import Flat
from credibly.errors import ConvergenceError, SeparationError, UndefinedError, warn
from credibly.model.design import Aliasing
from credibly.model.losses import SQUARES, Loss
from credibly.model.model import Model
from credibly.model.prior import AUXILIARIES, Prior
from credibly.model.specification import Regression
from credibly.numeric import Array, norm, special
from credibly.options import choice
from credibly.questions.contrasts import contrasts
from credibly.results.table import Table

# A hypothesis that has less than this share of its error apart from the others' repeats them.
DEPENDENT = 1e-9


class Test(NamedTuple):
    """The outcome of `Fit.test`.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> round(cr.fit("score ~ hours", table).test("hours = 4").pvalue, 2)
    0.8
    """

    statistic: float
    """F, or chi-square if `df_residual` is infinite."""
    pvalue: float
    df: int
    df_residual: float

    @classmethod
    def of(cls, chi_square: float, df: int, df_residual: float) -> "Test":
        """An F statistic is the chi-square over its degrees of freedom."""
        if not df:
            return cls(np.nan, np.nan, 0, df_residual)
        if df_residual == np.inf:
            return cls(chi_square, float(special().chdtrc(df, chi_square)), df, df_residual)
        statistic = chi_square / df
        return cls(statistic, float(special().fdtrc(df, df_residual, statistic)), df, df_residual)


def _wald(values: Array, root: Array) -> tuple[float, int]:
    """The squared distance of some estimates from zero, and its degrees of freedom. The first is
    NaN if their covariance cannot measure it."""
    if not len(values) or not np.isfinite(errors := norm(root)).all() or not errors.all():
        return np.nan if len(values) else 0.0, len(values)
    root, values = root / errors[:, None], values / errors
    solution, _, rank, _ = np.linalg.lstsq(root, values, rcond=DEPENDENT)
    is_spanned = np.allclose(root @ solution, values, 1e-5, 1e-5 * np.abs(values).max())
    return float(solution @ solution) if is_spanned else np.nan, int(rank)


def _freedom(fit: Any, root: Array) -> float:
    """Of an F test's denominator, from those of independent contrasts (Fai and Cornelius, 1996)."""
    if not root.size:
        return float(np.min(fit.freedom_of(root), initial=np.inf))
    _, sizes, axes = np.linalg.svd(root / np.maximum(norm(root), 1e-300)[:, None], False)
    each = fit.freedom_of(axes[sizes >= DEPENDENT * sizes[0]])
    if each.min() <= 2 or each.min() == each.max():
        return float(each.min())
    return float(2 + 1 / np.mean(1 / (each - 2)))


def wald_test(fit: Any, hypotheses: str | Sequence[str]) -> Test:
    fit.stderr  # noqa: B018
    found = contrasts(fit, hypotheses)
    root = found.root
    chi_square, df = _wald(found.estimate, root)
    if np.isnan(chi_square):
        raise UndefinedError(
            "These hypotheses have no joint test. They contradict each other, or hold a parameter "
            "that has no error, or outnumber the clusters."
        )
    return Test.of(chi_square, df, _freedom(fit, root))


def restricted_log_likelihood(model: Model, prior: Prior, columns: Sequence[int]) -> float:
    """The maximum with the coefficients of some columns at zero."""
    absent, none = tuple(sorted({*model.aliased, *columns})), np.empty(0)
    rows = model.likelihood_rows('Unlike anova(test="wald"), a likelihood ratio')
    regression = Regression(replace(model, aliasing=Aliasing(absent, none, none, none)), prior)
    with regression.on(rows) as given:
        found: Any = regression.core.fit(*given, None, None, False)
    return float(found["log_likelihood"]) if found["is_near"] else np.nan


def _terms(model: Model) -> dict[str, tuple[set[Any], list[int]]]:
    """By name: each one's factors with the linear predictor that it is in, and its columns."""
    schema, found = model.schema, dict[str, tuple[set[Any], list[int]]]()
    if schema.expansion is None:
        return {name: ({name}, [j]) for j, name in enumerate(schema.names)}
    starts = accumulate((term.size for term in schema.expansion.terms), initial=0)
    for term, start in zip(schema.expansion.terms, starts, strict=False):
        if term.factors and term.size:
            factors, columns = found.setdefault(term.name, (set(), []))
            part = sum(start > first for *_, first in schema.varied)
            factors |= {(part, value) for value, _ in term.factors}
            columns += range(start, start + term.size)
    return found


def type_two(fit: Any, test: str) -> Table:
    """Each term is tested after all the others, but for those that contain it."""
    model, root, prior = fit.model, fit.params_root, fit.refitting_prior
    fit.stderr  # noqa: B018
    if choice("test", test, ("auto", "wald")) == "wald":
        prior = None
    terms, tests = _terms(model), []
    if not terms:
        raise UndefinedError("The model has no terms to test.")

    def estimated(columns: list[int]) -> Any:
        return model.layout.positions([j for j in columns if j not in fit.aliased])

    def distance(columns: list[int]) -> tuple[float, int]:
        places = estimated(columns)
        if prior is None or not places:
            chi_square, rank = _wald(fit.params[places], root[places])
            return chi_square if rank == len(places) else np.nan, len(places)
        try:
            loss = fit.log_likelihood - restricted_log_likelihood(model, prior, columns)
        except (ConvergenceError, SeparationError):
            loss = np.nan
        return 2 * loss, len(places)

    for factors, columns in terms.values():
        above = [j for others, own in terms.values() if factors < others for j in own]
        (both, count), (rest, fewer) = distance(above + columns), distance(above)
        own, others = (np.nan_to_num(root[estimated(one)]) for one in (columns, above))
        # What is tested is the part of the term that is independent of those above it.
        axes = np.linalg.qr(others.T)[0]
        freedom = _freedom(fit, own - own @ axes @ axes.T)
        tests.append(Test.of(float(np.maximum(both - rest, 0)), count - fewer, freedom))
    if prior is not None and any(one.df and np.isnan(one.statistic) for one in tests):
        warn('A term has no test, because the model has no maximum without it. Use test="wald".')
    statistics, pvalues, df, freedom = map(np.array, zip(*tests, strict=True))  # type: ignore[assignment]
    table: Any = {"term": np.array(list(terms), object), "df": df}
    table |= (
        {"chi_square": statistics}
        if np.all(freedom == np.inf)
        else {"df_residual": freedom, "F": statistics}
    )
    return Table(table | {"pvalue": pvalues})


def null_deviance(fit: Any, loss: Loss | None) -> float:
    """Any other parameters of the family stay at their estimates."""
    model, deviance = fit.model, float(fit.deviance)
    if fit.absorbed or loss not in (None, SQUARES):
        raise UndefinedError("A fit with a loss or with absorb= has no null deviance.")
    if model.family.has_statistics:
        return float(model.regress(None, []).residual_norm) ** 2
    known: Any = {k: v for k, v in fit.predictor.auxiliaries.items() if k in AUXILIARIES}
    if not all(0 < value < np.inf for value in known.values()):
        raise UndefinedError("A parameter is at its limit. Fit the simpler family instead.")
    prior = Prior(intercept=Flat() if model.intercept else None, coef=Flat(), **known)
    null = restricted_log_likelihood(model, prior, range(model.schema.width))
    return deviance + 2 * (float(fit.log_likelihood) - null)
