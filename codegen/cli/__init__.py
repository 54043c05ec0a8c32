"""The `opwright` command."""
