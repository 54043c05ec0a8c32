"""Generated libraries, and how the runtime finds their parts."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.errors import ArgumentError

if TYPE_CHECKING:
    from opwright.runtime.core.op import Op

INTERFACE = 1  # raised whenever generated code and the runtime stop fitting together
STANDARD = "opwright"
NAMESPACES = ("", "backward", "prim")

listeners: list[Callable[[], None]] = []  # they forget what they built from plans


class Namespace:
    """The ops, the backward ops or the primitives of one library."""

    def __init__(self, library: str, name: str, *, interface: int) -> None:
        if interface != INTERFACE:
            raise ImportError(
                f"{library} was generated for runtime interface {interface}, but this "
                f"Opwright has interface {INTERFACE}; run `opwright generate` again"
            )
        self.library = library
        self.name = name
        self.ops: dict[str, Op] = {}
        _namespaces.append(self)
        _libraries.add(library)

    def part(self, module: str) -> ModuleType:
        """One of the generated modules. Most are not loaded until they are needed."""
        return import_module(_module(self.library, self.name, module))


_namespaces: list[Namespace] = []
_libraries: set[str] = set()


def library_of(module: str) -> str | None:
    """The library that a module was generated for. Other tools use that folder's name."""
    library, is_generated, _ = module.rpartition(".generated.")
    return library if is_generated and library in _libraries else None


def loaded_ops() -> list[Op]:
    """The ops of every library that has been used so far."""
    return [op for namespace in _namespaces for op in namespace.ops.values()]


def forget_plans() -> None:
    for op in loaded_ops():
        op.forget_plans()
    for listener in listeners:
        listener()


def _module(library: str, namespace: str, module: str) -> str:
    return ".".join(filter(None, (library, "generated", namespace, module)))


def ops_of(library: str = STANDARD) -> dict[str, Op]:
    """Every op, backward op and primitive of a library, by name."""
    return {name: op for table in _tables(library) for name, op in table.items()}


def _tables(library: str) -> list[dict[str, Op]]:
    modules = [_module(library, namespace, "definitions") for namespace in NAMESPACES]
    return [import_module(module)._here.ops for module in modules]


@cache
def find_op(name: str) -> Op:
    """The op called `acme.soft_clip`, or `add` in the standard library."""
    if "@" in name:  # `vmap` makes these, and a program may hold them
        element, _, marks = name.rpartition("@")
        declared = import_module(f"{STANDARD}.runtime.transforms.declared")
        batched: Op = declared.batched_op(find_op(element), marks)
        return batched
    library, _, short = name.rpartition(".")
    for table in _tables(library or STANDARD):
        if short in table:
            return table[short]
    raise ArgumentError(f"{library or STANDARD} has no op {short!r}")


class _StandardOps:
    """The core's handle on standard ops, which are generated on top of it."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(import_module(_module(STANDARD, "", "ops")), name)
        setattr(self, name, function)
        return function


if TYPE_CHECKING:
    from opwright.generated import ops as std
else:
    std = _StandardOps()

__all__ = ["Namespace", "find_op", "ops_of", "std"]
