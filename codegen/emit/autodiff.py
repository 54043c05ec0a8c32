"""Autodiff wiring: what a call saves, and how its backward op is then called."""

from __future__ import annotations

from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.formulas import takes_needs
from opwright.codegen.emit.layout import (
    Group,
    assign,
    docstring,
    literal,
    plain,
    returning,
    tuple_of,
)
from opwright.codegen.model.resolved import Binding, Input, Library, Op, Output


class Wiring(NamedTuple):
    header: str
    doc: str
    saving: list[str]
    pullback: str
    restoring: list[str]


class Use(NamedTuple):
    """How a backward op uses one of its tensors."""

    readers: frozenset[int]  # the outputs that need its data
    is_lent: bool = False  # something needs a tensor, though only for its meta
    is_inspected: bool = False


def _is_direct(gradient: Op) -> bool:
    """Whether to call the formula itself, which can skip the gradients not needed."""
    spec = gradient.spec
    guarded = spec.check or spec.dtypes or spec.accumulate or spec.infer_meta.dtype
    extras = gradient.kernels or gradient.backward or gradient.runs_as
    return bool(gradient.formula) and not (guarded or extras)


def _is_stageable(op: Op) -> bool:
    """A view's gradient is a view, and a key would take [1] and [1.0] for the same."""
    return not (op.view or any(a.type in ("float[]", "Scalar[]") for a in op.attrs))


def _uses(gradient: Op) -> dict[str, Use]:
    everything = frozenset(range(len(gradient.outputs)))
    is_direct = _is_direct(gradient)
    unread = {name.text for name in gradient.spec.no_need_buffer}
    uses = {}
    for p in gradient.inputs:
        readers: frozenset[int] = frozenset()
        for step in gradient.formula:
            readers |= step.feeds if p.name in step.value.reads else set()
        for kernel in gradient.kernels:
            reads = p.name in kernel.expr.reads if kernel.expr else p.name not in unread
            readers |= everything if reads else set()
        if gradient.backward and not gradient.formula and p.name not in unread:
            readers = everything  # its own gradient may read what it does not
        codes = [step.value for step in gradient.formula]
        uses[p.name] = Use(
            readers if is_direct or not readers else everything,
            not is_direct or any(p.name in code.lends for code in codes),
            any(p.name in code.inspects for code in codes),
        )
    return uses


def wiring(op: Op, library: Library, imports: set[str]) -> Wiring:
    gradient = library.ops[op.backward or ""]
    assert gradient.link is not None
    builder = _Builder(op, gradient)
    arguments = [
        builder.argument(name, binding, at)
        for at, (name, binding) in enumerate(
            zip(gradient.arguments, gradient.link.arguments, strict=True)
        )
    ]
    module = "formulas" if _is_direct(gradient) else "ops"
    function = f"_backward_{module}.{gradient.name}"
    if _is_direct(gradient):
        function += "_formula"
        if takes_needs(gradient):
            needs = [f"_needs[{at}]" for at in gradient.link.targets]
            arguments.append("_needs" if builder.is_in_order else tuple_of(needs))
    imports.add(
        f"from {library.name}.generated.backward import {module} as _backward_{module}"
    )
    params = ["_parents: Parents", *types.untyped(op.tensors), "_attrs: Values"]
    pullback = ["_node: Node", "_needs: Parents", "_grad: Value", "_results: Values"]
    kept = [*builder.saved, *builder.results]
    saves = ", ".join(f"`{name}`" for name in kept) or "no data"
    return Wiring(
        types.header(f"{op.name}_wiring", params, "Node"),
        docstring(f"Saves {saves} for `{gradient.name}`."),
        builder.saving(),
        "@_rt.Stageable\n" * _is_stageable(op)
        + types.header(f"_{op.name}_pullback", pullback, "Value"),
        builder.restoring(function, arguments),
    )


