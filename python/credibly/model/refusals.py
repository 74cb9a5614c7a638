"""The errors for models that the core finds to have no right answer."""

from credibly import _core
from credibly.data.statistics import too_wide
from credibly.errors import InputError, SeparationError, UndefinedError, counted, listed
from credibly.model.model import OVERFLOW, Model

_INPUT_ERRORS = {
    "Overflow": OVERFLOW,
    "NoSpareRows": "Huber's loss estimates a scale, so it needs more rows than parameters.",
    "LikelihoodUnbounded": "A line passes exactly through so many rows that the Student-t "
    "likelihood grows without bound as sigma shrinks. Fix df or sigma, as in prior=Prior(df=4), "
    'or use loss="absolute".',
    "PosteriorCollapses": "A line passes exactly through so many rows that the Student-t posterior "
    "of sigma collapses to zero. Use another family, or say what noise to expect: Prior(df=4), or "
    "Prior(sigma=InverseGamma(shape, scale)).",
    "AllCensored": "Every row is censored on the same side, so the data give only a bound, and the "
    "estimate is infinite. censored= marks the rows whose event was not seen. For a posterior, "
    "give the intercept a proper prior.",
    "NothingToSample": "There is nothing to sample: every parameter is known or left out.",
}
TOO_FEW_DRAWS = "The draws are too few to fix the evidence of this posterior. Ask for more."


def explained(refusal: _core.Refused, model: Model, prior: object) -> InputError:
    match refusal.args:
        case "OneClass", successes:
            value = "equal to trials" if successes else "0"
            if model.schema.classes:
                value = repr(model.schema.classes[successes])
            advice = " A proper prior on the intercept would keep it finite."
            return SeparationError(
                f"One class: y is {value} in every row, so the estimate is infinite."
                + (" posterior() would keep it finite." if model.schema.groupings else advice)
            )
        case "Separation", columns, complete:
            return _separation(model, columns, complete)
        case "ImproperBySeparation", parameters:
            names = _named(model, parameters)
            return SeparationError(
                f"Complete separation: with the parameters that have flat priors, {names!r} can "
                "predict every row perfectly, and the prior's tails are too heavy to make up for "
                "that. The posterior is improper. Give every parameter a proper prior.",
                names,
            )
        case "Infinite", parameters:
            return _infinite(model, _named(model, parameters))
        case "ImproperAuxiliary", name, flat, is_level:
            cause = f"the data are too few for it and {counted(flat, 'flat coefficient')}"
            if is_level:
                cause = f"every large {name} fits about equally well"
            return InputError(
                f"The posterior is improper under {getattr(prior, name, None)!r} on {name}: "
                f"{cause}. Give {name} a proper prior with lighter tails, or leave it unset."
            )
        case "NoNoise", name:
            return InputError(
                f"The data are noise-free: the columns can fit every y, so nothing keeps {name} "
                f"finite. Use fewer columns, or say what noise to expect: Prior({name}=100), or "
                f"Prior({name}=Gamma(2, 0.1))."
            )
        case ("TooWide",):
            return too_wide(model.statistics.n_rows, model.schema.width)
        case ("NoMode",):
            return UndefinedError("The search for the posterior's mode did not reach one.")
        case ("TooFewDraws",):
            return UndefinedError(TOO_FEW_DRAWS)
    return InputError(_INPUT_ERRORS[refusal.args[0]])


def _named(model: Model, parameters: list[int]) -> tuple[str, ...]:
    """From the core's positions."""
    names = dict(zip(model.layout.places.tolist(), model.layout.inner_names, strict=True))
    return tuple(names[j] for j in parameters if j in names)


def _infinite(model: Model, names: tuple[str, ...]) -> SeparationError:
    family, cause = model.family, "the likelihood keeps rising as they grow"
    if family.class_count:
        cause = "they rule out a class in some rows, as when a level has no row of that class"
    elif "zero" in family.varied:
        cause += ", as when some level has no zeros to inflate, or nothing but zeros"
    elif family.varied:
        cause += (
            ", as when the mean fits a level's rows exactly, or its counts are not overdispersed"
        )
    elif family.censored:
        cause += ", as when they pick out rows that are all censored"
    return SeparationError(
        f"Separation: there is no finite estimate of {listed(list(map(repr, names)))}, because "
        f"{cause}. Use posterior(), or "
        'fit(prior="default"), or merge the rare levels.',
        names,
        False,
    )


def _separation(model: Model, columns: list[int], complete: bool) -> SeparationError:
    names = tuple(model.schema.names[column] for column in columns)
    shown = listed([f"{column} ({name!r})" for column, name in zip(columns, names, strict=True)])
    subject = f"column {shown} predicts" if len(names) == 1 else f"columns {shown} together predict"
    outcome = "y" if model.family.mean_range == (0, 1) else "a count of zero"
    outcome = "censoring" if model.family.censored else outcome
    kind, where = ("Complete", "every row") if complete else ("Quasi-complete", "some rows")
    advice = (
        "Give the coefficients a proper prior, such as prior=Prior(coef=Normal(0, 2.5)), or leave "
        "the column out."
    )
    if model.schema.groupings:
        advice = "Leave the column out, or use posterior() with its default priors."
    return SeparationError(
        f"{kind} separation: {subject} {outcome} perfectly in {where}, so there is no finite "
        f"estimate. {advice}",
        names,
        complete,
    )
