"""When one call of an op, on inputs with a leading axis, serves a whole batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opwright.runtime.core.errors import OpError
from opwright.runtime.core.formulas import output_metas
from opwright.runtime.core.inference import Resolved, resolve
from opwright.runtime.core.meta import Shape, TensorMeta
from opwright.runtime.core.op import Attr, Op, Values
from opwright.runtime.core.sizes import Dim, assumptions
from opwright.runtime.core.tracing import arranged, flatten
from opwright.runtime.transforms.kinds import Kind

_SHAPES = ("new_shape", "expanded_shape")
_VAGUE = ("axes_of", "reduced_axes")  # with no axes, an op may flatten its input
_PADDING = ("expanded_shape", "repeats")  # they align with the input's last axis


class Layout(NamedTuple):
    """A call for a whole batch, whatever its size."""

    # The input tensors that need another shape: the position, whether it is batched,
    # and the shape after the batch axis.
    changes: list[tuple[int, bool, Shape]]
    attrs: Values  # with their axes shifted
    sized: list[int]  # the attributes that are shapes, and lack the batch's size
    is_lifted: bool = False  # the results keep an axis that 0-d elements were given

    def attrs_for(self, size: Dim) -> Values:
        return tuple(
            [(size, *a) if at in self.sized else a for at, a in enumerate(self.attrs)]
        )


class _Promise(NamedTuple):
    # For each input tensor, its shape after the batch axis; None if it gets none.
    shapes: Sequence[Shape | None]
    attrs: Values  # resolved for one element


def find_layout(kind: Kind, *batched: bool) -> Layout | None:
    """The layout that the op's spec promises to be right, if inference agrees."""
    op = kind.op
    if op.twin_of or any(_may_be_axis(op, attr) for attr in op.attrs):
        return None
    for promise in _promised(op, kind.resolved, batched):
        if layout := _fitted(kind, promise, batched):
            return layout
    return None


def _shifted(attr: Attr, value: Any) -> Any:
    role = attr.role[0] if attr.role else None
    if role is None or role in _SHAPES:
        return value
    if role == "repeats":
        return (1, *value)
    if type(value) is not tuple:
        return value + 1
    moved = tuple([axis + 1 for axis in value])
    return (0, *moved) if role == "permutation" else moved


def _may_be_axis(op: Op, attr: Attr) -> bool:
    """Whether a role seems to have been forgotten. Nothing else would show it."""
    is_integer = attr.type.lower().startswith(("int", "scalar"))
    is_named = any(word in attr.name for word in ("axis", "axes", "dim"))
    return is_integer and is_named and attr.role is None and attr.name != op.align


def _promised(op: Op, call: Resolved, batched: Sequence[bool]) -> Iterator[_Promise]:
    shapes = [meta.shape for meta in flatten(call.inputs)]
    roles = [(a.role, v) for a, v in zip(op.attrs, call.attrs, strict=True) if a.role]
    if not shapes:
        return
    if (op.elementwise or op.stackable) and not roles:
        trailing = [0] * len(shapes)  # the axes that come after `...`
        if op.stackable:
            given = zip(op.inputs, call.inputs, strict=True)
            trailing = [len(op.shape.pattern[p.name]) - 1 for p, meta in given if meta]
        sizes = list(zip(shapes, trailing, strict=True))
        leading = max(len(shape) - count for shape, count in sizes)
        padded = [_padded([shape], leading + count)[0] for shape, count in sizes]
        if not op.random:
            pairs = zip(padded, batched, strict=True)
            yield _Promise(
                [s if is_batched else None for s, is_batched in pairs], call.attrs
            )
        yield _Promise(padded, call.attrs)
    elif roles and not op.random:
        # A role also speaks for the inputs that must have the shape of its own.
        patterns = op.shape.pattern
        described = {name for (_, name), _ in roles}
        runs = [patterns[name] for name in described if name in patterns]
        described.update(
            name
            for name, items in patterns.items()
            if items in runs and "..." not in items
        )
        for p, value in zip(op.inputs, call.inputs, strict=True):
            if value is not None and p.name not in described:
                return
        kinds = {role for (role, _), _ in roles}
        if any(role == "unit_axes" and not value for (role, _), value in roles):
            return  # it would come to mean a batch of one
        if not any(shapes) and kinds <= {"axis_of", "reduced_axes"}:
            # To these roles a 0-d tensor has one axis, which the batch must not become.
            attrs = tuple(
                (0,) if attr.role and value == () else value
                for attr, value in zip(op.attrs, call.attrs, strict=True)
            )
            yield _Promise(_padded(shapes, 1), attrs)
        elif kinds.intersection(_PADDING):
            rank = max(len(value) for (role, _), value in roles if role in _PADDING)
            yield _Promise(_padded(shapes, rank), call.attrs)
        elif any(value != () or role not in _VAGUE for (role, _), value in roles) or (
            op.view and kinds == {"axes_of"}
        ):
            yield _Promise(shapes, call.attrs)


def _padded(shapes: list[Shape], rank: int) -> list[Shape]:
    return [(1,) * (rank - len(shape)) + shape for shape in shapes]


def _fitted(kind: Kind, promise: _Promise, batched: Sequence[bool]) -> Layout | None:
    """The layout, if its call keeps the attributes and infers a batch of the results."""
    op, given = kind.op, flatten(kind.resolved.inputs)
    layout = Layout(
        [
            (at, batched[at], shape)
            for at, shape in enumerate(promise.shapes)
            if shape is not None and (not batched[at] or len(shape) > given[at].ndim)
        ],
        tuple(map(_shifted, op.attrs, promise.attrs)),
        [at for at, a in enumerate(op.attrs) if a.role and a.role[0] in _SHAPES],
    )
    try:
        expected = flatten(kind.outputs)
        size = _unused_size([*given, *expected])
        metas = [
            meta if shape is None else meta.replace((size, *shape))
            for meta, shape in zip(given, promise.shapes, strict=True)
        ]
        attrs = layout.attrs_for(size)
        with assumptions():
            whole = resolve(op, arranged(metas, kind.inputs), attrs)
            found = flatten(output_metas(op, whole))
    except OpError:
        return None
    pairs = zip(op.attrs, whole.attrs, attrs, strict=True)
    if len(found) != len(expected) or any(a.role and x != y for a, x, y in pairs):
        return None
    if found == [meta.replace((size, *meta.shape)) for meta in expected]:
        return layout
    if any(meta.ndim for meta in given + expected) or not any(promise.shapes):
        return None
    results = zip(found, expected, strict=True)
    fits = all(
        new in (old.replace((size,)), old.replace((size, 1))) for new, old in results
    )
    return layout._replace(is_lifted=True) if fits else None


def _unused_size(metas: list[TensorMeta]) -> int:
    """A batch size that no other size, nor broadcasting, can be mistaken for."""
    sizes = {size for meta in metas for size in meta.shape if type(size) is int}
    return next(size for size in itertools.count(3, 2) if size not in sizes)
