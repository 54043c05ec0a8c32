"""Files that are written once, and then belong to the user: stubs and `__init__`s."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.bodies import kernel_params
from opwright.codegen.emit.layout import docstring, literal
from opwright.codegen.model.resolved import Function, Library, Op


class Stub(NamedTuple):
    module: str
    header: str
    doc: str
    message: str


def stubs(library: Library) -> Iterator[Stub]:
    """A stub for each hand-written function that is named and does not exist."""
    seen = set()
    for op in library.ops.values():
        for kernel in op.kernels:
            function = kernel.function
            if function and function.is_missing and function.module not in seen:
                seen.add(function.module)
                result = types.returns(op.outputs, "Array")
                yield _stub(op, "kernel", function, kernel_params(op, function), result)
        if (rule := op.rule) and rule.is_missing and rule.module not in seen:
            seen.add(rule.module)
            result = types.returns(op.outputs, "TensorMeta")
            yield _stub(
                op, "shape and dtype rule", rule, _rule_params(op, rule), result
            )


def _rule_params(op: Op, rule: Function) -> list[str]:
    declared = types.received_params(op, "TensorMeta")
    params = []
    for at, name in enumerate(rule.params):
        is_new = name in declared and name not in rule.params[:at]
        params.append(declared[name] if is_new else f"_{at}: Value")
    return params


def _stub(
    op: Op, what: str, function: Function, params: list[str], result: str
) -> Stub:
    path = function.module.replace(".", "/") + ".py"
    return Stub(
        function.module,
        types.header(function.name, params, result),
        docstring(f"The {what} of `{op.name}`."),
        literal(f"{op.name} has no {what} yet; write it in {path}"),
    )
