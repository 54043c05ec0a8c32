"""Targets: named sets of templates, rendered into `generated/NAME/` on request."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from opwright.codegen.diagnostics import suggest
from opwright.codegen.emit.modules import TEMPLATES

TARGETS = "targets"  # the subfolder of a folder of templates that holds them
ENTRY_POINTS = "opwright.targets"


class UnknownTarget(Exception):
    """No folder and no entry point has a target of that name."""


def find_targets(names: Iterable[str], templates: Path | None) -> dict[str, Path]:
    """The folder of each target: the user's own, ours, or an installed package's."""
    roots = [TEMPLATES, *([templates] if templates else [])]
    local = {p.name: p for root in roots for p in (root / TARGETS).glob("*/")}
    return {name: local.get(name) or _installed(name, local) for name in names}


def _installed(name: str, others: Iterable[str]) -> Path:
    from importlib.metadata import entry_points  # slow to import

    offered = entry_points(group=ENTRY_POINTS)
    if name not in offered.names:
        hint = suggest(name, sorted({*others, *offered.names}))
        raise UnknownTarget(f"unknown target {name}; {hint}")
    package = offered[name].module
    try:
        found = find_spec(package)
    except ImportError:
        found = None
    if found is None or not found.submodule_search_locations:
        raise UnknownTarget(f"the target {name} names {package}, which is no package")
    return Path(next(iter(found.submodule_search_locations)))
