"""`infer_meta`, `check` and `dtypes`, resolved into shape and dtype rules."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from opwright.codegen.analyse import arrays
from opwright.codegen.analyse.scope import Scope
from opwright.codegen.analyse.signature import known_names
from opwright.codegen.diagnostics import SpecError, suggest
from opwright.codegen.model.resolved import Code, DtypeRule, Op, ShapeRule
from opwright.codegen.model.spec import Expression, Result, ShapeSignature
from opwright.codegen.model.spelling import IMPORT_SUPPORT
from opwright.codegen.parse.expressions import parse_expression
from opwright.codegen.parse.shapes import parse_shape_signature, simple_pattern

BATCH = "_batch"  # what generated code calls the axes that `...` stands for


def size_names(shape: ShapeRule) -> list[str]:
    items = [item for pattern in shape.pattern.values() for item in pattern]
    names = [item.lstrip("*") for item in items if isinstance(item, str)]
    return [name for name in dict.fromkeys(names) if name != "..."]


def input_sizes(op: Op) -> dict[str, tuple[str, str]]:
    """Each size of the shape signature: an input that has it, and where in its shape."""
    signature = op.spec.infer_meta.shape
    present = {p.name for p in op.inputs if not (p.is_list or p.optional)}
    sizes: dict[str, tuple[str, str]] = {}
    for (name, _), items in signature.inputs if signature else ():
        shift = 0  # after a run, axes are counted from the end
        for at, item in enumerate(map(str, items)):
            index = str(at + shift)
            if item[0] in ".*":
                shift = -len(items)
                index = f"{at or ''}:{at + shift + 1 or ''}"
            if name in present and (size := item.lstrip("*")).isidentifier():
                sizes.setdefault(size, (name, index))
    return sizes


def broadcast_signature(op: Op) -> ShapeSignature:
    left = ", ".join(f"{p.name}[...]" for p in op.inputs)
    right = ", ".join(f"{p.name}[...]" for p in op.outputs)
    return parse_shape_signature(op.spec.span._replace(text=f"{left} -> {right}"))


def resolve_shape(op: Op, signature: ShapeSignature | None, scope: Scope) -> ShapeRule:
    rule = ShapeRule()
    if signature is not None:
        rule = _from_signature(op, signature, scope)
    if condition := op.spec.update_if:
        if not op.updates:
            message = "`update_if` needs a `view` that updates an input"
            scope.report.add("E308", condition.span, message, "remove it")
        _refuse_data(condition, scope)
        rule = rule._replace(update_if=scope.compile(condition))
    if not op.spec.check:
        return rule
    inner = scope._replace(statics={*scope.statics, *size_names(rule)})
    checks = [
        (inner.compile(check._replace(tree=part)), ast.unparse(part))
        for check in op.spec.check
        for part in _conjuncts(check.tree)
    ]
    for check in op.spec.check:
        _refuse_data(check, scope)
    return rule._replace(checks=tuple(checks))


def _conjuncts(tree: ast.expr) -> Iterator[ast.expr]:
    """The parts of `a and b < c < d`, so that each can be assumed of named sizes."""
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        for value in tree.values:
            yield from _conjuncts(value)
    elif isinstance(tree, ast.Compare) and len(tree.ops) > 1:
        sides = [tree.left, *tree.comparators]
        for left, relation, right in zip(sides, tree.ops, sides[1:], strict=False):
            yield ast.Compare(left, [relation], [right])
    else:
        yield tree


def _refuse_data(check: Expression, scope: Scope) -> None:
    for node in ast.walk(check.tree):
        operands: list[ast.expr] = []
        if isinstance(node, ast.BinOp):
            operands = [node.left, node.right]
        elif isinstance(node, ast.Compare):
            if not isinstance(node.ops[0], ast.Is | ast.IsNot):
                operands = [node.left, *node.comparators]
        for operand in operands:
            if isinstance(operand, ast.Name) and operand.id in scope.metas:
                message = f"a check cannot see the values of {operand.id}"
                hint = "use its .shape, .ndim or .dtype"
                scope.report.add("E403", check.span_of(operand), message, hint)


def _from_signature(op: Op, signature: ShapeSignature, scope: Scope) -> ShapeRule:
    report = scope.report
    inputs, outputs = [p.name for p in op.inputs], [p.name for p in op.outputs]
    key = "infer_meta.shape"
    for side, what, known in (
        (signature.inputs, "input", inputs),
        (signature.outputs, "output", outputs),
    ):
        found = known_names(key, [name for name, _ in side], what, known, report)
        if len(found) < len(side):
            return ShapeRule(signature.text, shapes=(Code("()"),))
        if len(set(found)) < len(found):
            message = f"an {what} is given twice"
            raise SpecError("E406", signature.span, message, "remove one")
    pattern = {name.text: items for name, items in signature.inputs}
    rule = ShapeRule(signature.text, pattern)
    names = {*op.arguments, *outputs}
    for name, items in signature.inputs:
        for taken in names.intersection(str(item).lstrip("*") for item in items):
            message = f"{taken} is an argument, so it cannot also name a size"
            hint = f"use another name, and state `check: name == {taken}`"
            report.add("E406", name.span, message, hint)
    inner = scope._replace(statics={*scope.statics, *size_names(rule), BATCH})
    given = {name.text: sizes for name, sizes in signature.outputs}
    has_batch = any("..." in items for items in rule.pattern.values())
    shapes, results = [], {}
    for result in op.spec.results:
        if result.name not in given:
            message = f"the signature gives no shape for {result.name}"
            raise SpecError("E407", signature.span, message, f"add {result.name}[...]")
        sizes = given[result.name]
        code = inner.compile(_as_tuple(sizes, has_batch, op.arguments))
        shapes.append(_repeated(code, result, scope) if result.is_list else code)
        simple = simple_pattern(sizes.tree)
        if simple is not None and code.names.isdisjoint(op.arguments):
            results[result.name] = simple
    return rule._replace(shapes=tuple(shapes), results=results)


def _as_tuple(
    sizes: Expression, has_batch: bool, arguments: tuple[str, ...]
) -> Expression:
    """An output's sizes as Python that gives its shape."""
    assert isinstance(sizes.tree, ast.Tuple)
    parts: list[ast.expr] = []
    for size in sizes.tree.elts:
        is_batch = isinstance(size, ast.Constant) and size.value is ...
        if is_batch and not has_batch:
            hint = "put `...` in an input's shape too"
            raise SpecError("E406", sizes.span_of(size), "`...` is unbound", hint)
        parts.append(ast.Starred(ast.Name(BATCH)) if is_batch else size)
    match parts:
        case [ast.Starred(ast.Name(name) as run)] if name not in arguments:
            return sizes._replace(tree=run)  # it is a tuple already
    return sizes._replace(tree=ast.Tuple(parts))


