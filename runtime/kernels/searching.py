"""Kernels that search and count."""

from __future__ import annotations

from typing import Any

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import widened
from opwright.runtime.core.errors import IndexingError
from opwright.runtime.kernels import native
from opwright.runtime.kernels.sorting import line_order, word_order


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
    try:
        return xp.bincount(ids, None if weights is None else weights.astype("d"), least)
    except ValueError:
        if (lowest := int(ids.min())) >= 0:
            raise
    raise IndexingError(f"{lowest} is negative, so it has no bin")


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
        order = word_order(xp, keys) if axes else line_order(xp, keys)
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
