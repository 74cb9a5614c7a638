"""Moved to `credibly.tables.text`."""

from credibly.tables.text import label_text as label_text
