"""The `xp` of a GPU: CuPy, amended where it lacks or departs from what NumPy does.

Doing that here serves every library's kernels, and costs NumPy's nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Final

import numpy as np

from opwright.runtime.core.backends import Array, ArrayModule
from opwright.runtime.core.dtypes import is_inexact, widened

_MAY_FAIL: Final = ("cholesky", "eigh", "eigvalsh", "inv", "solve", "svd")
_LOGICAL: Final = ("logical_and", "logical_or", "logical_xor")


class Amended:
    """A module or a ufunc with some attributes replaced, and perhaps its call."""

    def __init__(self, original: Any, call: Any = None, /, **changes: Any) -> None:
        vars(self).update(changes, _original=original, _call=call or original)

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(self._original, name)
        return value

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)


def like_numpy(cupy: ArrayModule) -> ArrayModule:
    def ufunc(name: str, compute: Callable[..., Array]) -> Amended:
        original = getattr(cupy, name)
        return Amended(original, partial(_as_ufunc, cupy, original, compute))

    def combiner(original: Any, **changes: Any) -> Amended:
        return Amended(original, at=partial(_at, cupy, original), **changes)

    solvers = {name: _raising(getattr(cupy.linalg, name)) for name in _MAY_FAIL}
    return Amended(
        cupy,
        add=combiner(cupy.add),
        multiply=combiner(cupy.multiply),
        maximum=combiner(cupy.maximum, reduce=partial(_extreme, cupy.ndarray.max)),
        minimum=combiner(cupy.minimum, reduce=partial(_extreme, cupy.ndarray.min)),
        bincount=partial(_bincount, cupy),
        argmax=partial(_position, cupy, cupy.ndarray.argmax),
        argmin=partial(_position, cupy, cupy.ndarray.argmin),
        asarray=partial(_asarray, cupy),
        shares_memory=_shares_memory,
        linalg=Amended(cupy.linalg, **solvers),
        remainder=ufunc("remainder", _remainder),
        mod=ufunc("remainder", _remainder),
        floor_divide=ufunc("floor_divide", _floor_divide),
        left_shift=ufunc("left_shift", _left_shift),
        right_shift=ufunc("right_shift", _right_shift),
        expm1=ufunc("expm1", _expm1),
        **{name: ufunc(name, partial(_logical, name)) for name in _LOGICAL},
        logical_not=ufunc("logical_not", partial(_logical, "logical_not")),
    )


def _as_ufunc(
    cupy: ArrayModule, original: Any, compute: Any, *arguments: Any, out: Array = None
) -> Array:
    """Call `compute` with arrays of one dtype, and store its result as a ufunc would."""
    inputs, [out] = arguments[: original.nin], arguments[original.nin :] or [out]
    dtype = np.result_type(*[getattr(each, "dtype", each) for each in inputs])
    result = compute(cupy, *[_asarray(cupy, each, dtype) for each in inputs])
    if out is not None:
        cupy.copyto(out, result)
    return result if out is None else out


def _asarray(cupy: ArrayModule, a: Any, dtype: Any = None, **options: Any) -> Array:
    """CuPy makes a single zero by clearing memory, and so loses its sign."""
    if not isinstance(a, cupy.ndarray) and not getattr(a, "ndim", 0):
        if isinstance(a, float | complex | np.generic | np.ndarray) and a == 0:
            return cupy.array(np.array([a], dtype)).reshape(())
    return cupy.asarray(a, dtype, **options)


def _at(cupy: ArrayModule, combine: Any, table: Array, key: Any, values: Any) -> None:
    """CuPy's `at` is atomic: it sums in no fixed order, loses NaN, and has no product."""
    if (
        table.dtype.kind in "iu"
        and table.itemsize >= 4
        and combine is not cupy.multiply
    ):
        combine.at(table, key, values)
    elif isinstance(key, cupy.ndarray) and key.dtype.kind in "iu":
        _combine_rows(cupy, combine, table, key, values)
    else:
        flat, places = table.flatten(), cupy.arange(table.size).reshape(table.shape)
        _combine_rows(cupy, combine, flat, places[key], values)
        table[...] = flat.reshape(table.shape)


def _combine_rows(
    cupy: ArrayModule, combine: Any, table: Array, rows: Array, values: Any
) -> None:
    """Sort by row, and combine each run of equal rows by doubling."""
    if not (table.size and rows.size):
        return
    rest, wide = table.shape[1:], widened(table.dtype)
    values = cupy.broadcast_to(_asarray(cupy, values, wide), rows.shape + rest)
    rows = rows.ravel().astype("int64") % len(table)
    order = cupy.argsort(rows)
    rows, values, reach = rows[order], values.reshape(rows.size, *rest)[order], 1
    labels = rows.reshape(rows.size, *[1] * len(rest))
    while reach < rows.size:
        joined = combine(values[:-reach], values[reach:])
        is_run = labels[:-reach] == labels[reach:]
        values[reach:] = cupy.where(is_run, joined, values[reach:])
        reach *= 2
    ends = cupy.searchsorted(rows, rows, "right") - 1
    # Every store to one row has the same value.
    table[rows] = combine(table[rows].astype(wide), values[ends]).astype(table.dtype)


