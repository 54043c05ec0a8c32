"""Kernels that order, search and count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import widened
from opwright.runtime.core.errors import IndexingError
from opwright.runtime.core.meta import TensorMeta

_LONG = 256  # from this length on, a quicker start is worth its extra passes


def orderer(
    xp: ArrayModule, x: TensorMeta, axis: int, descending: bool
) -> Callable[[Array], Array]:
    """A stable `argsort` for arrays with this meta."""
    if not x.ndim:
        return lambda _: xp.zeros((), "int64")
    back, last = (*[slice(None)] * axis, slice(None, None, -1)), x.shape[axis] - 1

    sort = np.ndarray.argsort if xp is np else xp.argsort

    def stable(array: Array) -> Array:
        return sort(array, axis, kind="stable")

    def hopeful(array: Array) -> Array:
        """NumPy's unstable sort is several times quicker, and floats seldom tie."""
        lines = array.swapaxes(axis, -1)
        values = np.sort(lines)
        is_plain = (values[..., :-1] < values[..., 1:]).all(-1)
        order = np.empty(lines.shape, "int64")
        order[is_plain] = lines[is_plain].argsort()
        order[~is_plain] = lines[~is_plain].argsort(kind="stable")
        return order.swapaxes(axis, -1)

    ascending = hopeful if xp is np and x.inexact and last >= _LONG else stable
    if descending:
        return lambda array: last - ascending(array[back])[back]
    return ascending


def top_orderer(
    xp: ArrayModule, x: TensorMeta, k: int, axis: int, descending: bool
) -> Callable[[Array], Array]:
    """The first `k` positions that `orderer` would give."""
    size = x.shape[axis] if x.ndim else 1
    if xp is not np or not x.size or size < _LONG or not 0 < k <= size // 8:
        order = orderer(xp, x, axis, descending)
        key = (*[slice(None)] * axis, slice(k)) if x.ndim else ...
        return lambda array: order(array)[key].copy()

    def top(array: Array) -> Array:
        moved = array.swapaxes(axis, -1)
        rows, at = moved.reshape(-1, size), size - k if descending else k - 1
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
        chosen = column[order[starts[:, None] + np.arange(k)]]
        return chosen.reshape(*moved.shape[:-1], k).swapaxes(axis, -1)

    return top


def bisected(xp: ArrayModule, sequence: Array, values: Array, right: bool) -> Array:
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
    if (lowest := int(ids.min())) < 0:
        raise IndexingError(f"{lowest} is negative, so it has no bin")
    return xp.bincount(ids, None if weights is None else weights.astype("d"), least)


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
    order = xp.arange(count)
    if sort and things.size:
        keys = things.astype(widened(x.dtype), copy=False)
        order = xp.lexsort(keys.T[::-1]) if axes else xp.argsort(keys, kind="stable")
        things = things[order]
    starts, changes = xp.empty(count + 1, bool), things[1:] != things[:-1]
    starts[1:-1], starts[0], starts[-1] = (
        changes.any(1) if axes else changes,
        True,
        True,
    )
    [bounds] = starts.nonzero()
    first, inverse = order[bounds[:-1]], order
    if dtypes[1] is not None:
        inverse = xp.empty(count, "int64")
        inverse[order] = starts[:-1].cumsum() - 1
    extras = zip((first, inverse, bounds[1:] - bounds[:-1]), dtypes, strict=True)
    return source.take(first, axis), *[
        None if kind is None else a.astype(kind) for a, kind in extras
    ]
