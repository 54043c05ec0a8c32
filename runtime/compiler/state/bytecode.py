"""Whose code a function is, and the names that its instructions use."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, Final, NamedTuple

_LIBRARIES: Final = {"numpy", "scipy", "ml_dtypes", "cupy", *sys.stdlib_module_names}
_ATTRIBUTE_LOADS: Final = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}


class Names(NamedTuple):
    variables: set[str]
    attributes: set[str]
    modules: set[str]
    stored: set[str]  # variables and attributes


def is_ours(module: Any) -> bool:
    return f"{module}.".startswith("opwright.") or ".generated." in str(module)


def is_library(module: Any) -> bool:
    """Whether a module's functions depend on nothing but what they are given."""
    return str(module).partition(".")[0] in _LIBRARIES or is_ours(module)


@lru_cache(1024)
def instructions(code: CodeType) -> dict[int, dis.Instruction]:
    """By offset. That of a prefix gives the instruction which it extends."""
    found, offsets = {}, []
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
    names = Names(set(), set(), set(), set())
    for step in steps:
        op = step.opname
        if op in _ATTRIBUTE_LOADS:
            names.attributes.add(step.argval)
        elif op.startswith("LOAD") and op.endswith(
            ("GLOBAL", "GLOBALS", "NAME", "DEREF")
        ):
            names.variables.add(step.argval)
        elif op == "IMPORT_NAME":
            names.modules.add(step.argval)
        elif op == "MATCH_CLASS":
            names.attributes.add("__dict__")  # a pattern's names are not its argument
        elif op.startswith(("STORE", "DELETE")) and "FAST" not in op:
            names.stored.add(step.argval)
    return names


@lru_cache(1024)
def names_of(code: CodeType) -> Names:
    """Those that any instruction of this code, or of a function inside it, uses."""
    return names_used([x for each in nested(code) for x in instructions(each).values()])
