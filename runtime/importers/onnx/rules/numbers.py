"""Arithmetic where ONNX differs from the standard ops, and quantized numbers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from opwright.runtime.core.dtypes import (
    FLOAT64,
    is_half,
    is_inexact,
    kind_of,
    promote,
    widened,
)
from opwright.runtime.core.errors import DTypeError
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import require, surely
from opwright.runtime.importers.building import builder
from opwright.runtime.rules.reductions import peak


def folded(tensors: list[Any], op: str) -> Any:
    return functools.reduce(getattr(std, op), tensors)


def wide(x: Any, integers_as: Any = None) -> Any:
    """x in a dtype for long calculations, whose result is rounded once."""
    return x.to(dtype=widened(x.dtype) if is_inexact(x.dtype) else integers_as)


def scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else wide(x, FLOAT64) * factor


def quotient(x: Any, y: Any) -> Any:
    """Integers are rounded toward zero."""
    if is_inexact(x.dtype):
        return x / y
    floor = x // y
    if x.dtype.kind == "u":
        return floor
    # A size is taken not to be negative, so the sign is asked only where it matters.
    rounded = std.minimum(abs(x % y), 1)
    is_below = std.minimum(x, 0) * rounded < 0
    return std.where(is_below == (y < 0), floor, floor + rounded)


def truncated_remainder(x: Any, y: Any) -> Any:
    """What `quotient` leaves over, which has the sign of x."""
    if is_inexact(x.dtype):
        return std.copysign(abs(x) % abs(y), x)
    return x - quotient(x, y) * y


def power(x: Any, y: Any) -> Any:
    if y.ndim == 0 and is_inexact(x.dtype):
        known = builder().known(y)
        if known.is_numeric:
            exponent = float(known.array)
            return std.square(x) if exponent == 2 else std.pow(x, exponent)
    if kind_of(x.dtype) != kind_of(y.dtype):  # float32 does not hold every integer
        x, y = std.cast(x, FLOAT64), std.cast(y, FLOAT64)
    return std.elementwise_pow(x, y)


def shares(x: Any, axis: int) -> Any:
    """`softmax`. Half types round the powers and their sum, as ONNX's definition does."""
    if not is_half(x.dtype) or surely(x.size == 0):
        return std.softmax(x, axis)
    powers = std.exp(x - std.stop_gradient(peak(x, [axis % x.ndim])))
    total = std.sum(wide(powers), axis, keepdim=True)
    rounded = std.cast(total, x.dtype)
    return powers / std.where(std.isinf(rounded), total, rounded)


def log_shares(x: Any, axis: int) -> Any:
    """`log_softmax` that keeps its relative accuracy where one share is nearly 1."""
    if surely(x.size == 0):
        return x
    shifted = wide(x) - std.stop_gradient(peak(x, [axis % x.ndim]))
    return shifted - _log_total(shifted, [axis], True)


def logarithm(x: Any) -> Any:
    """As accurate as `log_shares` where a model spells that out: `log(sum(exp(z)))`."""
    nodes = builder().made_by(x, "sum", "exp")
    if not nodes:
        return std.log(x)
    axes, _, keepdim = nodes[0].attrs
    return _log_total(wide(builder().tensor(nodes[1].inputs[0])), axes, keepdim)


def _log_total(z: Any, axes: Any, keepdim: bool) -> Any:
    """`log(sum(exp(z)))`, in which terms of exactly 1 do not swallow the small ones."""
    is_one = z == 0
    rest = std.sum(std.exp(z) - is_one.to(dtype=z.dtype), axes, keepdim=keepdim)
    ones = std.sum(is_one, axes, z.dtype, keepdim)
    # Each branch gets a harmless argument where it is not taken, for the gradient.
    with_ones = std.log1p(std.where(ones > 0, rest + (ones - 1), 0))
    return std.where(ones > 0, with_ones, std.log(std.where(ones > 0, 1, rest)))


def clipped(x: Any, low: Any, high: Any) -> Any:
    """As with `clip`, the gradient goes to x at the bounds. The upper one prevails."""
    if low is not None:
        x = std.where(x < low, low, x)
    return x if high is None else std.where(x > high, high, x)


def spread(values: Any, x: Any, axis: int | None, block_size: int | None) -> Any:
    """Scales or zero points, for a tensor, an axis or blocks, to broadcast with x."""
    if values is None:
        return None
    if surely(values.size == 1):
        return std.reshape(values, [])
    require(axis is not None and -x.ndim <= axis < x.ndim, f"there is no axis {axis}")
    assert axis is not None
    if block_size:
        return std.index_select(values, std.iota([x.shape[axis]]) // block_size, axis)
    return std.reshape(values, [x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim)])


def quantized(ratio: Any, zero: Any, dtype: Any = None) -> Any:
    dtype = dtype or (np.dtype("uint8") if zero is None else zero.dtype)
    if kind_of(dtype) != "int" or dtype.itemsize > 2:
        raise DTypeError(f"quantizing to {dtype} is not supported")
    steps = std.rint(ratio).to(dtype=promote(ratio.dtype, np.dtype("float32")))
    limits = np.iinfo(dtype)
    shifted = steps if zero is None else steps + zero
    return std.cast(std.clip(shifted, limits.min, limits.max), dtype)


def centred(x: Any, zero: Any) -> Any:
    whole = std.cast(x, "int32")
    return whole if zero is None else whole - std.cast(zero, "int32")


def by_row(values: Any) -> Any:
    is_vector = values is not None and values.ndim == 1 and not surely(values.size == 1)
    return std.unsqueeze(values, [1]) if is_vector else values


def integer_product(x: Any, y: Any, x_zero: Any, y_zero: Any) -> Any:
    """In float64, which is exact for 8-bit factors and has a fast product."""
    left, right = centred(x, by_row(x_zero)), centred(y, y_zero)
    return as_int32(std.cast(left, FLOAT64) @ std.cast(right, FLOAT64))


def as_int32(whole: Any) -> Any:
    """Whole floats as integers that wrap around, as an accumulator's would."""
    return std.cast(std.cast(whole, "int64"), "int32")
