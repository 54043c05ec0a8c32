"""Kernels that read or store at indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule


def checked(xp: ArrayModule, x: Array, indices: list[Array]) -> tuple[Array, ...]:
    """`indices` as a key. NumPy checks their range itself; others wrap around."""
    for axis, index in enumerate(indices):
        size = x.shape[axis]
        if (xp is not np or index.dtype.kind == "u") and index.size:
            low, high = int(index.min()), int(index.max())
            if low < -size or high >= size:
                wrong = low if low < -size else high
                raise IndexError(
                    f"index {wrong} is out of bounds for axis {axis} with size {size}"
                )
    return tuple(indices)


def assigned(x: Array, key: Any, value: Array) -> Array:
    out = x.copy()
    out[key] = value
    return out


def put(
    xp: ArrayModule, x: Array, indices: list[Array], value: Array, accumulate: bool
) -> Array:
    key = checked(xp, x, indices)
    if not accumulate:
        # NumPy stores in memory order, and the last in row-major order has to stay.
        key = tuple([xp.asarray(each, order="C") for each in key])
        return assigned(x, key, xp.asarray(value, order="C"))
    is_half = x.dtype.itemsize == 2 and x.dtype.kind not in "iu"
    out = x.astype("float32" if is_half else x.dtype, order="C")
    xp.add.at(out, key, value.astype(out.dtype, copy=False))
    return out.astype(x.dtype, copy=False)
