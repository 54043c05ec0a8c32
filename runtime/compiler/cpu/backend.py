"""Compiling and launching kernels on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Final

from opwright.runtime.compiler.cpu.emit import NAME, emit
from opwright.runtime.compiler.executable import REAL_DTYPES, Backend, Executable
from opwright.runtime.compiler.layout import Ints
from opwright.runtime.compiler.loops import Kernel, Lanes, Launch
from opwright.runtime.compiler.lowering import Device
from opwright.runtime.graph.program import Program
from opwright.runtime.native import memory
from opwright.runtime.native.machine import Code, Machine, host
from opwright.runtime.native.pool import launcher

KERNELS_KEPT: Final = 1024
THREADED: Final = 2**20  # of a launch's work; less is over before a thread could help


@lru_cache(KERNELS_KEPT)
def compiled(kernel: Kernel, machine: Machine) -> tuple[Code, int]:
    code = Code(machine, emit(kernel, machine))
    return code, code.address(NAME)


def backend(machine: Machine | None = None) -> Backend:
    """By default for the host, with all that it can do."""
    chosen = machine or host()

    def prepare(launch: Launch) -> Callable[..., None]:
        code, address = compiled(launch.kernel, chosen)
        return launcher(code, address, launch.table, launch.work >= THREADED)

    def code(kernel: Kernel, is_assembly: bool) -> str:
        text = emit(kernel, chosen)
        return chosen.assembly(text) if is_assembly else text

    lacks = {"float16"} if chosen.is_x86 and not chosen.has("f16c") else set()
    device = Device("cpu", REAL_DTYPES - lacks, chosen.has_masks)
    bits = chosen.vector_bits
    lanes = Lanes(bits, 2 * bits, chain_bits=4 * bits if chosen.has_masks else 0)
    return Backend(device, lanes, prepare, memory.allocator, code)


def build(
    program: Program, strides: list[Ints], donated: Mapping[int, int]
) -> Executable:
    return Executable(backend(), program, strides, donated)
