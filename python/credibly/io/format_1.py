"""Turns the document of a format 1 file into one of format 2.

It stands alone: it knows the two formats, and nothing of the classes that they are read into.
"""

from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

Document = dict[str, Any]
Reader = Callable[[str], NDArray[Any]]

LINKS = {
    "gaussian": "identity",
    "student_t": "identity",
    "binomial": "logit",
    "poisson": "log",
    "negative_binomial": "log",
}
# The fields that a record may lack, and what they then are.
DEFAULTS: dict[str, Document] = {
    "rows": {"frequencies": None},
    "prior": {"penalty": None},
    "sandwich": {"unknown": []},
    "diagnostics": {"diverged": []},
}
RENAMED = {"bumps": "radial_basis", "plan": "options"}


def upgraded(result: Document, array: Reader) -> Any:
    """Any new arrays stand in the document as they are."""
    old = _simplified(result)
    match old["type"]:
        case "least_squares_fit":
            solution = old["solution"] | {"coefficients": old["solution"]["line"]}
            return old | _fit(old, array) | {"solution": solution}
        case "optimized_fit":
            return old | _fit(old, array) | _optimized(old, array)
        case "exact_posterior" | "mean_field_posterior":
            return _posterior(old)
        case "sampled_posterior" | "gaussian_approximation":
            return _posterior(old) | _sampled(old, array)
    return old


