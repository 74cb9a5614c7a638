"""A prior for coefficients of which few matter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from credibly.errors import InputError
from credibly.options import positive_number


@dataclass(frozen=True, repr=False)
class Horseshoe:
    """The regularised horseshoe (Piironen and Vehtari, 2017), for `Prior(coef=...)` in `posterior`.

    It shrinks most coefficients to nearly zero, and leaves the clear ones alone. Each is Normal,
    with a scale that is the product of two half-Cauchy variables: its own, and one that all share.
    The posterior's `prior` holds each column's `scale` and `slab`.

    Parameters
    ----------
    nonzero : float, optional
        A guess at how many coefficients matter. By default, a tenth of them. The data can overrule
        it. It sets each `scale` from the number of rows and the spreads of the column and of y.
    scale : float, optional
        In place of `nonzero`: the scale of the shared variable, in the coefficient's units.
    slab : float, optional
        The scale of the large coefficients, which are Student's t with 4 degrees of freedom. By
        default it follows the spreads of the column and of y.

    Examples
    --------
    >>> import credibly as cr
    >>> cr.Prior(coef=cr.Horseshoe(nonzero=5))
    Prior(coef=Horseshoe(nonzero=5))
    """

    nonzero: float | None = None
    scale: float | None = None
    slab: float | None = None

    # As the core reads a distribution.
    kind: ClassVar[str] = "horseshoe"
    support: ClassVar[tuple[float, float]] = -np.inf, np.inf
    batch_shape: ClassVar[tuple[int, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            object.__setattr__(self, name, positive_number(name, value))
        if self.nonzero and self.scale:
            raise InputError("nonzero sets a Horseshoe's scale, so give only one of the two.")

    @property
    def parameters(self) -> dict[str, float]:
        """Those that are set, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def __repr__(self) -> str:
        return f"Horseshoe({', '.join(f'{k}={v:.6g}' for k, v in self.parameters.items())})"
