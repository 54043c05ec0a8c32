"""What one capture depends on: all that it read, given what the function changed."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakValueDictionary

from opwright.runtime.compiler.state import bindings
from opwright.runtime.compiler.state.bindings import Binding, all_hold, observe
from opwright.runtime.compiler.state.changes import Changes
from opwright.runtime.compiler.state.objects import identity
from opwright.runtime.compiler.state.tracer import Tracer
from opwright.runtime.compiler.state.walker import Walk
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import TraceError

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

MOST_PREVIEWED: Final = 10_000  # objects, by the walk before a capture
MOST_GUESSED: Final = 20_000  # objects, by the one after it if no tracer has helped
_MANY: Final = 1000  # values, from which `explain` tells of the cost


@dataclass
class _Scratch:
    """A place that the captured code changes without regard to it, such as a counter.

    The captures that do so share it, or else each would make the others stale.
    """

    binding: Binding


_scratch: WeakValueDictionary[Any, _Scratch] = WeakValueDictionary()


class Watch:
    """`roots` are the function and those of its arguments that are no tensors."""

    def __init__(self, roots: list[Any]) -> None:
        self._roots = roots
        self.obstacle = ""  # why the capture serves for one call only
        self._found: list[Binding] = []
        self._replaced: list[Tensor] = []  # those that lazy ones took the place of

    @contextmanager
    def running(self) -> Iterator[None]:
        """The function runs in this block."""
        before = Walk(self._roots, most=MOST_PREVIEWED, longest=MOST_PREVIEWED)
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
        most = sys.maxsize if reads else MOST_GUESSED
        self._walk = after = Walk(self._roots, reads, most)
        changes = Changes(before, after, reads)
        used, graph = changes.names_used(), capturing()
        if any([getattr(t._data, "trace", None) is graph for t in after.tensors]):
            # It has kept a lazy tensor, as a cache does, on which another capture
            # would stumble. Only a count shows that one is needed all the same.
            kept = set(map(id, after.tensors))
            self._replaced = [t for t in before.tensors if id(t) not in kept]
            used &= after.updated
        else:
            used.update([f"some {kind}" for kind in changes.objects_used()])
        if not after.is_complete:
            self.obstacle = "it could not be followed, and names too much to watch"
        elif used:
            self.obstacle = f"it uses and changes {' and '.join(sorted(used))}"
        else:
            found = after.found.values()
            self._found = [_shared(x, shared) if x in changes else x for x in found]

    def bindings(self, closed: Sequence[Tensor]) -> list[Binding]:
        """For a program that looks after the `closed` tensors itself."""
        found, known = self._found, set(map(id, closed))
        if not known.isdisjoint(map(id, self._replaced)):
            raise TraceError(
                "the function stores a result in place of a tensor that it read, which "
                "a compiled call cannot do; pass that tensor as an argument, and return "
                "the new one"
            )
        for tensor in self._walk.tensors:
            if id(tensor) not in known:
                found.append(Binding(getattr, tensor, "_meta", tensor._meta))
        # An op wraps an array in a new tensor. Any other use has built its values in.
        wrapped = Counter([identity(tensor._data) for tensor in closed])
        for owner, views in self._walk.handed.items():
            if len(views) > wrapped[owner]:
                distinct = {id(view): view for view in views}.values()
                found += [observe(bindings.memory, view) for view in distinct]
        return found


def _shared(binding: Binding, known: dict[Any, _Scratch]) -> Binding:
    scratch = _scratch[binding.place] = known.get(binding.place, _Scratch(binding))
    scratch.binding = binding
    return Binding(_is_as_left, scratch, None, True)


def _is_as_left(scratch: _Scratch, _: Any) -> bool:
    return all_hold([scratch.binding])


def costs_of(watched: list[Binding]) -> Iterator[str]:
    """A line for `explain`, if a call has much to check."""
    watched = [x.holder.binding if x.get is _is_as_left else x for x in watched]
    values = len(watched)
    values += sum(len(x.value) for x in watched if type(x.value) is bindings.Items)
    arrays = [bindings.as_array(x.holder) for x in watched if x.get is bindings.memory]
    if values + sum(each.size for each in arrays) >= _MANY:
        size = sum(each.nbytes for each in arrays)
        yield f"each call checks {values:,} Python values and {size:,} bytes of arrays"