def _bincount(
    cupy: ArrayModule, x: Array, weights: Array = None, minlength: int = 0
) -> Array:
    """CuPy adds weights atomically too."""
    counts = cupy.bincount(x, None, minlength)
    if weights is None:
        return counts
    totals = cupy.zeros(counts.shape, "float64")
    _combine_rows(cupy, cupy.add, totals, x, weights)
    return totals


def _extreme(
    method: Any,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
) -> Array:
    """CuPy has `reduce` only for sums and products."""
    return method(array if dtype is None else array.astype(dtype), axis, out, keepdims)


def _position(
    cupy: ArrayModule,
    method: Any,
    a: Array,
    axis: Any = None,
    *,
    keepdims: bool = False,
) -> Array:
    """Of several NaNs, CuPy finds any, and NumPy the first."""
    found = method(a, axis, keepdims=keepdims)
    if not is_inexact(a.dtype):
        return found
    is_nan = cupy.isnan(a)
    first = is_nan.argmax(axis, keepdims=keepdims)
    return cupy.where(is_nan.any(axis, keepdims=keepdims), first, found)


def _shares_memory(a: Array, b: Array) -> bool:
    """Decided from the addresses. CuPy would list them all on the GPU, and wait."""

    def outline(array: Array) -> Array:
        place = {"data": (array.data.ptr, True), "strides": array.strides}
        form = {"shape": array.shape, "typestr": f"|V{array.itemsize}", "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=place | form))

    return bool(a.size and b.size) and np.shares_memory(outline(a), outline(b))


def _raising(solver: Callable[..., Any]) -> Callable[..., Any]:
    """By default CuPy returns whatever a failed factorisation has left behind."""
    errstate = import_module("cupyx").errstate

    def solve(*arguments: Any, **options: Any) -> Any:
        with errstate(linalg="raise"):
            return solver(*arguments, **options)

    return solve


def _truncated(cupy: ArrayModule, x: Array, y: Array) -> tuple[Array, ...]:
    """x and y, the exact remainder that has x's sign, and whether y's is another.

    CuPy starts from `floor(x / y)`, whose rounding can put it off by all of y.
    """
    x, y = (each.astype(widened(x.dtype), copy=False) for each in (x, y))
    rest = cupy.fmod(x, y)
    return x, y, rest, (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(cupy: ArrayModule, x: Array, y: Array) -> Array:
    if not is_inexact(dtype := x.dtype):
        return cupy.remainder(x, y)
    x, y, rest, is_opposed = _truncated(cupy, x, y)
    rest = cupy.copysign(cupy.where(is_opposed, rest + y, rest), y)
    return rest.astype(dtype, copy=False)


def _floor_divide(cupy: ArrayModule, x: Array, y: Array) -> Array:
    if not is_inexact(dtype := x.dtype):
        return cupy.floor_divide(x, y)
    x, y, rest, is_opposed = _truncated(cupy, x, y)
    ratio = x / y
    whole = cupy.copysign(cupy.rint((x - rest) / y) - is_opposed, ratio)
    return cupy.where(y == 0, ratio, whole).astype(dtype, copy=False)


def _fits(x: Array, count: Array) -> Array:
    """C leaves a shift by any other count undefined, where NumPy shifts all bits out."""
    return (count >= 0) & (count < 8 * x.itemsize)


def _left_shift(cupy: ArrayModule, x: Array, count: Array) -> Array:
    return cupy.left_shift(x, count) * _fits(x, count)


def _right_shift(cupy: ArrayModule, x: Array, count: Array) -> Array:
    signs = -(x < 0).astype(x.dtype)
    return cupy.where(_fits(x, count), cupy.right_shift(x, count), signs)


def _expm1(cupy: ArrayModule, z: Array) -> Array:
    """For a complex number CuPy takes `exp(z) - 1`, which loses a small one."""
    out = cupy.expm1(z)
    if z.dtype.kind == "c":
        x, y = z.real, z.imag
        real = cupy.expm1(x) * cupy.cos(y) - 2 * cupy.square(cupy.sin(y / 2))
        out.real = cupy.where(x < 1, real, out.real)
    return out


def _logical(name: str, cupy: ArrayModule, *inputs: Array) -> Array:
    """CuPy's take no complex numbers."""
    return getattr(cupy, name)(*[each.astype(bool, copy=False) for each in inputs])
