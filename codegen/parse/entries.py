"""Spec files to `OpSpec` records."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from opwright.codegen.diagnostics import Report, Span, closest
from opwright.codegen.model.spec import OpSpec, python_name
from opwright.codegen.parse.keys import ENTRY, read_keys
from opwright.codegen.parse.nodes import (
    Mapping,
    Node,
    Unreadable,
    read_entries,
    span_of,
)


def parse_files(paths: Iterable[Path], report: Report) -> list[OpSpec]:
    """Every entry that has a name, with those of its keys that could be read."""
    specs = []
    for path in paths:
        for node in read_entries(path, report):
            if isinstance(node, Unreadable):
                specs.append(OpSpec(node.name, node.span))
            elif spec := _parse_entry(node, report):
                specs.append(spec)
    report.entry = None
    return specs


def _parse_entry(node: Node, report: Report) -> OpSpec | None:
    span = span_of(node)
    report.entry = f"the entry at {span.source.path}:{span.line + 1}"
    if not isinstance(node, Mapping):
        hint = "write `- op: name`, with a space after the colon"
        report.add("E108", span, "an entry is a mapping of keys", hint)
        return None
    given = node.pairs
    if given and all(key.startswith("x-") for key in given):
        return None  # it only holds anchors
    kind = "backward_op" if "backward_op" in given else "op"
    if kind in given and isinstance(label := given[kind][1], Span) and label.text:
        report.entry = python_name(label.text.strip())
    fields = read_keys(node, ENTRY, report)

    def require(*keys: str) -> None:
        for key in keys:
            value = given[key][1] if key in given else None
            is_blank = isinstance(value, Span) and not value.text and key != "output"
            # A misspelt key has been reported already.
            if is_blank or not (value or closest(key, given.keys() - ENTRY.keys())):
                hint = f"add `{key}:`. {ENTRY[key].doc}"
                report.add("E109", span, f"the entry has no `{key}`", hint)

    require(kind, *(["forward"] if kind == "backward_op" else ["args", "output"]))
    for wrong in ("op",) if kind == "backward_op" else ("forward",):
        if wrong in given:
            message = f"an entry with `{kind}` cannot have `{wrong}`"
            report.add("E308", given[wrong][0], message, "remove one")
            fields.pop(wrong, None)
    if kind not in fields:
        return None
    if any(key in given and key not in fields for key in ("args", "output")):
        fields.pop("forward", None)  # or the signature would be derived from it
    name = fields.pop(kind)
    return OpSpec(name.text, name.span, kind == "backward_op", **fields)
