"""The walk from a function to all that its code can read."""

from __future__ import annotations

import gc
import operator
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.state import bindings
from opwright.runtime.compiler.state.bindings import (
    ABSENT,
    ATOMS,
    CONTAINERS,
    MISSING,
    Binding,
)
from opwright.runtime.compiler.state.bytecode import (
    Names,
    is_library,
    is_ours,
    names_in_code,
    names_of,
    names_used,
    nested,
)
from opwright.runtime.compiler.state.reads import Reads, identity, is_array
from opwright.runtime.core.tensor import TensorBase

_FEW_ITEMS: Final = 8  # of a list; so few are checked sooner one by one
# The objects of these modules are the world outside, as the clock is.
_OUTSIDE: Final = {"_io", "asyncio", "concurrent", "logging", "mmap", "socket"}
# These read attributes that no code names.
_REFLECTIVE_MODULES: Final = {"copy", "dataclasses", "inspect", "json", "_pickle"}
_REFLECTIVE_NAMES: Final = {
    "__dict__",
    "__getattribute__",
    "__setattr__",
    "format",
    "format_map",
}
_REFLECTIVE: Final = (
    *(vars, dir, eval, exec, setattr, delattr),
    *(operator.attrgetter, operator.methodcaller),
)


class Walk:
    """Without `reads`, each instruction may have run and each object is wholly read.

    An object is `whole` if it has come to code that was not followed. The walk ends
    early once it has met `most` objects.
    """

    def __init__(
        self, roots: list[Any], reads: Reads | None = None, most: int = sys.maxsize
    ) -> None:
        self.found: dict[Any, Binding] = {}  # by place
        self.variables: dict[Any, str] = {}  # the names of some of those places
        self.tensors: list[Any] = []
        self.handed: dict[int, list[Any]] = {}  # as in `Reads`
        self.stored: set[str] = set()  # the names that the code assigns to
        self.is_reflective = False
        self.is_exact = True  # a tracer would find no less
        self._reads, self._most = reads, most
        self._names = set(reads.attributes if reads else ())
        self._seen: dict[int, tuple[Any, bool]] = {}
        self._queue: deque[tuple[Any, bool]] = deque()
        self._scopes: list[Callable[[], None]] = []  # each follows the names so far
        for root in roots:
            self._reach(root)
        for run in reads.runs.values() if reads else ():
            self._code(names_used(run.steps.values()), run.scope)
        while self._queue:
            while self._queue and len(self._seen) < most:
                self._visit(*self._queue.popleft())
            if self._queue:
                self.is_exact = False
                break
            for scope in self._scopes:
                scope()
        self._scopes.clear()

    def _reach(self, value: Any, whole: bool = False) -> None:
        if not issubclass(type(value), ATOMS):
            whole = whole or self._reads is None or id(value) in self._reads.whole
            if id(value) not in self._seen or whole > self._seen[id(value)][1]:
                self._seen[id(value)] = value, whole
                self._queue.append((value, whole))

    def _watch(self, get: Any, holder: Any, key: Any = None, name: str = "") -> Any:
        if name:
            self.variables[get, id(holder), key] = name
        try:
            binding = Binding(get, holder, key, get(holder, key))
        except MISSING:
            binding = Binding(_fails, holder, (get, key), True)
        return self.found.setdefault(binding.place, binding).value

    def _entry(self, mapping: Any, key: Any, is_variable: bool = True) -> Any:
        if key in mapping:
            return self._watch(
                operator.getitem, mapping, key, key if is_variable else ""
            )
        return self._watch(operator.contains, mapping, key)

    def _visit(self, source: Any, whole: bool) -> None:
        kind = type(source)
        if issubclass(kind, TensorBase):
            self.tensors.append(source)
            self._scopes.append(partial(self._gradient, source))
        elif kind is FunctionType:
            self._function(source)
        elif kind is MethodType:
            self._reach(source.__self__, whole)
            self._reach(source.__func__)
        elif kind is partial:
            is_followed = type(source.func) in (FunctionType, MethodType)
            self._reach(source.func)
            for each in source.args, source.keywords:
                self._container(each, not is_followed, is_listed=True)
        elif issubclass(kind, ModuleType):
            self._module(source, whole)
        elif issubclass(kind, type):
            self._class(source, is_called=True)
        elif is_ours(kind.__module__):
            self.is_exact = False
            for each in getattr(source, "__dict__", {}).values():
                self._reach(each if type(each) in (FunctionType, MethodType) else None)
            self._reach(getattr(source, "__wrapped__", None))
        elif str(kind.__module__).partition(".")[0] not in _OUTSIDE:
            self._object(source, whole)
        if any([source is each or kind is each for each in _REFLECTIVE]) or (
            whole and (source is getattr or source is hasattr)
        ):
            self._reflect()

    def _reflect(self) -> None:
        self.is_reflective, self.is_exact = True, False

    def _gradient(self, tensor: Any) -> None:
        if "grad" in self._names and tensor._key is not None:
            self._reach(self._watch(getattr, tensor, "grad"))

    def _function(self, function: Any) -> None:
        code, scope = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if is_library(module := scope.get("__name__")):
            if module in _REFLECTIVE_MODULES:
                self._reflect()
            self._reach(os.environ if function is os.getenv else None)
            # It may wrap a function of the user's, as `grad` does.
            for held in gc.get_referents(*cells.values()):
                self._reach(held if callable(held) else None, not is_ours(module))
            return
        names = names_of(code)
        if self._reads:
            runs = [self._reads.runs.get((id(x), id(scope))) for x in nested(code)]
            names = names_used([x for run in runs if run for x in run.steps.values()])
        self._code(names, scope)
        for name in names.variables & cells.keys():
            self._reach(self._watch(getattr, cells[name], "cell_contents", name))
        self._watch(getattr, function, "__code__")
        for key in "__defaults__", "__kwdefaults__":
            if getattr(function, key):
                self._container(self._watch(getattr, function, key), False, True)
        if function.__dict__:
            self._attributes(function.__dict__, False)

    def _code(self, names: Names, scope: dict[str, Any]) -> None:
        self._names |= names.attributes
        self.stored |= names.stored
        if names.attributes & _REFLECTIVE_NAMES:
            self._reflect()
        builtins = scope.get("__builtins__", {})
        builtins = getattr(builtins, "__dict__", builtins)
        for name in names.variables:
            if name in scope or name in builtins:
                self._entry(scope, name)
                self._reach(scope.get(name, builtins.get(name)))
        if "globals" in names.variables or "eval" in names.variables:
            self._reach(scope)
        for name in names.modules:
            self.is_exact = False
            for each in _imports(name, scope):
                self._reach(sys.modules.get(each))

    def _module(self, module: ModuleType, whole: bool) -> None:
        is_closed = is_library(vars(module).get("__name__"))
        self._attributes(vars(module), whole and not is_closed, is_closed=is_closed)

    def _class(self, kind: type, is_called: bool = False) -> None:
        """Its special methods run without being named."""
        for base in kind.__mro__:
            if not is_library(base.__module__):
                self.is_exact = False
                special = [
                    key
                    for key, value in vars(base).items()
                    if key[:2] == key[-2:] == "__" and self._may_run(value)
                    if is_called or key not in ("__init__", "__post_init__")
                ]
                self._attributes(vars(base), False, special)

    def _may_run(self, method: Any) -> bool:
        if self._reads is None or type(method) is not FunctionType:
            return callable(method)
        return (id(method.__code__), id(method.__globals__)) in self._reads.runs

    def _object(self, source: Any, whole: bool) -> None:
        kind = type(source)
        is_container = issubclass(kind, CONTAINERS)
        if is_container:
            self._container(source, whole, kind not in (dict, list, tuple))
        elif is_array(source):
            self._array(source, whole)
        elif kind is ContextVar:
            self._reach(self._watch(ContextVar.get, source, ABSENT), True)
        elif issubclass(kind, weakref.ref):
            self._reach(source(), True)
        elif _has_memory(source):
            self._contents(source)
        if kind in CONTAINERS or is_array(source):
            return
        own = _own_attributes(source)
        self.is_exact &= callable(source) and not own
        if own is not None or not is_library(kind.__module__):
            self._instance(source, own, whole)
        if not is_container and _holds_unnamed(kind):
            # A `property`, a cache or a view of a dict, say.
            for each in gc.get_referents(source):
                self._reach(None if each is own else each, True)

    def _instance(self, source: Any, own: Any, whole: bool) -> None:
        kind = type(source)
        unseen, slots = _layout(kind)
        self.stored |= unseen
        self._watch(getattr, source, "__class__")
        if id(kind) not in self._seen:
            self._seen[id(kind)] = kind, False
            self._class(kind)
        if issubclass(kind, threading.local):
            read = partial(self._watch, bindings.in_this_thread, source)
            self._follow(read, lambda: self._names | own.keys(), whole, unseen)
        elif own is not None:
            self._watch(getattr, source, "__dict__")
            self._attributes(own, whole, unseen)
            if whole and self._reads and kind.__name__.endswith("Namespace"):
                self._container(own, True)  # it compares and prints by them all
        if slots:
            read = partial(self._watch, getattr, source)
            self._follow(read, lambda: slots, whole, unseen)

    def _attributes(
        self, own: Any, whole: bool, unseen: Iterable[str] = (), is_closed: bool = False
    ) -> None:
        """One that is absent matters too, as it would hide that of a class."""

        def absent() -> None:
            names = frozenset(self._names - own.keys())
            place = bindings.lacks, id(own), None
            if whole and self.is_reflective:
                self._watch(bindings.length, own)
            elif names and not is_closed:
                self.found[place] = Binding(bindings.lacks, own, names, True)

        self._follow(partial(self._entry, own), own.keys, whole, unseen)
        self._scopes.append(absent)

    def _follow(
        self,
        read: Callable[[str], Any],
        keys: Callable[[], Any],
        whole: bool,
        unseen: Iterable[str],
    ) -> None:
        """Read each of `keys` once some code names it. `unseen` code has named those."""
        done: set[str] = set()
        loose = self._reads.loose if self._reads else ()

        def named() -> None:
            is_any = whole and self.is_reflective
            hidden = set(keys()) if is_any else keys() & set(unseen)
            for name in (hidden | (keys() & self._names)) - done:
                is_special = str(name)[:2] == "__" and name not in self._names
                if not (is_any and is_special):
                    self._reach(read(name), name in hidden or name in loose)
                if name in hidden or not whole:
                    done.add(name)

        self._scopes.append(named)

    def _container(self, holder: Any, whole: bool, is_listed: bool = False) -> None:
        kind, reads = type(holder), self._reads
        is_mutable = not issubclass(kind, (tuple, frozenset))
        self.is_exact &= kind is tuple
        if reads and not (whole or is_listed or id(holder) in reads.listed):
            if id(holder) in reads.sized:
                self._watch(bindings.length, holder)
            for key in reads.keys.get(id(holder), ()):
                if kind is dict:
                    self._reach(self._entry(holder, key, False))
                elif isinstance(key, int):
                    self._reach(self._watch(operator.getitem, holder, key))
            return
        if kind in CONTAINERS and len(holder) > self._most:
            self.is_exact = False
            self._watch(bindings.length, holder)
            return
        held = bindings.items(holder)
        if kind is list and len(held) <= _FEW_ITEMS:
            self._watch(bindings.length, holder)
            for at in range(len(held)):
                self._watch(operator.getitem, holder, at)
        elif is_mutable:
            self._watch(bindings.items, holder)
        for each in held:
            self._reach(each, whole)

    def _array(self, array: Any, whole: bool) -> None:
        self.is_exact = False
        self._watch(
            bindings.has_layout, array, (array.shape, array.strides, array.dtype)
        )
        owner, reads = identity(array), self._reads
        if whole or reads is None or array.dtype.hasobject:
            self._contents(array)
        elif owner not in self.handed:
            self.handed[owner] = reads.handed[owner]
            for view in reads.computed[owner].values():
                self._contents(view)

    def _contents(self, holder: Any) -> None:
        self.is_exact = False
        array = bindings.as_array(holder)
        if array.size > self._most or _is_file(holder):
            return
        if array.dtype.hasobject:
            for each in self._watch(bindings.objects, holder):
                self._reach(each, True)
        else:
            self._watch(bindings.memory, holder)


