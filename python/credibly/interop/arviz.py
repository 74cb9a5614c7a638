"""Draws in ArviZ's containers: `InferenceData` before version 1, and a `DataTree` since."""

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly import _core
from credibly.distributions.base import check_draw_count
from credibly.errors import InputError, import_extra, warn
from credibly.options import flag
from credibly.sampling.layout import Layout

if TYPE_CHECKING:
    from credibly.results.latent import LatentPosterior
    from credibly.results.posterior import Posterior
    from credibly.results.samples import Samples

# Draws times rows. Each of the two groups that hold them then takes up to 400 MB.
USUAL_VALUES = 50_000_000
RESERVED = ("chain", "draw", "", ".", "..")


def _container(
    groups: dict[str, dict[str, Any]], dims: dict[str, list[str]], coords: dict[str, Any]
) -> Any:
    arviz = import_extra("arviz", "arviz")
    if arviz.__version__.startswith("0."):
        data = arviz.from_dict(**groups, dims=dims, coords=coords)
    else:
        data = arviz.from_dict(groups, dims=dims, coords=coords, sample_dims=["chain", "draw"])
    data.posterior.attrs.update(
        inference_library="credibly", inference_library_version=_core.__version__
    )
    return data


def _sample_stats(result: "Posterior | Samples", stride: int = 1) -> dict[str, dict[str, Any]]:
    """Which draws a trajectory diverged on the way to. Only Markov chains have the group."""
    if result.method not in ("metropolis", "nuts", "gibbs"):
        return {}
    diverging = np.zeros(result.draws.shape[:2], dtype=bool)
    diverging.flat[list(result.diagnostics.diverged)] = True
    return {"sample_stats": {"diverging": diverging[:, ::stride]}}


def _allowed(name: str) -> str:
    return name.replace("/", "\N{DIVISION SLASH}")


def _response_name(result: "Posterior", *taken: str) -> str:
    """As near to the response's own as xarray allows."""
    name, taken = _allowed(result.response or "y"), (*RESERVED, "row", "intercept", "coef", *taken)
    return f"{name} (response)" if name in taken else name


def from_samples(samples: "Samples", layout: Layout) -> Any:
    draws = samples.draws.copy()
    stats = _sample_stats(samples)
    variables = layout.unpack(draws)
    if layout.shapes is None:
        variables = dict(zip(layout.names, np.moveaxis(draws, -1, 0), strict=True))
    # xarray keeps these for itself, but any text can be a coordinate.
    if any(name in RESERVED or "/" in name for name in variables):
        coords = {"parameter": list(layout.names)}
        return _container({"posterior": {"value": draws}} | stats, {"value": ["parameter"]}, coords)
    return _container({"posterior": variables} | stats, {}, {})


def from_posterior(result: "Posterior", pointwise: bool | None, seed: int) -> Any:
    import_extra("arviz", "arviz")
    layout = result.model.layout
    first, width = int(result.model.intercept), result.model.schema.width
    if not layout.is_simple:
        # Several intercepts go among the coefficients, by their names.
        first, width = 0, len(layout.shown)
    # Every variable must have the same draws as any group effects.
    draws = result.draws[:, :: (stride := getattr(result, "stride", 1))]
    columns = [j for j in result.present if first <= j < first + width]
    others = [j for j in result.present if j >= first + width]
    posterior = {"intercept": draws[..., 0].copy()} if first else {}
    posterior |= {"coef": draws[..., columns]} if columns else {}
    posterior |= {_allowed(result.names[j]): draws[..., j].copy() for j in others}
    groups: dict[str, dict[str, Any]] = {"posterior": posterior} | _sample_stats(result, stride)
    dims, coords = {"coef": ["term"]}, dict[str, Any](term=[result.names[j] for j in columns])
    for group in getattr(result, "groups", {}).values():
        name = _allowed(group.name)
        dims[f"{name}_effects"] = along = [f"{name}_level", f"{name}_effect"]
        groups["posterior"][f"{name}_effects"] = group.draws.copy()
        coords |= zip(along, (list(group.levels), list(group.names)), strict=True)
    if _wants_rows(result, pointwise, lambda: result.model.repeating_rows("ArviZ's loo")):
        rows, every = result.model.every_row("to_arviz(pointwise=True)")
        name = _response_name(result, *posterior, *coords, *result.model.family.auxiliary_names)
        coords["row"] = every if rows.frequencies is None else np.arange(len(every))
        dims[name] = ["row"]
        new, y = rows.as_new(every), rows.y[every].astype(np.float64)
        parameters = result.predictor.draws()
        simulated: Any = parameters.data_sets(new, np.random.default_rng([seed, 2]))
        logs = parameters.log_likelihoods(new, y)
        if result.model.family.support.is_discrete and simulated.max() < 2**53:
            # ArviZ tells counts by their type.
            simulated, y = simulated.astype(np.int64), y.astype(np.int64)
        groups["observed_data"] = {name: y}
        for group, values in ("log_likelihood", logs), ("posterior_predictive", simulated):
            groups[group] = {name: values.reshape(*draws.shape[:2], -1)}
    return _container(groups, dims, coords)


def from_latent(result: "LatentPosterior", pointwise: bool | None) -> Any:
    import_extra("arviz", "arviz")
    training, posterior, dims, coords = result.model.training, {}, {}, dict[str, Any]()
    for name, variable in result.model.variables.items():
        if variable.mask.any():
            posterior[name], dims[name] = result.draws_of(name).copy(), list(variable.axes)
            coords |= {axis: list(labels) for axis, labels in variable.axes.items()}
    groups = {"posterior": posterior}
    if _wants_rows(result, pointwise, lambda: training.intact_rows("ArviZ's loo")):
        rows = training.intact_rows("to_arviz(pointwise=True)")
        every = np.repeat(np.arange(len(rows.x)), rows.weights.astype(np.int64))
        check_draw_count(prod(result.draws.shape[:2]) * len(every))
        groups["log_likelihood"] = {"rows": result.pointwise(rows)[..., every]}
        groups["observed_data"] = {"values": np.asarray(rows.x)[every]}
        dims |= {"rows": ["row"], "values": ["row", "observed_column"]}
        coords["observed_column"] = list(result.columns)
    return _container(groups, dims, coords)


def _wants_rows(result: Any, pointwise: bool | None, rows: Callable[[], Any]) -> bool:
    if pointwise is not None:
        return flag("pointwise", pointwise)
    try:
        if (size := prod(result.draws.shape[:2]) * rows().total) > USUAL_VALUES:
            raise InputError(
                f"They would take {16e-9 * size:,.1f} GB, and loo() needs none of that. "
                "pointwise=True makes them anyway."
            )
    except InputError as error:
        warn(f"Left out: the log-likelihood and the predictions of each row. {error}")
        return False
    return True
