"""A library cut down to some ops, and all that they need."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opwright.codegen.diagnostics import suggest
from opwright.codegen.model.resolved import Library, Op
from opwright.codegen.project import Project, UsageError


def cut_down(library: Library, project: Project) -> Library:
    """`library` with the ops of `project.only`, their callees and their gradients."""
    ops = library.ops
    owners = {op.inplace_name: name for name, op in ops.items() if op.inplace_name}
    owners |= {name: name for name in ops}
    for name in project.only:
        if name not in owners:
            hint = suggest(name, ops)
            raise UsageError(f"{library.name} has no op {name} to keep; {hint}")
    methods = {method: name for name, op in ops.items() for method in op.methods}
    waiting = [*project.only, *_called_by_hand(library, project)]
    waiting += [name for name, op in ops.items() if op.spec.operator]
    kept = set()
    while waiting:
        name = owners.get(waiting.pop(), "")
        if name and name not in kept:
            kept.add(name)
            waiting += _needs(ops[name], methods)
    callees = {n: each for n, each in library.interface.ops.items() if n in kept}
    offered = frozenset(method for method, name in methods.items() if name in kept)
    return library._replace(
        ops={name: op for name, op in ops.items() if name in kept},
        interface=library.interface._replace(ops=callees, methods=offered),
    )


def _needs(op: Op, methods: dict[str, str]) -> Iterator[str]:
    primitive = op.spec.primitive and op.spec.primitive.text
    yield from filter(None, (op.backward, op.forward, primitive))
    for step in (*op.formula, *op.batch):
        yield from step.value.calls
        called = re.findall(r"\.(\w+)\(", step.value.text)
        yield from (methods[name] for name in called if name in methods)


def _called_by_hand(library: Library, project: Project) -> Iterator[str]:
    """The ops that rules may call; or the whole runtime, if `Tensor` is defined here."""
    paths = project.sources(project.rules)
    if library.defines_tensor:
        paths += project.sources("runtime")
    qualified = rf"\b(?:std|ops|{library.name})\.(\w+)"
    imported = rf"from {library.name}(?:\.generated\.ops)? import (\([^)]*|.*)"
    for path in paths:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        yield from re.findall(qualified, text)
        yield from re.findall(r"\w+", " ".join(re.findall(imported, text)))
