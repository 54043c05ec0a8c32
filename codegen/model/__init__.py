"""Frozen records: what a spec says, and what it means."""
