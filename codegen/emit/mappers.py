"""Specs that say another system's ops in ours, as plain functions and a table of them.

An importer calls these while it builds a program, which so holds only the ops that
the formulas call. Nothing else is generated: no wrapper, rule, gradient or page.
"""

from __future__ import annotations

from opwright.codegen.emit import formulas
from opwright.codegen.emit.layout import Group, lay_out, literal, statement
from opwright.codegen.emit.long_names import settled
from opwright.codegen.emit.modules import MARK, module_text, render_ours
from opwright.codegen.model.resolved import STANDARD, Library, Op
from opwright.codegen.model.spelling import string_literal

_IMPORTS = (
    "from opwright.runtime.core.sizes import require as _require",
    "from opwright.runtime.importers.mappers import Mapper, Param",
)


def unfit(library: Library) -> list[str]:
    """The entries that cannot be plain functions of other libraries' ops."""
    return [
        op.name
        for op in library.ops.values()
        if not op.formula
        or any((op.namespace, op.kernels, op.shape.pattern, op.dtype.accepts))
        or any(attr.role for attr in op.attrs)
        or op.calls
    ]


def mapper_files(library: Library) -> dict[str, str]:
    ops, imports = library.ops.values(), set[str]()
    body = render_ours(
        "mappers.py",
        functions=[_function(op, imports) for op in ops],
        entries=[lay_out(_entry(op), 1, ",") for op in ops],
    )
    imports |= {each for each in _IMPORTS if each.split()[-1] + "(" in body}
    doc = "Another system's ops, in terms of ours."
    text = module_text(render_ours, STANDARD, doc, body, ("_rt", "Value"), imports)
    return settled({"__init__.py": f"# {MARK}\n", "mappers.py": text}, library)


def _function(op: Op, imports: set[str]) -> formulas.Formula:
    header, blocks = next(formulas.formulas(op, imports))
    checks = []
    for code, text in op.shape.checks:
        imports.update(code.imports)
        problem = string_literal(f"it is supported only where {text}")
        checks.append(statement(f"_require({code.text}, {problem})"))
    return formulas.Formula(header, [formulas.Block("", checks), *blocks])


def _entry(op: Op) -> str:
    params = [(p.name, "Tensor[]" if p.is_list else "Tensor") for p in op.inputs]
    items = [Group("Param(", list(map(literal, p))) for p in params]
    for attr in op.attrs:
        default = None if attr.default is ... else attr.default
        fields = [attr.name, attr.type, default, attr.choices]
        while fields[-1] in (None, ()):
            fields.pop()
        items.append(Group("Param(", list(map(literal, fields))))
    head = f"{string_literal(op.name)}: Mapper("
    return Group(head, [f"{op.name}_formula", Group("[", items, "]")])
