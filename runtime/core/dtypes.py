"""Dtypes and the one definition of promotion."""

from __future__ import annotations

import math
from functools import cache, reduce
from typing import Any, Final, TypeAlias

import numpy as np

from opwright.runtime.core.errors import DTypeError
from opwright.runtime.core.sizes import Real, Size

DType: TypeAlias = "np.dtype[Any]"
DTypeLike: TypeAlias = "np.dtype[Any] | type | str"
Number: TypeAlias = "bool | int | float | complex"

# In promotion order: a later kind absorbs an earlier one.
KINDS: Final = {
    "bool": ("bool",),
    "int": ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    "float": ("float16", "bfloat16", "float32", "float64"),
    "complex": ("complex64", "complex128"),
}
NAMES: Final = tuple(name for names in KINDS.values() for name in names)
_KIND_OF = {name: kind for kind, names in KINDS.items() for name in names}
_RANK = {kind: rank for rank, kind in enumerate(KINDS)}

BOOL: Final = np.dtype("bool")
INT64: Final = np.dtype("int64")
FLOAT16: Final = np.dtype("float16")
FLOAT32: Final = np.dtype("float32")
FLOAT64: Final = np.dtype("float64")
COMPLEX64: Final = np.dtype("complex64")
COMPLEX128: Final = np.dtype("complex128")
_REAL: dict[DType, DType] = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}
# The significant bits, and the powers of two between which the normal numbers lie.
_FORMATS: Final = {
    "float16": (11, -14, 16),
    "bfloat16": (8, -126, 128),
    "float32": (24, -126, 128),
}
NUMBER_DTYPES: Final[dict[type, DType]] = {
    bool: BOOL,
    int: INT64,
    float: FLOAT32,
    complex: COMPLEX64,
}


def as_dtype(value: Any) -> DType:
    """The supported dtype that `value` names."""
    try:
        dtype: DType = _lookup(value)
        return dtype
    except (TypeError, ValueError):
        raise DTypeError(
            f"{value!r} is not a supported dtype; use one of {', '.join(NAMES)}"
        ) from None


@cache
def _lookup(value: Any) -> Any:
    if isinstance(value, str) and value == "bfloat16":
        import ml_dtypes  # slow to import, so only for those who ask

        return np.dtype(ml_dtypes.bfloat16)
    name = np.dtype(value).name
    if value is None or name not in _KIND_OF:
        raise TypeError(value)
    return np.dtype(name)


@cache
def name_of(dtype: DType) -> str:
    """`dtype.name`, which NumPy recomputes on every read."""
    return dtype.name


@cache
def kind_of(dtype: DType) -> str:
    """One of `bool`, `int`, `float` and `complex`."""
    return _KIND_OF[dtype.name]


def is_inexact(dtype: DType) -> bool:
    """Whether values of this dtype can have a gradient."""
    return kind_of(dtype) in ("float", "complex")


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and kind_of(dtype) == "float"


@cache
def expand_kinds(names: tuple[str, ...]) -> frozenset[str]:
    """The dtype names that a mix of names and kinds stands for."""
    return frozenset(each for name in names for each in KINDS.get(name, (name,)))


def fits_kind(source: DType, target: DType) -> bool:
    """Whether storing `source` as `target` keeps the kind of number."""
    return _RANK[kind_of(source)] <= _RANK[kind_of(target)]


@cache
def normal_range(dtype: DType) -> tuple[float, float]:
    """The magnitudes of Python's numbers that keep their digits in `dtype`."""
    if (form := _FORMATS.get(name_of(real(dtype)))) is None:
        return 0, math.inf
    bits, low, high = form
    return 2.0**low, (1 - 2.0 ** (-bits - 1)) * 2.0**high


def is_beyond(number: Any, dtype: DType, wholly: bool = False) -> bool:
    """Whether `number` would be infinite in `dtype`, or too small to keep its digits.

    A small one is `wholly` beyond only if it would be zero.
    """
    if isinstance(number, Size):  # whose value is not known yet
        return dtype == FLOAT16
    if type(number) is complex:
        return any(is_beyond(x, dtype, wholly) for x in (number.real, number.imag))
    form = _FORMATS.get(name_of(real(dtype)))
    if form is None or type(number) not in (int, float):
        return False
    low, high = normal_range(dtype)
    size: float = abs(number)
    if size < 1:
        return 0 < size <= low / 2.0 ** form[0] if wholly else 0 < size < low
    return high <= size < math.inf


def promote(*operands: Any) -> DType:
    """The dtype that holds all of `operands`: dtypes, lists of them, and numbers.

    A Python number raises the kind but never the width. `None` is ignored.
    """
    first: DType = operands[0] if operands else BOOL
    if isinstance(first, np.dtype):  # most often, all have one dtype
        for operand in operands:
            if operand is not first:
                break
        else:
            return first
    flat = [
        each
        for operand in operands
        for each in (operand if isinstance(operand, list) else (operand,))
        if each is not None
    ]
    strong = [each for each in flat if isinstance(each, np.dtype)]
    result = reduce(_promote_pair, strong, BOOL)
    for number in flat:
        if not isinstance(number, np.dtype):
            # Anything else is symbolic: a size, or a float that depends on sizes.
            symbolic = FLOAT32 if isinstance(number, Real) else INT64
            weak = NUMBER_DTYPES.get(type(number), symbolic)
            if not fits_kind(weak, result):
                result = _promote_pair(result, weak)
    return result


@cache
def _promote_pair(a: DType, b: DType) -> DType:
    if a == b:
        return a
    low, high = (a, b) if fits_kind(a, b) else (b, a)
    if kind_of(low) != kind_of(high):
        return COMPLEX128 if (low, high) == (FLOAT64, COMPLEX64) else high
    if kind_of(a) == "int":
        result = np.promote_types(a, b)
        if kind_of(result) != "int":
            raise DTypeError(f"no integer dtype holds both {a} and {b}; cast one")
        return result
    if a.itemsize == b.itemsize:  # float16 and bfloat16
        return FLOAT32
    return a if a.itemsize > b.itemsize else b


def floating(*operands: Any) -> DType:
    """Like `promote`, but booleans and integers become `float32`."""
    result = promote(*operands)
    return result if is_inexact(result) else FLOAT32


def real(dtype: DType) -> DType:
    """The dtype of the real part."""
    return _REAL.get(dtype, dtype)


def complexified(dtype: DType) -> DType:
    """The complex dtype that holds `dtype`."""
    return _promote_pair(dtype, COMPLEX64)


def summed(dtype: DType) -> DType:
    """The dtype of a sum: booleans and integers are counted in 64 bits."""
    return dtype if is_inexact(dtype) or name_of(dtype) == "uint64" else INT64


def widened(dtype: DType) -> DType:
    """The dtype to accumulate in: `float32` for the half types."""
    return FLOAT32 if is_half(dtype) else dtype
