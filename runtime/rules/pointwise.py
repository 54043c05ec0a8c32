"""Constants of elementwise ops that depend on the dtype."""

from __future__ import annotations

import math

import numpy as np

from opwright.runtime.core.dtypes import DType, is_inexact
from opwright.runtime.core.errors import ArgumentError


def bounds(dtype: DType, low: float, high: float) -> tuple[float, float]:
    """The range from `low` to `high`, in numbers that `dtype` holds."""
    if is_inexact(dtype):
        return low, high
    if any(math.isfinite(bound) and bound % 1 for bound in (low, high)):
        raise ArgumentError(f"{low} and {high} must be whole to bound {dtype}")
    limits = np.iinfo(dtype)
    if low > limits.max or high < limits.min:
        raise ArgumentError(f"no {dtype} lies between {low} and {high}")
    return int(max(low, limits.min)), int(min(high, limits.max))
