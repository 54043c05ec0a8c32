"""Writing a kernel's loops by hand, as Python that emits LLVM IR.

Sizes and strides are `given` when a routine is bound, so one compilation serves them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Final, TypeAlias

import numpy as np

from opwright.runtime.native.assembler import Assembler, Typed, suffix
from opwright.runtime.native.functions import DATA
from opwright.runtime.native.machine import Code, Machine
from opwright.runtime.native.pool import launcher
from opwright.runtime.native.threads import TASKS

FLOATS: Final = {4: "float", 8: "double"}  # by size
_HEADER: Final = (
    "define void @routine(ptr noalias %arrays, ptr noalias %table, i64 %task) nounwind "
    '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
)

Launcher: TypeAlias = Callable[..., None]


@dataclass(frozen=True)
class Int:
    """A 64-bit integer in a routine. A comparison gives the name of its truth."""

    out: Assembler
    name: str

    def __str__(self) -> str:
        return self.name

    def _with(self, op: str, other: Int | int) -> Int:
        return Int(self.out, self.out.integer(op, self.name, str(other)))

    def __add__(self, other: Int | int) -> Int:
        return self._with("add", other)

    def __sub__(self, other: Int | int) -> Int:
        return self._with("sub", other)

    def __mul__(self, other: Int | int) -> Int:
        return self._with("mul", other)

    def __divmod__(self, other: Int | int) -> tuple[Int, Int]:
        return self._with("udiv", other), self._with("urem", other)

    def at_most(self, other: Int | int) -> Int:
        return self._with("min", other)

    def __lt__(self, other: Int | int) -> str:
        return self.out.emit(f"icmp slt i64 {self}, {other}")

    def is_within(self, size: Int) -> str:
        """Whether it is from zero to less than `size`."""
        return self.out.emit(f"icmp ult i64 {self}, {size}")

    def is_outside(self, size: Int) -> str:
        return self.out.emit(f"icmp uge i64 {self}, {size}")


@dataclass(frozen=True)
class Pointer:
    out: Routine
    element: str
    name: str

    def __add__(self, count: Int | int) -> Pointer:
        text = f"getelementptr {self.element}, ptr {self.name}, i64 {count}"
        return Pointer(self.out, self.element, self.out.emit(text))

    def __getitem__(self, at: Int | int) -> Int:
        """An element of an array of `i64`."""
        return Int(self.out, (self + at).load("i64").name)

    def load(self, kind: str, mask: Typed | None = None) -> Typed:
        return self.out.load(kind, self.name, mask)

    def store(self, value: Typed, mask: Typed | None = None) -> None:
        self.out.store(value, self.name, mask)


class Routine(Assembler):
    """A function that does one task. Its vectors fill a register of `machine`."""

    def __init__(self, machine: Machine, element: str, itemsize: int) -> None:
        super().__init__()
        self.machine, self.element = machine, element
        self.lanes = machine.vector_bits // (8 * itemsize)
        self.vector = f"<{self.lanes} x {element}>"
        self.zeros = Typed(self.vector, "zeroinitializer")
        self._names: list[str] = []
        self._arrays = 0

    def array(self, element: str = "") -> Pointer:
        """The data of the next argument."""
        argument = (Pointer(self, "ptr", "%arrays") + self._arrays).load("ptr")
        self._arrays += 1
        data = (Pointer(self, "i8", argument.name) + DATA).load("ptr")
        return Pointer(self, element or self.element, data.name)

    def given(self, names: str) -> list[Int]:
        """Integers that `bound` will supply."""
        first, table = len(self._names), Pointer(self, "i64", "%table") + (TASKS + 1)
        self._names += names.split()
        return [table[at] for at in range(first, len(self._names))]

    def task(self, *counts: Int) -> list[Int]:
        """The task's number as digits, of which all but the first have these ranges."""
        digits = [Int(self, "%task")]
        for count in reversed(counts):
            digits[:1] = divmod(digits[0], count)
        return digits

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        then, after = self._labels(2)
        self.do(f"br i1 {condition}, label %{then}, label %{after}")
        self._start(then)
        yield
        self.do(f"br label %{after}")
        self._start(after)

    def leave(self) -> None:
        """End the task."""
        self.do("ret void")
        self._start(*self._labels(1))

    def each(self, start: Int | int, stop: Int, step: Int | int = 1) -> Iterator[Int]:
        """A loop, as in `for at in routine.each(0, size)`."""
        before, (head, body, latch, after) = self.block, self._labels(4)
        self.do(f"br label %{head}")
        self._start(head)
        following = f"%{latch}.index"
        sources = (str(start), before), (following, latch)
        index = Int(self, self.emit(self._joined("i64", *sources)))
        self.do(f"br i1 {index < stop}, label %{body}, label %{after}")
        self._start(body)
        yield index
        self.do(f"br label %{latch}")
        self._start(latch)
        self.do(f"{following} = add nsw i64 {index}, {step}")
        self.do(f"br label %{head}")
        self._start(after)

    def share(
        self, part: Int, size: Int, total: Int, step: Int | int = 1
    ) -> Iterator[Int]:
        """A loop over one of the parts of that size into which `total` is cut."""
        return self.each(part * size, (part * size + size).at_most(total), step)

    def folded(
        self,
        bounds: tuple[Int | int, Int, int],
        values: Sequence[Typed],
        body: Callable[[Int, list[Typed]], Sequence[Typed]],
    ) -> list[Typed]:
        """A loop that carries values, and runs at least once."""
        start, stop, step = bounds
        return self.loop(
            str(start),
            str(stop),
            step,
            values,
            lambda at, held: body(Int(self, at), held),
        )

    def apply(self, instruction: str, a: Typed, b: Typed) -> Typed:
        return Typed(a.type, self.emit(f"{instruction} {a}, {b.name}"))

    def multiply_add(self, a: Typed, b: Typed, total: Typed) -> Typed:
        name = f"llvm.fmuladd.{suffix(a.type)}"
        return Typed(a.type, self.call(a.type, name, a, b, total))

    def splat(self, scalar: Typed) -> Typed:
        return self.repeated(scalar, self.lanes)

    def first_lanes(self, count: Int) -> Typed:
        """The mask of the lanes below `count`, which may be any number."""
        bounds = Typed("i64", count.name), Typed("i64", "0")
        limit = self.call("i64", "llvm.smax.i64", *bounds)
        return self.lanes_below(limit, self.lanes, self.machine.has_masks)

    @cached_property
    def _code(self) -> tuple[Code, int]:
        code = Code(self.machine, self.text())
        return code, code.address("routine")

    def text(self) -> str:
        return self.function(_HEADER).removesuffix("}\n") + "  ret void\n}\n"

    def bound(self, tasks: int, /, **given: int) -> Launcher:
        """A function of the arrays that runs every task, on threads if there are several."""
        entries = [0] * TASKS + [tasks, *[given[name] for name in self._names]]
        launch = launcher(*self._code, entries, tasks > 1)
        # Machine code would take anything for an array, even a symbol being recorded.
        return lambda *arrays: launch(*map(np.asarray, arrays))


def parts(total: int, size: int) -> int:
    """How many parts of that size hold `total`."""
    return -(-total // size)
