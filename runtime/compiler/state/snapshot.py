"""Whether something that a function read is what it was before the function ran."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from opwright.runtime.compiler.state.bindings import (
    MAPPINGS,
    Binding,
    all_hold,
    class_of,
    memory,
)
from opwright.runtime.compiler.state.objects import identity


class Snapshot:
    """It keeps a copy of each container, so it can tell of any item."""

    def __init__(self, bindings: Iterable[Binding]) -> None:
        self._copies: dict[int, Any] = {}
        self._bindings: dict[Any, list[Binding]] = defaultdict(list)
        for each in bindings:
            self._bindings[_place(each)].append(each)
            if id(holder := each.holder) in self._copies:
                continue
            if type(holder) in MAPPINGS:
                self._copies[id(holder)] = dict(holder)
            elif type(holder) in (list, deque):
                self._copies[id(holder)] = list(holder)

    def held(self, binding: Binding) -> bool | None:
        """Whether it held then, too. None means that it was not looked at."""
        get, holder, key, value = binding
        if id(holder) in self._copies and get not in (getattr, class_of):
            return all_hold([Binding(get, self._copies[id(holder)], key, value)])
        then = self._bindings.get(_place(binding))
        return all_hold(then) if then else None


def _place(binding: Binding) -> Any:
    """All the views of an array count as one."""
    return identity(binding.holder) if binding.get is memory else binding.place
