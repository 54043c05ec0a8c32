"""Finding CuPy and the GPUs, and moving arrays to, from and between them."""

from __future__ import annotations

from importlib import import_module
from typing import Any, Final

from opwright.runtime.core.backends import Array, Backend
from opwright.runtime.core.errors import DeviceError
from opwright.runtime.cuda.namespace import like_numpy

OLDEST: Final = 14  # the major version of CuPy


def load() -> Backend:
    cupy = _cupy()
    count, xp = _gpus(cupy), like_numpy(cupy)

    def current(device: str) -> Any:
        return cupy.cuda.Device(int(device.partition(":")[2] or 0))

    def from_numpy(array: Array, device: str) -> Array:
        with current(device):
            if not array.ndim:
                return xp.asarray(array)
            # Pinned memory is read later, when its owner may have changed it.
            is_pinned = cupy.cuda.pinned_memory.is_memory_pinned(array.ctypes.data)
            return cupy.array(array, order="C", blocking=is_pinned)

    def copy_to(array: Array, device: str) -> Array:
        with current(device) as target:
            if array.device.id == target.id:
                return array.copy()
            # Nothing orders one GPU's work after another's, so both are waited for.
            with array.device:
                array = array.astype(array.dtype, order="C", copy=False)
                cupy.cuda.get_current_stream().synchronize()
            copy = array.copy()
            cupy.cuda.get_current_stream().synchronize()
            return copy

    def from_dlpack(source: Any) -> tuple[Array, int]:
        array = source if type(source) is cupy.ndarray else cupy.from_dlpack(source)
        return array, array.device.id

    has_bfloat16 = "EE->E" in cupy.add.types  # CuPy decides by NumPy's version
    return Backend(
        "cuda",
        xp,
        cupy.ndarray,
        from_numpy,
        lambda array: array.get(),
        scipy="cupyx.scipy",
        runs_xp_kernels=True,
        kernels="opwright.runtime.cuda.kernels",
        devices=count,
        current=current if count > 1 else None,
        copy_to=copy_to,
        from_dlpack=from_dlpack,
        lacks=() if has_bfloat16 else ("bfloat16",),
    )


def _cupy() -> Any:
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"fails ({error})"
        raise DeviceError(
            f"the device cuda needs CuPy, which {problem}; pip install 'opwright[cuda]'"
        ) from error
    if int(cupy.__version__.partition(".")[0]) < OLDEST:
        raise DeviceError(
            f"the device cuda needs CuPy {OLDEST} or later, not {cupy.__version__}"
        )
    return cupy


def _gpus(cupy: Any) -> int:
    problem = "the device cuda needs an NVIDIA GPU and its driver, but CuPy finds none"
    try:
        count: int = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(f"{problem} ({error})") from error
    if not count:
        raise DeviceError(problem)
    return count
