"""One entry of a spec file, as it was written."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Final, NamedTuple

from opwright.codegen.diagnostics import Span

REQUIRED: Final = ...
UNUSED: Final = "_"  # as the target of a step, for a value that nothing needs
EMPTY: Final[Mapping[Any, Any]] = MappingProxyType({})

# Each spelling of a type, and the type that it means.
TYPES: Final = {
    "Tensor": "Tensor",
    "Tensor[]": "Tensor[]",
    "bool": "bool",
    "int": "int",
    "int64_t": "int",
    "float": "float",
    "double": "float",
    "str": "str",
    "bool[]": "bool[]",
    "int[]": "int[]",
    "int64_t[]": "int[]",
    "float[]": "float[]",
    "double[]": "float[]",
    "str[]": "str[]",
    "IntArray": "IntArray",
    "Scalar": "Scalar",
    "Scalar(int)": "Scalar",
    "Scalar(int64_t)": "Scalar",
    "Scalar(float)": "Scalar",
    "Scalar(double)": "Scalar",
    "Scalar[]": "Scalar[]",
    "DataType": "DataType",
    "Place": "Place",
}
DTYPE_KINDS: Final = ("bool", "int", "float", "complex")
DTYPES: Final = (
    *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
# The types that each role suits: one axis, or a list.
FUSIONS: Final = ("moves", "exact", "rounded", "never")
ROLES: Final = {
    "axis_of": "int",
    "new_axis": "int",
    "axes_of": "list",
    "reduced_axes": "list",
    "unit_axes": "list",
    "new_axes": "list",
    "permutation": "list",
    "new_shape": "list",
    "expanded_shape": "list",
    "repeats": "list",
}
BINARY_OPERATORS: Final = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
)
COMPARISON_OPERATORS: Final = ("eq", "ne", "lt", "le", "gt", "ge")
UNARY_OPERATORS: Final = ("neg", "pos", "abs", "invert")

_TAKEN = frozenset(
    [
        *keyword.kwlist,
        "AttributeError",
        "Exception",
        "LookupError",
        "Node",
        "Tensor",
        "TypeError",
        "Value",
        "float",
        "isinstance",
        "self",
        "xp",
        "xsp",
    ]
)


def python_name(name: str) -> str:
    """`name`, with an underscore added if Python or generated code has taken it."""
    return f"{name}_" if name in _TAKEN else name


class Name(NamedTuple):
    text: str
    span: Span


class Expression(NamedTuple):
    """Python from a spec. It is parsed and checked, and never run by the generator."""

    text: str
    tree: ast.expr
    span: Span

    def span_of(self, node: ast.AST) -> Span:
        # `text` is one line, and `ast` counts bytes.
        before = self.text.encode()[: getattr(node, "col_offset", 0)]
        return self.span.at(len(before.decode(errors="ignore")))


class Step(NamedTuple):
    """One line of a formula. With no targets, it gives all the outputs."""

    targets: tuple[Name, ...]
    value: Expression

    @property
    def names(self) -> tuple[str, ...]:
        return tuple([name.text for name in self.targets])

    @property
    def text(self) -> str:
        """The step as a line of Python."""
        return f"{', '.join(self.names)} = " * bool(self.targets) + self.value.text


class Param(NamedTuple):
    name: str
    type: str  # a value of `TYPES`
    spelling: str  # its key
    default: Any
    span: Span
    is_tensor: bool

    @property
    def is_list(self) -> bool:
        return self.type[-1] == "]" or self.type == "IntArray"


class Result(NamedTuple):
    name: str
    is_list: bool
    size: Name | None  # C++, for the length of a list
    span: Span


class Forward(NamedTuple):
    """A backward op's `forward`. With the name alone, the signature is None."""

    name: Name
    params: tuple[Param, ...] | None = None
    results: tuple[Result, ...] | None = None


class ShapeSignature(NamedTuple):
    """`x[n, d], y[m, d] -> out[n, m]`."""

    text: str
    inputs: tuple[tuple[Name, tuple[int | str, ...]], ...]
    outputs: tuple[tuple[Name, Expression], ...]  # each expression is a tuple
    span: Span


class InferSpec(NamedTuple):
    func: Name | None = None
    param: tuple[Name, ...] | None = None
    shape: ShapeSignature | None = None
    dtype: tuple[Step, ...] = ()
    cast: Expression | None = None


class KernelSpec(NamedTuple):
    span: Span
    func: Name | None = None
    expr: Expression | None = None
    let: tuple[Step, ...] = ()
    param: tuple[Name, ...] | None = None
    data_type: tuple[Name, ...] = ()
    backend: tuple[Name, ...] = ()
    layout: tuple[Name, ...] = ()
    tensors: tuple[Name, ...] = ()
    host: tuple[Name, ...] = ()
    open_dtype: bool = False
    fresh: bool = False
    variants: tuple[tuple[Name, KernelSpec], ...] = ()


class OpSpec(NamedTuple):
    """The fields are the keys of the entry; `parse.keys` says what each means."""

    name: str
    span: Span
    is_backward: bool = False
    # None where the key is absent, or too broken to tell what it declares.
    args: tuple[Param, ...] | None = None
    output: tuple[Result, ...] | None = None
    forward: Forward | None = None
    backward: Name | None = None
    doc: str = ""
    formula: tuple[Step, ...] = ()
    invoke: Expression | None = None
    composite: Expression | None = None
    kernel: KernelSpec | None = None
    infer_meta: InferSpec = InferSpec()
    check: tuple[Expression, ...] = ()
    dtypes: tuple[tuple[Name | None, tuple[str, ...]], ...] = ()  # None: the op's own
    roles: tuple[tuple[Name, str, Name], ...] = ()  # attribute, role, input
    enum: tuple[tuple[Name, tuple[str, ...]], ...] = ()
    inplace: tuple[tuple[Name, Name], ...] = ()
    view: tuple[tuple[Name, Name], ...] = ()
    update_if: Expression | None = None
    optional: tuple[Name, ...] = ()
    intermediate: tuple[Name, ...] = ()
    no_need_buffer: tuple[Name, ...] = ()
    no_gradient: tuple[Name, ...] = ()
    data_transform: tuple[Name, ...] = ()
    support_tensor: tuple[Name, ...] = ()
    interfaces: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    align: Name | None = None
    accumulate: bool = False
    keeps_dtype: bool = False
    elementwise: bool = False
    batch: tuple[Step, ...] = ()
    random: bool = False
    fusion: str | None = None
    slow: bool = False
    primitive: Name | None = None
    mapper: tuple[tuple[str, Expression], ...] = ()  # a target, and the op in its terms
    pattern: Expression | None = None
    method: tuple[Name, ...] | None = None
    operator: Name | None = None
    reference: tuple[Step, ...] = ()
    surrogate: tuple[Step, ...] = ()
    samples: tuple[tuple[Step, ...], ...] = ()
    domain: tuple[tuple[Name, tuple[Expression, ...]], ...] = ()

    @property
    def params(self) -> tuple[Param, ...]:
        return self.args or ()

    @property
    def results(self) -> tuple[Result, ...]:
        return self.output or ()

    @property
    def methods(self) -> tuple[str, ...]:
        """The names that it asks for as a method of `Tensor`."""
        if self.method is None:
            return (self.name,)
        return tuple(name.text for name in self.method)

    @property
    def spellings(self) -> dict[str, str]:
        """The type of each argument, as it was written."""
        return {p.name: p.spelling for p in self.params}

    # Last, because from here on the name hides the decorator.
    property: tuple[Expression, ...] = ()
