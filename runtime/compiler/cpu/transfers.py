"""Loads and stores of vectors, for each way that their elements can be spaced."""

from __future__ import annotations

from typing import NamedTuple

from opwright.runtime.compiler.cpu.vectors import Vectors, scalar_type
from opwright.runtime.native.assembler import Assembler, Typed, lane_numbers

_NEAR = ("2", "3", "4")  # strides at which masked vectors beat single elements


def stored_type(dtype: str) -> str:
    return "i8" if dtype == "bool" else scalar_type(dtype)


class Span(NamedTuple):
    """The elements that the lanes of one vector go to."""

    vectors: Vectors
    dtype: str
    first: str  # a pointer
    stride: str  # in elements: a literal or a variable
    mask: Typed | None  # of the lanes that are in use, unless all are
    extra: Typed | None = None  # a further offset for each lane

    def read(self) -> str:
        vectors, element = self.vectors, stored_type(self.dtype)
        kind, lanes = vectors.vector(element), vectors.lanes
        spacing = "" if self.extra else self.stride
        if spacing == "0":
            scalar = vectors.out.emit(f"load {element}, ptr {self.first}, align 1")
            value = vectors.splat(Typed(element, scalar))
        elif spacing == "1":
            value = self._load(self.first, self.mask, lanes)
        elif spacing == "-1":
            backward = range(lanes - 1, -1, -1)
            mask = self.mask and vectors.shuffle(self.mask, backward)
            value = self._load(self._moved(1 - lanes), mask, lanes)
            value = vectors.shuffle(value, backward)
        elif spacing in _NEAR and vectors.machine.has_masks:
            step = int(spacing)
            value = self._load(self.first, self._spaced(step), step * lanes)
            value = vectors.shuffle(value, range(0, step * lanes, step))
        else:
            name = f"llvm.masked.gather.{vectors.suffix(element)}.v{lanes}p0"
            where = self._pointers(), Typed("i32", "1"), self._mask()
            zeros = Typed(kind, "zeroinitializer")
            value = Typed(kind, vectors.out.call(kind, name, *where, zeros))
        if self.dtype == "bool":
            return vectors.out.emit(f"icmp ne {value}, zeroinitializer")
        return value.name

    def write(self, value: Typed) -> None:
        vectors, element = self.vectors, stored_type(self.dtype)
        out, lanes = vectors.out, vectors.lanes
        if self.dtype == "bool":
            kind = vectors.vector(element)
            value = Typed(kind, out.emit(f"zext {value} to {kind}"))
        if self.stride == "0":
            scalar = vectors.first_lane(value)
            out.do(f"store {element} {scalar}, ptr {self.first}, align 1")
        elif self.stride == "1":
            out.store(value, self.first, self.mask)
        elif self.stride in _NEAR and vectors.machine.has_masks:
            step = int(self.stride)
            spread = vectors.shuffle(value, [at // step for at in range(step * lanes)])
            out.store(spread, self.first, self._spaced(step))
        else:
            name = f"llvm.masked.scatter.{vectors.suffix(element)}.v{lanes}p0"
            where = self._pointers(), Typed("i32", "1"), self._mask()
            out.call("void", name, value, *where)

    def _load(self, pointer: str, mask: Typed | None, lanes: int) -> Typed:
        kind = self.vectors.vector(stored_type(self.dtype), lanes)
        return self.vectors.out.load(kind, pointer, mask)

    def _moved(self, count: int) -> str:
        text = f"getelementptr {stored_type(self.dtype)}, ptr {self.first}, i64 {count}"
        return self.vectors.out.emit(text)

    def _mask(self) -> Typed:
        return self.mask or Typed(self.vectors.vector("i1"), "splat (i1 true)")

    def _spaced(self, step: int) -> Typed:
        lanes, mask = self.vectors.lanes, self._mask()
        picks = [lanes if at % step else at // step for at in range(step * lanes)]
        return self.vectors.shuffle(mask, picks, Typed(mask.type, "zeroinitializer"))

    def _pointers(self) -> Typed:
        offsets = lane_offsets(self.vectors, self.stride, self.extra)
        text = f"getelementptr {stored_type(self.dtype)}, ptr {self.first}, {offsets}"
        return Typed(self.vectors.vector("ptr"), self.vectors.out.emit(text))


def prefetch(out: Assembler, pointer: str, is_written: int = 0) -> None:
    """A hint, which is harmless at any address."""
    flags = [Typed("i32", str(flag)) for flag in (is_written, 3, 1)]
    out.call("void", "llvm.prefetch.p0", Typed("ptr", pointer), *flags)


def lane_offsets(vectors: Vectors, stride: str, extra: Typed | None) -> Typed:
    """`lane * stride + extra`."""
    numbers = lane_numbers(vectors.lanes, "i64")
    step = vectors.splat(Typed("i64", stride))
    offsets = vectors.out.emit(f"mul {numbers}, {step.name}")
    if extra:
        offsets = vectors.out.emit(f"add {extra}, {offsets}")
    return Typed(numbers.type, offsets)


def first_lanes(vectors: Vectors, count: str) -> Typed:
    """The mask of the lanes below `count`, which is at least one."""
    return vectors.out.lanes_below(count, vectors.lanes, vectors.machine.has_masks)
