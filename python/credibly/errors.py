"""The errors and the warning that credibly raises."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import FrameType
from typing import Any

# The filters of `warnings` are shared by all threads.
_gathered = ContextVar[list[str] | None]("gathered", default=None)


class CrediblyError(Exception):
    """The base of all of credibly's errors.

    Examples
    --------
    >>> import credibly as cr
    >>> try:
    ...     cr.fit([1, 2, 3], [1, 2])
    ... except cr.CrediblyError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(CrediblyError, ValueError):
    """The data or the arguments admit no right answer.

    Examples
    --------
    >>> import credibly as cr
    >>> try:
    ...     cr.fit([1, 2, 3], [1, 2])
    ... except cr.InputError as error:
    ...     print(error)
    X has 3 rows but y has 2. They must be of equal length.
    """


class UndefinedError(InputError):
    """The quantity asked for does not exist for this model, such as an improper prior's mean.

    Examples
    --------
    >>> import credibly as cr
    >>> try:
    ...     cr.fit([1, 2, 3], [1, 2, 4]).odds_ratios
    ... except cr.UndefinedError as error:
    ...     print(error)
    Only a model with the logit link has odds ratios.
    """


class SeparationError(InputError):
    """Some columns predict some rows perfectly, so no finite estimate exists.

    Parameters
    ----------
    message : str
    columns : tuple of str
        Their names.
    complete : bool
        Whether they predict every row.

    Examples
    --------
    >>> import credibly as cr
    >>> try:
    ...     cr.fit({"age": [1, 2, 3, 4]}, [0, 0, 1, 1], family="binomial")
    ... except cr.SeparationError as error:
    ...     print(error.columns, error.complete)
    ('age',) True
    """

    def __init__(self, message: str, columns: tuple[str, ...] = (), complete: bool = True) -> None:
        super().__init__(message)
        self.columns, self.complete = columns, complete


class ConvergenceError(CrediblyError, RuntimeError):
    """An iterative method did not reach its answer.

    Parameters
    ----------
    message : str
    result : Fit, Posterior or Samples
        What it computed.

    Examples
    --------
    >>> import credibly as cr
    >>> slow = cr.GradientDescent(learning_rate=0.001, max_epochs=5)
    >>> try:
    ...     cr.fit([0, 1, 2, 3], [1, 3, 4, 8], solver=slow)
    ... except cr.ConvergenceError as error:
    ...     print(error.result.converged)
    False
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ClassError(InputError):
    """A response holds a label that is none of the model's classes."""


class ExactFitError(InputError):
    """The columns can pass through every row, so that nothing shows the noise."""


class FileError(InputError):
    """A file is not a saved result that this version can read.

    Examples
    --------
    >>> import credibly as cr
    >>> try:
    ...     cr.load(cr.__file__)
    ... except cr.FileError as error:
    ...     print(str(error).endswith("was not saved by credibly."))
    True
    """


class OutOfMemoryError(CrediblyError, MemoryError):
    """The process cannot get the memory that some work would need.

    Examples
    --------
    >>> import credibly as cr
    >>> issubclass(cr.OutOfMemoryError, MemoryError)
    True
    """


class MissingExtraError(CrediblyError, ImportError):
    """A feature needs an optional dependency that is not installed.

    Examples
    --------
    >>> import credibly as cr
    >>> issubclass(cr.MissingExtraError, ImportError)
    True
    """


class CrediblyWarning(UserWarning):
    """The result is right, but not all that was asked for.

    Examples
    --------
    >>> import warnings
    >>> import credibly as cr
    >>> with warnings.catch_warnings(action="ignore", category=cr.CrediblyWarning):
    ...     print(cr.fit([[1, 2], [2, 4], [3, 6]], [1, 2, 4]).aliased)
    (1,)
    """


def warn(message: str) -> None:
    """Warn from the first line outside this package."""
    if (messages := _gathered.get()) is not None:
        messages.append(message)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("credibly."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CrediblyWarning, stacklevel=level)


@contextmanager
def silenced() -> Iterator[list[str]]:
    """Gathers the warnings' messages instead, as for a refit, which would only repeat them."""
    token = _gathered.set(messages := list[str]())
    try:
        yield messages
    finally:
        _gathered.reset(token)


def import_extra(module: str, extra: str | None = None) -> Any:
    """An optional dependency's module."""
    try:
        return import_module(module)
    except ImportError as error:
        what = f'".[{extra}]"` in a clone of credibly' if extra else f"{module}`"
        raise MissingExtraError(f"This needs {module}. Run `pip install {what}.") from error


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def abridged(items: Sequence[object]) -> str:
    """As a list or a tuple prints, but with a mark in place of all those after the first few."""
    text = repr(items)
    return text if len(text) <= 300 else f"{text[:300].rsplit(', ', 1)[0]}, ...{text[-1]}"


def listed(items: Sequence[str], separator: str = ", ", most: int = 10) -> str:
    """The first of some items, with a mark if there are more."""
    return separator.join([*items[:most], "..."] if len(items) > most else items)
