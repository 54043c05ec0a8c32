"""The resolved model as plain data: what `dump` prints and users' templates read.

docs/templates.md describes each field. Fields may be added; any other change raises
`VERSION`.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from opwright.codegen.emit import types
from opwright.codegen.model.resolved import Attr, Kernel, Library, Op
from opwright.codegen.model.spec import REQUIRED, Expression, KernelSpec, Step

VERSION = 1

Record: TypeAlias = dict[str, Any]

_AS_THEY_ARE = frozenset([str, int, bool, type(None)])


def describe(library: Library) -> Record:
    ops = [describe_op(op, library) for op in library.ops.values()]
    return {"version": VERSION, "library": library.name, "ops": ops}


def describe_op(op: Op, library: Library) -> Record:
    spec = op.spec
    spellings = spec.spellings
    steps = spec.formula or ([Step((), spec.invoke)] if spec.invoke else [])
    gradient = library.ops[op.backward].link if op.backward else None
    record = {
        "name": op.name,
        "kind": op.namespace or "op",
        "doc": types.summary(op),
        # Only the file's name, so that the output is the same from any folder.
        "file": os.path.basename(spec.span.source.path),
        "line": spec.span.line + 1,
        "signature": types.spec_signature(op),
        "inputs": [p._asdict() for p in op.inputs],
        "attrs": [_attr(attr, spellings[attr.name]) for attr in op.attrs],
        "outputs": [p._asdict() for p in op.outputs],
        "dtypes": op.dtype.accepts,
        "promotion": op.dtype.unify,
        "shape_rule": op.shape.text or None,
        "dtype_rule": _steps(spec.infer_meta.dtype),
        "rule": op.rule and op.rule.name,
        "checks": [text for _, text in op.shape.checks],
        "formula": _steps(steps) if op.formula and not op.twin_of else [],
        "calls": op.calls,
        "kernels": [_kernel(kernel, op) for kernel in op.kernels],
        "runs_as": op.runs_as and f"{op.runs_as.library}.{op.runs_as.name}",
        "backward": op.backward,
        "gradients": gradient and [op.inputs[at].name for at in gradient.targets],
        "forward": op.forward,
        "inplace": op.inplace,
        "inplace_name": op.inplace_name,
        "updates": op.updates,
        "view": op.view,
        "elementwise": op.elementwise,
        "random": spec.random,
        "primitive": spec.primitive and spec.primitive.text,
        "twin_of": op.twin_of,
        "methods": op.methods,
        "operator": spec.operator and spec.operator.text,
        "reference": "; ".join(step.text for step in spec.reference) or None,
        "interfaces": spec.interfaces,
        "traits": spec.traits,
    }
    return _plain_record(record)


def _attr(attr: Attr, spelling: str) -> Record:
    required = attr.default is REQUIRED
    return {
        "name": attr.name,
        "type": attr.type,
        "spelling": spelling,
        "required": required,
        "default": None if required else attr.default,
        "choices": attr.choices,
        "role": attr.role and "{}({})".format(*attr.role),
    }


def _kernel(kernel: Kernel, op: Op) -> Record:
    written: KernelSpec | None = op.spec.kernel
    if written and (variant := kernel.name.partition(".")[2]):
        written = next(each for name, each in written.variants if name.text == variant)
    function = kernel.function
    return {
        "name": kernel.name,
        "expr": written and _text(written.expr),
        "module": function and function.module,
        "params": function.params if function else op.arguments,
        "tensors": kernel.tensors,
        "host": kernel.host,
        "open_dtype": kernel.open_dtype,
    }


def _steps(steps: Iterable[Step]) -> list[Record]:
    return [{"targets": step.names, "expr": step.value.text} for step in steps]


def _text(expression: Expression | None) -> str | None:
    return expression.text if expression else None


def _plain_record(record: Record) -> Record:
    return {k: v if type(v) in _AS_THEY_ARE else _plain(v) for k, v in record.items()}


def _plain(value: Any) -> Any:
    """`value` in JSON's types, which have no tuple, infinity or complex number."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, dict):
        return _plain_record(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_odd = isinstance(value, float) and not math.isfinite(value)
    return str(value) if is_odd or isinstance(value, complex) else value
