"""The training rows that a result keeps by reference, for work that needs a second pass."""

from credibly import _core
from credibly.data.rows import Rows, RowSet
from credibly.errors import InputError
from credibly.execution import Execution


class TrainingData:
    """The caller's own arrays, handed out only while they are as they were."""

    in_memory = True

    def __init__(self, rows: Rows | None, fingerprint: int, execution: Execution) -> None:
        self._rows, self._fingerprint, self._execution = rows, fingerprint, execution

    @classmethod
    def of(cls, rows: Rows, execution: Execution) -> "TrainingData":
        return cls(rows, _core.fingerprint(rows, execution), execution)

    def _intact(self) -> Rows | None:
        rows = self._rows
        if rows is None or _core.fingerprint(rows, self._execution) != self._fingerprint:
            return None
        return rows

    def get(self, purpose: str, noun: str = "training arrays") -> Rows:
        rows = self._intact()
        if rows is None:
            raise InputError(
                f"The {noun} have changed since they were read, and {purpose} needs them. "
                "Ask for it before changing them, or pass a copy."
            )
        return rows

    def whole(self, purpose: str) -> RowSet:
        """The rows, wherever they are."""
        return self.get(purpose)

    # A fingerprint depends on the memory layout, which pickling may change.
    def __getstate__(self) -> tuple[Rows | None, Execution]:
        return self._intact(), self._execution

    def __setstate__(self, state: tuple[Rows | None, Execution]) -> None:
        self._rows, self._execution = state
        self._fingerprint = 0 if self._rows is None else _core.fingerprint(self._rows, state[1])
