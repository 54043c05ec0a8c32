"""A lowered program as one Python function that launches its kernels in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Final, NamedTuple

from opwright.runtime.compiler import loops
from opwright.runtime.compiler.calls import Call
from opwright.runtime.compiler.fusion import Nest, Step
from opwright.runtime.compiler.layout import Buffer, Ints
from opwright.runtime.compiler.lowering import Device, decomposed, lower
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import KINDS, NAMES, DType, as_dtype
from opwright.runtime.graph.program import Program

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
        self.backend = backend
        self.lowered = lowered = lower(decomposed(program), strides, backend.device)
        readers = Counter([each for step in lowered.steps for each in step.reads])
        readers.update(lowered.results)
        self.launches: dict[Step, loops.Launch] = {}
        for step in lowered.steps:
            if isinstance(step, Nest):
                needed = [b for b in step.written if readers[b] > (b in step.reads)]
                self.launches[step] = loops.lower(step, needed, backend.lanes)
        self.homes = {
            lowered.results[result]: lowered.inputs[source]
            for result, source in donated.items()
            if self._can_overwrite(lowered.inputs[source], lowered.results[result])
        }

    def _can_overwrite(self, old: Buffer, new: Buffer) -> bool:
        """Whether the one kernel that writes `new` is the last to read `old`."""
        steps = self.lowered.steps
        writers = [at for at, step in enumerate(steps) if new in step.written]
        nest = steps[writers[0]] if len(writers) == 1 else None
        if not isinstance(nest, Nest) or nest.form != "map":
            return False
        if old.shape != new.shape or old.whole()[1:] != new.whole()[1:]:
            return False
        aliases = {old}
        for step in steps:
            if isinstance(step, Call) and step.is_view and step.reads[0] in aliases:
                aliases.update(step.written)
        if any(aliases.intersection(step.reads) for step in steps[writers[0] + 1 :]):
            return False
        [target, *others] = [w.target for w in nest.writes if w.target.buffer is new]
        same = target._replace(buffer=old)
        loads = [each for each in nest.loads if each.value.buffer in aliases]
        return not others and all(x.value == same and not x.args for x in loads)

    @cached_property
    def run(self) -> Callable[..., Sequence[Array]]:
        """From the arrays of the inputs to those of the results."""
        script = _Script(self)
        # The text holds only names made here; every value is passed by name.
        exec(script.text, script.values)
        run: Callable[..., Sequence[Array]] = script.values.pop("run")
        return run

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
                f"{launch.kernel.lanes} lanes, {launch.table[loops.TASKS]} tasks",
                *[f"  {' '.join(step.ops)}"] * bool(step.ops),
            ]
            if code:
                text = self.backend.code(launch.kernel, code == "assembly")
                lines += [f"  | {line}" for line in text.splitlines()]
        left_out = sum(line.startswith("left out") for line in lines)
        counts = f"{len(self.launches)} fused, {left_out} left out"
        return "\n".join([f"{self.backend.device.name}: {counts}", *lines])


class _Script:
    """Each array is let go after its last use, which frees its memory for the next."""

    def __init__(self, executable: Executable) -> None:
        lowered, self.backend = executable.lowered, executable.backend
        self.values: dict[str, Any] = {}
        self.lines: list[str] = []
        self.names = {each: f"x{at}" for at, each in enumerate(lowered.inputs)}
        header = f"def run({', '.join(self.names.values())}):"
        self.names |= {each: self.value(a) for each, a in lowered.constants.items()}
        self.names |= {new: self.names[old] for new, old in executable.homes.items()}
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
        self.text = "\n    ".join([header, *self.lines])

    def value(self, value: Any) -> str:
        name = f"c{len(self.values)}"
        self.values[name] = value
        return name

    def listed(self, buffers: Sequence[Buffer]) -> str:
        return ", ".join([self.names[each] for each in buffers])

    def fill(self, function: Callable[..., Any], buffers: Sequence[Buffer]) -> None:
        for each in buffers:
            if each not in self.names:
                shape = tuple([each.shape[axis] for axis in each.order])
                allocate = self.backend.allocator(shape, as_dtype(each.dtype))
                axes = sorted(range(len(shape)), key=each.order.__getitem__)
                view = f".transpose({axes})" * (axes != sorted(axes))
                name = self.names[each] = f"t{len(self.names)}"
                self.lines.append(f"{name} = {self.value(allocate)}(){view}")
        self.lines.append(f"{self.value(function)}({self.listed(buffers)})")
