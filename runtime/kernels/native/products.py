"""The two sums of products that convolutions on a grid come to, a tile of registers at a time."""

from __future__ import annotations

from functools import cache
from typing import Final

from opwright.runtime.kernels.native.routine import FLOATS, Routine, parts
from opwright.runtime.native.assembler import Typed
from opwright.runtime.native.machine import Machine
from opwright.runtime.native.procedure import Int

CHAIN: Final = 512  # products that are summed apart, as a long sum loses their digits


def weighing_tile(machine: Machine, outputs: int) -> tuple[int, int]:
    """How many lines, and how many vectors of each, `weighing` makes at once."""
    sums = 24 if machine.has_masks else 12
    lines = 1 << min(outputs, sums // 3).bit_length() - 1
    return lines, min(sums // lines, 8)


@cache
def weighing(machine: Machine, itemsize: int, tile: tuple[int, int]) -> Routine:
    """Each target line is a weighted sum of source lines, shifted by each of its taps.

    `taps` holds a weight's and a source's offset. A phase has those between two `bounds`.
    """
    r, (height, vectors) = Routine(machine, FLOATS[itemsize], itemsize), tile
    weights, sources, targets = r.array(), r.array(), r.array()
    taps, bounds = r.array("i64"), r.array("i64")
    inputs, outputs, phases, cells = r.given("inputs outputs phases cells")
    outputs_per_task, output_parts = r.given("outputs_per_task output_parts")
    cells_per_task, cell_parts = r.given("cells_per_task cell_parts")
    group_step, input_step, output_step = r.given("group_step input_step output_step")
    source_step, pitch, margin = r.given("source_step pitch margin")
    inputs_per_chain, input_parts = r.given("inputs_per_chain input_parts")
    group, output_part, cell_part, phase = r.task(output_parts, cell_parts, phases)
    weights += group * group_step
    sources += group * inputs * source_step + margin
    targets += (group * outputs * phases + phase) * pitch + margin
    first_tap, last_tap = bounds[phase], bounds[phase + 1]
    zeros = [r.zeros] * (height * vectors)

    def sum_chain(cell: Int, output: Int, part: Int, tap: Int) -> list[Typed]:
        rows = [weights + (output + at) * output_step for at in range(height)]
        own_taps = tap * 2, (tap + CHAIN).at_most(last_tap) * 2, 2

        def add_input(input: Int, sums: list[Typed]) -> list[Typed]:
            line, column = sources + (input * source_step + cell), input * input_step

            def add_tap(tap: Int, sums: list[Typed]) -> list[Typed]:
                place, start = column + taps[tap], line + taps[tap + 1]
                xs = [(start + at * r.lanes).load(r.vector) for at in range(vectors)]
                ws = (r.splat((row + place).load(r.element)) for row in rows)
                old = iter(sums)
                return [r.multiply_add(w, x, next(old)) for w in ws for x in xs]

            return r.folded(own_taps, sums, add_tap)

        first = part * inputs_per_chain
        own_inputs = first, (first + inputs_per_chain).at_most(inputs), 1
        return r.folded(own_inputs, zeros, add_input)

    def sum_tile(cell: Int, output: Int) -> list[Typed]:
        def add_part(part: Int, totals: list[Typed]) -> list[Typed]:
            def add_chain(tap: Int, totals: list[Typed]) -> list[Typed]:
                pairs = zip(totals, sum_chain(cell, output, part, tap), strict=True)
                return [r.apply("fadd", *pair) for pair in pairs]

            return r.folded((first_tap, last_tap, CHAIN), totals, add_chain)

        return r.folded((0, input_parts, 1), zeros, add_part)

    for cell in r.share(cell_part, cells_per_task, cells, vectors * r.lanes):
        for output in r.share(output_part, outputs_per_task, outputs, height):
            # The last tile moves back, and stores again what the one before has.
            first = output.at_most(outputs - height)
            sums = iter(sum_tile(cell, first))
            for row in range(height):
                line = targets + ((first + row) * phases * pitch + cell)
                for at in range(vectors):
                    (line + at * r.lanes).store(next(sums))
    return r


def matching_tile(
    machine: Machine, itemsize: int, outputs: int, columns: int
) -> tuple[int, int]:
    """How many lines and how many columns `matching` takes at once."""
    registers, most = (30, 4) if machine.has_masks else (14, 2)
    height = 1 << min(outputs, most).bit_length() - 1
    width = min(registers // height - 1, machine.vector_bits // (8 * itemsize), 9)
    return height, parts(columns, parts(columns, width))


@cache
def matching(machine: Machine, itemsize: int, tile: tuple[int, int]) -> Routine:
    """Adds to `totals` the dot product of each line of y with x at each of `offsets`.

    Long lines are cut into `splits`, and each has totals of its own.
    """
    r, (height, width) = Routine(machine, FLOATS[itemsize], itemsize), tile
    xs, ys, totals = r.array(), r.array(), r.array()
    offsets, masks = r.array("i64"), r.array("i8")
    outputs, outputs_per_task, output_parts = r.given(
        "outputs outputs_per_task output_parts"
    )
    columns, columns_per_task, column_parts = r.given(
        "columns columns_per_task column_parts"
    )
    cells, cells_per_task, run = r.given("cells cells_per_task run")
    groups, group_step, pitch, margin = r.given("groups group_step pitch margin")
    split, group, column_part, output_part = r.task(groups, column_parts, output_parts)
    xs += group * group_step + margin
    ys += group * outputs * pitch + margin
    totals += (split * groups + group) * outputs * columns

    def sum_tile(output: Int, column: Int, start: Int) -> list[Typed]:
        rows = [ys + (output + at).at_most(outputs - 1) * pitch for at in range(height)]
        lines = [
            xs + offsets[(column + at).at_most(columns - 1)] for at in range(width)
        ]

        def add_cells(cell: Int, sums: list[Typed]) -> list[Typed]:
            # Between the windows y is zero, but x may be infinite.
            flags = (masks + cell).load(f"<{r.lanes} x i8>")
            mask = f"<{r.lanes} x i1> {r.emit(f'icmp slt {flags}, zeroinitializer')}"
            own, old = [(row + cell).load(r.vector) for row in rows], iter(sums)
            loaded = ((line + cell).load(r.vector) for line in lines)
            kept = (r.emit(f"select {mask}, {x}, {r.zeros}") for x in loaded)
            return [
                r.multiply_add(Typed(r.vector, x), y, next(old))
                for x in kept
                for y in own
            ]

        bounds = start, (start + run).at_most(cells), r.lanes
        return r.folded(bounds, [r.zeros] * (height * width), add_cells)

    for start in r.share(split, cells_per_task, cells, run):
        for output in r.share(output_part, outputs_per_task, outputs, height):
            for column in r.share(column_part, columns_per_task, columns, width):
                sums = sum_tile(output, column, start)
                mask = r.first_lanes((columns - column).at_most(width))
                for at in range(height):
                    with r.only_if(output + at < outputs):
                        place = totals + ((output + at) * columns + column)
                        old, new = place.load(r.vector, mask), _totals(
                            r, sums[at::height]
                        )
                        place.store(r.apply("fadd", old, new), mask)
    return r


def _totals(r: Routine, vectors: list[Typed]) -> Typed:
    """The sum of each vector, in a lane of its own."""
    even, odd = range(0, 2 * r.lanes, 2), range(1, 2 * r.lanes, 2)
    for _ in range(r.lanes.bit_length() - 1):
        vectors = [
            r.apply("fadd", r.shuffle(a, even, b), r.shuffle(a, odd, b))
            for a, b in zip(vectors[::2], [*vectors[1::2], r.zeros], strict=False)
        ]
    return vectors[0]
