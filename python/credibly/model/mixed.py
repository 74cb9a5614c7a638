"""A model with group effects as the core takes it, and the words for what the core refuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from credibly import _core
from credibly.data.group_statistics import GroupStatistics, within_limit
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised
from credibly.errors import InputError, SeparationError, UndefinedError
from credibly.model.family import Family
from credibly.model.model import OVERFLOW, Model
from credibly.model.refusals import TOO_FEW_DRAWS

# Each follows the name of a group.
REFUSALS = {
    "DependentEffects": "has an effect whose column is constant, or a combination of the others in "
    "its term. Leave that effect out.",
    "EffectsAreFixed": "has an effect that the coefficients already give each of its levels, so "
    "its sd cannot be estimated. Keep the factor among the coefficients or as a group, not both.",
}


def design(model: Model) -> tuple[Any, ...]:
    kept = [column for column in range(model.schema.width) if column not in model.aliased]
    blocks = [one.blocks for one in model.schema.groupings]
    return model.statistics.sums, kept, model.intercept, blocks, model.execution.timed()


def refuse_partitions(family: Family) -> InputError:
    return InputError(
        f"With group effects, the {family.name} family needs its rows in memory, and only the "
        "Gaussian one works on Dask. compute() the data."
    )


def check_family(family: Family) -> None:
    if family.varying or family.support.name == "classes":
        raise InputError(
            f"Group effects need a model of one linear predictor, and "
            f"{'vary adds more' if family.varying else 'a categorical one has several'}. Give the "
            "group's levels coefficients under a prior instead."
        )


def with_group_sums(model: Model, data: Summarised) -> Model:
    """Only a Gaussian model's statistics come with them."""
    if model.family.has_statistics:
        return model
    if not isinstance(data.rows, Rows):
        raise refuse_partitions(model.family)
    if model.statistics.groups is not None:
        return model
    groups = GroupStatistics.of(data.rows, model.execution)
    return replace(model, statistics=replace(model.statistics, groups=groups))


def check_levels(model: Model, levels: tuple[tuple[str, ...], ...]) -> None:
    for grouping, own in zip(model.schema.groupings, levels, strict=True):
        if len(own) < 2 or not all(grouping.blocks or [()]):
            cause = f"only one level, {own[0]!r:.60}" if len(own) < 2 else "a term with no column"
            raise InputError(
                f"The group {grouping.name!r} has {cause}, so its effects have no sd to estimate. "
                "Leave the term out."
            )


@contextmanager
def answered(model: Model) -> Iterator[None]:
    try:
        with within_limit():
            yield
    except _core.NotFinite:
        raise InputError(OVERFLOW) from None
    except _core.Refused as refusal:
        raise _explained(refusal, [repr(one.name) for one in model.schema.groupings]) from None


def _explained(refusal: _core.Refused, names: list[str]) -> InputError:
    match refusal.args:
        case "Unidentified", groups, with_noise:
            named = " and ".join(names[group] for group in groups)
            cause = (
                "the noise, as when each level has a single row, or no more rows than effects"
                if with_noise
                else "each other, as when two groups have the same levels, or a slope's column "
                "never varies within a level"
            )
            return InputError(
                f"The model is not identified: the variances of {named} cannot be told from "
                f"{cause}. Leave out a group or a slope, or write || for uncorrelated effects."
            )
        case "PureLevels", group:
            return SeparationError(
                f"Every level of the group {names[group]} holds only successes or only failures, "
                "so its sd has no finite estimate. Use posterior(), whose prior keeps it finite, "
                "or fit one row for each level, with no group."
            )
        case ("NotMarginal",):
            return InputError(
                "With group effects, Metropolis-Hastings needs the Gaussian family, and Normal or "
                'Flat priors on the coefficients and the intercept. Use method="auto".'
            )
        case ("TooManyEffects",):
            return InputError(
                "The group effects are too many. A result needs 25 draws of them from each chain, "
                f"and holds at most {_core.MAX_EFFECT_VALUES:,} values. Use fewer chains, or fit()."
            )
        case ("TooFewDraws",):
            return UndefinedError(TOO_FEW_DRAWS)
        case ("ExactFit",):
            return InputError(
                "The coefficients and the group effects fit every row exactly, so there is no "
                "noise to estimate. If y never varies within a level, fit one row for each level."
            )
    cause, group = refusal.args
    return InputError(f"The group {names[group]} {REFUSALS[cause]}")
