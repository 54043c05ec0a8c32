"""Code with very long names, which leave our own layout no room, goes through black."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opwright.codegen.emit.splitting import by_black
from opwright.codegen.model.resolved import Library

_LONGEST_NAME = 52
_LONG_WORD = re.compile(rf"\b\w{{{_LONGEST_NAME + 1}}}")
_LONGEST_LIBRARY = 24  # its name shares lines with others
_DEFINITION = re.compile(r"(\n+)(?=def |class |\w+ = )")


def settled(files: dict[str, str], library: Library) -> dict[str, str]:
    """`files`, where black has laid out each definition that holds a long name."""
    is_long = len(library.name) > _LONGEST_LIBRARY
    if not is_long and max(map(len, _names(library)), default=0) <= _LONGEST_NAME:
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


def _names(library: Library) -> Iterator[str]:
    for op in library.ops.values():
        yield op.name
        yield from op.arguments
        for named in *op.outputs, *op.kernels, op.rule or op:
            yield named.name
