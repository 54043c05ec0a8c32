"""The table of what `jit(f, target=...)` can compile for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Final, Protocol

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


def check_target(name: str | None) -> None:
    if name is not None and not (isinstance(name, str) and name in TARGETS):
        raise ArgumentError(f"unknown target {name!r}; there are: {', '.join(TARGETS)}")


def find_target(name: str | None, program: Program) -> Target:
    """By default the target that is named like the program's device, or the CPU's."""
    if name is None:
        made = [value for node in program.nodes for value in node.reads()]
        devices = [value.meta.device for value in (*made, *program.outputs)]
        kinds = {device.partition(":")[0] for device in devices} & TARGETS.keys()
        name = min(kinds - {"cpu"}, default="cpu")
    target = TARGETS[name]
    return import_module(target).build if isinstance(target, str) else target
