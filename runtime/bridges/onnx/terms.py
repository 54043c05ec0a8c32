"""ONNX graphs under construction, and the tensors that mappings compute with."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from opwright.runtime.bridges.onnx import needed
from opwright.runtime.bridges.onnx.operators import (
    Operator,
    element_type,
    operator,
    working_dtype,
)
from opwright.runtime.core.backends import Array
from opwright.runtime.core.dtypes import FLOAT32, FLOAT64, INT64, DType, as_dtype
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.sizes import Apply, Dim, Real, Size, names_in

SMALL = 1024  # elements; shape inference may need to read a constant up to this size


class Declined(Exception):
    """Raised in a mapping to leave its op to the op's formula. It says why."""


def decline(reason: str) -> NoReturn:
    raise Declined(reason)


def _operator(name: str, swapped: bool = False) -> Callable[[Term, Any], Term]:
    def apply(self: Term, other: Any) -> Term:
        operands = (other, self) if swapped else (self, other)
        result: Term = self.graph.add(name, *operands)
        return result

    return apply


class Term:
    """A tensor in a graph. Only an op's own inputs and outputs know their shapes."""

    __array_ufunc__ = None  # so that a NumPy number on the left gives way

    def __init__(
        self,
        graph: Graph,
        name: str,
        dtype: DType,
        meta: TensorMeta | None = None,
        constant: Array | None = None,
    ) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype
        self.constant, self._meta = constant, meta

    @property
    def meta(self) -> TensorMeta:
        """For what holds of any sizes that are not zero; otherwise use `shape`."""
        if self._meta is None:
            raise KernelError("only an op's own inputs and outputs know their shapes")
        return self._meta

    @property
    def shape(self) -> Shape:
        self.graph.reads_sizes |= self.constant is None
        return self.meta.shape

    @property
    def size(self) -> Dim:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return self.meta.ndim

    def to(self, dtype: Any) -> Term:
        dtype = as_dtype(dtype)
        if dtype == self.dtype:
            return self
        cast: Term = self.graph.Cast(self, to=element_type(dtype))
        cast._meta = self._meta
        if self.constant is not None and self.constant.size <= SMALL:
            with np.errstate(all="ignore"):
                cast.constant = self.constant.astype(dtype)
        return cast

    def __bool__(self) -> NoReturn:
        raise KernelError("a mapping cannot branch on a tensor's values; use Where")

    def __neg__(self) -> Any:
        return self.graph.Neg(self)

    def __invert__(self) -> Any:
        return self.graph.Not(self)

    def __ne__(self, other: Any) -> Any:
        return ~self.graph.Equal(self, other)

    __eq__: Any = _operator("Equal")
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")
    __matmul__ = _operator("MatMul")


class Step(NamedTuple):
    """A node. Most are tried and thrown away, so protobuf comes only at the end."""

    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    label: str


class Body(NamedTuple):
    inputs: list[Term]
    steps: list[Step]
    outputs: list[Term]


