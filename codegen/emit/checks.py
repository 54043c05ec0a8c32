"""What `verify` reads of a spec, and the tests that call it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from opwright.codegen.emit import types
from opwright.codegen.emit.formulas import Block, Formula, assignments
from opwright.codegen.emit.layout import Group, plain, statement
from opwright.codegen.model.resolved import JUDGES, Assignment, Code, Library, Op
from opwright.codegen.model.spelling import string_literal


def references(op: Op, imports: set[str]) -> Iterator[Formula]:
    """The functions through which `verify` reads the spec."""

    def function(
        suffix: str,
        params: Iterable[str],
        result: str,
        steps: Iterable[Assignment] = (),
    ) -> Formula:
        header = types.header(f"{op.name}_{suffix}", types.untyped(params), "Value")
        body = [*assignments(steps, 1, imports), statement(f"return {result}")]
        return Formula(header, [Block("", body)])

    def text(code: Code) -> str:
        imports.update(code.imports)
        return code.text

    def mapping(pairs: Iterable[tuple[str, str]]) -> str:
        items = [f"{string_literal(key)}: {value}" for key, value in pairs]
        return f"{{{', '.join(items)}}}"

    for key, steps in ("reference", op.reference), ("surrogate", op.surrogate):
        if steps:
            yield function(key, op.arguments, text(steps[-1].value), steps[:-1])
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
