"""The kinds of record in a saved file. `docs/reference/files.md` defines each of their fields.

A file names a record and its fields, and never a class, so classes may be renamed or rearranged.
Nothing but a record can be made from a file. The results add theirs with `record`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any, TypeVar

from credibly import _core
from credibly.data.group_statistics import GroupStatistics
from credibly.data.rows import GroupRows, Rows
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics, TrainingData
from credibly.distributions import bounded, positive, proportions, real
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.execution import Execution
from credibly.formula.basis import Knots, RadialBasis, Recurrence
from credibly.formula.codings import BSplines, Dummies, Powers
from credibly.formula.expansion import Expansion, Factor, Term
from credibly.formula.expression import Derived, Expression
from credibly.formula.groupings import Grouping
from credibly.model.design import Aliasing
from credibly.model.family import Family, family_named
from credibly.model.group_prior import LKJ
from credibly.model.horseshoe import Horseshoe
from credibly.model.latent_prior import LATENT_FIELDS, InverseWishart
from credibly.model.limits import Limits
from credibly.model.losses import Quantile
from credibly.model.model import Model
from credibly.model.prior import AUXILIARIES, GROUP_FIELDS, FrozenMapping, Prior
from credibly.model.sandwich import Sandwich
from credibly.sampling.layout import Layout
from credibly.sampling.options import SamplerOptions
from credibly.tables.kinds import Kind

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class Record:
    kind: type
    fields: dict[str, str]
    """For each field in a file, the argument of `make` that it is."""
    make: Callable[..., Any]
    parts: Callable[[Any], Iterable[Any]] | None = None
    """An object's values for the fields. By default, its attributes of those arguments' names."""

    def values(self, value: Any) -> Iterable[Any]:
        if self.parts is not None:
            return self.parts(value)
        return (getattr(value, name) for name in self.fields.values())


RECORDS: dict[str, Record] = {}
# A file has these fields only if its model has what they describe.
OPTIONAL_FIELDS = (
    *("groupings", "groups", "grouped", "worst_effects", *GROUP_FIELDS),
    *("class_count", "varied", "censored", "has_censoring", "censoring", "auxiliary_root"),
    *("warmup", "null_deviance", "overdispersion"),
)


def record(name: str, fields: str) -> Callable[[Class], Class]:
    """Saves a class as a record. A field is the attribute of its name, perhaps after an underscore,
    unless it is written as `field:attribute`."""

    def register(kind: Class) -> Class:
        arguments, found = signature(kind).parameters, {}
        for field, _, attribute in (one.partition(":") for one in fields.split()):
            found[field] = attribute or (field if field in arguments else f"_{field}")
        RECORDS[name] = Record(kind, found, kind)
        return kind

    return register


def _sums(totals: Any, anchor: Any, scale: Any, mean: Any, gram: Any) -> _core.Statistics:
    return _core.Statistics(totals, anchor, scale, mean, gram)


def _group_sums(shift: Any, each: Any, pairs: Any) -> _core.GroupSums:
    return _core.GroupSums(shift, each, pairs)


def _training(rows: Rows) -> TrainingData:
    return TrainingData.of(rows, Execution())


def _prior(
    intercept: Any,
    coef: Any,
    auxiliaries: Mapping[str, Any],
    intercept_at: Any,
    penalty: Any,
    group_sd: Any = None,
    group_corr: Any = None,
    group_basis: Any = None,
) -> Prior:
    groups = {"group_sd": group_sd, "group_corr": group_corr, "group_basis": group_basis}
    return Prior(
        intercept=intercept,
        coef=coef,
        intercept_at=intercept_at,
        penalty=penalty,
        **auxiliaries,
        **groups,
    )


def _prior_parts(prior: Prior) -> tuple[Any, ...]:
    named = *AUXILIARIES, *LATENT_FIELDS, "thresholds"
    given = {name: one for name in named if (one := getattr(prior, name)) is not None}
    others = (getattr(prior, name) for name in ("intercept_at", "penalty", *GROUP_FIELDS))
    return prior.intercept, prior.coef, FrozenMapping(given), *others


def _made_by(kind: type, make: Callable[..., Any], parts: Any = None) -> Record:
    return Record(kind, {name: name for name in signature(make).parameters}, make, parts)


RECORDS["family"] = _made_by(Family, family_named)
RECORDS["prior"] = _made_by(Prior, _prior, _prior_parts)
RECORDS["sums"] = _made_by(_core.Statistics, _sums, _core.Statistics.__getnewargs__)
RECORDS["group_sums"] = _made_by(_core.GroupSums, _group_sums, _core.GroupSums.arrays)
RECORDS["training"] = _made_by(TrainingData, _training, lambda one: [one.get("save(rows=True)")])

_PLAIN: dict[str, tuple[type, str]] = {
    "model": (Model, "family intercept statistics aliasing training overdispersion"),
    "statistics": (SufficientStatistics, "sums schema n_dropped groups"),
    "group_statistics": (GroupStatistics, "levels sums"),
    "aliasing": (Aliasing, "columns combinations centre spread"),
    "limits": (Limits, "directions levels count aliasing"),
    "sandwich": (Sandwich, "whitened_root kind clusters unknown"),
    "options": (SamplerOptions, "method chains draws seed check"),
    "quantile": (Quantile, "level"),
    "layout": (Layout, "names shapes"),
    # How rows are read.
    "schema": (
        Schema,
        "width columns response weighted has_offset has_trials classes side_columns expansion "
        "kinds formula derived_response derived_offset groupings has_censoring varied",
    ),
    "grouping": (Grouping, "columns marked intercept slopes blocks"),
    "kind": (Kind, "name levels"),
    "expansion": (Expansion, "inputs named terms names typical ranges"),
    "term": (Term, "name factors size from_basis"),
    "factor": (Factor, "value coding"),
    "expression": (Expression, "text moments"),
    "derived": (Derived, "value kinds"),
    "dummies": (Dummies, "values levels baseline"),
    "powers": (Powers, "degree"),
    "b_splines": (BSplines, "knots degree"),
    "orthogonal_polynomials": (Recurrence, "middle half centres sizes divisor"),
    "radial_basis": (RadialBasis, "centres width"),
    "natural_spline": (Knots, "knots"),
    "rows": (
        Rows,
        "schema x y weights offset trials cluster dropped given frequencies grouped censoring",
    ),
    "group_rows": (GroupRows, "levels codes intercept slopes"),
    # Distributions.
    "normal_inverse_gamma": (NormalInverseGamma, "mean precision shape scale"),
    "flat": (real.Flat, ""),
    "normal": (real.Normal, "loc scale"),
    "student_t": (real.StudentT, "df loc scale"),
    "cauchy": (real.Cauchy, "loc scale"),
    "laplace": (real.Laplace, "loc scale"),
    "uniform": (bounded.Uniform, "low high"),
    "truncated_normal": (bounded.TruncatedNormal, "loc scale low high"),
    "half_normal": (positive.HalfNormal, "scale"),
    "half_student_t": (positive.HalfStudentT, "df scale"),
    "half_cauchy": (positive.HalfCauchy, "scale"),
    "exponential": (positive.Exponential, "rate"),
    "gamma": (positive.Gamma, "shape rate"),
    "inverse_gamma": (positive.InverseGamma, "shape scale"),
    "log_normal": (positive.LogNormal, "loc scale"),
    "log_uniform": (positive.LogUniform, "low high"),
    "root_inverse_gamma": (positive.RootInverseGamma, "shape scale"),
    "beta": (proportions.Beta, "a b"),
    "dirichlet": (proportions.Dirichlet, "alpha"),
    "horseshoe": (Horseshoe, "nonzero scale slab"),
    "lkj": (LKJ, "eta"),
    "inverse_wishart": (InverseWishart, "df scale"),
}
for _name, (_kind, _fields) in _PLAIN.items():
    record(_name, _fields)(_kind)
