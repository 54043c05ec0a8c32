"""Checks of random ops, and draws made from uniform numbers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from opwright.runtime.core.dtypes import FLOAT64, DType, kind_of, name_of
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import Dim, surely
from opwright.runtime.rules.gathering import positions
from opwright.runtime.rules.reductions import indexes

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def is_real_float(dtype: DType | None) -> bool:
    """Refuse any other dtype."""
    if dtype is not None and kind_of(dtype) != "float":
        raise ArgumentError(f"dtype must be a real float type, not {dtype}")
    return True


def counts_exactly(dtype: DType | None, size: Dim) -> bool:
    """Refuse a dtype that cannot hold every whole number below `size`."""
    if dtype is None or kind_of(dtype) != "float":
        return indexes(dtype, size)
    if surely(size - 1 > 2 ** _DIGITS[name_of(dtype)]):
        raise ArgumentError(f"dtype is {dtype}, which cannot count to {size - 1}")
    return True


def drawn_again(weights: Tensor, count: int) -> Tensor:
    """Positions drawn with replacement, by inverting the running share of the weight."""
    totals = std.running_sum(weights / std.max(weights, -1, True))
    shares = totals / std.max(totals, -1, True)
    points = std.uniform((*weights.shape[:-1], count), FLOAT64, place=weights.device)
    return std.searchsorted(shares, points, right=True)


def drawn_once(weights: Tensor, count: int) -> Tensor:
    """Positions drawn without replacement: the first arrivals at these rates."""
    waits = -std.log1p(-std.uniform(weights.shape, FLOAT64, place=weights.device))
    times = std.where(weights > 0, std.log(waits) - std.log(weights), math.inf)
    return std.top_order(times, count)


def hardened(soft: Tensor, axis: int) -> Tensor:
    """The one-hot of the largest element, with the gradient of `soft`."""
    chosen = positions(soft, axis) == std.argmax(soft, axis, True)
    return std.cast(chosen, soft.dtype) + (soft - std.stop_gradient(soft))
