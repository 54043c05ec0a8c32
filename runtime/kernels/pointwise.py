"""Elementwise kernels that take more than one ufunc."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.meta import TensorMeta


def from_parts(xp: ArrayModule, real: Array, imag: Array, out: TensorMeta) -> Array:
    # In `real + 1j * imag`, an infinite imaginary part would make the real one NaN.
    result = xp.empty(out.shape, out.dtype)
    result.real = real
    result.imag = imag
    return result


def logical_shift(xp: ArrayModule, dtype: DType) -> Callable[[Array, Array], Array]:
    unsigned = np.dtype(f"u{dtype.itemsize}")
    return lambda x, y: xp.right_shift(x.view(unsigned), y.view(unsigned)).astype(dtype)
