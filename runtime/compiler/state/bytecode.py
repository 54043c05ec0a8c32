"""Whose code a function is, and the names that its instructions use."""

from __future__ import annotations

import dis
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any, Final, NamedTuple

_LIBRARIES: Final = {"numpy", "scipy", "ml_dtypes", "cupy", *sys.stdlib_module_names}
_ATTRIBUTE_LOADS: Final = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_SCOPES: Final = ("GLOBAL", "GLOBALS", "NAME", "DEREF")


class Names(NamedTuple):
    variables: set[str]
    attributes: set[str]
    modules: set[str]
    stored: set[str]  # variables and attributes
    updated: set[str]  # those of them that it stores by `+=` or the like
    carried: set[str]  # those of which it uses the value that it finds


@lru_cache(4096)
def is_ours(module: Any) -> bool:
    return f"{module}.".startswith("opwright.") or ".generated." in str(module)


@lru_cache(4096)
def is_library(module: Any) -> bool:
    """Whether a module's functions depend on nothing but what they are given."""
    return str(module).partition(".")[0] in _LIBRARIES or is_ours(module)


def is_followed(function: Any) -> bool:
    """Whether it is a function or a method of the user's."""
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is FunctionType and not is_library(
        function.__globals__.get("__name__")
    )


@lru_cache(1024)
def instructions(code: CodeType) -> dict[int, dis.Instruction]:
    """By offset. That of a prefix gives the instruction which it extends."""
    found: dict[int, dis.Instruction] = {}
    offsets = []
    for each in dis.get_instructions(code):
        offsets.append(each.offset)
        if each.opname != "EXTENDED_ARG":
            found |= dict.fromkeys(offsets, each)
            offsets.clear()
    return found


def nested(code: CodeType) -> Iterator[CodeType]:
    """This code, and that of all the functions inside it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from nested(each)


def names_in_code(code: CodeType) -> set[str]:
    return {name for each in nested(code) for name in each.co_names}


def names_used(steps: Iterable[dis.Instruction]) -> Names:
    """`steps` come in the order in which they run."""
    found = Names(set(), set(), set(), set(), set(), set())
    reads: Counter[str] = Counter()  # before any assignment, and not by `+=`
    assigned, is_update = set(), False
    for step in steps:
        op, name = step.opname, step.argval
        if op in _ATTRIBUTE_LOADS or (op.startswith("LOAD") and op.endswith(_SCOPES)):
            (found.attributes if op in _ATTRIBUTE_LOADS else found.variables).add(name)
            reads[name] += name not in assigned
        elif op == "STORE_ATTR" or (op.startswith("STORE") and op.endswith(_SCOPES)):
            found.stored.add(name)
            if is_update:
                found.updated.add(name)
                reads[name] -= name not in assigned
            else:
                assigned.add(name)
        elif op == "IMPORT_NAME":
            found.modules.add(name)
        elif op == "MATCH_CLASS":
            found.attributes.add("__dict__")  # a pattern's names are not its argument
        if op != "SWAP":
            is_update = op == "BINARY_OP" and step.argrepr.endswith("=")
    found.carried.update(+reads)
    return found


@lru_cache(1024)
def names(code: CodeType) -> Names:
    """Those that any instruction of this code, or of a function inside it, uses."""
    return names_used([x for each in nested(code) for x in dis.get_instructions(each)])
