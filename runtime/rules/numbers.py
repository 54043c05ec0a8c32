"""Small decisions by dtype that formulas share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.dtypes import DType, is_beyond, is_inexact, kind_of, widened
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import Shape

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def conjugate(x: Tensor) -> Tensor:
    """`conj`, which for a real tensor makes no copy."""
    return std.conj(x) if x._meta.dtype.kind == "c" else x


def direction(x: Tensor) -> Tensor:
    """The slope of `abs`."""
    is_complex = x._meta.dtype.kind == "c"
    return x / std.where(x == 0, 1, abs(x)) if is_complex else std.sign(x)


def zeros(shape: Shape, like: Tensor) -> Tensor:
    """Zeros with the dtype and device of `like`."""
    return std.zeros(shape, like.dtype, like.device)


def holds(dtype: DType, value: Any) -> bool:
    """Whether `value` is a number that `dtype` has room for, as `int8` has for 2.0."""
    if isinstance(value, complex):
        return kind_of(dtype) == "complex"
    if kind_of(dtype) == "int" and isinstance(value, int | float):
        if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return False
    return is_inexact(dtype) or not isinstance(value, float) or value.is_integer()


def keeps_epsilon(dtype: DType, epsilon: float) -> bool:
    """Refuse one that would round to zero, and so guard nothing."""
    if is_beyond(epsilon, widened(dtype), wholly=True):
        raise ArgumentError(f"epsilon is beyond the range of {widened(dtype)}")
    return True


def number(dtype: DType, value: Any) -> Any:
    """`value` as a number that does not raise the kind of `dtype`."""
    return int(value) if isinstance(value, float) and not is_inexact(dtype) else value
