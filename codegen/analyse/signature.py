"""An op's inputs, attributes and outputs, with the keys that qualify them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from opwright.codegen.diagnostics import Report, suggest
from opwright.codegen.model.resolved import Attr, Callee, Input, Output
from opwright.codegen.model.spec import (
    BINARY_OPERATORS,
    COMPARISON_OPERATORS,
    REQUIRED,
    ROLES,
    UNARY_OPERATORS,
    Name,
    OpSpec,
)

# Generated modules and packages use these names themselves.
_RESERVED = frozenset(
    """Attr DTypeLike Input IntArray Kernel Literal Namespace Op Operand Output Scalar
    Sequence annotations backward bool generated int kernels list prim rules str
    tuple""".split()
)
_OPERATORS = (*BINARY_OPERATORS, *COMPARISON_OPERATORS, *UNARY_OPERATORS)


def known_names(
    key: str, names: Iterable[Name], what: str, known: Collection[str], report: Report
) -> tuple[str, ...]:
    """The texts of `names`, less those that are reported as unknown."""
    found = []
    for name in names:
        if name.text in known:
            found.append(name.text)
        else:
            message = f"`{key}` names {name.text}, which is no {what} of this op"
            report.add("E302", name.span, message, suggest(name.text, known))
    return tuple(found)


def resolve_signature(
    spec: OpSpec, report: Report
) -> tuple[tuple[Input, ...], tuple[Attr, ...], tuple[Output, ...]]:
    tensors = {p.name: p for p in spec.params if p.is_tensor}
    others = {p.name: p for p in spec.params if not p.is_tensor}
    results = [result.name for result in spec.results]
    if spec.name in _RESERVED:
        message = f"generated code needs the name {spec.name}"
        report.add("E205", spec.span, message, "call the op something else")
    for result in spec.results:
        if result.name in tensors or result.name in others:
            message = f"{result.name} is both an argument and an output"
            report.add("E204", result.span, message, "rename one")

    def inputs_in(key: str, names: Iterable[Name]) -> tuple[str, ...]:
        return known_names(key, names, "input", tensors, report) if names else ()

    either = [*tensors, *results]
    optional = known_names("optional", spec.optional, "input or output", either, report)
    hidden = known_names("intermediate", spec.intermediate, "output", results, report)
    constant = inputs_in("no_gradient", spec.no_gradient)
    constant += _metadata_only(spec)
    inputs_in("no_need_buffer", spec.no_need_buffer)
    inputs_in("data_transform", spec.data_transform)
    known_names("support_tensor", spec.support_tensor, "attribute", others, report)
    inputs_in("dtypes", [name for name, _ in spec.dtypes if name])
    dtypes = {name.text: listed for name, listed in spec.dtypes if name}

    roles = {}
    for name, role, tensor in spec.roles:
        attr = known_names("roles", [name], "attribute", others, report)
        if inputs_in("roles", [tensor]) and attr:
            wanted = (
                ("int", "Scalar") if ROLES[role] == "int" else ("int[]", "IntArray")
            )
            if others[name.text].type not in wanted:
                message = f"{role} is a role for {' or '.join(wanted)}"
                report.add("E308", name.span, message, "change the role or the type")
            roles[name.text] = role, tensor.text
    choices = {}
    texts = [name for name, param in others.items() if param.type == "str"]
    for name, listed in spec.enum:
        if known_names("enum", [name], "str attribute", texts, report):
            choices[name.text] = listed
            if others[name.text].default not in (*listed, REQUIRED):
                message = f"the default of {name.text} is not among these"
                report.add("E308", name.span, message, "add it")

    attrs = []
    for p in others.values():
        role_of = roles.get(p.name)
        is_integer = p.type == "Scalar" and (role_of or "int" in p.spelling)
        kind = "int" if is_integer else p.type
        allowed, per_call = choices.get(p.name, ()), kind in ("float", "Scalar")
        attrs.append(Attr(p.name, kind, p.default, allowed, role_of, per_call))
    return (
        tuple(
            Input(
                name,
                p.is_list,
                name in optional,
                dtypes.get(name, ()),
                name not in constant,
            )
            for name, p in tensors.items()
        ),
        tuple(attrs),
        tuple(
            Output(r.name, r.is_list, r.name in optional, r.name in hidden)
            for r in spec.results
        ),
    )


def _metadata_only(spec: OpSpec) -> tuple[str, ...]:
    unread = () if spec.is_backward else spec.no_need_buffer
    return tuple([name.text for name in unread])


def resolve_pairs(
    key: str, spec: OpSpec, report: Report
) -> tuple[tuple[str, str], ...]:
    """The pairs of `inplace` or `view`."""
    pairs: dict[str, str] = {}
    if not getattr(spec, key):
        return ()
    inputs = {p.name: p.is_list for p in spec.params if p.is_tensor}
    outputs = {result.name: result.is_list for result in spec.results}
    for source, target in getattr(spec, key):
        found = known_names(key, [source], "input", inputs, report)
        found += known_names(key, [target], "output", outputs, report)
        if len(found) < 2:
            continue
        if source.text in pairs or target.text in pairs.values():
            message = f"`{key}` uses {source.text} or {target.text} twice"
            report.add("E204", source.span, message, "remove one pair")
        elif inputs[source.text] != outputs[target.text]:
            message = f"only one of {source.text} and {target.text} is a list"
            report.add("E308", source.span, message, "pair tensors of one kind")
        pairs[source.text] = target.text
    return tuple(pairs.items())


def resolve_methods(
    spec: OpSpec, defines_tensor: bool, report: Report
) -> tuple[str, ...]:
    """The names under which the op is a method of `Tensor`."""
    declared = [*(spec.method or ()), *([spec.operator] if spec.operator else [])]
    can_be = bool(spec.params) and spec.params[0].type == "Tensor"
    if declared and not defines_tensor:
        message = "only the library that defines Tensor can give it methods"
        report.add("E308", declared[0].span, message, "remove it; call the function")
    elif declared and not can_be:
        message = "a method's first argument must be a Tensor"
        report.add("E308", declared[0].span, message, "remove it")
    elif spec.operator and spec.operator.text not in _OPERATORS:
        hint = suggest(spec.operator.text, _OPERATORS)
        report.add("E108", spec.operator.span, "unknown operator", hint)
    if not (defines_tensor and can_be) or spec.is_backward:
        return ()
    return spec.methods


def is_view(spec: OpSpec) -> bool:
    """With other tensors beside it, Paddle's `view` means that the op updates it."""
    tensors = [p.type for p in spec.params if p.is_tensor]
    return bool(spec.view) and tensors == ["Tensor"] and len(spec.results) == 1


def inplace_name(spec: OpSpec, taken: Collection[str]) -> str | None:
    """An op whose name ends in `_` has only its in-place form."""
    if not spec.inplace:
        return None
    if spec.name.endswith("_"):
        return spec.name
    return None if f"{spec.name}_" in taken else f"{spec.name}_"


def callee_of(spec: OpSpec, library: str, taken: Collection[str]) -> Callee:
    optional = {name.text for name in spec.optional}
    hidden = {name.text for name in spec.intermediate}
    params: list[tuple[str, str, bool]] = []
    required = False
    for param in reversed(spec.params):
        required = required or (
            param.default is REQUIRED and param.name not in optional
        )
        params.append((param.name, param.type, required))
    return Callee(
        library,
        "backward" if spec.is_backward else "",
        spec.name,
        tuple(reversed(params)),
        tuple((result.is_list, result.name in hidden) for result in spec.results),
        _metadata_only(spec),
        inplace_name(spec, taken),
        is_view(spec),
    )
