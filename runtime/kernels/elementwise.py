"""Elementwise kernels that one expression cannot say."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opwright.runtime.core.backends import Array, ArrayModule


def integer_power(xp: ArrayModule) -> Callable[[Array, Array], Array]:
    def power(x: Array, y: Array) -> Array:
        # To a negative power only 1 and -1 survive, and for them the parity decides.
        negative = y < 0
        result = xp.power(x, xp.where(negative, y & 1, y))
        return xp.where(negative & (xp.absolute(x) != 1), xp.zeros_like(result), result)

    return power


def affine(x: Array, scale: Any, bias: Any, bias_after_scale: bool) -> Array:
    if x.dtype.kind in "iu":
        scale, bias = int(scale), int(bias)
    if not bias:  # adding it would also turn -0.0 into 0.0
        return x * scale
    return x * scale + bias if bias_after_scale else (x + bias) * scale
