"""Predictions as Dask arrays, with one lazy task for each partition."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import dask.array as da
import numpy as np

from credibly.errors import UndefinedError
from credibly.interop.dask.arguments import narrowed
from credibly.interop.dask.graph import Arguments, Split, matched
from credibly.interop.dask.pairing import refuse_shuffled

Call = Callable[[Any, Arguments], Any]


def _stacked(result: Any, call: Call, arguments: Arguments) -> Any:
    split = Split.of(narrowed(result.model.schema, matched(arguments)))
    work = partial(call, result.without_rows())
    # With no rows, it shows the type and the shape, and raises for a missing column now.
    meta = np.asarray(work(split.empty))
    blocks = [
        da.from_delayed(part, (length, *meta.shape[1:]), meta=meta)
        for part, length in zip(split.map(work), split.lengths, strict=True)
    ]
    return da.concatenate(blocks)


def lazily(result: Any, method: str, arguments: Arguments) -> Any:
    """What the result's `method` gives for these arguments."""
    refuse_shuffled(arguments["X"])
    if method == "predictive":
        found = LazyPredictive(result, arguments)
        _ = found.mean
        return found
    return _stacked(result, partial(_called, method), arguments)


def _called(method: str, result: Any, arguments: Arguments) -> Any:
    return getattr(result, method)(**arguments)


def _asked(question: Any, result: Any, arguments: Arguments) -> Any:
    others = {name: value for name, value in arguments.items() if name != "values"}
    distribution = result.predictive(**others)
    if "values" in arguments:
        return getattr(distribution, question)(arguments["values"])
    return np.array(question(distribution))


@dataclass(frozen=True, eq=False, repr=False)
class LazyPredictive:
    """The predictive distributions of rows in partitions. Each member is a lazy Dask array."""

    _result: Any
    _arguments: Arguments

    def _ask(self, question: Any, **more: Any) -> Any:
        return _stacked(self._result, partial(_asked, question), self._arguments | more)

    @property
    def mean(self) -> Any:
        return self._ask(attrgetter("mean"))

    @property
    def sd(self) -> Any:
        return self._ask(attrgetter("sd"))

    def interval(self, level: float = 0.95) -> Any:
        return self._ask(methodcaller("interval", level))

    def quantile(self, probability: float) -> Any:
        return self._ask("quantile", values=probability)

    def cdf(self, values: Any) -> Any:
        return self._ask("cdf", values=values)

    def logpdf(self, values: Any) -> Any:
        return self._ask("logpdf", values=values)

    def logpmf(self, values: Any) -> Any:
        return self._ask("logpmf", values=values)

    def pdf(self, values: Any) -> Any:
        return self._ask("pdf", values=values)

    def pmf(self, values: Any) -> Any:
        return self._ask("pmf", values=values)

    def sample(self, n: int, *, seed: int | None = None) -> Any:
        raise UndefinedError("Draws are not made by partition. Compute the rows to be simulated.")

    def __repr__(self) -> str:
        return "<Predictive distributions by partition; their members are Dask arrays>"
