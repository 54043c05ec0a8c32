"""Recording ufuncs: which loops NumPy calls for them, and on what."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright.runtime.core.dtypes import DType
from opwright.runtime.replay import loops
from opwright.runtime.replay.loops import Loop, Unrecordable
from opwright.runtime.replay.recording import (
    Axis,
    Recording,
    Region,
    axes_of,
    constant,
    in_memory_order,
    is_dense,
    merged,
    rows,
)

# These loops, and complex ones, round or sign a zero by an element's stride or position.
_FICKLE = np.power, np.fmax, np.fmin
# Other loops may round otherwise, or even go wrong, on strides that NumPy never passes.
_STURDY = np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum
_PAIRWISE_FROM = 8  # terms; NumPy adds fewer one by one, whichever axis it loops over


def elementwise(
    recording: Recording,
    ufunc: np.ufunc,
    dtypes: tuple[DType, ...],
    inputs: Sequence[Region],
    outs: Sequence[Region],
) -> None:
    cast, out = map(recording.cast, inputs, dtypes), outs[-1]
    regions = [*[recording.apart(each, out) for each in cast], *outs]
    axes = in_memory_order(axes_of(out.array.shape, regions), -1)
    is_complex = any([dtype.kind == "c" for dtype in dtypes])
    loop = _loop(recording, ufunc, dtypes)
    if ufunc in _STURDY and not is_complex:
        return recording.each(loop, *regions)
    if len(axes) != 1 and (is_complex or ufunc in _FICKLE):
        raise Unrecordable(f"{ufunc.__name__} of one element, or of several rows")
    is_packed = not axes or axes[-1].strides[-1] == out.array.itemsize
    is_backward = any([min(axis.strides) < 0 for axis in axes])
    if not is_packed or (is_backward and out.array.ndim > 1):
        raise Unrecordable(f"NumPy may buffer or turn the operands of {ufunc.__name__}")
    recording.along(loop, axes, regions)


def _loop(recording: Recording, ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> Loop:
    """The loop to call next. SciPy's report the flags that an earlier one has left."""
    if vars(np).get(ufunc.__name__) is not ufunc:
        recording.call(loops.clearing(), (1,), (), (), ())
    return loops.of_ufunc(ufunc, dtypes)


def generalized(
    recording: Recording,
    ufunc: np.ufunc,
    dtypes: tuple[DType, ...],
    inputs: Sequence[Region],
    outs: Sequence[Region],
) -> None:
    """A ufunc with core axes, such as `matmul`."""
    for each, dtype in zip(inputs, dtypes, strict=False):
        if any([each.block is out.block for out in outs]):
            raise Unrecordable(f"{ufunc.__name__} in place")
        if each.array.dtype != dtype and not each.array.flags.c_contiguous:
            raise Unrecordable("NumPy may lay this cast out otherwise")
    regions = [*map(recording.cast, inputs, dtypes), *outs]
    if ufunc is np.matmul:
        regions = _as_matrices(*regions)
    cores = re.findall(r"\((.*?)\)", ufunc.signature or "")
    sizes: dict[str, int] = {}
    strides: list[int] = []
    batches = []
    for region, core in zip(regions, cores, strict=True):
        array, names = region.array, re.findall(r"\w+", core)
        lead = array.ndim - len(names)
        sizes.update(zip(names, array.shape[lead:], strict=True))
        strides += region.strides_in(array.shape)[lead:]
        batches.append(region.view(array[(..., *[0] * len(names))]))
    axes = merged(axes_of(batches[-1].array.shape, batches))
    loop = _loop(recording, ufunc, dtypes)
    recording.along(loop, axes, batches, (tuple(sizes.values()), tuple(strides)))


def _as_matrices(x: Region, y: Region, out: Region) -> list[Region]:
    if y.array.ndim == 1:
        y, out = y.view(y.array[:, None]), out.view(out.array[..., None])
    if x.array.ndim == 1:
        x, out = x.view(x.array[None]), out.view(out.array[..., None, :])
    return [x, y, out]


def reduce(
    recording: Recording, ufunc: np.ufunc, x: Region, axis: Any, out: Region
) -> None:
    array, dtype = x.array, out.array.dtype
    reduced = np.arange(array.ndim)
    if axis is not None and array.ndim:
        reduced = reduced[np.array(axis, int, ndmin=1)]
    shape = [1 if at in reduced else size for at, size in enumerate(array.shape)]
    out = out.view(out.array.reshape(shape, copy=False))
    lengths = [array.shape[at] for at in reduced if array.shape[at] > 1]
    is_short = len(lengths) < 2 and sum(lengths) < _PAIRWISE_FROM
    is_short = is_short and dtype.char in "fd" and ufunc in _STURDY
    if dtype.kind in "fc" and not is_short and not is_dense(array):
        raise Unrecordable("NumPy may buffer this reduction, and so group it otherwise")
    x = recording.cast(x, dtype)
    regions, loop = [out, x, out], _loop(recording, ufunc, (dtype,) * 3)
    axes = in_memory_order(axes_of(array.shape, regions), 1)
    if ufunc.identity is not None:
        recording.store(constant(np.array(ufunc.identity).astype(dtype)), out)
        recording.along(loop, axes, regions)
        return
    # With no identity, NumPy starts from each first element and then skips it.
    recording.store(x.view(x.array[(*map(slice, shape), ...)]), out)
    *outer, (size, strides) = axes or [Axis(1, (0, 0, 0))]
    visited = set()
    for target, source, _ in rows(outer, regions):
        skipped = 0 if target in visited else size if strides[0] else 1
        visited.add(target)
        if skipped < size:
            offsets = target, source + skipped * strides[1], target
            recording.call(loop, (size - skipped,), strides, regions, offsets)


def accumulate(
    recording: Recording, ufunc: np.ufunc, x: Region, axis: int, out: Region
) -> None:
    dtype = out.array.dtype
    if dtype.kind == "c":
        raise Unrecordable("a complex scan")
    x = recording.apart(recording.cast(x, dtype), out)
    terms, totals = (np.moveaxis(each.array, axis, -1) for each in (x, out))
    recording.store(x.view(terms[..., 0]), out.view(totals[..., 0]))
    if terms.shape[-1] > 1:
        parts = totals[..., :-1], terms[..., 1:], totals[..., 1:]
        regions = list(map(Region.view, (out, x, out), parts))
        axes = axes_of(parts[0].shape, regions)
        if terms.shape[-1] == 2 and ufunc not in _STURDY:
            raise Unrecordable("NumPy scans these pairs one by one")
        recording.along(_loop(recording, ufunc, (dtype,) * 3), axes, regions)
