"""Definitions too long for a spec: slow, plain, and loaded only to check ops."""
