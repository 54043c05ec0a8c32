"""Finding elements: the first few in order, the place of each, and all that are set."""

from __future__ import annotations

from functools import cache, partial
from typing import Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import INT64, DType
from opwright.runtime.kernels.native.numbers import element_of, precedes
from opwright.runtime.kernels.native.routine import Routine, parts
from opwright.runtime.native.assembler import Typed
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.memory import allocator
from opwright.runtime.native.procedure import Int

_TASK: Final = 2**15  # elements
_TOGETHER: Final = 8  # searches, so that their reads overlap


def leaders(rows: Array, count: int, descending: bool) -> Array:
    """The first positions of each row in a stable sort. Each new leader costs `count`."""
    height, length = rows.shape
    share, out = parts(_TASK, length), np.empty((height, count), INT64)
    launch = _leading(host(), rows.dtype, descending).bound(
        parts(height, share), height=height, share=share, length=length, count=count
    )
    launch(np.ascontiguousarray(rows), out)
    return out


@cache
def _leading(machine: Machine, dtype: DType, descending: bool) -> Routine:
    r = Routine(machine, element_of(dtype), dtype.itemsize)
    rows, out = r.array(), r.array("i64")
    height, share, length, count = r.given("height share length count")

    def beats(a: Typed, b: Typed) -> Typed:
        return precedes(r, dtype, *((b, a) if descending else (a, b)))

    def scan(row: Int) -> None:
        values, found = rows + row * length, out + row * count

        def value(at: Int) -> Typed:
            return (values + at).load(r.element)

        def insert(at: Int, filled: Int) -> list[Typed]:
            """Put it after the `filled` leaders, and move it forward past those it beats."""
            new = value(at)

            def move(back: Int, place: list[Typed]) -> list[Typed]:
                slot = filled - back - 1
                other = found[slot]

                def give_way() -> list[Typed]:
                    (found + (slot + 1)).store(Typed("i64", other.name))
                    return [Typed("i64", slot.name)]

                return r.when(beats(new, value(other)).name, place, give_way)

            place = [Typed("i64", filled.name)]
            moves = partial(r.folded, (0, filled, 1), place, move)
            [slot] = r.when(Int(r, "0") < filled, place, moves)
            (found + Int(r, slot.name)).store(Typed("i64", at.name))
            return [value(found[filled])]

        def consider(at: Int, last: list[Typed]) -> list[Typed]:
            is_new = beats(value(at), last[0]).name
            return r.when(is_new, last, partial(insert, at, count - 1))

        last = r.folded(
            (0, count, 1), [value(Int(r, "0"))], lambda at, _: insert(at, at)
        )
        r.folded((count, length, 1), last, consider)

    [task] = r.task()
    for row in r.share(task, share, height):
        scan(row)
    return r


def places(sequences: Array, values: Array, right: bool) -> Array:
    """`searchsorted` for each row of two matrices, which are not empty."""
    (height, length), count = sequences.shape, values.shape[1]
    pieces, out = parts(count, _TASK // 8), allocator(values.shape, INT64)()
    share = parts(_TASK // 8, count)
    launch = _bisecting(host(), values.dtype, right).bound(
        parts(height, share) * pieces,
        height=height,
        share=share,
        length=length,
        halvings=length.bit_length(),
        count=count,
        pieces=pieces,
    )
    launch(np.ascontiguousarray(sequences), np.ascontiguousarray(values), out)
    return out


@cache
def _bisecting(machine: Machine, dtype: DType, right: bool) -> Routine:
    r = Routine(machine, element_of(dtype), dtype.itemsize)
    sequences, values, out = r.array(), r.array(), r.array("i64")
    height, share, length, halvings = r.given("height share length halvings")
    count, pieces = r.given("count pieces")

    def search(row: Int, first: Int) -> None:
        sequence = sequences + row * length
        own = [row * count + (first + at).at_most(count - 1) for at in range(_TOGETHER)]
        sought = [(values + at).load(r.element) for at in own]

        def halve(_: Int, held: list[Typed]) -> list[Typed]:
            """The answer is from a start to `span` beyond it."""
            span, *starts = [Int(r, each.name) for each in held]
            half = divmod(span + 1, 2)[0]
            new = [span - half]
            for start, value in zip(starts, sought, strict=True):
                seen = (sequence + (start + half - 1)).load(r.element)
                passes = precedes(
                    r, dtype, *((value, seen) if right else (seen, value))
                )
                taken = Int(r, r.emit(f"zext {passes} to i64"))
                new.append(start + half * (Int(r, "1") - taken if right else taken))
            return [Typed("i64", each.name) for each in new]

        held = [Typed("i64", length.name), *[Typed("i64", "0")] * _TOGETHER]
        for at, found in zip(
            own, r.folded((0, halvings, 1), held, halve)[1:], strict=True
        ):
            (out + at).store(found)

    part, piece = r.task(pieces)
    for row in r.share(part, share, height):
        for first in r.share(piece, Int(r, str(_TASK // 8)), count, _TOGETHER):
            search(row, first)
    return r


def coordinates(mask: Array) -> Array:
    """`argwhere` of a contiguous `bool` array that is not empty, nor shared."""
    count = int(np.count_nonzero(mask))
    out = allocator((count + 1, mask.ndim), INT64)()
    sizes = {f"size{at}": size for at, size in enumerate(mask.shape)}
    launch = _listing(host(), mask.ndim).bound(1, **sizes)
    launch(mask, out)
    return out[:count]


@cache
def _listing(machine: Machine, rank: int) -> Routine:
    """Every element is written, and the next overwrites one that is not set."""
    r = Routine(machine, "i8", 1)
    mask, out = r.array(), r.array("i64")
    sizes = [r.given(f"size{at}")[0] for at in range(rank)]

    def walk(place: list[Int], flat: Int, held: list[Typed]) -> list[Typed]:
        if len(place) < rank:
            size = sizes[len(place)]
            start = flat * size
            return r.folded(
                (0, size, 1),
                held,
                lambda at, held: walk([*place, at], start + at, held),
            )
        found = Int(r, held[0].name)
        row = out + found * rank
        for axis, at in enumerate(place):
            (row + axis).store(Typed("i64", at.name))
        is_set = r.emit(f"icmp ne {(mask + flat).load('i8')}, 0")
        return [Typed("i64", (found + Int(r, r.emit(f"zext i1 {is_set} to i64"))).name)]

    walk([], Int(r, "0"), [Typed("i64", "0")])
    return r
