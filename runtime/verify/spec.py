"""What an op's spec tells `verify`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from opwright.runtime.core.op import Op, Values

Bounds = tuple[Any, Any]


@cache
def part(op: Op, key: str) -> Callable[..., Any] | None:
    """The function generated from a key for `verify`, such as `reference`."""
    try:
        module = op.namespace.part("references")
    except ModuleNotFoundError as error:
        if not (error.name or "").endswith(".references"):
            raise
        return None
    function: Callable[..., Any] | None = getattr(module, f"{op.name}_{key}", None)
    return function


def _domain(op: Op, arguments: Values) -> dict[str, Callable[[], Bounds] | None]:
    domain = part(op, "domain")
    return domain(*arguments) if domain else {}


def bounds(op: Op, name: str, arguments: Values) -> Bounds | None:
    """The domain of one argument, given the metas and attributes of the call."""
    find = _domain(op, arguments).get(name)
    return find() if find else None


@cache
def only_sampled(op: Op) -> frozenset[str]:
    """The arguments that mean nothing with values other than those of `samples`."""
    domain = _domain(op, (None,) * len(op.arguments))
    return frozenset(name for name, find in domain.items() if find is None)


def location(op: Op) -> str:
    """`file:line` of the op's entry, or the file's name if it cannot be found."""
    package = Path(import_module(op.namespace.library).__file__ or "").parent
    entry = re.compile(
        rf"\b(?:backward_)?op[\"']?\s*:\s*[\"']?{re.escape(op.name)}[\"']?\s*(?:[,#}}]|$)"
    )
    here = Path.cwd()
    for folder in (package, *package.parents[:2], here):
        for path in (folder / op.spec_file, *sorted(folder.glob(f"*/{op.spec_file}"))):
            for number, line in enumerate(_lines(path), 1):
                if entry.search(line):
                    real = path.resolve()
                    shown = (
                        real.relative_to(here) if real.is_relative_to(here) else real
                    )
                    return f"{shown}:{number}"
    return op.spec_file


def _lines(path: Path) -> list[str]:
    try:
        data = path.read_bytes()
    except OSError:
        return []
    is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    return data.decode("utf-16" if is_wide else "utf-8", "replace").split("\n")
