"""A model and its priors as the core takes them, and the words for what the core refuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from credibly import _core
from credibly.data.rows import Rows, RowSet
from credibly.distributions.base import Parametric
from credibly.distributions.bounded import TruncatedNormal, Uniform
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    LogUniform,
)
from credibly.distributions.proportions import Beta, Dirichlet
from credibly.distributions.real import Flat, Laplace, Normal, Student
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.model import Model
from credibly.model.prior import Prior, default_prior
from credibly.model.refusals import explained
from credibly.numeric import Array

AnyPrior = Parametric | float | None


class PackedPrior(NamedTuple):
    shape: str
    numbers: tuple[Any, ...]
    low: float
    high: float

    @property
    def is_unbounded(self) -> bool:
        """Whether the density is infinite at an edge."""
        powers = {"gamma": self.numbers[:1], "beta": self.numbers}.get(self.shape, ())
        return any(power < 1 for power in powers)


def packed(prior: AnyPrior) -> PackedPrior:
    """A number is a known value."""
    if isinstance(prior, float):
        return PackedPrior("flat", (), prior, prior)
    bounds = (-inf, inf) if prior is None else prior.support
    match prior:
        case None | Flat() | Uniform():
            return PackedPrior("flat", (), *bounds)
        case Normal(loc, scale) | TruncatedNormal(loc, scale):
            return PackedPrior("normal", (loc, scale), *bounds)
        case Student() as student:
            return PackedPrior("student", (student.df, student.loc, student.scale), *bounds)
        case HalfNormal(scale):
            return PackedPrior("normal", (0.0, scale), *bounds)
        case HalfStudentT(df, scale):
            return PackedPrior("student", (df, 0.0, scale), *bounds)
        case HalfCauchy(scale):
            return PackedPrior("student", (1.0, 0.0, scale), *bounds)
        case Laplace(loc, scale):
            return PackedPrior("laplace", (loc, scale), *bounds)
        case Exponential(rate):
            return PackedPrior("gamma", (1.0, 1 / rate), *bounds)
        case Gamma(shape, rate):
            return PackedPrior("gamma", (shape, 1 / rate), *bounds)
        case InverseGamma(shape, scale):
            return PackedPrior("inverse_gamma", (shape, scale), *bounds)
        case LogUniform():
            return PackedPrior("reciprocal", (), *bounds)
        case Beta(a, b):
            return PackedPrior("beta", (a, b), *bounds)
    raise InputError(f"{prior!r} cannot be a prior on a regression's parameter.")


def each_prior(model: Model, prior: Prior | NormalInverseGamma) -> list[AnyPrior]:
    """For the intercept, each coefficient and each auxiliary. What is left out is known to be 0."""
    names = model.family.auxiliary_names
    if isinstance(prior, NormalInverseGamma):
        # It describes all but the auxiliaries that are no scale.
        others = [one.name for one in model.family.auxiliaries if not one.is_scale]
        prior = Prior(**{name: default_prior(name) for name in others})
    coef: list[AnyPrior] = list(prior.for_columns(model.schema.names, model.intercept))
    for column in model.aliased:
        coef[column] = 0.0
    return [prior.intercept if model.intercept else 0.0, *coef, *prior.for_auxiliaries(names)]


class Specification:
    """The core reads these attributes."""

    def __init__(self, model: Model, prior: Prior | NormalInverseGamma) -> None:
        schema, absent = model.schema, 1 - model.intercept
        self.family, self.intercept = model.family, model.intercept
        self.has_weights, self.has_offset = schema.weighted, schema.has_offset
        self.has_trials = schema.has_trials
        self.priors = [packed(one) for one in each_prior(model, prior)]
        self.origin: Array | None = np.zeros(schema.width)
        self.simplex, self.conjugate, self.penalty = False, None, None
        if isinstance(prior, NormalInverseGamma):
            mean, factor = prior.mean_and_factor(model.intercept + schema.width)
            mean, factor = np.pad(mean, (absent, 0)), np.pad(factor.T, [(0, 0), (absent, 0)])
            self.conjugate = mean, factor, prior.shape, prior.scale
            return
        is_flat = model.intercept and isinstance(prior.intercept, Flat | None)
        self.origin = None if is_flat else prior.origin(schema.names)
        self.simplex = isinstance(prior.coef, Dirichlet)
        if prior.penalty is not None:
            matrix, locs, _ = prior.penalised(schema.names, model.intercept)
            self.penalty = locs, matrix


@dataclass(frozen=True)
class RemoteRows:
    """Rows in partitions, which answer the core's queries where they are."""

    rows: RowSet

    def __len__(self) -> int:
        return len(self.rows)

    def ask(self, query: bytes, of_sample: bool) -> Array:
        rows = self.rows.sampled(_core.SAMPLED_ROWS) if of_sample else self.rows
        answer = partial(_core.answer, query, Execution())
        return rows.reduce(answer, partial(_core.join_answers, query))


class Regression:
    """The core's model. It keeps what it has worked out, but is given the rows for each call."""

    def __init__(self, model: Model, prior: Prior | NormalInverseGamma) -> None:
        self.core = _core.Model(Specification(model, prior), model.statistics.sums)
        self._model, self._prior = model.without_rows(), prior

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression, (self._model, self._prior)

    @contextmanager
    def on(self, rows: RowSet | None) -> Iterator[tuple[Rows | RemoteRows | None, Execution]]:
        """The first two arguments of the core's methods, whose refusals it puts into words."""
        try:
            source = rows if rows is None or isinstance(rows, Rows) else RemoteRows(rows)
            yield source, self._model.execution.timed()
        except _core.Refused as refusal:
            raise explained(refusal, self._model, self._prior) from None
