"""A function compiled for one kind of arguments, and all that surrounds its kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from opwright.runtime.compiler.flat import (
    Flat,
    flat_program,
    following,
    with_known_sizes,
)
from opwright.runtime.compiler.shortcuts import Shortcut, describe
from opwright.runtime.compiler.state.bindings import Binding, all_hold
from opwright.runtime.compiler.state.watch import Watch, costs_of
from opwright.runtime.compiler.targets import Chosen
from opwright.runtime.core.backends import store
from opwright.runtime.core.capturing import Graph
from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.sizes import Size
from opwright.runtime.core.storage import mark_written, watches
from opwright.runtime.core.tape import recording
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.core.views import fresh
from opwright.runtime.core.watching import note_use
from opwright.runtime.graph import calling, running
from opwright.runtime.graph.nodes import Node, Value
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

MOST_ATTEMPTS: Final = 3  # after which the function runs op by op


class Entry:
    def __init__(self, program: Program, target: Chosen) -> None:
        self.program, self.target = program, target
        # What the function closed over is read anew at each call. What changed while
        # it was captured is the function's own scratch memory, and stays as it was.
        closure = {v: c.tensor for v, c in program.closure.items() if not c.is_scratch}
        self.closed = list(closure.values())
        self.inputs = [*program.inputs, *closure]
        # What Python read is part of the program, which lasts only while it is unchanged.
        self.observed = [each for each in program.observed if not each.is_scratch]
        self.watched = self.closed + [each.tensor for each in self.observed]
        self.metas = [tensor._meta for tensor in self.watched]
        self.bindings: list[Binding] = []
        self.obstacle = ""  # why it serves for one call only
        self.attempts = 0  # the captures in a row, up to this one, that had an obstacle
        self.resumes_recording = False  # the function enters `enable_grad`
        self.computed, self.views = _split_views(program)
        self.flat = Flat(
            with_known_sizes(flat_program(program, self.inputs, self.computed)), target
        )
        # Of a size that depends on data, say that it is not 0 or 1. The ops need not.
        self.assumes = bool(self.flat.program.conditions)
        self.is_plain = self.computed == program.results and not program.updates
        for value in closure:
            del program.closure[value]
            program.constants[value] = closure[value]  # not a second copy of each

    def watch(self, state: Watch, graph: Graph, previous: Entry | None) -> None:
        """Depend on the Python state that the capture read, too."""
        self.resumes_recording = graph.resumes_recording
        if state.obstacle:
            self.obstacle = state.obstacle
            self.attempts = 1 + (previous.attempts if previous else 0)
        self.bindings = state.bindings(self.watched) + [
            Binding(getattr, tensor, "requires_grad", bool(tensor._node))
            for tensor in graph.asked.values()
        ]

    def is_current(self) -> bool:
        """Whether the function still closes over the tensors and values that it did."""
        if self.obstacle:
            return False
        return not (self.watched or self.bindings) or (
            [tensor._meta for tensor in self.watched] == self.metas
            and not any([each.changed for each in self.observed])
            and all_hold(self.bindings)
        )

    def explain(self, tensors: list[Any], code: str | None) -> str:
        arrays = [getattr(each, "_data", None) for each in (*tensors, *self.closed)]
        kernels = self.flat.built(arrays).explain(code)
        if self.obstacle:
            then = (
                "captures again" if self.attempts < MOST_ATTEMPTS else "runs op by op"
            )
            return f"{kernels}\nthe next call {then}, as {self.obstacle}"
        return "\n".join([kernels, *costs_of(self.bindings)])

    def shortcut(
        self, arguments: tuple[Any, ...], arrays: list[Any]
    ) -> Callable[[tuple[Any, ...]], Any] | None:
        """The whole call on such arguments, if it takes nothing but the kernels."""
        if not self.is_plain or self.observed or self.program.static_outputs:
            return None
        if (
            self.obstacle
            or self.assumes
            or self.resumes_recording
            or not describe(self.closed, [], arrays := arrays.copy())
        ):
            return None
        run, shortcut = self.flat.run_for(arrays), Shortcut(arguments)
        for tensor in self.closed:
            self.read_closed(shortcut, tensor)
        shortcut.depend_on(self.bindings)
        return shortcut.calling(run, self.flat, self.program.out_structure)

    def read_closed(self, shortcut: Shortcut, tensor: Tensor) -> None:
        shortcut.read(shortcut.value(tensor), tensor)

    def __call__(self, arguments: list[Tensor]) -> Any:
        """The result, or `NotImplemented` if the function itself must run."""
        program = self.program
        tensors = self._with_closed(arguments)
        is_tracked = False
        for tensor in tensors:
            if tensor._key is None:
                return NotImplemented
            is_tracked = is_tracked or tensor._node is not None
        if is_tracked and self.resumes_recording and not recording():
            return NotImplemented
        is_tracked = is_tracked and recording() and self._is_recorded(tensors)
        if self.returns_sizes or (program.updates and self._overlaps(tensors)):
            return NotImplemented
        if is_tracked and (program.updates or self.differentiable is None):
            return NotImplemented
        if self.assumes and self._draws:  # a second attempt would draw anew
            return NotImplemented
        try:
            if program.updates and self._can_donate(arguments):
                return self._in_place(tensors)
            results = (self.differentiable if is_tracked else self.flat)(tensors)
        except ShapeError:
            if self.assumes:
                return NotImplemented
            raise
        if not self.is_plain:
            known = self._with_views(tensors, results)
            results = [known[value] for value in program.results]
        return calling.give_results(program, arguments, results, {})

    def transformed(self, arguments: list[Tensor]) -> Any:
        """As a call, inside a transform."""
        if self._nested is None or (self.resumes_recording and not recording()):
            return NotImplemented
        results = self._nested(self._with_closed(arguments))
        return calling.give_results(self.program, arguments, results, {})

    def _with_closed(self, arguments: list[Tensor]) -> list[Tensor]:
        tensors = arguments + [fresh(each) for each in self.closed]
        if watches:
            note_use(tensors)
        return tensors

    @cached_property
    def _nested(self) -> Any:
        from opwright.runtime.compiler.nesting import Nested

        is_fit = self.is_plain and self._is_repeatable and not self.returns_sizes
        return Nested(self.flat.program, self.target) if is_fit else None

    @cached_property
    def _is_repeatable(self) -> bool:
        return not (running.new_sizes(self.flat.program) or self._draws)

    @cached_property
    def _draws(self) -> bool:
        return any([node.op.random for node in self.flat.program.nodes])

    def _is_recorded(self, tensors: Sequence[Tensor]) -> bool:
        """Whether autodiff must see this call. An optimiser's step, say, it need not."""
        if any(update.recorded for update in self.program.updates.values()):
            return True
        return any(self._following(tuple([t._node is not None for t in tensors])))

    @cached_property
    def _following(self) -> Callable[[tuple[bool, ...]], list[bool]]:
        stored = {update.value for update in self.program.updates.values()}
        outputs = [value for value in self.program.outputs if value not in stored]
        return following(self.program, self.inputs, outputs)

    @cached_property
    def returns_sizes(self) -> bool:
        return Size in map(type, self.program.static_outputs.values())

    @cached_property
    def differentiable(self) -> Any:
        from opwright.runtime.compiler.gradients import Differentiable

        return (
            Differentiable(self.flat.program, self.target)
            if self._is_repeatable
            else None
        )

    def _with_views(
        self, tensors: Sequence[Tensor], computed: Sequence[Tensor]
    ) -> dict[Value, Tensor]:
        known = self.program.constants | dict(zip(self.inputs, tensors, strict=True))
        known.update(zip(self.computed, computed, strict=True))
        for node in self.views:
            parent = known[node.inputs[0]]
            [known[node.outputs[0]]] = running.compute(node, (parent,), node.attrs)
        return known

    @cached_property
    def _updated(self) -> list[int]:
        return [at for at, v in enumerate(self.inputs) if v in self.program.updates]

    def _overlaps(self, tensors: Sequence[Tensor]) -> bool:
        """Whether an argument that is changed may share memory with another."""
        sharers = Counter([id(t._storage or t) for t in tensors])
        foreign = [t for t in tensors if t._storage and t._storage.foreign]
        for target in [tensors[at] for at in self._updated]:
            if sharers[id(target._storage or target)] > 1:
                return True
            for other in (
                tensors if target._storage and target._storage.foreign else foreign
            ):
                if other is not target and calling.overlap(target, other):
                    return True
        return False

    def _can_donate(self, arguments: Sequence[Tensor]) -> bool:
        if self._donating is None:
            return False
        for tensor in [arguments[at] for at in self._updated]:
            array, storage = tensor._data, tensor._storage
            if tensor._view or (storage and storage.views and storage.live_views()):
                return False
            if type(array) is not np.ndarray or not array.flags.writeable:
                return False
        return True

    @cached_property
    def _donating(self) -> Flat | None:
        """The kernels that may store each update straight into its argument."""
        program = self.program
        values = [update.value for update in program.updates.values()]
        viewed = {node.inputs[0] for node in self.views}
        if program.borrowed or len(set(values) - viewed) < len(values):
            return None
        if not set(values) <= set(self.computed):
            return None
        donated = {
            self.computed.index(update.value): self.inputs.index(source)
            for source, update in program.updates.items()
        }
        return Flat(self.flat.program, self.target, donated)

    def _in_place(self, tensors: Sequence[Tensor]) -> Any:
        flat, program = self._donating, self.program
        assert flat is not None
        for source in flat.donated.values():
            mark_written(tensors[source], program.name)
        results = flat(tensors)
        for at, source in flat.donated.items():
            target = tensors[source]
            if results[at]._data is not target._data:
                store(target._data, results[at]._data, target._meta.device)
            results[at] = target
        known = self._with_views(tensors, results)
        outputs = [known[value] for value in program.outputs]
        leaves = calling.interleave(outputs, program.static_outputs)
        return unflatten_tree(program.out_structure, leaves)


def _split_views(program: Program) -> tuple[list[Value], list[Node]]:
    """What kernels must compute, and the views that make the results from that.

    A result that shares memory with an argument or with another result must be a real
    view, as it is eagerly. Any other can be computed as it is.
    """
    steps = program.schedule.steps
    makers = {
        s.node.outputs[0]: s.node for s in steps if s.node.op.view and not s.varies
    }
    chains = {}
    for result in program.results:
        chain = chains[result] = [result]
        while chain[-1] in makers:
            chain.append(makers[chain[-1]].inputs[0])
    given = {*program.inputs, *program.constants}
    sharers = Counter([chain[-1] for chain in chains.values()])
    computed: dict[Value, None] = {}
    viewed: set[Value] = set()
    for result, (*views, owner) in chains.items():
        if owner in given or sharers[owner] > 1:
            viewed.update(views)
            result = owner
        if result not in given:
            computed[result] = None
    return list(computed), [node for value, node in makers.items() if value in viewed]
