"""Kernels that carry a value along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT64, INT64, DType, promote
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.ranges import own_indices
from opwright.runtime.kernels import native
from opwright.runtime.kernels.gathering import taker_along
from opwright.runtime.kernels.validity import is_surely_finite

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
    if kind != "logsumexp" and _suits_native(xp, out):
        return _native(kind, out, axis, wide, exclusive, reverse)
    if x.shape == shape and wide == dtype and not (exclusive or reverse):
        return lambda array: accumulate(array, axis, dtype)

    def scan(array: Array) -> Array:
        result = xp.empty_like(array, dtype, "C", shape=shape)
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


def _suits_native(xp: ArrayModule, x: TensorMeta) -> bool:
    return native.repays(xp, x.size) and x.dtype.kind != "c" and x.ndim > 0


def _native(
    kind: str,
    x: TensorMeta,
    axis: int,
    carried: DType,
    exclusive: bool = False,
    reverse: bool = False,
) -> Callable[..., Array]:
    from opwright.runtime.kernels.native.scans import Scan, scanning

    return scanning(Scan(kind, x.dtype, carried, exclusive), x.shape, axis, reverse)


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
    xp: ArrayModule, x: TensorMeta, axis: int, kind: str = "max"
) -> Callable[[Array], Array]:
    """Where the running `max` or `min` of arrays with this meta is."""
    if not x.ndim:
        return lambda _: xp.zeros((), "int64")
    if _suits_native(xp, x):
        scan = _native(kind, x, axis, x.dtype)
        return lambda array: scan(array)[1]
    highest = _accumulator(xp, xp.maximum)
    best = highest if kind == "max" else _accumulator(xp, xp.minimum)
    steps = xp.arange(x.shape[axis]).reshape(x.shape[axis], *[1] * (x.ndim - axis - 1))

    def find(array: Array) -> Array:
        is_record = (array == best(array, axis)) | (array != array)
        return highest(is_record * steps, axis)

    return find


def record_keeper(
    xp: ArrayModule, x: TensorMeta, axis: int, kind: str, dtype: DType
) -> Callable[[Array], tuple[Array, Array]]:
    """`cummax` or `cummin` for arrays with this meta."""
    if _suits_native(xp, x):
        scan = _native(kind, x, axis, x.dtype)
    else:
        find = record_finder(xp, x, axis, kind)
        take = taker_along(xp, x, x.replace(dtype=INT64), axis)

        def scan(array: Array) -> tuple[Array, Array]:
            found = find(array)
            return take(array, found), found

    def keep(array: Array) -> tuple[Array, Array]:
        with own_indices:
            values, found = scan(array)
        return values, found.astype(dtype, copy=False)

    return scan if xp is np and dtype == INT64 else keep


def recurrer(xp: ArrayModule, x: TensorMeta, axis: int) -> Callable[..., Array]:
    """`recurrence` for arrays with this meta."""
    in_turn = cache(partial(_native, "recurrence", x, axis, FLOAT64))
    times = xp.multiply if xp is np else partial(_times, xp)

    def recur(factor: Array, term: Array) -> Array:
        out = term.copy()
        fraction, exponent = _split(xp, factor.swapaxes(0, axis))
        _solve(xp, times, fraction, exponent.astype(INT64), out.swapaxes(0, axis))
        # Merged terms can meet opposite infinities where single ones do not.
        if xp is np and not is_surely_finite(xp, out):
            return in_turn()(factor, term)
        return out

    if not x.ndim:
        return lambda _, term: term.copy()
    return in_turn() if native.repays(xp, x.size) else recur


def _solve(
    xp: ArrayModule, times: Any, fraction: Array, exponent: Array, out: Array
) -> None:
    """Merge neighbouring steps, solve that half, then fill in the rest: linear work.

    Each factor is `fraction * 2**exponent`, as merged ones can be beyond any dtype.
    """

    def step(places: slice, before: slice) -> None:
        earlier, shift = _split(xp, out[before])
        product = times(fraction[places], earlier)
        out[places] += _joined(xp, product, exponent[places] + shift)

    if len(out) < 2:
        return
    odd, even = slice(1, None, 2), slice(None, -1, 2)
    step(odd, even)
    if len(out) > 3:
        pairs, shift = _split(xp, times(fraction[odd], fraction[even]))
        _solve(xp, times, pairs, exponent[odd] + exponent[even] + shift, out[odd])
    if len(out) > 2:
        step(slice(2, None, 2), slice(1, -1, 2))


def _split(xp: ArrayModule, x: Array) -> tuple[Array, Array]:
    """`frexp`, which for a complex number goes by its larger part."""
    if x.dtype.kind != "c":
        return xp.frexp(x)  # type: ignore[no-any-return]
    _, exponent = xp.frexp(xp.maximum(xp.absolute(x.real), xp.absolute(x.imag)))
    return _joined(xp, x, -exponent), exponent


def _joined(xp: ArrayModule, x: Array, exponent: Array) -> Array:
    """`ldexp`, also of complex numbers."""
    if xp is not np:  # CuPy's would wrap the exponent to 32 bits
        exponent = xp.clip(exponent, -(2**20), 2**20)
    if x.dtype.kind != "c":
        return xp.ldexp(x, exponent)
    out = xp.empty_like(x)
    out.real, out.imag = xp.ldexp(x.real, exponent), xp.ldexp(x.imag, exponent)
    return out


def _times(xp: ArrayModule, factor: Array, earlier: Array) -> Array:
    """Merged steps meet products of zero and infinity that no single step would."""
    is_zero = (factor == 0) | ((earlier == 0) & (factor == factor))
    return xp.where(is_zero, 0, factor * earlier)
