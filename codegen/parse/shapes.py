"""Shape signatures: `x[n, d], y[m, d] -> out[n, m]`."""

from __future__ import annotations

import ast
import re

from opwright.codegen.diagnostics import Span, SpecError
from opwright.codegen.model.spec import Expression, Name, ShapeSignature
from opwright.codegen.parse.expressions import parse_expression

_HINT = "write `x[n, d], y[m, d] -> out[n, m]`"


def parse_shape_signature(span: Span) -> ShapeSignature:
    left, arrow, right = span.text.partition("->")
    if not arrow or not right.strip():
        raise SpecError("E406", span, "a shape signature needs `->` and outputs", _HINT)
    inputs = _tensors(span, left) if left.strip() else []
    outputs = _tensors(span.at(len(left) + 2), right)
    patterns = tuple((name, _pattern(sizes)) for name, sizes in inputs)
    return ShapeSignature(" ".join(span.text.split()), patterns, tuple(outputs), span)


def simple_pattern(sizes: ast.expr) -> tuple[int | str, ...] | None:
    """The items of a shape that holds only numbers, names and runs."""
    assert isinstance(sizes, ast.Tuple)
    items = [_item(size) for size in sizes.elts]
    return None if None in items else tuple(item for item in items if item is not None)


def _tensors(span: Span, text: str) -> list[tuple[Name, Expression]]:
    """Each `name[sizes]`, with its sizes as a tuple."""
    # `x[]` is a 0-d tensor. Python has no such syntax, so it is parsed as `x()`.
    marked = re.sub(r"(?<=\w)\[\]", "()", text)
    expression = parse_expression(span, marked)
    tree = expression.tree
    found = []
    for node in tree.elts if isinstance(tree, ast.Tuple) else [tree]:
        match node:
            case ast.Subscript(ast.Name(name), ast.Tuple(elts=sizes)):
                pass
            case ast.Subscript(ast.Name(name), size):
                sizes = [size]
            case ast.Call(ast.Name(name), [], []):
                sizes = []
            case _:
                message = f"`{ast.unparse(node)}` is not a tensor with its sizes"
                raise SpecError("E406", expression.span_of(node), message, _HINT)
        shape = expression._replace(tree=ast.Tuple(sizes, ast.Load()))
        found.append((Name(name, expression.span_of(node)), shape))
    return found


def _pattern(sizes: Expression) -> tuple[int | str, ...]:
    assert isinstance(sizes.tree, ast.Tuple)
    runs = 0
    for size in sizes.tree.elts:
        item = _item(size)
        if item is None:
            message = "an input's size is a number, a name, `...` or `*name`"
            hint = "give it a name here, and state the rest under `check`"
            raise SpecError("E406", sizes.span_of(size), message, hint)
        runs += str(item)[0] in ".*"
        if runs > 1:
            message = "an input can have only one `...` or `*name`"
            raise SpecError("E406", sizes.span_of(size), message, "remove one")
    return simple_pattern(sizes.tree) or ()


def _item(size: ast.expr) -> int | str | None:
    match size:
        case ast.Constant(int() as number):
            return number
        case ast.Constant(value) if value is ...:
            return "..."
        case ast.Name(name):
            return name
        case ast.Starred(ast.Name(name)):
            return f"*{name}"
    return None
