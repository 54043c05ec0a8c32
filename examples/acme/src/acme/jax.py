"""The jax target of acme."""

from acme.generated.jax import *  # noqa: F403
