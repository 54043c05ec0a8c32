"""`opwright generate`."""

from __future__ import annotations

import sys
from argparse import Namespace

from opwright.codegen import project, writer
from opwright.codegen.cli.lint import counted, show
from opwright.codegen.diagnostics import Report
from opwright.codegen.emit.render import generated_files, scaffold_files


def run(arguments: Namespace) -> int:
    if arguments.specs and not arguments.out:
        raise project.UsageError("say where the package goes, as in --out acme")
    settings = project.from_arguments(arguments.specs, arguments.out)
    report = Report()
    library = project.load(settings, report)
    show(report, sys.stderr)
    # An unreadable file would make all its ops look outdated, so nothing is written.
    if None in report.faulty or (report.faulty and not arguments.keep_going):
        print("nothing was written", file=sys.stderr)
        return 1
    for entry, reason in report.faulty.items():
        print(f"left out {entry}: {reason}", file=sys.stderr)
    tensor_library = library.name if library.defines_tensor else project.STANDARD
    files = generated_files(library, tensor_library)
    try:
        changes = writer.plan_changes(settings.out, files, scaffold_files(library))
        if arguments.check:
            sys.stdout.writelines(writer.diff(changes))
            verdict = "is stale; run `opwright generate`" if changes else "is fresh"
            print(f"{changes.folder} {verdict}")
            return 1 if changes or report.faulty else 0
        writer.apply_changes(changes)
    except (writer.WriteError, OSError) as error:
        print(f"opwright: cannot write {settings.out}: {error}", file=sys.stderr)
        return 1
    entries = sum(op.twin_of is None for op in library.ops.values())
    print(
        f"{library.name}: {counted(entries, 'op')}; {counted(len(changes.write), 'file')} "
        f"written, {len(changes.delete)} removed, {len(changes.scaffold)} scaffolded"
    )
    return 1 if report.faulty else 0
