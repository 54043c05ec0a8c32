"""The processor that code is made for, and the loading of that code."""

from __future__ import annotations

import os
import threading
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

lock = threading.RLock()  # LLVM's global context is for one thread at a time
if hasattr(os, "register_at_fork"):  # or a child could wait for a thread that it lacks
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


class Machine(NamedTuple):
    triple: str
    cpu: str = ""
    features: str = ""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def has_masks(self) -> bool:
        """Whether a load or store of some lanes costs no more than one of all."""
        return self.has("avx512f") and self.has("avx512bw") and self.has("avx512vl")

    @property
    def vector_bits(self) -> int:
        return 512 if self.has_masks else 256 if self.has("avx2") else 128

    def target(self, effort: int = 2) -> Any:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, effort, jit=True)

    def assembly(self, text: str) -> str:
        """LLVM IR as assembly. This works for any machine, not only for the host."""
        with lock:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
            module = llvm.parse_assembly(text)
            module.verify()
            return str(self.target().emit_assembly(module))


@cache
def host() -> Machine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some systems do not say, and the name then implies them
        features = ""
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


# Compiling adds most of a megabyte to a target, so all code is made by the same few.
_compiler = cache(Machine.target)


class Code:
    """Machine code, which stays in memory for as long as this object does."""

    def __init__(self, machine: Machine, text: str, effort: int = 2) -> None:
        with lock:
            image = _compiler(machine, effort).emit_object(llvm.parse_assembly(text))
            empty = llvm.parse_assembly("")  # the engine only loads the image
            self._engine = llvm.create_mcjit_compiler(empty, machine.target(effort))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(image))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with lock:
            return int(self._engine.get_function_address(name))
