"""Opens saved results."""

from contextlib import suppress
from dataclasses import astuple
from os import PathLike
from typing import Any

import numpy as np

from credibly.api.statistics import SufficientStatistics
from credibly.data import statistics as internal
from credibly.data.groups import grouped_rows
from credibly.data.rows import NewRows
from credibly.data.schema import Schema
from credibly.distributions.base import check_draw_count
from credibly.errors import InputError, UndefinedError
from credibly.formula.expression import by_name
from credibly.io.archive import read
from credibly.results.absorbed import AbsorbedFit
from credibly.results.approximate import GaussianApproximation
from credibly.results.exact import ExactPosterior
from credibly.results.factors import FactorFit, FactorPosterior
from credibly.results.fit import Fit
from credibly.results.least_squares import LeastSquaresFit
from credibly.results.mean_field import MeanFieldPosterior
from credibly.results.mixed import MixedFit
from credibly.results.multilevel import MultilevelPosterior
from credibly.results.optimized import OptimizedFit
from credibly.results.posterior import Posterior
from credibly.results.sampled import SampledPosterior
from credibly.results.samples import Samples
from credibly.results.states import MarkovFit, MarkovPosterior, MixtureFit, MixturePosterior
from credibly.sampling.options import SamplerOptions

FITS = LeastSquaresFit, OptimizedFit, AbsorbedFit, MixedFit
POSTERIORS = (
    ExactPosterior,
    MeanFieldPosterior,
    SampledPosterior,
    GaussianApproximation,
    MultilevelPosterior,
)
Latent = MixtureFit | MixturePosterior | MarkovFit | MarkovPosterior | FactorFit | FactorPosterior


def load(path: str | PathLike[str]) -> Fit | Posterior | Latent | Samples | SufficientStatistics:
    """Read a fit, a posterior, samples or statistics that `save` wrote. A file runs no code.

    Parameters
    ----------
    path : str or path
        The file, of this format or any earlier one.

    Returns
    -------
    Fit, Posterior, Samples, SufficientStatistics or a latent-variable model's result
        Whichever was saved.

    Raises
    ------
    FileError
        If the file is not credibly's, is damaged, or is of a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import credibly as cr
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cr.fit([0, 1, 2, 3], [1, 3, 4, 8]).save(f"{folder}/line")
    ...     print(cr.load(f"{folder}/line").params.round(2))
    [0.7 2.2]
    """
    result: Fit | Posterior | Latent | Samples | internal.SufficientStatistics = read(
        path, _try_out
    )
    if isinstance(result, internal.SufficientStatistics):
        return SufficientStatistics(result.sums, result.schema, result.n_dropped, result.groups)
    return result


@np.errstate(all="ignore")
def _try_out(result: Any) -> None:
    """Parts that do not fit together should fail now, and not in the user's hands."""
    if isinstance(result, Samples):
        result.summary()
    elif isinstance(result, internal.SufficientStatistics):
        _check_statistics(result)
    elif isinstance(result, (*FITS, *POSTERIORS)):
        _check_regression(result)
    elif isinstance(result, Latent):
        _check_latent(result)
    else:
        raise InputError("It holds no result.")


def _check_latent(result: Any) -> None:
    model, size = result.model, result._reports.shape[2]
    # The count comes first, since the names of a huge one would fill the memory.
    count = model.factors if isinstance(result, FactorFit | FactorPosterior) else model.states
    if count > size or max(one.end for one in model.variables.values()) != size:
        raise InputError("Its model does not match its numbers.")
    result.summary()
    result.logpdf(result.simulate(1, seed=0))
    if model.training.rows is not None:
        model.training.intact_rows("load")


def _check_regression(result: Any) -> None:
    model = result.model
    _check_statistics(model.statistics)
    if isinstance(result, Posterior):
        options = SamplerOptions.read(*astuple(result._options))
        check_draw_count(options.chains * options.draws * len(result.names))
    result.summary()
    given = np.array([getattr(model.schema.expansion, "typical", model.statistics.means[:-1])])
    grouped = grouped_rows(model.schema, given, None)
    rows = NewRows(model.statistics.means[None, :-1], grouped=grouped)
    with suppress(UndefinedError):
        result.predictor.predicted(rows)
        is_class = bool(model.family.class_count)
        rows = rows.of_class(0) if is_class else rows
        result.predictor.marginals(rows, np.ones(1), not is_class).mean  # noqa: B018
    if model.aliasing is not None:
        model.aliasing.broken_by(rows.x)
    if (groups := model.statistics.groups) is not None and model.training:
        if tuple(one.levels for one in model.rows("load").grouped) != groups.levels:
            raise InputError("Its rows do not match its groups.")
        result.predictor.fitted(model.rows("load"))


def _check_statistics(statistics: internal.SufficientStatistics) -> None:
    schema = statistics.schema
    # The width comes first, since the names of a huge one would fill the memory.
    has_its_width = len(statistics.means) - 1 == schema.width
    if not (has_its_width and len(schema.names) == _check_terms(schema) == schema.width):
        raise InputError("Its columns do not match its numbers.")
    if schema.groupings and statistics.n_rows:
        assert statistics.groups is not None
        sizes = zip(statistics.groups.levels, schema.groupings, strict=True)
        shapes = [
            (len(levels), len(one.names), schema.width + 2) for levels, one in sizes if one.columns
        ]
        if shapes != [sums.shape for *_, sums in statistics.groups.sums.arrays()[1]]:
            raise InputError("Its groups do not match its numbers.")


def _check_terms(schema: Schema) -> int:
    """Evaluate every expression once, and return the number of columns that they make."""
    for derived in schema.derived_response, schema.derived_offset:
        if derived is not None:
            names = derived.value.tree.names
            derived.value(by_name(np.zeros((1, len(names))), names, derived.kinds or ()), False)
    given = schema.given
    names = given.names if given.columns is None else given.columns
    if not len(schema.input_kinds) == len(names) == given.width:
        raise InputError("Its columns do not match their kinds.")
    if schema.expansion is None:
        return schema.width
    if sum(term.size for term in schema.expansion.terms) != len(schema.expansion.names):
        raise InputError("Its terms do not match its columns.")
    return int(schema.expand(np.array([schema.expansion.typical]), mask=False).shape[1])
