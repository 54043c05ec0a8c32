"""Code with very long names, which leave our own layout no room, goes through black."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opwright.codegen.emit.splitting import WIDTH, by_black
from opwright.codegen.model.resolved import Library

_LONGEST_NAME = 52
_LONG_WORD = re.compile(rf"\b\w{{{_LONGEST_NAME + 1}}}")
_LONGEST_LIBRARY = 24  # its name shares lines with others
_DEFINITION = re.compile(r"(\n\n+(?=@|def |class )|\n+(?=\w+ = ))")


def settled(files: dict[str, str], library: Library) -> dict[str, str]:
    """`files`, where black has laid out each definition that a long name overfills."""
    package = library.name.partition(".")[0]
    is_long = len(package) > _LONGEST_LIBRARY
    if not is_long and max(map(len, _names(library)), default=0) <= _LONGEST_NAME:
        return files

    def settle(code: str) -> str:
        is_wide = max(map(len, code.split("\n"))) > WIDTH
        if is_wide and (_LONG_WORD.search(code) or (is_long and package in code)):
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
        yield from [each.name for each in op.outputs]
        yield from [each.name for each in op.kernels]
        if op.rule:
            yield op.rule.name
