"""A layout of images in which every tap of a window is a constant offset.

Each channel becomes one line that holds all the images. Rows and images are kept apart
by just enough zeros to stand for the padding on either side. With strides, a channel
has a line for each phase: the elements whose positions leave the same remainders.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Final

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType
from opwright.runtime.kernels.layout import row_major
from opwright.runtime.kernels.native.routine import FLOATS, Launcher, Routine, parts
from opwright.runtime.native.machine import Machine
from opwright.runtime.native.memory import allocator
from opwright.runtime.native.procedure import Int, Pointer
from opwright.runtime.rules.windows import Sweep, Sweeps, steps_of

_LINE: Final = 16  # elements that fill a cache line, or two
_SLACK: Final = 128  # elements by which the last tile may overrun
_SHORT_ROWS: Final = 2**13  # in an image, at most
_TASK: Final = 2**14  # elements


def cells_along(sweep: Sweep) -> int:
    """Enough for the elements and the windows, and for what they read on either side."""
    first = -sweep.before // sweep.stride
    last = (sweep.extent - 1 - sweep.before) // sweep.stride
    elements = parts(sweep.size, sweep.stride)
    return max(elements - min(first, 0), sweep.steps + max(last, 0))


def phases_of(sweeps: Sweeps) -> int:
    """How many lines a channel of the input becomes."""
    return math.prod(
        min(s.taps, s.stride // math.gcd(s.stride, s.dilation)) for s in sweeps
    )


def suits_grid(sweeps: Sweeps) -> bool:
    """Positions must fit in 64 bits, and a table of the rows must not outweigh an image."""
    *others, width = map(cells_along, _merged(sweeps))
    if width < _LINE and math.prod(others) * phases_of(sweeps) > _SHORT_ROWS:
        return False
    return math.prod(cells_along(s) * s.stride + s.extent for s in sweeps) < 2**62


class Grid:
    """Where the windows of `sweeps` fall. An image takes `area` cells of a line."""

    def __init__(self, sweeps: Sweeps) -> None:
        self.sweeps = sweeps = _merged(sweeps)
        self.shape = tuple(map(cells_along, sweeps))
        self.area = math.prod(self.shape)
        taps = _positions([s.taps for s in sweeps])
        places = taps * [s.dilation for s in sweeps] - [s.before for s in sweeps]
        moves, phases = np.divmod(places, [s.stride for s in sweeps])
        # Each tap reads that many cells on, in one of the phases.
        self.offsets = moves @ row_major(self.shape)
        self.phases, phase_of = np.unique(phases, axis=0, return_inverse=True)
        self.phase_of = phase_of.ravel()
        self.margin = parts(int(abs(self.offsets).max()), _LINE) * _LINE

    def pitch(self, images: int) -> int:
        """The distance between lines. An odd one spreads them over the cache."""
        return (parts(2 * self.margin + images * self.area + _SLACK, _LINE) | 1) * _LINE

    def windows_mask(self, images: int) -> Array:
        """Which cells of a line, after its margin, stand for a window."""
        mask = np.zeros(images * self.area + _SLACK, "int8")
        cells = mask[:-_SLACK].reshape(images, *self.shape)
        cells[:, *map(slice, steps_of(self.sweeps))] = -1
        return mask


def _merged(sweeps: Sweeps) -> Sweeps:
    """An axis on which windows do nothing joins the one before, so rows are longer."""
    merged = [sweeps[0]]
    for sweep in sweeps[1:]:
        last, n = merged[-1], sweep.size
        if last.stride == 1 and sweep[:5] == (n, 1, n, 1, 0):
            size, taps, steps, _, before, dilation = last
            merged[-1] = Sweep(size * n, taps, steps * n, 1, before * n, dilation * n)
        else:
            merged.append(sweep)
    return tuple(merged)


def _positions(shape: Sequence[int]) -> Array:
    return np.indices(shape).reshape(len(shape), -1).T


class Lines:
    """Moves a number of images, the windows' input or else their results, on and off a grid."""

    def __init__(
        self,
        machine: Machine,
        grid: Grid,
        dtype: DType,
        planes: tuple[int, int, int],
        is_input: bool,
    ) -> None:
        images, groups, members = planes
        channels = groups * members
        sweeps, pitch = grid.sweeps, grid.pitch(images)
        sizes = [s.size if is_input else s.steps for s in sweeps]
        strides = [s.stride if is_input else 1 for s in sweeps]
        phases = grid.phases if is_input else np.zeros_like(grid.phases[:1])
        self.count = len(phases)  # of lines in a channel
        self.has_gaps = self.count < math.prod(strides)
        self.margin, self.end = grid.margin, grid.margin + images * grid.area
        self.empty: Callable[[], Array] = allocator(
            (channels * self.count, pitch), dtype
        )
        self.rows = _rows(grid, pitch, sizes, strides, phases)
        rows_per_task = parts(_TASK, grid.shape[-1])
        planes_per_task = parts(rows_per_task, len(self.rows))
        row_parts = parts(len(self.rows), rows_per_task)

        @cache
        def mover(is_onto: bool) -> Launcher:
            return _mover(machine, dtype.itemsize, strides[-1], is_onto).bound(
                parts(images * channels, planes_per_task) * row_parts,
                batch=images,
                members=members,
                planes_per_task=planes_per_task,
                rows=len(self.rows),
                rows_per_task=rows_per_task,
                row_parts=row_parts,
                channels=channels,
                plane_size=math.prod(sizes),
                channel_size=self.count * pitch,
                area=grid.area,
                width=grid.shape[-1],
            )

        self.mover = mover

    def spread(self, images: Array) -> Array:
        lines = self.empty()
        lines[:, : self.margin] = 0
        lines[:, self.end :] = 0
        self.mover(True)(np.ascontiguousarray(images), lines, self.rows)
        return lines

    def collect(self, lines: Array, images: Array) -> None:
        if self.has_gaps:  # which no window reaches
            images.fill(0)
        self.mover(False)(images, lines, self.rows)


