"""Making tensors from data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from opwright.runtime.core import tensor as base
from opwright.runtime.core.backends import (
    Array,
    as_device,
    backend_of,
    on_gpu,
    quiet,
    transfer,
)
from opwright.runtime.core.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    DTypeLike,
    as_dtype,
    kind_of,
)
from opwright.runtime.core.errors import ArgumentError, GradientError
from opwright.runtime.core.meta import meta_of
from opwright.runtime.core.storage import Storage, wrap
from opwright.runtime.core.tape import recording
from opwright.runtime.core.views import fresh

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

# By identity: an equal dtype, such as `longlong`, must still be made canonical.
_USUAL = frozenset(map(id, [BOOL, INT64, FLOAT32, FLOAT64]))
_LINE, _ALIGNED_FROM = 64, 2**19  # bytes
_NARROWED = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new tensor with a copy of `data` and no history.

    Arrays keep their dtype. Python floats become `float32`.
    """
    found: tuple[Array, str] | None
    if isinstance(data, base.TensorBase):
        device = device or data.device
        found = data._concrete()._data, data.device
        if not backend_of(data.device).copy_to:
            data, found = data.numpy(), None
    else:
        found = on_gpu(data)
    if found:
        result = _from_device(*found, dtype, device, copy=True)
    else:
        result = _from_host(_host_array(data, dtype, copy=True), device)
    if requires_grad:
        result.requires_grad = True
    return result


def asarray(
    data: Any, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor that shares the memory of `data`, if dtype and device allow."""
    if isinstance(data, base.TensorBase):
        given: Any = data
        converted: Tensor = given.to(device, dtype)
        return converted
    if type(data) is not np.ndarray and (found := on_gpu(data)):
        return _from_device(*found, dtype, device, copy=False)
    result = _from_host(_host_array(data, dtype, None), device)
    if result._meta.device == "cpu" and not isinstance(data, (list, tuple)):
        result._storage = Storage(foreign=True)
    return result


def from_dlpack(source: Any) -> Tensor:
    """A tensor that shares the memory of any object with `__dlpack__`."""
    if isinstance(source, base.TensorBase):  # autodiff can go on watching our own
        return source._concrete().detach()
    if not hasattr(source, "__dlpack__"):
        raise ArgumentError(f"{type(source).__name__} does not support DLPack")
    if found := on_gpu(source):
        return _from_device(*found, None, None, copy=False)
    return asarray(np.from_dlpack(source))


def _from_device(
    array: Array, home: str, dtype: DTypeLike | None, device: str | None, copy: bool
) -> Tensor:
    """`array` lies on the device `home`, and leaves it only for another `device`."""
    wanted = as_dtype(array.dtype if dtype is None else dtype)
    device = home if device is None else as_device(device)
    if array.dtype.kind == "c" and kind_of(wanted) != "complex":
        raise ArgumentError(f"{wanted} would lose the imaginary part")
    if device != home:
        array, copy = transfer(array, device), False
    backend = backend_of(device)
    backend.require(wanted)
    convert = backend.on(device, array.astype)
    data = quiet().run(convert, wanted, "C" if copy else "K", copy=copy)
    result = wrap(data, meta_of(data.shape, wanted, device))
    if data is array and device == home:
        result._storage = Storage(foreign=True)
    return result


def _from_host(array: Array, device: str | None) -> Tensor:
    if device is None:
        result = wrap(array, meta_of(array.shape, array.dtype, "cpu"))
    else:
        device = as_device(device)
        meta = meta_of(array.shape, array.dtype, device)
        backend = backend_of(device)
        backend.require(array.dtype)
        result = wrap(backend.from_numpy(array, device), meta)
    result._storage = None  # data from Python is a constant to a watch, in any thread
    return result


def _host_array(data: Any, dtype: DTypeLike | None, copy: bool | None) -> Array:
    if type(data) is np.ndarray and dtype is None and id(data.dtype) in _USUAL:
        return _aligned_copy(data) if copy else data
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(data, np.ma.MaskedArray if "ma" in vars(np) else ()):
        raise ArgumentError("a masked array would lose its mask; fill it first")
    try:
        array = np.asarray(data)
        if array.dtype.kind in "OSU" and not _are_numbers(array):
            raise TypeError("it holds values that are not numbers")
        is_python = not hasattr(data, "__array__") and _holds_python_numbers(data)
        if wanted is None and is_python and _are_large_integers(data, array):
            wanted = as_dtype("uint64")  # or refused below, but never rounded
        elif wanted is None:
            wanted = as_dtype(array.dtype)
            wanted = _NARROWED.get(wanted, wanted) if is_python else wanted
        return quiet().run(_convert, data if is_python else array, array, wanted, copy)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(
            f"cannot make a tensor from {type(data).__name__}: {error}"
        ) from None


def _aligned_copy(array: Array) -> Array:
    """A large one starts on a cache line, so that no vector is loaded from two."""
    if array.nbytes < _ALIGNED_FROM:
        return array.copy()
    block = np.empty(array.nbytes + _LINE, "uint8")
    start = -block.__array_interface__["data"][0] % _LINE
    aligned = np.ndarray(array.shape, array.dtype, block, start)
    aligned[...] = array
    return aligned


def _convert(source: Any, array: Array, dtype: DType, copy: bool | None) -> Array:
    if array.dtype.kind == "c" and kind_of(dtype) != "complex":
        raise TypeError(f"{dtype} would lose the imaginary part")
    # Only from Python's own integers does NumPy check that each value fits.
    exact = source if kind_of(dtype) == "int" else array
    return np.array(exact, dtype, copy=copy, order="C" if copy else "K")


def _are_numbers(array: Array) -> bool:
    """Whether NumPy fell back on objects only because an integer is very large."""
    return all(isinstance(each, int | float) for each in array.flat)


def _are_large_integers(data: Any, array: Array) -> bool:
    """Whether NumPy made floats only because an integer is beyond `int64`."""
    if array.dtype != FLOAT64 or not array.size:
        return False
    first = data
    while isinstance(first, list | tuple):
        first = first[0]
    is_large = type(first) is not float and array.max() >= 2.0**63
    return bool(is_large) and float not in map(type, np.array(data, object).flat)


def _holds_python_numbers(data: Any) -> bool:
    """Whether nested lists hold no array, whose dtype would have to be kept."""
    if not isinstance(data, list | tuple):
        if isinstance(data, base.TensorBase) and recording():
            given: Any = data
            if fresh(given)._node or (data._key is None and data._meta.inexact):
                raise GradientError(
                    "a list of tensors would lose their gradients; use stack()"
                )
        return type(data) in (bool, int, float, complex)
    if set(map(type, data)) <= {bool, int, float, complex}:
        return True
    return all([_holds_python_numbers(each) for each in data])
