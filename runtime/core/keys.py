"""Arguments as parts of keys, equal only where calls mean the same."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright.runtime.core.dtypes import NUMBER_DTYPES
from opwright.runtime.core.sizes import Size


def signed_repr(number: Any) -> str:
    """`repr`, which tells 0.0 from -0.0, and also the two signs of NaN apart."""
    text = repr(number)
    if "nan" in text and isinstance(number, float | complex | np.inexact):
        before, after = ("-" * bool(np.signbit(p)) for p in (number.real, number.imag))
        return before + text + after
    return text


def frozen(value: Any) -> Any:
    """A list attribute as part of a plan's key."""
    return tuple(value) if type(value) is list else value


def exact(number: Any) -> Any:
    """Numbers as part of a plan's key. 1 and 1.0 differ there, as do 0.0 and -0.0."""
    kind = type(number)
    if (kind is float or kind is int) and number:
        return kind, number
    if kind is list or kind is tuple:
        return tuple(map(exact, number))
    return (kind, signed_repr(number)) if kind in NUMBER_DTYPES else kind


def list_key(tensors: Any) -> Any:
    """A `Tensor[]` input as part of a plan's key."""
    if type(tensors) is not list and type(tensors) is not tuple:
        raise TypeError(tensors)
    return tuple([each._key for each in tensors])


def spelled(value: Any) -> Any:
    """An attribute as part of a traced call's key. Numbers differ as in `exact`."""
    kind = type(value)
    if kind is int or kind is str or value is None or kind is type:
        return value
    if kind is tuple or kind is list:
        for each in value:
            if type(each) is not int:
                return tuple(map(spelled, value))
        return tuple(value)
    if kind is bool or isinstance(value, np.dtype):
        return kind, value
    if kind is float or isinstance(value, complex | Size):
        return kind, signed_repr(value)
    raise TypeError(value)


def metas_key(tensors: Any) -> Any:
    """An optional input, or a list of tensors, as part of a traced call's key."""
    if type(tensors) is list:
        return tuple([each._meta for each in tensors])
    return None if tensors is None else tensors._meta
