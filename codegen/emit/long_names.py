"""Code with very long names, which leave our own layout no room, goes through black."""

from __future__ import annotations

import re

from opwright.codegen.emit.splitting import by_black
from opwright.codegen.model.resolved import Library

_LONGEST_NAME = 54
_LONG_WORD = re.compile(rf"\b\w{{{_LONGEST_NAME + 1}}}")
_LONGEST_LIBRARY = 24  # its name shares lines with others
_DEFINITION = re.compile(r"(\n+)(?=def |class |\w+ = )")


def settled(files: dict[str, str], library: Library) -> dict[str, str]:
    """`files`, where black has laid out each definition that holds a long name."""
    sources = {op.spec.span.source for op in library.ops.values()}
    words = [w for each in sources for w in each.text.split() if len(w) > _LONGEST_NAME]
    is_long = len(library.name) > _LONGEST_LIBRARY
    if not (is_long or any(map(_LONG_WORD.search, words))):
        return files

    def settle(code: str) -> str:
        if _LONG_WORD.search(code) or (is_long and library.name in code):
            return by_black(code, 0) + "\n" * code.endswith("\n")
        return code

    return files | {
        path: "".join(map(settle, _DEFINITION.split(text)))
        for path, text in files.items()
        if path.endswith(".py")
    }
