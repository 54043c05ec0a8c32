"""What one capture depends on: all that it read, as the function left it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakValueDictionary

from opwright.runtime.compiler.state import bindings
from opwright.runtime.compiler.state.bindings import Binding, all_hold
from opwright.runtime.compiler.state.reads import identity
from opwright.runtime.compiler.state.tracer import Tracer
from opwright.runtime.compiler.state.walker import Walk

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

MOST_PREVIEWED: Final = 10_000  # objects, by the walk before a capture
MANY: Final = 1000  # values, from which `explain` tells of the cost
_CONTENTS: Final = (bindings.items, bindings.objects, bindings.memory, bindings.length)


@dataclass
class _Scratch:
    """A place that the captured code itself reads and changes, such as a counter.

    The captures that do so share it, or else each would make the others stale.
    """

    binding: Binding


_scratch: WeakValueDictionary[Any, _Scratch] = WeakValueDictionary()


class Watch:
    """`roots` are the function and those of its arguments that are no tensors."""

    def __init__(self, roots: list[Any]) -> None:
        self._roots = roots

    @contextmanager
    def running(self) -> Iterator[None]:
        """The function runs in this block."""
        before = Walk(self._roots, most=MOST_PREVIEWED)
        shared = {
            place: each
            for place in before.found
            if (each := _scratch.get(place)) and all_hold([each.binding])
        }
        tracer = Tracer()
        if not before.is_exact:
            tracer.start()
        try:
            yield
        finally:
            reads = tracer.stop()
        self._walk = Walk(self._roots, reads)
        self._found = list(self._settled(before, shared))

    def _settled(self, before: Walk, shared: dict[Any, _Scratch]) -> Iterator[Binding]:
        changed: set[Any] = set()
        for each in before.found.values():
            if all_hold([each]):
                continue
            if each.get is bindings.lacks:
                changed |= {(id(each.holder), key) for key in each.key}
            elif each.get in _CONTENTS:
                changed.add(id(each.holder))
            elif self._is_by_another(each):
                yield each  # the capture may have read either value
            else:
                changed.add((id(each.holder), each.key))
        for each in self._walk.found.values():
            if id(each.holder) in changed or (id(each.holder), each.key) in changed:
                scratch = _scratch[each.place] = shared.get(each.place, _Scratch(each))
                scratch.binding = each
                each = Binding(_is_as_left, scratch, None, True)
            yield each

    def _is_by_another(self, changed: Binding) -> bool:
        """Whether it is a name that the function never assigns to: a thread did."""
        walk = self._walk
        name = walk.variables.get(changed.place)
        return not (name is None or name in walk.stored or walk.is_reflective)

    def bindings(self, closed: Sequence[Tensor]) -> list[Binding]:
        """For a program that looks after the `closed` tensors itself."""
        found, known = self._found, set(map(id, closed))
        for tensor in self._walk.tensors:
            if id(tensor) not in known:
                found.append(Binding(getattr, tensor, "_meta", tensor._meta))
        # An op wraps an array in a new tensor. Any other use has built its values in.
        wrapped = Counter([identity(tensor._data) for tensor in closed])
        for owner, views in self._walk.handed.items():
            if len(views) > wrapped[owner]:
                for view in {id(view): view for view in views}.values():
                    content = bindings.memory(view)
                    found.append(Binding(bindings.memory, view, None, content))
        return found


def _is_as_left(scratch: _Scratch, _: Any) -> bool:
    return all_hold([scratch.binding])


def cost_of(watched: list[Binding]) -> list[str]:
    """A line for `explain`, if each call has much to check."""
    values = len(watched)
    values += sum(len(x.value) for x in watched if type(x.value) is bindings.Items)
    arrays = [bindings.as_array(x.holder) for x in watched if x.get is bindings.memory]
    if values + sum(each.size for each in arrays) < MANY:
        return []
    size = sum(each.nbytes for each in arrays)
    return [f"each call checks {values:,} Python values and {size:,} bytes of arrays"]
