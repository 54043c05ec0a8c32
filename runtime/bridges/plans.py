"""A program that runs partly in a target's subgraphs, and partly by our own ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Final, NoReturn

from opwright.runtime.bridges.converting import Constants
from opwright.runtime.bridges.lowering import lower
from opwright.runtime.bridges.partitioning import Partition, partition
from opwright.runtime.bridges.registry import Built, Done, Unsupported
from opwright.runtime.bridges.subgraphs import Builder, key_of
from opwright.runtime.compiler.flat import flat_program
from opwright.runtime.core.backends import Array
from opwright.runtime.core.errors import ArgumentError, KernelError
from opwright.runtime.core.inference import DtypeRule, ShapeRule
from opwright.runtime.core.library import INTERFACE, STANDARD, Namespace
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.storage import wrap
from opwright.runtime.graph import passes, running
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.program import Program

_SUBGRAPH: Final = Op(
    Namespace(STANDARD, "bridged", interface=INTERFACE),
    "subgraph",
    doc="A run of a subgraph that a target has built.",
    spec_file="",
    shape=ShapeRule,
    dtype=DtypeRule,
)


class _Step:
    """One subgraph. It is built when it is first run, and may be dropped again."""

    def __init__(
        self, builder: Builder, program: Program, part: Partition, is_sized: bool
    ) -> None:
        self.builder, self.program, self.part = builder, program, part
        self.is_sized = is_sized
        self.key = key_of(part, program.constants, is_sized)
        self._is_checked = False

    def build(self) -> Built:
        return self.builder.build(self.part, self.program.constants, self.is_sized)

    def run(self, *arrays: Array) -> Sequence[Array]:
        built = self.builder.find(self.key, self.build)
        try:
            results = built(*arrays)
        except Exception as error:
            self._explain_failure(arrays, error)
        if not self._is_checked:
            self._check(results)
        return results

    def _check(self, results: Sequence[Array]) -> None:
        """Once is enough, since each call of a step has the same shapes."""
        expected = [(v.meta.shape, v.meta.dtype) for v in self.part.outputs]
        found = [(each.shape, each.dtype) for each in results]
        if found != expected:
            name = self.builder.name
            raise KernelError(
                f"a subgraph of {name} must give {expected}, but gives {found}"
            )
        self._is_checked = True

    def _explain_failure(self, arrays: Sequence[Array], error: Exception) -> NoReturn:
        """If the inputs are at fault, as with an index out of range, our ops say how."""
        nodes, inputs, outputs = self.part
        alone = replace(self.program, nodes=nodes, conditions={})
        tensors = [wrap(a, v.meta) for a, v in zip(arrays, inputs, strict=True)]
        flat_program(alone, inputs, outputs).run(tensors, {})
        raise KernelError(
            f"a subgraph of {self.builder.name} failed: {error}"
        ) from error

    def __str__(self) -> str:
        counts = Counter([node.op.qualified_name for node in self.part.nodes])
        ops = ", ".join(op if n == 1 else f"{op} x{n}" for op, n in counts.items())
        inputs, outputs = (", ".join(str(v.meta) for v in vs) for vs in self.part[1:])
        reuse = "rebuilt when a shape changes" if self.is_sized else "for any sizes"
        return f"({inputs}) -> ({outputs}), {reuse}\n  {ops}"


class Plan:
    """For a flat program. The inputs in `bound` are taken to be those tensors.

    `unbound` counts the closed-over tensors that are not among them.
    """

    def __init__(
        self, builder: Builder, program: Program, bound: Constants, unbound: int = 0
    ) -> None:
        self.builder, self._unbound = builder, unbound
        self._given = [at for at, v in enumerate(program.inputs) if v not in bound]
        inputs = [program.inputs[at] for at in self._given]
        program = replace(
            program, inputs=inputs, constants={**program.constants, **bound}
        )
        self.lowered = lowered = lower(program, builder.judge, splits=True)
        self.steps: dict[Node, _Step] = {}
        nodes = []
        for step in partition(
            lowered.program, lambda n: type(lowered.answer(n)) is Done
        ):
            if isinstance(step, Partition):
                answers = map(lowered.answer, step.nodes)
                is_sized = any([type(a) is Done and a.rebuild for a in answers])
                node = Node(_SUBGRAPH, (step.inputs,), (), (step.outputs,))
                self.steps[node] = _Step(builder, lowered.program, step, is_sized)
                step = node
            nodes.append(step)
        self.program = replace(lowered.program, nodes=nodes)

    @cached_property
    def run(self) -> Callable[..., Sequence[Array]]:
        """From an array for each input, bound or not, to new arrays."""
        program = self.program
        if len(program.nodes) == 1 and (step := self.steps.get(program.nodes[0])):
            if step.part.outputs == program.outputs:
                position = dict(zip(program.inputs, self._given, strict=True))
                order = [position[value] for value in step.part.inputs]
                if len(order) == 1:
                    return lambda *arrays: step.run(arrays[order[0]])
                return lambda *arrays: step.run(*[arrays[at] for at in order])
        return self._run_steps

    def _run_steps(self, *arrays: Array) -> list[Array]:
        program = self.program
        pairs = zip(program.inputs, self._given, strict=True)
        values = {value: wrap(arrays[at], value.meta) for value, at in pairs}
        values |= program.constants
        running.run(program, values, {}, self._compute)
        return [
            values[value]._data.copy() if is_shared else values[value]._data
            for value, is_shared in zip(program.outputs, self._shared, strict=True)
        ]

    def _compute(self, node: Node, inputs: Values, attrs: Values) -> Values:
        step = self.steps.get(node)
        if step is None:
            return running.compute(node, inputs, attrs)
        arrays = step.run(*[tensor._data for tensor in inputs[0]])
        pairs = zip(arrays, step.part.outputs, strict=True)
        return ([wrap(array, value.meta) for array, value in pairs],)

    @cached_property
    def _shared(self) -> list[bool]:
        """Which outputs are in the memory of an input, a constant or an earlier one."""
        owners = passes.owners(self.program)
        held: set[Value] = {*self.program.inputs, *self.program.constants}
        shared = []
        for value in self.program.outputs:
            shared.append((owner := owners.get(value, value)) in held)
            held.add(owner)
        return shared

    def explain(self, code: str | None) -> str:
        builder = self.builder
        if code is not None:
            raise ArgumentError(f"the target {builder.name} has no {code} to show")
        left = len(self.program.nodes) - len(self.steps)
        lines = [
            f"{builder.name}: {_count(len(self.steps), 'subgraph')}, and "
            f"{_count(left, 'op')} left to Opwright"
        ]
        numbers = {node: number for number, node in enumerate(self.steps, 1)}
        for node in self.program.nodes:
            if node in numbers:
                lines.append(f"subgraph {numbers[node]}: {self.steps[node]}")
            elif isinstance(answer := self.lowered.answer(node), Unsupported):
                place = f" at {node.source}" if node.source else ""
                name = node.op.qualified_name
                lines.append(f"{name}{place} falls back: {answer.reason}")
        if self._unbound:
            lines.append(
                f"{_count(self._unbound, 'closed-over tensor')} passed at each call, "
                "having been changed or sharing memory with other code"
            )
        lines.append(
            f"{_count(builder.builds, 'build')} so far; {len(builder.cache)} kept, of "
            f"at most {builder.limit}"
        )
        return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
