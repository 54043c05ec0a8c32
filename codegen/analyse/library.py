"""All the entries of a library, checked against each other and resolved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opwright.codegen.analyse import primitives
from opwright.codegen.analyse.calls import check_calls, leave_out_dependents
from opwright.codegen.analyse.links import link_gradients
from opwright.codegen.analyse.ops import Resolver
from opwright.codegen.analyse.scope import Context
from opwright.codegen.analyse.signature import callee_of
from opwright.codegen.diagnostics import Report
from opwright.codegen.model.resolved import Interface, Library, Op
from opwright.codegen.model.spec import OpSpec


def analyse(
    entries: Iterable[OpSpec],
    own: Interface,
    imports: tuple[Interface, ...],
    packages: Mapping[str, str],
    report: Report,
) -> Library:
    """The library of the entries that have no errors.

    `own` holds its name and its hand-written functions, and `packages` says where
    its `kernels` and `rules` are.
    """
    specs = _by_name(entries, report)
    links = link_gradients(specs, report)
    usable = {
        n: s for n, s in specs.items() if s.args is not None and s.output is not None
    }
    callees = {name: callee_of(spec, own.name, specs) for name, spec in usable.items()}
    for spec in usable.values():
        if spec.primitive:
            twin = primitives.twin_callee(callees[spec.name], spec, spec.primitive.text)
            callees.setdefault(twin.name, twin)
    methods = [] if imports else [spec.methods for spec in usable.values()]
    own = own._replace(ops=callees, methods=frozenset().union(*methods))
    context = Context((own, *imports), frozenset(specs.keys() - usable.keys()))
    resolver = Resolver(context, report, packages["kernels"], packages["rules"])
    ops = {}
    for name, spec in usable.items():
        report.entry = name
        ops[name] = resolver.resolve(spec, links.get(name))
    for name, op in ops.items():
        # It has the gradient of the op that it runs as, unless it brings its own.
        if op.runs_as and op.backward:
            gradient = specs.get(op.backward)
            if not (gradient and resolver.brings_implementation(gradient)):
                ops[name] = op._replace(backward=None)
    _add_twins(ops, specs, own.name, report)
    check_calls(ops, report)
    _refuse_repeated_methods(ops, report)
    leave_out_dependents(ops, report)
    report.entry = None
    kept = {name: op for name, op in ops.items() if name not in report.faulty}
    interface = own._replace(ops={name: callees[name] for name in kept})
    return Library(own.name, kept, interface, not imports)


def _by_name(entries: Iterable[OpSpec], report: Report) -> dict[str, OpSpec]:
    specs: dict[str, OpSpec] = {}
    for spec in entries:
        first = specs.setdefault(spec.name, spec)
        if first is not spec:
            report.entry = spec.name
            message = f"{spec.name} is defined twice; the first is at {first.span}"
            report.add("E301", spec.span, message, "remove or rename one")
    return specs


def _add_twins(
    ops: dict[str, Op], specs: dict[str, OpSpec], library: str, report: Report
) -> None:
    for op in list(ops.values()):
        if (name := op.spec.primitive) is None:
            continue
        report.entry = op.name
        if name.text in ops or name.text in specs:
            report.add("E301", name.span, f"{name.text} is defined twice", "rename one")
        elif op.name.endswith("_") or any(p.intermediate for p in op.outputs):
            message = "a primitive cannot work in place or hide an output"
            report.add("E308", name.span, message, "remove `primitive`")
        else:
            ops[name.text] = primitives.twin(op, name.text, library)


def _refuse_repeated_methods(ops: dict[str, Op], report: Report) -> None:
    owners: dict[str, str] = {}
    for op in ops.values():
        operator = [f"__{op.spec.operator.text}__"] if op.spec.operator else []
        for method in (*op.methods, *operator):
            if owners.setdefault(method, op.name) != op.name:
                report.entry = op.name
                message = f"Tensor.{method} is already {owners[method]}"
                report.add("E301", op.spec.span, message, "choose another name")
