"""Recording reads and writes at arrays of indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright.runtime.replay import loops
from opwright.runtime.replay.loops import Loop, Unrecordable
from opwright.runtime.replay.recording import (
    Recording,
    Region,
    axes_of,
    constant,
    fresh,
    merged,
)


def offsets(recording: Recording, x: Region, key: Sequence[Any]) -> Region:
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


def visit(
    recording: Recording, loop: Loop, x: Region, key: Sequence[Any], values: Region
) -> None:
    """Call `loop` for each element of `x[key]` and its value, in row-major order."""
    places = offsets(recording, x, key)
    regions = x.view(x.array[(*[0] * x.array.ndim, ...)]), places, values
    recording.along(loop, merged(axes_of(places.array.shape, regions)), regions)
