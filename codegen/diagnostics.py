"""Mistakes in a spec: each has a place, a code and a way out."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Final, NamedTuple

CODES: Final = {
    "E101": "a file cannot be read",
    "E102": "the YAML is malformed",
    "E103": "a tab indents a line",
    "E104": "an unquoted value holds `: `",
    "E105": "a limit of size or nesting is passed",
    "E106": "a key is given twice",
    "E107": "a key is unknown",
    "E108": "a value has the wrong form",
    "E109": "a key is missing",
    "E201": "a signature is malformed",
    "E202": "a type or dtype is unknown",
    "E203": "a default does not fit its type",
    "E204": "a name is given twice",
    "E205": "a name cannot be used",
    "E206": "arguments are in the wrong order",
    "E301": "an op is defined twice",
    "E302": "a key names an unknown argument or output",
    "E303": "`backward` names no entry",
    "E304": "`forward` names no entry",
    "E305": "`forward` differs from its op",
    "E306": "an argument of a backward op matches nothing in its forward op",
    "E307": "an output of a backward op is no input's gradient",
    "E308": "keys contradict each other",
    "E401": "an expression is malformed",
    "E402": "an expression uses syntax that specs do not allow",
    "E403": "an expression uses an unknown name or op",
    "E404": "a call has the wrong arguments",
    "E405": "formulas call each other in a circle",
    "E406": "a shape signature is wrong",
    "E407": "an output has no formula or rule",
    "W501": "`composite` uses an unknown name",
    "W502": "`kernel.data_type` names C++ code, and is not used",
    "W503": "a key has no effect",
}
_OTHER_BREAKS = ("\r\n", "\r", "\x85", "\u2028", "\u2029")  # as YAML counts them
_MOST_COMPARED = 200_000  # names, for all the hints of one run
_SHOWN_WIDTH = 160


class Source:
    """The text of one spec file."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        text = self.text
        for other in _OTHER_BREAKS:
            text = text.replace(other, "\n")
        return text.split("\n")


class Span(NamedTuple):
    """A place in a file: `offset` characters into the YAML scalar `text`."""

    source: Source
    line: int  # where the scalar starts, counted from 0
    column: int
    text: str = ""
    offset: int = 0

    def at(self, offset: int) -> Span:
        source, line, column, text, start = self
        return tuple.__new__(Span, (source, line, column, text, start + offset))

    def locate(self) -> tuple[int, int]:
        """The line and the column, counted from 1.

        YAML drops quotes and folds lines, so the text is traced through the source.
        """
        lines = self.source.lines
        line, column = min(self.line, len(lines) - 1), self.column
        before = self.text[: self.offset + 1].rstrip(" ,")
        if before and lines[line].startswith(before, column):
            return line + 1, column + len(before)
        found = line, column
        # Commas are left out, since a list that stands for a comma string has none.
        for character in re.sub(r"[\s,]", "", before):
            while line < len(lines) and (at := lines[line].find(character, column)) < 0:
                line, column = line + 1, 0
            if line == len(lines):
                break
            found, column = (line, at), at + 1
        return found[0] + 1, found[1] + 1

    def __str__(self) -> str:
        line, column = self.locate()
        return f"{self.source.path}:{line}:{column}"


class Diagnostic(NamedTuple):
    code: str
    span: Span
    message: str
    hint: str
    entry: str | None = None  # the entry at fault, if the file itself is not

    @property
    def severity(self) -> str:
        return "error" if self.code[0] == "E" else "warning"

    def __str__(self) -> str:
        number, column = self.span.locate()
        text = self.span.source.lines[number - 1]
        start = max(0, column - _SHOWN_WIDTH // 2) if len(text) > _SHOWN_WIDTH else 0
        shown = _printable(text[start : start + _SHOWN_WIDTH])
        gutter = " " * len(str(number))
        return (
            f"{self.span}: {self.severity} {self.code}: {_printable(self.message)}\n"
            f" {number} | {shown}\n"
            f" {gutter} | {' ' * (column - 1 - start)}^\n"
            f" {gutter} = {_printable(self.hint)}"
        )


class SpecError(Exception):
    """Abandons one value. Whoever catches it reports it and goes on to the next."""

    def __init__(self, code: str, span: Span, message: str, hint: str) -> None:
        self.diagnostic = Diagnostic(code, span, message, hint)


class Report:
    """Collects the diagnostics of one run. As a `with` block it catches `SpecError`."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.entry: str | None = None  # the entry that is being worked on
        # Each entry that cannot be generated, and why. None stands for a whole file.
        self.faulty: dict[str | None, str] = {}
        self.compared = 0

    def add(self, code: str, span: Span, message: str, hint: str) -> None:
        self.diagnostics.append(Diagnostic(code, span, message, hint, self.entry))
        if code[0] == "E":
            self.faulty.setdefault(self.entry, message)

    def keep(self, error: SpecError) -> None:
        self.add(*error.diagnostic[:4])

    def suggest(self, name: str, known: Iterable[str], otherwise: str = "") -> str:
        """`suggest`, where both the names and the mistakes can be thousands."""
        if self.compared > _MOST_COMPARED:
            return otherwise or "check its spelling"
        names = list(known)
        self.compared += len(names)
        return suggest(name, names, otherwise)

    def leave_out(self, entry: str, needed: str) -> None:
        """Note an entry that has no mistake of its own, but needs one that has."""
        self.faulty.setdefault(entry, f"it needs {needed}")

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        if isinstance(error, SpecError):
            self.keep(error)
        return isinstance(error, SpecError)

    def in_order(self) -> list[Diagnostic]:
        unique = {
            (d.span.source.path, d.span.locate(), d.message): d
            for d in self.diagnostics
        }
        return [unique[key] for key in sorted(unique)]


def closest(name: str, known: Iterable[str]) -> str | None:
    import difflib  # only a run with mistakes needs it

    names = {each.lower(): each for each in known}
    # difflib is slow, so it sees only those that have much the same letters.
    differing = set(name.lower()).symmetric_difference
    alike = sorted(names, key=lambda each: len(differing(each)))[:100]
    matches = difflib.get_close_matches(name.lower(), alike, 1)
    return names[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A hint that offers the nearest known name, or else lists them."""
    names = list(dict.fromkeys(known))
    if match := closest(name, names):
        return f"did you mean {match}?"
    if otherwise or not names:
        return otherwise or "remove it"
    return f"use one of: {', '.join(names[:24])}{', ...' if len(names) > 24 else ''}"


def _printable(text: str) -> str:
    """`text` with nothing that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else "→" if c == "\t" else "?" for c in text)
