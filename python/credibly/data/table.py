"""Moved to `credibly.tables.table`."""

from credibly.tables.table import (
    Table as Table,
    as_frame as as_frame,
    check_aligned as check_aligned,
    is_dask as is_dask,
    read_table as read_table,
    read_vector as read_vector,
)
