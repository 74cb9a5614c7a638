"""Whole posteriors."""

from typing import Any

from credibly.distributions.prior import NormalInverseGamma, Prior
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.gaussian.defaults import completed
from credibly.gaussian.model import PRIOR_REMEDY, check_rows_for
from credibly.gaussian.statistics import (
    SufficientStatistics,
    check_row_count,
    given_alone,
    summarise,
)
from credibly.inputs.options import choice, fixed_seed, flag, whole_number
from credibly.inputs.rows import read_rows
from credibly.results.posterior import Posterior, Sampling


def posterior(
    X: Any,
    y: Any = None,
    *,
    family: str = "gaussian",
    prior: Prior | NormalInverseGamma | None = None,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    method: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    missing: str = "raise",
    check: bool = True,
    threads: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Compute the posterior distribution of a linear regression, exactly.

    The arguments that are not listed here are those of `fit`.

    Parameters
    ----------
    prior : Prior or NormalInverseGamma, optional
        Coefficients take Normal or flat priors, the intercept also Student-t, and sigma any.
        What is unset follows rstanarm. With s = sd(y), each slope is Normal(0, 2.5 s / sd(x)),
        the mean response at the predictors' means is Normal(mean(y), 2.5 s), and sigma is
        Exponential(1 / s).
    method : {"auto", "exact"}
    draws, chains : int
        The shape of `Posterior.draws`. Nothing else depends on them.
    seed : int, optional
        Makes the draws repeatable.

    Raises
    ------
    InputError
        If the data are unusable or the posterior is improper. The message says why.
    """
    choice("family", family, ("gaussian",))
    choice("method", method, ("auto", "exact"))
    intercept = flag("intercept", intercept)
    flag("check", check)
    if not isinstance(prior, Prior | NormalInverseGamma | None):
        raise InputError(
            f"prior must be a Prior or a NormalInverseGamma, not {prior!r}. "
            "A distribution goes inside one, as in Prior(coef=Normal(0, 1))."
        )
    sampling = Sampling(
        whole_number("chains", chains), whole_number("draws", draws), fixed_seed(seed)
    )
    execution = Execution(threads, progress)
    if isinstance(X, SufficientStatistics):
        data = given_alone(X, y=y, weights=weights, offset=offset)
    else:
        rows = read_rows(X, y, missing, weights=weights, offset=offset)
        data = summarise(rows, intercept, execution)
    check_row_count(data.statistics.n_rows, 1, PRIOR_REMEDY)
    if not (data.statistics.names or intercept):
        raise InputError("There is nothing to fit: X has no columns, and intercept=False.")
    if not isinstance(prior, NormalInverseGamma):
        check_rows_for(prior or Prior(), data.statistics, intercept)
        prior = completed(prior or Prior(), data.statistics, intercept)
    return Posterior._of(data, data.kept, prior, intercept, sampling, execution)
