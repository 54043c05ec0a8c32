"""Activations that read one intermediate value twice."""

from __future__ import annotations

from opwright.runtime.core.backends import Array, ArrayModule


def soft_ramp(xp: ArrayModule, x: Array, beta: float, threshold: float) -> Array:
    scaled = x if beta == 1 else x * beta
    ramp = xp.maximum(scaled, 0) + xp.log1p(xp.exp(-xp.absolute(scaled)))
    return xp.where(scaled > threshold, x, ramp if beta == 1 else ramp / beta)


def hard_gated(xp: ArrayModule, x: Array, three: Array, six: Array) -> Array:
    """`hardswish` of an x that is at least -3."""
    return x * (xp.minimum(x + three, six) / six)
