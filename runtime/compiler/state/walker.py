"""The walk from a function to all that its code can read."""

from __future__ import annotations

import gc
import operator
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Set
from contextvars import ContextVar
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.state import bindings, bytecode, objects
from opwright.runtime.compiler.state.bindings import (
    CONTAINERS,
    Binding,
    observe,
)
from opwright.runtime.compiler.state.bytecode import Names, is_library, is_ours
from opwright.runtime.compiler.state.objects import module_of
from opwright.runtime.compiler.state.reads import Reads
from opwright.runtime.core.tensor import TensorBase

_FEW_ITEMS: Final = 8  # of a list; so few are checked sooner one by one
_MAKERS: Final = ("__init__", "__post_init__")


class Walk:
    """It takes each variable, attribute and item that the code names.

    `reads` says which instructions ran, and what they read of containers and arrays.
    An object is `whole` if it came to code that was not followed; without `reads`,
    each is. The walk ends early once it has met `most` objects, and skips the contents
    of a container or array with more than `longest` items.
    """

    def __init__(
        self,
        roots: list[Any],
        reads: Reads | None = None,
        most: int = sys.maxsize,
        longest: int = sys.maxsize,
    ) -> None:
        self.found: dict[Any, Binding] = {}  # by place
        self.variables: dict[Any, str] = {}  # the places that have names
        self.carried = reads.carried() if reads else set()  # as in `Names`
        self.stored: set[str] = set()
        self.updated: set[str] = set()
        self.advances = False  # the code may advance an iterator
        self.tensors: list[Any] = []
        self.handed: dict[int, list[Any]] = {}  # as in `Reads`
        self.is_exact = True  # nothing was met of which `reads` would take less
        self._reads, self._longest = reads, longest
        self._names = set(reads.attributes if reads else ())
        # Whether the code may use attributes that it does not name.
        self._is_reflective = bool(self._names & objects.REFLECTIVE_NAMES)
        self._seen: dict[int, tuple[Any, bool]] = {}
        self._classes: set[tuple[int, bool, bool]] = set()
        self._queue: deque[tuple[Any, bool]] = deque()
        self._holders: list[Callable[[], None]] = []  # each follows the names so far
        self._open: dict[int, Any] = {}  # the dicts of instances, classes and modules
        for root in roots:
            self._reach(root)
        for run in reads.runs.values() if reads else ():
            self._code(bytecode.names_used(run.steps.values()), run.scope)
        while self._queue and len(self._seen) < most:
            self._visit(*self._queue.popleft())
            for follow in () if self._queue else self._holders:
                follow()
        self.is_complete = not self._queue
        self.is_exact &= self.is_complete and not self._is_reflective
        if self.is_complete:
            self._watch_absent()
        self._holders.clear()

    def has_seen_all_of(self, container: Any) -> bool:
        return self.is_complete and len(container) <= self._longest

    def _watch_absent(self) -> None:
        """A new attribute would hide that of a class."""
        shared: dict[frozenset[str], frozenset[str]] = {}
        for own in self._open.values():
            if absent := frozenset(self._names - own.keys()):
                self._watch(bindings.lacks, own, shared.setdefault(absent, absent))

    def _reach(self, value: Any, whole: bool = False) -> None:
        if not bindings.is_atom(value):
            whole = whole or self._reads is None or id(value) in self._reads.whole
            if id(value) not in self._seen or whole > self._seen[id(value)][1]:
                self._seen[id(value)] = value, whole
                self._queue.append((value, whole))

    def _watch(self, get: Any, holder: Any, key: Any = None) -> Any:
        place = get, id(holder), key
        if place not in self.found:
            self.found[place] = observe(get, holder, key)
        return self.found[place].value

    def _entry(self, mapping: Any, key: Any) -> Any:
        get = operator.getitem if key in mapping else operator.contains
        return self._watch(get, mapping, key)

    def _variable(self, mapping: Any, name: str) -> Any:
        self.variables[operator.getitem, id(mapping), name] = name
        return self._entry(mapping, name)

    def _visit(self, source: Any, whole: bool) -> None:
        kind = type(source)
        if objects.is_reflective(source) and (whole or kind is not BuiltinFunctionType):
            self._is_reflective = True
        if issubclass(kind, TensorBase):
            self.tensors.append(source)
            self._holders.append(partial(self._gradient, source))
        elif kind is FunctionType:
            self._function(source)
        elif kind is MethodType:
            self._reach(source.__self__, whole)
            self._reach(source.__func__)
        elif kind is partial:
            self._reach(source.func)
            for each in source.args, source.keywords:
                self._items(each, whole=not bytecode.is_followed(source.func))
        elif issubclass(kind, ModuleType):
            if is_library(vars(source).get("__name__")):
                self._follow(partial(self._entry, vars(source)), vars(source).keys)
            else:
                self._attributes(vars(source), whole)
        elif issubclass(kind, type):
            self._class(source, whole, is_called=True)
        elif is_ours(module_of(kind)):
            self._reach(getattr(source, "__wrapped__", None))
        elif objects.is_outside(kind):
            return
        elif objects.is_iterator(kind):
            self.is_exact = False
            self.advances |= self._reads is None or id(source) in self._reads.whole
        else:
            self._object(source, whole)

    def _gradient(self, tensor: Any) -> None:
        if "grad" in self._names and tensor._key is not None:
            self._reach(self._watch(getattr, tensor, "grad"))

    def _function(self, function: Any) -> None:
        code, scope = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if is_library(module := scope.get("__name__")):
            if function is os.getenv:
                self._reach(os.environ)
            # It may wrap a function of the user's, as `grad` does.
            for held in gc.get_referents(*cells.values()):
                if callable(held) or not is_ours(module):
                    self._reach(held, not is_ours(module))
            return
        if own := vars(function):
            self._follow(partial(self._variable, own), own.keys)
        names = self._reads.names(code, scope) if self._reads else bytecode.names(code)
        if names is None:
            return
        self._code(names, scope)
        for name in names.variables & cells.keys():
            self.variables[getattr, id(cells[name]), "cell_contents"] = name
            self._reach(self._watch(getattr, cells[name], "cell_contents"))
        self._watch(getattr, function, "__code__")
        for key in "__defaults__", "__kwdefaults__":
            if getattr(function, key):
                self._items(self._watch(getattr, function, key), False)

    def _code(self, names: Names, scope: dict[str, Any]) -> None:
        self._names |= names.attributes
        self.stored |= names.stored
        self.updated |= names.updated
        if self._reads is None:
            self.carried |= names.carried
        self._is_reflective |= bool(names.attributes & objects.REFLECTIVE_NAMES)
        self.is_exact &= not (names.modules or names.stored)
        builtins = scope.get("__builtins__", {})
        builtins = getattr(builtins, "__dict__", builtins)
        for name in names.variables:
            if name in scope or name in builtins:
                self._variable(scope, name)
                self._reach(scope.get(name, builtins.get(name)))
        if names.variables & {"globals", "eval"}:
            self._reach(scope)
        for name in names.modules:
            for module in objects.imported(name, scope):
                self._reach(module)

    def _class(self, kind: type, whole: bool, is_called: bool = False) -> None:
        if (id(kind), whole, is_called) in self._classes:
            return
        self._classes.add((id(kind), whole, is_called))
        for base in kind.__mro__:
            if not is_library(module_of(base)):
                self.is_exact = False
                special = {
                    key
                    for key, value in vars(base).items()
                    if key[:2] == key[-2:] == "__" and self._may_run(value)
                    if is_called or self._reads or key not in _MAKERS
                }
                unseen = special | objects.named_by_library(type(base))
                self._attributes(vars(base), whole, unseen)
        self._class(type(kind), False)

    def _may_run(self, method: Any) -> bool:
        if self._reads is None or type(method) is not FunctionType:
            return callable(method) or hasattr(method, "__func__")
        return (id(method.__code__), id(method.__globals__)) in self._reads.runs

    def _object(self, source: Any, whole: bool) -> None:
        kind: type = type(source)
        own = objects.own_attributes(source)
        self.is_exact &= kind is tuple or (callable(source) and not own)
        if issubclass(kind, CONTAINERS):
            self._container(source, whole)
        elif objects.is_array(source) or issubclass(kind, np.ndarray):
            self._array(source, whole)
        elif kind is ContextVar:
            self._reach(self._watch(bindings.in_this_context, source), True)
        elif issubclass(kind, weakref.ref):
            self._reach(self._watch(bindings.referent, source), True)
        elif objects.has_memory(source):
            self._contents(source)
        elif objects.holds_unnamed(kind):
            for each in gc.get_referents(source):
                self._reach(None if each is own else each, True)
        if own is not None or objects.slots_of(kind) or not is_library(module_of(kind)):
            self._instance(source, own, whole)

    def _instance(self, source: Any, own: Any, whole: bool) -> None:
        kind: type = type(source)
        unseen, slots = objects.named_by_library(kind), objects.slots_of(kind)
        self._watch(bindings.class_of, source)
        self._class(kind, whole)
        if issubclass(kind, threading.local):
            read = partial(self._watch, bindings.in_this_thread, source)
            self._follow(read, lambda: self._names | own.keys(), whole, unseen)
        elif own is not None:
            if type(kind.__getattribute__) is not FunctionType:
                self._watch(getattr, source, "__dict__")
            self._attributes(own, whole, unseen)
            if self._reads:  # a namespace compares and prints by all that it has
                self._container(own, whole and kind.__name__.endswith("Namespace"))
        if slots:
            read = partial(self._watch, getattr, source)
            self._follow(read, lambda: slots, whole, unseen)

    def _attributes(
        self, own: Any, whole: bool, unseen: Set[str] = frozenset()
    ) -> None:
        def count() -> None:
            if self._is_reflective:
                self._watch(bindings.length, own)

        self._open[id(own)] = own
        self._follow(partial(self._variable, own), own.keys, whole, unseen)
        self._holders += [count] * whole

    def _follow(
        self,
        read: Callable[[str], Any],
        keys: Callable[[], Set[str]],
        whole: bool = False,
        unseen: Set[str] = frozenset(),
    ) -> None:
        """Read each of `keys` once some code names it. A library's names `unseen`."""
        loose = self._reads.loose if self._reads else ()

        done: set[str] = set()

        def follow() -> None:
            hidden = keys() & unseen
            if whole and self._is_reflective:
                hidden |= {key for key in keys() if str(key)[:2] != "__"}
            hidden -= done
            for name in hidden | (keys() & self._names) - done:
                # Else one module would lead to all the others.
                is_module = issubclass(type(value := read(name)), ModuleType)
                self._reach(value, name in loose or (name in hidden and not is_module))
                if name in hidden or not whole:  # else it may yet be read as a whole
                    done.add(name)

        self._holders.append(follow)

    def _container(self, holder: Any, whole: bool) -> None:
        kind, reads = type(holder), self._reads
        whole = whole or not (kind in (dict, list) or issubclass(kind, tuple))
        is_listed = whole or kind not in (dict, list, tuple)
        if reads is None or is_listed or id(holder) in reads.listed:
            return self._items(holder, whole)
        if id(holder) in reads.sized:
            self._watch(bindings.length, holder)
        for key in reads.keys.get(id(holder), ()):
            if kind is dict:
                self._reach(self._entry(holder, key))
            elif isinstance(key, int):
                self._reach(self._watch(operator.getitem, holder, key))

    def _items(self, holder: Any, whole: bool) -> None:
        kind = type(holder)
        if kind in CONTAINERS and len(holder) > self._longest:
            self.is_exact = False
            self._watch(bindings.length, holder)
            return
        held = bindings.items(holder)
        if kind is list and len(held) <= _FEW_ITEMS:
            self._watch(bindings.length, holder)
            for at in range(len(held)):
                self._watch(operator.getitem, holder, at)
        elif not issubclass(kind, (tuple, frozenset)):
            self._watch(bindings.items, holder)
        for each in held:
            self._reach(each, whole)

    def _array(self, array: Any, whole: bool) -> None:
        self._watch(bindings.has_layout, array, bindings.layout(array))
        owner, reads = objects.identity(array), self._reads
        if whole or not reads or not objects.is_array(array) or array.dtype.hasobject:
            self._contents(array)
        elif owner not in self.handed and not objects.is_file(array):
            self.handed[owner] = reads.handed[owner]
            for view in reads.computed[owner].values():
                self._contents(view)

    def _contents(self, holder: Any) -> None:
        array = holder if objects.is_array(holder) else bindings.as_array(holder)
        if array.size > self._longest or objects.is_file(holder):
            return
        if array.dtype.hasobject:
            for each in self._watch(bindings.elements, holder):
                self._reach(each, True)
        else:
            self._watch(bindings.memory, holder)
