"""The wrappers of a target whose ops take another framework's tensors."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.layout import Group, docstring, lay_out, plain
from opwright.codegen.model.resolved import Library, Op

_TYPES = ("DTypeLike", "IntArray", "Operand", "Place", "Scalar", "Tensor")


class Function(NamedTuple):
    name: str
    header: str
    doc: str
    body: str
    is_keyed: bool  # it takes a `key` to draw from


def wrappers(library: Library, keyed: bool = False) -> dict[str, Any]:
    """Values for the templates. With `keyed`, random ops take a key, as in JAX."""
    ops = [op for op in library.ops.values() if not op.namespace]
    functions = [_function(library, op, keyed and op.spec.random) for op in ops]
    words = set(re.findall(r"\w+", " ".join(each.header for each in functions)))
    return {
        "functions": functions,
        "exported": lay_out(Group("__all__ = [", [f'"{op.name}"' for op in ops], "]")),
        "types": [name for name in _TYPES if name in words],
        "words": words,
        "formatted": True,
    }


def _function(library: Library, op: Op, is_keyed: bool) -> Function:
    params = types.wrapper_params(op)
    for at, attr in enumerate(op.attrs, len(op.inputs)):
        if attr.type == "Place":
            params[at] = params[at].replace(": str |", ": Place |", 1)
    if is_keyed:
        if "key" in op.arguments:
            raise ValueError(f"the random op {op.name} gets a `key`; rename its own")
        params += ["*", "key: Tensor"]
    header = types.header(op.name, params, types.returns(op.shown, "Tensor"))
    passed = [f'"{library.name}.{op.name}"', *op.arguments]
    call = Group(f"{'return ' if op.shown else ''}_framework.call(", passed)
    body = plain(call, 1 + is_keyed)
    return Function(op.name, header, docstring(types.summary(op)), body, is_keyed)
