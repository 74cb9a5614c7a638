"""Whether the rows of Dask collections are sure to come in one order.

A shuffle, as in `merge`, `set_index` and `sort_values`, leaves the rows of a partition in the order
in which they arrived. Dask repeats it for each collection that is computed or persisted, so two
that come from one shuffled frame need not pair. Once persisted, they show no sign of the shuffle.
"""

import re
from typing import Any

import numpy as np
from dask.base import tokenize

from credibly.errors import InputError
from credibly.tables.table import is_dask

SHUFFLE_TASKS = "zpartd|diskshuffle|p2pshuffle|hashjoinp2p"
# In the names of the blocks of an array that was taken from a frame.
FRAME_TASKS = "values|operation|fused"
ADVICE = (
    "Run frame = frame.persist() once, and take every argument from that frame, with no persist() "
    "of its own."
)


def is_array(value: Any) -> bool:
    return hasattr(type(value), "chunks")


def refuse_shuffled(frame: Any) -> None:
    """For work whose result has a row for each of a collection's."""
    if _shuffles(frame):
        raise InputError(
            "X comes from a shuffled frame, whose rows change their order each time that it is "
            f"computed, so predictions would not line up with them. {ADVICE}"
        )


def were_ordered_apart(arguments: dict[str, Any]) -> bool:
    """Whether only the indexes of frames can show that their rows pair. It refuses such arrays."""
    lazy = {name: one for name, one in arguments.items() if is_dask(one)}
    if len(lazy) < 2:
        return False
    for name, value in lazy.items():
        if is_array(value) and _shuffles(value):
            raise InputError(
                f"{name} is an array from a shuffled frame, so its rows may not be in the order of "
                f"the other arguments'. {ADVICE}"
            )
    origins = {name: _shuffles(one) | _persisted(one) for name, one in lazy.items()}
    origins = {name: found for name, found in origins.items() if found}
    apart = len(set(origins.values())) > 1
    if apart and any(is_array(lazy[name]) for name in origins):
        raise _unpaired(list(origins))
    return apart


def check_indexes(parts: dict[str, Any], position: int) -> None:
    """Equal indexes prove nothing if they repeat, or only number the rows of each partition."""
    indexes = {name: one.index for name, one in parts.items() if hasattr(one, "iloc")}
    for index in indexes.values():
        numbered = position and np.array_equal(index, np.arange(len(index)))
        differs = not index.equals(next(iter(indexes.values())))
        if differs or (len(index) > 1 and (numbered or not index.is_unique)):
            raise _unpaired(list(indexes))


def _unpaired(names: list[str]) -> InputError:
    return InputError(
        f"{' and '.join(names)} were persisted or shuffled apart, and no index shows that their "
        f"rows belong together. After a merge, set_index or sort_values they would not. {ADVICE}"
    )


def _name(key: Any) -> str:
    return str(key[0] if type(key) is tuple else key)


def _shuffles(value: Any) -> frozenset[str]:
    if is_array(value):
        return frozenset(filter(re.compile(SHUFFLE_TASKS).search, map(_name, value.dask)))
    steps = value.expr.lower_completely().walk()
    return frozenset(tokenize(one) for one in steps if re.search("Shuffle|P2P", type(one).__name__))


def _persisted(value: Any) -> frozenset[str]:
    """The names of the persisted frames, or arrays from frames, that a collection starts from."""
    if not is_array(value):
        layers = (one.layer for one in value.expr.walk() if type(one).__name__ == "FromGraph")
        return frozenset(_name(key) for layer in layers for key in layer)
    # A cluster's persisted blocks are futures, which have a status.
    return frozenset(
        _name(key)
        for key, block in value.dask.items()
        if re.search(FRAME_TASKS, _name(key))
        and (isinstance(block, np.ndarray) or hasattr(block, "status"))
    )
