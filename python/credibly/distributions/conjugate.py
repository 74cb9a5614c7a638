"""What the distributions that learn from data in closed form have in common."""

from abc import abstractmethod
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np

from credibly.distributions.base import Parametric, number_or_array
from credibly.distributions.contrast import Comparable
from credibly.distributions.observed import Observed, common_shape
from credibly.errors import InputError, UndefinedError
from credibly.plot.canvas import Axes
from credibly.plot.update import draw_update
from credibly.types import Numbers

Data = TypeVar("Data")
Summary = TypeVar("Summary", bound=Observed)


class Updatable(Generic[Data]):
    """A distribution that remembers its first prior and a summary of all its data since."""

    _history: tuple[Any, Data] | None = None

    @property
    def prior(self) -> Any:
        """The distribution before any update."""
        return self if self._history is None else self._history[0]

    @property
    def _observed(self) -> Data:
        if self._history is None:
            raise UndefinedError(f"{self!r} has seen no data. Call update() first.")
        return self._history[1]

    @abstractmethod
    def _posterior(self, data: Data) -> "Updatable[Data]":
        """With this as the prior."""

    def condition_on(self, data: Any) -> Self:
        """The posterior from summarised data. It starts again from the first prior, so that many
        updates equal one."""
        if self._history is not None:
            return cast(Self, self.prior.condition_on(self._observed + data))
        return cast(Self, self._posterior(data).with_history(self, data))

    def with_history(self, prior: Any, data: Data) -> Self:
        """Mark a newly made distribution as the posterior of `prior` after `data`."""
        object.__setattr__(self, "_history", (prior, data))
        return self


def defined_estimate(estimate: Any) -> Numbers:
    if np.isnan(estimate).any():
        raise UndefinedError("With no data there is no maximum-likelihood estimate.")
    return number_or_array(estimate)


class Conjugate(Updatable[Summary], Comparable, Parametric):
    """A distribution of one unknown number, or an array of them."""

    def condition_on(self, data: Summary) -> Self:
        common_shape(prior=self, data=data)
        return super().condition_on(data)

    @property
    def marginals(self) -> Parametric:
        return self

    def __getitem__(self, index: Any) -> Self:
        some = super().__getitem__(index)
        object.__setattr__(some, "joint_alpha", self.joint_alpha)
        if self._history is None:
            return some
        prior, shape = self.prior, self.batch_shape
        values = (np.broadcast_to(one, shape)[index] for one in prior.parameters.values())
        return some.with_history(prior.computed(*values), self._observed.at(shape, index))

    @property
    def mle(self) -> Numbers:
        """The maximum-likelihood estimate from all the data so far, which ignores the prior."""
        with np.errstate(invalid="ignore"):
            return defined_estimate(np.broadcast_to(self._observed.mle, self.batch_shape))

    @property
    def log_evidence(self) -> Numbers:
        """The log marginal likelihood of all the data so far. For counts, of their totals."""
        if self._history is None:
            return self._spread(0.0)
        # Bayes's rule holds at any value that is not on a bound.
        low, high = self.support
        value = np.asarray(np.clip(self._mean(), np.nextafter(low, high), np.nextafter(high, low)))
        with np.errstate(all="ignore"):
            return self._spread(
                self._observed.log_likelihood(value)
                + self.prior.logpdf(value)
                - self._logpdf(value)
            )

    def plot(self, *, label: str = "value", ax: "Axes | None" = None) -> "Axes":
        """The prior, the likelihood and the posterior. `label` names the horizontal axis.

        Parameters
        ----------
        label : str
            The name of the quantity.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if self.batch_shape:
            raise InputError(
                "This is an array of distributions. Plot one, as in posterior[0].plot()."
            )
        if self._history is None:
            return draw_update(self, None, None, label, ax)
        return draw_update(self.prior, self._observed.log_likelihood, self, label, ax)
