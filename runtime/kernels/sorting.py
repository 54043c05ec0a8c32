"""Kernels that put elements in order."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.meta import TensorMeta, meta_of
from opwright.runtime.kernels import native

_FEW = 16  # leaders; so many are kept in order as a row goes by
_KEYS = 512  # that `lexsort` gets at once; it takes some kilobytes for each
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
        return _packed(array.swapaxes(axis, -1)).swapaxes(axis, -1)

    # NumPy's stable sort is a radix sort for small integers, and otherwise slow.
    is_slow = xp is np and x.dtype.itemsize > 2 and x.size and last >= _LONG
    ascending = quick if is_slow else stable
    if descending:
        return lambda array: last - ascending(array[back])[back]
    return ascending


def _packed(lines: Array) -> Array:
    """Sorts integers that hold the leading bits of a value above its position."""
    ranks = _as_integers(lines) if lines.dtype.kind == "f" else lines
    low, high, bits = ranks.min(), ranks.max(), lines.shape[-1].bit_length()
    lost = max((int(high) - int(low)).bit_length() + bits - 64, 0)
    keys = ranks.astype("uint64", order="C")
    keys -= low.astype("uint64")
    if lost:
        keys >>= lost
    keys <<= bits
    keys |= np.arange(lines.shape[-1], dtype="uint64")
    keys.sort()
    order = (keys & ((1 << bits) - 1)).view("int64")
    if lost:  # what ties in those bits is sorted again, by all
        keys >>= bits
        is_same, is_tied = keys[..., 1:] == keys[..., :-1], np.zeros(keys.shape, bool)
        is_tied[..., 1:] = is_same
        is_tied[..., :-1] |= is_same
        *rows, _ = at = np.unravel_index(np.flatnonzero(is_tied), keys.shape)
        places = order[at]
        order[at] = places[np.lexsort((lines[*rows, places], *rows[::-1]))]
    return order


def _as_integers(x: Array) -> Array:
    """In the order of the floats. Both zeros are one, and so is every NaN."""
    kind = np.dtype(f"i{x.itemsize}")
    sizes = x.view(kind) & np.iinfo(kind).max
    np.minimum(sizes, x.dtype.type(np.inf).view(kind) + 1, out=sizes)
    sizes *= 1 - 2 * (x < 0).view("int8")
    return sizes


def word_order(xp: ArrayModule, x: Array) -> Array:
    """The positions that sort the rows of a matrix."""
    order, keys = xp.arange(len(x)), x.T[::-1]
    for start in range(0, len(keys) if x.size else 0, _KEYS):
        some = keys[start : start + _KEYS]
        order = order[xp.lexsort(some[:, order])] if start else xp.lexsort(some)
    return order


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


def line_order(xp: ArrayModule, line: Array) -> Array:
    """A stable `argsort` of a vector, with no plan."""
    if xp is np and line.size < _LONG:
        return line.argsort(kind="stable")
    return orderer(xp, meta_of(line.shape, line.dtype, "cpu"), 0, False)(line)
