"""Moved to `credibly.tables.arrays`."""

from credibly.tables.arrays import COPIED_BYTES as COPIED_BYTES, Columns as Columns
