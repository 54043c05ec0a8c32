"""What a run of a function has read of the objects that it met.

Objects are known by their ids, since none that the function made may be kept alive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dis import Instruction
from types import BuiltinMethodType, CodeType
from typing import Any, Final, NamedTuple

import numpy as np

from opwright.runtime.compiler.state.bindings import CONTAINERS, is_atom, items, layout
from opwright.runtime.compiler.state.bytecode import Names, names_used, nested
from opwright.runtime.compiler.state.objects import identity, is_array
from opwright.runtime.core.tensor import TensorBase

_FEW: Final = 256  # items; a longer container is gone through only once


class Run(NamedTuple):
    code: CodeType
    scope: dict[str, Any]
    steps: dict[int, Instruction]  # those that ran, by offset


class Reads:
    def __init__(self) -> None:
        self.runs: dict[tuple[int, int], Run] = {}  # by the ids of code and scope
        self.order: list[Instruction] = []  # each of those, as it first ran
        self.attributes: set[str] = set()  # given to `getattr`
        self.loose: set[str] = set()  # attributes whose values were lost sight of
        self.whole: set[int] = set()  # given to code that cannot be followed
        self.listed: set[int] = set()  # containers, of which any item may be read
        self.sized: set[int] = set()
        self.written: set[int] = set()  # by `[]` or `append`
        self.keys: dict[int, set[Any]] = defaultdict(set)
        # By the owner of the memory: the views that NumPy has read, and one for each
        # time that Opwright was given one.
        self.computed: dict[int, dict[Any, Any]] = defaultdict(dict)
        self.handed: dict[int, list[Any]] = defaultdict(list)
        self._long: dict[int, Any] = {}

    def names(self, code: CodeType, scope: dict[str, Any]) -> Names | None:
        """Those used by what ran of this code, and of the functions inside it, if any."""
        runs = [self.runs.get((id(each), id(scope))) for each in nested(code)]
        steps = [step for run in runs if run for step in run.steps.values()]
        return names_used(steps) if steps else None

    def carried(self) -> set[str]:
        return names_used(self.order).carried | self.attributes

    def consume(self, value: Any, passed: Container[int] = ()) -> None:
        """Any of `value` may have been read, but for what was `passed` to followed code."""
        for each in self._within(value, passed):
            if is_array(each):
                start = each.ctypes.data if isinstance(each, np.ndarray) else id(each)
                self.computed[identity(each)].setdefault((start, layout(each)), each)
            else:
                self.whole.add(id(each))

    def hand_over(self, value: Any) -> set[int]:
        """Opwright was given `value`. The result has the identity of each of its leaves."""
        leaves = self._within(value, ())
        for each in filter(is_array, leaves):
            self.handed[identity(each)].append(each)
        return set(map(identity, leaves))

    def _within(self, value: Any, passed: Container[int]) -> list[Any]:
        leaves, seen, rest = [], set(), [value]
        while rest:
            kind = type(each := rest.pop())
            if is_atom(each) or issubclass(kind, TensorBase):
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
            leaves.append(each)
        return [each for each in leaves if type(each) not in CONTAINERS]
