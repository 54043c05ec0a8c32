"""Laying out code as black would.

Black is a hundred times slower than the rest of the generator, so it sees only the
statements that these rules cannot be sure of.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from opwright.codegen.analyse.scope import number_literal, string_literal

WIDTH = 88
INDENT = "    "

# Where `ast.unparse` and black can differ: powers, slices, lambdas, brackets that
# black drops, and subscripts of one tuple.
_UNSURE = re.compile(r"\*\*|\[[^\]]*:|(?:^| = |return |if |in |for )\(|,\]|\(\(|\dj\b")
_FLAT_CALL = re.compile(
    r'((?:return |\w+ = )?[\w.]+\()((?:[\w."=]{1,60}, )+[\w."=]{1,60})\)'
)
_RISKY_QUOTE = re.compile(r'^"|"$|"(?="")')
_UNPRINTABLE = re.compile(r"[^\n -~]")


class Group(NamedTuple):
    """Items between brackets: on one line if they fit, and else one on each."""

    head: str
    items: Sequence[Item]
    tail: str = ")"
    is_tuple: bool = False

    def __str__(self) -> str:
        comma = "," if self.is_tuple and len(self.items) == 1 else ""
        inside = ", ".join([i if type(i) is str else str(i) for i in self.items])
        return f"{self.head}{inside}{comma}{self.tail}"


Item: TypeAlias = "str | Group"


def tuple_of(items: Sequence[Item], head: str = "", tail: str = "") -> Group:
    return Group(head + "(", items, ")" + tail, True)


def lay_out(item: Item, depth: int = 0, suffix: str = "") -> str:
    """`item` as it continues a line that is indented `depth` times."""
    flat = f"{item}{suffix}"
    if len(flat) + 4 * depth <= WIDTH or isinstance(item, str) or not item.items:
        return flat
    inner = INDENT * (depth + 1)
    lines = "".join(
        [f"\n{inner}{lay_out(each, depth + 1, ',')}" for each in item.items]
    )
    return f"{item.head}{lines}\n{INDENT * depth}{item.tail}{suffix}"


def statement(text: str, depth: int = 1) -> str:
    """Any one statement, or the header of a block."""
    if len(text) + 4 * depth <= WIDTH and not _UNSURE.search(text):
        return text
    if call := _FLAT_CALL.fullmatch(text):
        return plain(Group(call[1], call[2].split(", ")), depth)
    return _blacken(text, depth)


def plain(item: Item, depth: int = 1) -> str:
    """A statement of our own making, which needs black only if it cannot be split."""
    text = lay_out(item, depth)
    first = text.partition("\n")[0]
    if len(first) + 4 * depth <= WIDTH:
        return text
    target, _, value = text.partition(" = ")
    if re.fullmatch(r"[\w.]+", value) and len(value) + 4 * depth + 4 <= WIDTH:
        return f"{target} = (\n{INDENT * (depth + 1)}{value}\n{INDENT * depth})"
    return _blacken(str(item), depth)


@cache
def _blacken(text: str, depth: int) -> str:
    import black

    is_header = text.endswith(":")
    mode = black.Mode({black.mode.TargetVersion.PY311}, line_length=WIDTH - 4 * depth)
    lines = black.format_str(text + " pass" * is_header, mode=mode).splitlines()
    return f"\n{INDENT * depth}".join(lines[:-1] if is_header else lines)


def assign(targets: Sequence[str], value: str, depth: int = 1) -> str:
    """`a, b = value`, where `value` is a sequence."""
    flat = f"{', '.join(targets)} = {value}" if len(targets) > 1 else ""
    if flat and len(flat) + 4 * depth <= WIDTH:
        return flat
    if not flat:
        return plain(f"({targets[0]},) = {value}", depth)
    inner = INDENT * (depth + 1)
    lines = "".join(f"\n{inner}{target}," for target in targets)
    return f"({lines}\n{INDENT * depth}) = {value}"


def returning(items: Sequence[Item], depth: int = 1) -> str:
    """`return a, b`, which is a tuple however few the items."""
    flat = f"return {', '.join(map(str, items))}"
    if len(items) > 1 and len(flat) + 4 * depth <= WIDTH:
        return flat
    return lay_out(tuple_of(items, "return "), depth)


def literal(value: Any, head: str = "") -> Item:
    """A constant of a spec as Python, after `head`."""
    if isinstance(value, tuple):
        return tuple_of([literal(each) for each in value], head)
    if isinstance(value, str):
        return head + string_literal(value)
    return head + ("..." if value is ... else number_literal(value))


def docstring(text: str, depth: int = 1) -> str:
    """`text` as a docstring that holds exactly that text, whatever is in it."""
    text = _UNPRINTABLE.sub(_escaped, text.strip().replace("\\", "\\\\"))
    # Three quotes would end it, and black pads one that starts or ends with a quote.
    text = _RISKY_QUOTE.sub(r"\\x22", text)
    if "\n" not in text and len(text) + 4 * depth + 6 <= WIDTH:
        return f'"""{text}"""'
    pad = INDENT * depth
    lines = list(_wrapped(text.split("\n"), WIDTH - len(pad) - 3))
    if len(lines) == 1:  # black would pull the closing quotes up
        return f'"""{lines[0]}"""'
    body = "\n".join([lines[0], *(pad + line if line else "" for line in lines[1:])])
    return f'"""{body}\n{pad}"""'


def _escaped(match: re.Match[str]) -> str:
    character = match[0]
    is_visible = character.isprintable() and not character.isspace()
    return character if is_visible else character.encode("unicode_escape").decode()


def _wrapped(lines: Iterable[str], width: int) -> Iterable[str]:
    for line in map(str.rstrip, lines):
        if len(line) <= width or line[0] == " ":  # indented text is laid out already
            yield line
        else:
            yield from textwrap.wrap(
                line, width, break_long_words=False, break_on_hyphens=False
            )
