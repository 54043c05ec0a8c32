"""A compiled call that needs nothing but its kernels, written out as one function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, Final

import numpy as np

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.flat import Flat
from opwright.runtime.compiler.state.bindings import (
    MISSING,
    Binding,
    Items,
    all_hold,
    class_of,
    has_layout,
    is_atom,
    lacks,
    length,
    memory,
)
from opwright.runtime.core.keys import signed_repr
from opwright.runtime.core.source import Source
from opwright.runtime.core.storage import wrap
from opwright.runtime.core.tape import recording
from opwright.runtime.core.trees import Structure, unflatten_tree

MOST_WRITTEN_OUT: Final = 256  # bindings; more take longer to compile than to check
MOST_PAIRED: Final = 8  # arguments; more are told apart sooner by a set
_PLAIN: Final = frozenset([int, float, bool, str, type(None)])
_OWN_NAMES: Final = {"__code__", "__dict__", "cell_contents"}


def describe(values: Iterable[Any], key: list[Any], arrays: list[Any]) -> bool:
    """Collect the key of the shortcut for these arguments, and their arrays.

    False means that some value is unusual, or that autodiff or a trace may follow it.
    """
    for value in values:
        kind = type(value)
        if kind is Tensor:
            array = value._data
            strides = getattr(array, "strides", None)
            if strides is None or (value._node and recording()):
                return False
            key += value._key, strides
            arrays.append(array)
        elif kind is np.ndarray:
            key += kind, value.shape, value.dtype, value.strides
            arrays.append(value)
        elif kind in _PLAIN:
            key += kind, signed_repr(value) if kind is float else value
        elif kind is list or kind is tuple or kind is dict:
            key += kind, len(value)
            items = [*value, *value.values()] if kind is dict else value
            if not describe(items, key, arrays):
                return False
        else:
            return False
    return True


class Shortcut(Source):
    """Writes a function of the tuple of arguments, for those that have the same key.

    For any others, or once it is stale, the function returns `NotImplemented`.
    """

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        super().__init__()
        self.arrays: list[str] = []  # for the kernels
        self.require(f"len(a) == {len(arguments)}")
        self._alike: dict[Any, list[tuple[str, Any]]] = {}  # arguments, by their kind
        self._expect_items("a", arguments, "a")
        for group in self._alike.values():
            self._expect_repeats(group)

    def require(self, *conditions: str) -> None:
        self.lines.append(f"if not ({' and '.join(conditions)}): return NotImplemented")

    def _expect_items(self, name: str, items: Sequence[Any], source: str) -> None:
        names = [f"{name}_{at}" for at in range(len(items))]
        self.lines.append(f"[{', '.join(names)}] = {source}")
        for each, item in zip(names, items, strict=True):
            self._expect(each, item)

    def _expect_repeats(self, group: list[tuple[str, Any]]) -> None:
        """The function may have asked whether one of these arguments `is` another."""
        firsts: dict[int, str] = {}
        for name, given in group:
            if (first := firsts.setdefault(id(given), name)) != name:
                self.require(f"{name} is {first}")
        names = list(firsts.values())
        if len(names) > MOST_PAIRED:
            ids = ", ".join(f"id({name})" for name in names)
            self.require(f"len({{{ids}}}) == {len(names)}")
        elif len(names) > 1:
            self.require(*[f"{a} is not {b}" for a, b in combinations(names, 2)])

    def _expect(self, name: str, given: Any) -> None:
        kind, value = type(given), self.value
        self.require(f"type({name}) is {value(kind)}")
        if kind is Tensor:
            self.read(name, given)
            self._alike.setdefault(given._key, []).append((name, given))
        elif kind is np.ndarray:
            facts = "shape", "dtype", "strides"
            self.require(*[f"{name}.{x} == {value(getattr(given, x))}" for x in facts])
            self.arrays.append(name)
            self._alike.setdefault(given.shape, []).append((name, given))
        elif kind is float:
            self.require(f"{value(signed_repr)}({name}) == {value(signed_repr(given))}")
        elif kind in _PLAIN:
            self.require(f"{name} == {value(given)}")
        else:
            self.require(f"len({name}) == {len(given)}")
            if kind is dict:
                items = [*given, *given.values()]
                self._expect_items(name, items, f"[*{name}, *{name}.values()]")
            else:
                self._expect_items(name, given, name)

    def read(self, name: str, like: Tensor) -> None:
        """The kernels take the array that the tensor `name` has at the call."""
        array = f"x{len(self.arrays)}"
        self.require(
            f"{name}._key is {self.value(like._key)}",
            f"({array} := {name}._data).strides == {self.value(like._data.strides)}",
            self.unfollowed(name),
        )
        self.arrays.append(array)

    def unfollowed(self, name: str) -> str:
        return f"not ({name}._node and {self.value(recording)}())"

    def depend_on(self, bindings: list[Binding]) -> None:
        if len(bindings) > MOST_WRITTEN_OUT:
            self.require(self._all_hold(bindings))
        elif bindings:
            same = " and ".join(map(self._holds, bindings))
            self.lines.append("try:")
            self.lines.append(f"    if not ({same}): return NotImplemented")
            self.lines.append(f"except {self.value(MISSING)}: return NotImplemented")

    def _all_hold(self, bindings: list[Binding]) -> str:
        return f"{self.value(all_hold)}({self.value(bindings)})"

    def _holds(self, binding: Binding) -> str:
        get, holder, key, then = binding
        if get is memory or type(then) is Items:
            return self._all_hold([binding])
        name, value = self.value(holder), self.value
        if get is length:
            return f"len({name}) == {value(then)}"
        if get is has_layout and type(holder) is np.ndarray:
            return f"({name}.shape, {name}.strides, {name}.dtype) == {value(key)}"
        if get is class_of:
            return f"type({name}) is {value(then)}"
        if get is lacks:
            return f"{value(key.isdisjoint)}({name})"
        if get is operator.getitem:
            now = f"{name}[{value(key)}]"
        elif get is getattr and key in _OWN_NAMES:
            now = f"{name}.{key}"
        else:
            now = f"{value(get)}({name}, {value(key)})"
        same = f"{now} is {value(then)}"
        return f"({same} or {self._all_hold([binding])})" if is_atom(then) else same

    def calling(
        self, run: Callable[..., Any], flat: Flat, structure: Structure
    ) -> Callable[[tuple[Any, ...]], Any]:
        """The function, which ends with `run` of `flat`."""
        value, names = self.value, [f"y{at}" for at in range(len(flat.metas))]
        call = f"{value(run)}({', '.join(self.arrays)})"
        if any([meta.symbolic for meta in flat.metas]):
            call, results = f"{value(flat.wrapped)}({call})", names
        else:
            pairs = zip(names, flat.metas, strict=True)
            results = [f"{value(wrap)}({name}, {value(meta)})" for name, meta in pairs]
        result = "".join(f"{each}, " for each in results)
        if structure is None:
            [result] = results
        elif structure == flat.program.out_structure:
            result = f"({result})"
        else:
            result = f"{value(unflatten_tree)}({value(structure)}, [{result}])"
        self.lines += [f"[{', '.join(names)}] = {call}", f"return {result}"]
        return self.function("a")
