"""Reading, storing and adding at indices, for arrays of any strides.

A call is a nest of loops over the values. Each index is read, and checked, in the
innermost loop along which it changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Final, Literal, NamedTuple, TypeAlias

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels.gathering import check_range
from opwright.runtime.kernels.layout import row_major
from opwright.runtime.kernels.native import Action
from opwright.runtime.kernels.native.routine import FLOATS, Launcher, Routine, parts
from opwright.runtime.native.assembler import Typed
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.memory import allocator
from opwright.runtime.native.procedure import Int, Pointer
from opwright.runtime.native.threads import get_num_threads

_TASK: Final = 2**15  # elements
_SHORT: Final = 8  # steps of a loop
_KEPT: Final = 1024  # kinds of call

Layout: TypeAlias = tuple[Shape, Shape, DType]  # the shape and strides of an array


def read(x: Array, indices: Sequence[Array]) -> Array:
    launch, empty = _reader(_layout(x), *map(_layout, indices))
    out = empty()
    _run(launch, x, x, out, indices)
    return out


def copy(source: Array, target: Array) -> None:
    _run(_copier(_layout(source), _layout(target)), source, source, target, ())


def written(
    x: Array | Shape, indices: Sequence[Array], value: Array, action: Action
) -> Array:
    shape, is_zero = (x, True) if isinstance(x, tuple) else (x.shape, False)
    kind = action, shape, is_zero, get_num_threads()
    launch, empty = _writer(*kind, _layout(value), *map(_layout, indices))
    out = empty()
    _run(launch, out if is_zero else np.ascontiguousarray(x), out, value, indices)
    return out


def _run(
    launch: Launcher, source: Array, x: Array, values: Array, indices: Sequence[Array]
) -> None:
    fault = np.zeros(1, "int64")
    launch(fault, source, x, values, *indices)
    if fault[0]:
        for index, size in zip(indices, x.shape, strict=False):
            check_range(index, -size, size)
        raise IndexError("an index was out of bounds, and has since been changed")


def _layout(array: Array) -> Layout:
    return array.shape, array.strides, array.dtype


def _dense(shape: Shape, dtype: DType) -> Layout:
    return shape, row_major(shape, dtype.itemsize), dtype


@lru_cache(_KEPT)
def _reader(x: Layout, *indices: Layout) -> tuple[Launcher, Callable[[], Array]]:
    shape = _selected(x, indices)
    return _copier(x, _dense(shape, x[2]), *indices), allocator(shape, x[2])


@lru_cache(_KEPT)
def _copier(x: Layout, out: Layout, *indices: Layout) -> Launcher:
    nest = _Nest(x, out, indices)
    if not indices and nest.loops[-1][0] < _SHORT:  # a longer loop goes inside it
        nest.loops[-2:] = sorted(nest.loops[-2:])
    outermost = nest.loops[0][0]
    share = parts(outermost, parts(math.prod(out[0]), _TASK))
    return nest.bound("read", False, outermost, share)


@lru_cache(_KEPT)
def _writer(
    action: Action,
    shape: Shape,
    is_zero: bool,
    threads: int,
    value: Layout,
    *indices: Layout,
) -> tuple[Launcher, Callable[[], Array]]:
    """Each task has some rows to itself, so the order of their values is always one."""
    nest = _Nest(_dense(shape, value[2]), value, indices)
    elements = math.prod(shape) + math.prod([loop[0] for loop in nest.loops])
    # Every task reads all of the first index, which pays if each stands for many values.
    each = math.prod([loop[0] for loop in nest.loops[nest.depths[0] :]])
    tasks = min(threads, parts(elements, 2 * _TASK)) if each >= 16 else 1
    launch = nest.bound(action, is_zero, shape[0], parts(shape[0], tasks))
    return launch, allocator(shape, value[2])


def _selected(x: Layout, indices: Sequence[Layout]) -> Shape:
    picked = np.broadcast_shapes(*[index[0] for index in indices])
    return picked + x[0][len(indices) :]


class _Form(NamedTuple):
    """What the code of a nest depends on."""

    action: Action
    is_zero: bool
    itemsize: int
    adds_floats: bool
    rank: int
    indices: tuple[tuple[DType, int], ...]  # each with the number of loops around it
    # If the innermost loop runs straight through x: whether the values move along too.
    run: Literal["", "along", "repeated"]


class _Nest:
    """The loops of a call. Each has a size, then strides: x, the values, the indices."""

    def __init__(self, x: Layout, values: Layout, indices: Sequence[Layout]) -> None:
        self.x, self.indices = x, indices
        shape, count = _selected(x, indices), len(indices)
        picked = len(shape) - len(x[0][count:])
        if np.broadcast_shapes(values[0], shape) != shape or values[2] != x[2]:
            raise ValueError(f"{values[2]}{list(values[0])} does not fit its place")

        def strides(layout: Layout, rank: int) -> list[int]:
            own = [n * (size > 1) for size, n in zip(*layout[:2], strict=True)]
            return [*[0] * rank, *own][len(own) :] + [0] * (len(shape) - rank)

        moves = [[0] * picked + list(x[1][count:]), strides(values, len(shape))]
        moves += [strides(index, picked) for index in indices]
        self.loops: list[tuple[int, ...]] = []
        for size, *own in zip(shape, *moves, strict=True):
            if self.loops and list(self.loops[-1][1:]) == [n * size for n in own]:
                self.loops[-1] = (self.loops[-1][0] * size, *own)
            elif size != 1:
                self.loops.append((size, *own))
        self.loops = self.loops or [(1, *[0] * len(moves))]
        self.depths = [
            max([at + 1 for at, loop in enumerate(self.loops) if loop[3 + own]] or [0])
            for own in range(count)
        ]

    def bound(self, action: Action, is_zero: bool, total: int, share: int) -> Launcher:
        """Tasks share out the outermost loop if they read, and else the rows of x."""
        (sizes, steps, dtype), size = self.x, self.x[2].itemsize
        _, in_x, in_values, *in_indices = self.loops[-1]
        is_run = in_x == size and not any(in_indices) and in_values in (0, size)
        form = _Form(
            action,
            is_zero,
            size,
            action == "add" and dtype.kind == "f",
            len(self.loops),
            tuple(zip([index[2] for index in self.indices], self.depths, strict=True)),
            ("along" if in_values else "repeated") if is_run else "",
        )
        given = {"share": share}
        for at in range(len(self.indices)):
            given |= {f"size{at}": sizes[at], f"step{at}": steps[at]}
        for level, loop in enumerate(self.loops):
            given |= {f"loop{level}_{at}": n for at, n in enumerate(loop)}
        return _routine(host(), form).bound(parts(total, share), **given)


@cache
def _routine(machine: Machine, form: _Form) -> Routine:
    return _Writer(machine, form).r


class _Writer:
    """Writes the routine for a form. Its pointers and strides count bytes."""

    def __init__(self, machine: Machine, form: _Form) -> None:
        size, count = form.itemsize, len(form.indices)
        self.form, self.reads = form, form.action == "read"
        element = FLOATS[size] if form.adds_floats else f"i{8 * size}"
        self.r = r = Routine(machine, element, size)
        self.fault = r.array("i64")
        source, *pointers = [r.array("i8") for _ in range(3 + count)]
        self.axes = [r.given(f"size{at} step{at}") for at in range(count)]
        self.loops = [
            r.given(" ".join(f"loop{level}_{at}" for at in range(3 + count)))
            for level in range(form.rank)
        ]
        [share], [task] = r.given("share"), r.task()
        total = self.loops[0][0] if self.reads else self.axes[0][0]
        self.first = task * share
        self.count = share.at_most(total - self.first)
        if not self.reads:
            self._prepare(source, pointers[0])
        self._enter(0, pointers)

    def _prepare(self, source: Pointer, x: Pointer) -> None:
        """Copy or clear the task's own rows."""
        step = self.axes[0][1]
        start, size = self.first * step, Typed("i64", (self.count * step).name)
        name, given = "llvm.memset.p0.i64", Typed("i8", "0")
        if not self.form.is_zero:
            name, given = "llvm.memcpy.p0.p0.i64", Typed("ptr", (source + start).name)
        target = Typed("ptr", (x + start).name)
        self.r.call("void", name, target, given, size, Typed("i1", "false"))

    def _enter(self, level: int, pointers: list[Pointer], done: int = 0) -> None:
        """All that is inside `level` loops, given that `done` indices need no more."""
        r, (x, *others) = self.r, pointers
        for at in range(done, len(self.axes)):
            dtype, depth = self.form.indices[at]
            if depth == level:
                size, step = self.axes[at]
                index = self._index(others[1 + at], dtype, size)
                x += index * step
                if not (at or self.reads):
                    with r.only_if((index - self.first).is_within(self.count)):
                        return self._enter(level, [x, *others], 1)
        if level == self.form.rank:
            return self._move(x, others[0], r.element)
        size, *strides = self.loops[level]
        is_shared = self.reads and not level
        start, stop = (self.first, self.first + self.count) if is_shared else (0, size)
        if self.form.run and level == self.form.rank - 1:
            return self._run(x, others[0], start, stop)
        for step in r.each(start, stop):
            pairs = zip([x, *others], strides, strict=True)
            self._enter(level + 1, [each + step * n for each, n in pairs])

    def _index(self, pointer: Pointer, dtype: DType, size: Int) -> Int:
        """The index from zero. One that is out of range ends the task."""
        r, is_signed = self.r, dtype.kind == "i"
        value = pointer.load(f"i{8 * dtype.itemsize}")
        index = Int(r, value.name)
        if dtype.itemsize < 8:
            index = Int(r, r.emit(f"{'sext' if is_signed else 'zext'} {value} to i64"))

        def wrapped() -> list[Typed]:
            turned = index + size if is_signed else index
            with r.only_if(turned.is_outside(size)):
                self.fault.store(Typed("i64", "1"))
                r.leave()
            return [Typed("i64", turned.name)]

        flags = Typed("i1", index.is_outside(size)), Typed("i1", "false")
        rarely = r.call("i1", "llvm.expect.i1", *flags)
        return Int(r, r.when(rarely, [Typed("i64", index.name)], wrapped)[0].name)

    def _run(self, x: Pointer, values: Pointer, start: Int | int, stop: Int) -> None:
        r, size = self.r, self.form.itemsize
        left = divmod(stop - start, r.lanes)[1]

        def move(at: Int, kind: str, mask: Typed | None = None) -> None:
            own = values + at * size if self.form.run == "along" else values
            self._move(x + at * size, own, kind, mask)

        for at in r.each(start, stop - left, r.lanes):
            move(at, r.vector)
        if r.machine.has_masks and size in (4, 8):
            with r.only_if(stop - left < stop):
                move(stop - left, r.vector, r.first_lanes(left))
        else:
            for at in r.each(stop - left, stop):
                move(at, r.element)

    def _move(
        self, x: Pointer, values: Pointer, kind: str, mask: Typed | None = None
    ) -> None:
        r, form = self.r, self.form
        if self.reads:
            return values.store(x.load(kind, mask), mask)
        is_splat = kind == r.vector and form.run == "repeated"
        value = r.splat(values.load(r.element)) if is_splat else values.load(kind, mask)
        if form.action == "add":
            value = r.apply(
                "fadd" if form.adds_floats else "add", x.load(kind, mask), value
            )
        x.store(value, mask)
