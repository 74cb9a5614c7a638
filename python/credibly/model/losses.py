"""Losses that are not likelihoods: powers of the residual, and Huber's."""

from numbers import Real
from typing import Literal, TypeAlias

from credibly.errors import InputError
from credibly.model.model import Model

Loss: TypeAlias = float | Literal["huber"]

SQUARES = 2.0
MAX_POWER = 256.0
MAX_POWER_WITH_ERRORS = 4.0
_NAMED: dict[str, Loss] = {"squared": SQUARES, "absolute": 1.0, "huber": "huber"}


def read_loss(loss: object) -> Loss | None:
    """None for squares, which are the Gaussian likelihood."""
    if isinstance(loss, str) and loss in _NAMED:
        found = _NAMED[loss]
    elif isinstance(loss, Real) and not isinstance(loss, bool) and 1 <= float(loss) <= MAX_POWER:
        found = float(loss)
    else:
        raise InputError(
            f'loss must be "squared", "absolute", "huber" or a power from 1 to {MAX_POWER:g}, '
            f"not {loss!r}."
        )
    return None if found == SQUARES else found


def why_no_errors(loss: Loss | None, model: Model) -> str | None:
    """Why the estimate has no valid standard errors, if it has none."""
    if loss is None:
        return None
    if loss != "huber" and loss < SQUARES:
        return "they depend on the noise's density at zero, which residuals barely show."
    if loss != "huber" and loss > MAX_POWER_WITH_ERRORS:
        return "so high a power rests on the few largest residuals."
    if model.statistics.n_rows <= model.rank + (loss == "huber"):
        return "there are no rows to spare."
    return None


def loss_title(loss: Loss) -> str:
    if loss == "huber":
        return "Huber regression"
    return "Least absolute deviations" if loss == 1 else f"Least powers ({loss:g})"
