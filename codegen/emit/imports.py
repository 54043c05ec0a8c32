"""The imports of a generated module, found from what its code uses."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from opwright.codegen.emit.layout import INDENT, WIDTH

_SUPPORT = "opwright.runtime.support"
# Wrappers bind these to names of their own, which saves a lookup on each call.
_HELPERS = (
    *("call", "exact", "frozen", "link", "new", "operands", "overwrite", "pair"),
    *("rebind", "recording", "unpacked"),
)


def import_lines(statements: Iterable[str], library: str) -> list[str]:
    """`statements` in groups: the standard library's, others', and the library's own."""
    groups: tuple[list[str], ...] = [], [], []
    for statement in sorted(statements, key=lambda text: (text[0] == "f", text)):
        top = statement.split()[1].partition(".")[0]
        rank = 0 if top in sys.stdlib_module_names else 2 if top == library else 1
        head, _, names = statement.partition(" import ")
        if len(statement) > WIDTH and names:
            lines = "".join(f"{INDENT}{name},\n" for name in names.split(", "))
            statement = f"{head} import (\n{lines})"
        groups[rank].append(statement)
    return ["\n".join(group) for group in groups if group]


def helper_imports(body: str) -> set[str]:
    return {
        f"from {_SUPPORT} import {name} as _{name}"
        for name in _HELPERS
        if f" _{name}(" in body or f"(_{name}(" in body or f"[_{name}(" in body
    }


def type_imports(body: str, names: Iterable[str]) -> set[str]:
    """The import of those of the runtime's `names` that `body` uses."""
    used = sorted(name for name in names if _uses(body, name))
    return {f"from {_SUPPORT} import {', '.join(used)}"} if used else set()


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
