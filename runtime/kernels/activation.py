"""Activations that read one intermediate value twice."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels.pointwise import constants
from opwright.runtime.kernels.validity import is_all
from opwright.runtime.rules.activation import SATURATED, SHORTFALL, complex_sigmoid
from opwright.runtime.rules.pointwise import polynomial

_FEW = 256  # elements; for more, NumPy takes longer to limit them than to check


def logistic(xp: ArrayModule, x: TensorMeta) -> Callable[[Array], Array]:
    """`sigmoid`, by the same steps as its formula."""
    one, limit = constants(xp, x, 1, SATURATED)

    def limited(x: Array) -> Array:
        power = xp.exp(xp.minimum(x, limit))
        return power / (power + one)

    def checked(x: Array) -> Array:
        power = xp.exp(x)
        return power / (power + one) if is_all(xp.isfinite(power)) else limited(x)

    if x.dtype.kind == "c":
        return partial(complex_sigmoid, xp=xp)
    return checked if xp is np and x.size > _FEW else limited


def soft_ramp(
    xp: ArrayModule, x: TensorMeta, beta: float, threshold: float
) -> Callable[[Array], Array]:
    zero, sharpness, limit = constants(xp, x, 0, beta, threshold)

    def ramp(x: Array) -> Array:
        scaled = x if beta == 1 else x * sharpness
        soft = xp.maximum(scaled, zero) + xp.log1p(xp.exp(-xp.absolute(scaled)))
        return xp.where(scaled > limit, x, soft if beta == 1 else soft / sharpness)

    return ramp


def shrunk_by_tanh(xp: ArrayModule, x: TensorMeta) -> Callable[[Array], Array]:
    needed = SHORTFALL if x.dtype.itemsize > 4 else SHORTFALL[:5]
    one, *series = constants(xp, x, 1, *needed)

    def shrink(x: Array) -> Array:
        square = x * x
        near = x * square * polynomial(square, series) / xp.cosh(x)
        return xp.where(square < one, near, x - xp.tanh(x))

    return shrink


def hard_gated(xp: ArrayModule, x: Array, three: Array, six: Array) -> Array:
    """`hardswish` of an x that is at least -3."""
    return x * (xp.minimum(x + three, six) / six)
