"""Readers for the forms that a key's value can take."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from opwright.codegen.diagnostics import Report, Span, SpecError, suggest
from opwright.codegen.model.spec import (
    DTYPE_KINDS,
    DTYPES,
    FUSIONS,
    ROLES,
    UNUSED,
    Expression,
    Name,
    Step,
    python_name,
)
from opwright.codegen.parse.expressions import parse_cpp, parse_expression
from opwright.codegen.parse.nodes import Mapping, Node, Sequence, span_of
from opwright.codegen.parse.signatures import parse_name, split_items

_FLAGS = {
    "true": True,
    "yes": True,
    "on": True,
    "false": False,
    "no": False,
    "off": False,
}
_PAIR = re.compile(r"(\w+)\s*->\s*(\w+)|[\s(),]+|(.)")
_KERNEL = re.compile(r"\s*([^\s,{}]+)\s*(?:\{([^{}]*)\})?\s*,?")


def scalar(node: Node) -> Span:
    if isinstance(node, Span):
        return node
    if isinstance(node, Mapping):
        hint = "if it is one value with `: ` in it, put it in quotes"
        raise SpecError("E108", node.span, "expected text, but this is a mapping", hint)
    hint = "if it is one value that starts with `[`, put it in quotes"
    raise SpecError("E108", node.span, "expected text, but this is a list", hint)


def joined(node: Node) -> Span:
    """A comma string, which may have been written as a list."""
    if not isinstance(node, Sequence):
        return scalar(node)
    return node.span._replace(text=", ".join(scalar(item).text for item in node.items))


def items(node: Node) -> list[tuple[str, Span]]:
    """The items of a list or of a comma string."""
    if isinstance(node, Sequence):
        return [each for item in node.items for each in items(scalar(item))]
    span = scalar(node)
    if "," in span.text:
        return split_items(span.text, span)
    return [(span.text.strip(), span)] if span.text else []


def pairs(node: Node, report: Report) -> Iterator[tuple[Span, Node]]:
    if not isinstance(node, Mapping):
        hint = "put `key: value` lines under it, indented"
        raise SpecError("E108", span_of(node), "expected a mapping", hint)
    for key in node.repeated:
        first = node.pairs[key.text][0]
        message = f"{key.text} is given twice; the first is on line {first.line + 1}"
        report.add("E106", key, message, "remove one, or merge them")
    return iter(node.pairs.values())


def text(node: Node, report: Report) -> str:
    return scalar(node).text.strip()


def texts(node: Node, report: Report) -> tuple[str, ...]:
    return tuple(item for item, _ in items(node))


def flag(node: Node, report: Report) -> bool:
    span = scalar(node)
    if span.text.lower() not in _FLAGS:
        raise SpecError("E108", span, f"{span.text!r} is no flag", "use true or false")
    return _FLAGS[span.text.lower()]


def name(node: Node, report: Report) -> Name:
    span = scalar(node)
    return parse_name(span.text.strip(), span)


def word(node: Node, report: Report) -> Name:
    span = scalar(node)
    return Name(span.text.strip(), span)


def names(node: Node, report: Report) -> tuple[Name, ...]:
    """Names that analysis looks up, and so need no check of their own."""
    return tuple([Name(python_name(item), span) for item, span in items(node)])


def function(node: Node, report: Report) -> Name:
    """The name of a function, which may be in a C++ namespace."""
    span = scalar(node)
    return parse_name(span.text.strip().replace("::", "_"), span)


def kernel_function(node: Node, report: Report) -> Name:
    """Of `k {dense -> dense}, k_sr {selected_rows -> ...}`, the one for dense tensors."""
    span = joined(node)
    found: list[tuple[Name, bool]] = []
    position = 0
    while position < len(span.text.rstrip()) or not found:
        match = _KERNEL.match(span.text, position)
        if not match:
            hint = "write `name` or `name {dense -> dense}`"
            raise SpecError("E108", span.at(position), "this is not a kernel", hint)
        is_dense = set(re.findall(r"\w+", match[2] or "")) <= {"dense"}
        found.append((parse_name(match[1], span.at(match.start(1))), is_dense))
        position = match.end()
    return max(found, key=lambda alternative: alternative[1])[0]


def selector(node: Node, report: Report) -> tuple[Name, ...]:
    """`a`, or `a > b` where `b` is the fallback."""
    span = scalar(node)
    found = re.finditer(r"DataType::\w+|\w+\b(?!\s*\()", span.text)
    return tuple(Name(python_name(each[0]), span.at(each.start())) for each in found)


def arrows(node: Node, report: Report) -> tuple[tuple[Name, Name], ...]:
    """`(x -> out), (a -> b)`."""
    span = joined(node)
    found = []
    for match in _PAIR.finditer(span.text):
        if match[3]:
            hint = "write `(input -> output)`"
            raise SpecError("E108", span.at(match.start()), "this is not a pair", hint)
        if match[1]:
            source, target = (
                Name(python_name(match[n]), span.at(match.start(n))) for n in (1, 2)
            )
            found.append((source, target))
    return tuple(found)


def expression(node: Node, report: Report) -> Expression:
    return parse_expression(scalar(node))


def array_expression(node: Node, report: Report) -> Expression:
    if isinstance(node, Mapping):
        hint = "write steps as a `formula` in other ops, or in Python as `kernel.func`"
        raise SpecError("E108", node.span, "`expr` is one expression, not steps", hint)
    return expression(node, report)


def conditions(node: Node, report: Report) -> tuple[Expression, ...]:
    found = []
    for item in node.items if isinstance(node, Sequence) else [node]:
        with report:
            whole = expression(item, report)
            # `a, b` would be a tuple, which is always true.
            parts = (
                whole.tree.elts if isinstance(whole.tree, ast.Tuple) else [whole.tree]
            )
            found += [whole._replace(tree=part) for part in parts]
    return tuple(found)


def call(node: Node, report: Report) -> Expression:
    parsed = parse_cpp(scalar(node))
    if not (
        isinstance(parsed.tree, ast.Call) and isinstance(parsed.tree.func, ast.Name)
    ):
        raise SpecError("E401", parsed.span, "expected a call", "write `op(x, 1.0)`")
    return parsed


def assignments(node: Node, report: Report) -> tuple[Step, ...]:
    """A mapping from a name, or several, to an expression."""
    found = []
    for key, value in pairs(node, report):
        items = split_items(key.text, key)
        targets = tuple(
            Name(*item) if item[0] == UNUSED and items[1:] else parse_name(*item)
            for item in items
        )
        if not targets:
            parse_name(key.text, key)
        parsed = parse_expression(key, "None")  # in case the value is broken
        with report:
            parsed = expression(value, report)
        found.append(Step(targets, parsed))
    return tuple(found)


def steps(node: Node, report: Report) -> tuple[Step, ...]:
    """One expression, or assignments."""
    if isinstance(node, Mapping):
        return assignments(node, report)
    return (Step((), expression(node, report)),)


def samples(node: Node, report: Report) -> tuple[tuple[Step, ...], ...]:
    cases = node.items if isinstance(node, Sequence) else [node]
    return tuple(assignments(case, report) for case in cases)


def bounds(
    node: Node, report: Report
) -> tuple[tuple[Name, tuple[Expression, ...]], ...]:
    """For each name, two bounds; or none, where its values are those of `samples`."""
    found: list[tuple[Name, tuple[Expression, ...]]] = []
    for key, value in pairs(node, report):
        if isinstance(value, Span) and value.text == "samples":
            found += [(each, ()) for each in names(key, report)]
            continue
        if not isinstance(value, Sequence) or len(value.items) != 2:
            hint = "write `[low, high]`, and quote a bound that has brackets or commas"
            raise SpecError("E108", span_of(value), "expected two bounds", hint)
        ends = tuple(expression(item, report) for item in value.items)
        found += [(each, ends) for each in names(key, report)]
    return tuple(found)


def dtypes(
    node: Node, report: Report
) -> tuple[tuple[Name | None, tuple[str, ...]], ...]:
    def checked(listed: Node) -> tuple[str, ...]:
        known = (*DTYPE_KINDS, *DTYPES)
        for item, span in items(listed):
            if item not in known:
                report.add("E202", span, f"unknown dtype {item}", suggest(item, known))
        return texts(listed, report)

    if not isinstance(node, Mapping):
        return ((None, checked(node)),)
    return tuple(
        (None if key.text == "default" else each, checked(value))
        for key, value in pairs(node, report)
        for each in names(key, report)
    )


def roles(node: Node, report: Report) -> tuple[tuple[Name, str, Name], ...]:
    found = []
    for key, value in pairs(node, report):
        parsed = expression(value, report)
        match parsed.tree:
            case ast.Call(ast.Name(role), [ast.Name(tensor) as argument], []):
                if role not in ROLES:
                    message = f"unknown role {role}"
                    raise SpecError("E403", parsed.span, message, suggest(role, ROLES))
                where = parsed.span_of(argument)
                found.append((name(key, report), role, Name(tensor, where)))
            case _:
                hint = "write a role and an input, as in `axis_of(x)`"
                raise SpecError("E108", parsed.span, "this is not a role", hint)
    return tuple(found)


def fusion(node: Node, report: Report) -> str:
    span = scalar(node)
    if span.text not in FUSIONS:
        hint = "use moves, exact, rounded or never"
        raise SpecError("E108", span, f"{span.text!r} is no kind of fusion", hint)
    return span.text


def enums(node: Node, report: Report) -> tuple[tuple[Name, tuple[str, ...]], ...]:
    def choices(listed: Node) -> tuple[str, ...]:
        if isinstance(listed, Sequence):
            return tuple(scalar(item).text for item in listed.items)
        return texts(listed, report)

    return tuple((name(key, report), choices(v)) for key, v in pairs(node, report))


def mappers(node: Node, report: Report) -> tuple[tuple[str, Expression], ...]:
    return tuple(
        (name(target, report).text, expression(line, report))
        for target, line in pairs(node, report)
    )


def methods(node: Node, report: Report) -> tuple[Name, ...] | None:
    if isinstance(node, Span) and node.text.lower() in _FLAGS:
        return None if flag(node, report) else ()
    return tuple(parse_name(*item) for item in items(node))
