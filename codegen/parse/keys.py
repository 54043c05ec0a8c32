"""The table of keys. The parser, the docs and the JSON Schema all come from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from opwright.codegen.diagnostics import Report, Span, SpecError, suggest
from opwright.codegen.model.spec import InferSpec, KernelSpec, Name
from opwright.codegen.parse import signatures, values
from opwright.codegen.parse.nodes import Node, span_of
from opwright.codegen.parse.shapes import parse_shape_signature

Reader = Callable[[Node, Report], Any]


class Key(NamedTuple):
    read: Reader
    doc: str
    kept: bool = True  # False for a key that means something only inside Paddle


def read_keys(node: Node, table: dict[str, Key], report: Report) -> dict[str, Any]:
    """The value of each key in `node`. One that cannot be read is reported, and absent."""
    found = {}
    for name, value in values.pairs(node, report):
        key = table.get(name.text)
        if key is None:
            if not name.text.startswith("x-"):
                hint = suggest(name.text, table)
                report.add("E107", name, f"unknown key {name.text}", hint)
        elif name.text == "output" or not isinstance(value, Span) or value.text:
            try:
                result = key.read(value, report)
            except SpecError as error:
                report.keep(error)
            else:
                if key.kept:
                    found[name.text] = result
    return found


def _args(node: Node, report: Report) -> Any:
    span = values.joined(node)
    if isinstance(node, Span):
        return signatures.parse_args(span.text, span, report)
    return signatures.parse_params(span.text, span, report)


def _output(node: Node, report: Report) -> Any:
    span = values.joined(node)
    return signatures.parse_output(span.text, span, report)


def _forward(node: Node, report: Report) -> Any:
    return signatures.parse_forward(values.scalar(node), report)


def _shape(node: Node, report: Report) -> Any:
    return parse_shape_signature(values.scalar(node))


def _infer_meta(node: Node, report: Report) -> InferSpec:
    return InferSpec(**read_keys(node, INFER_META, report))


def _kernel(node: Node, report: Report) -> KernelSpec:
    return KernelSpec(span_of(node), **read_keys(node, KERNEL, report))


def _variants(node: Node, report: Report) -> tuple[tuple[Name, KernelSpec], ...]:
    return tuple(
        (values.name(key, report), KernelSpec(key, **read_keys(value, VARIANT, report)))
        for key, value in values.pairs(node, report)
    )


def _data_transform(node: Node, report: Report) -> tuple[Name, ...]:
    return sum(read_keys(node, DATA_TRANSFORM, report).values(), ())


def _paddle(read: Reader, doc: str) -> Key:
    return Key(read, f"{doc} Read and not used.", kept=False)


INFER_META: Final = {
    "shape": Key(_shape, "A shape signature, such as `x[n, d], y[m, d] -> out[n, m]`."),
    "dtype": Key(values.steps, "The dtype of the outputs, or a mapping for each."),
    "cast": Key(
        values.expression,
        "`promote(...)` or `floating(...)`, where inputs are cast but `dtype` differs.",
    ),
    "func": Key(values.function, "A hand-written rule in the library's `rules`."),
    "param": Key(values.names, "The arguments passed to `func`; by default, all."),
    "spmd_rule": _paddle(values.text, "Paddle's sharding rule."),
    "local_shape": _paddle(values.text, "Paddle's shape of one shard."),
    "global_shape": _paddle(values.text, "Paddle's shape of all shards."),
}
VARIANT: Final = {
    "expr": Key(
        values.array_expression, "An array expression in `xp`, NumPy or its like."
    ),
    "let": Key(
        values.assignments,
        "Names for `expr`, computed once per plan from metas and attributes.",
    ),
    "func": Key(values.kernel_function, "A hand-written kernel in `kernels`."),
    "param": Key(
        values.names,
        "The arguments passed to `func`; by default, all. An output gives its meta.",
    ),
    "tensors": Key(values.names, "`Scalar` attributes that a variant takes as arrays."),
    "host": Key(values.names, "Arguments that it takes as NumPy arrays on any device."),
    "open_dtype": Key(values.flag, "Its result is converted to the inferred dtype."),
    "fresh": Key(
        values.flag,
        "A promise that it returns new memory and changes no input, to skip the checks.",
    ),
}
KERNEL: Final[dict[str, Key]] = {
    **VARIANT,
    "variants": Key(_variants, "Named kernels that run when `tensors` are tensors."),
    "data_type": Key(values.selector, "The argument whose dtype picks the kernel."),
    "layout": Key(
        values.selector, "The `str` attribute that picks the kernel's layout."
    ),
    "backend": Key(values.selector, "Checked; the `Place` or the inputs decide."),
    "force_backend": _paddle(values.text, "Paddle's switch for the backend."),
}
DATA_TRANSFORM: Final = {
    "skip_transform": Key(values.names, "Inputs that Paddle leaves where they are."),
    "support_trans_dtype": Key(values.names, "Inputs that Paddle may cast."),
}
ENTRY: Final = {
    "op": Key(values.name, "The name of a forward op."),
    "backward_op": Key(values.name, "The name of a gradient op."),
    "doc": Key(values.text, "The docstring and the reference page."),
    "args": Key(_args, "`(Tensor x, int axis = -1)`: tensors, then attributes."),
    "output": Key(_output, "`Tensor(out), Tensor[](parts){x.size()}`."),
    "forward": Key(_forward, "The op that a backward op differentiates."),
    "backward": Key(values.name, "The backward op that is this op's gradient."),
    "formula": Key(values.steps, "An expression in other ops, or a mapping of steps."),
    "invoke": Key(values.call, "A formula that is one call, in C++ spelling."),
    "kernel": Key(_kernel, "How the op runs on arrays."),
    "infer_meta": Key(_infer_meta, "The shapes and dtypes of the outputs."),
    "check": Key(values.conditions, "Conditions on attributes and shapes."),
    "dtypes": Key(
        values.dtypes,
        "Accepted dtypes by name or kind; or a mapping for inputs, with `default`.",
    ),
    "roles": Key(values.roles, "What attributes mean for axes: `axis: axis_of(x)`."),
    "enum": Key(values.enums, "The values that `str` attributes may take."),
    "optional": Key(values.names, "Inputs and outputs that may be None."),
    "intermediate": Key(values.names, "Outputs that only the gradient sees."),
    "inplace": Key(values.arrows, "`(x -> out)`: adds an in-place twin, `name_`."),
    "view": Key(values.arrows, "`(x -> out)`: the output shares the input's memory."),
    "update_if": Key(
        values.expression,
        "Where `view` updates inputs, the condition under which a call does so.",
    ),
    "no_need_buffer": Key(values.names, "Inputs of which only the meta is read."),
    "no_gradient": Key(values.names, "Inputs that are meant to get no gradient."),
    "align": Key(values.name, "The attribute that places one operand in the other."),
    "accumulate": Key(values.flag, "Compute half types in `float32`, and round once."),
    "keeps_dtype": Key(
        values.flag, "Round a number that is beyond the dtype, and run in no wider one."
    ),
    "elementwise": Key(values.flag, "Each result depends only on its own position."),
    "batch": Key(values.steps, "A formula for inputs with a batch axis, for `vmap`."),
    "random": Key(values.flag, "Each run draws afresh."),
    "fusion": Key(
        values.fusion,
        "Large eager calls are fused. That changes no bit (`exact`, or `moves` for a "
        "copy or fill), or it may (`rounded`). With `never`, its kernel is quicker.",
    ),
    "slow": Key(values.flag, "Its kernel takes one element at a time, so fuse sooner."),
    "primitive": Key(values.name, "The name of the op's strict twin, such as `div_p`."),
    "mapper": Key(
        values.mappers, "The op in the terms of each target: `loops: add(x, y)`."
    ),
    "pattern": Key(
        values.expression,
        "The calls that a bridge may fuse into it: `relu(add(x, y))`.",
    ),
    "method": Key(values.methods, "Names of `Tensor` methods, or false for none."),
    "operator": Key(values.word, "The `Tensor` operator: `add` for `+`, and so on."),
    "reference": Key(
        values.steps, "A definition in `np`, `scipy` or `mpmath`; it may have steps."
    ),
    "surrogate": Key(
        values.steps,
        "A definition in `np` whose derivative is the gradient, if the op's own is not.",
    ),
    "samples": Key(values.samples, "Arguments for `verify` to try."),
    "domain": Key(values.bounds, "`x: [low, high]`: where `verify` draws values."),
    "property": Key(values.conditions, "Conditions on the results, for `verify`."),
    "composite": Key(values.call, "Paddle's C++ rule. Its names are checked."),
    "data_transform": Key(_data_transform, "Paddle's handling of inputs; checked."),
    "support_tensor": Key(values.names, "Checked; any number may be a tensor."),
    "interfaces": Key(values.texts, "Paddle's C++ interfaces, kept for templates."),
    "traits": Key(values.texts, "Paddle's C++ traits, kept for templates."),
    "support_dygraph_mode": _paddle(values.flag, "Every op has an eager wrapper."),
}
