"""Kernels that order, search and count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import FLOAT64, widened
from opwright.runtime.core.errors import IndexingError
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.kernels import native

_FEW = 16  # leaders; so many are kept in order as a row goes by
_LONG = 256  # from this length on, a quicker start is worth its extra passes


def orderer(
    xp: ArrayModule, x: TensorMeta, axis: int, descending: bool
) -> Callable[[Array], Array]:
    """A stable `argsort` for arrays with this meta."""
    if not x.ndim:
        return lambda _: xp.zeros((), "int64")
    back, last = (*[slice(None)] * axis, slice(None, None, -1)), x.shape[axis] - 1

    def stable(array: Array) -> Array:
        if xp is np:  # the method starts sooner, but CuPy's has no `kind`
            return array.argsort(axis, "stable")
        return xp.argsort(array, axis, kind="stable")

    def quick(array: Array) -> Array:
        lines = array.swapaxes(axis, -1)
        order = _hopeful if x.dtype == FLOAT64 else _packed
        return order(lines).swapaxes(axis, -1)

    # NumPy's stable sort is a radix sort for small integers, and otherwise slow.
    is_slow = xp is np and x.dtype.itemsize > 2 and x.size and last >= _LONG
    ascending = quick if is_slow else stable
    if descending:
        return lambda array: last - ascending(array[back])[back]
    return ascending


def _hopeful(lines: Array) -> Array:
    """NumPy's unstable sort is several times quicker, and doubles seldom tie."""
    values = np.sort(lines)
    is_plain = (values[..., :-1] < values[..., 1:]).all(-1)
    if is_plain.all():
        return lines.argsort()
    order = np.empty(lines.shape, "int64")
    order[is_plain] = lines[is_plain].argsort()
    order[~is_plain] = lines[~is_plain].argsort(kind="stable")
    return order


