"""The generator: YAML, to a frozen model, through checks, to files."""
