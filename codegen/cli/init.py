"""`opwright init`."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from opwright.codegen import project
from opwright.codegen.cli.generate import generate
from opwright.codegen.emit.modules import TEMPLATES, render_ours
from opwright.codegen.project import UsageError
from opwright.codegen.tools.wheel import running_wheel

_FOR_TESTS = ("hypothesis", "mpmath", "pytest")
# A library of one of these names would hide what Opwright itself imports.
_TAKEN = (
    *(project.STANDARD, *_FOR_TESTS, "black", "jinja2", "llvmlite", "ml_dtypes"),
    *("numpy", "scipy", "yaml"),
)


def run(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    name = os.path.basename(os.path.abspath(folder)).replace("-", "_")
    project.check_name(name, _TAKEN)
    if name.strip("_") != name:  # pip would refuse it
        raise UsageError(f"{name!r} cannot name a project; choose another folder")
    files = _files(name)
    if os.path.lexists(folder) and not (folder.is_dir() and _is_empty(folder)):
        raise UsageError(f"{folder} exists, and is no empty folder; choose another")
    try:
        _write_all(folder, files)
    except OSError as error:
        print(f"opwright: cannot write {folder}: {error}", file=sys.stderr)
        return 1
    status = generate(project.from_settings(folder / project.SETTINGS))
    print(f"made {folder}; edit its ops.yaml, then run `make generate` and `make test`")
    return status


def _write_all(folder: Path, files: dict[str, bytes]) -> None:
    """All or none, since the next try needs an empty folder."""
    with ExitStack() as undo:
        for name, data in files.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.exists():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            with open(path, "xb") as file:
                undo.callback(path.unlink)
                file.write(data)
        undo.pop_all()


def _is_empty(folder: Path) -> bool:
    return all(each.name == ".git" for each in folder.iterdir())


def _files(name: str) -> dict[str, bytes]:
    wheel_name, wheel = running_wheel()
    values = {
        "name": name,
        "wheel": f"vendor/{wheel_name}",
        "version": wheel_name.split("-")[1],
        # An environment that lacks the tools for tests is of no use to `make`.
        "python": _for_make(sys.executable) if all(map(find_spec, _FOR_TESTS)) else "",
    }
    files = {values["wheel"]: wheel}
    for template in sorted((TEMPLATES / "init").rglob("*.j2")):
        source = template.relative_to(TEMPLATES).as_posix().removesuffix(".j2")
        path = source.removeprefix("init/").replace("{library}", name)
        files[path] = render_ours(source, **values).encode()
    return files


def _for_make(path: str) -> str:
    """`path` as the value of a variable that a recipe gives to the shell."""
    return shlex.quote(path).replace("$", "$$").replace("#", "\\#")
