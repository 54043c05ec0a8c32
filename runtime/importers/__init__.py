"""Programs from the model files of other systems."""
