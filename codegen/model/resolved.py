"""A library after analysis: every name is resolved, and every decision is made.

Templates receive these records. Code in them is Python text, ready to be placed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from opwright.codegen.model.spec import EMPTY, OpSpec

STANDARD = "opwright"  # the library that defines `Tensor` for all that import any
BATCH_SIZE = "batch_size"  # a name that a `batch` formula may read
_HELPER = re.compile(r"from (\S+) import \w+ as _(?:kernels|rules)_")

NAMESPACES = ("", "backward", "prim")
AMBIGUOUS = " and "  # joins the modules of a function that is defined in several
JUDGES = ("close", "follows")  # the functions that `verify` lends to a `property`


class Input(NamedTuple):
    name: str
    is_list: bool = False
    optional: bool = False
    dtypes: tuple[str, ...] = ()
    differentiable: bool = True


class Attr(NamedTuple):
    name: str
    type: str
    default: Any
    choices: tuple[Any, ...] = ()
    role: tuple[str, str] | None = None
    per_call: bool = False  # a number that a plan takes anew on each call
    keyed: bool = True  # plans depend on its value, not only on its type


class Output(NamedTuple):
    name: str
    is_list: bool = False
    optional: bool = False
    intermediate: bool = False


class Code(NamedTuple):
    """A checked expression."""

    text: str
    reads: frozenset[str] = frozenset()  # names whose value it uses
    inspects: frozenset[str] = frozenset()  # tensors of which it uses only the meta
    lends: frozenset[str] = frozenset()  # tensors that it gives to ops for their meta
    calls: frozenset[str] = frozenset()  # ops of the same library
    imports: frozenset[str] = frozenset()  # the import statements that it needs
    is_static: bool = False  # it computes with no tensor

    @property
    def names(self) -> frozenset[str]:
        return self.reads | self.inspects | self.lends


def helpers_of(codes: Iterable[Code]) -> tuple[str, ...]:
    """The hand-written modules that these call."""
    statements = " ".join([each for code in codes for each in code.imports])
    return tuple(sorted(set(_HELPER.findall(statements))))


class Assignment(NamedTuple):
    targets: tuple[str, ...]
    value: Code
    feeds: frozenset[int] = frozenset()  # the outputs that depend on it


class Function(NamedTuple):
    """A hand-written kernel or rule."""

    name: str
    module: str
    params: tuple[str, ...]
    is_missing: bool = False  # so a stub has to be scaffolded


class Kernel(NamedTuple):
    name: str
    function: Function | None = None  # or else `expr`
    expr: Code | None = None
    let: tuple[Assignment, ...] = ()
    tensors: tuple[str, ...] = ()
    host: tuple[str, ...] = ()
    open_dtype: bool = False
    fresh: bool = False  # `expr` surely returns new memory
    silent: bool = False  # `expr` surely raises no floating-point warning
    helpers: tuple[str, ...] | None = None  # the packages that `expr` calls into
    alias: str | None = None  # `expr` only passes the inputs on to this function


class ShapeRule(NamedTuple):
    text: str = ""
    pattern: Mapping[str, tuple[int | str, ...]] = EMPTY
    results: Mapping[str, tuple[int | str, ...]] = EMPTY
    shapes: tuple[Code, ...] = ()  # empty where a function or the formula gives them
    checks: tuple[tuple[Code, str], ...] = ()
    update_if: Code | None = None


class DtypeRule(NamedTuple):
    accepts: tuple[str, ...] = ()
    common: tuple[str, ...] = ()
    unify: str = "equal"
    dtypes: tuple[Code, ...] = ()

    @property
    def is_boolean(self) -> bool:
        return [code.text for code in self.dtypes] == ['_rt.as_dtype("bool")']


class Binding(NamedTuple):
    """Where one argument of a backward op comes from."""

    kind: str  # input, output, grad, attr or default
    position: int  # among the forward op's inputs, outputs or attributes


class Link(NamedTuple):
    """How a backward op is bound to its forward op."""

    forward: str
    arguments: tuple[Binding, ...]
    targets: tuple[int, ...]  # for each output, the forward input it is the gradient of


class Op(NamedTuple):
    name: str
    namespace: str
    spec: OpSpec
    inputs: tuple[Input, ...]
    attrs: tuple[Attr, ...]
    outputs: tuple[Output, ...]
    arguments: tuple[str, ...]  # the names of the inputs, then of the attributes
    shape: ShapeRule = ShapeRule()
    dtype: DtypeRule = DtypeRule()
    rule: Function | None = None
    formula: tuple[Assignment, ...] = ()
    batch: tuple[Assignment, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    runs_as: Callee | None = None  # the imported op that it matches
    backward: str | None = None
    link: Link | None = None
    gradient_of: tuple[str | None, ...] = ()
    inplace: tuple[tuple[str, str], ...] = ()
    inplace_name: str | None = None
    updates: tuple[tuple[str, str], ...] = ()
    view: bool = False
    align: str | None = None
    elementwise: bool = False
    stackable: bool = False
    select: tuple[tuple[str, tuple[str, ...]], ...] = ()
    twin_of: str | None = None
    methods: tuple[str, ...] = ()
    reference: tuple[Assignment, ...] = ()  # the last, with no targets, is its result
    surrogate: tuple[Assignment, ...] = ()
    samples: tuple[tuple[Assignment, ...], ...] = ()
    domain: tuple[tuple[str, tuple[Code, ...]], ...] = ()  # no bounds: only samples
    properties: tuple[tuple[Code, str], ...] = ()

    @property
    def tensors(self) -> dict[str, Input | Output]:
        """The inputs, then the outputs."""
        both: list[Input | Output] = [*self.inputs, *self.outputs]
        return {tensor.name: tensor for tensor in both}

    @property
    def shown(self) -> tuple[Output, ...]:
        """The outputs that a caller gets."""
        return tuple([out for out in self.outputs if not out.intermediate])

    @property
    def calls(self) -> list[str]:
        """The ops of its own library that its formula calls."""
        return sorted({name for step in self.formula for name in step.value.calls})

    @property
    def forward(self) -> str | None:
        return self.link.forward if self.link else None


class Callee(NamedTuple):
    """What a formula must know of an op to call it."""

    library: str
    namespace: str
    name: str
    params: tuple[tuple[str, str, bool], ...]  # name, type, and whether it is required
    outputs: tuple[tuple[bool, bool], ...]  # whether a list, and whether intermediate
    metadata_only: tuple[str, ...] = ()
    inplace_name: str | None = None
    view: bool = False


class Interface(NamedTuple):
    """What a library offers to those that import it."""

    name: str
    ops: Mapping[str, Callee] = EMPTY
    rules: Mapping[str, str] = EMPTY  # function name -> module
    kernels: Mapping[str, str] = EMPTY
    methods: frozenset[str] = frozenset()  # of `Tensor`, if this library defines it
    references: Mapping[str, str] = EMPTY  # like `rules`, but not passed on


class Library(NamedTuple):
    name: str
    ops: Mapping[str, Op]
    interface: Interface
    defines_tensor: bool  # it imports no library, so `Tensor` is generated here
