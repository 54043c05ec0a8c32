"""Limits, rounding and series, for the formulas of elementwise ops."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.dtypes import DType, is_inexact, widened
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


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


def in_range(dtype: DType, number: Any) -> bool:
    """False for an integer that the integer `dtype` cannot hold."""
    if dtype.kind not in "iu" or not isinstance(number, int):
        return True
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def odds_limit(eps: float) -> float:
    """The logit of `1 - eps`."""
    return math.log1p(-eps) - math.log(eps) if eps else math.inf


def added(terms: list[Tensor]) -> Tensor:
    return reduce(operator.add, terms)


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Horner's rule for a tensor or an array. The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def decimal_range(dtype: DType, decimals: int) -> float:
    """The largest power of ten that rounding in `dtype` can scale by."""
    if is_inexact(dtype):
        return int(math.log10(np.finfo(widened(dtype)).max))
    return int(math.log10(np.iinfo(dtype).max)) if decimals < 0 else math.inf


def whole_from(dtype: DType) -> float:
    """The magnitude from which every number of `dtype` is an integer."""
    return 1 / float(np.finfo(dtype).eps)


def nearest_multiple(x: Any, unit: int) -> Any:
    """Integers, in a tensor or an array, rounded to an even `unit`. Ties go to even."""
    count = x // unit
    return (count + (x % unit + (count & 1) > unit // 2)) * unit


def rounded(x: Tensor, decimals: int) -> Any:
    """A real x at `decimals` places."""
    if not is_inexact(x.dtype):
        return x if decimals >= 0 else nearest_multiple(x, 10**-decimals)
    if not decimals:
        return std.rint(x)
    scale = float(10 ** abs(decimals))
    scaled = x * scale if decimals > 0 else x / scale
    nearest = std.rint(scaled) / scale if decimals > 0 else std.rint(scaled) * scale
    # A large x has no digit to drop, and scaling may have overflowed.
    return std.where(abs(scaled) < whole_from(x.dtype), nearest, x)
