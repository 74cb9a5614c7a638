"""The errors of a quantile regression, by the sandwich of Hendricks and Koenker (1992).

Each row's density at the quantile comes from the gap between two nearby quantiles' lines. The
sandwich is then that of least squares, on rows that are weighted by their densities.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import Rows, RowSet
from credibly.distributions.real import Normal
from credibly.execution import Execution
from credibly.model.dependence import Dependence, with_dependence
from credibly.model.design import Coordinates
from credibly.model.losses import Quantile, RoughQuantile
from credibly.model.model import Model
from credibly.model.sandwich import Sandwich, Whitening, sandwich
from credibly.numeric import Array, filled, norm

TIED = "the response has too many ties near this quantile to have a density there."
# A gap or a residual below this share of the usual gap is the solver's error.
NEGLIGIBLE = 1e-6
# The density of a row where the lines meet or cross, as a share of the usual one.
UNKNOWN = 1e-10
# From here on, the nearby lines need only be rough, unless they are very near each other.
MANY_ROWS = 10_000


def bandwidth(level: float, rows: float) -> float:
    """Hall and Sheather's, for 95% intervals."""
    z, critical = np.asarray(Normal(0, 1).quantile([level, 0.975]))
    width = (1.5 * critical**2 * np.exp(-(z**2)) / (2 * np.pi * (2 * z**2 + 1) * rows)) ** (1 / 3)
    while not 0 < level - width < level + width < 1:
        width /= 2
    return float(width)


def quantile_errors(
    model: Model,
    rows: RowSet,
    level: float,
    line: Array,
    line_at: Callable[[Quantile], Array],
    kind: str | None,
    dependence: Dependence,
) -> tuple[Array, Array, Sandwich] | None:
    """The origin and the root that whiten the rows, and the sandwich, if there are errors."""
    width, statistics = bandwidth(level, model.statistics.n_rows), model.statistics
    noise = statistics.sums.residual_norm(line) / statistics.sums.weight**0.5
    rough = [(RoughQuantile, 0.01)] if statistics.n_rows >= MANY_ROWS else []
    for loss, least in *rough, (Quantile, 1e-9):
        gaps = line_at(loss(level + width)) - line_at(loss(level - width))
        usual = gaps[0].sum() + gaps[1:].sum(axis=1) @ statistics.means[:-1]
        if usual > least * noise:
            break
    else:
        return None
    rows = rows.mapped(partial(_as_least_squares, level, line, gaps / usual, usual, kind is None))
    data = model.summarise(rows)
    sums, (origin, root) = data.statistics.sums, _whitening(model.with_data(data), model.aliased)
    whitening = Whitening(Coordinates(model.intercept, origin), root, model.execution)
    assert data.rows is not None
    robust = partial(sandwich, whitening, sums, np.zeros_like(line), 1.0)
    found = with_dependence(dependence, data.rows, kind or "HC0", robust)
    # A parameter that only rows of unknown density bear on has a vast error, where it has none.
    plain = _whitening(model, model.aliased)[1]
    is_unknown = norm(root) > 0.01 * UNKNOWN**-0.5 * norm(plain)
    unknown = sorted({*found.unknown, *np.flatnonzero(is_unknown).tolist()})
    return origin, root * (usual / (2 * width)), replace(found, unknown=tuple(unknown))


def _whitening(model: Model, aliased: tuple[int, ...]) -> tuple[Array, Array]:
    kept = [j for j in range(model.schema.width) if j not in aliased]
    own = model.regress(None, kept).root
    root = np.zeros((model.schema.width, own.shape[1]))
    root[kept] = own
    return _core.whitening(model.statistics.sums, root, model.intercept)


def _as_least_squares(
    level: float, line: Array, gaps: Array, usual: float, is_expected: bool, rows: Rows
) -> Rows:
    """Each weight times the response is the row's score. Its square may be its expected value."""
    gap = _core.evaluate_linear(gaps, rows.x, None, None, Execution())
    density = np.where(gap > NEGLIGIBLE, 1 / np.maximum(gap, NEGLIGIBLE), UNKNOWN)
    scores: Any = np.sqrt(level * (1 - level))
    if not is_expected:
        above = _core.evaluate_linear(line, rows.x, rows.offset, rows.y, Execution())
        scores = level - (above > NEGLIGIBLE * usual)
    weights = density * filled(rows.weights, 1.0, len(rows))
    return replace(rows, y=scores / density, weights=weights, offset=None)
