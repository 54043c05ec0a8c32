"""The shapes that the inputs of an op broadcast to, which its primitive must be given."""

from __future__ import annotations

from collections.abc import Callable

from opwright.runtime.core.attributes import attr_leaves
from opwright.runtime.core.errors import ShapeError
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.shapes import broadcast, match
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.nodes import Value
from opwright.runtime.rules.indexing import picked, sliced


def spread(op: Op, inputs: Values, attrs: Values) -> Values:
    """The metas that the inputs of `op` have once they are broadcast."""
    if rule := BY_RULE.get(op.qualified_name):
        return rule(*inputs, *attrs)
    metas = flatten(inputs)
    if all([meta is metas[0] for meta in metas]):
        return inputs
    pattern = op.shape.pattern
    if op.elementwise and not pattern:
        return _alike(inputs)
    named = dict(zip(op.arguments, inputs, strict=False))
    common: Shape = match(pattern, *[named[name] for name in pattern])["..."]

    def one(name: str) -> object:
        items = pattern.get(name, ())
        if "..." not in items:
            return named[name]
        before = items.index("...")
        after = len(items) - before - 1
        return map_tensors(
            lambda m: m.replace(m.shape[:before] + common + m.shape[m.ndim - after :]),
            [named[name]],
        )[0]

    return tuple(map(one, named))


def refuse_broadcast(primitive: Op, inputs: Values, attrs: Values) -> None:
    """Make a primitive strict where it shares a shape rule that is not."""
    rule = BY_RULE.get(primitive.sibling(primitive.twin_of or "").qualified_name)
    if rule is None:
        return
    for p, given, wanted in zip(
        primitive.inputs, inputs, rule(*inputs, *attrs), strict=True
    ):
        for old, new in zip(flatten([given]), flatten([wanted]), strict=True):
            try:
                broadcast([("its place", new.shape), (p.name, old.shape)], strict=True)
            except ShapeError as error:
                raise ShapeError(f"{error}; use broadcast_p") from None


def _alike(inputs: Values) -> Values:
    shape = broadcast([("an input", meta.shape) for meta in flatten(inputs)])
    return map_tensors(lambda meta: meta.replace(shape), inputs)


def _matmul(x: TensorMeta, y: TensorMeta, *_: bool) -> Values:
    if min(x.ndim, y.ndim) < 2:  # a vector has no batch axes
        return x, y
    batch = broadcast([("x", x.shape[:-2]), ("y", y.shape[:-2])])
    return x.replace(batch + x.shape[-2:]), y.replace(batch + y.shape[-2:])


def _index_get(x: TensorMeta, indices: list[TensorMeta]) -> Values:
    return x, *_alike((indices,))


def _index_set(
    x: TensorMeta, indices: list[TensorMeta], value: TensorMeta, _: bool
) -> Values:
    return *_index_get(x, indices), value.replace(picked(x.shape, indices))


def _slice_scatter(x: TensorMeta, value: TensorMeta, *bounds: Shape) -> Values:
    if Value in map(type, attr_leaves(bounds)):  # only the run knows the place
        return x, value
    return x, value.replace(sliced(x.shape, *bounds))


# The ops with a primitive whose shape signature does not show how they broadcast.
BY_RULE: dict[str, Callable[..., Values]] = {
    "matmul": _matmul,
    "index_get": _index_get,
    "index_set": _index_set,
    "slice_scatter": _slice_scatter,
}
