"""How a spec's types are written in Python, and in prose."""

from __future__ import annotations

from collections.abc import Iterable

from opwright.codegen.emit.layout import Group, lay_out, literal
from opwright.codegen.emit.splitting import INDENT, WIDTH
from opwright.codegen.model.resolved import Attr, Input, Op, Output
from opwright.codegen.model.spec import REQUIRED

# The names of the types that wrappers take, and that kernels and rules do.
PASSED = ("DTypeLike", "IntArray", "Operand", "Scalar", "Sequence")
RECEIVED = ("Array", "ArrayModule", "DType", "Number", "TensorMeta", "Value")

# As a caller may pass them, and as kernels and rules then receive them.
_PASSED_AS = {
    "Scalar": "Scalar",
    "IntArray": "IntArray",
    "int[]": "IntArray",
    "DataType": "DTypeLike | None",
    "Place": "str | None",
}
_RECEIVED_AS = {
    "Scalar": "Number",
    "IntArray": "tuple[int, ...]",
    "Scalar[]": "tuple[Number, ...]",
    "DataType": "DType | None",
    "Place": "str | None",
}


def tensor_type(tensor: Input | Output, element: str, sequence: str = "list") -> str:
    spelled = f"{sequence}[{element}]" if tensor.is_list else element
    return f"{spelled} | None" if tensor.optional else spelled


def passed_type(attr: Attr, spelling: str) -> str:
    if spelling.startswith("Scalar") and attr.type == "int":
        return "Scalar"
    if attr.type[-1] == "]" and attr.type != "int[]":
        return f"Sequence[{attr.type[:-2]}]"
    spelled = _PASSED_AS.get(attr.type, attr.type)
    takes_none = spelled == "IntArray" and (
        attr.default == () or (attr.role and "axes" in attr.role[0])
    )
    return f"{spelled} | None" if takes_none else spelled


def received_type(attr: Attr) -> str:
    if attr.type in _RECEIVED_AS:
        return _RECEIVED_AS[attr.type]
    return f"tuple[{attr.type[:-2]}, ...]" if attr.type[-1] == "]" else attr.type


def wrapper_params(op: Op, tensors: frozenset[str] = frozenset()) -> list[str]:
    """The parameters of a wrapper. Those in `tensors` must be real tensors."""
    params = []
    spellings = op.spec.spellings
    all_default = True  # an optional input has a default if all after it have
    for attr in reversed(op.attrs):
        declared = f"{attr.name}: {passed_type(attr, spellings[attr.name])}"
        all_default = attr.default is not REQUIRED
        params.append(
            literal(attr.default, f"{declared} = ") if all_default else declared
        )
    for p in reversed(op.inputs):
        all_default = all_default and p.optional
        element = "Tensor" if p.name in tensors else "Operand"
        default = " = None" if all_default else ""
        params.append(f"{p.name}: {tensor_type(p, element, 'Sequence')}{default}")
    return params[::-1]


def untyped(names: Iterable[str]) -> list[str]:
    return [f"{name}: Value" for name in names]


def received_params(op: Op, element: str) -> dict[str, str]:
    """The parameters of a kernel or rule, by name."""
    params = {p.name: f"{p.name}: {tensor_type(p, element)}" for p in op.inputs}
    return params | {a.name: f"{a.name}: {received_type(a)}" for a in op.attrs}


def returns(outputs: Iterable[Output], element: str) -> str:
    types = [tensor_type(out, element) for out in outputs]
    if len(types) > 1:
        return Group("tuple[", types, "]")
    return types[0] if types else "None"


def header(name: str, params: list[str], result: str, depth: int = 0) -> str:
    """The `def` line of a function."""
    flat = f"def {name}({', '.join(params)}) -> {result}:"
    if len(flat) + 4 * depth <= WIDTH:
        return flat
    closing = f") -> {result}:"
    if isinstance(result, Group) and len(closing) + 4 * depth > WIDTH:
        closing = lay_out(Group(") -> tuple[", result.items, "]"), depth, ":")
        inner = INDENT * (depth + 1)
        lines = "".join(f"\n{inner}{lay_out(p, depth + 1, ',')}" for p in params)
        return (
            f"def {name}({lines}\n{INDENT * depth}{closing}"
            if params
            else f"def {name}({closing}"
        )
    return lay_out(Group(f"def {name}(", params, closing), depth)


def spec_signature(op: Op) -> str:
    """`add(Tensor x, Tensor y, int axis = -1) -> Tensor(out)`."""
    params = [
        f"{p.spelling} {p.name}"
        + ("" if p.default is REQUIRED else f" = {literal(p.default)}")
        for p in op.spec.params
        if p.name in op.arguments
    ]
    outputs = [f"Tensor{'[]' * out.is_list}({out.name})" for out in op.outputs]
    return f"{op.name}({', '.join(params)}) -> {', '.join(outputs) or 'nothing'}"


def summary(op: Op) -> str:
    """The op's doc, or else what can be said without one."""
    if op.spec.doc:
        return op.spec.doc
    if op.link:
        return f"The gradient of `{op.link.forward}`."
    if op.runs_as:
        return f"Runs as `{op.runs_as.library}.{op.name}`."
    return f"The op `{op.name}`."
