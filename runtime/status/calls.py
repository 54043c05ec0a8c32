"""The ops that a formula may call, read from its source and that of its rules.

Running it would take valid arguments and would see one branch only. Here every branch
counts, except that a test for a complex dtype is decided.
"""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from opwright.generated.tensor import Tensor
from opwright.runtime.core.errors import KernelError
from opwright.runtime.core.library import find_op, library_of, ops_of, std
from opwright.runtime.core.op import Input, Op, Output

# What an expression is: a tensor, a list of them, a tuple of kinds, something to call,
# or None otherwise. It is true if it holds a tensor.
Kind: TypeAlias = "str | tuple[Kind, ...] | Known | None"
TENSOR, TENSORS = "tensor", "tensors"

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.Invert: "invert"},
    **{ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt"},
    ast.GtE: "ge",
}
# The ops behind the parts of `Tensor` that are written by hand.
_BASE_METHODS = {"T": "transpose", "mT": "transpose", "to": "cast"}
_CONTAINERS = ("enumerate", "list", "reversed", "tuple", "zip")


@dataclass(frozen=True)
class Known:
    """One of these functions or modules."""

    values: tuple[Any, ...]

    def __bool__(self) -> bool:
        return False


class Lambda(NamedTuple):
    result: Kind


@cache
def calls(op: Op, is_complex: bool = True) -> tuple[Op, ...]:
    """The ops that the formula of `op` calls directly."""
    if not op.has_formula:
        return ()
    found: dict[Op, None] = {}
    names = {p.name: _kind(p) for p in op.inputs}
    _Reader(op.formula, found, is_complex, ()).read(names)
    return tuple(found)


def _kind(tensor: Input | Output) -> Kind:
    return TENSORS if tensor.is_list else TENSOR


@cache
def _functions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    try:
        body = ast.parse(inspect.getsource(module)).body
    except (OSError, TypeError):
        raise KernelError(f"cannot read the source of {module.__name__}") from None
    return {each.name: each for each in body if isinstance(each, ast.FunctionDef)}


def _either(*kinds: Kind) -> Kind:
    known = [v for kind in kinds if isinstance(kind, Known) for v in kind.values]
    return TENSOR if TENSOR in kinds else next(filter(None, kinds), _known(*known))


def _together(*kinds: Kind) -> Kind:
    return kinds if any(kinds) else None


def _known(*values: Any) -> Known | None:
    kept = tuple(filter(_may_lead_to_ops, values))
    return Known(kept) if kept else None


def _member(owner: Kind, name: str) -> Kind:
    owners = owner.values if isinstance(owner, Known) else ()
    return _known(*[getattr(each, name, None) for each in owners])


def _may_lead_to_ops(value: Any) -> bool:
    if not isinstance(value, FunctionType):
        return (
            value is std
            or isinstance(value, ModuleType | Lambda)
            or _is_operator(value)
        )
    package = value.__module__.partition(".")[0]
    is_foreign = package in sys.stdlib_module_names or package in ("numpy", "scipy")
    return not (is_foreign or value.__module__.startswith("opwright.runtime.core"))


def _is_operator(value: Any) -> bool:
    return isinstance(value, BuiltinFunctionType) and value.__module__ == "_operator"


