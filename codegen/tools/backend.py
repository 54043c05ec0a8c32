"""Stubs for the kernels that a backend still needs."""

from __future__ import annotations

from typing import Any

from opwright.codegen.emit import types
from opwright.codegen.emit.kernels import kernel_params
from opwright.codegen.emit.layout import Group, docstring, lay_out, literal
from opwright.codegen.emit.modules import render_ours
from opwright.codegen.emit.scaffolds import Stub, stub_text
from opwright.codegen.project import Project, UsageError
from opwright.codegen.tools.runtime import reporting


def backend_stubs(project: Project) -> tuple[int, dict[str, str]]:
    """How many kernels are needed, and the files to write where they do not exist."""
    if project.specs or project.templates or project.targets:
        raise UsageError("a backend has no specs or templates; make a library for them")
    folder = project.kernels.replace(".", "/")
    with reporting(project) as report:
        ops = report.select(project.imports, project.only)
        needed = report.needed_kernels(ops, project.backend, project.dtypes)
        names = {report.registered_name(op): op for op in needed}
    files = {}
    for name, op in names.items():
        path = f"{folder}/{name.replace('.', '_')}.py"
        files[path] = _stub(project, name, op, f"{project.name}/{path}")
    return len(names), files


def _stub(project: Project, name: str, op: Any, path: str) -> str:
    """`op` is the runtime's definition, whose fields are those of the model's."""
    passed = next((k.params for k in op.kernels[:1] if k.params), op.arguments)
    passed = dict.fromkeys([*passed, *(p.name for p in op.outputs)])
    names = [p.name for p in op.inputs if p.name in passed]
    names += [each for each in passed if each not in names and each != op.align]
    params = kernel_params(op, names)
    function = name.replace(".", "_")
    stub = Stub(
        f"{project.name}.{project.kernels}.{function}",
        types.header(function, params, types.returns(op.outputs, "Array")),
        docstring(op.doc),
        literal(f"{name} has no kernel for {project.backend} yet; write it in {path}"),
    )
    options = [literal(name), literal(project.backend, "backend=")]
    options += [literal(project.dtypes, "dtypes=")] if project.dtypes else []
    decorator = lay_out(Group("@register_kernel(", options))
    imports = ["from opwright import register_kernel"]
    return stub_text(stub, render_ours, f"{decorator}\n", imports)