def _fails(holder: Any, reading: tuple[Any, Any]) -> bool:
    get, key = reading
    try:
        get(holder, key)
    except MISSING:
        return True
    return False


def _imports(name: str, scope: dict[str, Any]) -> Iterator[str]:
    """The modules that an import of `name` may give, be it a relative one."""
    yield from (name, name.partition(".")[0])
    package = scope.get("__package__")
    while package:
        yield f"{package}.{name}".rstrip(".")
        package = package.rpartition(".")[0]


def _own_attributes(source: Any) -> dict[str, Any] | None:
    kind = threading.local if issubclass(type(source), threading.local) else object
    try:
        own = kind.__getattribute__(source, "__dict__")
    except AttributeError:
        return None
    return own if isinstance(own, dict) else None


def _has_memory(source: Any) -> bool:
    try:
        bindings.as_array(source)
    except (TypeError, BufferError, *MISSING):
        return False
    return True


def _is_file(array: Any) -> bool:
    """Whether it is a file that is mapped for reading only."""
    while issubclass(type(array), np.ndarray) and type(array) is not np.memmap:
        array = array.base
    return type(array) is np.memmap and array.mode == "r"


def _holds_unnamed(kind: type) -> bool:
    """Whether it is written in C, and may hold objects that are no attributes.

    Advancing an iterator is a side effect, so what it would give next does not count.
    """
    is_native = any([base.__flags__ & 256 for base in kind.__mro__[:-1]])  # immutable
    is_plain = issubclass(kind, threading.local) or kind.__name__ == "SimpleNamespace"
    return is_native and not is_plain and not hasattr(kind, "__next__")


@lru_cache(256)
def _layout(kind: type) -> tuple[set[str], set[str]]:
    """The attributes that the methods of a library's classes name, and the slots."""
    unseen, slots = set(), set()
    for base in kind.__mro__:
        for key, value in vars(base).items():
            if type(value) is MemberDescriptorType and "__slots__" in vars(base):
                slots.add(key)
            elif is_library(base.__module__):
                method = getattr(value, "fget", value)
                if type(method) is FunctionType:
                    unseen |= names_in_code(method.__code__)
    return unseen, slots
