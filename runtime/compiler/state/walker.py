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
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.state import bindings, bytecode, objects
from opwright.runtime.compiler.state.bindings import (
    CONTAINERS,
    INDEXED,
    MAPPINGS,
    Binding,
    observe,
)
from opwright.runtime.compiler.state.bytecode import is_library, is_ours
from opwright.runtime.compiler.state.objects import module_of
from opwright.runtime.compiler.state.reads import Reads
from opwright.runtime.core.tensor import TensorBase

_FEW_ITEMS: Final = 8  # of a list; so few are checked sooner one by one
_MAKERS: Final = {"__init__", "__post_init__"}  # which an instance no longer needs


class Walk:
    """It takes each variable, attribute and item that the code names.

    `reads` says which code ran, and what it read of each object. An object is `whole`
    if it came to code that was not followed; without `reads`, each is. The walk ends
    early once it has met `most` objects, and skips the contents of a container or
    array with more than `longest` items.
    """

    def __init__(
        self,
        roots: list[Any],
        reads: Reads | None = None,
        most: int = sys.maxsize,
        longest: int = sys.maxsize,
    ) -> None:
        self.found: dict[Any, Binding] = {}  # by place
        self.is_complete = True
        self.advances = False  # the code may advance an iterator
        self.tensors: list[Any] = []
        self.libraries: set[int] = set()  # their globals, which fill up when used
        self.codes: set[tuple[int, int]] = set()  # the user's, with their scopes
        self.handed: dict[int, list[Any]] = {}  # as in `Reads`
        self._reads, self._longest = reads, longest
        self._names: set[str] = set()  # of attributes
        self._is_reflective = False  # the code may use attributes that it does not name
        self._seen: dict[int, tuple[Any, bool]] = {}
        self._classes: set[tuple[int, bool, bool]] = set()
        self._queue: deque[tuple[Any, bool]] = deque()
        self._holders: list[Callable[[], None]] = []  # each follows the names so far
        for root in roots:
            self._reach(root)
        if reads:
            self._names = reads.loose.union(*reads.attributes.values())
            self._is_reflective = bool(reads.loose & objects.REFLECTIVE_NAMES)
            for code, scope in reads.runs.values():
                self._code(code, scope)
        self._finish(most)

    def _finish(self, most: int) -> None:
        known = len(self._names), self._is_reflective
        while self._queue and len(self._seen) < most:
            self._visit(*self._queue.popleft())
            if not self._queue and known != (len(self._names), self._is_reflective):
                known = len(self._names), self._is_reflective
                for follow in self._holders:
                    follow()
        self.is_complete &= not self._queue
        self._holders.clear()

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

    def _visit(self, source: Any, whole: bool) -> None:
        kind = type(source)
        if objects.is_reflective(source) and (whole or kind is not BuiltinFunctionType):
            self._is_reflective = True
        if issubclass(kind, TensorBase):
            self.tensors.append(source)
            if source._key is not None:
                self._follow(partial(self._watch, getattr, source), {"grad"})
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
                self.libraries.add(id(vars(source)))
                self._follow(partial(self._entry, vars(source)), vars(source).keys())
            else:
                self._attributes(vars(source), self._names, whole)
        elif issubclass(kind, type):
            self._class(source, whole, is_called=True)
        elif is_ours(module_of(kind)):
            self._reach(getattr(source, "__wrapped__", None))
        elif objects.is_outside(kind):
            return
        elif objects.is_iterator(kind):
            self.advances |= whole
        elif objects.is_random(kind):
            self._watch(bindings.random_state, source)
        else:
            self._object(source, whole)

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
            self._follow(partial(self._entry, own), own.keys())
        if self._reads and not self._reads.has_run(function):
            return
        self._code(code, scope)
        for name in cells.keys() & self._reads.cells if self._reads else cells:
            self._reach(self._watch(getattr, cells[name], "cell_contents"))
        self._watch(getattr, function, "__code__")
        for key in "__defaults__", "__kwdefaults__":
            if getattr(function, key):
                self._items(self._watch(getattr, function, key), False)

    def _code(self, code: CodeType, scope: dict[str, Any]) -> None:
        if (id(code), id(scope)) in self.codes:
            return
        self.codes.add((id(code), id(scope)))
        names = variables = bytecode.names_in_code(code)
        if self._reads:
            variables = names & self._reads.variables[id(scope)]
        else:
            self._names |= names
            self._is_reflective |= bool(names & objects.REFLECTIVE_NAMES)
            self._is_reflective |= bytecode.has_instruction(code, "MATCH_CLASS")
        builtins = scope.get("__builtins__", {})
        builtins = getattr(builtins, "__dict__", builtins)
        for name in variables:
            self._entry(scope, name)
            self._reach(scope.get(name, builtins.get(name)))
        if variables & {"globals", "eval", "exec"}:
            self._reach(scope, bool(variables & {"eval", "exec"}))
        for name in names if bytecode.has_instruction(code, "IMPORT_NAME") else ():
            for module in objects.imported(name, scope):
                self._reach(module)

    def _class(self, kind: type, whole: bool, is_called: bool = False) -> None:
        if (id(kind), whole, is_called) in self._classes:
            return
        self._classes.add((id(kind), whole, is_called))
        for base in kind.__mro__:
            if not is_library(module_of(base)):
                own = objects.class_attributes(base)
                unseen = {key for key in own if self._may_run(key, own[key])}
                unseen -= set() if is_called or self._reads else _MAKERS
                unseen |= objects.named_by_library(type(base))
                self._attributes(own, self._names, whole, unseen)
        self._class(type(kind), False)

    def _may_run(self, name: str, method: Any) -> bool:
        """Whether Python or a library may call it, though no code names it."""
        if self._reads and type(method) is FunctionType:
            return self._reads.has_run(method) and name not in self._names
        is_special = name[:2] == name[-2:] == "__"
        return is_special and (callable(method) or hasattr(method, "__func__"))

    def _object(self, source: Any, whole: bool) -> None:
        kind: type = type(source)
        own = objects.own_attributes(source)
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
        reads = self._reads
        unseen, slots = objects.named_by_library(kind), objects.slots_of(kind)
        self._watch(bindings.class_of, source)
        self._class(kind, whole)
        if issubclass(kind, threading.local):
            read = partial(self._watch, bindings.in_this_thread, source)
            self._follow(read, self._names, whole, unseen)
            self._follow(read, own.keys(), whole, unseen)
        elif own is not None:
            if type(kind.__getattribute__) is not FunctionType:
                self._watch(getattr, source, "__dict__")
            names = reads.loose | reads.attributes[id(source)] if reads else self._names
            self._attributes(own, names, whole, unseen)
            if reads:  # a namespace compares and prints by all that it has
                self._container(own, whole and kind.__name__.endswith("Namespace"))
        if slots:
            self._follow(partial(self._watch, getattr, source), slots, whole, unseen)

    def _attributes(
        self, own: Any, names: set[str], whole: bool, unseen: Set[str] = frozenset()
    ) -> None:
        def watch_absent() -> None:
            """A new attribute would hide that of a class."""
            if absent := frozenset(names.difference(own)):
                place = bindings.lacks, id(own)  # it takes that of fewer names
                self.found[place] = Binding(bindings.lacks, own, absent, True)
            if whole and self._is_reflective:
                self._watch(bindings.length, own)

        watch_absent()
        self._holders.append(watch_absent)
        self._follow(partial(self._entry, own), own.keys(), whole, unseen, names)

    def _follow(
        self,
        read: Callable[[str], Any],
        keys: Set[str],
        whole: bool = False,
        unseen: Set[str] = frozenset(),
        names: Set[str] | None = None,
    ) -> None:
        """Read each of `keys` that is, or comes to be, among `names` or `unseen`."""
        loose = self._reads.loose if self._reads else ()

        def follow() -> None:
            hidden = keys & unseen
            if whole and self._is_reflective:
                hidden |= {key for key in keys if str(key)[:2] != "__"}
            for name in hidden | (keys & (self._names if names is None else names)):
                # Else one module would lead to all the others.
                is_module = issubclass(type(value := read(name)), ModuleType)
                self._reach(value, name in loose or (name in hidden and not is_module))

        follow()
        self._holders.append(follow)

    def _container(self, holder: Any, whole: bool) -> None:
        kind, reads = type(holder), self._reads
        is_tuple = issubclass(kind, tuple)
        whole = whole or not (kind in INDEXED or is_tuple)
        if reads is None or whole or is_tuple or id(holder) in reads.listed:
            return self._items(holder, whole)
        if id(holder) in reads.sized:
            self._watch(bindings.length, holder)
        for key in reads.keys.get(id(holder), ()):
            if kind in MAPPINGS:
                self._reach(self._entry(holder, key))
            elif isinstance(key, int):
                self._reach(self._watch(operator.getitem, holder, key))

    def _items(self, holder: Any, whole: bool) -> None:
        kind, reads = type(holder), self._reads
        if (kind in CONTAINERS or kind in INDEXED) and len(holder) > self._longest:
            self.is_complete = False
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
            if reads and type(each) in INDEXED and len(each) in reads.unpacked:
                if id(each) not in reads.listed:  # as by `for a, b in holder`
                    reads.listed.add(id(each))
                    self._items(each, whole)

    def _array(self, array: Any, whole: bool) -> None:
        self._watch(bindings.has_layout, array, bindings.layout(array))
        owner, reads = objects.identity(array), self._reads
        if reads and reads.may_unpack_arrays:
            whole |= not reads.unpacked.isdisjoint(array.shape)
        if whole or not reads or not objects.is_array(array) or array.dtype.hasobject:
            self._contents(array)
        elif owner not in self.handed and not objects.is_file(array):
            self.handed[owner] = reads.handed[owner]
            for view in reads.computed[owner].values():
                self._contents(view)

    def _contents(self, holder: Any) -> None:
        array = holder if objects.is_array(holder) else bindings.as_array(holder)
        if objects.is_file(holder):
            return
        if array.size > self._longest:
            self.is_complete = False
        elif array.dtype.hasobject:
            for each in self._watch(bindings.elements, holder):
                self._reach(each, True)
        else:
            self._watch(bindings.memory, holder)
