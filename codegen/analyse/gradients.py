"""Binding a backward op to its forward op."""

from __future__ import annotations

import ast

from opwright.codegen.diagnostics import Report, SpecError, suggest
from opwright.codegen.model.resolved import Binding, Link
from opwright.codegen.model.spec import (
    REQUIRED,
    Forward,
    Name,
    OpSpec,
    Param,
    Result,
    python_name,
)

_SAME_TYPE = {"IntArray": "int[]"}


def grad_name(name: str) -> str:
    """The name of a tensor's gradient: `in_grad` for `in`, which we call `in_`."""
    stem = name.removesuffix("_")
    return f"{stem if python_name(stem) == name else name}_grad"


def restated(spec: OpSpec, forward: OpSpec, report: Report) -> Forward:
    """The forward op's signature, in the names that the backward op uses for it."""
    assert spec.forward is not None
    name, params, results = spec.forward
    if params is None or results is None:
        return Forward(name, forward.params, forward.results)
    hint = f"make it agree with {forward.span}, or write just `forward: {forward.name}`"
    for what, given, real in (
        ("arguments", params, forward.params),
        ("outputs", results, forward.results),
    ):
        if len(given) != len(real):
            message = f"{forward.name} has {len(real)} {what}, not {len(given)}"
            raise SpecError("E305", name.span, message, hint)
    real_names = [p.name for p in forward.params]
    for at, (said, param) in enumerate(zip(params, forward.params, strict=True)):
        if said.type != param.type:
            message = f"{param.name} of {forward.name} is {param.type}, not {said.type}"
            report.add("E305", said.span, message, hint)
        elif said.default is not REQUIRED and param.default is not REQUIRED:
            if said.default != param.default and said.default == said.default:
                message = f"the default of {param.name} is {param.default!r}"
                report.add("E305", said.span, message, hint)
        # Paddle renames freely, but a name that has moved is a swap by mistake.
        if said.name != param.name and not forward.is_backward:
            if said.name in real_names and real_names[at] in [p.name for p in params]:
                message = f"argument {at + 1} of {forward.name} is {param.name}"
                report.add("E305", said.span, message, hint)
    for told, result in zip(results, forward.results, strict=True):
        if told.is_list != result.is_list:
            kind = "Tensor[]" if result.is_list else "Tensor"
            report.add("E305", told.span, f"{result.name} is a {kind}", hint)
    return spec.forward


def complete(spec: OpSpec, forward: Forward, real: OpSpec) -> OpSpec:
    """`spec` with the `args` and `output` that follow from its formula or kernel."""
    assert forward.params is not None and forward.results is not None
    inputs = [p for p in forward.params if p.is_tensor]
    given = {name for step in spec.formula for name in step.names}
    output = spec.output
    if output is None:
        constant = {name.text for name in real.no_gradient}
        chosen = [p for p in inputs if grad_name(p.name) in given]
        if given and not chosen:
            target = spec.formula[-1].targets[-1]
            hint = suggest(target.text, [grad_name(p.name) for p in inputs])
            raise SpecError("E307", target.span, "the formula gives no gradient", hint)
        chosen = chosen or [p for p in inputs if p.name not in constant]
        output = tuple(
            Result(grad_name(p.name), p.is_list, None, spec.span) for p in chosen
        )
    if spec.args is not None:
        return spec._replace(output=output)
    trees = [step.value.tree for step in spec.formula]
    trees += [spec.invoke.tree] if spec.invoke else []
    if spec.kernel and spec.kernel.expr:
        trees += [spec.kernel.expr.tree, *(step.value.tree for step in spec.kernel.let)]
    callees = {
        id(n.func) for t in trees for n in ast.walk(t) if isinstance(n, ast.Call)
    }
    read = {
        node.id
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and id(node) not in callees
    }
    results = [_as_param(r.name, r) for r in forward.results]
    grads = [_as_param(grad_name(r.name), r) for r in forward.results]
    candidates = [*inputs, *results, *grads, *forward.params[len(inputs) :]]
    if trees:
        # A gradient takes the shape and dtype of its input, so that input is needed.
        names = {result.name for result in output}
        read |= {p.name for p in inputs if grad_name(p.name) in names}
        read |= {real.align.text} if real.align else set()
        candidates = [p for p in candidates if p.name in read and p.name not in given]
    absent = {name.text for name in real.optional}
    absent |= {grad_name(name) for name in absent}
    present = [p.name for p in candidates] + [result.name for result in output]
    optional = [Name(name, spec.span) for name in present if name in absent]
    args = tuple(p._replace(span=spec.span) for p in candidates)
    return spec._replace(args=args, output=output, optional=(*spec.optional, *optional))


def _as_param(name: str, like: Result) -> Param:
    kind = "Tensor[]" if like.is_list else "Tensor"
    return Param(name, kind, kind, REQUIRED, like.span, is_tensor=True)


def bind(spec: OpSpec, forward: Forward, report: Report) -> Link:
    """Where each argument of `spec` comes from, and whose gradient each output is."""
    assert forward.params is not None and forward.results is not None
    op = forward.name.text
    inputs = [p for p in forward.params if p.is_tensor]
    tensors: dict[str, tuple[Binding, bool]] = {}
    for at, result in enumerate(forward.results):
        tensors[grad_name(result.name)] = Binding("grad", at), result.is_list
    for at, result in enumerate(forward.results):
        tensors[result.name] = Binding("output", at), result.is_list
    for at, param in enumerate(inputs):
        tensors[param.name] = Binding("input", at), param.is_list
    attrs = {p.name: (at, p) for at, p in enumerate(forward.params[len(inputs) :])}

    arguments = []
    for param in spec.params:
        if param.is_tensor and param.name not in tensors:
            message = f"{param.name} is no input, output or output gradient of {op}"
            report.add("E306", param.span, message, suggest(param.name, tensors))
        elif param.is_tensor:
            binding, is_list = tensors[param.name]
            arguments.append(binding)
            if is_list != param.is_list:
                kind = "Tensor[]" if is_list else "Tensor"
                message = f"{param.name} is a {kind} in {op}"
                report.add("E306", param.span, message, f"declare it as {kind}")
        elif param.name in attrs:
            at, source = attrs[param.name]
            arguments.append(Binding("attr", at))
            if len({_SAME_TYPE.get(p.type, p.type) for p in (param, source)}) > 1:
                message = f"{param.name} is {source.type} in {op}"
                report.add("E306", param.span, message, f"declare it as {source.type}")
        elif param.default is REQUIRED:
            hint = suggest(param.name, attrs, "give it a default")
            report.add("E306", param.span, f"{op} has no attribute {param.name}", hint)
        else:
            arguments.append(Binding("default", 0))

    gradients = {grad_name(p.name): (at, p) for at, p in enumerate(inputs)}
    targets = []
    for result in spec.results:
        if result.name not in gradients:
            message = f"{result.name} is not the gradient of an input of {op}"
            report.add("E307", result.span, message, suggest(result.name, gradients))
            continue
        at, source = gradients[result.name]
        targets.append(at)
        if source.is_list != result.is_list:
            message = f"{source.name} is a {source.type} in {op}"
            report.add("E307", result.span, message, f"declare it as {source.type}")
    return Link(op, tuple(arguments), tuple(targets))
