"""What one capture depends on: all that it read, unless it changed some of that."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Final

from opwright.runtime.compiler.state import bindings
from opwright.runtime.compiler.state.bindings import Binding, observe
from opwright.runtime.compiler.state.objects import identity
from opwright.runtime.compiler.state.snapshot import Snapshot
from opwright.runtime.compiler.state.tracer import Tracer
from opwright.runtime.compiler.state.walker import Walk
from opwright.runtime.core.capturing import capturing

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

MOST_PREVIEWED: Final = 10_000  # objects, by the walk before a capture
MOST_GUESSED: Final = 20_000  # objects, by the one after it if no tracer has helped
_MANY: Final = 1000  # values, from which `explain` tells of the cost


class Watch:
    """`roots` are the function and those of its arguments that are no tensors.

    A capture serves again only if nothing that it read changed while it ran. To know
    that, all that the code names is looked at beforehand, within limits, and so is what
    an `earlier` capture read.
    """

    def __init__(self, roots: list[object], earlier: Sequence[Binding]) -> None:
        self._roots, self._earlier = roots, earlier
        self.obstacle = ""  # why the capture serves for one call only
        self.kept: list[Tensor] = []  # lazy tensors that the next capture may meet

    @contextmanager
    def running(self) -> Iterator[None]:
        """The function runs in this block."""
        before = self._preview()
        earlier = [observe(*each[:3]) for each in self._earlier]
        snapshot = Snapshot([*before.found.values(), *earlier])
        tracer = Tracer()
        if before.codes or not before.is_complete:  # a `Program` has none
            tracer.start()
        try:
            yield
        finally:
            reads = tracer.stop()
        self._walk = Walk(self._roots, reads, sys.maxsize if reads else MOST_GUESSED)
        self.obstacle = self._obstacle(snapshot, before.is_complete)
        if self.obstacle:
            graph, tensors = capturing(), self._preview().tensors
            self.kept = [t for t in tensors if getattr(t._data, "trace", 0) is graph]

    def _preview(self) -> Walk:
        return Walk(self._roots, most=MOST_PREVIEWED, longest=MOST_PREVIEWED)

    def _obstacle(self, snapshot: Snapshot, is_complete: bool) -> str:
        walk = self._walk
        if not walk.is_complete:
            return "it could not be followed, and names too much to watch"
        if walk.advances:
            return "it advances an iterator"
        doubt = ""
        for each in walk.found.values():
            if id(each.holder) not in walk.libraries:
                held = snapshot.held(each)
                if held is False:
                    return f"it uses and changes {_described(each)}"
                if held is None and not (is_complete and _lasts(each)):
                    doubt = f"it may have changed {_described(each)}, which it uses"
        return doubt

    def bindings(self, closed: Sequence[Tensor]) -> list[Binding]:
        """For a program that looks after the `closed` tensors itself."""
        found = [x for x in self._walk.found.values() if self.obstacle or _lasts(x)]
        known = set(map(id, closed))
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


def _lasts(binding: Binding) -> bool:
    """A random generator that the function has not advanced is nothing to it."""
    return binding.get is not bindings.random_state


def _described(binding: Binding) -> str:
    kind = type(binding.holder).__name__
    return repr(binding.key) if type(binding.key) is str else f"some {kind}"


def costs_of(watched: list[Binding]) -> Iterator[str]:
    """A line for `explain`, if a call has much to check."""
    values = len(watched)
    values += sum(len(x.value) for x in watched if type(x.value) is bindings.Items)
    arrays = [bindings.as_array(x.holder) for x in watched if x.get is bindings.memory]
    if values + sum(each.size for each in arrays) >= _MANY:
        size = sum(each.nbytes for each in arrays)
        yield f"each call checks {values:,} Python values and {size:,} bytes of arrays"
