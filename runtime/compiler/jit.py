"""`jit`: a function that compiles itself for each kind of arguments that it meets."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from types import MethodType
from typing import Any, Final, overload
from weakref import WeakSet

import numpy as np

from opwright.generated.tensor import Tensor
from opwright.runtime.compiler.arguments import exactly, flatten_in_order, with_tensors
from opwright.runtime.compiler.entry import MOST_ATTEMPTS, Entry
from opwright.runtime.compiler.shortcuts import describe
from opwright.runtime.compiler.state.watch import Watch
from opwright.runtime.compiler.targets import check_target, find_bridge
from opwright.runtime.core import library
from opwright.runtime.core.capturing import Graph, capturing
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.errors import ArgumentError, OpError, TraceError
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.storage import watches
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import UnknownHistory, ambient
from opwright.runtime.core.trees import Structure, flatten_tree, unflatten_tree
from opwright.runtime.core.views import fresh
from opwright.runtime.graph import repeats
from opwright.runtime.graph.calling import interleave
from opwright.runtime.graph.capturing import capture
from opwright.runtime.graph.program import Program

ENTRIES_KEPT: Final = 64  # for each function
_ambient = ambient.get
_functions: WeakSet[Jitted] = WeakSet()


@overload
def jit(f: Callable[..., Any], target: str | None = None, **options: Any) -> Jitted: ...
@overload
def jit(
    *, target: str | None = None, **options: Any
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(f: Any = None, target: str | None = None, **options: Any) -> Any:
    """`f`, a function or a `Program`, compiled into fused kernels.

    Tensors and arrays among the arguments may vary. For other shapes or dtypes, or
    another value of any other argument, `f` is captured again. The target is by default
    that of the arguments' device. One with bridges, such as `"onnxruntime"`, takes
    `options`.
    """
    check_target(target)
    if f is None:
        return functools.partial(jit, target=target, **options)
    if not callable(f):
        raise ArgumentError(f"jit needs a function, not {type(f).__name__}")
    return Jitted(f, target, options)


class Jitted:
    def __init__(
        self,
        function: Callable[..., Any],
        target: str | None,
        options: dict[str, Any] | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._target, self._options = function, target, options or {}
        self._new_entry = self._entry_maker()
        self._entries: dict[Any, Entry] = {}
        self._uncompiled: dict[Any, None] = {}  # calls that read `requires_grad`
        self._shortcuts: dict[Any, Callable[..., Any]] = {}
        self._latest: Callable[..., Any] = _no_shortcut  # tried before any lookup
        _functions.add(self)

    def _entry_maker(self) -> Callable[..., Entry]:
        target = self._target
        if entries := find_bridge(target):
            return entries(self._options)
        if self._options:
            raise ArgumentError(f"this target has no option {min(self._options)!r}")
        return lambda program: Entry(program, target)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not (kwargs or watches or _ambient()):
            if (result := self._latest(args)) is not NotImplemented:
                return result
        result = self._compiled(args, kwargs)
        if result is not NotImplemented:
            return result
        args, kwargs = with_tensors((args, kwargs))
        return self._function(*args, **kwargs)

    def _compiled(self, args: Any, kwargs: Any) -> Any:
        """The result, or `NotImplemented` if the ops must be seen one by one."""
        if _ambient():
            return self._transformed(args, kwargs)
        parts: list[Any] = []
        arrays: list[Any] = []
        is_simple = not (kwargs or watches) and describe(args, parts, arrays)
        key = (*parts, *repeats.firsts(arrays)) if is_simple else None
        if shortcut := self._shortcuts.get(key):
            if (result := shortcut(args)) is not NotImplemented:
                self._latest = shortcut
                return result
        if key is None and _is_traced(args, kwargs):
            return self._transformed(args, kwargs)
        entry, tensors = self._entry(args, kwargs)
        if entry is None:
            return NotImplemented
        # An array that had to be converted is not the one that kernels read.
        if key is not None and all(map(_is_alike, arrays, tensors)):
            if shortcut := entry.shortcut(args, arrays):
                self._latest = remember(self._shortcuts, key, shortcut, ENTRIES_KEPT)
        return entry(tensors)

    def _transformed(self, args: Any, kwargs: Any) -> Any:
        if capturing():
            return NotImplemented
        from opwright.runtime.compiler.nesting import has_values

        if not has_values(_tensors_among(args, kwargs)):
            return NotImplemented
        try:
            entry, tensors = self._entry(args, kwargs)
        except OpError:  # under `grad` alone, it may branch on a value
            return NotImplemented
        return entry.transformed(tensors) if entry else NotImplemented

    def _entry(
        self, args: Any, kwargs: Any, takes_metas: bool = False
    ) -> tuple[Entry | None, list[Any]]:
        leaves: list[Any] = []
        names: list[Any] = []
        given = (args, kwargs) if kwargs else (args,)
        structure = flatten_in_order(given, leaves, names)
        tensors: list[Any] = []
        statics: dict[int, Any] = {}
        keys: list[Any] = [(structure, *names)]
        for leaf in leaves:
            if isinstance(leaf, TensorBase | np.ndarray):
                tensor = fresh(asarray(leaf))
                tensors.append(tensor)
                keys.append(tensor._meta)
            elif takes_metas and isinstance(leaf, TensorMeta):
                tensors.append(leaf)
                keys.append(leaf)
            else:
                statics[len(keys) - 1] = leaf
                keys.append(exactly(leaf))
        passed = [leaf for at, leaf in enumerate(leaves) if at not in statics]
        firsts = repeats.firsts(passed)
        try:
            entry = self._entries.get(key := (*keys, *firsts))
        except TypeError as error:
            raise ArgumentError(
                f"an argument of a compiled function that is no tensor must be "
                f"hashable: {error}"
            ) from None
        is_futile = (
            entry.attempts >= MOST_ATTEMPTS if entry else key in self._uncompiled
        )
        if is_futile and not takes_metas:
            return None, []
        if entry is None or not entry.is_current():
            state = Watch([self._function, *statics.values(), *names])
            try:
                program, graph = self._captured(
                    structure, tensors, statics, firsts, state
                )
            except UnknownHistory:
                if takes_metas:
                    raise
                self._entries.pop(key, None)
                return remember(self._uncompiled, key, None, ENTRIES_KEPT), []
            if any(tensor._key is None for tensor in program.constants.values()):
                return None, []  # it closes over a tensor of some transform
            previous, entry = entry, self._new_entry(program)
            entry.watch(state, graph, previous)
            remember(self._entries, key, entry, ENTRIES_KEPT)
        if entry.program.updates:
            for value, leaf in zip(entry.program.inputs, passed, strict=True):
                if value in entry.program.updates and isinstance(leaf, np.ndarray):
                    raise ArgumentError(
                        "an argument that is changed in place must be a Tensor, not an array"
                    )
        return entry, tensors

    def _captured(
        self,
        structure: Structure,
        tensors: list[Any],
        statics: dict[int, Any],
        firsts: list[int],
        state: Watch,
    ) -> tuple[Program, Graph]:
        returned: list[Any] = []

        def on_tensors(*lazy: Tensor) -> list[Any]:
            before = list(interleave([lazy[at] for at in firsts], statics))
            args, *kwargs = given = unflatten_tree(structure, before)
            with state.running():
                result = self._function(*args, **(kwargs[0] if kwargs else {}))
            after: list[Any] = []
            is_same = flatten_in_order(given, after, []) == structure
            if not is_same or not all(map(operator.is_, before, after)):
                raise TraceError(
                    "the function changes a list or dict among its arguments, which a "
                    "compiled call cannot do; change a copy, and return that"
                )
            leaves: list[Any] = []
            returned.extend([flatten_in_order(result, leaves, []), capturing()])
            return leaves

        on_tensors.__name__ = getattr(self, "__name__", "a compiled function")
        program = capture(on_tensors, *[getattr(t, "_meta", t) for t in tensors])
        return replace(program, out_structure=returned[0]), returned[1]

    def explain(self, /, *args: Any, code: str | None = None, **kwargs: Any) -> str:
        """The kernels for such arguments, and the ops that were left out, with why.

        A `TensorMeta` may stand for a tensor. With no arguments, it is about the latest
        kind of call. `code` adds each kernel's `"source"` or `"assembly"`.
        """
        if code not in (None, "source", "assembly"):
            raise ArgumentError(f"code must be 'source' or 'assembly', not {code!r}")
        entry: Entry | None
        if self._entries and not args and not kwargs:
            entry = list(self._entries.values())[-1]
            tensors = [None] * len(entry.program.inputs)
        else:
            if any(
                getattr(x, "symbolic", False) for x in flatten_tree((args, kwargs))[0]
            ):
                raise ArgumentError("explain needs sizes that are numbers, not names")
            entry, tensors = self._entry(args, kwargs, takes_metas=True)
        if entry is None or _is_traced(args, kwargs):
            raise ArgumentError("explain cannot take traced tensors")
        return entry.explain(tensors, code)

    def clear_cache(self) -> None:
        """Capture the function again at the next call."""
        self._entries.clear()
        self._uncompiled.clear()
        self._shortcuts.clear()
        self._latest = _no_shortcut
        self._new_entry = self._entry_maker()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return Jitted, (self._function, self._target, self._options)


def _tensors_among(*arguments: Any) -> list[Tensor]:
    leaves: list[Any] = []
    flatten_in_order(arguments, leaves, [])
    return [fresh(leaf) for leaf in leaves if type(leaf) is Tensor]


def _is_traced(*arguments: Any) -> bool:
    return any([tensor._key is None for tensor in _tensors_among(*arguments)])


def _is_alike(array: Any, tensor: Tensor) -> bool:
    return (array.dtype, array.strides) == (tensor.dtype, tensor._data.strides)


def _no_shortcut(arguments: Any) -> Any:
    return NotImplemented


def _clear_caches() -> None:
    for function in list(_functions):
        function.clear_cache()


library.listeners.append(_clear_caches)
