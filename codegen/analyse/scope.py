"""Resolving the names in an expression, and finding out what it reads."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any, Final, NamedTuple

from opwright.codegen.diagnostics import Report, Span, suggest
from opwright.codegen.model.resolved import AMBIGUOUS, Callee, Code, Interface
from opwright.codegen.model.spec import DTYPES, EMPTY, Expression, python_name
from opwright.codegen.model.spelling import (
    IMPORT_SUPPORT,
    number_literal,
    ops_import,
    slice_literal,
    string_literal,
)

META_FIELDS: Final = ("shape", "ndim", "dtype", "size", "device")
BUILTINS: Final = (
    *("abs", "all", "any", "bool", "complex", "divmod", "enumerate", "float", "int"),
    *("isinstance", "len", "list", "max", "min", "pow", "range", "reversed", "round"),
    *("slice", "sorted", "str", "sum", "tuple", "zip"),
)
# Functions of the runtime that every expression may call.
SUPPORT: Final = (
    *("promote", "floating", "real", "complexified", "summed", "widened"),
    *("smallest", "largest", "surely", "unknown"),
)
_ATTRIBUTES = frozenset([*META_FIELDS, "T", "mT", "detach", "to"])  # besides methods
_MODULES = {
    "math": "import math",
    "np": "import numpy as np",
    "scipy": "import scipy  # type: ignore[import-untyped, unused-ignore]",
    "mpmath": "import mpmath  # type: ignore[import-untyped, unused-ignore]",
}


def refuse_ambiguous(name: str, module: str, span: Span, report: Report) -> None:
    if AMBIGUOUS in module:
        report.add("E204", span, f"{name} is defined in {module}", "rename one")


class Context(NamedTuple):
    """The libraries in which a name resolves: its own, then those that it imports."""

    libraries: tuple[Interface, ...]
    broken: frozenset[str] = frozenset()  # own ops whose signature is unknown

    def op(self, name: str) -> Callee | None:
        return next((lib.ops[name] for lib in self.libraries if name in lib.ops), None)

    def names(self, kind: str) -> Iterator[str]:
        """Those of all `ops`, `methods`, `rules`, `kernels` or `references`."""
        return chain.from_iterable(getattr(each, kind) for each in self.libraries)

    def module_of(self, package: str, name: str) -> str | None:
        """The module that defines a hand-written rule or kernel."""
        for library in self.libraries:
            if name in getattr(library, package):
                return str(getattr(library, package)[name])
        return None


class Scope(NamedTuple):
    """What an expression may name."""

    context: Context
    report: Report
    tensors: Set[str] = frozenset()  # names that stand for data
    statics: Set[str] = frozenset()  # attributes, sizes and metas
    metas: Set[str] = frozenset()  # tensors whose data does not exist here
    lists: frozenset[str] = frozenset()  # those that are a `Tensor[]`
    # What any step assigns. In Python that hides a global from the earlier steps too.
    assigned: frozenset[str] = frozenset()
    modules: tuple[str, ...] = ("math", "rules")
    functions: tuple[str, ...] = ()  # passed in by whoever runs the expression
    calls_ops: bool = False
    renames: Mapping[str, str] = EMPTY
    sizes: Mapping[str, tuple[str, str]] = EMPTY  # an input, and an index of its shape

    def compile(self, expression: Expression) -> Code:
        resolver = _Resolver(self, expression)
        tree = resolver.visit(expression.tree)
        return Code(
            _text(tree),
            frozenset(resolver.reads),
            frozenset(resolver.inspects),
            frozenset(resolver.lends),
            frozenset(resolver.calls),
            frozenset(resolver.imports),
            is_static=not resolver.data_uses,
        )


class _Resolver:
    """Builds a new tree in which every name is what generated code calls it."""

    def __init__(self, scope: Scope, expression: Expression) -> None:
        self.scope = scope
        self.expression = expression
        self.reads: set[str] = set()
        self.inspects: set[str] = set()
        self.lends: set[str] = set()
        self.calls: set[str] = set()
        self.imports: set[str] = set()
        # Loop variables, each with the list of tensors that it runs through, if any.
        self.bound: dict[str, str | None] = {}
        self.dynamic: set[str] = set()  # the loop variables that may be tensors
        self.data_uses = 0  # grows whenever a tensor is met

    def error(self, code: str, node: ast.AST, message: str, hint: str) -> None:
        self.scope.report.add(code, self.expression.span_of(node), message, hint)

    def visit(self, node: Any, into: set[str] | None = None) -> Any:
        """`into` collects the node's name, if its data is not what is wanted."""
        match node:
            case ast.Name():
                return self.name(node, into)
            case ast.Constant(value=str() as text):
                return ast.Name(string_literal(text))
            case ast.Constant(value=float() as number):
                return ast.Name(number_literal(number))
            case ast.Constant():
                return node
            case ast.Attribute():
                return self.attribute(node)
            case ast.Call(func=ast.Name()):
                return self.call(node)
            case ast.Call(func, args, keywords):
                named = [ast.keyword(k.arg, self.visit(k.value)) for k in keywords]
                return _called(self.visit(func), list(map(self.visit, args)), named)
            case ast.Subscript(value, ast.Constant() as index) if into is not None:
                return ast.Subscript(self.visit(value, into), self.visit(index))
            case ast.Slice(lower, upper, step):
                bounds = [lower, upper, step] if step else [lower, upper]
                texts = [_text(self.visit(b)) if b else "" for b in bounds]
                return ast.Name(slice_literal(texts))
            case ast.Compare(left, [ast.Is() | ast.IsNot()] as ops, [right]):
                left = self.visit(left, self.inspects)
                return ast.Compare(left, ops, [self.visit(right)])
            case ast.ListComp() | ast.GeneratorExp():
                return self.comprehension(node)
            case ast.Lambda(arguments, body):
                outer = dict(self.bound)
                names = [
                    each.arg for each in ast.walk(arguments) if type(each) is ast.arg
                ]
                defaults = self.generic(arguments)
                self.bound |= dict.fromkeys(names)
                self.dynamic.update(names)
                body, self.bound = self.visit(body), outer
                return ast.Lambda(defaults, body)
        return self.generic(node)

    def generic(self, node: Any) -> Any:
        """A copy of `node` with each of its parts visited."""
        fields = [getattr(node, name, None) for name in node._fields]
        for at, field in enumerate(fields):
            if isinstance(field, list):
                fields[at] = [each and self.visit(each) for each in field]
            elif isinstance(field, ast.AST) and field._fields:
                fields[at] = self.visit(field)
        return type(node)(*fields)

    def name(self, node: ast.Name, into: set[str] | None) -> ast.expr:
        scope, name = self.scope, node.id
        if name in self.bound:
            if (source := self.bound[name]) is not None:
                (self.reads if into is None else into).add(source)
            self.data_uses += into is None and name in self.dynamic
            return node
        if name in scope.metas and into is None and name not in scope.renames:
            self.inspects.add(name)
        elif name in scope.tensors or name in scope.metas:
            (self.reads if into is None else into).add(name)
            self.data_uses += into is None
        elif name in scope.statics or name in ("xp", "xsp") and name in scope.modules:
            self.reads.add(name)
        elif name in scope.assigned:
            message = f"{name} has no value yet"
            self.error("E403", node, message, "move its step up, or rename that step")
        elif name in _MODULES and name in scope.modules:
            self.imports.add(_MODULES[name])
        elif name in DTYPES and (name != "bool" or scope.renames):
            return self.support(f'as_dtype("{name}")')
        elif name in ("inf", "nan"):
            return ast.Name(f'float("{name}")')
        elif name in scope.sizes:
            tensor, index = scope.sizes[name]
            if tensor in self.bound:
                message = (
                    f"{name} is a size of the input {tensor}, which is hidden here"
                )
                self.error("E403", node, message, f"give this {tensor} another name")
            self.inspects.add(tensor)
            return ast.Name(f"{tensor}.shape[{index}]")
        elif name not in BUILTINS or self.is_local(python_name(name)):
            hint = scope.report.suggest(name, self.visible())
            self.error("E403", node, f"unknown name {name}", hint)
        if name in scope.renames and into is None:
            self.imports.add(IMPORT_SUPPORT)
            return ast.Name(scope.renames[name])
        return node

    def support(self, name: str) -> ast.expr:
        self.imports.add(IMPORT_SUPPORT)
        return ast.Name(f"_rt.{name}")

    def visible(self) -> Iterator[str]:
        scope = self.scope
        yield from sorted([*scope.tensors, *scope.metas, *scope.statics, *self.bound])
        yield from chain(scope.sizes, scope.modules)

    def is_local(self, name: str) -> bool:
        scope = self.scope
        return any(
            name in s for s in (self.bound, scope.tensors, scope.metas, scope.statics)
        )

    def is_list(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self.scope.lists and node.id not in self.bound
        return isinstance(node, ast.List | ast.Tuple | ast.ListComp | ast.GeneratorExp)

    def is_tensor(self, node: ast.expr) -> bool:
        """Whether it is one for sure. What a rule returns may hold anything."""
        scope = self.scope
        match node:
            case ast.Name(name):
                return name in scope.tensors and name not in self.bound
            case ast.Subscript(ast.Name(name)) if name in scope.assigned:
                return False
            case ast.Subscript(inner) | ast.UnaryOp(ast.USub() | ast.Invert(), inner):
                return self.is_tensor(inner)
            case ast.BinOp(left, _, right):
                return self.is_tensor(left) or self.is_tensor(right)
            case ast.Call(ast.Attribute(inner, name)):
                return name not in META_FIELDS and self.is_tensor(inner)
            case ast.Call(ast.Name(name)) if name not in (*BUILTINS, *SUPPORT):
                callee = scope.context.op(name)
                return callee is not None and callee.outputs == ((False, False),)
        return False

    def attribute(self, node: ast.Attribute) -> ast.expr:
        scope, attr = self.scope, node.attr
        owner = node.value.id if isinstance(node.value, ast.Name) else ""
        if owner in scope.modules and not self.is_local(owner):
            if owner in ("rules", "kernels", "references"):
                return self.hand_written(node, owner)
            if owner == "math" and not hasattr(math, attr):
                self.error(
                    "E403", node, f"math has no {attr}", suggest(attr, dir(math))
                )
        if attr in META_FIELDS:
            return _member(self.visit(node.value, self.inspects), attr)
        if owner in scope.metas and owner not in self.bound and attr != "inexact":
            message = f"only the meta of {owner} is known here, and it has no {attr}"
            self.error("E403", node, message, suggest(attr, META_FIELDS))
        elif scope.calls_ops and self.is_tensor(node.value):
            tables = [_ATTRIBUTES, *(each.methods for each in scope.context.libraries)]
            if attr.endswith("_") or not any(attr in table for table in tables):
                hint = scope.report.suggest(attr, sorted(chain(*tables)), "call an op")
                self.error("E403", node, f"a formula cannot use {owner}.{attr}", hint)
        return _member(self.visit(node.value), attr)

    def hand_written(self, node: ast.Attribute, package: str) -> ast.expr:
        context = self.scope.context
        module = context.module_of(package, node.attr)
        if module is None:
            otherwise = f"define it in any module of the library's {package}/ folder"
            hint = self.scope.report.suggest(
                node.attr, context.names(package), otherwise
            )
            self.error("E403", node, f"{package} has no function {node.attr}", hint)
            return node
        refuse_ambiguous(
            node.attr, module, self.expression.span_of(node), self.scope.report
        )
        alias = f"_{package}_{node.attr}"
        self.imports.add(f"from {module} import {node.attr} as {alias}")
        return ast.Name(alias)

    def call(self, node: ast.Call) -> ast.expr:
        assert isinstance(node.func, ast.Name)
        scope, name = self.scope, node.func.id
        context = scope.context
        callee = context.op(name) if scope.calls_ops else None
        names = [param[0] for param in callee.params] if callee else []
        before = self.data_uses
        lists: list[tuple[ast.expr, str | None]] = []  # of tensors, with their params

        def argument(value: ast.expr, param: str | None) -> Any:
            if name == "len":
                return self.visit(value, self.inspects)
            if callee and param in callee.metadata_only:
                return self.visit(value, self.lends)
            uses, visited = self.data_uses, self.visit(value)
            if self.data_uses > uses and self.is_list(value):
                lists.append((value, param))
            return visited

        positions: Iterable[str | None] = [*names, *[None] * len(node.args)]
        args = list(map(argument, node.args, positions))
        keywords = [ast.keyword(k.arg, argument(k.value, k.arg)) for k in node.keywords]
        # `max(x.ndim, 1)` is Python's, and `max(x)` is the op.
        is_python = name in (*BUILTINS, *SUPPORT) and self.data_uses == before
        is_let = (
            name in scope.statics and "xp" in scope.modules
        )  # from a kernel's `let`
        func: ast.expr = node.func
        if scope.calls_ops and name in context.broken and not is_python:
            self.calls.add(name)
        elif callee and not is_python:
            self.check_call(node, callee)
            for value, param in lists:
                # At run time it would become one array: `sum(xs)` is not Python's.
                if (param, "Tensor") in [each[:2] for each in callee.params]:
                    message = f"{name} takes one tensor as {param}, not a list of them"
                    self.error("E404", value, message, "join them with an op first")
            own = context.libraries[0].name
            alias, statement = ops_import(callee.library, callee.namespace, own)
            self.imports.add(statement)
            self.calls.update([name] if callee.library == own else [])
            self.data_uses += 1
            func = ast.Name(f"{alias}.{name}")
        elif is_let and name in scope.assigned and name in (*BUILTINS, *SUPPORT):
            message = f"{name} is both a step of `let` and a built-in function"
            self.error("E204", node.func, message, "give the step another name")
        elif name == "tensor" and scope.calls_ops:
            self.data_uses += 1
            func = self.support(name)
        elif name in SUPPORT:
            func = self.support(name)
        elif name in BUILTINS and (self.is_local(name) or name in scope.assigned):
            self.imports.add("import builtins as _builtins")
            func = ast.Name(f"_builtins.{name}")
        elif is_let:
            self.reads.add(name)
        elif name not in (*BUILTINS, *self.bound, *scope.functions):
            what = "op" if scope.calls_ops else "function"
            ops = context.names("ops") if scope.calls_ops else ()
            modules = ", ".join(f"{module}.*" for module in scope.modules)
            known = chain(ops, BUILTINS, SUPPORT)
            hint = scope.report.suggest(name, known, f"define it, or use {modules}")
            self.error("E403", node, f"unknown {what} {name}", hint)
        return _called(func, args, keywords)

    def check_call(self, node: ast.Call, callee: Callee) -> None:
        names = [name for name, _, _ in callee.params]

        def refuse(where: ast.AST, message: str) -> None:
            params = ", ".join(f"{kind} {name}" for name, kind, _ in callee.params)
            hint = f"the signature is {callee.name}({params})"
            self.error("E404", where, f"{callee.name} {message}", hint)

        if callee.inplace_name == callee.name:
            return refuse(node, "works in place, so a formula cannot call it")
        starred = [arg for arg in node.args if isinstance(arg, ast.Starred)]
        if starred or any(keyword.arg is None for keyword in node.keywords):
            return None
        if len(node.args) > len(names):
            count = f"{len(names)} arguments at most, not {len(node.args)}"
            return refuse(node.args[len(names)], f"takes {count}")
        given = dict(zip(names, node.args, strict=False))
        for keyword in node.keywords:
            if keyword.arg not in names or keyword.arg in given:
                problem = "is given twice the" if keyword.arg in given else "has no"
                return refuse(keyword, f"{problem} argument {keyword.arg}")
            given[keyword.arg] = keyword.value
        for name, kind, required in callee.params:
            if name not in given:
                if required:
                    refuse(node, f"needs its argument {name}")
            elif not _can_be(given[name], kind):
                refuse(given[name], f"takes {kind} as {name}, which this is not")
        return None

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        outer = dict(self.bound)
        generators = []
        for each in node.generators:
            before = self.data_uses
            source = each.iter.id if isinstance(each.iter, ast.Name) else None
            direct = source in self.scope.tensors and isinstance(each.target, ast.Name)
            iterable = self.visit(each.iter, self.inspects if direct else None)
            for target in ast.walk(each.target):
                if isinstance(target, ast.Name):
                    self.bound[target.id] = source if direct else None
                    if direct or self.data_uses > before:
                        self.dynamic.add(target.id)
                elif isinstance(target, ast.Attribute | ast.Subscript):
                    message = "a loop can bind only names"
                    self.error("E402", target, message, "use a plain name")
            conditions = [self.visit(condition) for condition in each.ifs]
            generators.append(ast.comprehension(each.target, iterable, conditions, 0))
        element, self.bound = self.visit(node.elt), outer
        return type(node)(element, generators)


# `ast.unparse` is slow, so a part that never needs parentheses is held as a name.
def _text(node: ast.expr) -> str:
    if type(node) is ast.Name:
        return node.id
    if type(node) is ast.Constant and isinstance(node.value, int | None):
        return repr(node.value)
    if type(node) is ast.List:
        return f"[{', '.join(map(_text, node.elts))}]"
    if type(node) is ast.Tuple and len(node.elts) > 1:
        return f"({', '.join(map(_text, node.elts))})"
    return ast.unparse(node)


def _member(owner: ast.expr, attr: str) -> ast.expr:
    if type(owner) is ast.Name:
        return ast.Name(f"{owner.id}.{attr}")
    return ast.Attribute(owner, attr)


def _called(func: ast.expr, args: list[ast.expr], named: list[ast.keyword]) -> ast.expr:
    if type(func) is not ast.Name or not all([each.arg for each in named]):
        return ast.Call(func, args, named)
    texts = [*map(_text, args), *[f"{each.arg}={_text(each.value)}" for each in named]]
    return ast.Name(f"{func.id}({', '.join(texts)})")


def _can_be(node: ast.expr, kind: str) -> bool:
    """False for a literal that is surely not of type `kind`."""
    if isinstance(node, ast.List | ast.Tuple):
        return kind[-1] == "]" or kind in ("IntArray", "Tensor")
    if not isinstance(node, ast.Constant) or node.value is None:
        return True
    if isinstance(node.value, str) != (kind in ("str", "str[]", "DataType", "Place")):
        return False
    is_fraction = isinstance(node.value, float) and not node.value.is_integer()
    return kind != "Tensor[]" and not (
        is_fraction and kind.lower()[:3] in ("int", "boo")
    )
