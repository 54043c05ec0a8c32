"""`opwright lint`, and how diagnostics are shown."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from typing import TextIO

from opwright.codegen import project
from opwright.codegen.diagnostics import Diagnostic, Report
from opwright.codegen.loading import load
from opwright.codegen.model.resolved import Library


def run(arguments: Namespace) -> int:
    report = Report()
    library = load(project.from_arguments(arguments.specs, arguments.out), report)
    if arguments.format == "json":
        print(json.dumps([_as_json(each) for each in report.in_order()], indent=2))
    elif arguments.format == "github":
        sys.stdout.writelines(_as_annotation(each) for each in report.in_order())
    else:
        show(report, sys.stdout)
        if not report.faulty:
            print(f"{counted(len(library.ops), 'op')}, no errors")
    return 1 if report.faulty else 0


def load_or_report(settings: project.Project) -> tuple[Library, bool]:
    """What `generate` would make, and whether it is whole. Errors are shown."""
    report = Report()
    library = load(settings, report)
    if report.faulty:
        show(report, sys.stderr)
    elif settings.only and not settings.backend:
        from opwright.codegen.tools.subset import cut_down

        library = cut_down(library, settings)
    return library, not report.faulty


def show(report: Report, stream: TextIO) -> None:
    diagnostics = report.in_order()
    encoding = stream.encoding or "utf-8"
    for each in diagnostics:
        print(f"{each}\n".encode(encoding, "replace").decode(encoding), file=stream)
    if errors := sum(each.severity == "error" for each in diagnostics):
        print(counted(errors, "error"), file=stream)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _as_json(diagnostic: Diagnostic) -> dict[str, object]:
    line, column = diagnostic.span.locate()
    return {
        "file": diagnostic.span.source.path,
        "line": line,
        "column": column,
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        "entry": diagnostic.entry,
    }


def _as_annotation(diagnostic: Diagnostic) -> str:
    """A workflow command, which GitHub shows on the line in a pull request."""

    def escaped(text: str, special: str = "%\r\n") -> str:
        return "".join(f"%{ord(c):02X}" if c in special else c for c in text)

    line, column = diagnostic.span.locate()
    path = escaped(diagnostic.span.source.path, "%\r\n:,")
    place = f"file={path},line={line},col={column},title={diagnostic.code}"
    message = escaped(f"{diagnostic.message}; {diagnostic.hint}")
    return f"::{diagnostic.severity} {place}::{message}\n"
