"""Reductions that take several passes."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta


def log_summer(
    xp: ArrayModule, x: TensorMeta, axes: tuple[int, ...], out: TensorMeta
) -> Callable[[Array], Array]:
    """`logsumexp` for arrays with this meta."""
    limits = np.finfo(x.dtype)
    low, high = xp.asarray(limits.min), xp.asarray(limits.max)

    def total(array: Array) -> Array:
        shift = xp.minimum(xp.maximum(array.max(axes, None, True), low), high)
        powers = array - shift
        xp.exp(powers, powers)
        shift += xp.log(xp.add.reduce(powers, axes, None, None, True))
        return shift.reshape(out.shape)

    if not x.size:
        return lambda _: xp.full(out.shape, -math.inf, x.dtype)
    return total if x.ndim else lambda array: array.copy()
