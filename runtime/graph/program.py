"""Programs: functions of tensors, as lists of nodes in SSA form."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Values
from opwright.runtime.core.sizes import Condition, Dim, evaluate, names_in
from opwright.runtime.core.tape import recording
from opwright.runtime.core.trees import Branch, Structure, flatten_tree
from opwright.runtime.graph import (
    calling,
    decomposing,
    passes,
    printing,
    rewriting,
    running,
)
from opwright.runtime.graph.nodes import Node, Source, Value
from opwright.runtime.graph.outside import Closed

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

__all__ = ["Node", "Program", "Update", "Value"]


class Update(NamedTuple):
    """What a function left in an argument that it changed in place."""

    value: Value
    recorded: bool  # false if it did so under `no_grad`


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A captured function. Call it as the function was called. It never changes."""

    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]
    constants: dict[Value, Tensor]
    conditions: dict[Condition, Source | None]  # on sizes; each call checks them
    in_structure: Structure  # of the tuple of arguments
    out_structure: Structure
    # The leaves of those two that are no tensors, by their position among all leaves.
    static_inputs: dict[int, Any] = field(default_factory=dict)
    static_outputs: dict[int, Any] = field(default_factory=dict)
    updates: dict[Value, Update] = field(default_factory=dict)  # by input
    closure: dict[Value, Closed] = field(default_factory=dict)  # by constant
    name: str = "program"
    observed: list[Closed] = field(default_factory=list)  # Python read their values
    # The positions of each input that must be the same object as an earlier one, and that.
    repeats: tuple[tuple[int, int], ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        inputs, sizes = calling.take_arguments(self, arguments)
        return calling.give_results(self, inputs, self.run(inputs, sizes), sizes)

    def run(self, inputs: list[Tensor], sizes: running.Sizes) -> list[Tensor]:
        """The tensors of `results`, for what `calling.take_arguments` gave."""
        values = dict(zip(self.inputs, inputs, strict=True)) | self.constants
        is_followed = capturing() or any(
            [t._key is None or (t._node and recording()) for t in values.values()]
        )
        program = (self._rejoined or self) if is_followed else self
        running.run(program, values, sizes)
        return [values[value] for value in program.results]

    @cached_property
    def results(self) -> list[Value]:
        """All that a run must compute: the outputs, then the values of the updates."""
        return [*self.outputs, *[update.value for update in self.updates.values()]]

    @cached_property
    def flat_metas(self) -> list[TensorMeta] | None:
        """Those of the arguments, if matching them is all that a call must check."""
        metas = [value.meta for value in self.inputs]
        is_flat = self.in_structure == flatten_tree(tuple(metas))[1]
        varies = any([meta.symbolic for meta in metas])
        checks_more = varies or self.updates or self.static_inputs or self.repeats
        return metas if is_flat and not checks_more else None

    @cached_property
    def schedule(self) -> running.Schedule:
        return running.schedule(self)

    @cached_property
    def borrowed(self) -> set[Value]:
        """The results in the memory of a constant or of an input about to change."""
        owners = passes.owners(self)
        held = {*self.constants, *self.updates}
        return {value for value in self.results if owners.get(value, value) in held}

    @cached_property
    def _rejoined(self) -> Program | None:
        """What to run where gradients may be taken, if that is another program."""
        is_lowered = any(node.origin for node in self.nodes)
        return passes.rejoin(self) if is_lowered else None

    def decompose(self, keep: Iterable[Any] = ()) -> Program:
        """The same function in primitives, with broadcasts and casts explicit.

        `keep` names ops to leave whole, by name or by function. So are kernels that
        have no formula and no primitive.
        """
        return decomposing.decompose(self, keep)

    def optimize(self) -> Program:
        """The same function without dead, repeated or constant computations."""
        merged = passes.merge_common(passes.fold_constants(passes.remove_dead(self)))
        return passes.remove_dead(merged)

    def rewrite(self, rule: Callable[[Node, Values, Values], Any]) -> Program:
        """Capture again, with `rule(node, inputs, attrs)` standing in for each node.

        The rule gets lazy tensors, and returns what the node's op would, or None to
        keep the node.
        """
        return rewriting.rewrite(self, rule)

    def specialize(self, **sizes: Dim) -> Program:
        """The program for these values of some of its named sizes."""
        known = names_in(*[n for value in self.inputs for n in value.meta.shape])
        if unknown := sorted(sizes.keys() - known):
            raise ArgumentError(f"the program has no size named {unknown[0]}")
        metas = [
            value.meta.replace([evaluate(size, sizes) for size in value.meta.shape])
            for value in self.inputs
        ]
        return rewriting.rewrite(self, None, metas)

    def lifted(self) -> Program:
        """The program with the tensors of `closure` as further arguments, in order."""
        assert self.in_structure is not None
        children = self.in_structure.children + (None,) * len(self.closure)
        return replace(
            self,
            inputs=[*self.inputs, *self.closure],
            constants={
                v: t for v, t in self.constants.items() if v not in self.closure
            },
            in_structure=Branch(tuple, (), children),
            closure={},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program and its constants to a file that `load` reads."""
        from opwright.runtime.graph.saving import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        # As a dict, pickle would hash named sizes in the user's name, which is refused.
        conditions = list(self.conditions.items())
        return state | {"closure": {}, "observed": [], "conditions": conditions}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, conditions=dict(state["conditions"]))

    def __repr__(self) -> str:
        return printing.as_text(self)

    def _repr_svg_(self) -> str | None:
        return printing.as_svg(self)

    def verify(self) -> None:
        """Raise `ProgramError` unless the program is well formed and rightly typed."""
        from opwright.runtime.graph.checking import verify

        verify(self)
