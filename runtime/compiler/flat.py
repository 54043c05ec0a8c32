"""A compiled function from a list of tensors to a list of new ones."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final

from opwright.runtime.compiler.layout import dense_strides
from opwright.runtime.compiler.targets import Chosen, Runnable, find_target
from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.memo import remember
from opwright.runtime.core.storage import wrap_result
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.core.trees import Branch
from opwright.runtime.graph import running
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.passes import remove_dead
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

LAYOUTS_KEPT: Final = 16


def flat_program(
    program: Program,
    inputs: Sequence[Value] | None = None,
    outputs: Sequence[Value] | None = None,
) -> Program:
    """The part of `program` that computes `outputs` from `inputs`, or its own."""
    inputs = program.inputs if inputs is None else inputs
    outputs = program.outputs if outputs is None else outputs
    given = set(inputs)
    flat = replace(
        program,
        inputs=list(inputs),
        outputs=list(outputs),
        constants={v: t for v, t in program.constants.items() if v not in given},
        in_structure=Branch(tuple, (), (None,) * len(inputs)),
        out_structure=Branch(tuple, (), (None,) * len(outputs)),
        static_inputs={},
        static_outputs={},
        updates={},
        closure={},
    )
    return remove_dead(flat)


def with_known_sizes(program: Program) -> Program:
    """Run now what finds a size from constants alone, as `arange` does."""
    binders = [program.nodes[at] for at in running.new_sizes(program).values()]
    known = {
        node
        for node in binders
        if not node.op.random and program.constants.keys() >= set(node.reads())
    }

    def rule(node: Node, *_: Any) -> Any:
        if node not in known:
            return None
        with captured_by(None):
            inputs = map_tensors(program.constants.__getitem__, node.inputs)
            attrs = running.attrs_at(node, program.constants, {})
            return running.compute(node, inputs, attrs)

    try:
        return program.rewrite(rule) if known else program
    except ShapeError:  # a condition fails, which is for the call to find
        return program


def following(
    program: Program, inputs: Sequence[Value], outputs: Sequence[Value]
) -> Callable[[tuple[bool, ...]], list[bool]]:
    """From which inputs require a gradient to which outputs then do."""

    @lru_cache(LAYOUTS_KEPT)
    def follow(tracked: tuple[bool, ...]) -> list[bool]:
        reached = set(itertools.compress(inputs, tracked))
        for node in program.nodes:
            pairs = zip(node.op.inputs, node.inputs, strict=True)
            if reached.intersection(flatten(v for p, v in pairs if p.differentiable)):
                reached.update([v for v in flatten(node.outputs) if v.meta.inexact])
        return [value in reached for value in outputs]

    return follow


class Flat:
    """It is compiled once for each way that its inputs are laid out in memory."""

    def __init__(
        self,
        program: Program,
        target: Chosen,
        donated: Mapping[int, int] | None = None,
    ) -> None:
        self.program, self.target, self.donated = program, target, donated or {}
        self.metas = [value.meta for value in program.outputs]
        self._runs: dict[Any, Callable[..., Sequence[Array]]] = {}

    def built(self, arrays: Sequence[Array | None]) -> Runnable:
        """Without an array, an input is taken to be in row-major order."""
        strides = [
            _steps(array) or _dense(value.meta.shape)
            for value, array in zip(self.program.inputs, arrays, strict=True)
        ]
        with captured_by(None):
            build = find_target(self.target, self.program)
            return build(self.program, strides, self.donated)

    def run_for(
        self, arrays: Sequence[Array], built: Runnable | None = None
    ) -> Callable[..., Sequence[Array]]:
        key = tuple([getattr(array, "strides", None) for array in arrays])
        run = self._runs.get(key)
        if run is None:
            run = (built or self.built(arrays)).run
            uneven = [_steps(array) is None for array in arrays]
            remember(self._runs, key, run := _copying(run, uneven), LAYOUTS_KEPT)
        return run

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        arrays = [tensor._data for tensor in tensors]
        return self.wrapped(self.run_for(arrays)(*arrays))

    def wrapped(self, arrays: Sequence[Array]) -> list[Tensor]:
        return list(map(wrap_result, arrays, self.metas))


def _steps(array: Array | None) -> tuple[int, ...] | None:
    """The strides in elements. Those of a field of records may not be whole."""
    strides: tuple[int, ...] = getattr(array, "strides", ())
    if array is None or any(step % array.itemsize for step in strides):
        return None
    return tuple([step // array.itemsize for step in strides])


def _dense(shape: Sequence[int]) -> tuple[int, ...]:
    return dense_strides(tuple(shape), range(len(shape)))


def _copying(
    run: Callable[..., Sequence[Array]], copied: list[bool]
) -> Callable[..., Sequence[Array]]:
    def run_on_copies(*arrays: Array) -> Sequence[Array]:
        return run(*[a.copy() if c else a for a, c in zip(arrays, copied, strict=True)])

    return run_on_copies if any(copied) else run
