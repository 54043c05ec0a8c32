"""What a target implements, and how it and its converters are registered."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from opwright.runtime.core.backends import Array
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.mappers import register_mapper
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.op import Op, Values

F = TypeVar("F", bound=Callable[..., Any])
Built = Callable[..., Sequence[Array]]


class Done:
    """A converter's answer: for each output a handle, a list of them, or None.

    Without `rebuild`, the nodes that were added must be right for inputs of any sizes
    that have the same ranks.
    """

    def __init__(self, *outputs: Any, rebuild: bool = False) -> None:
        self.outputs, self.rebuild = outputs, rebuild


@dataclass(frozen=True)
class Unsupported:
    """A converter's answer: the op is left to Opwright."""

    reason: str


class Operand:
    """An input of a call. If it is the same at every run, `constant` is its array."""

    def __init__(
        self, meta: TensorMeta, constant: Array | None, bind: Callable[[], Any]
    ) -> None:
        self.meta, self.constant, self._bind = meta, constant, bind

    @property
    def handle(self) -> Any:
        """It, in the target's graph. A constant is added there when first asked for."""
        return self._bind()


class Call(NamedTuple):
    """What a converter is asked to add. The inputs are promoted, but not broadcast."""

    op: Op
    inputs: Values  # for each an `Operand`, a list of them, or None
    attrs: dict[str, Any]
    outputs: Values  # metas


class Subgraph(ABC):
    """A target's graph under construction. A handle is whatever names a value in it.

    The constructor gets the options that `jit` was given. It must be cheap: each call
    is first tried on a graph of its own, which is then thrown away.
    """

    @abstractmethod
    def input(self, meta: TensorMeta) -> Any:
        """The handle of the next input. Its sizes are names if they may vary."""

    @abstractmethod
    def constant(self, array: Array) -> Any:
        """The handle of a constant. Copy `array` if it is needed after `build`."""

    @abstractmethod
    def build(self, outputs: list[Any]) -> Built:
        """A function from the inputs' arrays to a new array for each of `outputs`."""

    def convert(self, call: Call) -> Done | Unsupported:
        """The converter of the ops that have none registered."""
        return Unsupported("it has no bridge")


def register_target(name: str, subgraph: type[Subgraph]) -> None:
    """Let `jit(f, target=name)` hand what it can to graphs of this class."""
    from opwright.runtime.bridges.entry import entries_for
    from opwright.runtime.compiler.targets import BRIDGES, TARGETS

    if not (isinstance(subgraph, type) and issubclass(subgraph, Subgraph)):
        raise ArgumentError(f"a target is a subclass of Subgraph, not {subgraph!r}")
    if name in TARGETS or name in BRIDGES:
        raise ArgumentError(f"there is already a target {name!r}")
    BRIDGES[name] = entries_for(name, subgraph)


def register_bridge(
    ops: str | Iterable[str], target: str, *, override: bool = False
) -> Callable[[F], F]:
    """Register the decorated function as the converter of some ops for `target`.

    It is called as `converter(graph, call)`, and answers `Done` or `Unsupported`.
    """
    names = [ops] if isinstance(ops, str) else ops
    registrations = [register_mapper(n, target, override=override) for n in names]

    def register(converter: F) -> F:
        for each in registrations:
            each(converter)
        return converter

    return register
