"""Scans. Each step waits for the one before, so several lines take turns."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import product
from typing import Final, NamedTuple

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import INT64, DType, real
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels.native.numbers import (
    choose,
    compare,
    element_of,
    precedes,
)
from opwright.runtime.kernels.native.routine import Routine, parts
from opwright.runtime.native.assembler import Typed
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.memory import allocator
from opwright.runtime.native.procedure import Int

_TASK: Final = 2**15  # elements
_TOGETHER: Final = 4  # lines


class Scan(NamedTuple):
    kind: str  # sum, product, recurrence; or max or min, which also give positions
    dtype: DType  # of the inputs; complex only for a recurrence
    carried: DType
    exclusive: bool = False

    @property
    def results(self) -> list[DType]:
        return [self.dtype, INT64] if self.kind in ("max", "min") else [self.dtype]


def scanning(
    scan: Scan, shape: Shape, axis: int, reverse: bool
) -> Callable[..., Array]:
    """A function of arrays with the elements of that shape, which is not empty."""
    length, width = shape[axis], math.prod(shape[axis + 1 :])
    lines = math.prod(shape) // length
    together = _TOGETHER if lines >= _TOGETHER else 1
    unit = together if width == 1 else 4 * together  # columns that share a cache line
    share = unit * parts(_TASK, unit * length)
    launch = _routine(host(), scan, together).bound(
        parts(lines, share),
        lines=lines,
        share=share,
        length=length,
        width=width,
        first=(length - 1) * width * reverse,
        step=-width if reverse else width,
    )
    empties = [allocator(shape, dtype) for dtype in scan.results]

    def run(*arrays: Array) -> Array:
        outs = [empty() for empty in empties]
        launch(*outs, *[np.ascontiguousarray(each, scan.dtype) for each in arrays])
        return tuple(outs) if len(outs) > 1 else outs[0]

    return run


@cache
def _routine(machine: Machine, scan: Scan, together: int) -> Routine:
    part, size = real(scan.dtype), 1 + (scan.dtype.kind == "c")
    r = Routine(machine, element_of(part), part.itemsize)
    wide, is_float = element_of(scan.carried), part.kind == "f"
    outs = [r.array(element_of(real(dtype))) for dtype in scan.results]
    inputs = [r.array() for _ in range(1 + (scan.kind == "recurrence"))]
    lines, share, length, width = r.given("lines share length width")
    first, step = r.given("first step")

    def number(text: str) -> Typed:
        return Typed(wide, f"{text}.0" if is_float else text.lstrip("-"))

    def converted(how: str, value: Typed, kind: str) -> Typed:
        is_same = value.type == kind
        return value if is_same else Typed(kind, r.emit(f"{how} {value} to {kind}"))

    def advance(at: Int, held: list[Typed], given: list[Typed]) -> list[Typed]:
        if scan.kind == "recurrence":
            return _recurred(r, at, held, given[:size], given[size:])
        [x] = given
        if len(outs) > 1:  # a tie wins, and so does NaN
            stays = precedes(r, scan.dtype, x, held[0], scan.kind == "min")
            news = x, Typed("i64", at.name)
            return [choose(r, stays, *pair) for pair in zip(held, news, strict=True)]
        name = "add" if scan.kind == "sum" else "mul"
        return [r.apply("f" * is_float + name, held[0], x)]

    def start_of(line: Int) -> Int:
        outer, inner = divmod(line, width)
        return outer * length * width + inner + first

    def initial(start: Int) -> list[Typed]:
        if len(outs) > 1:
            return [(inputs[0] + start).load(wide), Typed("i64", "0")]
        zero = "0" if scan.exclusive else "-0"  # which a first -0.0 survives
        return [number("1" if scan.kind == "product" else zero)] * size

    [task] = r.task()
    for line in r.share(task, share, lines, together):
        # The last few lines may be done twice, but by the same task.
        starts = [start_of((line + at).at_most(lines - 1)) for at in range(together)]

        def take_step(
            at: Int, held: list[Typed], starts: list[Int] = starts
        ) -> list[Typed]:
            count, carried = len(outs) * size, []
            for own, start in enumerate(starts):
                place, old = start + at * step, held[own * count :][:count]
                places = [place * size + each for each in range(size)]
                given = [(x + each).load(r.element) for x in inputs for each in places]
                new = advance(at, old, [converted("fpext", x, wide) for x in given])
                stored = iter(old if scan.exclusive else new)
                for out, each in product(outs, places):
                    (out + each).store(converted("fptrunc", next(stored), out.element))
                carried += new
            return carried

        r.folded((0, length, 1), [x for at in starts for x in initial(at)], take_step)
    return r


def _recurred(
    r: Routine, at: Int, held: list[Typed], factor: list[Typed], term: list[Typed]
) -> list[Typed]:
    """`factor * held + term`. Each is a real number, or the parts of a complex one."""
    both, either, times = [partial(r.apply, name) for name in ("and", "or", "fmul")]
    zero, nothing = [Typed(held[0].type, text) for text in ("0.0", "-0.0")]
    is_zero, follows_zero = [
        reduce(both, [compare(r, "fcmp oeq", x, zero) for x in number])
        for number in (factor, held)
    ]
    follows_zero = both(follows_zero, compare(r, "fcmp ord", factor[0], factor[-1]))
    is_cut = either(either(is_zero, follows_zero), Typed("i1", at < 1))
    kept = [times(factor[0], x) for x in held]
    if len(held) > 1:
        kept = [
            r.apply("fsub", kept[0], times(factor[1], held[1])),
            r.apply("fadd", kept[1], times(factor[1], held[0])),
        ]
    return [
        r.apply("fadd", choose(r, is_cut, nothing, x), added)
        for x, added in zip(kept, term, strict=True)
    ]
