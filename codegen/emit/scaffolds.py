"""Files that are written once, and then belong to the user: stubs and `__init__`s."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.imports import used_imports
from opwright.codegen.emit.kernels import kernel_params
from opwright.codegen.emit.layout import docstring, literal
from opwright.codegen.emit.long_names import settled
from opwright.codegen.emit.modules import Render, module_text, render_ours
from opwright.codegen.model.resolved import Function, Library, Op


class Stub(NamedTuple):
    module: str
    header: str
    doc: str
    message: str


def scaffold_files(library: Library, render: Render = render_ours) -> dict[str, str]:
    """The files to write where they do not exist, by their path below the package."""
    files = {"__init__.py": render("library.py", library=library), "py.typed": ""}
    for stub in _stubs(library):
        _, *folders, name = stub.module.split(".")
        folder, doc = "/".join(folders), f"The hand-written {folders[-1]}"
        files[f"{folder}/{name}.py"] = stub_text(stub, render)
        files[f"{folder}/__init__.py"] = f'"""{doc} of {library.name}."""\n'
    return settled(files, library)


def stub_text(
    stub: Stub, render: Render, before: str = "", imports: Iterable[str] = ()
) -> str:
    body = before + render("stub.py", stub=stub)
    needed = used_imports(stub.header + "\n", "", types.RECEIVED).union(imports)
    return module_text(render, stub.module, "", body, (), needed, mark="")


def _stubs(library: Library) -> Iterator[Stub]:
    """A stub for each hand-written function that is named and does not exist."""
    seen = set()
    for op in library.ops.values():
        for kernel in op.kernels:
            function = kernel.function
            if function and function.is_missing and function.module not in seen:
                seen.add(function.module)
                result = types.returns(op.outputs, "Array")
                params = kernel_params(op, function.params)
                yield _stub(op, "kernel", function, params, result)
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
