"""A kernel whose loops are written by hand, and whose tasks run on the pool.

Sizes and strides are `given` when a routine is bound, so one compilation serves them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Final, TypeAlias

import numpy as np

from opwright.runtime.native.assembler import Typed, suffix
from opwright.runtime.native.functions import DATA
from opwright.runtime.native.machine import Code, Machine
from opwright.runtime.native.pool import launcher, task_header
from opwright.runtime.native.procedure import Int, Pointer, Procedure
from opwright.runtime.native.threads import TASKS

FLOATS: Final = {4: "float", 8: "double"}  # by size

Launcher: TypeAlias = Callable[..., None]


class Routine(Procedure):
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
        return (
            self.function(task_header("routine")).removesuffix("}\n")
            + "  ret void\n}\n"
        )

    def bound(self, tasks: int, /, **given: int) -> Launcher:
        """A function of the arrays that runs every task, on threads if there are several."""
        entries = [0] * TASKS + [tasks, *[given[name] for name in self._names]]
        launch = launcher(*self._code, entries, tasks > 1)
        # Machine code would take anything for an array, even a symbol being recorded.
        return lambda *arrays: launch(*map(np.asarray, arrays))


def parts(total: int, size: int) -> int:
    """How many parts of that size hold `total`."""
    return -(-total // size)
