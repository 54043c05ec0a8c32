"""Denoise signals in JAX with ops from acme/ops.yaml. Install acme first."""

import jax
import jax.numpy as jnp
from acme.jax import energy, roughness


def cost(guess: jax.Array, noisy: jax.Array) -> jax.Array:
    return energy(guess - noisy) + 10 * roughness(guess)


@jax.jit
@jax.vmap
def denoise(noisy: jax.Array) -> jax.Array:
    def descend(_: int, guess: jax.Array) -> jax.Array:
        return guess - 0.02 * noisy.size * jax.grad(cost)(guess, noisy)

    return jax.lax.fori_loop(0, 100, descend, noisy)


def main() -> float:
    """The share of the noise's energy that is left."""
    clean = jnp.sin(jnp.linspace(0, 6, 200) + jnp.arange(8)[:, None])
    noisy = clean + 0.3 * jax.random.normal(jax.random.key(0), clean.shape)
    return float(energy(denoise(noisy) - clean).sum() / energy(noisy - clean).sum())


if __name__ == "__main__":
    print(f"noise left: {main():.1%}")
