"""Solving triangular systems: substitution in small blocks, and products between them."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Final

from opwright.runtime.core.backends import Array
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels.native.routine import FLOATS, Launcher, Routine, parts
from opwright.runtime.native.assembler import Typed
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.procedure import Int

_BLOCK: Final = 64  # rows
_TOGETHER: Final = 4  # vectors, so that no sum waits for its last step
_KEPT: Final = 1024  # kinds of call


def substitute(x: Array, y: Array, upper: bool, unit: bool) -> None:
    """Overwrite y with the solution. Both have one batch axis, and y's rows are dense."""
    if (size := x.shape[-1]) <= _BLOCK:
        if upper:
            x, y = x[:, ::-1, ::-1], y[:, ::-1]
        launch = _launcher(host(), y.shape, x.strides, y.strides, y.itemsize, unit)
        return launch(x, y)
    halves = slice(size // 2), slice(size // 2, None)
    first, second = halves[::-1] if upper else halves
    substitute(x[:, first, first], y[:, first], upper, unit)
    y[:, second] -= x[:, second, first] @ y[:, first]
    substitute(x[:, second, second], y[:, second], upper, unit)


@lru_cache(_KEPT)
def _launcher(
    machine: Machine, shape: Shape, x: Shape, y: Shape, itemsize: int, unit: bool
) -> Launcher:
    """One task, since the threads of the products between calls have the other cores."""
    vectors = parts(shape[2] * itemsize * 8, machine.vector_bits)
    names = "batch size width x_item x_row x_column y_item y_row".split()
    given = dict(zip(names, (*shape, *x, *y[:2]), strict=True))
    return _routine(machine, itemsize, unit, min(vectors, _TOGETHER)).bound(1, **given)


@cache
def _routine(machine: Machine, itemsize: int, unit: bool, together: int) -> Routine:
    """For lower triangles. Its pointers and strides count bytes."""
    r = Routine(machine, FLOATS[itemsize], itemsize)
    x, y = r.array("i8"), r.array("i8")
    batch, size, width = r.given("batch size width")
    x_item, x_row, x_column = r.given("x_item x_row x_column")
    y_item, y_row = r.given("y_item y_row")

    def solve_row(item: Int, row: Int, columns: list[tuple[Int, Typed]]) -> None:
        def factor(at: Int) -> Typed:
            place = item * x_item + row * x_row + at * x_column
            return r.splat((x + place).load(r.element))

        def line(at: Int) -> list[Typed]:
            first = y + (item * y_item + at * y_row)
            return [(first + start).load(r.vector, mask) for start, mask in columns]

        def eliminate(at: Int, held: list[Typed]) -> list[Typed]:
            minus = Typed(r.vector, r.emit(f"fneg {factor(at)}"))
            pairs = zip(line(at), held, strict=True)
            return [r.multiply_add(minus, known, total) for known, total in pairs]

        given = line(row)
        totals = r.when(
            row.differs(0), given, lambda: r.folded((0, row, 1), given, eliminate)
        )
        for total, (start, mask) in zip(totals, columns, strict=True):
            solved = total if unit else r.apply("fdiv", total, factor(row))
            (y + (item * y_item + row * y_row + start)).store(solved, mask)

    for item in r.each(0, batch):
        for first in r.each(0, width, together * r.lanes):
            starts = [first + at * r.lanes for at in range(together)]
            columns = [(at * itemsize, r.first_lanes(width - at)) for at in starts]
            for row in r.each(0, size):
                solve_row(item, row, columns)
    return r
