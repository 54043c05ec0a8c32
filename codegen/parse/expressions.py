"""Python expressions in a spec, and the C++ ones of Paddle's dialect."""

from __future__ import annotations

import ast
import re
from typing import Any, Final

from opwright.codegen.diagnostics import Span, SpecError
from opwright.codegen.model.spec import Expression, python_name

MAX_LENGTH: Final = 10_000
MAX_NESTING: Final = 64
MAX_CONSTANT_BITS: Final = 1024

_ALLOWED = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call),
    *(ast.Attribute, ast.Subscript, ast.Slice, ast.Starred, ast.List, ast.Tuple),
    *(ast.Dict, ast.ListComp, ast.GeneratorExp, ast.Lambda),
    *(ast.keyword, ast.comprehension, ast.arguments),
)
_PLAIN_FIELDS = ("arg", "attr", "ctx", "is_async", "op", "ops")
# For each kind of node that is allowed, the fields that hold further nodes.
_PARTS: dict[type, list[str]] = {
    kind: [field for field in kind._fields if field not in _PLAIN_FIELDS]
    for kind in _ALLOWED
} | {ast.Name: [], ast.Constant: [], ast.arg: []}
_CPP_TOKEN = re.compile(
    r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""  # a string, which stays as it is
    r"|(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFuUlL]+\b"
    r"|DataType::(\w+)|\.dtype\(\)|[A-Za-z_]\w*|[{}]"
)
_CPP_WORDS = {
    "true": "True",
    "false": "False",
    "True": "True",
    "False": "False",
    "None": "None",
    "{": "[",
    "}": "]",
    ".dtype()": ".dtype  ",
}

# Specs repeat the same short expressions, and nothing changes a tree.
_known_trees: dict[str, ast.expr] = {}


def parse_expression(span: Span, text: str | None = None) -> Expression:
    """The expression that starts at `span`. `text` defaults to the whole scalar."""
    text = span.text if text is None else text
    if len(text) > MAX_LENGTH:
        message = f"the expression is longer than {MAX_LENGTH} characters"
        raise SpecError("E105", span, message, "name its parts as temporaries")
    if "\n" in text:  # a comment would swallow the lines that are joined to it
        text = re.sub(r"(?m)(^| )#[^'\"\n]*$", lambda m: " " * len(m[0]), text)
        if "#" in text:
            message = "an expression of several lines cannot hold this `#`"
            raise SpecError("E401", span.at(text.index("#")), message, "remove it")
    span = span.at(len(text) - len(text.lstrip()))
    text = text.strip().replace("\n", " ").replace("\r", " ")
    if known := _known_trees.get(text):
        return Expression(text, known, span)
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError) as error:
        offset = (getattr(error, "offset", None) or len(text)) - 1
        message = str(getattr(error, "msg", error)).partition(";")[0]
        hint = "write one Python expression"
        raise SpecError("E401", span.at(max(offset, 0)), message, hint) from None
    except (RecursionError, MemoryError):
        raise _too_deep(span) from None
    expression = Expression(text, tree, span)
    _check_syntax(expression, tree, 0)
    _known_trees[text] = tree
    return expression


def parse_cpp(span: Span, text: str | None = None) -> Expression:
    """A C++ constant or call, respelled as Python."""

    def respell(match: re.Match[str]) -> str:
        string, number, dtype = match.groups()
        if dtype:
            name = "None" if dtype == "UNDEFINED" else repr(dtype.lower())
            return name.ljust(len(match[0]))
        if number:
            is_float = match[0][-1] in "fF" and number.isdigit()
            return (number + "." * is_float).ljust(len(match[0]))
        return string or _CPP_WORDS.get(match[0]) or python_name(match[0])

    return parse_expression(span, _CPP_TOKEN.sub(respell, text or span.text))


def _too_deep(span: Span) -> SpecError:
    message = f"the expression nests deeper than {MAX_NESTING} levels"
    return SpecError("E105", span, message, "name its parts as temporaries")


def _check_syntax(expression: Expression, node: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise _too_deep(expression.span)
    problem, kind = None, type(node)
    if kind is ast.Name:
        if node.id[0] == "_" and node.id != "_":
            problem = f"the private name {node.id}"
    elif kind is ast.Constant:
        if isinstance(node.value, int) and node.value.bit_length() > MAX_CONSTANT_BITS:
            message = f"the constant is larger than {MAX_CONSTANT_BITS} bits"
            raise SpecError(
                "E105", expression.span_of(node), message, "make it smaller"
            )
        problem = "bytes" if isinstance(node.value, bytes) else None
    elif kind is ast.Attribute and node.attr[0] == "_":
        problem = f"the private attribute {node.attr}"
    elif kind is ast.comprehension and node.is_async:
        problem = "async"
    elif kind not in _PARTS:
        problem = f"{kind.__name__} syntax"
    if problem:
        hint = "use operators, calls, indexing, conditionals and comprehensions"
        message = f"a spec cannot use {problem}"
        raise SpecError("E402", expression.span_of(node), message, hint)
    for field in _PARTS[kind]:
        value = getattr(node, field)
        for child in value if type(value) is list else (value,):
            if child is not None:
                _check_syntax(expression, child, depth + 1)
