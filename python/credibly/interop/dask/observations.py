"""The rows of a latent-variable model, in partitions that stay where Dask has them."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from credibly.errors import InputError
from credibly.interop.dask.graph import Arguments, Split, matched, tree, without_rows
from credibly.latent.observations import Observations, Reader


class PartitionedObservations:
    def __init__(self, reader: Reader, X: Any, frequencies: Any) -> None:
        if reader.is_ordered:
            raise InputError("A sequence cannot be cut into partitions. Pass X.compute().")
        arguments = matched({"X": X, "frequencies": frequencies})
        self._reader, self._split = reader, Split.of(arguments)
        self.columns = reader.read(**without_rows(arguments))[1]

    def reduce(self, function: Callable[[Observations], Any]) -> Any:
        each = self._split.map(partial(_applied, function, self._reader))
        return tree(each, operator.add).compute()


def _applied(function: Callable[[Observations], Any], reader: Reader, arguments: Arguments) -> Any:
    return function(reader.read(**arguments)[0])
