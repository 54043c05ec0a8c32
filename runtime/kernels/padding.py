"""Kernels that put a border around an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels import native
from opwright.runtime.kernels.layout import filled
from opwright.runtime.native.memory import allocator


def surrounded(xp: ArrayModule, x: Array, shape: Shape, key: Any, value: Any) -> Array:
    if native.repays(xp, x.size):
        out = allocator(shape, x.dtype)()
        out[...] = value
        native.copy(x, out[key])
        return out
    if xp is np:  # a replay can follow what is made from an argument
        out = np.full_like(x, value, order="C", shape=shape)
    else:
        out = filled(xp, shape, value, x.dtype)
    out[key] = x
    return out
