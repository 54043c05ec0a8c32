"""A library's settings, and the way from its spec files to its resolved model."""

from __future__ import annotations

import importlib.util
import json
import keyword
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from opwright.codegen.analyse.library import analyse
from opwright.codegen.diagnostics import Report, suggest
from opwright.codegen.model.resolved import Callee, Interface, Library
from opwright.codegen.parse.entries import parse_files

STANDARD = "opwright"
_FUNCTION = re.compile(r"^(?:def ([A-Za-z]\w*)\s*\(|([A-Za-z]\w*) = )", re.M)


class UsageError(Exception):
    """The command line or the settings are wrong."""


class Project(NamedTuple):
    specs: tuple[Path, ...]
    out: Path  # the package's folder, whose name is the library's
    imports: tuple[str, ...] = (STANDARD,)
    kernels: str = "kernels"  # subpackages with the hand-written code
    rules: str = "rules"
    references: str = "references"

    @property
    def name(self) -> str:
        return self.out.absolute().name


def from_arguments(specs: list[Path], out: Path | None) -> Project:
    """The project that a command line names, or else the one in pyproject.toml."""
    project = Project(tuple(specs), Path("library")) if specs else _from_settings()
    project = project._replace(out=out or project.out)
    name = project.name
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise UsageError(
            f"{name!r} cannot name a package; choose another output folder"
        )
    if name in project.imports or name in sys.stdlib_module_names:
        raise UsageError(
            f"the package name {name} is taken; choose another output folder"
        )
    return project


def _from_settings() -> Project:
    import tomllib  # not needed where the command line names the specs

    here = Path.cwd()
    for depth, folder in enumerate((here, *here.parents)):
        if (folder / "pyproject.toml").is_file():
            root = Path(*[".."] * depth)
            break
    else:
        raise UsageError(
            "name the spec files, or run this in a folder with a pyproject.toml"
        )
    path = root / "pyproject.toml"
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
    settings = document.get("tool", {}).get("opwright")
    if not isinstance(settings, dict):
        raise UsageError(f"name the spec files, or add [tool.opwright] to {path}")
    for key, value in settings.items():
        if key not in Project._fields:
            raise UsageError(
                f"{path}: unknown setting {key}; {suggest(key, Project._fields)}"
            )
        is_list = key in ("specs", "imports")
        texts = value if is_list and isinstance(value, list) else [value]
        if is_list != isinstance(value, list) or not all(
            isinstance(t, str) for t in texts
        ):
            raise UsageError(
                f"{path}: {key} must be {'a list of strings' if is_list else 'a string'}"
            )
    if "out" not in settings:
        raise UsageError(
            f'{path}: [tool.opwright] needs `out = "folder/of/the/package"`'
        )
    patterns = settings.get("specs", ["ops.yaml", "backward.yaml"])
    specs = [path for pattern in patterns for path in _expand(root, pattern)]
    settings["imports"] = tuple(settings.get("imports", [STANDARD]))
    settings.update(specs=tuple(specs), out=root / settings["out"])
    return Project(**settings)


def _expand(root: Path, pattern: str) -> list[Path]:
    return sorted(root.glob(pattern)) if "*" in pattern else [root / pattern]


def load(project: Project, report: Report) -> Library:
    """Parse and analyse. The library holds the entries that have no errors."""
    packages = {
        part: f"{project.name}.{getattr(project, part)}"
        for part in ("kernels", "rules")
    }
    own = Interface(
        project.name,
        rules=_hand_written(project, project.rules),
        kernels=_hand_written(project, project.kernels),
        references=_hand_written(project, project.references),
    )
    names = project.imports
    if names and STANDARD not in names:
        names += (STANDARD,)  # it defines Tensor
    imports = tuple(map(_interface_of, names))
    files = {path.resolve(): path for path in project.specs}.values()
    return analyse(parse_files(files, report), own, imports, packages, report)


def _hand_written(project: Project, package: str) -> dict[str, str]:
    """The module of each function in a subpackage. The code is read, never imported."""
    place = project.out.joinpath(*package.split("."))
    found: dict[str, str] = {}
    for path in [place.with_suffix(".py"), *sorted(place.rglob("*.py"))]:
        if path.is_file():
            parts = path.relative_to(project.out).with_suffix("").parts
            module = ".".join((project.name, *parts)).removesuffix(".__init__")
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            for function, alias in _FUNCTION.findall(text):
                name = function or alias
                # A stub's file is named after it, and yields to a function elsewhere.
                if name not in found or found[name].endswith(f".{name}"):
                    found[name] = module
    return found


def _interface_of(library: str) -> Interface:
    found = importlib.util.find_spec(library) if library.isidentifier() else None
    try:
        assert found is not None and found.origin is not None
        path = Path(found.origin).with_name("generated") / "interface.json"
        data = json.loads(path.read_bytes())
    except (AssertionError, OSError, ValueError):
        raise UsageError(
            f"cannot import the library {library}; install it, and generate it first"
        ) from None
    ops = [Callee(library, *map(_frozen, row)) for row in data["ops"]]
    methods = frozenset(data["methods"])
    return Interface(
        library, {op.name: op for op in ops}, data["rules"], data["kernels"], methods
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
