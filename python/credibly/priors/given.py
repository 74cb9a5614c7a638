"""The prior as the user gives it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from credibly.data.schema import Schema
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.errors import InputError
from credibly.model.family import Family
from credibly.model.prior import AnyPrior, Prior
from credibly.options import choice


def check_prior(prior: object, family: Family) -> AnyPrior:
    if isinstance(prior, NormalInverseGamma) and not (family.is_additive and family.is_plain):
        raise InputError(
            "NormalInverseGamma describes one sigma in the units of an exact response, and this "
            f"{family.name} model has none."
        )
    if not isinstance(prior, Prior | NormalInverseGamma | None):
        raise InputError(
            f"prior must be a Prior or a NormalInverseGamma, not {prior!r}. "
            "A distribution goes inside one, as in Prior(coef=Normal(0, 1))."
        )
    return prior or Prior()


def refuse_beside_groups(prior: AnyPrior | str) -> None:
    if not isinstance(prior, Prior) or isinstance(prior.coef, Dirichlet) or prior.has_horseshoe:
        kind = type(getattr(prior, "coef", prior)).__name__
        kind = "Horseshoe" if getattr(prior, "has_horseshoe", False) else kind
        name = f'prior="{prior}"' if isinstance(prior, str) else f"A {kind} prior"
        raise InputError(
            f"{name} does not go with group effects. Leave the prior out, or give one such as "
            "Prior(coef=Normal(0, 1))."
        )


def for_terms(prior: Prior, schema: Schema) -> Prior:
    """A prior that names a term applies to each of its columns: its levels, or its functions. One
    that names none applies to the mean's."""
    prior.for_groups(schema)
    if schema.varied and not isinstance(prior.coef, Mapping | Dirichlet | None):
        names = schema.names[: schema.mean_width]
        each: Any = prior.for_columns(names, True)
        return replace(prior, coef=dict(zip(names, each, strict=True)))
    expansion, given = schema.expansion, prior.coef
    if expansion is None or not isinstance(given, Mapping):
        return prior
    pairs = zip(expansion.names, expansion.sources, strict=True)
    shared = {column: given[term.name] for column, term in pairs if term.name in given}
    terms = {term.name for term in expansion.terms} - set(expansion.names)
    own = {name: one for name, one in given.items() if name not in terms}
    return replace(prior, coef=shared | own)


def asks_for_evidence(prior: object, family: Family) -> bool:
    if not isinstance(prior, str):
        return False
    choice("A prior given as text", prior, ["evidence"])
    if not family.has_statistics:
        raise InputError(
            'prior="evidence" is for the plain Gaussian family. For others, compare() some priors.'
        )
    return True
