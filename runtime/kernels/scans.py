"""Kernels that carry a value along an axis."""

from __future__ import annotations

from collections.abc import Callable

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta


def scanner(
    xp: ArrayModule,
    kind: str,
    x: TensorMeta,
    out: TensorMeta,
    axis: int,
    exclusive: bool = False,
    reverse: bool = False,
) -> Callable[[Array], Array]:
    """The running `sum` or `product` of arrays like x, in the shape of `out`."""
    accumulate = xp.add.accumulate if kind == "sum" else xp.multiply.accumulate
    shape, dtype = out.shape or (1,), out.dtype
    axis = int(axis) % len(shape)
    if x.shape == shape and not (exclusive or reverse):
        return lambda array: accumulate(array, axis, dtype)

    def scan(array: Array) -> Array:
        result = xp.empty(shape, dtype)
        source, target = array.reshape(shape).swapaxes(0, axis), result.swapaxes(
            0, axis
        )
        if reverse:
            source, target = source[::-1], target[::-1]
        if exclusive:
            target[:1] = kind == "product"
            source, target = source[:-1], target[1:]
        accumulate(source, 0, dtype, target)
        return result.reshape(out.shape)

    return scan


def recur(xp: ArrayModule, factor: Array, term: Array, axis: int) -> Array:
    out = term.copy()
    if out.ndim:
        _solve(xp, factor.swapaxes(0, axis), out.swapaxes(0, axis))
    return out


def _solve(xp: ArrayModule, factor: Array, out: Array) -> None:
    """Merge neighbouring steps, solve that half, then fill in the rest: linear work."""
    if len(out) < 2:
        return
    odd = factor[1::2]
    out[1::2] += odd * out[:-1:2]
    _solve(xp, odd * factor[:-1:2], out[1::2])
    out[2::2] += factor[2::2] * out[1:-1:2]
