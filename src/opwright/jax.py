"""The jax target of opwright."""

from opwright.generated.jax import *  # noqa: F403
