"""Moved to `credibly.tables.columns`."""

from credibly.tables.columns import COPIED_BYTES as COPIED_BYTES, Columns as Columns
