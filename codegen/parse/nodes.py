"""YAML text to nodes that know their place. Every scalar stays a string."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

import yaml
from yaml import events

from opwright.codegen.diagnostics import Report, Source, Span, SpecError

MAX_FILE_BYTES: Final = 16 * 2**20
MAX_DEPTH: Final = 32
MAX_ALIASED: Final = 4 * 2**20  # characters that aliases may add to a file
_NODE_WEIGHT = 8  # so that empty nodes count too

_ENTRY_START = re.compile(r" *-(?: |$)")
_ENTRY_NAME = re.compile(r"\b(?:backward_)?op *: *[\"']?(\w+)")


class Sequence(NamedTuple):
    items: list[Node]
    span: Span


class Mapping(NamedTuple):
    pairs: dict[str, tuple[Span, Node]]
    span: Span
    repeated: list[Span]  # keys given again


class Unreadable(NamedTuple):
    """An entry whose YAML is broken. Its name keeps other entries free of errors."""

    name: str
    span: Span


Node: TypeAlias = "Span | Sequence | Mapping"  # a scalar is its span


def span_of(node: Node) -> Span:
    return node if isinstance(node, Span) else node.span


def read_entries(path: Path, report: Report) -> list[Node | Unreadable]:
    """The items of the top-level lists in a spec file."""
    report.entry = None
    with report:
        source = _read(path)
        try:
            return _Reader(source, report).items(source.text, 0)
        except SpecError as error:
            if error.diagnostic.code in ("E105", "E108"):
                raise
            before = len(report.diagnostics)
            entries = _entry_by_entry(source, report)
            if len(report.diagnostics) == before:
                raise
            return entries
    return []


def _read(path: Path) -> Source:
    start = Span(Source(str(path), ""), 0, 0)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SpecError("E101", start, str(error.strerror), "check the path") from None
    if len(data) > MAX_FILE_BYTES:
        message = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB"
        raise SpecError("E105", start, message, "split it into several files")
    try:
        return Source(str(path), data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        before = Source(str(path), data[: error.start].decode(errors="replace"))
        span = Span(before, len(before.lines) - 1, len(before.lines[-1]))
        raise SpecError("E101", span, "this is not UTF-8", "save it as UTF-8") from None


def _entry_by_entry(source: Source, report: Report) -> list[Node | Unreadable]:
    """Read each entry apart, so that one broken entry hides no other's mistakes."""
    lines = source.lines
    marks = [
        (n, m.group()) for n, s in enumerate(lines) if (m := _ENTRY_START.match(s))
    ]
    indent = min((mark.index("-") for _, mark in marks), default=0)
    starts = [n for n, mark in marks if mark.index("-") == indent]
    bounds = [0, *starts[1:], len(lines)]
    reader = _Reader(source, report)
    entries: list[Node | Unreadable] = []
    for first, last in zip(bounds, bounds[1:], strict=False):
        text = "\n".join(lines[first:last])
        try:
            entries += reader.items(text, first)
        except SpecError as error:
            if error.diagnostic.code == "E105":
                raise
            code = "\n".join(line.partition("#")[0] for line in lines[first:last])
            name = _ENTRY_NAME.search(code)
            report.entry = name[1] if name else None
            report.keep(error)
            report.entry = None
            if name:
                entries.append(Unreadable(name[1], Span(source, first, 0)))
    return entries


