"""Moved to `credibly.tables.groups`."""

from credibly.tables.groups import read_labels as read_labels
