"""Where a tensor meets a Python number beyond its dtype's range, as in `x / 65536`.

As a `float16` that number would be infinite, and spoil a result that fits. So it is
not made a tensor, which keeps the call from any plan for that dtype. The op runs in a
dtype that holds the number, and its results are rounded once. So it does for such an
attribute.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from opwright.runtime.core.attributes import has_tensors
from opwright.runtime.core.dtypes import (
    FLOAT32,
    FLOAT64,
    DType,
    expand_kinds,
    is_beyond,
    name_of,
    promote,
    widened,
)
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.formulas import cast_like, infer, metas_of
from opwright.runtime.core.inference import Resolved
from opwright.runtime.core.keys import spelled
from opwright.runtime.core.library import std
from opwright.runtime.core.memo import remember
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Input, Op, Values
from opwright.runtime.core.operands import constant, with_numbers
from opwright.runtime.core.sizes import Size
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import arranged, flatten, map_tensors

_KEPT = 1024


class _Widening(NamedTuple):
    inputs: list[Any]  # flat: for a number its tensor, and for a tensor its new meta
    outputs: Values  # the metas that the results are rounded to


_known: dict[Any, _Widening] = {}


def in_wider_dtype(
    op: Op, inputs: Values, attrs: Values, compute: Callable[[Values], Values]
) -> Values:
    """The outputs of a call among whose inputs `operands` has left a number."""
    flat = flatten(inputs)
    if has_tensors(attrs) or any([isinstance(each, Size) for each in flat]):
        found = _widening(op, inputs, attrs)
    else:
        forms = map_tensors(lambda x: getattr(x, "_meta", None) or spelled(x), inputs)
        key = op, spelled(attrs), *[tuple(f) if type(f) is list else f for f in forms]
        found = _known.get(key) or remember(
            _known, key, _widening(op, inputs, attrs), _KEPT
        )
    wide = [
        cast_like(old, new) if isinstance(old, TensorBase) else new
        for old, new in zip(flat, found.inputs, strict=True)
    ]
    return tuple(map(cast_like, compute(arranged(wide, inputs)), found.outputs))


def has_attr_beyond(op: Op, call: Resolved) -> bool:
    """Whether the kernel would compute in a dtype that cannot hold an attribute."""
    return any(
        is_beyond(call.attrs[at], widened(meta.dtype) if op.accumulate else meta.dtype)
        for at in op.per_call
        if op.attrs[at].keyed
        for meta in flatten(call.inputs)
    )


def dtype_for_attrs(op: Op, metas: Values, attrs: Values) -> DType | None:
    """What a kernel or a mapper must compute in, if its inputs cannot hold an attribute."""
    if not op.per_call:
        return None
    places = [
        (p, meta)
        for p, given in zip(op.inputs, metas, strict=True)
        for meta in flatten([given])
        if meta.inexact and not (op.keeps_dtype or op.view)
    ]
    held = {widened(m.dtype) if op.accumulate else m.dtype for _, m in places}
    numbers = {op.attrs[at].name: attrs[at] for at in op.per_call}
    beyond = {k: n for k, n in numbers.items() if any(is_beyond(n, d) for d in held)}
    if not beyond:
        return None
    wide = _wide_enough(beyond.values())
    if all(_accepts(op, p, promote(meta.dtype, wide)) for p, meta in places):
        return wide
    for (name, number), dtype in itertools.product(beyond.items(), held):
        _refuse_if_lost(name, number, dtype, wide)
    return None


def at_least(dtype: DType | None, meta: TensorMeta) -> TensorMeta:
    is_kept = dtype is None or not meta.inexact
    return meta if is_kept else meta.replace(dtype=promote(meta.dtype, dtype))


def _wide_enough(numbers: Iterable[Any]) -> DType:
    return FLOAT64 if any(is_beyond(each, FLOAT32) for each in numbers) else FLOAT32


def _refuse_if_lost(name: str, number: Any, dtype: DType, wide: DType) -> None:
    if not isinstance(number, Size) and is_beyond(number, dtype, wholly=True):
        raise ArgumentError(
            f"{name} is beyond the range of {dtype}, and the op cannot run in {wide} "
            "instead"
        )


def _widening(op: Op, inputs: Values, attrs: Values) -> _Widening:
    metas = metas_of(with_numbers(op, inputs, rounds=True))
    outputs = infer(op, metas, attrs)
    places = [
        (p, value, meta)
        for p, given, held in zip(op.inputs, inputs, metas, strict=True)
        for value, meta in zip(flatten([given]), flatten([held]), strict=True)
    ]
    numbers = [each for each in places if not isinstance(each[1], TensorBase)]
    wide = _wide_enough([number for _, number, _ in numbers])
    can_widen = not (op.updates or op.view) and all(
        _accepts(op, p, promote(meta.dtype, wide))
        for p, _, meta in places
        if meta.inexact
    )
    for p, number, meta in () if can_widen else numbers:
        _refuse_if_lost(p.name, number, meta.dtype, wide)

    def widen(p: Input, value: Any, meta: Any) -> Any:
        dtype = promote(meta.dtype, wide) if can_widen and meta.inexact else meta.dtype
        if isinstance(value, TensorBase):
            return meta.replace(dtype=dtype)
        exact = constant(p.name, value, dtype, meta.device)
        if not isinstance(value, Size):
            return exact
        # A size that turns out to be within `float16` is rounded, as it is eagerly.
        near = constant(p.name, value, meta.dtype, meta.device).to(dtype=dtype)
        return std.where(abs(near - exact) <= abs(exact) * 2**-11, near, exact)

    return _Widening([widen(*place) for place in places], outputs)


def _accepts(op: Op, p: Input, dtype: DType) -> bool:
    accepts = p.dtypes or op.dtype.accepts
    return not accepts or name_of(dtype) in expand_kinds(accepts)
