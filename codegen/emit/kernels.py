"""Kernels from expressions, and the signatures of all kernels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.formulas import assignments
from opwright.codegen.emit.imports import local_imports
from opwright.codegen.emit.layout import plain, statement
from opwright.codegen.model.resolved import (
    Kernel,
    Op,
)

_XP_CALL = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<![\w.])xp((?:\.\w+)+)(?=\()"""
)


class Stage(NamedTuple):
    header: str
    statements: list[str]
    run: str  # the header of the function that it returns, unless that is an alias
    result: str


class Signature(NamedTuple):
    name: str
    header: str
    doc: str


def stage_name(op: Op, kernel: Kernel) -> str:
    variant = kernel.name.partition(".")[2]
    return f"{op.name}_kernel_{variant}" if variant else f"{op.name}_kernel"


def stages(op: Op, imports: set[str]) -> Iterator[Stage]:
    for kernel in op.kernels:
        if kernel.expr is None:
            continue
        names = ["xp", *op.arguments, *(out.name for out in op.outputs)]
        header = types.header(stage_name(op, kernel), types.untyped(names), "Staged")
        codes = [kernel.expr, *(step.value for step in kernel.let)]
        uses_scipy = any("xsp" in code.reads for code in codes)
        statements = local_imports(codes, 1, imports)
        statements += ["xsp = _rt.scipy_for(xp)"] * uses_scipy
        statements += assignments(kernel.let, 1, set())
        if kernel.alias:
            yield Stage(header, statements, "", plain(f"return {kernel.alias}"))
            continue
        passed = [p.name for p in op.inputs] + [a.name for a in op.attrs if a.per_call]
        run = types.header("_run", types.untyped(passed), "Value", 1)
        text, lookups = _hoisted(kernel.expr.text)
        statements += lookups
        if statements:  # the template leaves a blank line after them
            statements[-1] = statements[-1].removesuffix("\n")
        yield Stage(header, statements, run, statement(f"return {text}", 2))


def _hoisted(text: str) -> tuple[str, list[str]]:
    """`text` with a local name for each `xp` function, and the lines that bind them.

    Looking one up in NumPy takes a quarter of the time of a small call.
    """
    lookups = {}

    def rename(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = match[1].replace(".", "_")
        lookups[name] = plain(f"{name} = xp{match[1]}")
        return name

    return _XP_CALL.sub(rename, text), list(lookups.values())


def kernel_params(op: Op, names: Collection[str]) -> list[str]:
    """`xp`, those of `names` that are arrays, and then the rest by keyword."""
    declared = types.received_params(op, "Array")
    declared |= {
        p.name: f"{p.name}: {types.tensor_type(p, 'TensorMeta')}" for p in op.outputs
    }
    inputs = {p.name for p in op.inputs}
    keywords = [declared[name] for name in names if name not in inputs]
    arrays = [declared[name] for name in names if name in inputs]
    return ["xp: ArrayModule", *arrays, *["*"] * bool(keywords), *keywords]


def signature(op: Op, class_name: str) -> Signature:
    function = op.kernels[0].function if op.kernels else None
    params = ["self", *kernel_params(op, function.params if function else op.arguments)]
    header = types.header("__call__", params, types.returns(op.outputs, "Array"), 1)
    name = op.kernels[0].name if op.kernels else op.name
    return Signature(plain(f"class {class_name}Kernel(Protocol):", 0), header, name)
