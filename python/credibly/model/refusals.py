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
            names = tuple(("intercept", *model.schema.names)[j] for j in parameters)
            return SeparationError(
                f"Complete separation: with the parameters that have flat priors, {names!r} can "
                "predict every row perfectly, and the prior's tails are too heavy to make up for "
                "that. The posterior is improper. Give every parameter a proper prior.",
                names,
            )
        case "ImproperAuxiliary", name, flat, is_level:
            cause = f"the data are too few for it and {counted(flat, 'flat coefficient')}"
            if is_level:
                cause = f"every large {name} fits about equally well"
            return InputError(
                f"The posterior is improper under {getattr(prior, name)!r} on {name}: {cause}. "
                f"Give {name} a proper prior with lighter tails, or leave it unset."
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


def _separation(model: Model, columns: list[int], complete: bool) -> SeparationError:
    names = tuple(model.schema.names[column] for column in columns)
    shown = listed([f"{column} ({name!r})" for column, name in zip(columns, names, strict=True)])
    subject = f"column {shown} predicts" if len(names) == 1 else f"columns {shown} together predict"
    outcome = "y" if model.family.support.has_trials else "a count of zero"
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
