"""A/B comparisons: the difference and the ratio of two independent variables."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from credibly import _core
from credibly.distributions.base import Distribution, Parametric, Queried
from credibly.distributions.observed import common_shape
from credibly.errors import InputError, UndefinedError
from credibly.execution import ONE_THREAD
from credibly.numeric import Array, Generator
from credibly.options import flag
from credibly.types import Numbers

# A ratio of two values below this is lost to underflow.
TINY = 1e-250


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Queried):
    """`first - second`."""

    first: Parametric
    second: Parametric
    _kind: ClassVar[str] = "difference"

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} - {self.second!r}>"

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.first.batch_shape, self.second.batch_shape)

    @property
    def support(self) -> tuple[Any, Any]:
        return self.quantile(0.0), self.quantile(1.0)

    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        kinds = f"{self._kind} {self.first.kind} {self.second.kind}"
        values = [*self.first.parameters.values(), *self.second.parameters.values()]
        return _core.ask_distribution(kinds, values, question, argument, ONE_THREAD)

    def _mean(self) -> Any:
        # A variable that has no mean says so itself.
        return self.first.mean - self.second.mean

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.first.draw(generator, size) - self.second.draw(generator, size)

    def expected_excess(self) -> Numbers:
        """The mean of `max(first - second, 0)`."""
        return self._spread(self._ask("excess"))


class Lift(Difference):
    """`first / second - 1`, for positive variables."""

    _kind = "lift"

    def __init__(self, first: Parametric, second: Parametric) -> None:
        if second.kind not in ("beta", "gamma") or np.any(first.support[0] < 0):
            raise InputError(
                "A relative lift needs Beta or Gamma distributions. Pass relative=False."
            )
        if np.any(first.cdf(TINY) * second.cdf(TINY) > 1e-9):
            raise UndefinedError(
                "Both may be too near zero for float64 to hold their ratio. Pass relative=False."
            )
        super().__init__(first, second)

    def __repr__(self) -> str:
        return f"<distribution of {self.first!r} / {self.second!r} - 1>"

    def _mean(self) -> Any:
        return self._ask("mean")

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self.first.draw(generator, size) / self.second.draw(generator, size) - 1


class Comparable:
    """A distribution of one number, which can be compared with an independent one."""

    joint_alpha: Array | None = None
    """If this is a Dirichlet's marginal, that Dirichlet's `alpha`."""

    @property
    @abstractmethod
    def marginals(self) -> Parametric:
        """The distribution of the number that is compared."""

    def probability_above(self, other: "Comparable") -> Numbers:
        """The probability that this exceeds `other`.

        Parameters
        ----------
        other : Distribution
            An independent conjugate distribution of one number.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import credibly as cr
        >>> round(cr.Beta(150, 2252).probability_above(cr.Beta(121, 2281)), 3)
        0.965
        """
        own, others = self._paired_with(other)
        return Difference(others, own).cdf(0.0)

    def lift(self, other: "Comparable", *, relative: bool = True) -> Distribution:
        """The distribution of `self / other - 1` or, if not `relative`, of `self - other`.

        Parameters
        ----------
        other : Distribution
            An independent conjugate distribution of one number.
        relative : bool
            True needs Beta or Gamma distributions.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Beta(150, 2252).lift(cr.Beta(121, 2281)).interval(0.9).round(3)
        array([0.021, 0.51 ])
        """
        return (Lift if flag("relative", relative) else Difference)(*self._paired_with(other))

    def expected_loss(self, other: "Comparable") -> Numbers:
        """The mean of `max(other - self, 0)`: what choosing this one is expected to give up.

        Parameters
        ----------
        other : Distribution
            An independent conjugate distribution of one number.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import credibly as cr
        >>> round(cr.Beta(121, 2281).expected_loss(cr.Beta(150, 2252)), 4)
        0.0122
        """
        own, others = self._paired_with(other)
        return Difference(others, own).expected_excess()

    def _paired_with(self, other: object) -> tuple[Parametric, Parametric]:
        if not isinstance(other, Comparable):
            raise InputError(
                f"Compare with another conjugate distribution of one number, not {other!r:.80}."
            )
        if self.joint_alpha is not None and self.joint_alpha is other.joint_alpha:
            raise InputError(
                "Categories of one Dirichlet are not independent. "
                "Use its own probability_above(first, second)."
            )
        own, others = self.marginals, other.marginals
        common_shape(first=own, second=others)
        return own, others
