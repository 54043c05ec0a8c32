"""Where an object keeps its state, found out without running any code of the user's."""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.state.bindings import MISSING, as_array
from opwright.runtime.compiler.state.bytecode import is_library, names_in_code
from opwright.runtime.core.backends import BACKENDS, owner_of

_IMMUTABLE_TYPE: Final = 1 << 8  # a flag of the classes that are written in C
_OUTSIDE: Final = {"_io", "asyncio", "concurrent", "logging", "mmap", "socket"}
_REFLECTIVE_MODULES: Final = {"copy", "dataclasses", "inspect", "json", "pprint"}
_REFLECTIVE: Final = (
    *(vars, dir, eval, exec, getattr, hasattr, setattr, delattr),
    *(operator.attrgetter, operator.methodcaller),
)
REFLECTIVE_NAMES: Final = {"__dict__", "__getattribute__", "__setattr__", "format"}


def is_reflective(value: Any) -> bool:
    """Whether it uses attributes that no code names."""
    if type(value) is FunctionType:
        return value.__module__ in _REFLECTIVE_MODULES
    return any([value is each or type(value) is each for each in _REFLECTIVE])


def module_of(kind: type) -> str:
    """Where a class is defined. One that a library made for the user is nowhere."""
    module = str(getattr(kind, "__module__", ""))
    names = getattr(sys.modules.get(module), "__dict__", {})
    is_there = kind.__flags__ & _IMMUTABLE_TYPE or names.get(kind.__name__) is kind
    return module if is_there else ""


def is_outside(kind: type) -> bool:
    """Whether its objects stand for the world outside, as a file does."""
    return module_of(kind).partition(".")[0] in _OUTSIDE


def is_iterator(kind: type) -> bool:
    """Whether it is a library's iterator or a generator, whose position is hidden."""
    return is_library(module_of(kind)) and hasattr(kind, "__next__")


def is_array(value: Any) -> bool:
    """Whether it is an array whose indexing is known."""
    kind = type(value)
    return kind is np.memmap or any([kind is x.array_type for x in BACKENDS.values()])


def identity(value: Any) -> int:
    """The same for all the views of an array."""
    if not is_array(value):
        return id(value)
    while isinstance(getattr(value, "base", None), np.ndarray):
        value = value.base
    return id(owner_of(value))


def has_memory(value: Any) -> bool:
    try:
        as_array(value)
    except (TypeError, BufferError, *MISSING):
        return False
    return True


def is_file(array: Any) -> bool:
    """Whether it is a file that is mapped for reading only."""
    while issubclass(type(array), np.ndarray) and type(array) is not np.memmap:
        array = array.base
    return type(array) is np.memmap and array.mode == "r"


def own_attributes(value: Any) -> dict[str, Any] | None:
    kind = threading.local if issubclass(type(value), threading.local) else object
    try:
        own = kind.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return own if isinstance(own, dict) else None


def holds_unnamed(kind: type) -> bool:
    """Whether it may hold objects that are no attributes, as a cache or a proxy does."""
    is_native = any([base.__flags__ & _IMMUTABLE_TYPE for base in kind.__mro__[:-1]])
    return is_native and not issubclass(kind, (threading.local, SimpleNamespace))


@lru_cache(256)
def slots_of(kind: type) -> set[str]:
    return {
        key
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for key, value in vars(base).items()
        if type(value) is MemberDescriptorType
    }


@lru_cache(256)
def named_by_library(kind: type) -> set[str]:
    """The attributes that the methods which it has from a library may use."""
    bases = [base for base in kind.__mro__ if is_library(module_of(base))]
    members = [each for base in bases for each in vars(base).values()]
    methods = [getattr(each, "fget", each) for each in members]
    codes = [each.__code__ for each in methods if type(each) is FunctionType]
    return {name for code in codes for name in names_in_code(code)}


def imported(name: str, scope: dict[str, Any]) -> Iterator[Any]:
    """The modules that an import of `name` may give, be it a relative one."""
    yield from map(sys.modules.get, (name, name.partition(".")[0]))
    package = scope.get("__package__")
    while package:
        yield sys.modules.get(f"{package}.{name}".rstrip("."))
        package = package.rpartition(".")[0]
