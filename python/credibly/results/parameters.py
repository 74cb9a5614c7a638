"""Which of a regression's parameters a posterior draws, and which it shows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.proportions import Dirichlet
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, ScalarPrior
from credibly.model.specification import each_prior
from credibly.numeric import Array
from credibly.results.diagnostics import Diagnostics

OF_DRAWS = "r_hat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd"


@dataclass(frozen=True)
class Parameters:
    """Of the intercepts, the coefficients and the auxiliaries, which have names and which are free.

    A column that was left out keeps its name. A known auxiliary has none. An ordinal model shows
    its thresholds in place of its intercept and its gaps.
    """

    model: Model
    prior: AnyPrior

    @cached_property
    def priors(self) -> list[ScalarPrior]:
        return each_prior(self.model, self.prior)

    @property
    def first_auxiliary(self) -> int:
        return len(self.model.layout.places)

    @cached_property
    def in_core(self) -> list[int]:
        """Where each one is there."""
        layout, count = self.model.layout, len(self.model.family.auxiliaries)
        return [*layout.places.tolist(), *range(layout.size, layout.size + count)]

    @cached_property
    def free(self) -> list[int]:
        return [j for j, prior in enumerate(self.priors) if not isinstance(prior, float)]

    @cached_property
    def named(self) -> list[int]:
        """A threshold has the tails and the bounds of the intercept."""
        layout, first = self.model.layout, self.first_auxiliary
        others = [0] * len(layout.threshold_names) or [j for j in self.free if j >= first]
        return [*layout.shown.tolist(), *others]

    @property
    def every_name(self) -> tuple[str, ...]:
        return *self.model.layout.inner_names, *self.model.family.auxiliary_names

    @property
    def names(self) -> tuple[str, ...]:
        own, every = self.model.names, self.every_name
        return *own, *(every[j] for j in self.named[len(own) :])

    @property
    def present(self) -> list[int]:
        """Where the free ones are among the named."""
        free = set(self.free)
        return [k for k, j in enumerate(self.named) if j in free]

    def shown(self, draws: Array) -> Array:
        """The named ones from the free ones, along the last axis. Any others stay after them."""
        layout, count = self.model.layout, len(self.free)
        if self.free == self.named:
            return draws
        known = [one if isinstance(one, float) else 0.0 for one in self.priors]
        every = np.tile(known, (*draws.shape[:-1], 1))
        every[..., self.free] = draws[..., :count]
        named = every[..., self.named]
        if self.model.family.is_ordinal:
            named = layout.reported(*np.split(every.T, [self.first_auxiliary])).T
        return np.concatenate([named, draws[..., count:]], axis=-1)

    def of_run(
        self, run: _core.Run, more: tuple[str, ...] = (), effects: Any = ()
    ) -> tuple[Array, Diagnostics]:
        """The draws as they are shown, with their diagnostics. They may have `more` parameters."""
        names, draws = (*self.names, *more), self.shown(run.draws)
        present = [*self.present, *range(len(self.named), len(names))]
        if not self.model.family.is_ordinal:
            return draws, Diagnostics.of_run(names, present, run, effects)
        drawn = (*(self.every_name[j] for j in self.free), *more)
        whole = Diagnostics.of_run(drawn, list(range(len(drawn))), run, effects)
        own = Diagnostics.of_exact(names, present, draws, self.model.execution)
        return draws, replace(whole, names=names, **{one: getattr(own, one) for one in OF_DRAWS})

    def bounds(self, origin: Array) -> tuple[tuple[float, float], ...]:
        first, bounds = self.first_auxiliary, list(map(_support, self.priors))
        bounds[first:] = [(max(low, 0.0), high) for low, high in bounds[first:]]
        if isinstance(getattr(self.prior, "coef", None), Dirichlet):
            bounds[1:first] = [(0.0, 1.0)] * (first - 1)
        if origin.any() or self.model.family.is_ordinal:
            for j in np.flatnonzero(self.model.layout.places % (1 + len(origin)) == 0):
                bounds[j] = -np.inf, np.inf
        return tuple(bounds[j] for j in self.named)


def _support(prior: ScalarPrior) -> tuple[float, float]:
    if isinstance(prior, float):
        return prior, prior
    return (-np.inf, np.inf) if prior is None else prior.support
