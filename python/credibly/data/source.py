"""Moved to `arguments`."""

from credibly.data.arguments import read_draft

first_source = read_draft
