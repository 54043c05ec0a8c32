"""Op definitions, and the shape and dtype classes that they refer to."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from opwright.codegen.analyse.inference import BATCH, size_names
from opwright.codegen.analyse.scope import string_literal
from opwright.codegen.emit import types
from opwright.codegen.emit.imports import local_imports
from opwright.codegen.emit.layout import (
    WIDTH,
    Group,
    Item,
    docstring,
    lay_out,
    literal,
    plain,
    returning,
    statement,
    tuple_of,
)
from opwright.codegen.model.resolved import Attr, Code, Input, Kernel, Op, Output


class Definition(NamedTuple):
    name: str
    fields: list[str]


class RuleMethod(NamedTuple):
    header: str
    body: list[str]


class RuleClass(NamedTuple):
    header: str
    doc: str
    constants: list[str]
    methods: list[RuleMethod]


def class_names(ops: Iterable[Op]) -> dict[str, str]:
    """`pairwise_sq` as `PairwiseSq`, with underscores added until it is unique."""
    names: dict[str, None] = {}
    found = {}
    for op in ops:
        name = "".join([part[:1].upper() + part[1:] for part in op.name.split("_")])
        while name in names:
            name += "_"
        names[name], found[op.name] = None, name
    return found


def stage_name(op: Op, kernel: Kernel) -> str:
    variant = kernel.name.partition(".")[2]
    return f"{op.name}_kernel_{variant}" if variant else f"{op.name}_kernel"


def _record(record: Input | Attr | Output, positional: int) -> Item:
    # `1 == 1.0 == True`, so the text of a default is part of the cache's key.
    return _spelled(record, positional, repr(record[2]))


@lru_cache(maxsize=None, typed=True)
def _spelled(record: Any, positional: int, default: str) -> Item:
    """A constructor call that leaves out the fields which have their defaults."""
    items = [literal(value) for value in record[:positional]]
    if items[-1] == "...":
        items.pop()
    for name, value in zip(
        record._fields[positional:], record[positional:], strict=True
    ):
        if value != record._field_defaults[name]:
            items.append(literal(value, f"{name}="))
    call = Group(f"{type(record).__name__}(", items)
    return str(call) if len(str(call)) < WIDTH - 9 else call


def _kernel(op: Op, kernel: Kernel) -> Group:
    items = [literal(kernel.name)]
    if kernel.function is None:
        items.append(f"stage=_kernels.{stage_name(op, kernel)}")
    else:
        items.append(literal(kernel.function.module, "module="))
        if list(kernel.function.params) != op.arguments:
            items.append(literal(kernel.function.params, "params="))
    for name in "tensors", "host", "open_dtype", "fresh", "silent":
        if value := getattr(kernel, name):
            items.append(literal(value, f"{name}="))
    if kernel.helpers is not None:
        items.append(literal(kernel.helpers, "helpers="))
    return Group("Kernel(", items)


def definition(op: Op, class_name: str) -> Definition:
    spec = op.spec
    fields: list[Item] = [
        literal(op.name),
        literal(types.summary(op), "doc="),
        literal(os.path.basename(spec.span.source.path), "spec_file="),
    ]
    for name, items in (
        ("inputs=", [_record(p, 1) for p in op.inputs]),
        ("attrs=", [_record(p, 3) for p in op.attrs]),
        ("outputs=", [_record(p, 1) for p in op.outputs]),
        ("kernels=", [_kernel(op, kernel) for kernel in op.kernels]),
    ):
        if items:
            fields.append(tuple_of(items, name))
    fields.append(f"shape=_inference.{class_name}Shape")
    fields.append(f"dtype=_inference.{class_name}Dtype")
    for name, value in (
        ("has_formula=", bool(op.formula)),
        ("has_batch=", bool(op.batch)),
        ("backward=", op.backward),
        ("forward=", op.link and op.link.forward),
        ("gradient_of=", op.gradient_of),
        ("sources=", op.link and tuple(map(tuple, op.link.arguments))),
        ("targets=", op.link and op.link.targets),
        ("inplace=", op.inplace),
        ("updates=", op.updates),
        ("view=", op.view),
        ("align=", op.align),
        ("accumulate=", spec.accumulate and not op.twin_of),
        ("elementwise=", op.elementwise),
        ("stackable=", op.stackable),
        ("random=", spec.random),
        ("primitive=", spec.primitive and spec.primitive.text),
        ("twin_of=", op.twin_of),
        ("select=", op.select),
        ("mappers=", () if op.twin_of else tuple((t, e.text) for t, e in spec.mapper)),
        ("pattern=", not op.twin_of and spec.pattern and spec.pattern.text),
    ):
        if value:
            fields.append(literal(value, name))
    return Definition(op.name, [lay_out(field, 1, ",") for field in fields])


def rule_classes(op: Op, name: str, imports: set[str]) -> tuple[RuleClass, RuleClass]:
    shape, dtype = op.shape, op.dtype
    params: list[Item] = [f"{argument}: Value" for argument in op.arguments]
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
    return lines + [
        f'{size} = _sizes["{"..." if size == BATCH else size}"]' for size in sizes
    ]
