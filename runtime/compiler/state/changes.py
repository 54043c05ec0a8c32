"""What a function changed while it was captured, and whether it also used that."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, Final

from opwright.runtime.compiler.state import bindings
from opwright.runtime.compiler.state.bindings import Binding, all_hold
from opwright.runtime.compiler.state.reads import Reads
from opwright.runtime.compiler.state.walker import Walk

_ARRAYS: Final = (bindings.elements, bindings.memory)
_CONTENTS: Final = (*_ARRAYS, bindings.items, bindings.length)


class Changes:
    """Between the walk `before` a capture, which may have ended early, and that `after`."""

    def __init__(self, before: Walk, after: Walk, reads: Reads | None) -> None:
        self._before, self._after, self._reads = before, after, reads
        self._broken = [each for each in before.found.values() if not all_hold([each])]
        self._places: set[Any] = set()
        for get, holder, key, _ in self._broken:
            if get in _CONTENTS:
                self._places.add(id(holder))
            else:
                keys = key if get is bindings.lacks else [key]
                self._places |= {(id(holder), each) for each in keys}

    def __contains__(self, binding: Binding) -> bool:
        holder = id(binding.holder)
        return holder in self._places or (holder, binding.key) in self._places

    def names_used(self) -> set[str]:
        """The variables and attributes that changed after it had used their values."""
        before, after = self._before, self._after
        names: set[Any] = set()
        for each in self._broken:
            if each.get is bindings.lacks:
                names |= each.key & each.holder.keys()
            names.add(after.variables.get(each.place))
        if not before.is_complete:
            unseen = after.variables.keys() - before.found.keys()
            names |= {after.variables[place] for place in unseen} & after.stored
        return names & after.carried

    def objects_used(self) -> Iterator[str]:
        """The same for containers, arrays and iterators."""
        reads = self._reads
        for each in self._broken:
            if each.get in _CONTENTS or type(each.holder) is list:
                if reads is None or _is_read_where_changed(each, reads):
                    yield type(each.holder).__name__
        for each in self._after.found.values() if reads else ():
            assert reads is not None
            if id(each.holder) in reads.written and id(each.holder) in reads.keys:
                if not self._before.has_seen_all_of(each.holder):
                    yield type(each.holder).__name__
        if self._after.advances:
            yield "iterator"


def _is_read_where_changed(changed: Binding, reads: Reads) -> bool:
    get, holder, key, then = changed
    keys, is_sized = reads.keys.get(id(holder), set()), id(holder) in reads.sized
    if get in _ARRAYS or id(holder) in reads.listed:
        return True
    if get is operator.getitem:
        return key in keys or key - len(holder) in keys
    if get is bindings.length or type(holder) is not dict:
        return is_sized or bool(keys)
    size = len(then) // 2
    old = dict(zip(then[:size], then[size:], strict=True))
    return (is_sized and size != len(holder)) or any(
        [old.get(each, old) is not holder.get(each, old) for each in keys]
    )
