"""Recording reads and writes at indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.replay import loops
from opwright.runtime.replay.loops import Loop, Unrecordable
from opwright.runtime.replay.recording import (
    Recording,
    Region,
    arrays_of,
    axes_of,
    constant,
    fresh,
    merged,
    region_of,
    writable,
)


def read(recording: Recording, x: Region, key: Any) -> Region:
    parts, indices = _parts(key)
    found = x.array[arrays_of(parts)]
    if not indices:
        view = _sliced(x, parts)
        return (
            view if type(found) is np.ndarray else recording.store(view, fresh(found))
        )
    if found.ndim and not any([x.block.is_given, *[i.array.ndim for i in indices]]):
        raise Unrecordable("a view that depends on values")
    return _gathered(recording, x, parts, found)


def take(recording: Recording, x: Region, indices: Any, axis: int) -> Region:
    index = region_of(indices)
    key = (*[slice(None)] * (axis % x.array.ndim), index)
    return _gathered(recording, x, key, x.array.take(index.array, axis))


def write(recording: Recording, x: Region, key: Any, value: Any) -> None:
    parts, indices = _parts(key)
    values = region_of(value, writable(x).array.dtype)
    if indices:
        _scatter(recording, loops.scattering(x.array.dtype), x, parts, values)
    else:
        recording.store(values, _sliced(x, parts))
    x.array[arrays_of(parts)] = values.array


def add_at(
    recording: Recording, ufunc: np.ufunc, x: Region, key: Any, value: Any
) -> None:
    parts, values = _parts(key)[0], region_of(value)
    if ufunc is not np.add or values.array.dtype != writable(x).array.dtype:
        raise Unrecordable(f"{ufunc.__name__}.at")
    _scatter(recording, loops.adding_at(x.array.dtype), x, parts, values)
    ufunc.at(x.array, arrays_of(parts), values.array)


def _parts(key: Any) -> tuple[list[Any], list[Region]]:
    """The parts of a key, with a region for each array, and those regions."""
    parts = [
        region_of(each) if isinstance(each, np.ndarray | list | tuple | bool) else each
        for each in (key if type(key) is tuple else [key])
    ]
    return parts, [each for each in parts if type(each) is Region]


def _sliced(x: Region, key: Sequence[Any]) -> Region:
    """A view, even of one element."""
    return x.view(x.array[(*key, *[...] * (... not in key))])


def _gathered(
    recording: Recording, x: Region, key: Sequence[Any], found: Array
) -> Region:
    result = fresh(found)
    _visit(recording, loops.gathering(x.array.dtype), x, key, result)
    return result


def _scatter(
    recording: Recording, loop: Loop, x: Region, key: Sequence[Any], values: Region
) -> None:
    for each in (values, *[part for part in key if type(part) is Region]):
        if each.block is x.block:
            raise Unrecordable("a write at indices that reads the same memory")
        # NumPy follows their memory, and the order counts where an index repeats.
        strides = [*filter(None, each.strides_in(each.array.shape)), 0]
        if strides != sorted(strides, reverse=True):
            raise Unrecordable("a write at indices that is not in row-major order")
    _visit(recording, loop, x, key, recording.cast(values, x.array.dtype))


def _visit(
    recording: Recording, loop: Loop, x: Region, key: Sequence[Any], values: Region
) -> None:
    """Call `loop` for each element of `x[key]` and its value, in row-major order."""
    places = _offsets(recording, x, key)
    regions = _sliced(x, [0] * x.array.ndim), places, values
    recording.along(loop, merged(axes_of(places.array.shape, regions)), regions)


def _offsets(recording: Recording, x: Region, key: Sequence[Any]) -> Region:
    """For each element of `x[key]`, its distance in bytes from the first of x.

    The key is whole axes, and then regions of integers.
    """
    lead = sum([part == slice(None) for part in key if type(part) is slice])
    indices = key[lead:]
    if not all([type(i) is Region and i.array.dtype.kind == "i" for i in indices]):
        raise Unrecordable("an index that is not of integers, or not all in one place")
    array = x.array
    grid = zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
    distances: Any = sum([positions * stride for positions, stride in grid])
    zeros = [np.zeros(index.array.shape, int) for index in indices]
    at_zero = np.array(distances[(*key[:lead], *zeros)], order="C")
    found = recording.store(constant(at_zero), fresh(at_zero))
    after = (..., *[None] * (array.ndim - len(key)))
    for axis, index in enumerate(indices, lead):
        index = recording.cast(index, np.dtype("int64"))
        size, stride = constant(array.shape[axis]), constant(array.strides[axis])
        placed = index.view(index.array[after])
        recording.each(loops.locating(), placed, size, stride, found)
    return found
