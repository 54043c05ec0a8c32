"""The loop IR: a fused nest in the form that every target translates.

A `Kernel` holds no size, stride or constant that could differ between calls. Those are
in a table of integers, so one kernel serves every batch size.

Its work is a number of rows, dealt out in tasks whose bounds do not depend on how many
threads there are. A row is one index for each of the `outer` loops. In it, each pass
runs the `inner` loops once, several lanes at a time.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Final, NamedTuple

from opwright.runtime.compiler.fusion import Nest
from opwright.runtime.compiler.layout import Access, Buffer
from opwright.runtime.compiler.scalars import (
    COSTLY,
    FUNCTIONS,
    Expr,
    const,
    node,
    pattern_of,
    rewrite,
    walk,
)
from opwright.runtime.native.threads import TASKS

# The entries of a table that follow the launcher's.
ROWS, ROWS_PER_TASK, HEADER = range(TASKS + 1, TASKS + 4)

TILE: Final = 2**14  # elements in a task, roughly
TURNED_TILE: Final = 4096  # the width of a tile in which something is transposed
LONG_LOOP: Final = 2**18
SCRATCH: Final = 2**18  # bytes in which a row may keep values between passes


class Place(NamedTuple):
    """Where a load or a store goes. Each part is a constant or a table entry."""

    array: int | None  # among the kernel's arguments; None for an `index`
    offset: Expr
    strides: tuple[Expr, ...]  # one for each loop


class Store(NamedTuple):
    place: Place
    value: Expr
    # The op that adds each row to the task's own partial results, which are
    # `task_stride` apart.
    combine: str | None = None
    task_stride: Expr | None = None


class Kernel(NamedTuple):
    sizes: tuple[Expr, ...]  # of the outer loops, then of the inner ones
    outer: int
    stores: tuple[Store, ...]
    lanes: int
    # The loop that the lanes run along. If it is an outer one, each of its steps takes
    # `lanes` indices.
    lane: int
    # An outer loop that counts tiles of the lane loop, and the whole length of that.
    tiles: tuple[int, Expr] | None = None
    keeps: int = 0  # how many values a row may keep between passes
    # Places that are contiguous along the last outer loop and not along the lanes. A
    # target may read a band of rows at a time, and transpose it.
    turned: tuple[Place, ...] = ()

    @property
    def inner(self) -> range:
        return range(self.outer, len(self.sizes))


class Launch(NamedTuple):
    """A kernel, and what one use of it passes."""

    kernel: Kernel
    table: list[int]
    buffers: list[Buffer]
    work: int  # elements, weighted by their cost


def rows_per_block(rows: int) -> int:
    """How many rows a task adds up, where a reduction runs across rows."""
    return min(max(-(-rows // 32), 32), 256)


class Lanes(NamedTuple):
    """How many lanes a target wants."""

    narrow_bits: int  # a vector's width, where the loop is short or its body long
    wide_bits: int
    most_cost: int = 150  # of a body that is not long
    # For a body that is little but one function, whose steps each wait for the last.
    # Only a long loop repays the time that so wide a body takes to compile.
    chain_bits: int = 0

    def chosen(self, nodes: Collection[Expr], length: int) -> int:
        is_wide = any(x.dtype == "float64" and x.op == "load" for x in nodes)
        bits = 64 if is_wide else 32
        if self.chain_bits and length >= LONG_LOOP and _is_one_chain(nodes):
            return self.chain_bits // bits
        is_narrow = length * bits <= self.narrow_bits or _cost(nodes) > self.most_cost
        return (self.narrow_bits if is_narrow else self.wide_bits) // bits


def _cost(nodes: Iterable[Expr]) -> int:
    return sum(20 if each.op in FUNCTIONS else 1 for each in nodes)


def _is_one_chain(nodes: Collection[Expr]) -> bool:
    ops = [each.op for each in nodes]
    is_short = sum(op in FUNCTIONS for op in ops) == 1 and len(ops) <= 24
    # These would run out of registers.
    return is_short and {"log", "pow", "reduce"}.isdisjoint(ops)


def lower(nest: Nest, needed: Collection[Buffer], lanes: Lanes) -> Launch:
    """The kernel for `nest`. It stores only to the buffers that are `needed`."""
    return _Lowering(nest).launch(needed, lanes)


def shortened(launch: Launch, nest: Nest, size: int) -> Launch:
    """The launch of `nest`, with a smaller first axis and nothing turned."""
    kernel, table = launch.kernel, list(launch.table)
    entries = [each.value for each in kernel.sizes]
    if kernel.tiles and len(nest.shape) == 1:
        table[kernel.tiles[1].value], table[entries[0]] = size, -(-size // TILE)
    else:
        table[entries[kernel.outer if 0 in nest.inner else 0]] = size
    steps = _steps([table[at] for at in entries], kernel.lane, kernel.lanes)
    table[ROWS] = math.prod(steps[: kernel.outer])
    table[TASKS] = -(-table[ROWS] // table[ROWS_PER_TASK])
    return launch._replace(table=table, work=launch.work // nest.shape[0] * size)


def _steps(sizes: list[int], lane: int, lanes: int) -> list[int]:
    """How many times each loop runs."""
    return [-(-n // lanes) if at == lane else n for at, n in enumerate(sizes)]


def _turned(nest: Nest) -> tuple[list[int], list[Access]]:
    """The axis along which some loads are contiguous instead of the last, and those."""
    if nest.form == "map" and len(nest.shape) > 1 and nest.shape[-1] >= 32:
        loads = [
            x.value for x in nest.loads if not x.args and abs(x.value.strides[-1]) > 2
        ]
        loads = [each for each in loads if each.buffer not in nest.written]
        for axis, size in enumerate(nest.shape[:-1]):
            found = [each for each in loads if each.strides[axis] == 1]
            if found and size >= 32:
                return [axis], found[:3]
    return [], []


class _Lowering:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.table = [0] * HEADER
        self.arrays: dict[Buffer, int] = {}
        self.places: dict[Access, Place] = {}
        self.values: dict[Expr, Expr] = {}
        self.sources = {write.target: write.value for write in nest.writes}
        last = len(nest.shape) - 1
        inner = nest.inner or ((last,) if nest.shape else ())
        outer = [axis for axis in range(last + 1) if axis not in inner]
        band, self.turned = _turned(nest)
        self.tile = TURNED_TILE if self.turned else TILE
        is_long = not outer or nest.shape[last] > self.tile
        self.is_tiled = nest.form == "tile" or (nest.form == "map" and is_long)
        # The axis of the nest for each loop. None is a loop that the nest lacks.
        self.axes: list[int | None] = [axis for axis in outer if axis not in band]
        self.tile_loop = len(self.axes)
        self.axes += [*[None] * self.is_tiled, *band]
        self.outer = len(self.axes)
        self.axes += inner or [None]
        self.lane = self.outer - 1 if nest.form == "column" else len(self.axes) - 1
        self.sizes = [1 if axis is None else nest.shape[axis] for axis in self.axes]

    def entry(self, value: int, dtype: str = "int64") -> Expr:
        self.table.append(value)
        return node("entry", dtype, (), len(self.table) - 1)

    def place(self, access: Access, is_per_tile: bool = False) -> Place:
        if access not in self.places:
            steps = [0 if at is None else access.strides[at] for at in self.axes]
            if self.is_tiled:
                steps[self.tile_loop] = 1 if is_per_tile else steps[-1] * self.tile
            strides = [
                (
                    const(step, "int64")
                    if step == 0 or (loop == self.lane and step in (1, 2, 3, 4, -1))
                    else self.entry(step)
                )
                for loop, step in enumerate(steps)
            ]
            array = None
            if access.buffer:
                array = self.arrays.setdefault(access.buffer, len(self.arrays))
            offset = self.entry(access.offset) if access.offset else const(0, "int64")
            self.places[access] = Place(array, offset, tuple(strides))
        return self.places[access]

    def change(self, expr: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if expr.op == "const" and expr.value not in (0, 1, -1):
            return self.entry(pattern_of(expr), expr.dtype)
        if type(expr.value) is not Access:
            return None
        if expr.value in self.sources:
            return rewrite(self.sources[expr.value], self.change, self.values)
        return node(expr.op, expr.dtype, args, self.place(expr.value))

    def launch(self, needed: Collection[Buffer], preferred: Lanes) -> Launch:
        nest, sizes, outer = self.nest, self.sizes, self.outer
        stores = []
        for target, source, partial in nest.writes:
            if target.buffer in needed:
                value = rewrite(source, self.change, self.values)
                store = Store(self.place(target, partial == "tile"), value)
                if partial not in (None, "tile"):
                    assert target.buffer is not None
                    width = self.entry(target.buffer.strides[0])
                    store = store._replace(combine=partial, task_stride=width)
                stores.append(store)
        nodes = walk([store.value for store in stores])
        lanes = preferred.chosen(nodes, sizes[self.lane])
        tiles = None
        if self.is_tiled:
            tiles = self.tile_loop, self.entry(sizes[-1])
            sizes[self.tile_loop] = -(-sizes[-1] // self.tile)
            sizes[-1] = min(sizes[-1], self.tile)
        steps = _steps(sizes, self.lane, lanes)
        rows, length = math.prod(steps[:outer]), math.prod(steps[outer:]) * lanes
        is_across = any(store.combine for store in stores)
        per_task = rows_per_block(rows) if is_across else max(TILE // length, 1)
        per_task += -per_task % 32 * bool(self.turned)  # whole bands
        self.table[TASKS : ROWS_PER_TASK + 1] = -(-rows // per_task), rows, per_task
        keeps = 0 if nest.form in ("map", "tile") else min(SCRATCH // (8 * length), 4)
        limits = tuple([self.entry(size) for size in sizes])
        turned = tuple([self.places[x] for x in self.turned if x in self.places])
        kernel = Kernel(
            limits, outer, tuple(stores), lanes, self.lane, tiles, keeps, turned
        )
        work = nest.size * (4 * len(self.arrays) + _cost(nodes))
        return Launch(kernel, self.table, list(self.arrays), work)


class Pass(NamedTuple):
    """One run of the inner loops."""

    reductions: list[Expr]
    stores: list[Store]
    saves: list[Expr]  # values that a later pass reads back
    restores: list[Expr]


class Passes:
    """When each expression of a kernel is computed."""

    def __init__(self, kernel: Kernel, keeps: int) -> None:
        self.nodes = walk([store.value for store in kernel.stores])
        self.inner = sum(1 << loop for loop in kernel.inner)
        self.loops: dict[Expr, int] = {}  # a mask of those that its value changes along
        depth: dict[Expr, int] = {}  # how many passes must finish before it is known
        for expr in self.nodes:
            mask = loops_of(expr.value) if type(expr.value) is Place else 0
            for each in expr.args:
                mask |= self.loops[each]
            is_reduction = expr.op == "reduce"
            self.loops[expr] = mask & ~self.inner if is_reduction else mask
            depth[expr] = is_reduction + max([0, *map(depth.__getitem__, expr.args)])
        passes = [Pass([], [], [], []) for _ in range(max(depth.values()) + 1)]
        for expr in self.nodes:
            if expr.op == "reduce":
                passes[depth[expr] - 1].reductions.append(expr)
        self.row_stores = []
        for store in kernel.stores:
            if kernel.tiles and store.value.op != "reduce":
                passes[0].stores.append(store)
            elif loops_of(store.place) & self.inner:
                passes[depth[store.value]].stores.append(store)
            else:
                self.row_stores.append(store)
        self.passes = [each for each in passes if each.reductions or each.stores]
        self._keep_costly_values(keeps)

    def is_per_element(self, expr: Expr) -> bool:
        return bool(self.loops[expr] & self.inner)

    def roots(self, each: Pass) -> list[Expr]:
        return [x.args[0] for x in each.reductions] + [s.value for s in each.stores]

    def body(self, each: Pass) -> list[Expr]:
        """What a pass computes for each element."""
        return walk(
            self.roots(each), lambda x: not self.is_per_element(x) or x in each.restores
        )

    def invariants(self, each: Pass) -> list[Expr]:
        """What a pass reads that is the same all along its loops."""
        read = self.roots(each) + [arg for x in self.body(each) for arg in x.args]
        return [expr for expr in dict.fromkeys(read) if not self.is_per_element(expr)]

    def _keep_costly_values(self, keeps: int) -> None:
        costly: set[Expr] = set()
        for expr in filter(self.is_per_element, self.nodes):
            if expr.op in COSTLY or not costly.isdisjoint(expr.args):
                costly.add(expr)
        computed: dict[Expr, Pass] = {}
        kept: set[Expr] = set()

        def is_known(expr: Expr, reader: Pass) -> bool:
            if expr in computed and expr not in kept and len(kept) < keeps:
                kept.add(expr)
                computed[expr].saves.append(expr)
            if expr in kept and expr not in reader.restores:
                reader.restores.append(expr)
            return expr in kept or expr not in costly

        for each in self.passes:
            body = walk(self.roots(each), lambda x, each=each: is_known(x, each))  # type: ignore[misc]
            computed = {x: each for x in body if x.dtype != "bool"} | computed


def loops_of(place: Place) -> int:
    return sum(1 << at for at, x in enumerate(place.strides) if not x.is_constant(0))
