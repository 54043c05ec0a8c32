"""The imports of a generated module, found from what its code uses."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable

from opwright.codegen.emit.splitting import INDENT, WIDTH
from opwright.codegen.model.resolved import Code
from opwright.codegen.model.spelling import IMPORT_SUPPORT

_SUPPORT = "opwright.runtime.support"
# Wrappers bind these to names of their own, which saves a lookup on each call.
_HELPERS = (
    *("call", "exact", "frozen", "is_storable", "link", "operands", "overwrite"),
    *("pair", "rebind", "recording", "stored", "unpacked"),
)
# For names that the runtime does not give: what shows their use, and their import.
_SIGNS = {
    "_rt": ("_rt.", IMPORT_SUPPORT),
    "_defs": ("_defs.", "from {} import definitions as _defs"),
    "_inference": ("=_inference.", "from {} import inference as _inference"),
    "_kernels": ("=_kernels.", "from {} import kernels as _kernels"),
    "Any": (": Any)", "from typing import Any"),
    "Protocol": ("(Protocol)", "from typing import Protocol"),
    "Sequence": ("Sequence[", "from collections.abc import Sequence"),
}


def import_lines(statements: Iterable[str], library: str) -> list[str]:
    """`statements` in groups: the standard library's, others', and the library's own."""
    groups: tuple[list[str], ...] = [], [], []
    for statement in sorted(statements, key=lambda text: (text[0] == "f", text)):
        top = statement.split()[1].partition(".")[0]
        rank = 0 if top in sys.stdlib_module_names else 2 if top == library else 1
        groups[rank].append(_wrapped(statement))
    return ["\n".join(group) for group in groups if group]


def helper_imports(body: str) -> set[str]:
    lists = {f"from {_SUPPORT} import List as _List"} if " is _List " in body else set()
    return lists | {
        f"from {_SUPPORT} import {name} as _{name}"
        for name in _HELPERS
        if f" _{name}(" in body or f"(_{name}(" in body or f"[_{name}(" in body
    }


def used_imports(body: str, package: str, names: Collection[str]) -> set[str]:
    """The imports of those of `names` that `body`, a module of `package`, uses."""
    signs = [_SIGNS[name] for name in names if name in _SIGNS]
    found = {statement.format(package) for sign, statement in signs if sign in body}
    if used := [name for name in names if name not in _SIGNS and _uses(body, name)]:
        found.add(f"from {_SUPPORT} import {', '.join(sorted(used))}")
    return found


def _uses(body: str, name: str) -> bool:
    at = body.find(name)
    while at >= 0:
        before, after = body[at - 1], body[at + len(name)]
        if before in " [(=" and after in ",]():\n |":
            line = body[body.rfind("\n", 0, at) + 1 : at]
            if line.count('"') % 2 == 0:  # it is not in a string
                return True
        at = body.find(name, at + len(name))
    return False


def local_imports(codes: Iterable[Code], depth: int, imports: set[str]) -> list[str]:
    """The first lines of a function that uses hand-written code.

    Imported there, it loads only when its op is first called. The other imports of
    `codes` are added to `imports`, for the top of the module.
    """
    needed = {statement for code in codes for statement in code.imports}
    local = sorted(s for s in needed if " as _rules_" in s or " as _kernels_" in s)
    imports.update(needed.difference(local))
    lines = [_wrapped(statement, depth) for statement in local]
    return [*lines[:-1], f"{lines[-1]}\n"] if lines else []


def _wrapped(statement: str, depth: int = 0) -> str:
    head, _, names = statement.partition(" import ")
    if len(statement) + 4 * depth <= WIDTH or not names:
        return statement
    pad = INDENT * depth
    lines = "".join(f"{pad}{INDENT}{name},\n" for name in names.split(", "))
    return f"{head} import (\n{lines}{pad})"
