"""`opwright diff`."""

from __future__ import annotations

import io
import json
import subprocess
import tarfile
import tempfile
from argparse import Namespace
from pathlib import Path

from opwright.codegen import project
from opwright.codegen.cli.lint import counted, load_or_report
from opwright.codegen.emit.custom.model import VERSION, Record, describe
from opwright.codegen.project import Project, UsageError
from opwright.codegen.tools.changes import compare


def run(arguments: Namespace) -> int:
    old, new = _model(arguments.old), _model(arguments.new)
    try:
        changes = compare(old, new)
    except (AttributeError, LookupError, TypeError) as error:
        raise UsageError(f"a dump is damaged, at {error}") from None
    changes.sort(key=lambda change: not change.breaks)
    if arguments.format == "json":
        print(json.dumps([change._asdict() for change in changes], indent=1))
    else:
        for op, what, breaks in changes:
            verdict = f"breaks {' and '.join(breaks)}" if breaks else "compatible"
            print(f"{op}: {what} [{verdict}]")
        breaking = sum(bool(change.breaks) for change in changes)
        print(f"{counted(len(changes), 'change')}, {breaking} breaking")
    return 1 if any(change.breaks for change in changes) else 0


def _model(source: str) -> Record:
    """The model of a dump, of spec files, of a folder, or of a git revision."""
    path = Path(source)
    paths = [path] if path.exists() else list(map(Path, source.split(",")))
    if path.is_dir():
        return _described(source, _project_in(path))
    if path.is_file() and path.suffix == ".json":
        return _dump(path)
    if all(each.is_file() for each in paths):
        return _described(source, _project_of(paths))
    with tempfile.TemporaryDirectory() as folder:
        _check_out(source, Path(folder))
        return _described(source, _project_in(Path(folder)))


def _project_in(folder: Path) -> Project:
    if (folder / project.SETTINGS).is_file():
        return project.from_settings(folder / project.SETTINGS)
    if specs := sorted(folder.glob("*.yaml"), reverse=True):
        return _project_of(specs)
    raise UsageError(f"{folder} has neither a {project.SETTINGS} nor spec files")


def _project_of(specs: list[Path]) -> Project:
    """Loose files, which may use the rules and imports of the project around them."""
    here = project.current() or Project((), Path("library"))
    return here._replace(specs=tuple(specs), only=())


def _described(source: str, settings: Project) -> Record:
    library, is_whole = load_or_report(settings)
    if not is_whole:
        raise UsageError(f"{source} has errors, so it cannot be compared")
    return describe(library)


def _dump(path: Path) -> Record:
    try:
        model = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    if not isinstance(model, dict) or model.get("version") != VERSION:
        raise UsageError(
            f"{path} is not what `opwright dump` writes, version {VERSION}"
        )
    return model


def _check_out(revision: str, folder: Path) -> None:
    """Put this project's files, as they were at `revision`, in `folder`."""
    root = (project.nearest_settings() or Path(project.SETTINGS)).parent
    command = ["git", "archive", "--format=tar", "--end-of-options", revision]
    try:
        archive = subprocess.run(command, cwd=root, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise UsageError(f"{revision} is no file, folder or git revision") from None

    def if_inside(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, path)
        except tarfile.FilterError:  # a link that leads out of the project
            return None

    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter=if_inside)
