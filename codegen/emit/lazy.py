"""The lazy wrappers, which stand in for the eager ones while a function is captured."""

from __future__ import annotations

from typing import NamedTuple

from opwright.codegen.emit import types
from opwright.codegen.emit.layout import Group, plain, tuple_of
from opwright.codegen.model.resolved import Op


class LazyWrapper(NamedTuple):
    header: str
    key: str  # the statement that says which calls infer alike
    body: str


def wrapper(op: Op) -> LazyWrapper:
    definition = f"_defs.{op.name}"
    inputs, attrs = [p.name for p in op.inputs], [attr.name for attr in op.attrs]
    parts = [definition]
    for p in op.inputs:
        is_plain = not (p.is_list or p.optional)
        parts.append(f"{p.name}._meta" if is_plain else f"_rt.metas_key({p.name})")
    parts += [f"_rt.spelled({name})" for name in attrs]
    params = ["_graph: _rt.Graph", *types.untyped(op.arguments)]
    passed = [definition, "_key", tuple_of(inputs), tuple_of(attrs)]
    return LazyWrapper(
        types.header(f"{op.name}_lazy", params, "Value"),
        plain(Group("_key = (", parts) if parts[1:] else f"_key = ({definition},)", 2),
        plain(Group("return _graph.call(", passed)),
    )
