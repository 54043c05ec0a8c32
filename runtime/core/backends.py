"""Backends: the array libraries that kernels run on."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opwright.runtime.core.errors import DeviceError

Array: TypeAlias = Any
ArrayModule: TypeAlias = Any


class Backend(NamedTuple):
    """An array library. A device is its name, or its name and a number: `gpu:1`."""

    name: str
    xp: ArrayModule  # what kernels receive as `xp`
    array_type: type
    from_numpy: Callable[[Array, str], Array]  # takes the array and the device
    to_numpy: Callable[[Array], Array]
    scipy: str | None = None  # the module that kernels know as `xsp`
    runs_xp_kernels: bool = False  # whether `xp` is NumPy's interface in full


CPU = Backend("cpu", np, np.ndarray, lambda a, _: a, lambda a: a, "scipy", True)
BACKENDS: dict[str, Backend] = {"cpu": CPU}

# Kernels run in a copy of this context, where NumPy's floating-point warnings are
# off. That is far cheaper than `np.errstate`, and leaves the caller's setting alone.
_silent = Context()
_silent.run(np.seterr, all="ignore")
quiet = _silent.copy


def register_backend(backend: Backend, *, override: bool = False) -> None:
    """Make `backend.name` a device."""
    if backend.name in BACKENDS and not override:
        raise DeviceError(
            f"the backend {backend.name!r} is already registered; "
            "pass override=True to replace it"
        )
    BACKENDS[backend.name] = backend


def backend_of(device: str) -> Backend:
    backend = BACKENDS.get(device.partition(":")[0])
    if backend is None:
        known = ", ".join(BACKENDS)
        raise DeviceError(f"unknown device {device!r}; the backends are: {known}")
    return backend


def as_device(device: object) -> str:
    """The canonical name of `device`."""
    if not isinstance(device, str):
        raise DeviceError(f"a device is a string such as 'cpu', not {device!r}")
    name, colon, number = device.partition(":")
    backend = backend_of(name)
    if colon and (not number.isdecimal() or (backend is CPU and int(number))):
        raise DeviceError(f"unknown device {device!r}")
    return f"{name}:{int(number)}" if colon and int(number) else name


def to_host(value: Any) -> Any:
    """An array of any backend as NumPy's. Anything else stays as it is."""
    for backend in BACKENDS.values():
        if type(value) is backend.array_type:
            return backend.to_numpy(value)
    return value


def scipy_for(xp: ArrayModule) -> Any:
    """The SciPy that works on the arrays of `xp`."""
    for backend in BACKENDS.values():
        if backend.xp is xp and backend.scipy:
            return import_module(backend.scipy)
    raise DeviceError(f"the backend of {xp} has no SciPy")
