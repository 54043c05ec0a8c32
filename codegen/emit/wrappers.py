"""The eager wrappers, and the methods and operators of `Tensor`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.layout import (
    Group,
    docstring,
    lay_out,
    plain,
    tuple_of,
)
from opwright.codegen.emit.splitting import INDENT, WIDTH
from opwright.codegen.model.resolved import Op
from opwright.codegen.model.spec import BINARY_OPERATORS, UNARY_OPERATORS
from opwright.codegen.model.spelling import ops_import
from opwright.runtime.core.spelling import for_kernel, in_key

_MOST_INLINED = 4  # inputs; beyond that the kernel's own time is what counts


class FastPath(NamedTuple):
    """The statements that run a planned call without leaving the wrapper."""

    unconverted: str  # the `if` that finds inputs which are not tensors yet
    convert: str
    attempt: list[str]  # any error in these sends the call down the slow path
    run: Group  # the last of them, before it is laid out
    link: str  # for a view
    tracked: str  # the `if` that tells whether autodiff must see the call
    record: str
    store: str = ""  # for an in-place form, what returns instead of a new tensor


class Wrapper(NamedTuple):
    name: str
    header: str
    doc: str
    body: str  # for a wrapper with a fast path, what follows it
    fast: FastPath | None = None


def wrappers(op: Op, library: str, imports: set[str]) -> Iterator[Wrapper]:
    result = types.returns(op.shown, "Tensor")
    is_inlined = op.inplace_name != op.name and _can_inline(op) and not _is_alias(op)
    fast = _fast_path(op) if is_inlined else None
    passed = [f"_defs.{op.name}", *op.arguments]
    module = ""
    if _is_alias(op):
        assert op.runs_as is not None
        module, statement = ops_import(op.runs_as.library, op.namespace, library)
        imports.add(statement)

    def ending(function: str, arguments: Sequence[str]) -> str:
        return plain(Group(f"{'return ' if op.shown else ''}{function}(", arguments))

    if op.inplace_name != op.name:
        header = types.header(op.name, types.wrapper_params(op), result)
        doc = docstring(types.summary(op))
        if module:
            body = ending(f"{module}.{op.name}", op.arguments)
        else:
            body = ending("_call", passed)
        yield Wrapper(op.name, header, doc, body, fast)
    if name := op.inplace_name:
        changed = [source for source, _ in op.inplace]
        header = types.header(
            name, types.wrapper_params(op, frozenset(changed)), result
        )
        where = " and ".join(f"`{source}`" for source in changed)
        doc = f"`{op.name}`, with the result stored in {where}."
        if name == op.name:
            doc = f"{types.summary(op)}\n\nIt changes {where} in place."
        if module and op.runs_as and op.runs_as.inplace_name == name:
            body = ending(f"{module}.{name}", op.arguments)
        else:
            body = ending("_rebind" if _changes_meta(op) else "_overwrite", passed)
        yield Wrapper(name, header, docstring(doc), body, fast and _in_place(op, fast))


def _is_alias(op: Op) -> bool:
    """Whether the op adds nothing to the imported op that it runs as."""
    if op.runs_as is None or op.backward or op.spec.check or op.spec.dtypes:
        return False
    outputs = tuple((out.is_list, out.intermediate) for out in op.outputs)
    is_strict = not any(p.optional for p in op.tensors.values())
    return is_strict and outputs == op.runs_as.outputs and not op.spec.enum


def _changes_meta(op: Op) -> bool:
    """Whether the in-place form turns its tensor into one of another shape or dtype."""
    casts = any(attr.type == "DataType" for attr in op.attrs)
    is_unary = len(op.inputs) == len(op.outputs) == 1 and not op.inputs[0].is_list
    return is_unary and op.inplace_name != op.name and (op.view or casts)


def _can_inline(op: Op) -> bool:
    if len(op.outputs) != 1 or len(op.inputs) > _MOST_INLINED or op.twin_of:
        return False
    [out] = op.outputs
    if out.is_list or out.optional or out.intermediate or op.updates or op.spec.random:
        return False
    if any(p.is_list for p in op.inputs):
        return len(op.inputs) == 1 and not op.inputs[0].optional
    is_linked = not op.view or bool(op.backward and op.kernels)
    return is_linked and not any(p.optional for p in op.inputs)


def _fast_path(op: Op) -> FastPath:
    definition = f"_defs.{op.name}"
    names = [p.name for p in op.inputs]
    is_list = any(p.is_list for p in op.inputs)
    key = ["_keys" if is_list else f"{name}._key" for name in names]
    passed = ["_arrays" if is_list else f"{name}._data" for name in names]
    attrs = []
    for at, attr in enumerate(op.attrs):
        key.append(in_key(attr, attr.name, WIDTH - 13))  # or black would split it
        attrs.append(for_kernel(attr, attr.name) if attr.per_call else f"_attrs[{at}]")
        passed += attrs[-1:] * attr.per_call
    resolved = "_attrs"
    if any(attr.per_call for attr in op.attrs):
        resolved = tuple_of(attrs)

    unconverted = convert = ""
    if names and not is_list:
        tests = [f"not isinstance({name}, Tensor)" for name in names]
        unconverted = _condition(tests, "or", 1)
        targets = ", ".join(names) if len(names) > 1 else f"({names[0]},)"
        function = "_pair" if len(names) == 2 else "_operands"
        convert = plain(Group(f"{targets} = {function}(", [definition, *names]), 2)

    nodes = [f"{p.name}._node" for p in op.inputs if p.differentiable]
    attempt = [plain(f"_keys, _arrays = _unpacked({names[0]})", 2)] if is_list else []
    tracked = record = ""
    if nodes and not op.dtype.is_boolean and not is_list:
        if op.backward:
            tracked = _condition(nodes, "or", 2)
            parents = [
                f"{p.name}._node" if p.differentiable else "None" for p in op.inputs
            ]
            arguments = [tuple_of(parents), *names, "_out", resolved]
            record = plain(Group(f"_out._node = {definition}.wiring(", arguments), 4)
        else:
            lines = _condition(nodes, "or", 2), "if _recording():", "raise LookupError"
            attempt.append(
                f"{lines[0]}\n{INDENT * 3}{lines[1]}\n{INDENT * 4}{lines[2]}"
            )
    found = f"_kernel, _meta, _attrs = {definition}.shortcuts["
    if len(found) > WIDTH - 24:
        attempt.append(plain(f"_shortcuts = {definition}.shortcuts", 2))
        found = "_kernel, _meta, _attrs = _shortcuts["
    lookup = Group(found, key, "]") if len(key) > 1 else f"{found}{tuple_of(key)}]"
    run = Group("_data = _kernel(", passed)
    attempt += [plain(lookup, 2), plain(run, 2)]
    link = Group("_link(", ["_out", *names, definition, resolved])
    return FastPath(
        unconverted,
        convert,
        attempt,
        run,
        plain(link, 2) if op.view else "",
        tracked,
        record,
    )


def _in_place(op: Op, fast: FastPath) -> FastPath | None:
    """`fast`, for the in-place form of an op with one or two tensors."""
    first, *others = names = [p.name for p in op.inputs]
    is_simple = len(names) <= 2 and not any(p.is_list for p in op.inputs)
    if not is_simple or _changes_meta(op) or op.inplace[0][0] != first:
        return None
    # The first must stay what the caller passed, so only the second is converted.
    tests = [f"isinstance({first}, Tensor)"]
    tests += [f"not isinstance({name}, Tensor)" for name in others]
    sources = [f"{name}._node" for name in others]
    check = Group("_fit = _is_storable(", [first, "_meta", *sources])
    run = f"if _fit:\n{INDENT * 3}{plain(fast.run, 3)}"
    store = Group("return _stored(", [f"_defs.{op.name}", first, "_data"])
    return FastPath(
        _condition(tests, "and", 1),
        fast.convert if others else "",
        [*fast.attempt[:-1], plain(check, 2), run],
        fast.run,
        link="",
        tracked="",
        record="",
        store=plain(store, 3),
    )


def _condition(terms: list[str], joiner: str, depth: int) -> str:
    """The `if` line for terms that have no brackets worth splitting at."""
    joined = f" {joiner} ".join(terms)
    pad = INDENT * depth
    if len(f"{pad}if {joined}:") <= WIDTH or len(terms) < 3:
        return plain(f"if {joined}:", depth)
    if len(f"{pad}    {joined}") > WIDTH:
        joined = f"\n{pad}    {joiner} ".join(terms)
    return f"if (\n{pad}    {joined}\n{pad}):"


class Method(NamedTuple):
    header: str
    doc: str
    body: str
    is_equality: bool = False


def methods(op: Op) -> Iterator[Method]:
    if not op.methods:
        return
    result = types.returns(op.shown, "Tensor")
    arguments = ["self", *op.arguments[1:]]
    doc = types.summary(op).partition("\n\n")[0]
    forms: list[tuple[str, str, str, frozenset[str]]] = []
    if op.inplace_name != op.name:
        forms += [(name, op.name, doc, frozenset()) for name in op.methods]
    if op.inplace_name:
        changed = frozenset(source for source, _ in op.inplace)
        name = op.methods[0].removesuffix("_") + "_"
        forms.append((name, op.inplace_name, f"`{op.name}`, in place.", changed))
    for name, function, doc, tensors in forms:
        params = ["self", *types.wrapper_params(op, tensors)[1:]]
        body = lay_out(Group(f"return _ops.{function}(", arguments), 2)
        yield Method(types.header(name, params, result, 1), docstring(doc, 2), body)


def operators(op: Op) -> Iterator[Method]:
    if op.spec.operator is None:
        return
    name = op.spec.operator.text

    def method(prefix: str, call: str, other: str = ", other: Operand") -> Method:
        return Method(
            f"def __{prefix}{name}__(self{other}) -> Tensor:", "", f"return {call}"
        )

    if name in UNARY_OPERATORS:
        yield method("", f"_ops.{op.name}(self)", "")
    elif name in ("eq", "ne"):
        equality = method("", f"_ops.{op.name}(self, other)", ", other: Any")
        header = f"{equality.header}  # type: ignore[override]"
        yield equality._replace(header=header, is_equality=True)
    else:
        yield method("", f"_ops.{op.name}(self, other)")
    if name in BINARY_OPERATORS:
        yield method("r", f"_ops.{op.name}(other, self)")
        if op.inplace_name:
            yield method("i", f"_ops.{op.inplace_name}(self, other)")
