"""Remembering what has been worked out for one kind of call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from opwright.runtime.core.capturing import spelled
from opwright.runtime.core.op import Op, Values
from opwright.runtime.core.sizes import Size
from opwright.runtime.core.tensor import TensorBase

Found = TypeVar("Found")

CALLS_KEPT = 4096
_known: dict[Any, Any] = {}


class _Unique(Exception):
    """The call holds a named size or a tensor, and so stands for no other."""


def key_of(op: Op, inputs: Values, attrs: Values) -> Any:
    """What calls with equal metas and attributes share, or None."""
    try:
        return op, _metas(inputs), _exactly(attrs) if attrs else ()
    except _Unique:
        return None


def remembered(
    work: Callable[..., Found], op: Op, inputs: Values, attrs: Values, *flags: bool
) -> Found:
    """`work(op, inputs, attrs, *flags)`, which reads only the metas of `inputs`."""
    key = key_of(op, inputs, attrs)
    if key is None:
        return work(op, inputs, attrs, *flags)
    key = work, key, flags
    found: Found = _known.get(key, _known)
    if found is _known:
        found = work(op, inputs, attrs, *flags)
        if len(_known) >= CALLS_KEPT:
            _known.clear()
        _known[key] = found
    return found


def _metas(values: Any) -> Values:
    metas: list[Any] = []
    for value in values:
        if type(value) is list:
            metas.append(_metas(value))
        elif value is not None and value._meta.symbolic:
            raise _Unique
        else:
            metas.append(None if value is None else value._meta)
    return tuple(metas)


def _exactly(values: Values) -> Values:
    keys: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is int or value is None:
            keys.append(value)
        elif kind is bool:
            keys.append((bool, value))
        elif kind is tuple:
            keys.append(_exactly(value))
        elif isinstance(value, Size | TensorBase):
            raise _Unique
        else:
            keys.append(spelled(value))
    return tuple(keys)