def _repeated(shape: Code, result: Result, scope: Scope) -> Code:
    """The shapes of a list whose tensors all have one shape."""
    if result.size is None:
        hint = f"write `Tensor[]({result.name}){{x.size()}}`, or use infer_meta.func"
        raise SpecError("E407", result.span, "the list has no length", hint)
    text = re.sub(r"(\w+)\.size\(\)", r"len(\1)", result.size.text)
    size = scope.compile(parse_expression(result.size.span, text))
    count = f"({size.text})" if " " in size.text else size.text
    return shape._replace(
        text=f"[{shape.text}] * {count}",
        reads=shape.reads | size.reads,
        imports=shape.imports | size.imports,
    )


def like_inputs(names: list[str]) -> tuple[tuple[Code, ...], tuple[Code, ...]]:
    """The shapes and the dtypes of outputs that have the metas of these inputs."""
    shapes, dtypes = (
        tuple(
            Code(f"_rt.{part}_of({name})", imports=frozenset([IMPORT_SUPPORT]))
            for name in names
        )
        for part in ("shape", "dtype")
    )
    return shapes, dtypes


def resolve_dtype(
    op: Op, scope: Scope, needs_rule: bool, has_formula: bool
) -> DtypeRule:
    """`needs_rule` says that nothing else gives the outputs' dtypes."""
    spec, report = op.spec, scope.report
    accepts = next((listed for name, listed in spec.dtypes if name is None), ())
    steps, cast = spec.infer_meta.dtype, spec.infer_meta.cast
    shared = tuple(p.name for p in op.inputs if not p.dtypes)
    equal = DtypeRule(accepts, shared if accepts and not has_formula else ())
    if not (steps or cast or needs_rule):
        return equal
    renames = {
        p.name: (
            f"_rt.dtype_of({p.name})" if p.is_list or p.optional else f"{p.name}.dtype"
        )
        for p in op.inputs
    }
    inner = scope._replace(renames=renames or {"": ""})
    outputs = [p.name for p in op.outputs]
    given: dict[str, Expression] = {}
    for step in steps:
        names = known_names("infer_meta.dtype", step.targets, "output", outputs, report)
        given |= dict.fromkeys(names if step.targets else outputs, step.value)
    if needs_rule and not steps:
        if not shared:
            hint = "name an input, a DataType attribute or a dtype"
            raise SpecError("E109", spec.span, "`infer_meta.dtype` is missing", hint)
        expr = spec.kernel.expr if spec.kernel else None
        floats = expr and not accepts and arrays.is_inexact(expr.tree)
        default = f"{'floating' if floats else 'promote'}({', '.join(shared)})"
        cast = cast or parse_expression(spec.span, default)
        compares = expr and arrays.is_boolean(expr.tree)
        result = parse_expression(spec.span, "bool") if compares else cast
        given = dict.fromkeys(outputs, result)
    if given and (missing := [name for name in outputs if name not in given]):
        message = f"`infer_meta.dtype` gives no dtype for {missing[0]}"
        raise SpecError(
            "E407", steps[0].value.span, message, suggest(missing[0], given, "add it")
        )
    dtypes = tuple(inner.compile(given[name]) for name in outputs if given)
    for expression in [cast] if cast else given.values():
        for node in ast.walk(expression.tree):
            match node:
                case ast.Call(ast.Name("promote" | "floating" as unify), args):
                    names = tuple(a.id for a in args if isinstance(a, ast.Name))
                    if common := tuple(name for name in names if name in renames):
                        inner.compile(expression)
                        return DtypeRule(accepts, common, unify, dtypes)
    if cast:
        hint = "write `promote(x, y)` or `floating(x)`"
        raise SpecError("E108", cast.span, "`cast` names no inputs to cast", hint)
    return equal._replace(dtypes=dtypes)
