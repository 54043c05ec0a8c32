"""Compiling and launching kernels through CuPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Final

import numpy as np

from opwright.runtime.compiler.cuda.emit import NAME, OPTIONS, PRELUDE, emit
from opwright.runtime.compiler.executable import REAL_DTYPES, Backend, Executable
from opwright.runtime.compiler.layout import Ints
from opwright.runtime.compiler.loops import Kernel, Lanes, Launch
from opwright.runtime.compiler.lowering import Device
from opwright.runtime.compiler.targets import devices_of
from opwright.runtime.core.backends import backend_of
from opwright.runtime.core.dtypes import DType
from opwright.runtime.core.errors import ArgumentError, DeviceError
from opwright.runtime.graph.program import Program
from opwright.runtime.native.threads import TASKS

KERNELS_KEPT: Final = 1024
LANES: Final = Lanes(narrow_bits=32 * 64, wide_bits=256 * 32, most_cost=10**6)


@lru_cache(KERNELS_KEPT)
def _compiled(xp: Any, kernel: Kernel) -> Any:
    return xp.RawKernel(PRELUDE + emit(kernel), NAME, OPTIONS)


def _prepare(device: str, launch: Launch) -> Callable[..., None]:
    cuda = backend_of(device)
    kernel = _compiled(cuda.xp, launch.kernel)
    table = cuda.from_numpy(np.array(launch.table, "int64"), device)
    grid, block = (launch.table[TASKS],), (launch.kernel.lanes,)
    return cuda.on(device, lambda *arrays: kernel(grid, block, (table, *arrays)))


def _allocator(device: str, shape: Ints, dtype: DType) -> Callable[[], Any]:
    cuda = backend_of(device)
    return partial(cuda.on(device, cuda.xp.empty), shape, dtype)


def _code(kernel: Kernel, is_assembly: bool) -> str:
    if is_assembly:
        raise ArgumentError("the cuda target shows its source, but no assembly")
    return PRELUDE + emit(kernel)


def backend(device: str) -> Backend:
    prepare, allocator = partial(_prepare, device), partial(_allocator, device)
    return Backend(Device(device, REAL_DTYPES), LANES, prepare, allocator, _code)


def build(
    program: Program, strides: list[Ints], donated: Mapping[int, int]
) -> Executable:
    """Kernels for the first GPU that the program uses. CuPy is needed only to run."""
    gpus = [each for each in devices_of(program) if each.partition(":")[0] == "cuda"]
    if program.nodes and not gpus:
        raise DeviceError(
            "the cuda target needs tensors on a cuda device; use to('cuda')"
        )
    return Executable(backend(gpus[0] if gpus else "cuda"), program, strides, donated)
