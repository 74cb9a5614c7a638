"""Moved to `new_rows` and `updating`."""

from typing import Any

from credibly.data.new_rows import (
    ROW_ADVICE as ROW_ADVICE,
    read_new_rows as read_new_rows,
    read_predictor_rows as read_predictor_rows,
)
from credibly.data.parsing import parse
from credibly.data.updating import (
    check_within_bases as check_within_bases,
    with_columns_of as with_columns_of,
)


def read_rows(draft: Any, y: Any, missing: str) -> Any:
    return parse(draft.schema, (), missing, False, False, draft.x, y, {}).rows