class Graph:
    """Each ONNX operator is a method: `graph.Softmax(x, axis=1)`.

    A number, a size or a list of them may stand for an input. Data in a dtype that the
    operator lacks is widened, and the result narrowed again.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: list[Term] = []
        self.constants: dict[str, Array] = {}
        self.label = ""  # names the nodes being added
        self.reads_sizes = False
        self._numbers = itertools.count()
        self._literals: dict[Any, Term] = {}
        self._sized: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper() or operator(name) is None:
            raise AttributeError(f"ONNX has no operator {name}")
        return partial(self.add, name)

    def _new(self, dtype: DType, meta: Any = None, constant: Any = None) -> Term:
        return Term(self, f"%{next(self._numbers)}", dtype, meta, constant)

    def input(self, meta: TensorMeta) -> Term:
        self.inputs.append(term := self._new(meta.dtype, meta))
        self.take_sizes(term)
        return term

    def constant(self, array: Array) -> Term:
        is_small = array.size <= SMALL
        key = is_small and (array.dtype, array.shape, array.tobytes())
        term = self._literals.get(key)
        if term is None:
            term = self._new(array.dtype, TensorMeta(array.shape, array.dtype), array)
            self.constants[term.name] = array
            if is_small:
                self._literals[key] = term
        return term

    def add(self, name: str, /, *inputs: Any, outputs: int = 1, **attrs: Any) -> Any:
        """The result of an operator, or a list if several `outputs` are asked for."""
        found = operator(name)
        assert found is not None
        _check(name, found, len(inputs), attrs)
        variables = _padded(found.inputs, len(inputs))
        dtypes = _bind(name, found, list(zip(variables, inputs, strict=True)))
        given = working = dtypes.get(found.main)
        if given is not None and (working := working_dtype(name, given)) is None:
            decline(f"ONNX Runtime has no {name} for {given}")
        names = []
        for variable, each in zip(variables, inputs, strict=True):
            term = None if each is None else self.term(each, dtypes[variable])
            if term is not None and variable == found.main:
                term = term.to(working)
            names.append("" if term is None else term.name)
        for chooser in attrs.keys() & {"to", "stash_type"}:
            helper = needed("onnx").helper
            dtypes[found.outputs[-1]] = helper.tensor_dtype_to_np_dtype(attrs[chooser])
        kinds = _padded(found.outputs, outputs)
        wanted = [_result_dtype(name, found, kind, dtypes) for kind in kinds]
        results = [
            self._new(dtype if kind != found.main or working is None else working)
            for kind, dtype in zip(kinds, wanted, strict=True)
        ]
        self.steps.append(Step(name, names, _names(results), attrs, self.label))
        results = list(map(Term.to, results, wanted))
        return results[0] if outputs == 1 else results

    def term(self, value: Any, dtype: DType = INT64) -> Term:
        """A tensor for a number, a size or a list of them."""
        if isinstance(value, Term):
            return value
        if isinstance(value, Size):
            return self._size(value).to(dtype)
        if isinstance(value, list | tuple) and names_in(*value):
            items = [self.Reshape(self.term(each, dtype), [1]) for each in value]
            joined: Term = self.Concat(*items, axis=0)
            return joined
        if (
            dtype.kind in "iu"
            and np.asarray(value).dtype.kind == "f"
            and np.size(value)
        ):
            if not np.all(np.isfinite(value)) or np.any(np.mod(value, 1)):
                decline(f"{value} is not a value of {dtype}")
        with np.errstate(all="ignore"):
            return self.constant(np.asarray(value).astype(dtype))

    def take_sizes(self, term: Term) -> None:
        """Read the named sizes that no earlier tensor has from this one."""
        for axis, size in enumerate(term.meta.shape if term.meta.symbolic else ()):
            if names_in(size) == {name := str(size)} and name not in self._sized:
                self._sized.add(name)
                found = self.Gather(self.Shape(term), axis)
                self.steps[-1].outputs[0] = found.name = _size_name(name)

    def _size(self, size: Dim | str | Apply) -> Term:
        if isinstance(size, str):
            return Term(self, _size_name(size), INT64)
        if isinstance(size, Real | Apply):
            dtype = FLOAT64 if isinstance(size, Real) else INT64
            left, right = self.term(size.left, dtype), self.term(size.right, dtype)
            if size.function == "//":  # Mod rounds down, but Div towards zero
                left -= self.Mod(left, right)
            result: Term = self.add(_FUNCTIONS[size.function], left, right)
            return result
        products = []
        for factors, count in size.terms.items():
            scale = [self.term(count)] if count != 1 or not factors else []
            products.append(reduce(self.Mul, [*map(self._size, factors), *scale]))
        return reduce(self.Add, products)

    def scan(
        self, step: Callable[..., Term], first: Term, items: Sequence[Term], axis: int
    ) -> tuple[Term, Term]:
        """The last of the states `step(state, *item)` along an axis, and all of them."""
        inputs = [self._new(each.dtype) for each in (first, *items)]
        outer, self.steps = self.steps, []
        state = step(*inputs)
        results = [state, self.Identity(state)]
        body, self.steps = Body(inputs, self.steps, results), outer
        attrs = {
            "body": body,
            "num_scan_inputs": len(items),
            "scan_input_axes": [axis] * len(items),
            "scan_output_axes": [axis],
        }
        last, states = self._new(first.dtype), self._new(first.dtype)
        reads, made = _names([first, *items]), _names([last, states])
        self.steps.append(Step("Scan", reads, made, attrs, self.label))
        return last, states

    def insist(self, x: Term, holds: Term) -> Term:
        """`x`, in a run that fails unless the 0-d `holds` is true. ONNX has no assert."""
        checked: Term = self.Gather(self.Unsqueeze(x, [0]), (~holds).to(INT64))
        return checked


_FUNCTIONS = {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "//": "Div", "**": "Pow"},
    **{"min": "Min", "max": "Max"},
}


def _size_name(name: str) -> str:
    return f"%size {name}"


def _names(terms: Sequence[Term]) -> list[str]:
    return [term.name for term in terms]


def _padded(variables: list[str], count: int) -> list[str]:
    return (variables + variables[-1:] * count)[:count]


def _check(name: str, found: Operator, count: int, attrs: dict[str, Any]) -> None:
    if count not in found.counts:
        raise KernelError(f"{name} does not take {count} inputs")
    for key, value in attrs.items():
        if key not in found.attributes:
            raise KernelError(f"{name} has no attribute {key}")
        if names_in(*(value if isinstance(value, list | tuple) else [value])):
            decline(f"ONNX needs the {key} of {name} to be fixed")


def _bind(name: str, found: Operator, pairs: list[tuple[str, Any]]) -> dict[str, DType]:
    """The dtype of each type variable: that of its tensors, or one for its numbers."""
    dtypes: dict[str, DType] = {}
    for variable, each in pairs:
        if isinstance(each, Term):
            if (dtype := dtypes.setdefault(variable, each.dtype)) != each.dtype:
                raise KernelError(f"{name} is given both {dtype} and {each.dtype}")
    for variable, each in pairs:
        if variable not in dtypes and each is not None:
            allowed = found.allowed[variable]
            leaves = each if isinstance(each, list | tuple) else [each]
            is_whole = not any([isinstance(leaf, float | Real) for leaf in leaves])
            if len(allowed) == 1:
                dtypes[variable] = as_dtype(allowed[0])
            elif is_whole and "int64" in allowed:
                dtypes[variable] = INT64
            else:
                dtypes[variable] = FLOAT64 if "float64" in allowed else FLOAT32
    return dtypes


def _result_dtype(
    name: str, found: Operator, variable: str, dtypes: dict[str, DType]
) -> DType:
    if variable in dtypes:
        return dtypes[variable]
    if len(found.allowed[variable]) == 1:
        return as_dtype(found.allowed[variable][0])
    raise KernelError(
        f"the dtype of the result of {name} does not follow from its inputs"
    )
