"""A library, through the templates, to `{path: text}`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opwright.codegen.emit import (
    autodiff,
    checks,
    definitions,
    formulas,
    inference,
    kernels,
    lazy,
    pages,
    types,
    wrappers,
)
from opwright.codegen.emit.imports import helper_imports
from opwright.codegen.emit.long_names import settled
from opwright.codegen.emit.modules import MARK, Render, module_text, render_ours
from opwright.codegen.model import interface
from opwright.codegen.model.resolved import NAMESPACES, STANDARD, Library, Op
from opwright.codegen.model.spelling import package_of

_TITLES = {"": "ops", "backward": "backward ops", "prim": "primitives"}


def generated_files(library: Library, render: Render = render_ours) -> dict[str, str]:
    """Every generated file, by its path below `generated/`."""
    files: dict[str, str] = {}
    sections = []
    for namespace in NAMESPACES:
        ops = [op for op in library.ops.values() if op.namespace == namespace]
        folder = f"{namespace}/" if namespace else ""
        for name, text in _namespace(render, library, namespace, ops).items():
            files[f"{folder}{name}.py"] = text
        for op in ops:
            path = pages.page_path(namespace, op.name)
            files[f"docs/{path}"] = render("page.md", mark=MARK, page=pages.page(op))
        if ops:
            sections.append((_TITLES[namespace].capitalize(), [*map(pages.entry, ops)]))
    if library.defines_tensor:
        files["tensor.py"] = _tensor(render, library)
    common = {"mark": MARK, "library": library}
    counts, cases = pages.counts(library.ops.values()), checks.test_cases(library)
    tests = f"tests/test_{library.name}_ops.py"
    files |= {
        "__init__.py": render("package.py", **common),
        "docs/README.md": render(
            "index.md", **common, sections=sections, counts=counts
        ),
        tests: render("test_ops.py", **common, cases=cases),
        "interface.json": interface.to_json(library.interface, MARK),
    }
    return settled(files, library)


def _tensor(render: Render, library: Library) -> str:
    package = package_of(library.name, "")
    ops = [op for op in library.ops.values() if not op.namespace]
    methods = [each for op in ops for each in wrappers.operators(op)]
    methods += [each for op in ops for each in wrappers.methods(op)]
    body = render("tensor.py", methods=methods)
    names = (*types.PASSED, "Any", "TensorBase")
    imports = [f"from {package} import ops as _ops"]
    return module_text(render, package, "The tensor.", body, names, imports)


def _namespace(
    render: Render, library: Library, namespace: str, ops: list[Op]
) -> dict[str, str]:
    """The modules for one of the ops, the backward ops and the primitives."""
    package = package_of(library.name, namespace)
    what = f"the {_TITLES[namespace]} of {library.name}"
    names = definitions.class_names(ops)
    modules = {"__init__": f"# {MARK}\n"} if namespace else {}
    imports: set[str] = set()  # filled while the views of a module are built

    def add(name: str, doc: str, used: Iterable[str], /, **values: Any) -> None:
        template = "functions" if name in ("formulas", "references") else name
        body = render(f"{template}.py", **values)
        if name == "ops":
            imports.update(helper_imports(body))
            if "Tensor" in body:
                home = library.name if library.defines_tensor else STANDARD
                imports.add(f"from {home}.generated.tensor import Tensor")
        modules[name] = module_text(render, package, doc, body, ("_rt", *used), imports)
        imports.clear()

    eager = [w for op in ops for w in wrappers.wrappers(op, library.name, imports)]
    add("ops", f"Eager wrappers of {what}.", ("_defs", *types.PASSED), functions=eager)
    if lazies := [lazy.wrapper(op) for op in ops]:
        add("lazy", f"Lazy wrappers of {what}.", ("_defs", "Value"), functions=lazies)
    add(
        "definitions",
        f"What the specs say of {what}.",
        (
            "_inference",
            "_kernels",
            "Attr",
            "Input",
            "Kernel",
            "Namespace",
            "Op",
            "Output",
        ),
        library=library,
        namespace=namespace,
        interface=interface.VERSION,
        definitions=[definitions.definition(op, names[op.name]) for op in ops],
    )
    rules = [
        c for op in ops for c in inference.rule_classes(op, names[op.name], imports)
    ]
    doc = f"Shape and dtype rules of {what}."
    add("inference", doc, ("Value", "Values"), classes=inference.without_repeats(rules))
    if found := [each for op in ops for each in formulas.formulas(op, imports)]:
        add("formulas", f"Formulas of {what}.", ["Value"], functions=found)
    if staged := [each for op in ops for each in kernels.stages(op, imports)]:
        doc = (
            f"Kernels of {what}.\n\nEach takes the metas and attributes of one kind of "
            "call, and returns the function to run on its arrays."
        )
        add("kernels", doc, ("Staged", "Value"), stages=staged)
    if found := [each for op in ops for each in checks.references(op, imports)]:
        doc = f"Independent definitions of {what}, and arguments to try them on."
        add("references", doc, ["Value"], functions=found)
    if wirings := [autodiff.wiring(op, library, imports) for op in ops if op.backward]:
        used = ["_defs", "Node", "Parents", "Value", "Values"]
        add("autodiff", f"Autodiff wiring of {what}.", used, wirings=wirings)
    if ops and namespace != "prim":
        typed = [kernels.signature(op, names[op.name]) for op in ops]
        used = ["Protocol", *types.RECEIVED]
        add("signatures", f"Kernel types of {what}.", used, signatures=typed)
    return modules
