"""The record of each op that the runtime reads."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.kernels import stage_name
from opwright.codegen.emit.layout import (
    Group,
    lay_out,
    literal,
    tuple_of,
)
from opwright.codegen.model.resolved import Attr, Input, Kernel, Op, Output, helpers_of


class Definition(NamedTuple):
    name: str
    fields: list[str]


def class_names(ops: Iterable[Op]) -> dict[str, str]:
    """`pairwise_sq` as `PairwiseSq`, with underscores added until it is unique."""
    taken: Counter[str] = Counter()
    found = {}
    for op in ops:
        name = "".join([part[:1].upper() + part[1:] for part in op.name.split("_")])
        found[op.name] = name + "_" * taken[name]
        taken[name] += 1
    return found


@cache  # most ops have the same tensors as another
def _tensors(head: str, tensors: tuple[Input | Output, ...]) -> str:
    return _line(tuple_of([_tensor(each) for each in tensors], head))


@cache
def _tensor(tensor: Input | Output) -> str:
    return _record(tensor, 1)


@cache
def _attr(attr: Attr, default: str) -> str:
    """`1 == 1.0 == True`, so the text of the default is part of the cache's key."""
    return _record(attr, 3)


@cache
def _constant(head: str, value: Any) -> str:
    return _line(literal(value, head))


def _line(field: str) -> str:
    return lay_out(field, 1, ",")


def _record(record: Input | Attr | Output, positional: int) -> str:
    """A constructor call that leaves out the fields which have their defaults."""
    items = [literal(value) for value in record[:positional]]
    if items[-1] == "...":
        items.pop()
    for name, value in zip(
        record._fields[positional:], record[positional:], strict=True
    ):
        if value != record._field_defaults[name]:
            items.append(literal(value, f"{name}="))
    return Group(f"{type(record).__name__}(", items)


def _kernel(op: Op, kernel: Kernel) -> Group:
    items = [literal(kernel.name)]
    if kernel.function is None:
        items.append(f"stage=_kernels.{stage_name(op, kernel)}")
    else:
        items.append(literal(kernel.function.module, "module="))
        if kernel.function.params != op.arguments:
            items.append(literal(kernel.function.params, "params="))
    for name in "tensors", "host", "open_dtype", "fresh", "silent":
        if value := getattr(kernel, name):
            items.append(literal(value, f"{name}="))
    if kernel.helpers is not None:
        items.append(literal(kernel.helpers, "helpers="))
    return Group("Kernel(", items)


def definition(op: Op, class_name: str) -> Definition:
    spec = op.spec
    attrs = [_attr(attr, repr(attr.default)) for attr in op.attrs]
    kernels = [_kernel(op, kernel) for kernel in op.kernels]
    fields = [
        f'"{op.name}",',
        _line(literal(types.summary(op), "doc=")),
        _constant("spec_file=", os.path.basename(spec.span.source.path)),
        _tensors("inputs=", op.inputs) if op.inputs else "",
        _line(tuple_of(attrs, "attrs=")) if attrs else "",
        _tensors("outputs=", op.outputs) if op.outputs else "",
        _line(tuple_of(kernels, "kernels=")) if kernels else "",
        f"shape=_inference.{class_name}Shape,",
        f"dtype=_inference.{class_name}Dtype,",
    ]
    for name, value in (
        ("has_formula=", bool(op.formula)),
        ("helpers=", helpers_of([step.value for step in op.formula])),
        ("has_batch=", bool(op.batch)),
        ("backward=", op.backward),
        ("forward=", op.forward),
        ("gradient_of=", op.gradient_of),
        ("sources=", op.link and op.link.arguments),
        ("targets=", op.link and op.link.targets),
        ("inplace=", op.inplace),
        ("updates=", op.updates),
        ("view=", op.view),
        ("align=", op.align),
        ("accumulate=", spec.accumulate and not op.twin_of),
        ("keeps_dtype=", spec.keeps_dtype),
        ("elementwise=", op.elementwise),
        ("stackable=", op.stackable),
        ("random=", spec.random),
        ("fusion=", not op.twin_of and spec.fusion),
        ("slow=", not op.twin_of and spec.slow),
        ("primitive=", spec.primitive and spec.primitive.text),
        ("twin_of=", op.twin_of),
        ("select=", op.select),
        ("mappers=", () if op.twin_of else tuple((t, e.text) for t, e in spec.mapper)),
        ("pattern=", not op.twin_of and spec.pattern and spec.pattern.text),
    ):
        if value:
            fields.append(_constant(name, value))
    return Definition(op.name, list(filter(None, fields)))