def _packed(lines: Array) -> Array:
    """Sorts integers that hold a value above its position, so that none tie."""
    if lines.dtype.kind == "f":  # as integers of the same order
        sizes = np.minimum(lines.view("int32") & 0x7FFFFFFF, 0x7F800001)
        lines = sizes * (1 - 2 * (lines < 0).view("int8"))
    bits = lines.shape[-1].bit_length()
    if lines.itemsize * 8 + bits > 63:
        if max(-int(lines.min()), int(lines.max())).bit_length() + bits > 63:
            return _hopeful(lines)
    keys = lines.astype("int64", order="C")
    keys <<= bits
    keys |= np.arange(lines.shape[-1])
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def top_orderer(
    xp: ArrayModule, x: TensorMeta, k: int, axis: int, descending: bool
) -> Callable[[Array], Array]:
    """The first `k` positions that `orderer` would give."""
    size = x.shape[axis] if x.ndim else 1
    is_few = 0 < k <= min(_FEW, size // 4) and native.repays(xp, x.size)
    if not (is_few or (xp is np and x.size and size >= _LONG and 0 < k <= size // 8)):
        order = orderer(xp, x, axis, descending)
        key = (*[slice(None)] * axis, slice(k)) if x.ndim else ...
        return lambda array: order(array)[key].copy()

    choose = _partitioned
    if is_few:
        from opwright.runtime.kernels.native.searches import leaders as choose

    def top(array: Array) -> Array:
        moved = array.swapaxes(axis, -1)
        chosen = choose(moved.reshape(-1, size), k, descending)
        return chosen.reshape(*moved.shape[:-1], k).swapaxes(axis, -1)

    return top


def _partitioned(rows: Array, count: int, descending: bool) -> Array:
    size = rows.shape[1]
    at = size - count if descending else count - 1
    bound = np.partition(rows, at)[:, at, None]
    # Whatever is not beyond the bound may be chosen, ties and NaNs included.
    found = np.flatnonzero(~(rows < bound if descending else rows > bound))
    row, column = np.divmod(found, size)
    values = rows[row, column]
    if descending:
        order = np.lexsort((-column, values, -row))[::-1]
    else:
        order = np.lexsort((values, row))
    starts = np.searchsorted(row, np.arange(len(rows)))
    return column[order[starts[:, None] + np.arange(count)]]


def nonzero_places(xp: ArrayModule, x: Array) -> Array:
    """`argwhere`."""
    if not x.ndim:
        return xp.argwhere(x)
    if native.repays(xp, x.size):
        from opwright.runtime.kernels.native.searches import coordinates

        return coordinates(x.astype(bool, "C"))
    lines = x.nonzero()
    out = xp.empty((len(lines[0]), len(lines)), "int64")
    for axis, line in enumerate(lines):
        out[:, axis] = line
    return out


def bisected(xp: ArrayModule, sequence: Array, values: Array, right: bool) -> Array:
    if native.repays(xp, values.size) and sequence.size:
        from opwright.runtime.kernels.native.searches import places

        rows = sequence.reshape(-1, sequence.shape[-1])
        return places(rows, values.reshape(len(rows), -1), right).reshape(values.shape)
    if sequence.ndim == 1:
        return xp.searchsorted(sequence, values, "right" if right else "left")
    size, found = sequence.shape[-1], xp.zeros(values.shape, "int64")
    for bit in reversed(range(size.bit_length())):
        further = xp.minimum(found + (1 << bit), size)
        seen = xp.take_along_axis(sequence, further - 1, -1)
        passes = ~_precedes(values, seen) if right else _precedes(seen, values)
        found = xp.where(passes, further, found)
    return found


def _precedes(a: Array, b: Array) -> Array:
    return (a < b) | ((b != b) & (a == a))


def tally(xp: ArrayModule, x: Array, weights: Array | None, least: int) -> Array:
    ids = x.astype("int64", copy=False)
    if not ids.size:
        return xp.zeros(least, "int64")
    if (lowest := _least(ids)) < 0:
        raise IndexingError(f"{lowest} is negative, so it has no bin")
    return xp.bincount(ids, None if weights is None else weights.astype("d"), least)


def _least(ids: Array) -> int:
    is_short = type(ids) is np.ndarray and ids.size < _FEW * 4
    return int(min(ids.tolist()) if is_short else ids.min())


def distinct(
    xp: ArrayModule, x: Array, axes: tuple[int, ...], sort: bool, *dtypes: Any
) -> tuple[Array, ...]:
    """The results of `unique`, of which the optional ones have a dtype if wanted.

    Without `sort`, only neighbours are compared.
    """
    source, axis = (x, axes[0]) if axes else (x.ravel(), 0)
    things, count = source, source.shape[axis]
    if axes:
        things = xp.moveaxis(x, axis, 0).reshape(count, x.size // max(count, 1))
    order = None
    if sort and things.size:
        keys = things.astype(widened(x.dtype), copy=False)
        order = xp.lexsort(keys.T[::-1]) if axes else _stable_order(xp, keys)
        things = things.take(order, 0)
    starts, changes = xp.empty(count + 1, bool), things[1:] != things[:-1]
    starts[1:-1] = changes.any(1) if axes else changes
    starts[0] = starts[-1] = True
    [bounds] = starts.nonzero()
    first = bounds[:-1] if order is None else order.take(bounds[:-1])
    inverse = None if dtypes[1] is None else starts[:-1].cumsum() - 1
    if inverse is not None and order is not None:
        inverse[order] = inverse.copy()
    sizes = None if dtypes[2] is None else bounds[1:] - bounds[:-1]
    extras: Any = zip((first, inverse, sizes), dtypes, strict=True)
    return source.take(first, axis), *[
        None if kind is None else a.astype(kind) for a, kind in extras
    ]


def _stable_order(xp: ArrayModule, line: Array) -> Array:
    if xp is np and line.size < _LONG:
        return line.argsort(kind="stable")
    return orderer(xp, meta_of(line.shape, line.dtype, "cpu"), 0, False)(line)
