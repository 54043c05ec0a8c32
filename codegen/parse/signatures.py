"""`args`, `output` and `forward`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

from opwright.codegen.diagnostics import Report, Span, SpecError, closest, suggest
from opwright.codegen.model.spec import (
    REQUIRED,
    TYPES,
    Forward,
    Name,
    Param,
    Result,
    python_name,
)
from opwright.codegen.parse.defaults import parse_default

MAX_NAME: Final = 100
MAX_SIGNATURE: Final = 10_000

_NAME = re.compile(rf"[A-Za-z][A-Za-z0-9_]{{0,{MAX_NAME - 1}}}")
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
# Commas inside strings and brackets do not separate items.
_ITEM = re.compile(
    rf"""(?=\S)(?:[^,"'{{\[(]++|{_STRING}|[{{\[(](?:{_STRING}|[^}}\])])*+[}}\])]|[^,])+"""
)
_TYPE = r"[\w:]+(?:\s*\(\s*\w+\s*\))?(?:\s*\[\s*\])?"
_PARAM = re.compile(rf"({_TYPE})(?:\s+|(?<=[\])]))([^\s=]+)\s*(?:=\s*(.*?))?\s*", re.S)
_NEXT_PARAM = re.compile(
    rf"{_STRING}|(?<=\s)({'|'.join(map(re.escape, TYPES))})\s+[A-Za-z]"
)
_RESULT = re.compile(
    r"(\w+)\s*(\[\s*\])?\s*(?:\(\s*([^\s@()]+)(?:@\w+)?\s*\))?\s*(?:\{(.*)\})?\s*", re.S
)
_FORWARD = re.compile(r"([^\s(]+)\s*(?:(\(.*\))\s*->(.*))?", re.S)

# Specs repeat the same few arguments: text -> name, type, spelling, default, offset.
_known_params: dict[str, tuple[str, str, str, Any, int]] = {}


def parse_name(text: str, span: Span) -> Name:
    if not _NAME.fullmatch(text):
        hint = (
            f"use up to {MAX_NAME} ASCII letters, digits and underscores, starting with "
            "a letter"
        )
        raise SpecError("E205", span, f"{text[:MAX_NAME]!r} cannot be a name", hint)
    return Name(python_name(text), span)


def split_items(text: str, span: Span) -> list[tuple[str, Span]]:
    """The comma-separated items of `text`, which starts at `span`."""
    return [(item[0].rstrip(), span.at(item.start())) for item in _items(text, span)]


def _items(text: str, span: Span) -> Iterator[re.Match[str]]:
    if len(text) > MAX_SIGNATURE:
        message = f"the value is longer than {MAX_SIGNATURE} characters"
        raise SpecError("E105", span, message, "shorten it")
    return _ITEM.finditer(text)


def parse_args(text: str, span: Span, report: Report) -> tuple[Param, ...]:
    text = text.rstrip()
    if text[:1] != "(" or text[-1] != ")":
        where = span.at(len(text) - 1 if text[:1] == "(" else 0)
        hint = "write `(Tensor x, int axis = 0)`"
        raise SpecError("E201", where, "the arguments must be in parentheses", hint)
    return parse_params(text[1:-1], span.at(1), report)


def parse_params(text: str, span: Span, report: Report) -> tuple[Param, ...]:
    params: list[Param] = []
    for item in _items(text, span):
        if known := _known_params.get(item[0]):
            name, kind, spelling, default, offset = known
            at = span.at(item.start() + offset)
            params.append(Param(name, kind, spelling, default, at, kind[0] == "T"))
        else:
            params += _parse_param(item[0].rstrip(), span.at(item.start()), report)
    _refuse_repeats(params, report)
    for before, after in zip(params, params[1:], strict=False):
        if after.is_tensor and not before.is_tensor:
            message = f"the tensor {after.name} follows the attribute {before.name}"
            report.add("E206", after.span, message, "put all tensors first")
        elif after.default is REQUIRED and before.default is not REQUIRED:
            message = f"{after.name} has no default, but {before.name} before it has"
            report.add("E206", after.span, message, "give it one, or move it forward")
    return tuple(params)


def _parse_param(text: str, span: Span, report: Report) -> Iterator[Param]:
    for following in _NEXT_PARAM.finditer(text):
        before = text[: following.start()].rstrip()
        if following[1] and _PARAM.fullmatch(before):
            rest = span.at(following.start())
            message = f"a comma is missing after `{before}`"
            report.add("E201", rest, message, "separate arguments with commas")
            yield from _parse_param(before, span, report)
            yield from _parse_param(text[following.start() :], rest, report)
            return
    match = _PARAM.fullmatch(text)
    if not match:
        hint = "write `Type name` or `Type name = default`, with commas between"
        raise SpecError("E201", span, f"`{text}` is not an argument", hint)
    mistakes = len(report.diagnostics)
    spelling = "".join(match[1].split())
    if spelling not in TYPES:
        mistake = "E202", span, f"unknown type {spelling}", suggest(spelling, TYPES)
        if (guess := closest(spelling, TYPES)) is None:
            raise SpecError(*mistake)
        report.add(*mistake)
        spelling = guess  # so that the rest of the entry can be checked
    kind = TYPES[spelling]
    default: Any = REQUIRED
    name = parse_name(match[2], span.at(match.start(2)))
    if match[3] is not None:
        at = span.at(match.start(3))
        if kind[0] == "T":
            hint = f"list it under `optional: {name.text}` instead"
            report.add("E203", at, "a tensor cannot have a default", hint)
        else:
            default = None
            with report:
                default = parse_default(kind, match[3], at)
    if len(report.diagnostics) == mistakes:
        _known_params[text] = name.text, kind, spelling, default, match.start(2)
    yield Param(name.text, kind, spelling, default, name.span, kind[0] == "T")


def parse_output(text: str, span: Span, report: Report) -> tuple[Result, ...]:
    if text in ("Tensor", "Tensor(out)"):  # as most are
        return (Result("out", False, None, span.at(text.find("(") + 1)),)
    results = []
    items = split_items(text, span)
    for item, at in items:
        match = _RESULT.fullmatch(item)
        if not match:
            hint = "write `Tensor(name)` or `Tensor[](name){size}`, with commas between"
            raise SpecError("E201", at, f"`{item}` is not an output", hint)
        if match[1] != "Tensor":
            message = f"an output cannot have type {match[1]}"
            report.add("E202", at, message, "use Tensor or Tensor[]")
        if match[3] is None and len(items) > 1:
            hint = "name each, as in `Tensor(values), Tensor(indices)`"
            raise SpecError("E201", at, "one of several outputs has no name", hint)
        name = parse_name(match[3] or "out", at.at(max(match.start(3), 0)))
        size = Name(match[4], at.at(match.start(4))) if match[4] else None
        results.append(Result(name.text, bool(match[2]), size, name.span))
    _refuse_repeats(results, report)
    return tuple(results)


def parse_forward(span: Span, report: Report) -> Forward:
    match = _FORWARD.fullmatch(span.text.rstrip())
    if not match:
        hint = "write the op's name, or `name (Tensor x) -> Tensor(out)`"
        raise SpecError("E201", span, "this is not a forward op", hint)
    name = parse_name(match[1], span)
    if match[2] is None:
        return Forward(name)
    params = parse_args(match[2], span.at(match.start(2)), report)
    return Forward(
        name, params, parse_output(match[3], span.at(match.start(3)), report)
    )


def _refuse_repeats(items: Iterable[Param | Result], report: Report) -> None:
    seen = set()
    for item in items:
        if item.name in seen:
            report.add("E204", item.span, f"{item.name} is given twice", "rename one")
        seen.add(item.name)
