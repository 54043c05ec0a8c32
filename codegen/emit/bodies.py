"""Formulas, kernels from expressions, kernel signatures and references."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.definitions import stage_name
from opwright.codegen.emit.imports import local_imports
from opwright.codegen.emit.layout import Group, plain, returning, statement
from opwright.codegen.model.resolved import (
    BATCH_SIZE,
    JUDGES,
    Assignment,
    Code,
    Function,
    Library,
    Op,
)
from opwright.codegen.model.spelling import string_literal

_XP_CALL = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<![\w.])xp((?:\.\w+)+)(?=\()"""
)


class Block(NamedTuple):
    condition: str  # an `if` line, or empty
    statements: list[str]


class Formula(NamedTuple):
    header: str
    blocks: list[Block]


class Stage(NamedTuple):
    header: str
    statements: list[str]
    run: str  # the header of the function that it returns, unless that is an alias
    result: str


class Signature(NamedTuple):
    name: str
    header: str
    doc: str


def _assignments(
    steps: Iterable[Assignment],
    depth: int,
    imports: set[str],
    declared: Collection[str] = (),
) -> list[str]:
    lines = []
    for step in steps:
        imports.update(step.value.imports)
        targets = f"{', '.join(step.targets)} = " if step.targets else ""
        # Left to infer a type, mypy would refuse formulas that branch on attributes.
        if (
            len(step.targets) == 1
            and step.value.text.count("None")
            and step.targets[0] not in declared
        ):
            targets = f"{step.targets[0]}: Value = "
        lines.append(statement(targets + step.value.text, depth))
    return lines


def _untyped(names: Iterable[str]) -> list[str]:
    return [f"{name}: Value" for name in names]


def takes_needs(op: Op) -> bool:
    """Whether the formula can be asked for only some of its gradients."""
    return op.link is not None and len(op.outputs) > 1


def formulas(op: Op, imports: set[str]) -> Iterator[Formula]:
    if op.formula:
        yield _formula(op, "formula", list(op.formula), takes_needs(op), imports)
    if op.batch:
        yield _formula(op, "batch", list(op.batch), False, imports)


def _formula(
    op: Op, suffix: str, steps: list[Assignment], has_needs: bool, imports: set[str]
) -> Formula:
    outputs = tuple(out.name for out in op.outputs)
    extra = [BATCH_SIZE] if suffix == "batch" else ["_needs"] * has_needs
    params = _untyped([*op.arguments, *extra])
    header = types.header(f"{op.name}_{suffix}", params, "Value")
    if steps[-1].targets == outputs:
        last = steps.pop().value
        imports.update(last.imports)
        result = statement(f"return {last.text}")
    else:
        result = returning(outputs) if len(outputs) > 1 else f"return {outputs[0]}"

    def condition(step: Assignment) -> str:
        if not has_needs or len(step.feeds) == len(outputs):
            return ""
        return plain(f"if {' or '.join(f'_needs[{at}]' for at in sorted(step.feeds))}:")

    skipped = [
        name for s in steps if condition(s) for name in s.targets if name in outputs
    ]
    blocks = [Block("", [f"{name}: Value = None" for name in skipped])]
    for guard, group in groupby(steps, condition):
        blocks.append(
            Block(guard, _assignments(group, 2 if guard else 1, imports, skipped))
        )
    return Formula(header, [*blocks, Block("", [result])])


def stages(op: Op, imports: set[str]) -> Iterator[Stage]:
    for kernel in op.kernels:
        if kernel.expr is None:
            continue
        names = ["xp", *op.arguments, *(out.name for out in op.outputs)]
        header = types.header(stage_name(op, kernel), _untyped(names), "Staged")
        codes = [kernel.expr, *(step.value for step in kernel.let)]
        uses_scipy = any("xsp" in code.reads for code in codes)
        statements = local_imports(codes, 1, imports)
        statements += ["xsp = _rt.scipy_for(xp)"] * uses_scipy
        statements += _assignments(kernel.let, 1, set())
        if kernel.alias:
            yield Stage(header, statements, "", plain(f"return {kernel.alias}"))
            continue
        passed = [p.name for p in op.inputs] + [a.name for a in op.attrs if a.per_call]
        run = types.header("_run", _untyped(passed), "Value", 1)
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


def kernel_params(op: Op, function: Function | None) -> list[str]:
    """`xp`, the arrays, and then the rest by keyword."""
    declared = types.received_params(op, "Array")
    declared |= {
        p.name: f"{p.name}: {types.tensor_type(p, 'TensorMeta')}" for p in op.outputs
    }
    names = function.params if function else op.arguments
    inputs = {p.name for p in op.inputs}
    keywords = [declared[name] for name in names if name not in inputs]
    arrays = [declared[name] for name in names if name in inputs]
    return ["xp: ArrayModule", *arrays, *["*"] * bool(keywords), *keywords]


def signature(op: Op, class_name: str) -> Signature:
    function = op.kernels[0].function if op.kernels else None
    params = ["self", *kernel_params(op, function)]
    header = types.header("__call__", params, types.returns(op.outputs, "Array"), 1)
    name = op.kernels[0].name if op.kernels else op.name
    return Signature(plain(f"class {class_name}Kernel(Protocol):", 0), header, name)


def reference(op: Op, imports: set[str]) -> Iterator[Formula]:
    """The functions through which `verify` reads the spec."""

    def function(suffix: str, params: Iterable[str], result: str) -> Formula:
        header = types.header(f"{op.name}_{suffix}", _untyped(params), "Value")
        return Formula(header, [Block("", [statement(f"return {result}")])])

    def text(code: Code) -> str:
        imports.update(code.imports)
        return code.text

    def mapping(pairs: Iterable[tuple[str, str]]) -> str:
        items = [f"{string_literal(key)}: {value}" for key, value in pairs]
        return f"{{{', '.join(items)}}}"

    if op.reference:
        yield function("reference", op.arguments, text(op.reference))
    if op.surrogate:
        yield function("surrogate", op.arguments, text(op.surrogate))
    if op.properties:
        params = [*op.arguments, *(out.name for out in op.outputs)]
        params += [f"_{name}" if name in params else name for name in JUDGES]
        conditions = mapping((source, text(code)) for code, source in op.properties)
        yield function("property", params, conditions)
    if op.domain:
        # Bounds may read arguments that are drawn first, so each waits to be asked.
        bounds = mapping(
            (name, f"lambda: ({', '.join(map(text, ends))})" if ends else "None")
            for name, ends in op.domain
        )
        yield function("domain", op.arguments, bounds)
    if op.samples:
        cases = [
            mapping((name, text(step.value)) for step in case for name in step.targets)
            for case in op.samples
        ]
        yield function("samples", ["rng"], f"[{', '.join(cases)}]")


def test_cases(library: Library) -> list[tuple[str, str]]:
    """The header and the body of each test. A backward op follows its forward op."""
    prefix = "" if library.defines_tensor else f"{library.name}."
    names: dict[str, None] = {}
    for op in library.ops.values():
        name = None if op.twin_of else op.name
        while name and name in library.ops and name not in names:
            names[name] = None
            name = library.ops[name].backward
    return [
        (
            statement(f"def test_{name}() -> None:", 0),
            plain(Group("assert_verified(", [f'"{prefix}{name}"'])),
        )
        for name in names
    ]
