"""Laying out the code that the generator itself makes, in a way that black keeps."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from opwright.codegen.emit.splitting import INDENT, WIDTH, split
from opwright.codegen.model.spelling import number_literal, string_literal

_FLAT_CALL = re.compile(
    r'((?:return |\w+ = )?[\w.]+\()((?:[\w."=]{1,60}, )+[\w."=]{1,60})\)'
)
_RISKY_QUOTE = re.compile(r'^"|"$|"(?="")')
_UNPRINTABLE = re.compile(r"[^\n -~]")


class Group(str):
    """Items between brackets. It is the text of one line, and `lay_out` can open it."""

    __slots__ = ("head", "items", "tail")
    head: str
    items: Sequence[str]
    tail: str

    def __new__(
        cls, head: str, items: Sequence[str], tail: str = ")", comma: str = ""
    ) -> Group:
        group = str.__new__(cls, f"{head}{', '.join(items)}{comma}{tail}")
        group.head, group.items, group.tail = head, items, tail
        return group


def tuple_of(items: Sequence[str], head: str = "") -> Group:
    return Group(head + "(", items, ")", "," if len(items) == 1 else "")


def lay_out(item: str, depth: int = 0, suffix: str = "") -> str:
    """`item` as it continues a line that is indented `depth` times."""
    flat = item + suffix
    if len(flat) + 4 * depth <= WIDTH or not (isinstance(item, Group) and item.items):
        return flat
    inner = "\n" + INDENT * (depth + 1)
    if max(map(len, item.items)) + len(inner) <= WIDTH:
        lines = f",{inner}".join(item.items) + ","
    else:
        lines = inner.join([lay_out(each, depth + 1, ",") for each in item.items])
    return f"{item.head}{inner}{lines}\n{INDENT * depth}{item.tail}{suffix}"


def statement(text: str, depth: int = 1) -> str:
    """Any one statement, or the header of a block."""
    if len(text) + 4 * depth > WIDTH and (call := _FLAT_CALL.fullmatch(text)):
        return plain(Group(call[1], call[2].split(", ")), depth)
    return split(text, depth)


def plain(item: str, depth: int = 1) -> str:
    """A statement of our own making, which needs black only if it cannot be split."""
    if len(item) + 4 * depth <= WIDTH:
        return item
    text = lay_out(item, depth)
    first = text.partition("\n")[0]
    if len(first) + 4 * depth <= WIDTH:
        return text
    target, _, value = text.partition(" = ")
    if re.fullmatch(r"[\w.]+", value) and len(value) + 4 * depth + 4 <= WIDTH:
        return f"{target} = (\n{INDENT * (depth + 1)}{value}\n{INDENT * depth})"
    return split(item, depth)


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


def returning(items: Sequence[str], depth: int = 1) -> str:
    """`return a, b`, which is a tuple however few the items."""
    flat = f"return {', '.join(items)}"
    if len(items) > 1 and len(flat) + 4 * depth <= WIDTH:
        return flat
    return lay_out(tuple_of(items, "return "), depth)


def literal(value: Any, head: str = "") -> str:
    """A constant of a spec as Python, after `head`."""
    if isinstance(value, str):
        return head + string_literal(value)
    if isinstance(value, tuple):
        return tuple_of([literal(each) for each in value], head)
    return head + ("..." if value is ... else number_literal(value))


@cache  # an op's doc goes into several modules
def docstring(text: str, depth: int = 1) -> str:
    """`text` as a docstring that holds exactly that text, whatever is in it."""
    text = text.strip().replace("\\", "\\\\")
    if not text.isprintable():
        text = _UNPRINTABLE.sub(_escaped, text)
    # Three quotes would end it, and black pads one that starts or ends with a quote.
    if '"' in text:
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
