"""A recording: calls of loops on blocks of memory, in the order they are made."""

from __future__ import annotations

import ctypes
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple, NoReturn, TypeAlias

import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.runners import MOST_ELEMENTS
from opwright.runtime.replay import loops
from opwright.runtime.replay.loops import Loop, Unrecordable

Ints: TypeAlias = "tuple[int, ...]"

MOST_OPERANDS: Final = 4
MOST_CALLS: Final = 128  # of a loop, for one array; NumPy would buffer, and win
MOST_STEPS: Final = 8192
_MOVED_FROM: Final = 16  # elements in a row; fewer are copied one by one


class Block:
    """The memory of one argument, constant or intermediate array."""

    def __init__(self, array: Array, is_given: bool) -> None:
        if array.size > MOST_ELEMENTS:
            raise Unrecordable("a large array")
        self.array = _usable(array)
        self.start: int = array.ctypes.data
        self.is_given = is_given  # so it is read, and never written


class Region:
    """An array of the run that is being recorded, and the block that it lies in."""

    __slots__ = ("array", "block")

    def __init__(self, array: Array, block: Block) -> None:
        self.array, self.block = array, block

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Unrecordable("values where NumPy takes an option")

    __bool__ = __array__

    @property
    def offset(self) -> int:
        return int(self.array.ctypes.data) - self.block.start

    def view(self, array: Array) -> Region:
        return Region(_usable(array), self.block)

    def strides_in(self, shape: Ints) -> Ints:
        """Its strides when broadcast to `shape`."""
        pairs = zip(self.array.shape, self.array.strides, strict=True)
        own = [0 if size == 1 else stride for size, stride in pairs]
        return (*[0] * (len(shape) - len(own)), *own[max(len(own) - len(shape), 0) :])


class Step(NamedTuple):
    loop: Loop
    sizes: Ints
    strides: Ints
    places: list[tuple[Block, int]]


class Axis(NamedTuple):
    size: int
    strides: Ints  # one for each operand


def _usable(array: Array) -> Array:
    """Loops take aligned numbers in the machine's byte order, and run at least once."""
    dtype = array.dtype
    is_plain = type(array) is np.ndarray and dtype.isbuiltin == 1 and dtype.kind != "O"
    if not (is_plain and array.size and array.flags.aligned):
        raise Unrecordable(f"an array of {array.size} {dtype}")
    return array


def fresh(array: Any) -> Region:
    """For an array, or a scalar, that NumPy has just made."""
    if isinstance(array, np.generic):
        array = np.array(array)
        array.setflags(write=False)
    if not is_dense(array):
        raise Unrecordable("a new array with gaps")
    return Region(array, Block(array, is_given=False))


def constant(value: Any, dtype: DType | None = None) -> Region:
    """A copy that keeps the strides, by which loops choose how to compute."""
    array = _usable(np.asanyarray(value, dtype))
    low, high = np.lib.array_utils.byte_bounds(array)
    if high - low > MOST_ELEMENTS * array.itemsize:
        raise Unrecordable("a large constant")
    memory = bytearray(ctypes.string_at(low, high - low))
    start = array.ctypes.data - low
    copy = np.ndarray(array.shape, array.dtype, memory, start, array.strides)
    return Region(copy, Block(copy, is_given=True))


def is_number(value: Any) -> bool:
    """Whether it is one of Python's, which have no dtype of their own."""
    return type(value) in (int, float, complex)


def region_of(value: Any, dtype: DType | None = None) -> Region:
    """A Python number takes `dtype`."""
    if type(value) is Region:
        return value
    return constant(value, dtype if is_number(value) else None)


def writable(value: Any) -> Region:
    if type(value) is Region and value.array.flags.writeable:
        if not value.block.is_given:
            return value
    raise Unrecordable("a write to an argument, a scalar, or memory that may be kept")


def arrays_of(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([each.array if type(each) is Region else each for each in values])


def is_dense(array: Array) -> bool:
    """Whether some order of its axes makes it contiguous."""
    return bool(array.transpose(np.argsort(array.strides)[::-1]).flags.c_contiguous)


def axes_of(shape: Ints, regions: Sequence[Region]) -> list[Axis]:
    strides = zip(*[region.strides_in(shape) for region in regions], strict=True)
    return [axis for axis in map(Axis, shape, strides) if axis.size > 1]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """As few axes as visit the same elements in the same order."""
    found: list[Axis] = []
    for size, strides in axes:
        if found and found[-1].strides == tuple([size * each for each in strides]):
            size *= found.pop().size
        found.append(Axis(size, strides))
    return found


def in_memory_order(axes: Sequence[Axis], operand: int) -> list[Axis]:
    return merged(sorted(axes, key=lambda axis: -abs(axis.strides[operand])))


def rows(axes: Sequence[Axis], regions: Sequence[Region]) -> Iterator[list[int]]:
    """For each position on `axes`, the offset of each operand in its block."""
    if math.prod([axis.size for axis in axes]) > MOST_CALLS:
        raise Unrecordable("too many short rows")
    starts = [region.offset for region in regions]
    moves = [
        [[index * stride for stride in strides] for index in range(size)]
        for size, strides in axes
    ]
    for chosen in itertools.product(*moves):
        yield list(map(sum, zip(starts, *chosen, strict=True)))


class Recording:
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def call(
        self,
        loop: Loop,
        sizes: Ints,
        strides: Ints,
        regions: Sequence[Region],
        offsets: Sequence[int],
    ) -> None:
        if len(self.steps) >= MOST_STEPS or len(regions) > MOST_OPERANDS:
            raise Unrecordable("too many steps or operands")
        blocks = map(operator.attrgetter("block"), regions)
        places = list(zip(blocks, offsets, strict=True))
        self.steps.append(Step(loop, sizes, strides, places))

    def along(
        self,
        loop: Loop,
        axes: Sequence[Axis],
        regions: Sequence[Region],
        core: tuple[Ints, Ints] = ((), ()),
    ) -> None:
        """Call `loop` on the last axis, for each position on the others."""
        *outer, (size, strides) = axes or [Axis(1, (0,) * len(regions))]
        for offsets in rows(outer, regions):
            self.call(loop, (size, *core[0]), strides + core[1], regions, offsets)

    def each(self, loop: Loop, *regions: Region) -> None:
        """Call `loop` for each element of the last region, in any order."""
        axes = in_memory_order(axes_of(regions[-1].array.shape, regions), -1)
        self.along(loop, sorted(axes, key=lambda axis: axis.size), regions)

    def store(self, source: Region, target: Region) -> Region:
        regions, dtype = (self.apart(source, target), target), target.array.dtype
        axes = in_memory_order(axes_of(target.array.shape, regions), -1)
        is_run = axes and axes[-1].strides == (dtype.itemsize, dtype.itemsize)
        if is_run and source.array.dtype == dtype and axes[-1].size >= _MOVED_FROM:
            length = axes.pop().size * dtype.itemsize
            self.along(loops.moving(), axes, regions, ((length,), ()))
        else:
            self.each(loops.converting(source.array.dtype, dtype), *regions)
        return target

    def cast(self, region: Region, dtype: DType) -> Region:
        if region.array.dtype == dtype:
            return region
        return self.store(region, fresh(region.array.astype(dtype)))

    def apart(self, source: Region, target: Region) -> Region:
        """`source`, copied if a write to `target` could change it before it is read."""
        a, b = source.array, target.array
        if source.block is not target.block or not np.shares_memory(a, b):
            return source
        if (source.offset, a.shape, a.strides) == (target.offset, b.shape, b.strides):
            return source
        return self.store(source, fresh(a.copy()))
