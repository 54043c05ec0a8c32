"""Kernels that put a border around an array."""

from __future__ import annotations

from typing import Any

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels import native
from opwright.runtime.kernels.layout import filled


def surrounded(xp: ArrayModule, x: Array, shape: Shape, key: Any, value: Any) -> Array:
    out = filled(xp, shape, value, x.dtype)
    if native.repays(xp, x.size) and x.ndim > 1:
        native.copy(x, out[key])
    else:
        out[key] = x
    return out
