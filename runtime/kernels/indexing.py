"""Kernels that read or store at indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.kernels.gathering import check_range
from opwright.runtime.kernels.scattering import added, last_stored


def checked(xp: ArrayModule, x: Array, indices: list[Array]) -> tuple[Array, ...]:
    """`indices` as a key. Only NumPy checks their range itself, and not always."""
    for index, size in zip(indices, x.shape, strict=False):
        if xp is not np or index.dtype.kind == "u":
            check_range(index, -size, size)
    return tuple(indices)


def assigned(x: Array, key: Any, value: Array) -> Array:
    out = x.copy()
    out[key] = value
    return out


def put(
    xp: ArrayModule, x: Array, indices: list[Array], value: Array, accumulate: bool
) -> Array:
    if accumulate:
        return added(xp, x, indices, value)
    if xp is np and all([index.ndim <= 1 for index in indices]):
        return assigned(x, checked(xp, x, indices), value)
    return last_stored(xp, x, indices, value)