class _Builder:
    def __init__(self, op: Op, gradient: Op) -> None:
        assert gradient.link is not None
        self.op = op
        self.gradient = gradient
        self.targets = gradient.link.targets
        self.is_in_order = self.targets == tuple(range(len(op.inputs)))
        self.is_single = len(op.outputs) == 1 and not op.outputs[0].is_list
        self.uses = _uses(gradient)
        self.statements: list[str] = []  # rebind each name to what is kept of it
        self.saved: list[str] = []
        self.results: list[str] = []
        self.metas: list[str] = []
        self.taken: set[int] = set()  # the outputs whose gradients are used
        self.uses_attrs = False

    def argument(self, name: str, binding: Binding, position: int) -> str:
        """What the pullback passes for one argument of the backward op."""
        op, gradient = self.op, self.gradient
        if binding.kind == "default":
            return literal(gradient.attrs[position - len(gradient.inputs)].default)
        if binding.kind == "attr":
            self.uses_attrs = True
            return op.attrs[binding.position].name
        if binding.kind == "grad":
            self.taken.add(binding.position)
            if self.is_single:
                return "_grad"
            meta = self._meta(op.outputs[binding.position])
            is_optional = gradient.inputs[position].optional
            return Group(
                "_grad.of(", [str(binding.position), meta, *["True"] * is_optional]
            )
        is_input = binding.kind == "input"
        tensor = (op.inputs if is_input else op.outputs)[binding.position]
        use = self.uses[name]
        if use.readers:
            self._keep(tensor, use, "keep" if is_input else "keep_result")
            (self.saved if is_input else self.results).append(tensor.name)
            value = tensor.name
            may_be_meta = len(use.readers) < len(gradient.outputs)
            return f"_rt.hollow({value})" if use.is_lent and may_be_meta else value
        if use.is_lent:
            return f"_rt.hollow({self._meta(tensor)})"
        return self._meta(tensor) if use.is_inspected else "None"

    def _meta(self, tensor: Input | Output) -> str:
        name = f"_{tensor.name}_meta"
        if name not in self.metas:
            self.metas.append(name)
            self.statements.insert(0, plain(f"{name} = {_each(tensor, 'meta_only')}"))
        return name

    def _keep(self, tensor: Input | Output, use: Use, how: str) -> None:
        kept = _each(tensor, how)
        if len(use.readers) < len(self.gradient.outputs):
            needed = " or ".join(
                f"_parents[{self.targets[at]}]" for at in sorted(use.readers)
            )
            kept += f" if {needed} else {_each(tensor, 'meta_only')}"
        self.statements.append(plain(f"{tensor.name} = {kept}"))

    def saving(self) -> list[str]:
        op = self.op
        results = [
            out.name if out.name in self.results else "None" for out in op.outputs
        ]
        attrs = "_attrs" if self.uses_attrs else "()"
        if self.metas:
            attrs = tuple_of([*["*_attrs"] * self.uses_attrs, *self.metas])
        fields = [
            f"_defs.{op.name}",
            f"_{op.name}_pullback{'.run' * _is_stageable(op)}",
            "_parents",
            tuple_of(self.saved),
            tuple_of(results if self.results else []),
            attrs,
        ]
        before = []
        if self.is_single and not op.outputs[0].optional:
            before.append(f"_meta = {op.outputs[0].name}._meta")
            fields.append("_meta")
        return [*before, *self.statements, plain(Group("return Node(", fields))]

    def restoring(self, function: str, arguments: list[str]) -> list[str]:
        op, gradient = self.op, self.gradient
        lines = []
        attrs = [attr.name for attr in op.attrs if self.uses_attrs] + self.metas
        results = [out.name if out.name in self.results else "_" for out in op.outputs]
        for names, source in (
            (self.saved, "_node.saved"),
            (results if self.results else [], "_results"),
            (attrs, "_node.attrs"),
        ):
            if names:
                lines.append(assign(names, source))
        for at in range(0 if self.is_single else len(op.outputs)):
            if at not in self.taken:
                lines.append(f"_grad.refuse(_node.op, {at})")
        for at, p in enumerate(op.inputs):
            if at not in self.targets and p.differentiable:
                refusal = [f"_needs[{at}]", "_node.op", literal(p.name)]
                lines.append(plain(Group("_rt.undeclared(", refusal)))
        if self.is_in_order and len(gradient.outputs) > 1:
            return [*lines, plain(Group(f"return {function}(", arguments))]
        is_many = len(gradient.outputs) > 1
        places = {
            target: f"_grads[{at}]" if is_many else "_input_grad"
            for at, target in enumerate(self.targets)
        }
        name = "_grads" if is_many else "_input_grad"
        lines.append(plain(Group(f"{name} = {function}(", arguments)))
        return [
            *lines,
            returning([places.get(at, "None") for at in range(len(op.inputs))]),
        ]


def _each(tensor: Input | Output, how: str) -> str:
    if tensor.is_list or tensor.optional:
        return f"_rt.keep_all({tensor.name}, _rt.{how})"
    return f"{tensor.name}._meta" if how == "meta_only" else f"_rt.{how}({tensor.name})"
