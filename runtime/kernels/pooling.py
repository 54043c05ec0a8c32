"""Pooling, as reductions over windows that are gathered a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import INT64, DType
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.kernels import native
from opwright.runtime.rules.pooling import Pooling
from opwright.runtime.rules.windows import Sweeps, locate_taps, steps_of, table_shape

_BLOCK = 2**17  # elements that stay in the cache
_KEPT = 2**12  # the largest table that a plan holds on to

Tables = tuple[Array, Array]


def _tables(xp: ArrayModule, sweeps: Sweeps) -> Callable[[], Tables]:
    def make() -> Tables:
        return locate_taps(
            xp, lambda shape: xp.arange(math.prod(shape)).reshape(shape), sweeps
        )

    return cache(make) if math.prod(table_shape(sweeps)) <= _KEPT else make


def _reducer(
    xp: ArrayModule,
    sweeps: Sweeps,
    dtype: DType,
    reduce: Callable[[Array, Array, Array], Array],
) -> Callable[[Array], Array]:
    """Applies `reduce` to windows as [plane, tap, step], and to their two tables."""
    tables, steps = _tables(xp, sweeps), steps_of(sweeps)
    taps, count = table_shape(sweeps)
    area = math.prod(sweep.size for sweep in sweeps)
    together = max(_BLOCK // (taps * count), 1)
    is_global = all(s.steps == 1 and s.taps == s.size and s.is_inside for s in sweeps)

    def run(x: Array) -> Array:
        planes, (positions, inside) = x.reshape(-1, area), tables()
        if is_global:
            out = reduce(planes[:, :, None], positions, inside)
        elif len(planes) <= together:
            out = reduce(planes.take(positions, 1), positions, inside)
        else:
            out = xp.empty((len(planes), count), dtype)
            for start in range(0, len(planes), together):
                block = slice(start, start + together)
                out[block] = reduce(planes[block].take(positions, 1), positions, inside)
        return out.reshape(x.shape[: -len(sweeps)] + steps)

    return run


def maximum_finder(xp: ArrayModule, sweeps: Sweeps) -> Callable[[Array], Array]:
    taps, count = table_shape(sweeps)
    area = math.prod(sweep.size for sweep in sweeps)

    def first_largest(windows: Array, positions: Array, _: Array) -> Array:
        is_few = windows.size <= _KEPT
        if taps > min(count, 255) and not is_few:
            tap = xp.argmax(windows, 1)
        else:  # `argmax` is slow along a short axis
            hits = (windows == windows.max(1, keepdims=True)) | (windows != windows)
            if is_few:
                return xp.where(hits, positions, area).min(1)
            ranks = xp.arange(taps, 0, -1).astype("uint8")[:, None]
            tap = taps - (hits.view("uint8") * ranks).max(1).astype(INT64)
        return positions.take(tap * count + xp.arange(count))

    return _reducer(xp, sweeps, INT64, first_largest)


def _convolving(
    xp: ArrayModule, x: TensorMeta, pooling: Pooling
) -> Callable[[Array], Array] | None:
    """The sums of the windows as a convolution, if that is done in machine code."""
    from opwright.runtime.kernels.native.convolution import grid_convolver

    sizes = [sweep.size for sweep in pooling.sweeps]
    planes = (x.size // math.prod(sizes), 1, *sizes)
    ones = xp.ones((1, 1, *pooling.window), x.dtype)
    convolver = grid_convolver(planes, ones.shape, pooling.sweeps, 1, x.dtype)
    if convolver is None:
        return None

    def totals(images: Array) -> Array:
        out = convolver.forward(images.reshape(planes), ones)
        return out.reshape(images.shape[:2] + out.shape[2:])

    return totals


def pooler(
    xp: ArrayModule, x: TensorMeta, pooling: Pooling, pooling_type: str
) -> Callable[[Array], Array]:
    sweeps = pooling.sweeps
    if pooling_type == "max":
        return _reducer(xp, sweeps, x.dtype, lambda windows, *_: windows.max(1))
    is_inside = all(sweep.is_inside for sweep in sweeps)
    counted = pooling.counted and _tables(xp, pooling.counted)
    (taps, count), steps = table_shape(sweeps), steps_of(sweeps)
    ones = xp.ones(taps if count == 1 else 0, x.dtype)

    def total(windows: Array, _: Array, inside: Array) -> Array:
        if not is_inside:
            xp.copyto(windows, 0, where=~inside)
        # Along the last axis, `sum` pays a price for each row that BLAS does not.
        return (windows[..., 0] @ ones)[:, None] if count == 1 else windows.sum(1)

    totals = _reducer(xp, sweeps, x.dtype, total)
    if count > 1 and not pooling.adaptive and native.repays(xp, x.size // 4):
        totals = _convolving(xp, x, pooling) or totals

    def divisor() -> Array:
        return counted()[1].sum(0, x.dtype).reshape(steps) if counted else taps

    counts = cache(divisor) if count <= _KEPT else divisor

    def average(x: Array) -> Array:
        out = totals(x)
        out /= counts()
        return out

    return average
