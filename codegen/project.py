"""A library's settings, and where to find them."""

from __future__ import annotations

import contextlib
import importlib.util
import keyword
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from opwright.codegen.diagnostics import suggest
from opwright.codegen.model.resolved import STANDARD as STANDARD

SETTINGS = "pyproject.toml"
_USUAL_SPECS = ("ops.yaml", "backward.yaml")
_IMPORTED = re.compile(r"^from (\w+)\.(?:generated|kernels|rules)\b", re.M)
_SPEC_FILE = re.compile(r'^    spec_file="(.+)",$', re.M)
_SUBPACKAGE = re.compile(r"\w+(\.\w+)*")


class UsageError(Exception):
    """The command line or the settings are wrong."""


class NoSettings(UsageError):
    """A pyproject.toml says nothing of Opwright."""


class Project(NamedTuple):
    """The fields are the settings of `[tool.opwright]`."""

    specs: tuple[Path, ...]
    out: Path  # the package's folder, whose name is the library's
    imports: tuple[str, ...] = (STANDARD,)
    kernels: str = "kernels"  # subpackages with the hand-written code
    rules: str = "rules"
    references: str = "references"
    templates: Path | None = None
    targets: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    backend: str | None = None  # set in a package of kernels for imported ops
    dtypes: tuple[str, ...] = ()  # those that the backend is meant to serve
    mappers: str | None = None  # the dotted name of `out`, if it is an importer

    @property
    def name(self) -> str:
        return self.mappers or os.path.basename(os.path.abspath(self.out))

    def sources(self, package: str) -> list[Path]:
        """The Python files of a subpackage, which may be one module."""
        folder = self.out.joinpath(*package.split("."))
        paths = [folder.with_suffix(".py"), *sorted(folder.rglob("*.py"))]
        return [path for path in paths if path.is_file()]


def from_arguments(specs: list[Path], out: Path | None) -> Project:
    """The project that a command line names, or else the one in pyproject.toml."""
    if specs:
        project = Project(tuple(specs), Path("library"))
    elif path := nearest_settings():
        project = from_settings(path)
    else:
        raise UsageError(
            "name the spec files, or run this in a folder with a pyproject.toml"
        )
    project = project._replace(out=out or project.out)
    check_name(
        project.name.rpartition(".")[2] if project.mappers else project.name,
        project.imports,
    )
    return project


def check_name(name: str, imports: tuple[str, ...] = (STANDARD,)) -> None:
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot name a package; choose another folder")
    if name in imports or name in sys.stdlib_module_names:
        raise UsageError(f"the package name {name} is taken; choose another folder")


def nearest_settings() -> Path | None:
    """The pyproject.toml in or above this folder, as a relative path."""
    for depth in range(len(Path.cwd().parts)):
        if (path := Path(*[".."] * depth, SETTINGS)).is_file():
            return path
    return None


def current() -> Project | None:
    """The project that this folder is in, if any."""
    path = nearest_settings()
    try:
        return from_settings(path) if path else None
    except NoSettings:
        return None


def from_settings(path: Path) -> Project:
    settings, root = _read_settings(path), path.parent
    if "out" not in settings:
        raise UsageError(
            f'{path}: [tool.opwright] needs `out = "folder/of/the/package"`'
        )
    patterns = settings.get("specs", () if "backend" in settings else _USUAL_SPECS)
    settings["specs"] = tuple(p for each in patterns for p in _expand(root, each))
    if patterns and not settings["specs"]:  # or all that was generated would be removed
        raise UsageError(f"{path}: no file matches {', '.join(patterns)}")
    for key in settings.keys() & {"out", "templates"}:
        settings[key] = root / settings[key]
    return Project(**settings)


def _read_settings(path: Path) -> dict[str, Any]:
    import tomllib  # not needed where the command line names the specs

    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None
    settings = tools.get("opwright") if isinstance(tools, dict) else None
    if not isinstance(settings, dict):
        raise NoSettings(f"name the spec files, or add [tool.opwright] to {path}")
    for key, value in settings.items():
        if key not in Project._fields:
            raise UsageError(
                f"{path}: unknown setting {key}; {suggest(key, Project._fields)}"
            )
        is_list = key in ("specs", "imports", "targets", "only", "dtypes")
        texts = value if is_list and isinstance(value, list) else [value]
        if is_list != isinstance(value, list) or not all(
            isinstance(t, str) for t in texts
        ):
            raise UsageError(
                f"{path}: {key} must be {'a list of strings' if is_list else 'a string'}"
            )
        if key in ("kernels", "rules", "references") and not _SUBPACKAGE.fullmatch(
            value
        ):
            raise UsageError(f"{path}: {key} must name a subpackage, such as {key}")
        settings[key] = tuple(value) if is_list else value
    return settings


def installed(library: str) -> Project:
    """The project of a library that can be imported, found without importing it."""
    folder = package_folder(library)
    for above in folder.parents:  # an editable install leads back to its checkout
        with contextlib.suppress(UsageError):
            project = from_settings(above / SETTINGS)
            if project.out.resolve() == folder.resolve():
                return project
    if library == STANDARD:
        parts = "runtime.kernels", "runtime.rules", "runtime.references"
        return Project(
            tuple(folder / name for name in _USUAL_SPECS), folder, (), *parts
        )
    # It has no settings here, but its code shows what it came from and what it imports.
    paths = sorted(folder.glob("generated/**/*.py"))
    code = "\n".join(path.read_text("utf-8", "replace") for path in paths)
    names = sorted({*_SPEC_FILE.findall(code)})
    used = sorted({*_IMPORTED.findall(code)} - {library, STANDARD})
    for place in folder, folder.parent:
        if names and all((place / name).is_file() for name in names):
            return Project(tuple(place / n for n in names), folder, (*used, STANDARD))
    raise UsageError(f"cannot find the specs of {library} in or beside {folder}")


def _expand(root: Path, pattern: str) -> list[Path]:
    if "*" not in pattern:
        return [root / pattern]
    anchor = Path(pattern).anchor  # `glob` takes only relative patterns
    return sorted((root / anchor).glob(pattern.removeprefix(anchor)))


def package_folder(library: str) -> Path:
    found = importlib.util.find_spec(library) if library.isidentifier() else None
    if found is None or found.origin is None:
        raise UsageError(f"cannot import the library {library}; install it first")
    return Path(found.origin).parent
