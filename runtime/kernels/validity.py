"""Asking whether all of an array's values are valid."""

from __future__ import annotations

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.errors import ArgumentError

_SMALL = 2**15  # elements


def is_all(valid: Array) -> bool:
    """`valid.all()`, which in NumPy takes a microsecond to start."""
    is_small = type(valid) is np.ndarray and valid.size < _SMALL
    return b"\0" not in valid.tobytes() if is_small else bool(valid.all())


def is_surely_finite(xp: ArrayModule, x: Array) -> bool:
    """Asking another device would mean a wait."""
    return xp is np and is_all(np.isfinite(x))


def insisting(x: Array, valid: Array, problem: str) -> Array:
    if not is_all(valid):
        raise ArgumentError(problem)
    return x.copy()
