"""A user's log density, with its gradient or proposal, as the core calls them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int, c_long, sizeof
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import InputError, UndefinedError, counted
from credibly.execution import Execution
from credibly.model.refusals import TOO_FEW_DRAWS
from credibly.numeric import Array, Generator
from credibly.sampling.layout import Layout, numbers
from credibly.sampling.options import SamplerOptions

SIGNATURES = {
    "log_density": ("double (int, double *)", "double (int, double *, void *)"),
    "gradient": ("void (int, double *, double *)", "void (int, double *, double *, void *)"),
}
# Steps for checking a gradient, relative to the parameter's size.
CHECK_STEPS = (1e-5, 1e-6, 1e-3, 1e-2, 1e-8, 1e-9, 1e-11)
MAX_CHECKED_SLOPES = 50


@dataclass(frozen=True)
class Callbacks:
    log_density: Any
    vectorized: bool
    as_number: Callable[[Any], float]
    gradient: Any
    proposal: Callable[[int, Array], tuple[Array, float]] | None = None


@dataclass(frozen=True, eq=False)
class Density:
    callbacks: Callbacks
    layout: Layout
    bounds: list[tuple[float, float]]

    @classmethod
    def read(
        cls, log_density: Any, gradient: Any, vectorized: bool, layout: Layout, bounds: Any
    ) -> "Density":
        def at_one(point: Array) -> Any:
            return log_density(layout.unpack(point))

        def at_each(points: Array) -> Array:
            values = numbers(log_density(layout.unpack(points)), "What log_density returned")
            if values.shape != (len(points),):
                raise InputError(
                    f"With vectorized=True, log_density must return one value for each of "
                    f"{counted(len(points), 'point')}, but it returned the shape {values.shape}."
                )
            return values

        def slopes(point: Array) -> Array:
            found = gradient(layout.unpack(point[None] if vectorized else point))
            return layout.pack(found, "The gradient")

        compiled = _capsule(log_density, "log_density")
        if compiled and vectorized:
            raise InputError("A compiled log_density takes one point, so it cannot be vectorized.")
        plain = log_density if layout.shapes is None else at_one
        callbacks = Callbacks(
            compiled or (at_each if vectorized else plain),
            vectorized,
            partial(_one_number, label="What log_density returned"),
            None if gradient is None else _capsule(gradient, "gradient") or slopes,
        )
        return cls(callbacks, layout, layout.read_bounds(bounds))

    def at(self, point: Array) -> float:
        """Minus infinity outside the bounds."""
        if not all(low <= x <= high for x, (low, high) in zip(point, self.bounds, strict=True)):
            return -np.inf
        with self._naming_faults():
            return _core.evaluate_density(self.callbacks, point.tolist(), False)[0]

    def sample(
        self,
        starts: Array,
        proposal: Any,
        options: SamplerOptions,
        keeps_warm_up: bool,
        execution: Execution,
    ) -> _core.Run:
        callbacks = self.callbacks
        for start in starts:
            self._check_start(start, may_touch=proposal is not None)
        if proposal is not None:
            if not callable(proposal) or callbacks.gradient is not None:
                raise InputError("proposal must be a function, and it goes with no gradient.")
            generators = np.random.default_rng(options.seed).spawn(options.chains)
            callbacks = replace(callbacks, proposal=partial(self._propose, proposal, generators))
        if callbacks.gradient is not None:
            self._check_gradient(starts[0])
        with self._naming_faults():
            return _core.sample_density(
                callbacks, starts.tolist(), self.bounds, options, keeps_warm_up, execution
            )

    def log_integral(self, draws: Array, execution: Execution) -> tuple[float, float]:
        """By bridge sampling from its draws, with the Monte Carlo error."""
        with self._naming_faults():
            return _core.density_integral(self.callbacks, draws, self.bounds, execution)

    def _propose(
        self, proposal: Any, generators: list[Generator], chain: int, point: Array
    ) -> tuple[Array, float]:
        found = proposal(self.layout.unpack(point.copy()), generators[chain])
        if not isinstance(found, tuple) or len(found) != 2:
            raise InputError(
                "proposal(x, rng) must return a tuple: the new point, and the Hastings correction "
                "log q(x | new) - log q(new | x), which is 0 for a symmetric proposal."
            )
        new = self.layout.pack(found[0], "The proposed point")
        correction = _one_number(found[1], "The Hastings correction")
        if np.isnan(new).any() or not correction < np.inf:
            raise InputError(
                f"From {self.layout.describe(point)}, proposal returned "
                f"{self.layout.describe(new)} with a Hastings correction of {correction}."
            )
        return new, correction

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except _core.Refused:
            raise UndefinedError(TOO_FEW_DRAWS) from None
        except _core.NotFinite as error:
            if not error.args:
                raise InputError(
                    "init is too near its bounds for float64. Start further in."
                ) from None
            function, point, value = error.args
            raise InputError(
                f"{function} returned {'NaN' if np.isnan(value) else '+inf'} at "
                f"{self.layout.describe(point)}. Where the density is zero, log_density should "
                "return -inf, or bounds= should keep the parameters out. If the point is extreme, "
                "look for an overflow, and work in logarithms."
            ) from None

    def _check_start(self, start: Array, may_touch: bool) -> None:
        for name, value, (low, high) in zip(self.layout.names, start, self.bounds, strict=True):
            if not (low <= value <= high if may_touch else low < value < high):
                raise InputError(
                    f"init has {name}={value:g}, which is not inside "
                    f"its bounds ({low:g}, {high:g})."
                )
        if self.at(start) == -np.inf:
            raise InputError(
                f"log_density is -inf at the start, {self.layout.describe(start)}. "
                "Start where the density is above zero."
            )

    def _check_gradient(self, start: Array) -> None:
        """A wrong gradient would bias nothing, but NUTS would crawl for minutes and then fail."""

        def at(point: Array) -> float:
            """NaN outside the support, where only this check goes."""
            inside = all(low < x < high for x, (low, high) in zip(point, self.bounds, strict=True))
            with suppress(_core.NotFinite), np.errstate(all="ignore"):
                if inside:
                    return _core.evaluate_density(self.callbacks, point.tolist(), False)[0]
            return np.nan

        # Round starts often lie on a kink, or at a peak where any multiple of the slope is right.
        nudge = np.where(start, np.abs(start), 1.0) * np.sin(1 + np.arange(len(start)))
        nearby = (start + size * nudge for size in (1e-2, -1e-4, 1e-7))
        point = next((one for one in nearby if abs(at(one) - at(start)) < 100), start)
        with self._naming_faults():
            slopes = _core.evaluate_density(self.callbacks, point.tolist(), True)[1]
        for j in range(0, len(point), -(-len(point) // MAX_CHECKED_SLOPES)):
            last, steady = np.nan, None
            for relative in CHECK_STEPS:
                step = np.eye(1, len(point), j)[0] * relative * max(abs(point[j]), 100 * relative)
                estimate = (at(point + step) - at(point - step)) / (2 * float(step[j]))
                if abs(estimate - slopes[j]) <= 0.05 * abs(slopes[j]):
                    break
                if estimate and abs(estimate - last) < 1e-3 * abs(estimate):
                    steady = steady or estimate
                last = estimate
            else:
                if steady is not None:
                    raise InputError(
                        f"gradient gives a slope of {slopes[j]:.4g} for {self.layout.names[j]!r}, "
                        f"but log_density's is {steady:.4g}, at {self.layout.describe(point)}."
                    )


def _one_number(value: Any, label: str) -> float:
    if isinstance(value, int | float):
        return float(value)
    values = numbers(value, label)
    if values.size != 1:
        raise InputError(
            f"{label} has the shape {values.shape}, and must be one number. Is a sum missing?"
        )
    return float(values.item())


def _capsule(function: Any, label: str) -> Any:
    """The C function inside a `scipy.LowLevelCallable`, or None for a Python function."""
    if callable(function):
        return None
    from scipy import LowLevelCallable

    if not isinstance(function, LowLevelCallable):
        raise InputError(
            f"{label} must be a function or a scipy.LowLevelCallable, not {function!r:.100}."
        )
    # Where the two are one type, as on Windows, ctypes calls `int` by the name of `long`.
    signature = function.signature
    if sizeof(c_long) == sizeof(c_int):
        signature = signature.replace("(long,", "(int,")
    if signature not in SIGNATURES[label]:
        raise InputError(
            f"A compiled {label} needs the signature {' or '.join(map(repr, SIGNATURES[label]))}, "
            f"not {function.signature!r}."
        )
    # SciPy's own C code finds the capsule there too.
    return tuple.__getitem__(function, 0)
