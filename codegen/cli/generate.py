"""`opwright generate`. What only some options need is loaded when they are given."""

from __future__ import annotations

import sys
from argparse import Namespace

from opwright.codegen import project, writer
from opwright.codegen.cli.lint import counted, show
from opwright.codegen.diagnostics import Report
from opwright.codegen.loading import load
from opwright.codegen.model.resolved import Library
from opwright.codegen.project import Project, UsageError


def run(arguments: Namespace) -> int:
    if arguments.specs and not arguments.out:
        raise UsageError("say where the package goes, as in --out acme")

    def once(settings: Project) -> int:
        return generate(settings, arguments.check, arguments.keep_going)

    if arguments.watch:
        from opwright.codegen.cli.watch import watch

        return watch(lambda: _settings(arguments), once)
    return once(_settings(arguments))


def _settings(arguments: Namespace) -> Project:
    settings = project.from_arguments(arguments.specs, arguments.out)
    templates = arguments.templates or settings.templates
    if templates and not templates.is_dir():
        raise UsageError(f"{templates} is no folder of templates")
    return settings._replace(
        templates=templates,
        targets=(*settings.targets, *arguments.target),
        only=tuple(arguments.only) or settings.only,
        mappers=arguments.mappers or settings.mappers,
    )


def generate(settings: Project, check: bool = False, keep_going: bool = False) -> int:
    if settings.dtypes and not settings.backend:
        raise UsageError("the setting dtypes is for a backend; in a spec, it is a key")
    if settings.mappers and (
        settings.backend or settings.templates or settings.targets
    ):
        raise UsageError("an importer's mappers have no backend, templates or targets")
    if settings.backend:
        from opwright.codegen.tools.backend import backend_stubs

        count, stubs = backend_stubs(settings)
        summary = f"{counted(count, 'kernel')} still needed"
        return _store(settings, {}, stubs, check, summary)
    report = Report()
    library = load(settings, report)
    show(report, sys.stderr)
    # An unreadable file would make all its ops look outdated, so nothing is written.
    if None in report.faulty or (report.faulty and not keep_going):
        print("nothing was written", file=sys.stderr)
        return 1
    for entry, reason in report.faulty.items():
        print(f"left out {entry}: {reason}", file=sys.stderr)
    library = _chosen(library, settings)
    if (rendered := _render(library, settings)) is None:
        return 1
    entries = sum(op.twin_of is None for op in library.ops.values())
    status = _store(settings, *rendered, check, counted(entries, "op"))
    return 1 if report.faulty else status


def is_stale(settings: Project) -> bool:
    """Whether the generated code differs from what the specs now say."""
    report = Report()
    library = load(settings, report)
    if report.faulty or not (rendered := _render(_chosen(library, settings), settings)):
        return True
    changes = writer.plan_changes(settings.out, *rendered)
    # The manifest alone differs if a further target was named on the command line.
    return bool(changes.write.keys() - {writer.MANIFEST})


def _chosen(library: Library, settings: Project) -> Library:
    if not settings.only:
        return library
    from opwright.codegen.tools.subset import cut_down

    return cut_down(library, settings)


def _render(
    library: Library, settings: Project
) -> tuple[dict[str, str], dict[str, str]] | None:
    """The generated files and the scaffolds, unless a user's template fails."""
    if settings.mappers:
        from opwright.codegen.emit.mappers import mapper_files, unfit

        if names := ", ".join(unfit(library)):
            raise UsageError(f"a mapper is only a formula of imported ops: {names}")
        return mapper_files(library), {}
    if not (settings.templates or settings.targets):
        from opwright.codegen.emit.render import generated_files
        from opwright.codegen.emit.scaffolds import scaffold_files

        return generated_files(library), scaffold_files(library)
    from opwright.codegen.emit.custom.targets import UnknownTarget, find_targets
    from opwright.codegen.emit.custom.templates import TemplateError, customised

    try:
        targets = find_targets(settings.targets, settings.templates)
        return customised(library, settings.templates, targets)
    except UnknownTarget as error:
        raise UsageError(error) from None
    except TemplateError as error:
        print(f"{error}\nnothing was written", file=sys.stderr)
        return None


def _store(
    settings: Project,
    files: dict[str, str],
    scaffolds: dict[str, str],
    check: bool,
    summary: str,
) -> int:
    try:
        if check:
            changes = writer.plan_changes(settings.out, files, scaffolds)
            sys.stdout.writelines(writer.diff(changes))
            verdict = "is stale; run `opwright generate`" if changes else "is fresh"
            print(f"{changes.folder if files else settings.out} {verdict}")
            return 1 if changes else 0
        changes = writer.write_package(settings.out, files, scaffolds)
    except (writer.WriteError, OSError) as error:
        print(f"opwright: cannot write {settings.out}: {error}", file=sys.stderr)
        return 1
    print(
        f"{settings.name}: {summary}; {counted(len(changes.write), 'file')} "
        f"written, {len(changes.delete)} removed, {len(changes.scaffold)} scaffolded"
    )
    return 0
