"""The `torch` target."""
