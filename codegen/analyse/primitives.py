"""The strict twin of an op: no broadcasting, no promotion, and only in programs."""

from __future__ import annotations

from opwright.codegen.model.resolved import Assignment, Callee, Code, Op
from opwright.codegen.model.spec import DTYPE_KINDS, OpSpec
from opwright.codegen.model.spelling import ops_import


def twin_callee(callee: Callee, spec: OpSpec, name: str) -> Callee:
    align = spec.align and spec.align.text
    params = tuple(param for param in callee.params if param[0] != align)
    return callee._replace(
        namespace="prim", name=name, params=params, inplace_name=None
    )


def twin(op: Op, name: str, library: str) -> Op:
    """It runs as `op` does, so the two share their kernel and their gradient."""
    attrs = tuple(attr for attr in op.attrs if attr.name != op.align)
    alias, statement = ops_import(library, op.namespace, library)
    arguments = [p.name for p in op.inputs] + [f"{a.name}={a.name}" for a in attrs]
    call = Code(
        f"{alias}.{op.name}({', '.join(arguments)})",
        frozenset(op.arguments),
        calls=frozenset([op.name]),
        imports=frozenset([statement]),
    )
    outputs = op.shown
    names = tuple(p.name for p in outputs)
    accepts = op.dtype.accepts
    if op.dtype.unify == "floating":
        exact = ("bool", "int", "uint")
        accepts = tuple(n for n in accepts or DTYPE_KINDS if not n.startswith(exact))
    doc = (
        f"The strict twin of `{op.name}`: it neither broadcasts nor promotes, and "
        f"exists only in programs.\n\n{op.spec.doc}"
    )
    return Op(
        name,
        "prim",
        op.spec._replace(name=name, doc=doc.strip(), primitive=None, operator=None),
        op.inputs,
        attrs,
        outputs,
        tuple(name for name in op.arguments if name != op.align),
        shape=op.shape,
        dtype=op.dtype._replace(accepts=accepts, unify="equal"),
        rule=op.rule,
        formula=(Assignment(names, call, frozenset(range(len(names)))),),
        view=op.view,
        elementwise=op.elementwise,
        twin_of=op.name,
    )
