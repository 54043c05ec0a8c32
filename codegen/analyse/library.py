"""All the entries of a library, checked against each other and resolved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from opwright.codegen.analyse import gradients, primitives
from opwright.codegen.analyse.ops import Resolver
from opwright.codegen.analyse.scope import Context
from opwright.codegen.analyse.signature import callee_of
from opwright.codegen.diagnostics import Report, Span, suggest
from opwright.codegen.model.resolved import Interface, Library, Link, Op
from opwright.codegen.model.spec import Forward, Name, OpSpec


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
    links = _bind_gradients(specs, report)
    usable = {
        n: s for n, s in specs.items() if s.args is not None and s.output is not None
    }
    callees = {name: callee_of(spec, own.name, specs) for name, spec in usable.items()}
    for spec in usable.values():
        if spec.primitive:
            align = spec.align.text if spec.align else None
            twin = primitives.twin_callee(
                callees[spec.name], spec.primitive.text, align
            )
            callees.setdefault(twin.name, twin)
    methods = [] if imports else [_method_names(spec) for spec in usable.values()]
    own = own._replace(ops=callees, methods=frozenset().union(*methods))
    context = Context((own, *imports), frozenset(specs.keys() - usable.keys()))
    resolver = Resolver(context, report, packages["kernels"], packages["rules"])
    ops = {}
    for name, spec in usable.items():
        report.entry = name
        ops[name] = resolver.resolve(spec, links.get(name))
    for name, op in ops.items():
        if (
            op.runs_as and op.backward
        ):  # it has that op's gradient, unless it has its own
            gradient = specs.get(op.backward)
            if not (gradient and resolver.brings_implementation(gradient)):
                ops[name] = op._replace(backward=None)
    _add_twins(ops, specs, own.name, report)
    _refuse_circles(ops, report)
    _refuse_repeated_methods(ops, report)
    _leave_out_dependents(ops, report)
    report.entry = None
    kept = {name: op for name, op in ops.items() if name not in report.faulty}
    interface = own._replace(ops={name: callees[name] for name in kept})
    return Library(own.name, kept, interface, not imports)


def _method_names(spec: OpSpec) -> list[str]:
    return [spec.name] if spec.method is None else [name.text for name in spec.method]


def _by_name(entries: Iterable[OpSpec], report: Report) -> dict[str, OpSpec]:
    specs: dict[str, OpSpec] = {}
    for spec in entries:
        first = specs.setdefault(spec.name, spec)
        if first is not spec:
            report.entry = spec.name
            message = f"{spec.name} is defined twice; the first is at {first.span}"
            report.add("E301", spec.span, message, "remove or rename one")
    return specs


def _bind_gradients(specs: dict[str, OpSpec], report: Report) -> dict[str, Link]:
    """Bind each backward op, and complete in `specs` those of the short form."""
    links: dict[str, Link] = {}
    owners = {spec.backward.text: name for name, spec in specs.items() if spec.backward}
    backward = [name for name, spec in specs.items() if spec.is_backward]
    for name, spec in specs.items():
        report.entry = name
        if spec.backward:
            _check_backward(spec, spec.backward, specs, backward, report)
    # A backward op's signature may follow from another's, so forward ones go first.
    seen: set[str] = set()
    for name in backward:
        chain = []
        while name in specs and name not in seen and (said := specs[name].forward):
            seen.add(name)
            chain.append(name)
            name = said.name.text
        for each in reversed(chain):
            report.entry = each
            with report:
                if link := _bind(each, specs, owners.get(each), report):
                    links[each] = link
    return links


def _check_backward(
    spec: OpSpec,
    named: Name,
    specs: dict[str, OpSpec],
    known: list[str],
    report: Report,
) -> None:
    gradient = specs.get(named.text)
    if gradient is None or not (gradient.is_backward or gradient.args is None):
        hint = suggest(named.text, known, f"add `- backward_op: {named.text}`")
        report.add("E303", named.span, f"there is no backward op {named.text}", hint)
    elif gradient.forward and gradient.forward.name.text != spec.name:
        other = gradient.forward.name.text
        if other in specs:
            message = f"{named.text} is the gradient of {other}, not of {spec.name}"
            report.add("E305", named.span, message, "give each op its own backward op")


def _bind(
    name: str, specs: dict[str, OpSpec], owner: str | None, report: Report
) -> Link | None:
    spec = specs[name]
    assert spec.forward is not None
    said = spec.forward.name
    forward = specs.get(said.text)
    if forward is None:
        hint = (
            f"did you mean {owner}?"
            if owner
            else suggest(said.text, specs, "define it")
        )
        report.add("E304", said.span, f"there is no op {said.text}", hint)
        return None
    if forward.args is None or forward.output is None:
        if said.text in report.faulty:
            report.leave_out(name, said.text)
        else:
            message = "backward ops name each other as `forward`"
            report.add("E304", said.span, message, "name the op that it differentiates")
        return None
    signature = gradients.restated(spec, forward, report)
    if spec.args is None or spec.output is None:
        spec = gradients.complete(spec, signature, forward)
    specs[name] = spec = _inherit(spec, signature, forward)
    if forward.backward is None:  # naming it on either side is enough
        specs[said.text] = forward._replace(backward=Name(name, said.span))
    return gradients.bind(spec, signature, report)


def _inherit(spec: OpSpec, signature: Forward, forward: OpSpec) -> OpSpec:
    """`spec`, where the attributes that it shares mean what they mean in `forward`."""
    if not (forward.roles or forward.align or forward.enum):
        return spec
    theirs = zip(forward.params, signature.params or (), strict=True)
    names = {p.name for p in spec.params}
    shared = {real.name for real, said in theirs if real.name == said.name} & names
    declared = {r[0].text for r in spec.roles} | {name.text for name, _ in spec.enum}
    roles = [r for r in forward.roles if {r[0].text, r[2].text} <= shared - declared]
    enum = [each for each in forward.enum if each[0].text in shared - declared]
    align = forward.align if forward.align and forward.align.text in shared else None
    if [p.name for p in spec.params[:2]] != [p.name for p in forward.params[:2]]:
        align = None
    return spec._replace(
        roles=(*spec.roles, *roles),
        enum=(*spec.enum, *enum),
        align=spec.align or align,
    )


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


def _calls(op: Op) -> set[str]:
    return {name for step in op.formula for name in step.value.calls}


def _formula_span(op: Op) -> Span:
    spec = op.spec
    first = spec.formula[0].value if spec.formula else spec.invoke
    return first.span if first else spec.span


def _refuse_circles(ops: dict[str, Op], report: Report) -> None:
    graph = {name: sorted(_calls(op)) for name, op in ops.items() if op.formula}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            for name in circle[1:]:
                report.entry = name
                shown = circle if len(circle) < 10 else [*circle[:8], "...", circle[-1]]
                message = f"formulas call each other in a circle: {' -> '.join(shown)}"
                hint = "give one of them a kernel instead of its formula"
                report.add("E405", _formula_span(ops[name]), message, hint)
                del graph[name]


def _refuse_repeated_methods(ops: dict[str, Op], report: Report) -> None:
    owners: dict[str, str] = {}
    for op in ops.values():
        operator = [f"__{op.spec.operator.text}__"] if op.spec.operator else []
        for method in (*op.methods, *operator):
            if owners.setdefault(method, op.name) != op.name:
                report.entry = op.name
                message = f"Tensor.{method} is already {owners[method]}"
                report.add("E301", op.spec.span, message, "choose another name")


def _leave_out_dependents(ops: dict[str, Op], report: Report) -> None:
    """An op cannot stay if its formula calls, or it is the gradient of, one at fault."""
    users: dict[str, list[str]] = {}
    for name, op in ops.items() if report.faulty else ():
        batched = {name for step in op.batch for name in step.value.calls}
        for needed in _calls(op) | batched | ({op.link.forward} if op.link else set()):
            users.setdefault(needed, []).append(name)
        # Without its declared gradient, an op would silently get another or none.
        if op.backward:
            users.setdefault(op.backward, []).append(name)
    waiting = sorted(name for name in report.faulty if name)
    for cause in waiting:
        for name in users.get(cause, ()):
            if name not in report.faulty:
                report.leave_out(name, cause)
                waiting.append(name)
