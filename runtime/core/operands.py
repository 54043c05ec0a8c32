"""Turning what a caller passes for an op's inputs into tensors."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core.creation import asarray, tensor
from opwright.runtime.core.dtypes import (
    FLOAT64,
    NUMBER_DTYPES,
    DType,
    is_beyond,
    is_inexact,
    promote,
    real,
)
from opwright.runtime.core.errors import ArgumentError, OpError, blame
from opwright.runtime.core.inference import common_dtype
from opwright.runtime.core.library import std
from opwright.runtime.core.memo import remember
from opwright.runtime.core.op import Input, Op, Values
from opwright.runtime.core.sizes import Size
from opwright.runtime.core.storage import Storage
from opwright.runtime.core.tape import recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import flatten
from opwright.runtime.core.views import fresh

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

_CONSTANTS_KEPT = 1024
_REMEMBERED = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32])
_constants: dict[Any, list[tuple[int, Tensor]]] = {}


def operands(op: Op, *values: Any) -> Any:
    """A tensor, a list of tensors or None for each input of `op`.

    A number that is beyond the range of its dtype stays a number: see `widening`.
    """
    # Where all are tensors or plain numbers, the numbers' tensors are remembered.
    key: list[Any] = [op]
    for value in values:
        kind = type(value)
        if kind in _REMEMBERED:
            # 0.0 and -0.0 are equal; their texts differ.
            key += kind, value or str(value)
        elif isinstance(value, TensorBase) and value._data is not None:
            key.append(value._meta.dtype_and_device)
        else:
            return _converted(op, values)
    made = _constants.get(remembered := tuple(key))
    if made is None:
        pairs = enumerate(zip(values, _converted(op, values), strict=True))
        made = [(at, new) for at, (old, new) in pairs if new is not old]
        if not (made and _is_exposed(op)):
            remember(_constants, remembered, made, _CONSTANTS_KEPT)
    if not made:
        return values
    tensors = list(values)
    for at, each in made:
        tensors[at] = each
    return tuple(tensors)


def pair(op: Op, x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """`operands` for two inputs, which is quicker still for a tensor and a number."""
    second = isinstance(x, TensorBase)
    number, other = (y, x) if second else (x, y)
    kind = type(number)
    if kind in _REMEMBERED and isinstance(other, TensorBase):
        form, text = other._meta.dtype_and_device, number or str(number)
        key = (op, form, kind, text) if second else (op, kind, text, form)
        if made := _constants.get(key):
            return (x, made[0][1]) if second else (made[0][1], y)
        if kind is float and number != 1 and not _is_exposed(op):
            # A new number, as from a schedule, gets the dtype that any other would.
            like = pair(op, x, 1.0)[1] if second else pair(op, 1.0, y)[0]
            if is_inexact(like.dtype) and not is_beyond(number, like.dtype):
                new = constant("", number, like.dtype, like.device)
                remember(_constants, key, [(int(second), new)], _CONSTANTS_KEPT)
                return (x, new) if second else (new, y)
    both: tuple[Tensor, Tensor] = operands(op, x, y)
    return both


def _is_exposed(op: Op) -> bool:
    """Whether a write could reach the tensor that was made for a number."""
    return bool(op.view or op.updates)


def _converted(op: Op, values: Values) -> Values:
    try:
        values = _with_every_digit(op, values)
        given = [_operand(p, value) for p, value in zip(op.inputs, values, strict=True)]
        if all(isinstance(each, TensorBase) for each in flatten(given)):
            return tuple(given)
        return with_numbers(op, given, op.keeps_dtype)
    except OpError as error:
        blame(error, op.qualified_name)
        raise


def _peers(op: Op) -> Collection[str]:
    """The inputs that are combined with each other."""
    return op.dtype.common or [p.name for p in op.inputs if not p.dtypes]


def _with_every_digit(op: Op, values: Values) -> Values:
    """`values`, where no list or NumPy scalar will be rounded without need."""
    if not any([isinstance(value, list | tuple | np.generic) for value in values]):
        return values
    peers = _peers(op)
    pairs = list(zip(op.inputs, values, strict=True))
    dtypes = {
        real(each.dtype)
        for p, value in pairs
        if p.name in peers
        for each in (value if p.is_list and type(value) in (list, tuple) else [value])
        if isinstance(each, TensorBase | np.ndarray)
    }

    def kept(value: Any) -> Any:
        if isinstance(value, np.generic) and not dtypes:
            return np.asarray(value)  # it has no tensor to take a dtype from
        if isinstance(value, list | tuple) and FLOAT64 in dtypes:
            with suppress(OpError):  # `_single` says what is wrong
                if is_inexact(dtype := asarray(value).dtype):
                    return asarray(value, promote(dtype, FLOAT64))
        return value

    def each_kept(p: Input, value: Any) -> Any:
        if not p.is_list:
            return kept(value)
        return list(map(kept, value)) if isinstance(value, list | tuple) else value

    return tuple(each_kept(p, v) if p.name in peers else v for p, v in pairs)


def _operand(p: Input, value: Any) -> Any:
    if value is None and p.optional:
        return None
    if not p.is_list:
        return _single(p.name, value)
    if not isinstance(value, list | tuple):
        raise ArgumentError(
            f"{p.name} must be a list of tensors, not {type(value).__name__}"
        )
    return [_single(f"{p.name}[{index}]", each) for index, each in enumerate(value)]


def _single(name: str, value: Any) -> Any:
    """A tensor, or a number whose dtype depends on the other inputs."""
    if isinstance(value, TensorBase):
        given: Any = value
        return fresh(given)
    if isinstance(value, np.generic) and type(value.item()) in NUMBER_DTYPES:
        return value.item()
    if type(value) in NUMBER_DTYPES or isinstance(value, Size):
        return value
    try:
        return asarray(value)
    except OpError as error:
        blame(error, f"{name} must be a tensor, an array or a number")
        raise


def with_numbers(op: Op, given: Sequence[Any], rounds: bool) -> Values:
    """Give each number the dtype of the inputs that it will be combined with.

    One that is beyond that dtype gets it only with `rounds`.
    """
    tensors = [each for each in flatten(given) if isinstance(each, TensorBase)]
    device = tensors[0].device if tensors else "cpu"
    peers = _peers(op)
    group = flatten(v for p, v in zip(op.inputs, given, strict=True) if p.name in peers)
    shared = common_dtype(op, [getattr(each, "dtype", each) for each in group])

    def convert(p: Input, value: Any) -> Any:
        if isinstance(value, list):
            return [convert(p, each) for each in value]
        if value is None or isinstance(value, TensorBase):
            return value
        dtype = shared if p.name in peers else promote(value)
        # An op with a place, such as `arange`, computes with a number's every digit.
        if type(value) is float and op.takes_place and p.name not in peers:
            dtype = FLOAT64
        # A tensor that was made from a tiny number must still compare equal to it.
        if not rounds and is_beyond(value, dtype, wholly=op.dtype.is_boolean):
            return value
        return constant(p.name, value, dtype, device)

    return tuple(map(convert, op.inputs, given))


def constant(name: str, number: Any, dtype: DType, device: str) -> Tensor:
    if isinstance(number, Size):
        return std.full((), number, dtype, device)
    try:
        result = tensor(number, dtype, device)
    except OpError as error:
        blame(error, name)
        raise
    # With a storage of its own, it is never handed out as if it were a new result.
    result._storage = Storage()
    result._storage.literal = True
    return result


def unpacked(tensors: Any) -> tuple[Any, list[Any]]:
    """The key and the arrays of a `Tensor[]` input. It fails if autodiff is needed."""
    found, data = [], []
    if type(tensors) is not list and type(tensors) is not tuple:
        raise TypeError(tensors)
    for each in tensors:
        if each._node and recording():
            raise LookupError
        found.append(each._key)
        data.append(each._data)
    return tuple(found), data
