"""Whose code a function is, and what its instructions name."""

from __future__ import annotations

import dis
import os
import sys
from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any, Final, NamedTuple

from opwright.runtime.core.library import library_of

_LIBRARIES: Final = {"numpy", "scipy", "ml_dtypes", "cupy"}


class Step(NamedTuple):
    op: str
    value: Any  # its argument: a name, a constant, a count or an operator
    effect: int  # on the size of the stack
    is_update: bool  # it loads or stores the target of `+=` or the like
    followers: list[int]  # the offsets that may be reported next


def is_ours(module: Any) -> bool:
    return f"{module}.".startswith("opwright.") or library_of(str(module)) is not None


def is_library(module: Any) -> bool:
    """Whether a module's functions depend on nothing but what they are given."""
    return is_ours(module) or _is_well_known(module)


@lru_cache(4096)
def _is_well_known(module: Any) -> bool:
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names:  # unless the user's has taken the name
        file = str(getattr(sys.modules.get(package), "__file__", ""))
        return not file.endswith(".py") or file.startswith(os.path.dirname(os.__file__))
    return package in _LIBRARIES or package.startswith("namedtuple_")


def is_followed(function: Any) -> bool:
    """Whether it is a function or a method of the user's."""
    function = function.__func__ if type(function) is MethodType else function
    return type(function) is FunctionType and not is_library(
        function.__globals__.get("__name__")
    )


def names_in_code(code: CodeType) -> set[str]:
    """The globals and attributes of this code, and of the functions inside it."""
    return {name for each in _nested(code) for name in each.co_names}


def has_instruction(code: CodeType, name: str) -> bool:
    """Whether it may have one, or a function inside it may."""
    return name not in dis.opmap or any(
        [dis.opmap[name] in each.co_code[::2] for each in _nested(code)]
    )


def _nested(code: CodeType) -> list[CodeType]:
    inner = [each for each in code.co_consts if type(each) is CodeType]
    return [code, *[deeper for each in inner for deeper in _nested(each)]]


@lru_cache(1024)
def steps(code: CodeType) -> dict[int, Step]:
    """By offset. That of a prefix gives the instruction which it extends."""
    listing = list(dis.get_instructions(code))
    # In `a.b += c` the load and the store come from the same text.
    pairs = pairwise([each for each in listing if each.opname != "SWAP"])
    updates = {
        store.positions
        for before, store in pairs
        if before.opname == "BINARY_OP" and before.argrepr.endswith("=")
        if store.positions and store.positions.col_offset is not None
    }
    offsets = [each.offset for each in listing]
    found: dict[int, Step] = {}
    for at, each in reversed(list(enumerate(listing))):
        op, followers = each.opname, offsets[at + 1 : at + 2]
        if op == "EXTENDED_ARG":
            found[each.offset] = found[offsets[at + 1]]
            continue
        if each.opcode in dis.hasjrel:  # a loop's end, or a marker, may be skipped
            target = bisect_left(offsets, each.argval)
            followers = offsets[at + 1 : at + 3] + offsets[target : target + 3]
        found[each.offset] = Step(
            op,
            each.argrepr if op in ("BINARY_OP", "FORMAT_VALUE") else each.argval,
            dis.stack_effect(each.opcode, each.arg),
            each.positions in updates,
            followers,
        )
    return found
