"""`jit` for a target with bridges: closed-over tensors are bound as constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from opwright.runtime.bridges.plans import Plan
from opwright.runtime.bridges.registry import Subgraph
from opwright.runtime.bridges.subgraphs import Builder
from opwright.runtime.compiler.entry import Entry
from opwright.runtime.compiler.flat import Flat
from opwright.runtime.compiler.shortcuts import Shortcut
from opwright.runtime.compiler.targets import Entries
from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import captured_by
from opwright.runtime.core.storage import storage_of, tick, wrap
from opwright.runtime.graph.program import Program

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def entries_for(name: str, subgraph: type[Subgraph]) -> Entries:
    def entries(options: Mapping[str, Any]) -> Callable[[Program], Entry]:
        return partial(_Entry, Builder(name, subgraph, options))

    return entries


class _Bound(Flat):
    """Its last inputs are constants of the subgraphs for as long as they stay the same.

    One that is written to, or that other code may change unseen, is an ordinary input
    from then on. So a training loop builds twice, not at every step.
    """

    def __init__(self, builder: Builder, flat: Flat, closed: list[Tensor]) -> None:
        super().__init__(flat.program, flat.target)
        self._builder, self.since = builder, tick()
        values = flat.program.inputs[len(flat.program.inputs) - len(closed) :]
        self.watched = {
            id(tensor): (value, tensor, tensor._data, storage_of(tensor))
            for value, tensor in zip(values, closed, strict=True)
        }
        self._count = len(closed)
        self._plan: Plan | None = None

    def built(self, arrays: Sequence[Array | None]) -> Plan:
        still = {
            id(tensor): (value, tensor, data, storage)
            for value, tensor, data, storage in self.watched.values()
            if tensor._data is data
            and storage.written_at < self.since
            and not storage.foreign
        }
        plan = self._plan
        if plan is None or len(still) < len(self.watched):
            bound = {v: wrap(data, v.meta) for v, _, data, _ in still.values()}
            with captured_by(None):
                plan = Plan(
                    self._builder, self.program, bound, self._count - len(bound)
                )
            self._plan, self.watched = plan, still
        return plan

    def run_for(self, arrays: Sequence[Array], *_: Any) -> Callable[..., Any]:
        return self.built(arrays).run


class _Entry(Entry):
    flat: _Bound

    def __init__(self, builder: Builder, program: Program) -> None:
        # Where gradients are taken, the weights are about to change, so none is bound.
        super().__init__(program, lambda flat, *_: Plan(builder, flat, {}))
        self.flat = _Bound(builder, self.flat, self.closed)

    def read_closed(self, shortcut: Shortcut, tensor: Tensor) -> None:
        if id(tensor) not in self.flat.watched:
            return super().read_closed(shortcut, tensor)
        _, _, *held = self.flat.watched[id(tensor)]
        name, data, storage = map(shortcut.value, (tensor, *held))
        shortcut.require(
            f"{name}._data is {data}",
            f"{storage}.written_at < {self.flat.since}",
            f"not {storage}.foreign",
            shortcut.unfollowed(name),
        )
        shortcut.arrays.append("None")  # the subgraphs hold it
