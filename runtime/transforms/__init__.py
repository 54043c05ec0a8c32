"""Function transforms: derivatives and batching, derived from the specs of ops."""
