"""The reference data, read in place."""

import gzip
import json
import os
from pathlib import Path

import pytest

FOLDER = os.environ.get("CREDIBLY_REFERENCE_DATA")
ABSENT = pytest.mark.skip(reason="CREDIBLY_REFERENCE_DATA does not name the reference data folder")


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return json.load(file)


def records(pattern, **wanted):
    """The records in the files that match, which have the `wanted` fields."""
    found = []
    for path in sorted(Path(FOLDER).glob(pattern)):
        content = read(path)
        found += content if isinstance(content, list) else [content]
    chosen = [r for r in found if all(r.get(key) == value for key, value in wanted.items())]
    assert chosen, f"{FOLDER} has no {pattern} with {wanted}"
    return chosen


def cases(pattern, **wanted):
    """Parametrises `case` over those records."""
    if FOLDER is None:
        return pytest.mark.parametrize("case", [pytest.param(None, marks=ABSENT)])
    chosen = records(pattern, **wanted)
    return pytest.mark.parametrize("case", chosen, ids=[record["name"] for record in chosen])
