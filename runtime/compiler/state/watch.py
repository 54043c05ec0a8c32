"""What one capture depends on: all that it read, given what the function changed."""

from __future__ import annotations

import operator
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakValueDictionary

from opwright.runtime.compiler.state import bindings
from opwright.runtime.compiler.state.bindings import Binding, all_hold, observe
from opwright.runtime.compiler.state.objects import identity
from opwright.runtime.compiler.state.reads import Reads
from opwright.runtime.compiler.state.tracer import Tracer
from opwright.runtime.compiler.state.walker import Walk
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.errors import TraceError

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

MOST_PREVIEWED: Final = 10_000  # objects, by the walk before a capture
MOST_GUESSED: Final = 20_000  # objects, by the one after it if no tracer has helped
_MANY: Final = 1000  # values, from which `explain` tells of the cost
_CONTENTS: Final = (bindings.items, bindings.elements, bindings.memory, bindings.length)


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
        changed = [each for each in before.found.values() if not all_hold([each])]
        graph = capturing()
        if any([getattr(t._data, "trace", None) is graph for t in after.tensors]):
            # Another capture could only stumble on the lazy tensor that was kept.
            kept = set(map(id, after.tensors))
            self._replaced = [t for t in before.tensors if id(t) not in kept]
        elif carried := sorted(
            {*_carried(changed, after, reads), *_unforeseen(before, after, reads)}
        ):
            self.obstacle = f"it uses and changes {' and '.join(carried)}"
        if not after.is_complete:
            self.obstacle = "it could not be followed, and names too much to watch"
        if not self.obstacle:
            self._found += _sharing(after, changed, shared)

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


def _carried(changed: list[Binding], after: Walk, reads: Reads | None) -> Iterator[str]:
    """What has changed of which the function used the earlier value."""
    for each in changed:
        holder = each.holder
        if each.get is bindings.lacks:
            names = each.key & holder.keys()
        else:
            names = {after.variables.get(each.place)}
        yield from map(repr, names & after.carried)
        if each.get in _CONTENTS or type(holder) is list:
            if reads is None or _is_read_where_changed(each, reads):
                yield f"a {type(holder).__name__}"
    if after.advances:
        yield "an iterator"


def _unforeseen(before: Walk, after: Walk, reads: Reads | None) -> Iterator[str]:
    """What the code both uses and stores, where the first walk stopped short of it."""
    for place, (_, holder, _, _) in after.found.items():
        if place in before.found:
            continue
        name = after.variables.get(place)
        if name in after.carried and name in after.stored and not before.is_complete:
            yield repr(name)
        elif reads and id(holder) in reads.written and id(holder) in reads.keys:
            if not before.is_complete or len(holder) > MOST_PREVIEWED:
                yield f"a {type(holder).__name__}"


def _is_read_where_changed(changed: Binding, reads: Reads) -> bool:
    get, holder, key, then = changed
    keys = reads.keys.get(id(holder), set())
    if get is operator.getitem:
        return key in keys or key - len(holder) in keys
    if type(holder) is list:  # `append` alone reads nothing of it
        return any([id(holder) in x for x in (reads.keys, reads.sized, reads.listed)])
    if get is not bindings.items or type(holder) is not dict:
        return bool(keys) or id(holder) in reads.sized
    size = len(then) // 2
    old = dict(zip(then[:size], then[size:], strict=True))
    return (id(holder) in reads.sized and size != len(holder)) or any(
        [old.get(each, old) is not holder.get(each, old) for each in keys]
    )


def _sharing(
    after: Walk, changed: list[Binding], shared: dict[Any, _Scratch]
) -> Iterator[Binding]:
    """All that was read, as the function left it."""
    own: set[Any] = set()
    for get, holder, key, _ in changed:
        if get in _CONTENTS:
            own.add(id(holder))
        else:
            own |= {(id(holder), x) for x in (key if get is bindings.lacks else [key])}
    for each in after.found.values():
        if id(each.holder) in own or (id(each.holder), each.key) in own:
            scratch = _scratch[each.place] = shared.get(each.place, _Scratch(each))
            scratch.binding = each
            each = Binding(_is_as_left, scratch, None, True)
        yield each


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
