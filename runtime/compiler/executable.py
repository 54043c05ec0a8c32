"""A lowered program as one Python function that launches its kernels in order."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Final, NamedTuple

from opwright.runtime.compiler import loops, reuse
from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.decomposition import decomposed
from opwright.runtime.compiler.fusion import Nest, Step
from opwright.runtime.compiler.layout import Buffer, Ints
from opwright.runtime.compiler.lowering import Device, lower
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import KINDS, NAMES, DType, as_dtype
from opwright.runtime.core.source import Source
from opwright.runtime.graph.program import Program
from opwright.runtime.native.threads import TASKS

REAL_DTYPES: Final = frozenset(NAMES) - set(KINDS["complex"])


class Backend(NamedTuple):
    """What a target of the loop IR provides."""

    device: Device
    lanes: loops.Lanes
    prepare: Callable[[loops.Launch], Callable[..., None]]  # it takes the arrays
    allocator: Callable[[Ints, DType], Callable[[], Array]]
    code: Callable[[loops.Kernel, bool], str]  # the source, or the assembly


class Executable:
    """A program compiled for inputs with given strides.

    `donated` says, for the position of a result, that of an input which it may
    overwrite. Where it does, the result is that input's own array.
    """

    def __init__(
        self,
        backend: Backend,
        program: Program,
        strides: list[Ints],
        donated: Mapping[int, int],
    ) -> None:
        self.backend, self.program = backend, decomposed(program)
        self.lowered = lowered = lower(self.program, strides, backend.device)
        # Of the array for a buffer's shape. `shortening` replaces it.
        self.shape_for: Callable[[Ints], Ints] = tuple
        readers = Counter([each for step in lowered.steps for each in step.reads])
        readers.update(lowered.results)
        self.launches: dict[Step, loops.Launch] = {}
        for step in lowered.steps:
            if isinstance(step, Nest):
                needed = [b for b in step.written if readers[b] > (b in step.reads)]
                self.launches[step] = loops.lower(step, needed, backend.lanes)
        offered = {
            lowered.results[at]: lowered.inputs[to] for at, to in donated.items()
        }
        # No argument is overwritten while a later step may yet fail on its data.
        checks = [
            at
            for at, x in enumerate(lowered.steps)
            if isinstance(x, Call) and x.can_fail
        ]
        for step in lowered.steps[: max(checks, default=0)]:
            offered = {
                new: old for new, old in offered.items() if new not in step.written
            }
        self.lifetimes = reuse.Lifetimes(lowered.steps, lowered.results)
        self.homes = reuse.homes(self.launches, self.lifetimes, offered)

    def owner(self, buffer: Buffer) -> Buffer:
        """The buffer that first had the memory which this one is in."""
        buffer = self.lifetimes.base(buffer)
        while buffer in self.homes:
            buffer = self.homes[buffer]
        return buffer

    @cached_property
    def run(self) -> Callable[..., Sequence[Array]]:
        """From the arrays of the inputs to those of the results."""
        script = _Script(self)
        return script.function(script.listed(self.lowered.inputs))

    def explain(self, code: str | None) -> str:
        lines = []
        for step in self.lowered.steps:
            if isinstance(step, Call):
                lines += [f"left out: {step.note}"] * bool(step.note)
                continue
            assert isinstance(step, Nest)
            launch = self.launches[step]
            stored = sum(each in step.written for each in launch.buffers)
            lines += [
                f"kernel: {step.form} over {list(step.shape)}, reads "
                f"{len(launch.buffers) - stored}, writes {stored}, "
                f"{launch.kernel.lanes} lanes, {launch.table[TASKS]} tasks",
                *[f"  {' '.join(step.ops)}"] * bool(step.ops),
            ]
            if code:
                text = self.backend.code(launch.kernel, code == "assembly")
                lines += [f"  | {line}" for line in text.splitlines()]
        left_out = sum(line.startswith("left out") for line in lines)
        counts = f"{len(self.launches)} fused, {left_out} left out"
        return "\n".join([f"{self.backend.device.name}: {counts}", *lines])


class _Script(Source):
    """Large temporaries share one block. Other arrays are let go after their last use."""

    def __init__(self, executable: Executable) -> None:
        super().__init__()
        lowered, self.backend = executable.lowered, executable.backend
        self.names = {each: f"x{at}" for at, each in enumerate(lowered.inputs)}
        self.names |= {each: self.value(a) for each, a in lowered.constants.items()}
        self.homes, self.shape_for = executable.homes, executable.shape_for
        lasting = {*self.names, *lowered.results}
        uses = [
            (
                executable.launches[step].buffers
                if step in executable.launches
                else [*step.reads, *step.written]
            )
            for step in lowered.steps
        ]
        last = {each: at for at, used in enumerate(uses) for each in used}
        filled = [s for s in lowered.steps if not isinstance(s, Call) or s.fills]
        temporaries = {each for step in filled for each in step.written}
        temporaries -= set(map(executable.owner, lowered.results))
        self.offsets, size = reuse.packed(uses, executable.owner, temporaries)
        if size:
            allocate = self.backend.allocator((size,), as_dtype("uint8"))
            self.lines.append(f"block = {self.value(allocate)}()")
        if any(isinstance(step, Call) and step.takes_sizes for step in lowered.steps):
            self.lines.append("sizes = {}")
        for at, (step, used) in enumerate(zip(lowered.steps, uses, strict=True)):
            if not isinstance(step, Call):
                self.fill(self.backend.prepare(executable.launches[step]), used)
            elif step.fills:
                self.fill(step.function, used)
            else:
                self.names |= {
                    x: f"t{len(self.names) + n}" for n, x in enumerate(step.written)
                }
                arguments = "sizes, " * step.takes_sizes + self.listed(step.reads)
                call = f"{self.value(step.function)}({arguments})"
                self.lines.append(f"[{self.listed(step.written)}] = {call}")
            spent = [
                x for x in dict.fromkeys(used) if last[x] == at and x not in lasting
            ]
            self.lines += [f"del {self.listed(spent)}"] * bool(spent)
        self.lines.append(f"return [{self.listed(lowered.results)}]")

    def listed(self, buffers: Sequence[Buffer]) -> str:
        return ", ".join([self.names[each] for each in buffers])

    def fill(self, function: Callable[..., Any], buffers: Sequence[Buffer]) -> None:
        for each in buffers:
            if each not in self.names:
                name = self.names[each] = f"t{len(self.names)}"
                self.lines.append(f"{name} = {self.memory_for(each)}")
        self.lines.append(f"{self.value(function)}({self.listed(buffers)})")

    def memory_for(self, buffer: Buffer) -> str:
        shape = self.shape_for(buffer.shape)
        if home := self.homes.get(buffer):
            return self.names[home] + f".reshape({shape})" * (
                home.shape != buffer.shape
            )
        shape = tuple([shape[axis] for axis in buffer.order])
        dtype, start = as_dtype(buffer.dtype), self.offsets.get(buffer)
        if start is None:
            memory = f"{self.value(self.backend.allocator(shape, dtype))}()"
        else:
            part = f"block[{start}:{start + math.prod(shape) * dtype.itemsize}]"
            memory = f"{part}.view({self.value(dtype)}).reshape({shape})"
        axes = sorted(range(len(shape)), key=buffer.order.__getitem__)
        return memory + f".transpose({axes})" * (axes != sorted(axes))
