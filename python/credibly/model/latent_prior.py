"""The fields of `Prior` that latent-variable models use."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.distributions.base import Parameters, read_parameter
from credibly.distributions.positive import Gamma, InverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Normal
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import positive_number


@dataclass(frozen=True, eq=False, repr=False)
class InverseWishart(Parameters):
    """A prior on a covariance matrix, worth `df` rows whose sums of products are `scale`.

    Parameters
    ----------
    df : float
        More than the number of columns less one.
    scale : float or array_like
        A positive definite matrix, its diagonal, or one number for all of that. Three axes give a
        matrix for each component.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Prior(covariances=cr.InverseWishart(4, [1, 25]))
    Prior(covariances=InverseWishart(4, [1, 25]))
    """

    df: float
    scale: Array | Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", positive_number("df", self.df))
        object.__setattr__(self, "scale", read_parameter(self.scale, "scale", False))


# The priors that each may have, and whether it may be known instead.
LATENT_FIELDS: dict[str, tuple[tuple[type, ...], bool]] = {
    "weights": ((Dirichlet,), True),
    "initial": ((Dirichlet,), True),
    "transitions": ((Dirichlet,), True),
    "means": ((Normal, Gamma, Dirichlet), False),
    "covariances": ((InverseWishart, InverseGamma), True),
    "loadings": ((Normal,), False),
    "uniquenesses": ((InverseGamma,), True),
}


def checked_latent(given: Any, name: str) -> Any:
    """Known values become tuples, so that priors can be compared."""
    kinds, may_be_known = LATENT_FIELDS[name]
    if isinstance(given, kinds):
        return given
    if isinstance(given, Parameters) or not may_be_known:
        allowed = [kind.__name__ for kind in kinds] + ["known values"] * may_be_known
        raise InputError(f"The prior on {name} must be {' or '.join(allowed)}, not {given!r:.80}.")
    return _nested(np.asarray(read_parameter(given, name, False)).tolist())


def _nested(values: Any) -> Any:
    return tuple(map(_nested, values)) if isinstance(values, list) else values
