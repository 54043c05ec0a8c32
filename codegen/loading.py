"""The way from a project's spec files to its resolved model."""

from __future__ import annotations

import re
import warnings

from opwright.codegen.analyse.library import analyse
from opwright.codegen.diagnostics import Report
from opwright.codegen.model import interface
from opwright.codegen.model.resolved import AMBIGUOUS, Interface, Library
from opwright.codegen.parse.entries import parse_files
from opwright.codegen.project import STANDARD, Project, UsageError, package_folder

_FUNCTION = re.compile(r"^(?:def ([A-Za-z]\w*)\s*\(|([A-Za-z]\w*) = )", re.M)
_ONLY_RAISES = re.compile(r':\n    """[^"]*"""\s*\n    raise NotImplementedError\(')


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
    # Python would warn of an odd escape in an expression, with a place that is not its.
    with warnings.catch_warnings(action="ignore"):
        return analyse(parse_files(files, report), own, imports, packages, report)


def _hand_written(project: Project, package: str) -> dict[str, str]:
    """The module of each function in a subpackage. The code is read, never imported.

    A stub counts for nothing until it is filled in. Otherwise the run after the one that
    wrote it would prefer it to a formula, or to the gradient of an imported op.
    """
    found: dict[str, str] = {}
    for path in project.sources(package):
        parts = path.relative_to(project.out).with_suffix("").parts
        module = ".".join((project.name, *parts)).removesuffix(".__init__")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        defined = _FUNCTION.findall(text)
        if defined == [(path.stem, "")] and _ONLY_RAISES.search(text):
            continue
        for function, alias in defined:
            name = function or alias
            # A stub's file is named after it, and yields to a function elsewhere.
            if name not in found or found[name].endswith(f".{name}"):
                found[name] = module
            elif module != found[name] and not module.endswith(f".{name}"):
                found[name] += f"{AMBIGUOUS}{module}"
    return found


def _interface_of(library: str) -> Interface:
    path = package_folder(library) / "generated" / "interface.json"
    try:
        return interface.from_json(library, path.read_bytes())
    except (OSError, ValueError, LookupError, TypeError):
        message = f"cannot import the library {library}; generate it first"
        raise UsageError(message) from None
