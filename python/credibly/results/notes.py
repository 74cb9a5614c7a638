"""What a summary says about how the table was read, and about the prior."""

from credibly.data.schema import Schema
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.errors import counted, listed
from credibly.formula.codings import Dummies
from credibly.model.family import Family
from credibly.model.model import Model
from credibly.model.prior import AnyPrior
from credibly.results.summary import Columns
from credibly.tables.kinds import DATES, DURATIONS, INSTANTS

MAX_NAMED = 12


def describe(schema: Schema, family: Family) -> list[str]:
    notes = []
    if family.is_ordinal:
        notes.append("A positive coefficient makes the later classes likelier.")
    elif family.class_count and schema.classes:
        notes.append(f"The odds are those of each class against {schema.classes[0]!r}.")
    elif schema.classes is not None and schema.classes != (0, 1):
        what = "odds" if family.linear_scale == "log-odds" else "probabilities"
        notes.append("The {2} are those of {1!r} against {0!r}.".format(*schema.classes, what))
    if schema.formula is not None:
        notes.append(f"Formula: {schema.formula}")
    for one, (name, formula, _) in zip(family.varying, schema.varied, strict=True):
        low, high = one.range
        scale = "log" if high == float("inf") else "logit"
        notes.append(f"{scale}({name}{f' - {low:g}' if low else ''}) {formula.strip()}")
    baselines = {
        f"{coding.levels[coding.baseline]} for {value.tree.column or value.text}": None
        for term in (() if schema.expansion is None else schema.expansion.terms)
        for value, coding in term.factors
        if isinstance(coding, Dummies) and coding.baseline is not None
    }
    if baselines:
        notes.append(f"Baselines: {listed(list(baselines), '; ', MAX_NAMED)}")
    pairs = list(zip(schema.given.names, schema.input_kinds, strict=True))
    for kinds, unit in ((DATES, INSTANTS), "days since 1970-01-01"), ((DURATIONS,), "days"):
        if names := [name for name, kind in pairs if kind in kinds]:
            notes.append(f"In {unit}: {listed(names, '; ', MAX_NAMED)}")
    if schema.derived_response is not None and not (family.support.has_trials or schema.classes):
        columns = " or ".join(schema.derived_response.value.tree.names)
        notes.append(f"Predictions are of {schema.response}, not of {columns}.")
    return notes


def describe_prior(prior: AnyPrior, model: Model) -> tuple[Columns, list[str]]:
    """Any column of each parameter's own prior, and notes on the rest."""
    if isinstance(prior, NormalInverseGamma):
        return {}, [f"prior {prior!r}"]
    names, notes = model.schema.names, []
    shown = [repr(one) for one in prior.for_columns(names, model.intercept)]
    if isinstance(prior.coef, Dirichlet):
        shown = ["Dirichlet"] * len(names)
        notes.append(f"The coefficients sum to one, under {prior.coef!r}.")
    family, star = model.family, " *" if prior.intercept_at else ""
    for *_, column in model.schema.varied:
        shown[column] += star
    if family.is_ordinal:
        shown += [repr(prior.thresholds) if prior.thresholds else "*"] * (family.class_count - 1)
    elif model.intercept:
        shown.insert(0, f"{prior.intercept!r}{star}")
    shown *= model.layout.copies
    if family.is_ordinal and prior.thresholds is None:
        point = listed([f"{value:.6g}" for value in prior.origin(names)], most=8)
        gaps = f", and each gap between them is {prior.gap!r}" if family.auxiliaries else ""
        notes.append(
            f"* At X = [{point}], the linear predictor less the mean of the thresholds is "
            f"{prior.intercept!r}{gaps}."
        )
    elif prior.intercept_at:
        point = listed([f"{value:.6g}" for value in prior.origin(names)], most=8)
        notes.append(f"* This prior is on the {model.family.linear_scale} at X = [{point}].")
    if prior.penalty is not None:
        count = counted(len(prior.penalty), "combination")
        notes.append(f"The prior's penalty also restrains {count} of these parameters.")
    for name in () if family.is_ordinal else family.auxiliary_names:
        if isinstance(given := getattr(prior, name), float):
            notes.append(f"{name} is known to be {given:.6g}")
        else:
            shown.append(repr(given))
    variables = prior.group_variables(model.schema)
    for one in variables:
        if isinstance(one.prior, float):
            notes.append(f"{one.name} is known to be {one.prior:.6g}")
        else:
            shown.append(f"{one.prior!r} †" if one.is_centred else repr(one.prior))
    if any(one.is_centred for one in variables):
        notes.append(
            "† This prior is on the group's centred columns, as prior.group_basis has them."
        )
    return {"prior": shown}, notes
