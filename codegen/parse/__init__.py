"""From YAML text to the spec model, with a position for everything."""
