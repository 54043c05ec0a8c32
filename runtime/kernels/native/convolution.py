"""Convolution and its two transposes with no copies of windows, on a grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.meta import Shape
from opwright.runtime.kernels.native import products
from opwright.runtime.kernels.native.grids import (
    Grid,
    Lines,
    cells_along,
    phases_of,
    suits_grid,
)
from opwright.runtime.kernels.native.routine import parts
from opwright.runtime.native.machine import Machine, host
from opwright.runtime.native.memory import allocator
from opwright.runtime.rules.windows import Sweeps, steps_of

_MOST_CELLS: Final = 3  # for each window; with more, too much of the work is wasted
_BATCH: Final = 2**20  # cells of all the lines of the images that are done together
_WEIGHTS: Final = 2**16  # that a task goes through again and again
_TASK: Final = 2**18  # products, at least
_TASKS: Final = 32  # are enough to keep threads busy
_RUN: Final = 1024  # cells of a few lines that stay in the nearest cache


def grid_convolver(
    x: Shape, filter: Shape, sweeps: Sweeps, groups: int, dtype: DType
) -> GridConvolver | None:
    """None where BLAS would do better."""
    machine, area = host(), math.prod(map(cells_along, sweeps))
    if machine.vector_bits < 256 or not suits_grid(sweeps):
        return None
    image = area * (x[1] * phases_of(sweeps) + filter[0])
    size = parts(x[0], parts(x[0] * image, _BATCH))
    # A tile takes three vectors of cells, however few a batch has.
    cells = max(size * area, 3 * machine.vector_bits // (8 * dtype.itemsize))
    if cells > _MOST_CELLS * size * math.prod(steps_of(sweeps)):
        return None
    y = (x[0], filter[0], *steps_of(sweeps))
    return GridConvolver(machine, Grid(sweeps), (x, filter, y), groups, dtype, size)


class GridConvolver:
    """Like `Convolver`. It goes through the images a batch of `size` at a time."""

    def __init__(
        self,
        machine: Machine,
        grid: Grid,
        shapes: tuple[Shape, Shape, Shape],
        groups: int,
        dtype: DType,
        size: int,
    ) -> None:
        x, filter, _ = shapes
        self.new_x, self.new_filter, self.new_y = [allocator(s, dtype) for s in shapes]
        self.slices = [slice(at, min(at + size, x[0])) for at in range(0, x[0], size)]
        self.batches = {
            count: _Batch(machine, grid, dtype, count, filter, groups)
            for count in {size, x[0] % size or size}
        }

    def _each(self) -> Iterator[tuple[slice, _Batch]]:
        return ((own, self.batches[own.stop - own.start]) for own in self.slices)

    def forward(self, x: Array, filter: Array) -> Array:
        y, filter = self.new_y(), np.ascontiguousarray(filter)
        for own, batch in self._each():
            batch.y.collect(batch.forward(filter, batch.x.spread(x[own])), y[own])
        return y

    def to_input(self, y: Array, filter: Array) -> Array:
        x, filter = self.new_x(), np.ascontiguousarray(filter)
        for own, batch in self._each():
            batch.x.collect(batch.to_input(filter, batch.y.spread(y[own])), x[own])
        return x

    def to_filter(self, x: Array, y: Array) -> Array:
        filter = self.new_filter()
        filter.fill(0)
        for own, batch in self._each():
            batch.to_filter(batch.x.spread(x[own]), batch.y.spread(y[own]), filter)
        return filter


class _Batch:
    """The products for a number of images, from lines to lines."""

    def __init__(
        self,
        machine: Machine,
        grid: Grid,
        dtype: DType,
        images: int,
        filter: Shape,
        groups: int,
    ) -> None:
        self.machine, self.grid, self.itemsize = machine, grid, dtype.itemsize
        self.images, self.groups = images, groups
        self.outputs, self.inputs = filter[0] // groups, filter[1]
        self.taps, self.pitch = len(grid.offsets), grid.pitch(images)
        self.cells = images * grid.area
        self.x = Lines(machine, grid, dtype, (images, groups, self.inputs), True)
        self.y = Lines(machine, grid, dtype, (images, groups, self.outputs), False)
        self.reads = grid.phase_of * self.pitch + grid.offsets  # of each tap, in x

    @cached_property
    def forward(self) -> Callable[[Array, Array], Array]:
        taps = np.stack([np.arange(self.taps), self.reads], 1)
        sides = (self.inputs, self.taps), (self.outputs, self.inputs * self.taps)
        return self._weighing(self.x, self.y, taps, np.array([0, self.taps]), *sides)

    @cached_property
    def to_input(self) -> Callable[[Array, Array], Array]:
        order = np.argsort(self.grid.phase_of, kind="stable")
        taps = np.stack([order, -self.grid.offsets[order]], 1)
        bounds = np.searchsorted(self.grid.phase_of[order], range(self.x.count + 1))
        sides = (self.outputs, self.inputs * self.taps), (self.inputs, self.taps)
        return self._weighing(self.y, self.x, taps, bounds, *sides)

    def _weighing(
        self,
        source: Lines,
        target: Lines,
        taps: Array,
        bounds: Array,
        *sides: tuple[int, int],
    ) -> Callable[[Array, Array], Array]:
        """Each side has its channels in a group, and their stride in the filter."""
        (inputs, input_step), (outputs, output_step) = sides
        height, vectors = tile = products.weighing_tile(self.machine, outputs)
        routine = products.weighing(self.machine, self.itemsize, tile)
        depth, width = inputs * parts(self.taps, target.count), vectors * routine.lanes
        inputs_per_chain = parts(products.CHAIN * inputs, depth)
        outputs_per_task = height * max(_WEIGHTS // (depth * height), 4)
        work = min(outputs, outputs_per_task) * depth * width
        cells_per_task = width * parts(_TASK, work)
        output_parts = parts(outputs, outputs_per_task)
        cell_parts = parts(self.cells, cells_per_task)
        launch = routine.bound(
            self.groups * output_parts * cell_parts * target.count,
            inputs=inputs,
            inputs_per_chain=inputs_per_chain,
            input_parts=parts(inputs, inputs_per_chain),
            outputs=outputs,
            phases=target.count,
            cells=self.cells,
            outputs_per_task=outputs_per_task,
            output_parts=output_parts,
            cells_per_task=cells_per_task,
            cell_parts=cell_parts,
            group_step=inputs * outputs * self.taps,
            input_step=input_step,
            output_step=output_step,
            source_step=source.count * self.pitch,
            pitch=self.pitch,
            margin=self.grid.margin,
        )

        def run(filter: Array, lines: Array) -> Array:
            out = target.empty()
            launch(filter, lines, out, taps, bounds)
            return out

        return run

    @cached_property
    def to_filter(self) -> Callable[[Array, Array, Array], None]:
        outputs, columns = self.outputs, self.inputs * self.taps
        channel_size = self.x.count * self.pitch
        offsets = np.arange(self.inputs)[:, None] * channel_size + self.reads
        tile = products.matching_tile(self.machine, self.itemsize, outputs, columns)
        outputs_per_task, columns_per_task = tile[0] * 16, tile[1] * 8
        output_parts = parts(outputs, outputs_per_task)
        column_parts = parts(columns, columns_per_task)
        tasks = self.groups * output_parts * column_parts
        cells_per_task = _RUN * parts(self.cells, _RUN * parts(_TASKS, tasks))
        splits = parts(self.cells, cells_per_task)
        launch = products.matching(self.machine, self.itemsize, tile).bound(
            splits * tasks,
            outputs=outputs,
            outputs_per_task=outputs_per_task,
            output_parts=output_parts,
            columns=columns,
            columns_per_task=columns_per_task,
            column_parts=column_parts,
            cells=self.cells,
            cells_per_task=cells_per_task,
            run=_RUN,
            groups=self.groups,
            group_step=self.inputs * channel_size,
            pitch=self.pitch,
            margin=self.grid.margin,
        )

        def run(x: Array, y: Array, filter: Array) -> None:
            mask = self.grid.windows_mask(self.images)
            if splits == 1:
                launch(x, y, filter, offsets, mask)
            else:
                totals = np.zeros((splits, *filter.shape), filter.dtype)
                launch(x, y, totals, offsets, mask)
                filter += totals.sum(0)

        return run
