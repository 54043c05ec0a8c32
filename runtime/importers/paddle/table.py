"""Older names of ops and their arguments, from a file like Paddle's `op_compat.yaml`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from opwright.runtime.graph.nodes import ProgramError

_OP = re.compile(r"\s*(\w+)\s*(?:\(\s*(\w+)\s*\))?\s*")
_EXTRA = re.compile(r"\S+\s+(\w+)\s*=\s*(.*)")
_NUMBER = re.compile(r"(-?[\d.]+(?:e-?\d+)?)f?")


@dataclass
class Entry:
    """One op. Each mapping goes by today's names, but `extras` by the old."""

    name: str
    arguments: dict[str, str] = field(default_factory=dict)  # inputs and attributes
    outputs: dict[str, str] = field(default_factory=dict)
    # The inputs that can give an attribute's value in its place.
    carriers: dict[str, list[str]] = field(default_factory=dict)
    # Attributes that the op has since lost, with the value that does nothing.
    extras: dict[str, Any] = field(default_factory=dict)


class Table:
    def __init__(self, path: str) -> None:
        self._entries: dict[str, Entry] = {}
        try:
            with open(path, "rb") as file:
                for item in yaml.load(
                    file, getattr(yaml, "CBaseLoader", yaml.BaseLoader)
                ):
                    self._add(item)
        except (yaml.YAMLError, AttributeError, LookupError, TypeError) as error:
            raise ProgramError(
                f"{path} is no table of ops in the format of op_compat.yaml: {error}"
            ) from None
        self._current = {entry.name for entry in self._entries.values()}

    def find(self, old: str) -> Entry | None:
        """An op that is not listed has kept its name, unless another has taken it."""
        if old in self._entries:
            return self._entries[old]
        return None if old in self._current else Entry(old)

    def _add(self, item: Mapping[str, Any]) -> None:
        if not (match := _OP.fullmatch(item["op"])):
            raise LookupError(f"{item['op']!r} must be `name` or `name (old_name)`")
        name, old = match[1], match[2] or match[1]
        entry = self._entries.get(old)
        if entry is None or (match[2] and entry.name != name):
            entry = self._entries[old] = Entry(name)
        entry.arguments |= _names(item.get("inputs")) | _names(item.get("attrs"))
        entry.outputs |= _names(item.get("outputs"))
        for kind in ("scalar", "int_array"):
            for attribute, ways in (item.get(kind) or {}).items():
                slots = {key: ways.get(key) for key in ("tensor_name", "tensors_name")}
                entry.carriers[attribute] = list(_names(slots).values())
        for text in (item.get("extra") or {}).get("attrs") or ():
            if (match := _EXTRA.fullmatch(text)) and (
                value := _constant(match[2])
            ) is not None:
                entry.extras[match[1]] = value


@cache
def standard_table() -> Table:
    return Table(str(Path(__file__).with_name("op_compat.yaml")))


def _names(names: Any) -> dict[str, str]:
    return {new: old.strip() for new, old in (names or {}).items() if old}


def _constant(text: str) -> Any:
    """The value of a default in C++, or None if it takes a compiler to say."""
    if text.startswith("{") and text.endswith("}"):
        return [_constant(each) for each in re.findall(r"[^\s,{}]+", text)]
    if text.startswith('"') and text.endswith('"'):
        return text[1:-1]
    if number := _NUMBER.fullmatch(text):
        return float(number[1]) if number[1].count(".") < 2 else None
    return {"true": True, "false": False}.get(text)
