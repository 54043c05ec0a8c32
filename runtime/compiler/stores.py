"""Turning expressions into nests that store them, whole or reduced."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

from opwright.runtime.compiler.fusion import Nest, Step, Write, collapsed
from opwright.runtime.compiler.layout import (
    Access,
    Buffer,
    Ints,
    leaves,
    load,
    memory_order,
    moved,
)
from opwright.runtime.compiler.loops import TILE, rows_per_block
from opwright.runtime.compiler.scalars import FLOATS, Expr, cast, node

LONG: Final = 4 * TILE  # a reduction of more elements is shared out among tasks
SHORT: Final = 4  # a row of no more is not worth a vector of its own


class Stores:
    """The steps of a function, in the order in which they were asked for."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.after: dict[Step, list[Step]] = {}  # what an overwrite must follow
        self.checks: set[Any] = set()  # of indices, each made once
        self.owned: set[Buffer] = set()  # memory that the function itself makes
        self.known: dict[Any, Access] = {}  # where something has been stored already
        self.ops: list[str] = []  # those that no nest stands for yet

    def buffer(self, shape: Ints, dtype: str, order: Ints | None = None) -> Buffer:
        buffer = Buffer(shape, dtype, order=order)
        self.owned.add(buffer)
        return buffer

    def _add(self, nest: Nest) -> Nest:
        nest.ops, self.ops = self.ops, []
        self.steps.append(nest)
        return nest

    def write(
        self, target: Access, shape: Ints, value: Expr, unrolls: bool = True
    ) -> list[Nest]:
        """Store `value`, in the order of the target's memory."""
        axes = range(len(shape))
        order = tuple(sorted(axes, key=lambda axis: -abs(target.strides[axis])))
        runs, move = collapsed(shape, order, (), [value], target)
        sizes = tuple([math.prod([shape[axis] for axis in run]) for run in runs])
        target, value = move(target), moved(value, move)
        for axis, size in enumerate(sizes if unrolls and len(sizes) > 1 else ()):
            is_flipped = any(x.value.strides[axis] < 0 for x in leaves([value]))
            if (size == 2 and is_flipped) or (size <= SHORT and axis == len(sizes) - 1):
                return self._unrolled(target, sizes, value, axis)
        return [self._add(Nest(sizes, [Write(target, value)]))]

    def _unrolled(
        self, target: Access, shape: Ints, value: Expr, axis: int
    ) -> list[Nest]:
        """A short loop as a store for each step, which then share the loops that remain."""
        step = (*shape[:axis], 1, *shape[axis + 1 :])

        def write_step(at: int) -> list[Nest]:
            part = moved(value, lambda access: access.sliced(axis, at, 1))
            return self.write(target.sliced(axis, at, 1), step, part, unrolls=False)

        return [nest for at in range(shape[axis]) for nest in write_step(at)]

    def reduce(
        self, kind: str, shape: Ints, value: Expr, axes: Ints, is_spread: bool
    ) -> Access:
        """Store the reduction over `axes`, which keep size one.

        `is_spread` says that the result will be combined with `value` again.
        """
        key = kind, shape, value, axes
        if key not in self.known:
            order = memory_order(shape, [value])
            kept = tuple([1 if at in axes else n for at, n in enumerate(shape)])
            target = self.known[key] = self.buffer(kept, value.dtype, order).whole()
            runs, move = collapsed(shape, order, axes, [value], target)
            sizes = tuple([math.prod([shape[axis] for axis in run]) for run in runs])
            inner = tuple([at for at, run in enumerate(runs) if run[0] in axes])
            self._reduce(
                kind, sizes, moved(value, move), inner, move(target), is_spread
            )
        return self.known[key]

    def _reduce(
        self,
        kind: str,
        shape: Ints,
        value: Expr,
        inner: Ints,
        target: Access,
        is_spread: bool = False,
    ) -> None:
        assert target.buffer is not None
        last, count = len(shape) - 1, math.prod([shape[axis] for axis in inner])
        is_wide = kind == "add" and value.dtype in FLOATS
        total = node("reduce", "float64" if is_wide else value.dtype, (value,), kind)
        is_leading = inner == tuple(range(len(inner))) and last not in inner
        if is_leading and count > 64 and (count > LONG or not is_spread):
            # Whole rows are read in turn, and each task adds up a block of them.
            blocks = (-(-count // rows_per_block(count)), *[1] * (len(inner) - 1))
            sizes = (*blocks, *shape[len(inner) :])
            # With padding, each block starts on a cache line.
            padded = (
                *sizes[:last],
                sizes[last] + -sizes[last] % 16 * (len(inner) == last),
            )
            whole = self.buffer(padded, value.dtype).whole()
            write = Write(whole.sliced(0, 0, 1), value, kind)
            nest = Nest(shape, [write], "row", tuple(range(len(inner), last + 1)))
        elif last in inner and shape[last] > LONG:
            sizes = (*shape[:last], -(-shape[last] // TILE))
            whole = self.buffer(sizes, total.dtype).whole()
            write = Write(whole.sliced(last, 0, 1), total, "tile")
            nest = Nest(shape, [write], "tile", (last,))
        elif last in inner and count > LONG:
            sizes = (*shape[:last], 1)
            whole = self.buffer(sizes, total.dtype).whole()
            nest = Nest(shape, [Write(whole, total)], "row", (last,))
        else:
            is_column = last not in inner or (count <= SHORT and len(inner) <= last)
            write = Write(target, cast(total, target.buffer.dtype))
            self._add(Nest(shape, [write], "column" if is_column else "row", inner))
            return
        self._add(nest)
        self._finish(kind, sizes, whole, inner, target)

    def _finish(
        self,
        kind: str,
        shape: Ints,
        parts: Access,
        inner: Sequence[int],
        target: Access,
    ) -> None:
        """Combine partial results."""
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        self._reduce(
            kind,
            tuple([shape[axis] for axis in axes]),
            load(parts.permuted(axes)),
            tuple([at for at, axis in enumerate(axes) if axis in inner]),
            target.permuted(axes),
            is_spread=True,
        )
