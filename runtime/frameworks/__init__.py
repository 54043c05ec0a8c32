"""Running ops on the tensors of other frameworks."""
