"""Priors for a whole model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from credibly.data.schema import Schema
from credibly.distributions import bounded, positive
from credibly.distributions.base import Distribution, Parametric, read_parameter
from credibly.distributions.bounded import Bounded
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.positive import Gamma, InverseGamma
from credibly.distributions.proportions import Beta, Dirichlet
from credibly.distributions.real import Flat, Normal, Student, Symmetric
from credibly.errors import InputError, counted
from credibly.model.family import FAMILIES, Auxiliary, Family, family_named
from credibly.model.group_prior import LKJ, GroupPrior, Variable, check_names, checked_correlation
from credibly.model.horseshoe import Horseshoe
from credibly.model.latent_prior import LATENT_FIELDS, InverseWishart, checked_latent
from credibly.numeric import Array
from credibly.options import check_predictors, positive_number

# A longer batch of priors stays one object, where its kind allows.
MAX_LISTED = 200

GroupSd = Parametric | float
OneCoefficient = Parametric | Horseshoe
ScalarPrior = Parametric | float | None
# The parameters that any family has beside its linear predictor, each of which is a field of Prior.
AUXILIARIES = {one.field: one for name in FAMILIES for one in family_named(name).auxiliaries}
_AuxiliaryPriors: Any = make_dataclass(
    "AuxiliaryPriors",
    [(name, ScalarPrior, field(default=None)) for name in AUXILIARIES],
    frozen=True,
    kw_only=True,
)

Value = TypeVar("Value")


class FrozenMapping(Mapping[str, Value]):
    """A read-only dictionary that, unlike `MappingProxyType`, pickles."""

    def __init__(self, items: Mapping[str, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> Value:
        return self._items[name]

    def __iter__(self) -> Any:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def default_prior(declared: Auxiliary) -> Any:
    kind, numbers = declared.default_prior
    return getattr(bounded if kind == "Uniform" else positive, kind)(*numbers)


def positive_share(prior: Distribution) -> float:
    """How much of a prior lies above zero."""
    if isinstance(prior, Symmetric):
        return float(prior.cdf(2 * prior.loc))
    return 1 - float(prior.cdf(0.0)) if isinstance(prior, Bounded) else 1.0


def has_pole(prior: ScalarPrior) -> bool:
    """Whether the density is infinite at an edge."""
    if isinstance(prior, Beta):
        return bool(prior.a < 1 or prior.b < 1)
    return isinstance(prior, Gamma) and bool(prior.shape < 1)


def _single(value: object, label: str) -> Parametric:
    if not isinstance(value, Parametric) or value.batch_shape:
        raise InputError(f"{label} must be one distribution, such as Normal(0, 1), not {value!r}.")
    return value


def _of_coefficient(value: object, label: str) -> Parametric | Horseshoe:
    return value if isinstance(value, Horseshoe) else _single(value, label)


def _positive(given: object, name: str) -> Parametric | float:
    if not isinstance(given, Parametric):
        return positive_number(f"A known {name}", given)
    if not positive_share(_single(given, f"The prior on {name}")):
        raise InputError(f"The prior on {name}, {given!r}, has no positive values.")
    return given


def _within(given: Parametric | float, declared: Auxiliary) -> Parametric | float:
    low, high = declared.range
    if isinstance(given, float):
        is_inside = low < given < high
    else:
        is_inside = high == np.inf or low <= given.support[0] <= given.support[1] <= high
    if not is_inside:
        raise InputError(
            f"{declared.name} lies between {low:g} and {high:g}, and so must its prior, such as "
            f"{default_prior(declared)!r}. It cannot be {given!r}."
        )
    return given


def _group_sd(given: object, name: str) -> Parametric | float:
    if isinstance(given, Flat):
        raise InputError(f"{name} needs a proper prior, such as HalfNormal(10), and Flat is none.")
    return _positive(given, name)


def _matrix(given: object, name: str) -> tuple[tuple[float, ...], ...]:
    matrix = np.atleast_2d(read_parameter(given, name, False))
    if matrix.ndim > 2:
        raise InputError(f"{name} must be a matrix, but its shape is {matrix.shape}.")
    return tuple(map(tuple, matrix.tolist()))


def _by_name(given: Any, name: str, check: Callable[[Any, str], Any], depth: int) -> Any:
    """One value, or dicts of them that nest up to `depth` deep."""
    if not (depth and isinstance(given, Mapping)):
        return check(given, name)
    pairs = ((str(key), one) for key, one in given.items() if one is not None)
    return FrozenMapping({k: _by_name(one, f"{name}[{k!r}]", check, depth - 1) for k, one in pairs})


# What checks each one's values, and how deep its dicts may nest.
GROUP_FIELDS: dict[str, tuple[Callable[[Any, str], Any], int]] = {
    "group_sd": (_group_sd, 2),
    "group_corr": (checked_correlation, 1),
    "group_basis": (_matrix, 1),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Prior(_AuxiliaryPriors):  # type: ignore[misc]
    """Priors on a model's parameters, in the user's own units.

    Parameters
    ----------
    intercept : distribution, optional
    coef : distribution, list or dict, optional
        One distribution for all coefficients, one for each, or some by column name. Under a
        Dirichlet, the coefficients are proportions that sum to one. It may be a `Horseshoe`. The
        coefficients of a parameter that varies go by name, such as "sigma/x".
    thresholds : Normal, StudentT or Cauchy, optional
        For each of an ordinal model's thresholds, which are then put in order. Without it,
        `intercept` describes minus their mean, and `gap` the distance between neighbours.
    sigma : distribution or float, optional
        A number means that sigma is known. Only a distribution's positive part is used.
    **others : distribution or float, optional
        Likewise, for any other parameter of the family by its name, such as `df` or `dispersion`.
    intercept_at : list or dict of float, optional
        The predictor values at which `intercept` describes the linear predictor. By default,
        zero. The default prior uses the predictors' means, and records them here.
    penalty : matrix, optional
        It ties parameters that have Normal priors, which are otherwise independent. Its columns
        follow the intercept, if there is one, and the coefficients. The prior is multiplied by a
        standard Normal density of each row's product with those parameters less their `loc`.
    group_sd : distribution, float or dict, optional
        For the sds of group effects, in the linear predictor's units. A number means that they are
        known. A dict goes by group, and each of its values may be a dict by effect.
    group_corr : LKJ or dict, optional
        For the correlations within each term of a group. A dict goes by group.
    group_basis : dict of matrices, optional
        By group. A level's effects are this matrix times the ones that `group_sd` and `group_corr`
        describe. The default prior centres the slopes' columns, and records that here.
    weights, initial, transitions : Dirichlet or array_like, optional
        Of a mixture or a hidden Markov model. Numbers are known probabilities.
    means : Normal, Gamma or Dirichlet, optional
        Of their Gaussian, Poisson or categorical states. A batch goes by state and column.
    covariances : InverseWishart, InverseGamma or array_like, optional
        Of Gaussian states. The second is for variances, and numbers are known values.
    loadings : Normal, optional
    uniquenesses : InverseGamma or array_like, optional
        Of a factor analysis, for the columns over their sds in the table. A batch goes by column.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> prior = cr.Prior(coef={"hours": cr.Normal(0, 1)}, sigma=2)
    >>> prior
    Prior(coef={'hours': Normal(0, 1)}, sigma=2.0)
    >>> cr.posterior("score ~ hours", table, prior=prior).coef.round(2)
    array([3.33])
    """

    intercept: Parametric | None = None
    coef: (
        OneCoefficient | Dirichlet | Sequence[OneCoefficient] | Mapping[str, OneCoefficient] | None
    ) = None
    thresholds: Parametric | None = None
    sigma: Parametric | float | None = None
    intercept_at: Sequence[float] | Mapping[str, float] | None = None
    penalty: Sequence[Sequence[float]] | None = None
    group_sd: GroupSd | Mapping[str, GroupSd | Mapping[str, GroupSd]] | None = None
    group_corr: LKJ | Mapping[str, LKJ] | None = None
    group_basis: Mapping[str, Sequence[Sequence[float]]] | None = None
    weights: Dirichlet | ArrayLike | None = None
    initial: Dirichlet | ArrayLike | None = None
    transitions: Dirichlet | ArrayLike | None = None
    means: Normal | Gamma | Dirichlet | None = None
    covariances: InverseWishart | InverseGamma | ArrayLike | None = None
    loadings: Normal | None = None
    uniquenesses: InverseGamma | ArrayLike | None = None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {}
        if self.intercept is not None:
            _single(self.intercept, "The prior on the intercept")
        is_simplex = isinstance(self.coef, Dirichlet) and self.coef.alpha.ndim == 1
        if isinstance(self.coef, Mapping):
            named = {
                str(k): _of_coefficient(v, f"The prior on {k!r}") for k, v in self.coef.items()
            }
            checked["coef"] = FrozenMapping(named)
        elif isinstance(self.coef, list | tuple):
            checked["coef"] = tuple(_of_coefficient(one, "Each prior in coef") for one in self.coef)
        elif isinstance(self.coef, Parametric) and len(self.coef.batch_shape) == 1:
            if self.coef.batch_shape[0] <= MAX_LISTED or not isinstance(self.coef, Symmetric):
                checked["coef"] = _listed(self.coef)
        elif self.coef is not None and not is_simplex:
            _of_coefficient(self.coef, "The prior on coef")
        if self.thresholds is not None:
            if not isinstance(
                _single(self.thresholds, "The prior on thresholds"), Normal | Student
            ):
                raise InputError("The prior on thresholds must be a Normal, StudentT or Cauchy.")
            if self.intercept or self.gap or self.penalty:
                raise InputError("A prior on thresholds goes with no intercept, gap or penalty.")
        for name, declared in AUXILIARIES.items():
            if (given := getattr(self, name)) is not None:
                checked[name] = _within(_positive(given, name), declared)
        if self.intercept_at is not None:
            if self.intercept is None and not isinstance(self.coef, Mapping):
                raise InputError("intercept_at needs a prior on the intercept beside it.")
            at = self.intercept_at
            values = list(at.values()) if isinstance(at, Mapping) else at
            point = tuple(np.ravel(read_parameter(values, "intercept_at", False)).tolist())
            if isinstance(at, Mapping):
                checked["intercept_at"] = FrozenMapping(dict(zip(map(str, at), point, strict=True)))
            else:
                checked["intercept_at"] = point
        if self.penalty is not None:
            checked["penalty"] = _matrix(self.penalty, "penalty")
        for name, (check, depth) in GROUP_FIELDS.items():
            if (given := getattr(self, name)) is not None:
                if check is _matrix and not isinstance(given, Mapping):
                    raise InputError(f"{name} must be a dict of matrices by group.")
                checked[name] = _by_name(given, name, check, depth)
        for name in LATENT_FIELDS:
            if (given := getattr(self, name)) is not None:
                checked[name] = checked_latent(given, name)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        names = "intercept", "coef", "thresholds", *AUXILIARIES, "intercept_at", "penalty"
        given = {name: getattr(self, name) for name in (*names, *GROUP_FIELDS, *LATENT_FIELDS)}
        return f"Prior({', '.join(f'{k}={v!r}' for k, v in given.items() if v is not None)})"

    @property
    def _on_coefficients(self) -> tuple[Any, ...]:
        coef: Any = tuple(self.coef.values()) if isinstance(self.coef, Mapping) else self.coef
        return coef if isinstance(coef, tuple) else (coef,)

    @property
    def has_horseshoe(self) -> bool:
        """Whether any coefficient has a `Horseshoe`."""
        return any(type(one) is Horseshoe for one in self._on_coefficients)

    @property
    def is_ridge(self) -> bool:
        """Whether every coefficient has its own Normal prior, and the intercept one or none."""
        if isinstance(self.coef, Mapping) or self.penalty is not None:
            return False
        are_normal = all(type(one) is Normal for one in self._on_coefficients)
        return are_normal and isinstance(self.intercept, Normal | Flat | None)

    @property
    def restrains(self) -> bool:
        """Whether any parameter has a prior other than a flat one or a known value."""
        given = [self.intercept, self.thresholds, *self._on_coefficients]
        given += [getattr(self, name) for name in AUXILIARIES]
        return not all(isinstance(one, Flat | float | None) for one in given)

    def for_columns(self, names: Sequence[str], intercept: bool) -> list[Parametric | None]:
        """The prior on each coefficient, or None where it is unset. For a Dirichlet, these are
        the Gamma variables whose shares of their sum are the coefficients."""
        self._check_intercept(intercept)
        coef = self.coef
        if isinstance(coef, Parametric) and coef.batch_shape:
            coef = _listed(coef)
        if isinstance(coef, Dirichlet):
            coef = tuple(Gamma(shape, coef.alpha.sum()) for shape in coef.alpha.tolist())
        return _by_column(coef, names, "coef")

    def briefly(self, schema: Schema, intercept: bool) -> list[Parametric | None]:
        """As `for_columns`, but a prior that covers several columns, or a batch, comes once."""
        coef = self.coef
        is_shared = isinstance(coef, Parametric) and coef.batch_shape in ((), (schema.width,))
        if schema.width and (coef is None or is_shared):
            self._check_intercept(intercept)
            return [cast(Parametric | None, coef)]
        return self.for_columns(schema.names, intercept)

    def _check_intercept(self, intercept: bool) -> None:
        if self.intercept is not None and not intercept:
            raise InputError("There is a prior on the intercept, but intercept=False.")

    def for_auxiliaries(self, family: Family) -> list[ScalarPrior]:
        """The prior on each of its other parameters."""
        names = [one.field for one in family.auxiliaries]
        allowed = ("thresholds", "gap") if family.is_ordinal else names
        for name in *AUXILIARIES, *LATENT_FIELDS, "thresholds":
            if name not in allowed and getattr(self, name) is not None:
                if name in family.varied:
                    raise InputError(
                        f"{name} varies, so its coefficients have the priors, as in "
                        f'Prior(coef={{"{name}/intercept": Normal(0, 1)}}).'
                    )
                raise InputError(f"There is a prior on {name}, but this family has no {name}.")
        return [getattr(self, name) for name in names]

    def for_groups(self, schema: Schema) -> list[GroupPrior]:
        """The prior of each group's sds and correlations."""
        for field_name in GROUP_FIELDS:
            if (given := getattr(self, field_name)) is None:
                continue
            if not schema.groupings:
                raise InputError(f"The prior has a {field_name}, but there are no group effects.")
            if isinstance(given, Mapping):
                names = tuple(one.name for one in schema.groupings)
                check_names(f"The prior's {field_name}", given, names, "group")
        return [GroupPrior.of(self, one) for one in schema.groupings]

    def group_variables(self, schema: Schema) -> list[Variable]:
        """Every group's sds, known or not, and its correlations."""
        pairs = zip(self.for_groups(schema), schema.groupings, strict=True)
        return [one for own, grouping in pairs for one in own.variables(grouping)]

    def penalised(self, names: Sequence[str], intercept: bool) -> tuple[Array, Array, Array]:
        """The penalty, and the `loc` and `scale` of the priors that it ties. All three start with
        an intercept, and are zero for a parameter that has no Normal prior."""
        priors = [self.intercept, *self.for_columns(names, intercept)]
        matrix = np.pad(np.array(self.penalty), [(0, 0), (1 - intercept, 0)])
        if matrix.shape[1] != len(priors):
            raise InputError(
                f"The prior's penalty needs a column for each of "
                f"{counted(intercept + len(names), 'parameter')}."
            )
        normal = [one if isinstance(one, Normal) else None for one in priors]
        if isinstance(self.coef, Dirichlet) or matrix[:, [one is None for one in normal]].any():
            raise InputError("A penalty can only tie parameters that have Normal priors.")
        locs, scales = np.transpose([(one.loc, one.scale) if one else (0, 0) for one in normal])
        return matrix, locs, scales

    def origin(self, names: Sequence[str]) -> Array:
        """The predictor values at which the prior on the intercept applies."""
        values = _by_column(self.intercept_at, names, "intercept_at")
        return np.array([one or 0.0 for one in values])

    def origin_in(self, schema: Schema) -> Array:
        """The same, without making up names for columns that have none."""
        at = self.intercept_at
        if at is None or (isinstance(at, tuple) and len(at) == schema.width):
            return np.zeros(schema.width) if at is None else np.fromiter(at, float, len(at))
        return self.origin(schema.names)


AnyPrior = Prior | NormalInverseGamma
# As the user gave it: with its gaps, or as "evidence". None holds the completed prior fixed.
Asked = Prior | str | None


def _listed(batch: Parametric) -> tuple[Parametric, ...]:
    columns = (
        np.broadcast_to(one, batch.batch_shape).tolist() for one in batch.parameters.values()
    )
    return tuple(map(batch.computed, *columns))


def _by_column(values: Any, names: Sequence[str], label: str) -> list[Any]:
    """One value, a tuple or a mapping as a value for each column, or None where it is unset."""
    if isinstance(values, Mapping):
        check_predictors("The prior", values, list(names))
        return [values.get(name) for name in names]
    if not isinstance(values, tuple):
        return [values] * len(names)
    if len(values) != len(names):
        raise InputError(
            f"The prior's {label} has length {len(values)}, "
            f"but there are {counted(len(names), 'predictor')}."
        )
    return list(values)
