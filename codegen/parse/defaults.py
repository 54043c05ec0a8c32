"""The default of an attribute: a constant in C++ or Python spelling."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from opwright.codegen.diagnostics import Span, SpecError, suggest
from opwright.codegen.model.spec import DTYPES
from opwright.codegen.parse.expressions import parse_cpp

_NAMED = {
    "INT64_MAX": 2**63 - 1,
    "INT64_MIN": -(2**63),
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "INFINITY": math.inf,
    "inf": math.inf,
    "NAN": math.nan,
    "nan": math.nan,
}
_PLACES = {"{}": None, "None": None, "CPUPlace()": "cpu", "GPUPlace()": "cuda"}
_EXAMPLES = {
    "bool": "true",
    "int": "-1",
    "float": "1e-5",
    "Scalar": "1.0",
    "str": '"a"',
}


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int) and a % b:
        raise ValueError("C++ and Python divide integers differently; write 1.0/2")
    return a // b if isinstance(a, int) and isinstance(b, int) else a / b


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.LShift: lambda a, b: a << min(b, 65),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def parse_default(kind: str, text: str, span: Span) -> Any:
    """The value of `text` as an attribute of type `kind`."""
    if kind == "Place":
        if text not in _PLACES:
            raise SpecError("E203", span, f"{text} is no Place", suggest(text, _PLACES))
        return _PLACES[text]
    if kind == "DataType":
        name = text.removeprefix("DataType::").strip("\"'").lower()
        if name not in (*DTYPES, "undefined", "none"):
            raise SpecError("E203", span, f"{text} is no dtype", suggest(name, DTYPES))
        return name if name in DTYPES else None
    element = "int" if kind == "IntArray" else kind.removesuffix("[]")
    example = _EXAMPLES[element] if element == kind else f"{{{_EXAMPLES[element]}}}"
    try:
        tree = parse_cpp(span, text).tree
        if element == kind:
            return _as(kind, _evaluate(tree))
        if not isinstance(tree, ast.List | ast.Tuple):
            raise TypeError
        return tuple(_as(element, _evaluate(item)) for item in tree.elts)
    except OverflowError:
        message = "the constant does not fit in 64 bits"
        raise SpecError("E105", span, message, "make it smaller") from None
    except (TypeError, ValueError, ZeroDivisionError, SpecError) as error:
        if isinstance(error, SpecError) and error.diagnostic.code == "E105":
            raise
        hint = str(error) if "C++" in str(error) else f"write one such as {example}"
        message = f"{text} is not a constant of type {kind}"
        raise SpecError("E203", span, message, hint) from None


def _evaluate(node: ast.expr) -> Any:
    value: Any
    match node:
        case ast.Constant():
            value = node.value
        case ast.Name(id=name) if name in _NAMED:
            value = _NAMED[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_number(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_number(left), _number(right))
        case _:
            raise TypeError
    if isinstance(value, int) and value.bit_length() > 64:
        raise OverflowError
    return value


def _number(node: ast.expr) -> Any:
    return _as("Scalar", _evaluate(node))


def _as(kind: str, value: Any) -> Any:
    accepted: dict[str, Any] = {"bool": bool, "int": int, "str": str}
    if kind == "bool" and value in (0, 1):
        return bool(value)
    if not isinstance(value, accepted.get(kind, int | float)):
        raise TypeError
    return int(value) if kind == "int" else float(value) if kind == "float" else value