class _Reader:
    """Walks one function, and keeps track of which of its names are tensors."""

    def __init__(
        self,
        function: Callable[..., Any],
        found: dict[Op, None],
        is_complex: bool,
        callers: tuple[object, ...],
    ) -> None:
        self.function = function
        self.found = found
        self.is_complex = is_complex
        self.callers = callers
        self.names: dict[str, Kind] = {}
        self.result: Kind = None

    def read(self, names: dict[str, Kind]) -> Kind:
        module = sys.modules.get(self.function.__module__)
        tree = _functions(module).get(self.function.__name__) if module else None
        self.names = names
        for statement in tree.body if tree else ():
            self.visit(statement)
        return self.result

    def visit(self, node: ast.AST) -> Kind:
        match node:
            case ast.Name(name):
                return self.names.get(name, _known(self.function.__globals__.get(name)))
            case ast.Lambda(_, body):
                return _known(Lambda(self.visit(body)))
            case ast.Call():
                return self.call(node)
            case ast.Attribute(value, attr):
                owner = self.visit(value)
                if owner == TENSOR and attr in _BASE_METHODS:
                    return self.method(attr)
                return _member(owner, attr)
            case ast.BinOp(left, op, right):
                return self.operator(op, self.visit(left), self.visit(right))
            case ast.AugAssign(target, op, value):
                self.bind(target, self.visit(ast.BinOp(target, op, value)))
            case ast.UnaryOp(op, operand):
                return self.operator(op, self.visit(operand))
            case ast.Compare(left, ops, others):
                kinds = [self.visit(each) for each in (left, *others)]
                return _either(*[self.operator(op, *kinds) for op in ops])
            case ast.Subscript(value, index):
                return self.subscript(self.visit(value), index)
            case ast.IfExp(test, body, otherwise):
                return _either(
                    *map(self.visit, self.branches(test, [body], [otherwise]))
                )
            case ast.If(test, body, otherwise):
                for statement in self.branches(test, body, otherwise):
                    self.visit(statement)
            case ast.Assign([target, *_], value) | ast.AnnAssign(
                target, _, value
            ) if value:
                self.bind(target, self.visit(value))
            case ast.Return(value) if value:
                self.result = _either(self.result, self.visit(value))
            case ast.For(target, items) | ast.comprehension(target, items):
                self.bind(target, self.element(items))
                for statement in getattr(node, "body", []) * 2:  # a turn feeds the next
                    self.visit(statement)
            case ast.FunctionDef(name, _, body):
                outer, self.result = self.result, None
                for statement in body:
                    self.visit(statement)
                self.names[name], self.result = _known(Lambda(self.result)), outer
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                for loop in loops:
                    self.visit(loop)
                return TENSORS if self.visit(item) else None
            case ast.Tuple(items):
                return _together(*map(self.visit, items))
            case ast.List(items):
                return TENSORS if any(list(map(self.visit, items))) else None
            case _:
                return _either(*map(self.visit, ast.iter_child_nodes(node)))
        return None

    def branches(self, test: ast.expr, body: list[Any], rest: list[Any]) -> list[Any]:
        match test:
            case ast.Compare(ast.Attribute(attr="kind"), [op], [ast.Constant("c")]):
                if not self.is_complex:
                    return body if isinstance(op, ast.NotEq | ast.NotIn) else rest
        self.visit(test)
        return body + rest

    def bind(self, target: ast.expr, kind: Kind) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = _either(kind, self.names.get(target.id))
        elif isinstance(target, ast.Tuple | ast.List):
            if not (isinstance(kind, tuple) and len(kind) == len(target.elts)):
                kind = (TENSOR if kind else None,) * len(target.elts)
            for each, part in zip(target.elts, kind, strict=True):
                self.bind(each, part)

    def element(self, items: ast.expr) -> Kind:
        """What a loop over `items` yields."""
        match items:
            case ast.Call(ast.Name("zip"), args):
                return _together(*map(self.element, args))
            case ast.Call(ast.Name("enumerate"), [inner, *_]):
                return _together(None, self.element(inner))
        return TENSOR if self.visit(items) else None

    def subscript(self, kind: Kind, index: ast.expr) -> Kind:
        for item in index.elts if isinstance(index, ast.Tuple) else [index]:
            name = "index_get" if self.visit(item) else "select"
            if isinstance(item, ast.Constant) and not isinstance(item.value, int):
                name = "unsqueeze" if item.value is None else "strided_slice"
            if kind == TENSOR:
                self.use(find_op("strided_slice" if type(item) is ast.Slice else name))
        return kind and (
            TENSORS if kind != TENSOR and type(index) is ast.Slice else TENSOR
        )

    def operator(self, operator: ast.AST, *kinds: Kind) -> Kind:
        name = _OPERATORS.get(type(operator))
        if name and TENSOR in kinds:
            return self.method(f"__{name}__")
        return _either(*kinds) if name in ("add", "mul") else None  # of lists

    def method(self, name: str) -> Kind:
        if name in _BASE_METHODS:
            return self.use(find_op(_BASE_METHODS[name]))
        if code := getattr(vars(Tensor).get(name), "__code__", None):
            # It ends in `_ops.NAME(...)`.
            return self.follow(getattr(std, code.co_names[-1]), [], {})
        return TENSOR if name == "detach" else None

    def call(self, node: ast.Call) -> Kind:
        args = list(map(self.visit, node.args))
        keywords = {k.arg or "": self.visit(k.value) for k in node.keywords}
        match node.func, node.args:
            case ast.Attribute(ast.Name("_rt"), "delegate"), [ast.Constant(name), *_]:
                return self.use(find_op(str(name)))
            case ast.Attribute(ast.Name("_rt"), "tensor"), _:
                return TENSOR
            case ast.Attribute(value, name), _:
                owner = self.visit(value)
                if owner == TENSOR:
                    return self.method(name)
                callee = _member(owner, name)
            case ast.Name("abs"), _ if TENSOR in args:
                return self.method("__abs__")
            case ast.Name(name), _ if name in _CONTAINERS and any(args):
                return TENSORS
            case _:
                callee = self.visit(node.func)
        if not isinstance(callee, Known):  # `map` and its kin call what they are given
            callee = _either(*[each for each in args if isinstance(each, Known)])
            args, keywords = [TENSOR if any(args) else None] * 2, {}
        targets = callee.values if isinstance(callee, Known) else ()
        return _either(*[self.follow(each, args, keywords) for each in targets])

    def follow(self, callee: Any, args: list[Kind], keywords: dict[str, Kind]) -> Kind:
        if isinstance(callee, Lambda):
            return callee.result
        if _is_operator(callee) and TENSOR in args:
            return self.method(f"__{callee.__name__.strip('_')}__")
        if not isinstance(callee, FunctionType):
            return None
        if library := library_of(callee.__module__):
            ops, name = ops_of(library), callee.__name__
            return self.use(ops.get(name) or ops[name.removesuffix("_")])
        if callee in self.callers:
            return TENSOR if any(args) else None
        names = dict(zip(callee.__code__.co_varnames, args, strict=False))
        reader = _Reader(callee, self.found, self.is_complex, (*self.callers, callee))
        return reader.read(names | keywords)

    def use(self, op: Op) -> Kind:
        self.found[op] = None
        shown = [_kind(out) for out in op.outputs if not out.intermediate]
        return shown[0] if len(shown) == 1 else tuple(shown)
