"""Kernels that carry a value along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT64, promote
from opwright.runtime.core.meta import TensorMeta

_SHORT = 64  # a longer scan is carried in double precision, as its errors add up


def scanner(
    xp: ArrayModule,
    kind: str,
    x: TensorMeta,
    out: TensorMeta,
    axis: int,
    exclusive: bool = False,
    reverse: bool = False,
) -> Callable[[Array], Array]:
    """The running `sum`, `product` or `logsumexp` of arrays like x, shaped as `out`."""
    accumulate, identity = {
        "sum": (xp.add.accumulate, 0),
        "product": (xp.multiply.accumulate, 1),
        "logsumexp": (_accumulator(xp, xp.logaddexp), -math.inf),
    }[kind]
    shape, dtype = out.shape or (1,), out.dtype
    axis %= len(shape)
    wide = promote(dtype, FLOAT64) if out.inexact and shape[axis] > _SHORT else dtype
    if x.shape == shape and wide == dtype and not (exclusive or reverse):
        return lambda array: accumulate(array, axis, dtype)

    def scan(array: Array) -> Array:
        result = xp.empty(shape, dtype)
        source, target = array.reshape(shape).swapaxes(0, axis), result.swapaxes(
            0, axis
        )
        if reverse:
            source, target = source[::-1], target[::-1]
        if exclusive:
            target[:1] = identity
            source, target = source[:-1], target[1:]
        target[...] = accumulate(source.astype(wide, copy=False), 0)
        return result.reshape(out.shape)

    return scan


def _accumulator(xp: ArrayModule, combine: Any) -> Any:
    """`combine.accumulate`, which CuPy has only for sums and products."""
    return combine.accumulate if xp is np else partial(_doubling, combine)


def _doubling(combine: Any, x: Array, axis: int, dtype: Any = None) -> Array:
    out = x.astype(dtype or x.dtype)
    line, reach = out.swapaxes(0, axis), 1
    while reach < len(line):
        line[reach:] = combine(line[:-reach], line[reach:])
        reach *= 2
    return out


def record_finder(
    xp: ArrayModule, x: TensorMeta, axis: int
) -> Callable[[Array], Array]:
    """`running_argmax` for arrays with this meta."""
    if not x.ndim:
        return lambda _: xp.zeros((), "int64")
    highest = _accumulator(xp, xp.maximum)
    column = (x.shape[axis], *[1] * (x.ndim - axis - 1))

    def find(array: Array) -> Array:
        is_record = (array == highest(array, axis)) | (array != array)
        return highest(is_record * xp.arange(column[0]).reshape(column), axis)

    return find


def recur(xp: ArrayModule, factor: Array, term: Array, axis: int) -> Array:
    out = term.copy()
    if out.ndim:
        _solve(xp, factor.swapaxes(0, axis), out.swapaxes(0, axis))
    return out


def _solve(xp: ArrayModule, factor: Array, out: Array) -> None:
    """Merge neighbouring steps, solve that half, then fill in the rest: linear work."""
    if len(out) < 2:
        return
    out[1::2] += _times(xp, factor[1::2], out[:-1:2])
    _solve(xp, _times(xp, factor[1::2], factor[:-1:2]), out[1::2])
    out[2::2] += _times(xp, factor[2::2], out[1:-1:2])


def _times(xp: ArrayModule, factor: Array, earlier: Array) -> Array:
    """Merged steps meet products of zero and infinity that no single step would."""
    is_zero = (factor == 0) | ((earlier == 0) & (factor == factor))
    return xp.where(is_zero, 0, factor * earlier)
