"""The table of what `jit(f, target=...)` can compile for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeAlias

from opwright.runtime.core.errors import ArgumentError

if TYPE_CHECKING:
    from opwright.runtime.graph.program import Program


class Runnable(Protocol):
    @property
    def run(self) -> Callable[..., Sequence[Any]]:
        """From the inputs' arrays to new arrays for the outputs, on their devices."""

    def explain(self, code: str | None) -> str: ...


# Takes a program whose inputs and outputs are flat lists of tensors, the strides of
# the inputs in elements, and for some outputs an input whose array it may overwrite
# and return. A target is free to ignore the last two.
Target = Callable[["Program", list[tuple[int, ...]], Mapping[int, int]], Runnable]

# Each is a function, or the name of a module that has one called `build`.
TARGETS: Final[dict[str, Target | str]] = {
    "cpu": "opwright.runtime.compiler.cpu.backend",
    "cuda": "opwright.runtime.compiler.cuda.backend",
}
Chosen: TypeAlias = "Target | str | None"

# Takes the options of `jit`, and gives what makes an `Entry` of a program.
Entries = Callable[[Mapping[str, Any]], Callable[["Program"], Any]]

# The targets that take subgraphs: each a function, or a module that has `entries`.
BRIDGES: Final[dict[str, Entries | str]] = {
    "onnxruntime": "opwright.runtime.bridges.onnx.sessions",
}


def check_target(name: str | None) -> None:
    names = [*TARGETS, *BRIDGES]
    if name is not None and not (isinstance(name, str) and name in names):
        raise ArgumentError(f"unknown target {name!r}; there are: {', '.join(names)}")


def find_bridge(name: str | None) -> Entries | None:
    found = BRIDGES.get(name or "")
    return import_module(found).entries if isinstance(found, str) else found


def devices_of(program: Program) -> list[str]:
    """That of each value which is read or returned, in order."""
    read = [value for node in program.nodes for value in node.reads()]
    return [value.meta.device for value in (*read, *program.outputs)]


def find_target(name: Chosen, program: Program) -> Target:
    """By default the target that is named like the program's device, or the CPU's."""
    if callable(name):
        return name
    if name is None:
        kinds = {device.partition(":")[0] for device in devices_of(program)}
        name = min((kinds & TARGETS.keys()) - {"cpu"}, default="cpu")
    target = TARGETS[name]
    return import_module(target).build if isinstance(target, str) else target
