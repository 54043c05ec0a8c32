"""Where `float16` meets a Python number beyond its range, as in `x / 65536`.

As a `float16` the number would be infinite or zero, and spoil a result that fits. So
it is not made a tensor, which keeps the call from any plan for `float16`. The op runs
in `float32` instead, and its results are rounded once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opwright.runtime.core.dtypes import FLOAT16, FLOAT32, DType, expand_kinds
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import map_tensors

_SMALLEST, _LARGEST = 2**-14, 65504  # of the normal numbers


def needs_float32(op: Op, number: Any, dtype: DType) -> bool:
    """Whether an operand of `op` that would become `dtype` must stay a number."""
    if dtype != FLOAT16 or type(number) not in (int, float):
        return False
    is_beyond = 0 < abs(number) < _SMALLEST or _LARGEST < abs(number) < math.inf
    return is_beyond and _rounds_from_float32(op)


def _rounds_from_float32(op: Op) -> bool:
    accepts = op.dtype.accepts
    if accepts and "float32" not in expand_kinds(accepts):
        return False
    # A step to the next `float32` would be rounded away.
    return op.elementwise and bool(op.backward) and op.qualified_name != "nextafter"


def in_float32(compute: Callable[[Values], Values], inputs: Values) -> Values:
    return _recast(compute(_recast(inputs, FLOAT16, FLOAT32)), FLOAT32, FLOAT16)


def _recast(values: Values, old: DType, new: DType) -> Values:
    def recast(x: Any) -> Any:
        return x.to(dtype=new) if isinstance(x, TensorBase) and x.dtype == old else x

    return map_tensors(recast, values)
