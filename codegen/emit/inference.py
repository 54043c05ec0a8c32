"""The shape class and the dtype class of each op."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from opwright.codegen.analyse.inference import BATCH, size_names
from opwright.codegen.emit import types
from opwright.codegen.emit.imports import local_imports
from opwright.codegen.emit.layout import (
    Group,
    docstring,
    lay_out,
    literal,
    plain,
    returning,
    statement,
)
from opwright.codegen.emit.splitting import WIDTH
from opwright.codegen.model.resolved import Code, Op
from opwright.codegen.model.spelling import string_literal


class RuleMethod(NamedTuple):
    header: str
    body: list[str]


class RuleClass(NamedTuple):
    header: str
    doc: str
    constants: list[str]
    methods: list[RuleMethod]


def rule_classes(op: Op, name: str, imports: set[str]) -> tuple[RuleClass, RuleClass]:
    shape, dtype = op.shape, op.dtype
    params = types.untyped(op.arguments)
    infer = types.header("infer", params, "Values", 1)
    by_function = ""
    if op.rule:
        arguments = [literal(op.rule.module), literal(op.rule.name), *op.rule.params]
        by_function = plain(Group("_metas = _rt.run_rule(", arguments), 2)

    def method(
        part: str, codes: tuple[Code, ...], before: list[str]
    ) -> list[RuleMethod]:
        if codes:
            texts = [code.text for code in codes]
            values = ", ".join(texts) if len(texts) > 1 else f"({texts[0]},)"
            is_plain = all(len(t) < 70 and not set(t) & set("*:[ ") for t in texts)
            result = (
                returning(texts, 2) if is_plain else statement(f"return {values}", 2)
            )
            return [
                RuleMethod(infer, [*local_imports(codes, 2, imports), *before, result])
            ]
        if by_function:
            return [RuleMethod(infer, [by_function, f"return _rt.{part}s_of(*_metas)"])]
        return [] if op.outputs else [RuleMethod(infer, ["return ()"])]

    methods = []
    if shape.checks:
        checks = [
            statement(f"_rt.check({code.text}, {string_literal(text)})", 2)
            for code, text in shape.checks
        ]
        codes = [code for code, _ in shape.checks]
        matching = local_imports(codes, 2, imports) + _matching(op, name, codes, False)
        methods.append(
            RuleMethod(types.header("check", params, "None", 1), matching + checks)
        )
    if shape.update_if:
        imports.update(shape.update_if.imports)
        answer = statement(f"return {shape.update_if.text}", 2)
        methods.append(
            RuleMethod(types.header("update_if", params, "Value", 1), [answer])
        )
    methods += method("shape", shape.shapes, _matching(op, name, shape.shapes, True))
    patterns = [
        lay_out(Group(f"{field} = {{", items, "}"), 1)
        for field, pattern in (("pattern", shape.pattern), ("results", shape.results))
        if (items := [literal(sizes, f'"{key}": ') for key, sizes in pattern.items()])
    ]
    constants = [
        lay_out(literal(value, f"{field} = "), 1)
        for field, value in zip(("accepts", "common", "unify"), dtype, strict=False)
        if value and value != "equal"
    ]
    constants += ["is_boolean = True"] * dtype.is_boolean
    source = f"By `{op.rule.name}`." if op.rule else "As the formula gives them."
    like = "As those of the tensors that they are the gradients of."
    fallback = like if shape.shapes and not shape.text else source
    steps = op.spec.infer_meta.dtype
    dtype_doc = ", ".join(step.value.text for step in steps) or (
        "As the inputs promote." if dtype.dtypes and shape.text else fallback
    )
    return (
        RuleClass(
            plain(f"class {name}Shape(_rt.ShapeRule):", 0),
            docstring(shape.text or fallback),
            patterns,
            methods,
        ),
        RuleClass(
            plain(f"class {name}Dtype(_rt.DtypeRule):", 0),
            docstring(dtype_doc),
            constants,
            method("dtype", dtype.dtypes, []),
        ),
    )


def _matching(op: Op, name: str, codes: Iterable[Code], always: bool) -> list[str]:
    """The statements that bind the sizes which `codes` use."""
    pattern = op.shape.pattern
    if not pattern:
        return []
    used = {each for code in codes for each in code.reads}
    sizes = [size for size in (BATCH, *size_names(op.shape)) if size in used]
    if not (sizes or always):
        return []
    arguments = [f"{name}Shape.pattern", *pattern, *["strict=True"] * bool(op.twin_of)]
    lines = [plain(Group(f"{'_sizes = ' * bool(sizes)}_rt.match(", arguments), 2)]
    for size in sizes:
        key = literal("..." if size == BATCH else size)
        lines.append(statement(f"{size} = _sizes[{key}]", 2))
    return lines


def without_repeats(classes: list[RuleClass]) -> list[RuleClass]:
    """Each class that equals an earlier one as another name for it, which loads faster."""
    first: dict[str, str] = {}
    kept = []
    for each in classes:
        name, _, rest = each.header.removeprefix("class ").partition("(")
        lines = [rest, each.doc, *each.constants]
        for header, statements in each.methods:
            lines += [header, *statements]
        body = "\n".join(lines).replace(f"({name}.pattern", "(")
        alias = f"{name} = {first.setdefault(body, name)}"
        is_repeat = first[body] != name and len(alias) <= WIDTH
        kept.append(RuleClass(alias, "", [], []) if is_repeat else each)
    return kept
