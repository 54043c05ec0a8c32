"""What a run of a function has read of the objects that it met.

Objects are known by their ids, since none that the function made may be kept alive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from types import BuiltinMethodType, CodeType
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.state.bindings import CONTAINERS, is_atom, items, layout
from opwright.runtime.compiler.state.objects import identity, is_array
from opwright.runtime.core.tensor import TensorBase

_FEW: Final = 256  # items; a longer container is gone through only once


class Reads:
    def __init__(self) -> None:
        self.runs: dict[tuple[int, int], tuple[CodeType, Any]] = {}  # code and scope
        self.variables: dict[int, set[str]] = defaultdict(set)  # by scope
        self.cells: set[str] = set()
        self.attributes: dict[int, set[str]] = defaultdict(set)
        self.loose: set[str] = set()  # attributes whose values were lost sight of
        self.whole: set[int] = set()  # given to code that cannot be followed
        self.keys: dict[int, set[Any]] = defaultdict(set)
        self.sized: set[int] = set()
        self.listed: set[int] = set()  # containers, of which any item may be read
        self.unpacked: set[int] = set()  # the lengths of such items as were unpacked
        self.may_unpack_arrays = False
        # Attributes and items that the function has stored, and so does not depend on.
        self.assigned: set[tuple[int, Any]] = set()
        # By the owner of the memory: the views that NumPy has read, and one for each
        # time that Opwright was given one.
        self.computed: dict[int, dict[Any, Any]] = defaultdict(dict)
        self.handed: dict[int, list[Any]] = defaultdict(list)
        self._long: dict[int, Any] = {}

    def has_run(self, function: Any) -> bool:
        return (id(function.__code__), id(function.__globals__)) in self.runs

    def consume(self, value: Any, passed: Container[int] = ()) -> None:
        """Any of `value` may have been read, but for what was `passed` to followed code."""
        for each in self._within(value, passed):
            if is_array(each):
                start = each.ctypes.data if isinstance(each, np.ndarray) else id(each)
                self.computed[identity(each)].setdefault((start, layout(each)), each)
            else:
                self.whole.add(id(each))

    def hand_over(self, values: list[Any]) -> set[int]:
        """Opwright was given these. The result has the identity of each of their leaves."""
        leaves = [each for value in values for each in self._within(value, ())]
        for each in filter(is_array, leaves):
            self.handed[identity(each)].append(each)
        return set(map(identity, leaves))

    def _within(self, value: Any, passed: Container[int]) -> list[Any]:
        leaves, seen, rest = [], set(), [value]
        while rest:
            kind = type(each := rest.pop())
            if issubclass(kind, TensorBase) or is_atom(each):
                continue
            if id(each) in seen or identity(each) in passed:
                continue
            if issubclass(kind, CONTAINERS):
                if id(each) in self._long:
                    self.whole.add(id(each))
                    continue
                seen.add(id(each))
                self.listed.add(id(each))
                rest += (held := items(each))
                if len(held) > _FEW:
                    self._long[id(each)] = each
            elif kind is BuiltinMethodType:
                rest.append(each.__self__)
            if kind not in CONTAINERS:
                leaves.append(each)
        return leaves
