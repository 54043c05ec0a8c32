"""Weighted sums of a few slices along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels.native.routine import FLOATS, Routine, parts
from opwright.runtime.native.assembler import Typed, suffix
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.memory import allocator
from opwright.runtime.native.procedure import Int, Pointer

_TASK: Final = 2**15  # terms


def blending(
    shape: Shape, axis: int, sources: Array, weights: Array
) -> Callable[[Array], Array]:
    """For arrays of that shape. The tables have a column for each slice of the result."""
    terms, count = sources.shape
    outer, width = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    lines, length = (outer, count) if width == 1 else (outer * count, width)
    share = parts(_TASK, terms * length)
    launch = _routine(host(), weights.itemsize, width == 1).bound(
        parts(lines, share),
        lines=lines,
        length=length,
        share=share,
        terms=terms,
        count=count,
        size=shape[axis],
    )
    empty = allocator((*shape[:axis], count, *shape[axis + 1 :]), weights.dtype)

    def blend(x: Array) -> Array:
        launch(out := empty(), np.ascontiguousarray(x), sources, weights)
        return out

    return blend


@cache
def _routine(machine: Machine, itemsize: int, is_last: bool) -> Routine:
    """A vector runs along a line of the result: the axis itself, or what follows it."""
    r = Routine(machine, FLOATS[itemsize], itemsize)
    out, x, sources, weights = r.array(), r.array(), r.array("i64"), r.array()
    lines, length, share = r.given("lines length share")
    terms, count, size = r.given("terms count size")

    def counting(weight: Typed, mask: Typed) -> Typed:
        is_set = r.emit(f"fcmp une {weight}, zeroinitializer")
        return r.apply("and", mask, mask._replace(name=is_set))

    def blend(line: Int, at: Int) -> None:
        mask = r.first_lanes(length - at)
        block, column = (line, at) if is_last else divmod(line, count)

        def add_term(term: Int, held: list[Typed]) -> list[Typed]:
            entry = term * count + column
            if is_last:
                weight = (weights + entry).load(r.vector, mask)
                places = (sources + entry).load(f"<{r.lanes} x i64>", mask)
                value = _gathered(r, x + block * size, places, counting(weight, mask))
            else:
                weight = r.splat((weights + entry).load(r.element))
                first = x + ((block * size + sources[entry]) * length + at)
                value = first.load(r.vector, counting(weight, mask))
            return [r.multiply_add(value, weight, held[0])]

        [total] = r.folded((0, terms, 1), [r.zeros], add_term)
        (out + (line * length + at)).store(total, mask)

    [task] = r.task()
    for line in r.share(task, share, lines):
        for at in r.each(0, length, r.lanes):
            blend(line, at)
    return r


def _gathered(r: Routine, x: Pointer, places: Typed, mask: Typed) -> Typed:
    pointers = r.emit(f"getelementptr {r.element}, ptr {x.name}, {places}")
    where = Typed(f"<{r.lanes} x ptr>", pointers), Typed("i32", "1"), mask
    name = f"llvm.masked.gather.{suffix(r.vector)}.v{r.lanes}p0"
    return Typed(r.vector, r.call(r.vector, name, *where, r.zeros))
