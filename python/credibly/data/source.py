"""Moved to `draft`."""

from credibly.data.draft import read_draft

first_source = read_draft
