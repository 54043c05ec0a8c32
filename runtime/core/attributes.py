"""Turning what a caller passes for an attribute into its canonical value.

Values that compare equal mean the same, since plans are looked up by equality.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from opwright.runtime.core.backends import as_device
from opwright.runtime.core.dtypes import NUMBER_DTYPES, as_dtype
from opwright.runtime.core.errors import ArgumentError, GradientError, OpError
from opwright.runtime.core.op import Attr, Values
from opwright.runtime.core.sizes import Real, Size
from opwright.runtime.core.tape import recording
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.views import fresh


def attr_leaves(attrs: Values) -> Iterator[Any]:
    for value in attrs:
        if type(value) is tuple:
            yield from value
        else:
            yield value


def leaf_types(attrs: Values) -> set[type]:
    """The types of the attributes, and for a list or a tuple those of its items."""
    types: set[type] = set()
    for value in attrs:
        if type(value) is tuple or type(value) is list:
            types.update(map(type, value))
        else:
            types.add(type(value))
    return types


def has_tensors(attrs: Values) -> bool:
    """Whether an attribute is known only when the program runs."""
    return any([isinstance(leaf, TensorBase) for leaf in attr_leaves(attrs)])


def map_attrs(function: Callable[[Any], Any], attrs: Values) -> Values:
    return tuple(
        [
            tuple(map(function, value)) if type(value) is tuple else function(value)
            for value in attrs
        ]
    )


def coerce(attr: Attr, value: Any) -> Any:
    """The canonical value. Symbolic sizes and traced tensors stay as they are."""
    try:
        if attr.type.endswith("[]") or attr.type == "IntArray":
            result: Any = _sequence(attr, value)
        else:
            result = _CONVERSIONS[attr.type](value)
    except OpError as error:
        raise type(error)(f"{attr.name}: {error}") from None
    except (TypeError, ValueError, OverflowError):
        shown = value._meta if isinstance(value, TensorBase) else repr(value)
        raise ArgumentError(
            f"{attr.name} must be {_EXPECTED[attr.type]}, not {shown}"
        ) from None
    if attr.choices and result not in attr.choices:
        choices = ", ".join(map(repr, attr.choices))
        raise ArgumentError(f"{attr.name} must be one of {choices}, not {value!r}")
    return result


def _is_traced(value: Any) -> bool:
    """Whether `value` is a traced tensor. It refuses one that needs a gradient."""
    if not isinstance(value, TensorBase):
        return False
    tensor: Any = value
    if fresh(tensor)._node and recording():
        raise GradientError(
            "an attribute gets no gradient, but this tensor requires one; detach() it, "
            "or use an op that takes it as an input"
        )
    return tensor._key is None


def _scalar(value: Any) -> Any:
    if type(value) in NUMBER_DTYPES or isinstance(value, Size):
        return value
    if isinstance(value, TensorBase | np.ndarray | np.generic):
        if value.size != 1:
            raise ValueError(value)
        if _is_traced(value):
            return value
        value = value.item()
    for kind in NUMBER_DTYPES:
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(value)


def _exactly(kind: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if type(value) is kind:
            return value
        number = _scalar(value)
        if isinstance(number, Real) and kind is not float:
            raise ValueError(value)
        if isinstance(number, Size | TensorBase):
            return number
        if kind is not float and kind(number.real) != number:
            raise ValueError(value)
        return kind(number if kind is float else number.real)

    return convert


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return str.__str__(value)


def _sequence(attr: Attr, value: Any) -> Any:
    element = "int" if attr.type == "IntArray" else attr.type[:-2]
    if type(value) is tuple or type(value) is list:
        return tuple(map(_CONVERSIONS[element], value))
    is_axes = attr.role is not None and "axes" in attr.role[0]
    if value is None and element == "int" and (is_axes or attr.default == ()):
        return ()
    if isinstance(value, TensorBase | np.ndarray):
        if value.ndim > 1:
            raise ValueError(value)
        given: Any = value
        value = given.reshape(-1) if _is_traced(given) else given.tolist()
    if isinstance(value, set | dict | bytes):
        raise TypeError(value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = (value,)
    return tuple(map(_CONVERSIONS[element], value))


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "int": _exactly(int),
    "float": _exactly(float),
    "bool": _exactly(bool),
    "str": _text,
    "Scalar": _scalar,
    "DataType": lambda value: None if value is None else as_dtype(value),
    "Place": lambda value: None if value is None else as_device(value),
}
_EXPECTED = {
    "int": "an integer",
    "float": "a real number",
    "bool": "True or False",
    "str": "a string",
    "Scalar": "a number or a tensor with one element",
    "IntArray": "integers, as a list or a 1-d tensor",
    "int[]": "a list of integers",
    "float[]": "a list of real numbers",
    "bool[]": "a list of booleans",
    "str[]": "a list of strings",
    "Scalar[]": "a list of numbers",
}