def _rows(
    grid: Grid, pitch: int, sizes: list[int], strides: list[int], phases: Array
) -> Array:
    """For each row of cells: its start in a plane and in a channel, and its elements."""
    cells = _positions((*grid.shape[:-1], 1))[:, None]
    firsts = cells * strides + phases
    counts = -((firsts[..., -1] - sizes[-1]) // strides[-1]) * (firsts < sizes).all(-1)
    lines = np.arange(len(phases)) * pitch + grid.margin
    columns = firsts @ row_major(sizes), cells @ row_major(grid.shape) + lines
    return np.stack([*columns, counts], -1).reshape(-1, 3).astype("int64", order="C")


@cache
def _mover(machine: Machine, itemsize: int, stride: int, is_onto: bool) -> Routine:
    r = Routine(machine, FLOATS[itemsize], itemsize)
    images, lines, table = r.array(), r.array(), r.array("i64")
    batch, channels, planes_per_task = r.given("batch channels planes_per_task")
    [members] = r.given("members")  # channels in a group
    rows, rows_per_task, row_parts = r.given("rows rows_per_task row_parts")
    plane_size, channel_size = r.given("plane_size channel_size")
    area, width = r.given("area width")
    # A vector of an image's memory holds this many cells.
    held = max(r.lanes // stride, 1)
    picks = [min(at, held - 1) * stride for at in range(r.lanes)]
    owners = [min(at // stride, held - 1) for at in range(r.lanes)]
    used = ", ".join(f"i1 {int(at in picks)}" for at in range(r.lanes))

    def move(elements: Pointer, cells: Pointer, count: Int, room: Int) -> None:
        mask = r.first_lanes(count * stride)
        spaced = r.apply("and", mask, mask._replace(name=f"<{used}>"))
        if is_onto:  # the cells that follow the elements become zero
            values = r.shuffle(elements.load(r.vector, spaced), picks)
            cells.store(values, r.first_lanes(room))
        else:
            elements.store(r.shuffle(cells.load(r.vector), owners), spaced)

    plane_part, row_part = r.task(row_parts)
    for plane in r.share(plane_part, planes_per_task, batch * channels):
        # In the order of the products, so that a thread finds its lines in its own cache.
        group, rest = divmod(plane, batch * members)
        image, member = divmod(rest, members)
        channel = group * members + member
        source = images + (image * channels + channel) * plane_size
        target = lines + (channel * channel_size + image * area)
        for row in r.share(row_part, rows_per_task, rows):
            entry = table + row * 3
            elements, cells, count = source + entry[0], target + entry[1], entry[2]
            for at in r.each(0, width if is_onto else count, held):
                move(elements + at * stride, cells + at, count - at, width - at)
    return r
