"""`opwright status`."""

from __future__ import annotations

import json
import os
import sys
import textwrap
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opwright.codegen import project
from opwright.codegen.cli.lint import counted
from opwright.codegen.project import UsageError
from opwright.codegen.tools.runtime import reporting

Shorten = Callable[[Sequence[str]], list[str]]


def run(arguments: Namespace) -> int:
    sys.path.append("")  # a library that has just been generated is not yet installed
    here = project.current()
    libraries = [here.name if here else project.STANDARD]
    names, backends, dtypes = arguments.ops, arguments.backend, arguments.dtype
    if arguments.program and (names or dtypes):
        raise UsageError("a program has its own ops and dtypes; name none beside it")
    if here and here.backend and not arguments.package:
        libraries = list(here.imports)
        names, dtypes = names or here.only, dtypes or here.dtypes
        backends = backends or [here.backend]
    with reporting(here) as report:
        ops = report.select(arguments.package or libraries, names)  # it imports them
        if not arguments.program:
            survey = report.survey(ops, backends, dtypes)
        elif os.path.isfile(arguments.program):
            survey = report.survey_program(arguments.program, backends)
        else:
            raise UsageError(f"there is no file {arguments.program}")
    if arguments.format == "json":
        print(json.dumps(survey, indent=1))
    else:
        loaded = {name: each for name, each in survey.items() if "ops" in each}
        print(*_table(loaded, report.by_kind), sep="\n")
        for backend, found in survey.items():
            print("", *_summary(backend, found), sep="\n")
    return 0


def cell(states: dict[str, list[str]], by_kind: Shorten) -> str:
    """`kernel`, or `kernel (float), else missing` where the dtypes differ."""
    if len(states) < 2:
        return next(iter(states), "-")
    *first, last = sorted(states, key=lambda state: state in ("missing", "stub"))
    parts = [f"{state} ({', '.join(by_kind(states[state]))})" for state in first]
    return ", ".join([*parts, f"else {last}"])


def _table(survey: dict[str, Any], by_kind: Shorten) -> Iterator[str]:
    rows = [["op", "dtypes", *survey]]
    for name, states in next(iter(survey.values()))["ops"].items():
        dtypes = by_kind([dtype for each in states.values() for dtype in each])
        cells = [cell(found["ops"][name], by_kind) for found in survey.values()]
        rows.append([name, ", ".join(dtypes) or "-", *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _summary(backend: str, found: dict[str, Any]) -> Iterator[str]:
    if "error" in found:
        yield f"{backend}: {found['error']}"
        return
    counts = Counter(
        next(iter(states)) if len(states) == 1 else "mixed"
        for states in found["ops"].values()
        if states
    )
    tally = ", ".join(f"{count} {state}" for state, count in counts.most_common())
    needed = found["needed"]
    yield f"{backend}: {tally or 'no ops'}; {counted(len(needed), 'kernel')} still needed"
    if "dtypes" in found:
        yield from (f"  {name}: {', '.join(found['dtypes'][name])}" for name in needed)
    elif needed:
        yield "  each with the number of ops that wait for it, gradients included:"
        listed = ", ".join(f"{name}({len(ops)})" for name, ops in needed.items())
        yield from textwrap.wrap(
            listed, 88, initial_indent="  ", subsequent_indent="  "
        )
