"""Ranges whose bounds are tensors, as every format has them."""

from __future__ import annotations

import math
from typing import Any

from opwright.runtime.core.dtypes import FLOAT64, is_inexact
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import largest, require, surely
from opwright.runtime.importers.building import builder


def counting(first: Any, last: Any, step: Any) -> Any:
    """From `first` to before `last`. Its length depends on data if a bound does."""
    bounds = [std.reshape(each, []) for each in (first, last, step)]
    if any(builder().known(each).needs != frozenset() for each in bounds):
        return std.arange(bounds[0], bounds[1], bounds[2], first.dtype)
    [start], [stop], [stride] = map(builder().numbers, bounds)
    require(stride != 0, "its step cannot be zero")
    if is_inexact(first.dtype):
        count = max(math.ceil((stop - start) / stride), 0)
        return std.iota([count], FLOAT64) * float(stride) + float(start)
    reach, pace = (start - stop, -stride) if stride < 0 else (stop - start, stride)
    steps = std.iota([largest((reach + pace - 1) // pace, 0)])
    steps = steps if surely(stride == 1) else steps * stride
    return steps if surely(start == 0) else steps + start