class _Reader:
    """Builds nodes from libyaml's events, where the limits can be enforced."""

    def __init__(self, source: Source, report: Report) -> None:
        self.source = source
        self.report = report
        self.anchors: dict[str, tuple[Node, int]] = {}
        self.weight = 0  # of all that was read, with aliases expanded
        self.aliased = 0
        self.first_line = 0
        self.next_event: Any = None

    def items(self, text: str, first_line: int) -> list[Any]:
        self.first_line = first_line
        self.next_event = yaml.CBaseLoader(text).get_event
        items: list[Node] = []
        try:
            while (event := self.next_event()) is not None:
                if isinstance(event, events.DocumentStartEvent):
                    items += self._top(self._node(self.next_event(), 0))
        except yaml.MarkedYAMLError as error:
            raise self._explain(error) from None
        except yaml.reader.ReaderError as error:
            before = text.encode()[: error.position].decode(errors="ignore")
            lines = Source("", before).lines
            span = Span(self.source, first_line + len(lines) - 1, len(lines[-1]))
            raise SpecError("E102", span, str(error.reason), "delete it") from None
        return items

    def _top(self, node: Node) -> list[Node]:
        if isinstance(node, Sequence):
            return node.items
        if isinstance(node, Span) and not node.text:
            return []
        hint = "start each entry with `- `, as in `- op: name`"
        raise SpecError("E108", span_of(node), "a spec is a list of entries", hint)

    def _node(self, event: Any, depth: int) -> Node:
        kind, mark, weight = type(event), event.start_mark, self.weight
        line = mark.line + self.first_line
        node: Node
        if kind is events.ScalarEvent:
            text = event.value
            if text in ("~", "null") and not event.style:
                text = ""
            node = tuple.__new__(Span, (self.source, line, mark.column, text, 0))
            self.weight += len(text) + _NODE_WEIGHT
        else:
            span = Span(self.source, line, mark.column)
            if kind is events.AliasEvent:
                return self._alias(event.anchor, span)
            if depth >= MAX_DEPTH:
                message = f"the YAML nests deeper than {MAX_DEPTH} levels"
                raise SpecError("E105", span, message, "flatten it")
            self.weight += _NODE_WEIGHT
            if kind is events.SequenceStartEvent:
                node = Sequence([], span)
                while type(item := self.next_event()) is not events.SequenceEndEvent:
                    node.items.append(self._node(item, depth + 1))
            else:
                node = self._mapping(span, depth + 1)
        if event.tag and not event.tag.endswith((":str", ":seq", ":map")):
            message = f"{event.tag} reads as a YAML tag, which specs do not use"
            raise SpecError("E102", span_of(node), message, "put the value in quotes")
        if event.anchor:
            self.anchors[event.anchor] = node, self.weight - weight
        return node

    def _mapping(self, span: Span, depth: int) -> Mapping:
        pairs: dict[str, tuple[Span, Node]] = {}
        repeated: list[Span] = []
        merged: list[Node] = []
        read, next_event = self._node, self.next_event
        while type(event := next_event()) is not events.MappingEndEvent:
            key, value = read(event, depth), read(next_event(), depth)
            if not isinstance(key, Span):
                raise SpecError("E102", key.span, "a key must be text", "quote it")
            if key.text == "<<":
                merged += value.items if isinstance(value, Sequence) else [value]
            elif key.text in pairs:
                repeated.append(key)
            else:
                pairs[key.text] = key, value
        inherited: dict[str, tuple[Span, Node]] = {}
        for other in reversed(merged):
            if not isinstance(other, Mapping):
                hint = "give it an alias of a mapping, as in `<<: *name`"
                raise SpecError("E102", span, "`<<` merges only mappings", hint)
            inherited |= other.pairs
        return Mapping(inherited | pairs if merged else pairs, span, repeated)

    def _alias(self, anchor: str, span: Span) -> Node:
        if anchor not in self.anchors:
            otherwise = "define it first, or quote the value"
            hint = self.report.suggest(anchor, self.anchors, otherwise)
            raise SpecError("E102", span, f"no anchor &{anchor} comes before", hint)
        node, weight = self.anchors[anchor]
        self.weight += weight
        self.aliased += weight
        if self.aliased > MAX_ALIASED:
            message = f"aliases expand to more than {MAX_ALIASED >> 20} MiB"
            raise SpecError("E105", span, message, "alias less, or split the file")
        return node

    def _explain(self, error: yaml.MarkedYAMLError) -> SpecError:
        problem = error.problem or "malformed YAML"
        # What is unfinished is best shown where it starts.
        unfinished = "end of stream" in problem or "could not find" in problem
        unfinished = unfinished or "flow" in (error.context or "")
        mark: Any = error.context_mark if unfinished else error.problem_mark
        span = Span(self.source, mark.line + self.first_line, mark.column)
        if "depth" in problem:  # libyaml has a limit of its own, and looks ahead
            return SpecError("E105", span, "the YAML nests too deep", "flatten it")
        line = self.source.lines[span.locate()[0] - 1]
        # The parser may notice only on the next line.
        for number in span.line, span.line - 1:
            at = "".join(self.source.lines[number : number + 1]).find("\xa0")
            if at >= 0:
                span = Span(self.source, number, at)
                message = "this is a no-break space, which YAML reads as text"
                return SpecError("E102", span, message, "use plain spaces")
        indentation = line[: len(line) - len(line.lstrip(" \t-"))]
        if "\t" in indentation:
            span = span._replace(column=indentation.index("\t"))
            return SpecError("E103", span, "a tab indents this line", "use spaces")
        if line.startswith("```"):
            return SpecError(
                "E102", span, "this is a Markdown fence", "delete the line"
            )
        if "mapping values are not allowed" in problem and ":" in line[: mark.column]:
            message = "YAML reads this `: ` as the start of another value"
            return SpecError("E104", span, message, "put the whole value in quotes")
        hint = (
            "check the indentation and the space after each colon, and quote a value "
            "that starts with a bracket, a quote or a symbol"
        )
        return SpecError("E102", span, f"{problem} {error.context or ''}".strip(), hint)
