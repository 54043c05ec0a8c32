"""The `jax` target."""
