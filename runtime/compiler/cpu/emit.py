"""A kernel of the loop IR as a function of LLVM IR that does one task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, NamedTuple

from opwright.runtime.compiler.cpu.bands import Band, strip_width
from opwright.runtime.compiler.cpu.transfers import (
    Span,
    first_lanes,
    lane_offsets,
    prefetch,
    stored_type,
)
from opwright.runtime.compiler.cpu.vectors import Vectors, scalar_type
from opwright.runtime.compiler.loops import (
    ROWS,
    ROWS_PER_TASK,
    Kernel,
    Pass,
    Passes,
    Place,
    Store,
)
from opwright.runtime.compiler.reductions import Accumulator, identity
from opwright.runtime.compiler.scalars import Expr, apply, bits_of, cast, node
from opwright.runtime.native.assembler import Assembler, Typed
from opwright.runtime.native.functions import DATA
from opwright.runtime.native.machine import Machine
from opwright.runtime.native.pool import task_header

NAME: Final = "fused"


def emit(kernel: Kernel, machine: Machine) -> str:
    return _Emitter(kernel, machine).function()


class _Position(NamedTuple):
    """Where the loops stand."""

    starts: dict[Place, str]  # each place's offset at the start of the row
    indices: dict[int, str]  # of the inner loops that have begun
    mask: Typed | None


class _Emitter:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.kernel, self.machine = kernel, machine
        self.out = out = Assembler()
        self.plan = Passes(kernel, kernel.keeps)
        self.is_column = kernel.lane < kernel.outer
        self.entries: dict[int, str] = {}
        places = [x.value for x in self.plan.nodes if type(x.value) is Place]
        self.places = list(dict.fromkeys(places + [s.place for s in kernel.stores]))
        self.arrays = {}
        for at in sorted({p.array for p in self.places if p.array is not None}):
            array = out.emit(f"load ptr, ptr {self._at('ptr', '%arrays', str(at))}")
            self.arrays[at] = out.emit(
                f"load ptr, ptr {self._at('i8', array, str(DATA))}"
            )
        # The table is read up front, where each entry is in reach of all that follows.
        for place in self.places:
            for each in (place.offset, *place.strides):
                self.scalar(each)
        for store in kernel.stores:
            self.scalar(store.task_stride or store.place.offset)
        if kernel.tiles:
            self.scalar(kernel.tiles[1])
        self.sizes = [self.scalar(size) for size in kernel.sizes]
        self.scratch = {x: self._scratch(x) for p in self.plan.passes for x in p.saves}
        dtypes = {x.value: x.dtype for x in self.plan.nodes if x.op == "load"}
        self.bands = {p: Band(out, dtypes[p], kernel.lanes) for p in kernel.turned}
        if self.bands:
            self.strip = strip_width(out, self._entry(ROWS), self.sizes[kernel.lane])
        self.first = out.integer("mul", "%task", self._entry(ROWS_PER_TASK))

    def _at(self, element: str, pointer: str, offset: str) -> str:
        if offset == "0":
            return pointer
        return self.out.emit(f"getelementptr {element}, ptr {pointer}, i64 {offset}")

    def _entry(self, at: int) -> str:
        if at not in self.entries:
            pointer = self._at("i64", "%table", str(at))
            self.entries[at] = self.out.emit(f"load i64, ptr {pointer}")
        return self.entries[at]

    def scalar(self, expr: Expr) -> str:
        """An offset, a stride or a size."""
        return str(expr.value) if expr.op == "const" else self._entry(expr.value)

    def _steps(self, loop: int) -> str:
        """How many times a loop runs."""
        size, lanes = self.sizes[loop], self.kernel.lanes
        if loop != self.kernel.lane:
            return size
        padded = self.out.integer("add", size, str(lanes - 1))
        return self.out.integer("udiv", padded, str(lanes))

    def _scratch(self, expr: Expr) -> str:
        count = "1"
        for loop in self.kernel.inner:
            count = self.out.integer("mul", count, self._steps(loop))
        kind = f"<{self.kernel.lanes} x {scalar_type(expr.dtype)}>"
        return self.out.emit(f"alloca {kind}, i64 {count}")

    def function(self) -> str:
        kernel, out = self.kernel, self.out
        starts = {place: self.scalar(place.offset) for place in self.places}
        read = partial(self.read, _Position(starts, {}, None))
        values = Vectors(out, self.machine, kernel.lanes, read)
        fixed: set[Expr] = set()
        for expr in self.plan.nodes:
            if not self.plan.loops[expr] and fixed.issuperset(expr.args):
                if expr.op != "reduce":
                    fixed.add(expr)
                    values(expr)
        steps = [self._steps(loop) for loop in range(kernel.outer)]
        stop = out.integer("add", self.first, self._entry(ROWS_PER_TASK))
        stop = out.integer("min", stop, self._entry(ROWS))

        def rows(left: str, _: list[Typed]) -> list[Typed]:
            row = partial(self._row, values, steps, left)
            return out.loop(self.first, stop, 1, [], lambda at, _: row(at))

        if self.bands:
            out.loop("0", self.sizes[kernel.lane], self.strip, [], rows)
        else:
            rows("0", [])
        out.do("ret void")
        return out.function(task_header(NAME))

    def _row(
        self, values: Vectors, steps: list[str], left: str, row: str
    ) -> list[Typed]:
        """With bands, only the strip of it that starts at the column `left`."""
        kernel, out, integer = self.kernel, self.out, self.out.integer
        indices, rest = {}, row
        for loop in reversed(range(kernel.outer)):
            indices[loop] = integer("urem", rest, steps[loop]) if loop else rest
            rest = integer("udiv", rest, steps[loop]) if loop else "0"
        length = self.sizes[kernel.lane]
        if self.is_column:
            indices[kernel.lane] = integer(
                "mul", indices[kernel.lane], str(kernel.lanes)
            )
            length = integer("sub", length, indices[kernel.lane])
        elif kernel.tiles:
            done = integer("mul", indices[kernel.tiles[0]], length)
            rest = integer("sub", self.scalar(kernel.tiles[1]), done)
            length = integer("min", length, rest)
        if self.bands:
            indices[kernel.lane] = left
            length = integer("min", integer("sub", length, left), self.strip)
        starts = {
            place: self._offset(place, self.scalar(place.offset), indices)
            for place in self.places
        }
        self.is_first_row = out.emit(f"icmp eq i64 {row}, {self.first}")

        def run(mask: Typed | None) -> list[Typed]:
            for place, band in self.bands.items():
                assert place.array is not None
                source = self._at(band.element, self.arrays[place.array], starts[place])
                stride, loop = self.scalar(place.strides[-1]), kernel.outer - 1
                where = indices[loop], steps[loop], self.is_first_row
                band.advance(source, stride, length, *where)
            position = _Position(starts, {}, mask)
            inside = values.nested(partial(self.read, position))
            for each in self.plan.passes:
                self._pass(inside, position, each, length)
            for store in kernel.stores:
                if store in self.plan.row_stores:
                    self._write(inside, position, store)
            return []

        if self.bands:  # the last tile may end before this strip
            has_columns = out.emit(f"icmp sgt i64 {length}, 0")
            return out.when(has_columns, [], partial(run, None))
        if not self.is_column:
            return run(None)
        for relation in "sge", "slt":
            is_so = out.emit(f"icmp {relation} i64 {length}, {kernel.lanes}")
            mask = first_lanes(values, length) if relation == "slt" else None
            out.when(is_so, [], partial(run, mask))
        return []

    def _offset(self, place: Place, offset: str, indices: dict[int, str]) -> str:
        for loop, index in indices.items():
            step = self.out.integer("mul", index, self.scalar(place.strides[loop]))
            offset = self.out.integer("add", offset, step)
        return offset

    def _pass(self, values: Vectors, row: _Position, each: Pass, length: str) -> None:
        for expr in self.plan.invariants(each):
            values(expr)
        accumulators = [Accumulator(expr) for expr in each.reductions]
        held = [x for accumulator in accumulators for x in accumulator.held]
        updated = [x for accumulator in accumulators for x in accumulator.updated]

        def element(at: _Position, carried: list[Typed]) -> list[Typed]:
            count, *state = carried
            inside = values.nested(partial(self.read, at))
            inside.known |= {x: old.name for x, old in zip(held, state, strict=True)}
            for expr in each.restores:
                kind = inside.vector(scalar_type(expr.dtype))
                pointer = self._at(kind, self.scratch[expr], count.name)
                inside.known[expr] = self.out.emit(f"load {kind}, ptr {pointer}")
            for root in self.plan.roots(each):  # every load comes before any store
                inside(root)
            for expr in each.saves:
                pointer = self._at(inside(expr).type, self.scratch[expr], count.name)
                self.out.do(f"store {inside(expr)}, ptr {pointer}")
            for store in each.stores:
                self._write(inside, at, store)
            if at.mask is None:
                self._fetch_ahead(each, at)
            if at.mask is None and not self.is_column:
                for reduction, accumulator in zip(
                    each.reductions, accumulators, strict=True
                ):
                    self._add_in_pairs(inside, reduction, accumulator)
            new = [inside(expr) for expr in updated]
            if at.mask and not self.is_column:
                new = [
                    Typed(a.type, self.out.emit(f"select {at.mask}, {a}, {b}"))
                    for a, b in zip(new, state, strict=True)
                ]
            return [Typed("i64", self.out.integer("add", count.name, "1")), *new]

        initial = [values(each.initial) for each in accumulators for _ in each.held]
        loops = _Loops(self, values, length, element)
        _, *state = loops.run(self.kernel.inner, row, [Typed("i64", "0"), *initial])
        values.known |= {x: final.name for x, final in zip(held, state, strict=True)}
        for expr, accumulator in zip(each.reductions, accumulators, strict=True):
            total = values(accumulator.total)
            if not self.is_column:
                total = values.combined(accumulator.kind, total, expr.dtype)
            values.known[expr] = total.name

    def _add_in_pairs(
        self, values: Vectors, reduction: Expr, sum_: Accumulator
    ) -> None:
        """Halve the conversions to `float64`, which are most of the work of a sum."""
        [term], lanes = reduction.args, values.lanes
        if (reduction.value, term.dtype) != ("add", "float32"):
            return
        halves = range(lanes // 2), range(lanes // 2, lanes)
        low, high = (values.shuffle(values(term), half) for half in halves)
        sums = Typed(low.type, self.out.emit(f"fadd {low}, {high.name}"))
        nothing = Typed(low.type, "splat (float -0.0)")  # adding it costs nothing
        pairs = node("held", term.dtype, (), reduction)
        values.known[pairs] = values.shuffle(sums, range(lanes), nothing).name
        total = values(sum_.held[0] + cast(pairs, "float64"))
        values.known[sum_.updated[0]] = total.name

    def _fetch_ahead(self, each: Pass, at: _Position) -> None:
        """Keep memory busy during the passes that work on a row that is in the cache."""
        kernel, passes = self.kernel, self.plan.passes
        if self.is_column or not (kernel.keeps and kernel.outer) or len(passes) < 2:
            return
        if each is not passes[1]:
            return
        loads = [(x.value, x.dtype, 0) for x in self.plan.nodes if x.op == "load"]
        stores = [(s.place, s.value.dtype, 1) for p in passes[1:] for s in p.stores]
        for place, dtype, is_written in dict.fromkeys(loads + stores):
            to_next = self.scalar(place.strides[kernel.outer - 1])
            if place.strides[-1].is_constant(1) and to_next != "0":
                start = self.out.integer("add", at.starts[place], to_next)
                offset = self._offset(place, start, at.indices)
                first = self._at(stored_type(dtype), self.arrays[place.array], offset)
                for line in range(0, kernel.lanes * bits_of(dtype) // 8, 64):
                    prefetch(self.out, self._at("i8", first, str(line)), is_written)

    def read(self, at: _Position, values: Vectors, expr: Expr) -> str:
        if expr.op == "entry":
            return self._constant(values, expr)
        if expr.op == "load" and not expr.args and expr.value in self.bands:
            first = self.bands[expr.value].at(at.indices[self.kernel.lane])
            return Span(values, expr.dtype, first, "1", at.mask).read()
        offset = self._offset(expr.value, at.starts[expr.value], at.indices)
        extra = values(expr.args[0]) if expr.args else None
        if extra and not self.plan.loops[expr.args[0]] >> self.kernel.lane & 1:
            offset = self.out.integer("add", offset, values.first_lane(extra))
            extra = None
        if expr.op == "load":
            return self._span(values, at, expr.value, expr.dtype, offset, extra).read()
        stride = self.scalar(expr.value.strides[self.kernel.lane])
        return lane_offsets(values, stride, values.splat(Typed("i64", offset))).name

    def _constant(self, values: Vectors, expr: Expr) -> str:
        element, bits = scalar_type(expr.dtype), bits_of(expr.dtype)
        value = self._entry(expr.value)
        if bits < 64:
            value = self.out.emit(f"trunc i64 {value} to i{bits}")
        value = self.out.emit(f"bitcast i{bits} {value} to {element}")
        return values.splat(Typed(element, value)).name

    def _span(
        self,
        values: Vectors,
        at: _Position,
        place: Place,
        dtype: str,
        offset: str,
        extra: Typed | None = None,
    ) -> Span:
        assert place.array is not None
        first = self._at(stored_type(dtype), self.arrays[place.array], offset)
        stride = self.scalar(place.strides[self.kernel.lane])
        return Span(values, dtype, first, stride, at.mask, extra)

    def _write(self, values: Vectors, at: _Position, store: Store) -> None:
        value, out = store.value, self.out
        offset = self._offset(store.place, at.starts[store.place], at.indices)
        if store.task_stride:
            own = out.integer("mul", "%task", self.scalar(store.task_stride))
            offset = out.integer("add", offset, own)
        span = self._span(values, at, store.place, value.dtype, offset)
        if store.combine:
            nothing = values(identity(store.combine, value.dtype))
            earlier = node("held", value.dtype, (), store.place)
            values.known[earlier] = out.emit(
                f"select i1 {self.is_first_row}, {nothing}, {nothing.type} {span.read()}"
            )
            value = apply(store.combine, earlier, value)
        span.write(values(value))


class _Loops(NamedTuple):
    """The inner loops of one pass."""

    emitter: _Emitter
    values: Vectors
    length: str  # of the lane loop
    element: Callable[[_Position, list[Typed]], list[Typed]]

    def run(
        self, loops: Sequence[int], at: _Position, carried: list[Typed]
    ) -> list[Typed]:
        if not loops:
            return self.element(at, carried)
        out, lanes, loop = self.emitter.out, self.values.lanes, loops[0]

        def step(index: str, held: list[Typed]) -> list[Typed]:
            moved = at._replace(indices=at.indices | {loop: index})
            return self.run(loops[1:], moved, held)

        def masked_step(index: str, held: list[Typed]) -> list[Typed]:
            mask = first_lanes(self.values, out.integer("sub", self.length, index))
            return self.element(
                _Position(at.starts, at.indices | {loop: index}, mask), held
            )

        if loop != self.emitter.kernel.lane:
            return out.loop("0", self.emitter.sizes[loop], 1, carried, step)
        # Only the tail is masked: processors do not fetch ahead of masked loads.
        whole = out.integer("and", self.length, str(-lanes))
        has_whole = out.emit(f"icmp ne i64 {whole}, 0")
        body = partial(out.loop, "0", whole, lanes, carried, step)
        carried = out.when(has_whole, carried, body)
        has_tail = out.emit(f"icmp ne i64 {whole}, {self.length}")
        return out.when(has_tail, carried, partial(masked_step, whole, carried))
