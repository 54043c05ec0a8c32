"""`opwright show`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator

from opwright.codegen import project
from opwright.codegen.cli.lint import load_or_report
from opwright.codegen.cli.status import cell
from opwright.codegen.diagnostics import suggest
from opwright.codegen.emit.custom.model import Record, describe_op
from opwright.codegen.model.resolved import Library, Op
from opwright.codegen.project import Project, UsageError
from opwright.codegen.tools.runtime import reporting

Section = tuple[str, list[str]]


def run(arguments: Namespace) -> int:
    sys.path.append("")  # a library that has just been generated is not yet installed
    package, _, name = arguments.op.rpartition(".")
    known: list[str] = []
    for settings in _candidates(package):
        library, is_whole = load_or_report(settings)
        owners = {op.inplace_name: op for op in library.ops.values()}
        if op := library.ops.get(name) or owners.get(name):
            _print(library, op, settings)
            return 0 if is_whole else 1
        if not is_whole:
            return 1
        known += library.ops
    raise UsageError(f"there is no op {arguments.op}; {suggest(name, known)}")


def _candidates(package: str) -> Iterator[Project]:
    """The projects in which a name resolves, in order."""
    here = project.current()
    if here and not here.backend and package in ("", here.name):
        yield here
    if package and not (here and package == here.name):
        yield project.installed(package)
    elif not package:
        imports = (*(here.imports if here else ()), project.STANDARD)
        others = [n for n in dict.fromkeys(imports) if not (here and n == here.name)]
        yield from map(project.installed, others)


def _print(library: Library, op: Op, settings: Project) -> None:
    record = describe_op(op, library)
    print(f"{library.name}.{record['signature']}\n\n{record['doc']}\n")
    sections = [*_from_spec(library, op, record), *_from_runtime(op, settings)]
    for label, lines in sections:
        for at, line in enumerate(lines):
            print(f"{'' if at else label:<15}{line}")


def _steps(steps: list[Record]) -> list[str]:
    return [
        f"{', '.join(s['targets'])} = {s['expr']}" if s["targets"] else s["expr"]
        for s in steps
    ]


def _kernels(record: Record) -> list[str]:
    return [
        f"{k['name']}: {k['expr'] or 'in ' + k['module']}" for k in record["kernels"]
    ]


def _from_spec(library: Library, op: Op, record: Record) -> Iterator[Section]:
    yield "Spec", [str(op.spec.span)]
    yield "Dtypes", [", ".join(record["dtypes"]) or "any"]
    yield "Result dtype", _steps(record["dtype_rule"])
    yield "Requires", record["checks"]
    for label, key in (
        ("Shapes", "shape_rule"),
        ("Rule", "rule"),
        ("Runs as", "runs_as"),
        ("In place", "inplace_name"),
        ("Primitive", "primitive"),
        ("Twin of", "twin_of"),
        ("Gradient of", "forward"),
        ("Reference", "reference"),
    ):
        yield label, [record[key]] if record[key] else []
    yield "Formula", _steps(record["formula"])
    yield "Kernels", _kernels(record)
    if op.backward:
        declared = library.ops[op.backward]
        gradient = describe_op(declared, library)
        lines = _steps(gradient["formula"]) + _kernels(gradient)
        heading = f"{declared.name}, at {declared.spec.span}"
        yield "Gradient", [heading, *(f"  {line}" for line in lines)]
    else:
        yield "Gradient", ["follows from the formula" if op.formula else "none"]


def _from_runtime(op: Op, settings: Project) -> list[Section]:
    """What the library does as it was last generated, with what is installed now."""
    try:
        with reporting(settings) as report:
            [found] = report.select([], [f"{settings.name}.{op.name}"])
            tree = [f"{'  ' * at}{name}" for at, name in report.decomposition(found)]
            survey = report.survey([found], [], [])
    except UsageError:
        return [("Backends", ["unknown until `opwright generate` has run"])]
    backends = [
        f"{name}: {each.get('error') or cell(each['ops'][found.qualified_name], report.by_kind)}"
        for name, each in survey.items()
    ]
    return [("Decomposition", tree), ("Backends", backends)]
