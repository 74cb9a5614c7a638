"""The one door that data comes through."""
