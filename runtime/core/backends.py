"""Backends: the array libraries that kernels run on."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import Context
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opwright.runtime.core.errors import DeviceError, DTypeError
from opwright.runtime.core.library import forget_plans

Array: TypeAlias = Any
ArrayModule: TypeAlias = Any


class Backend(NamedTuple):
    """An array library. A device is its name, or its name and a number: `gpu:1`.

    Of an array the core uses only `shape` (a tuple), `dtype` (NumPy's), `copy()`,
    `astype(dtype, copy=False)` and `array[...] = other`, where both have one shape and
    dtype. Arrays that can share memory also need NumPy's `base`, `flags` and `strides`,
    and `xp.may_share_memory`. Otherwise views are copies, which the core keeps in step.
    """

    name: str
    xp: ArrayModule  # what kernels receive as `xp`
    array_type: type
    from_numpy: Callable[[Array, str], Array]  # a copy on the given device
    to_numpy: Callable[[Array], Array]  # a copy on the host
    scipy: str | None = None  # the module that kernels know as `xsp`
    runs_xp_kernels: bool = False  # whether `xp` is NumPy's interface in full
    kernels: str | None = None  # a module or package whose import registers them
    devices: int | None = None  # how many there are, if that is known
    current: Callable[[str], AbstractContextManager[Any]] | None = None  # selects one
    copy_to: Callable[[Array, str], Array] | None = None  # between its own devices
    # The same memory as an array of its own, and the number of the device.
    from_dlpack: Callable[[Any], tuple[Array, int]] | None = None
    lacks: tuple[str, ...] = ()  # the dtypes that its arrays cannot have

    def may_share_memory(self, a: Array, b: Array) -> bool:
        overlaps = type(a) is type(b) and getattr(self.xp, "may_share_memory", None)
        return a is b or bool(overlaps and overlaps(a, b))

    def on(self, device: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made to allocate and compute on `device`."""
        current = self.current
        if current is None:
            return function

        def run(*arguments: Any, **options: Any) -> Any:
            with current(device):
                return function(*arguments, **options)

        return run

    def require(self, dtype: np.dtype[Any]) -> None:
        if self.lacks and dtype.name in self.lacks:
            raise DTypeError(f"the backend {self.name} has no {dtype}")


CPU = Backend(
    "cpu", np, np.ndarray, lambda a, _: a, lambda a: a, "scipy", True, devices=1
)
BACKENDS: dict[str, Backend] = {"cpu": CPU}
ENTRY_POINTS = "opwright.backends"
CUDA = "cuda"  # built in, but loaded only once it is named
_ON_CUDA = 2, 13  # DLPack's numbers for a GPU's own memory, and for managed memory

# Kernels run in a copy of this context, where NumPy's floating-point warnings are
# off. That is far cheaper than `np.errstate`, and leaves the caller's setting alone.
_silent = Context()
_silent.run(np.seterr, all="ignore")
quiet = _silent.copy

# glibc gives free memory back to the system beyond twice the largest block yet freed.
# Without this block, each backward pass would do so, and the next fault it all in again.
np.empty(2**24, "uint8")


def register_backend(backend: Backend, *, override: bool = False) -> None:
    """Make `backend.name` a device."""
    if not isinstance(backend, Backend):
        raise DeviceError(f"a backend is an opwright.Backend, not {backend!r}")
    if not backend.name.isidentifier():
        raise DeviceError(f"{backend.name!r} cannot name a backend; use an identifier")
    if BACKENDS.get(backend.name, backend) is not backend and not override:
        raise DeviceError(
            f"the backend {backend.name!r} is already registered; "
            "pass override=True to replace it"
        )
    if backend.kernels:  # first, so that no thread finds the backend without them
        _import_all(backend.kernels)
    BACKENDS[backend.name] = backend
    forget_plans()


def _import_all(name: str) -> None:
    import pkgutil

    for module in pkgutil.iter_modules(getattr(import_module(name), "__path__", [])):
        _import_all(f"{name}.{module.name}")


def _offered() -> Any:
    from importlib.metadata import entry_points  # slower than all of our start-up

    return entry_points(group=ENTRY_POINTS)


def backend_names() -> list[str]:
    """The registered backends, then those that installed packages offer."""
    names = [*BACKENDS, *sorted(_offered().names), *[CUDA] * _has_cuda_driver()]
    return list(dict.fromkeys(names))


def _has_cuda_driver() -> bool:
    """Asking CuPy would take a second."""
    import ctypes

    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _load(device: str, name: str) -> Backend:
    if name == CUDA:
        built_in = import_module("opwright.runtime.cuda.backend").load()
        register_backend(built_in, override=True)  # another thread may have been first
        return BACKENDS[CUDA]
    offered = _offered()
    if name not in offered.names:
        known = ", ".join(dict.fromkeys([*backend_names(), CUDA]))
        raise DeviceError(f"unknown device {device!r}; the backends are: {known}")
    source = offered[name]
    try:
        backend: Backend = source.load()
        if getattr(backend, "name", None) != name:
            raise DeviceError(f"it is not a Backend called {name!r}")
        register_backend(backend)
    except Exception as error:
        raise DeviceError(
            f"cannot load the backend {name} from {source.value}: {error}"
        ) from error
    return backend


def backend_of(device: str) -> Backend:
    name = device.partition(":")[0]
    return BACKENDS.get(name) or _load(device, name)


def as_device(device: object) -> str:
    """The canonical name of `device`."""
    if not isinstance(device, str):
        raise DeviceError(f"a device is a string such as 'cpu', not {device!r}")
    name, colon, number = device.partition(":")
    backend = backend_of(name)
    if colon and not number.isdecimal():
        raise DeviceError(f"unknown device {device!r}")
    if colon and backend.devices is not None and int(number) >= backend.devices:
        raise DeviceError(
            f"unknown device {device!r}; the last is {name}:{backend.devices - 1}"
        )
    return f"{name}:{int(number)}" if colon and int(number) else name


def to_host(value: Any) -> Any:
    """An array of any backend as NumPy's. Anything else stays as it is."""
    for backend in BACKENDS.values():
        if type(value) is backend.array_type:
            return backend.to_numpy(value)
    return value


def transfer(array: Array, device: str) -> Array:
    """An array of any backend on `device`, by way of the host only if need be."""
    backend = backend_of(device)
    if backend.copy_to and type(array) is backend.array_type:
        return backend.copy_to(array, device)
    return backend.from_numpy(to_host(array), device)


def owner_of(array: Array) -> Array:
    """The array that `array` is a view of, or itself."""
    while isinstance(getattr(array, "base", None), type(array)):
        array = array.base
    return array


def copy_of(array: Array, device: str) -> Array:
    """A copy of an array on the device that holds it."""
    if device == "cpu":
        return array.copy()
    return backend_of(device).on(device, array.copy)()


def copy_with_strides(array: Array, device: str) -> Array:
    """As `copy_of`, but NumPy's loops, which go by strides, round it like `array`."""
    if device != "cpu" or not array.size:
        return copy_of(array, device)
    # The gaps between elements shrink to one, or a column would copy its whole matrix.
    strides, step, reach = [0] * array.ndim, array.itemsize, array.itemsize
    for axis in np.argsort(np.abs(array.strides), kind="stable"):
        if (stride := abs(array.strides[axis])) and (size := array.shape[axis]) > 1:
            strides[axis] = step if stride == reach else step + array.itemsize
            step, reach = strides[axis] * size, stride * size
    copy: Array = np.ndarray(array.shape, array.dtype, bytearray(step), 0, strides)
    copy = copy[*[slice(None, None, -1 if s < 0 else 1) for s in array.strides], ...]
    copy[...] = array
    return copy


def store(target: Array, value: Array, device: str) -> None:
    """`target[...] = value`, on the device that holds both."""
    if device == "cpu":
        # NumPy overlooks that two lines overlap, if they have different steps.
        if value.strides != target.strides and np.may_share_memory(value, target):
            value = value.copy()
        target[...] = value
    else:
        backend_of(device).on(device, target.__setitem__)(..., value)


def on_gpu(source: Any) -> tuple[Array, str] | None:
    """The memory of `source` as an array, and its device, if it lies on a GPU."""
    locate = getattr(source, "__dlpack_device__", None)
    if locate is None or type(source) is np.ndarray or locate()[0] not in _ON_CUDA:
        return None
    adopt = backend_of(CUDA).from_dlpack
    if adopt is None:
        raise DeviceError(f"the backend {CUDA} does not support DLPack")
    array, number = adopt(source)
    return array, as_device(f"{CUDA}:{number}")


def scipy_for(xp: ArrayModule) -> Any:
    """The SciPy that works on the arrays of `xp`."""
    for backend in BACKENDS.values():
        if backend.xp is xp and backend.scipy:
            return import_module(backend.scipy)
    raise DeviceError(f"the backend of {xp} has no SciPy")
