"""Losses that are not likelihoods: powers of the residual, quantiles', and Huber's."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, Literal, TypeAlias

from credibly.errors import InputError
from credibly.model.model import Model
from credibly.options import fraction


@dataclass(frozen=True)
class Quantile:
    """The loss whose minimum is a quantile of the response, given the predictors.

    Parameters
    ----------
    level : float
        The share of responses that lie below the fit.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.fit("y ~ 1", {"y": [1, 2, 3, 4, 5, 6, 7, 8, 30]}, loss=cr.Quantile(0.8)).params.round(6)
    array([8.])
    """

    level: float
    is_rough: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", fraction("level", self.level))


class RoughQuantile(Quantile):
    """Its minimum is found to a thousandth of the noise, in a third of the time."""

    is_rough = True


Loss: TypeAlias = float | Literal["huber"] | Quantile

SQUARES = 2.0
MAX_POWER = 256.0
MAX_POWER_WITH_ERRORS = 4.0
_NAMED: dict[str, Loss] = {"squared": SQUARES, "absolute": 1.0, "huber": "huber"}


def read_loss(loss: object) -> Loss | None:
    """None for squares, which are the Gaussian likelihood."""
    if isinstance(loss, Quantile):
        return loss
    if isinstance(loss, str) and loss in _NAMED:
        found = _NAMED[loss]
    elif isinstance(loss, Real) and not isinstance(loss, bool) and 1 <= float(loss) <= MAX_POWER:
        found = float(loss)
    else:
        raise InputError(
            'loss must be "squared", "absolute", "huber", a Quantile or a power from 1 to '
            f"{MAX_POWER:g}, not {loss!r}."
        )
    return None if found == SQUARES else found


def quantile_of(loss: Loss | None) -> float | None:
    """The level of a loss that fits a quantile."""
    return loss.level if isinstance(loss, Quantile) else 0.5 if loss == 1 else None


def why_no_errors(loss: Loss | None, model: Model) -> str | None:
    """Why the estimate has no valid standard errors, if it has none."""
    if loss is None:
        return None
    if isinstance(loss, float) and 1 < loss < SQUARES:
        return "they depend on the noise's density at zero, which residuals barely show."
    if isinstance(loss, float) and loss > MAX_POWER_WITH_ERRORS:
        return "so high a power rests on the few largest residuals."
    if model.statistics.n_rows <= model.rank + (loss == "huber"):
        return "there are no rows to spare."
    return None


def loss_title(loss: Loss) -> str:
    if isinstance(loss, Quantile):
        return f"Quantile regression ({loss.level:g})"
    if loss == "huber":
        return "Huber regression"
    return "Least absolute deviations" if loss == 1 else f"Least powers ({loss:g})"