def _simplified(value: Any) -> Any:
    """With the changes that do not depend on where a value stands."""
    if isinstance(value, list):
        return [_simplified(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind, new = value["type"], {field: _simplified(item) for field, item in value.items()}
    new = DEFAULTS.get(kind, {}) | new | {"type": RENAMED.get(kind, kind)}
    match kind:
        case "list" | "float64":
            return new["value"]
        case "family":
            return {"type": "family", "name": new["value"], "link": LINKS[new["value"]]}
        case "kept":
            return {"type": "training", "rows": new["value"]}
        case "prior":
            names = [name for name in ("sigma", "df", "dispersion") if new[name] is not None]
            return new | {"auxiliaries": _mapping({name: new[name] for name in names})}
    return new


def _mapping(items: Document) -> Document:
    return {"type": "mapping", "value": [list(pair) for pair in items.items()]}


def _number(value: Any) -> float:
    return float(value["value"] if isinstance(value, dict) else value)


def _model(old: Document) -> Document:
    shared = {field: old[field] for field in ("family", "statistics", "aliasing")}
    return {"type": "model", "intercept": old["has_intercept"], "training": old["kept"]} | shared


def _coefficients(problem: Document, values: NDArray[Any], array: Reader) -> NDArray[Any]:
    """The intercept at zero and the coefficients, each as two floats to be added."""
    origin = array(problem["origin"]["value"]).tolist()
    pairs = np.zeros((1 + len(origin), 2))
    pairs[:, 0] = values[: 1 + len(origin)]
    if np.isfinite(pairs).all():
        terms = (Fraction(x) * Fraction(coef) for x, coef in zip(origin, pairs[1:, 0], strict=True))
        intercept = Fraction(problem["centre"]) + Fraction(values[0]) - sum(terms)
        pairs[0] = float(intercept), float(intercept - Fraction(float(intercept)))
    return pairs


def _fit(old: Document, array: Reader) -> Document:
    if (estimate := old["estimate"]) is None:
        return {"model": _model(old), "search": None}
    problem, path = estimate["problem"], None
    if estimate["path"] is not None:
        values, origin = array(estimate["path"]["value"]), array(problem["origin"]["value"])
        coef = values[:, 1 : 1 + len(origin)]
        intercept = problem["centre"] + values[:, 0] - coef @ origin
        path = np.column_stack([intercept, coef]) if old["has_intercept"] else coef
    shared = {field: estimate[field] for field in ("status", "history", "by_descent")}
    return {"model": _model(old), "search": {"type": "search", "path": path} | shared}


def _optimized(old: Document, array: Reader) -> Document:
    estimate, problem = old["estimate"], old["estimate"]["problem"]
    coefficients = _coefficients(problem, array(estimate["values"]["value"]), array)
    size, root, loss = len(coefficients), estimate["root"], old["loss"]
    auxiliaries, last = dict(old["auxiliaries"]["value"]), problem["parameters"][-1]
    is_held = "df" in auxiliaries and last["high"] != last["low"] == auxiliaries["df"]
    return {
        "type": "fit",
        "coefficients": coefficients,
        "origin": problem["origin"],
        "root": root and array(root["value"])[1 - old["has_intercept"] : size],
        "held": ["df"] if is_held else [],
        "prior": _prior_of_fit(old, size),
        "loss": loss and (loss["power"] or "huber"),
        "limits": old.get("limits"),
        "quasi": old.get("quasi", False),
        "sample_size": old.get("sample_size") or old["statistics"]["sums"]["totals"][0],
    }


def _prior_of_fit(old: Document, size: int) -> Document:
    """Format 1 holds a fit's priors only as shapes and bounds."""
    problem, values = old["estimate"]["problem"], dict(old["auxiliaries"]["value"])
    parameters, auxiliaries = problem["parameters"], {}
    named = dict(zip(values, parameters[size:], strict=False))
    for name, parameter in named.items():
        is_known = parameter["low"] == parameter["high"] == values[name]
        # Bounds alone may be those of the search, unless nothing else makes the fit a mode.
        if is_known or parameter["shape"] != "flat":
            auxiliaries[name] = values[name] if is_known else _distribution(parameter)
    intercept, *coef = map(_distribution, parameters[:size])
    priors = [one for one in (intercept, *coef, *auxiliaries.values()) if isinstance(one, dict)]
    if old["penalised"] and all(one["type"] == "flat" for one in priors):
        name = next(name for name in named if name not in auxiliaries)
        high = min(_number(named[name]["high"]), 1e300)
        auxiliaries[name] = {"type": "uniform", "low": 0.0, "high": high}
    has_intercept = old["has_intercept"]
    origin = problem["origin"] if has_intercept and intercept["type"] != "flat" else None
    return {
        "type": "prior",
        "intercept": intercept if has_intercept else None,
        "coef": coef,
        "auxiliaries": _mapping(auxiliaries),
        "intercept_at": origin,
        "penalty": None,
    }


def _distribution(parameter: Document) -> Document:
    low, high = _number(parameter["low"]), _number(parameter["high"])
    bounds = {"low": low, "high": high}
    is_half = 0 <= low < high == inf
    match parameter["shape"], parameter["numbers"]:
        case "flat", _ if low == high or high - low == inf:
            return {"type": "flat"}
        case "flat", _:
            return {"type": "uniform", **bounds}
        case "normal", [0, scale] if is_half:
            return {"type": "half_normal", "scale": scale}
        case "normal", [loc, scale] if high - low < inf:
            return {"type": "truncated_normal", "loc": loc, "scale": scale, **bounds}
        case "student", [df, 0, scale] if is_half:
            return {"type": "half_student_t", "df": df, "scale": scale}
        case "student", [df, loc, scale]:
            return {"type": "student_t", "df": df, "loc": loc, "scale": scale}
        case "gamma", [shape, scale]:
            return {"type": "gamma", "shape": shape, "rate": 1 / scale}
        case "inverse_gamma", [shape, scale]:
            return {"type": "inverse_gamma", "shape": shape, "scale": scale}
        case "beta", [a, b]:
            return {"type": "beta", "a": a, "b": b}
        case "reciprocal", _:
            return {"type": "log_uniform", **bounds}
    loc, scale = parameter["numbers"]
    return {"type": parameter["shape"], "loc": loc, "scale": scale}


def _posterior(old: Document) -> Document:
    return old | {"model": _model(old), "options": old["plan"], "asked": old.get("asked")}


def _sampled(old: Document, array: Reader) -> Document:
    problem, drawn = old["setting"]["problem"], old["drawn"]
    intercepts = problem["centre"] + array(drawn["levels"]["value"])
    new = {"origin": problem["origin"], "intercepts": intercepts}
    if old["type"] == "sampled_posterior":
        return new
    logs = array(drawn["log_weights"]["value"])
    logs = logs - np.logaddexp.reduce(logs) + np.log(len(logs))
    new["type"] = "approximate_posterior"
    return new | {"log_weights": logs, "is_normal": drawn["linear"]}
