"""Checks across names and entries, which resolve specs into a library."""
