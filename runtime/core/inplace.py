"""The in-place forms of ops: compute as usual, then store the result.

Where a target `is_plain`, the store is a copy between arrays. A wrapper makes that
itself for a small result, with `is_storable` and `stored`. All else goes to `overwrite`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.backends import Array, quiet
from opwright.runtime.core.dispatch import Result, apply
from opwright.runtime.core.dtypes import fits_kind
from opwright.runtime.core.errors import (
    ArgumentError,
    DTypeError,
    GradientError,
    ShapeError,
)
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.shapes import same_shape
from opwright.runtime.core.staging import under_way
from opwright.runtime.core.storage import alias, mark_written
from opwright.runtime.core.tape import Node, leaf_of, recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten, map_tensors, newest_trace
from opwright.runtime.core.views import (
    fresh,
    is_plain,
    link,
    reparent,
    take_value,
    write_all,
)

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_FEW = 2**12  # elements; to copy more costs more than to find the ufunc


def is_storable(target: Any, meta: TensorMeta, source: Node | None = None) -> bool:
    """Whether a wrapper may copy a result with this meta and history to `target`."""
    is_fit = meta is target._meta and target._data.size <= _FEW and is_plain(target)
    return is_fit and not (source and recording())


def stored(op: Op, target: Tensor, data: Array) -> Tensor:
    """`target`, which is storable, with these elements."""
    target._data[...] = data
    mark_written(target, op.inplace_name)
    return target


def overwrite(op: Op, *arguments: Any) -> Result:  # type: ignore[type-var]
    """Apply `op`, and store each result in the input that its spec pairs it with."""
    result: Result = op.visible(_as_planned(op, arguments) or _in_full(op, arguments))
    return result


@cache
def _destinations(op: Op) -> dict[str, int]:
    """For each output, the argument that takes it."""
    return {output: op.arguments.index(source) for source, output in op.inplace}


def _as_planned(op: Op, arguments: Values) -> Values:
    """The outputs of a planned call that only stores each as it is, or else nothing."""
    read, places, targets = op.reader, _destinations(op), []
    try:
        plan: Any = op.plans[read.key(*arguments)]
        for at, meta in enumerate(plan.outputs):
            targets.append(target := arguments[places[op.outputs[at].name]])
            if target is not meta and not (target._meta is meta and is_plain(target)):
                return ()
    except (AttributeError, KeyError, TypeError):
        return ()
    if op.random or under_way or (read.is_tracked(*arguments) and recording()):
        return ()
    if (fusion := plan.fusion) and targets:
        count = len(op.inputs)
        attrs = plan.attrs_for(op, arguments[count:])
        if fusion.overwrite(arguments[:count], attrs, flatten(targets)):
            return tuple(targets)
    if not (runner := plan.runner):
        return ()
    # A ufunc can write into its input, but with other strides it rounds otherwise.
    is_ufunc = type(runner.run) is np.ufunc and not op.per_call
    is_exact = not fusion or fusion.is_exact
    if is_ufunc and is_exact and target._data.flags.c_contiguous:
        quiet().run(runner.run, *read.arrays(*arguments), out=target._data)
        mark_written(target, op.inplace_name)
        return (target,)
    if not plan.direct:
        return ()
    try:
        results = runner.arrays(read.arrays(*arguments))
    except Exception:
        return ()  # the long way says what is wrong
    for at, data in enumerate(results):
        if data is not None:
            stored(op, targets[at], data)
    return tuple(targets)


def _in_full(op: Op, arguments: Values) -> Values:
    writer, places = op.inplace_name, _destinations(op)
    passed = list(arguments)
    for at in places.values():
        if op.inputs[at].is_list and isinstance(passed[at], tuple):
            passed[at] = list(passed[at])
        for target in flatten([passed[at]]):
            if not isinstance(target, TensorBase):
                raise ArgumentError(
                    f"{writer}: {op.arguments[at]} is changed in place, so it must be "
                    f"a Tensor, not {type(target).__name__}"
                )
    targets = {output: passed[at] for output, at in places.items()}
    if _is_remembered(arguments):  # the gradient may read the old value
        copies = {id(t): std.assign(t) for t in flatten(targets.values())}
        passed = list(map_tensors(lambda each: copies.get(id(each), each), passed))
    if len(op.outputs) == 1 and not op.name.endswith("_"):
        outputs = [op.function(*passed)]
    else:
        outputs = list(apply(op, tuple(passed)))
    stores = []
    for index, out in enumerate(op.outputs):
        target = targets.get(out.name)
        if target is not None and outputs[index] is not None:
            pairs = zip(flatten([target]), flatten([outputs[index]]), strict=True)
            stores += [(old, _storable(writer, old, new)) for old, new in pairs]
            outputs[index] = target
    write_all(stores, writer)
    return tuple(outputs)


def rebind(op: Op, target: Tensor, *attrs: Any) -> Tensor:
    """The in-place form of an op that changes shape or dtype: `target` becomes it."""
    writer = op.inplace_name
    if not isinstance(target, TensorBase):
        raise ArgumentError(f"{writer} needs a Tensor, not {type(target).__name__}")
    leaf = leaf_of(fresh(target))
    if leaf and not leaf.frozen and recording():
        raise GradientError(
            f"{writer} cannot change a leaf that requires a gradient; do it under "
            "no_grad()"
        )
    old = alias(target)
    result: Tensor = op.function(old, *attrs)
    if trace := newest_trace([result]):
        trace.adopt(target)
    mark_written(target, writer)
    reparent(target, old)
    take_value(target, result)
    target._view = None
    if result._key:
        target._leaf = leaf and leaf.changed_by(op, attrs, result._meta)
    if leaf and result._key and not leaf.frozen:
        target._node = target._leaf
    elif result._view:
        link(target, *result._view[:3])
    return target


def _is_remembered(arguments: Sequence[Any]) -> bool:
    """Whether a graph or a trace may hold on to the arguments of this call."""
    for each in arguments:
        if isinstance(each, TensorBase):
            if each._key is None or (each._node and recording()):
                return True
        elif isinstance(each, (list, tuple)):
            if _is_remembered([t for t in each if isinstance(t, TensorBase)]):
                return True
    return False


def _storable(writer: str, target: Tensor, value: Tensor) -> Tensor:
    if value._meta is target._meta:
        return value
    if not same_shape(value.shape, target.shape):
        raise ShapeError(
            f"{writer}: the result has shape {list(value.shape)}, and cannot be stored "
            f"in a tensor of shape {list(target.shape)}"
        )
    if not fits_kind(value.dtype, target.dtype):
        raise DTypeError(
            f"{writer}: the result is {value.dtype}, and cannot be stored as "
            f"{target.dtype}"
        )
    return std.cast(value, target.dtype)
