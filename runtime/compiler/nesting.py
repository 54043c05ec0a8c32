"""A compiled call inside `grad`, `jvp` or `vmap`.

The newest transform is applied to the program instead, and the program that this gives
is called on the values one level down.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Final, NamedTuple

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.flat import LAYOUTS_KEPT, Flat, flat_program
from opwright.runtime.compiler.gradients import (
    JIT,
    Differentiable,
    any_followed,
    arrived,
    check_unchanged,
)
from opwright.runtime.compiler.targets import Chosen
from opwright.runtime.core import tape
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Values
from opwright.runtime.core.tracing import ambient, newest_trace
from opwright.runtime.core.views import fresh
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program
from opwright.runtime.transforms.batching import Batch
from opwright.runtime.transforms.forward import Forward, checked
from opwright.runtime.transforms.reverse import Reverse

MOST_GROWTH: Final = 50  # times the nodes; more means a loop over the batch, unrolled


def has_values(tensors: Sequence[Any]) -> bool:
    """Whether nothing but transforms that are at work stands above real tensors."""
    kinds = (Batch, Forward, Reverse) if tape.recording() else (Batch,)
    for tensor in tensors:
        while fresh(tensor)._key is None:
            trace = tensor._data.trace
            if type(trace) not in kinds or trace.finished:
                return False
            tensor = tensor._data.value
    return not capturing() and type(ambient.get()) in (Batch, type(None))


class _Derived(NamedTuple):
    function: Nested
    marked: list[int]  # the results that are batched, or the values with a derivative


class Nested:
    """For a flat program that draws nothing."""

    def __init__(self, program: Program, target: Chosen) -> None:
        self.program, self.target = program, target
        self._flat = Flat(program, target)
        self._derived: dict[Any, _Derived | None] = {}

    @cached_property
    def _differentiable(self) -> Differentiable:
        return Differentiable(self.program, self.target)

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        results = None
        if has_values(tensors):
            trace = newest_trace(tensors)
            if type(trace) is Batch:
                results = self._batched(trace, tensors)
            elif type(trace) is Forward:
                results = self._pushed(trace, tensors)
            elif type(trace) is Reverse:
                results = self._recorded(trace, tensors)
            else:
                run = self._differentiable if any_followed(tensors) else self._flat
                results = run(tensors)
        return self._run(tensors) if results is None else results

    def _run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Op by op."""
        return self.program.run(list(tensors), {})

    def _derive(
        self, key: Any, function: Callable[..., Any], tensors: Sequence[Tensor]
    ) -> _Derived | None:
        """`function` takes lazy tensors like these, and gives results and marks."""
        if key in self._derived:
            return self._derived.get(key)
        marked: list[int] = []

        def results(*lazy: Tensor) -> Any:
            found, marked[:] = function(list(lazy))
            return found

        derived = None
        try:
            program = capture(results, *[tensor._meta for tensor in tensors])
        except OpError:
            pass  # op by op it may yet work, or else fail with its usual message
        else:
            if len(program.nodes) <= MOST_GROWTH * len(self.program.nodes):
                flat = flat_program(program)
                derived = _Derived(Nested(flat, self.target), marked)
        return remember(self._derived, key, derived, LAYOUTS_KEPT)

    def _batched(self, trace: Batch, tensors: Sequence[Tensor]) -> list[Tensor] | None:
        owned = tuple(map(trace.owns, tensors))
        values = list(map(trace.unwrap, tensors))

        def batched(lazy: list[Tensor]) -> Any:
            with Batch(trace.size) as inner:
                pairs = zip(lazy, owned, strict=True)
                results = self._run(
                    [inner.wrap(x) if is_so else x for x, is_so in pairs]
                )
                marked = [at for at, out in enumerate(results) if inner.owns(out)]
                return list(map(inner.unwrap, results)), marked

        derived = self._derive((Batch, trace.size, owned), batched, values)
        if derived is None:
            return None
        results = derived.function(values)
        for at in derived.marked:
            results[at] = trace.wrap(results[at])
        return results

    def _pushed(self, trace: Forward, tensors: Sequence[Tensor]) -> list[Tensor] | None:
        values = list(map(trace.unwrap, tensors))
        given = map(trace.derivative_of, tensors)
        tangents = {at: each for at, each in enumerate(given) if each is not None}
        if not tangents or not all(
            [type(each) is Tensor for each in tangents.values()]
        ):
            return None

        def pushed(lazy: list[Tensor]) -> Any:
            with Forward(trace.name) as inner:
                seeds = dict(zip(tangents, lazy[len(values) :], strict=True))
                results = self._run(
                    [inner.wrap(lazy[at], seeds.get(at)) for at in range(len(values))]
                )
                found = checked(list(map(inner.derivative_of, results)))
                marked = [at for at, each in enumerate(found) if each is not None]
                moved = [found[at] for at in marked]
                return [*map(inner.unwrap, results), *moved], marked

        both = [*values, *tangents.values()]
        derived = self._derive((Forward, *tangents), pushed, both)
        if derived is None:
            return None
        with tape.grad_mode(trace.is_recorded):
            results = derived.function(both)
        for at in reversed(derived.marked):
            tangent = results.pop()
            results[at] = trace.wrap(results[at], tangent)
        return results

    def _recorded(self, trace: Reverse, tensors: Sequence[Tensor]) -> list[Tensor]:
        values = list(map(trace.unwrap, tensors))
        parents = tuple(map(trace.derivative_of, tensors))
        with tape.grad_mode(trace.is_recorded):
            if not any(parents):
                return self(values)
            if any_followed(values):  # the backward pass will then be followed too
                results, saved = self(values), (list(map(tape.keep, values)),)
                call = tape.Node(JIT, self._pullback, parents, saved)
                nodes = self._differentiable.outlets(call, results)
            else:
                results, nodes = self._differentiable.saving(values, parents)
        pairs = zip(results, nodes, strict=True)
        return [trace.wrap(out, node) if node else out for out, node in pairs]

    def _pullback(
        self, node: tape.Node, needs: tape.Parents, grads: Any, results: Values
    ) -> Values:
        """It computes all again, as a program that can itself be transformed."""
        [inputs], (wanted, seeds) = node.saved, arrived(needs, grads)
        check_unchanged(node, inputs)

        def pulled(lazy: list[Tensor]) -> Any:
            given = dict(zip(seeds, lazy[len(inputs) :], strict=True))
            found = self._differentiable.gradients(lazy[: len(inputs)], wanted, given)
            return list(found.values()), list(found)

        both = [*inputs, *seeds.values()]
        derived = self._derive((Reverse, wanted, *seeds), pulled, both)
        computed, marked = (
            (derived.function(both), derived.marked) if derived else pulled(both)
        )
        found = dict(zip(marked, computed, strict=True))
        return tuple(map(found.get, range(len(needs))))
