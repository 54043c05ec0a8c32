"""Traces: interpreters that give ops another meaning than running them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.storage import tick, wrap_traced

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor
    from opwright.runtime.core.op import Op, Values

# The trace that takes ops which have no argument of its own and yet concern it:
# random ops, and ops with nothing traced but a symbolic size among their attributes.
ambient: ContextVar[Trace | None] = ContextVar("ambient", default=None)


class UnknownHistory(TraceError):
    """A function needs what only the autodiff graph of one call can tell."""


class Trace:
    """An op goes to the newest trace that one of its arguments belongs to."""

    takes_calls = False  # whether wrappers go to `call`, which is quicker than `apply`
    takes_creation = False  # whether, as the ambient trace, it gets ops with no inputs

    def __init__(self) -> None:
        self.level = tick()

    def call(self, op: Op, key: Any, inputs: Values, attrs: Values) -> Any:
        """What the wrapper of `op` returns. Calls with equal keys infer alike."""
        raise NotImplementedError

    def apply(self, op: Op, inputs: Values, attrs: Values) -> Values:
        """The outputs of `op`. `attrs` may hold traced tensors and symbolic sizes."""
        raise NotImplementedError

    def value_of(self, tensor: Tensor) -> Tensor:
        """The tensor one level down, for a trace that has one."""
        raise TraceError(
            f"this {tensor._meta} tensor is traced and has no value, so Python "
            "cannot read it or branch on it; use where() to choose between values"
        )

    def follows(self, tensor: Tensor) -> bool:
        """What `requires_grad` reads, for one of this trace's tensors."""
        raise UnknownHistory(
            "whether a lazy tensor requires a gradient depends on the call, so Python "
            "cannot read or set it; use detach(), or pass that as an argument"
        )

    def hand_over(self, tensor: Tensor) -> None:
        """Called before other code converts `tensor` without the user having asked."""

    def adopt(self, tensor: Tensor) -> None:
        """Called before a write in place turns `tensor` into one of this trace's."""

    def stored(self, old: Tensor, new: Tensor, views: list[Tensor]) -> Tensor:
        """What `old` becomes when a write, through `views`, gives it the values `new`."""
        return new

    @contextmanager
    def as_ambient(self) -> Iterator[None]:
        token = ambient.set(self)
        try:
            yield
        finally:
            ambient.reset(token)


class Traced:
    """What a traced tensor holds instead of an array. It never changes."""

    __slots__ = ("trace",)

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


traced: Callable[[Traced, TensorMeta], Tensor] = wrap_traced


def newest_trace(tensors: Iterable[Tensor]) -> Trace | None:
    newest = None
    for tensor in tensors:
        if tensor._key is None:
            trace = tensor._data.trace
            if newest is None or trace.level > newest.level:
                newest = trace
    return newest


def is_followed(tensor: Tensor) -> bool:
    """Whether the tape or a trace may take a derivative through `tensor`."""
    return bool(tensor._node) or (tensor._key is None and tensor._meta.inexact)


def flatten(values: Iterable[Any]) -> list[Any]:
    """The tensors (or metas) among an op's inputs or outputs."""
    flat: list[Any] = []
    for value in values:
        if type(value) is list:
            flat += [each for each in value if each is not None]
        elif value is not None:
            flat.append(value)
    return flat


def map_tensors(function: Any, values: Iterable[Any]) -> Values:
    """Apply `function` to an op's inputs or outputs, keeping lists and absences."""
    mapped: list[Any] = []
    for value in values:
        if type(value) is list:
            mapped.append(list(map_tensors(function, value)))
        else:
            mapped.append(None if value is None else function(value))
    return tuple(mapped)


def arranged(items: Sequence[Any], like: Values) -> Values:
    """One item for each tensor of `like`, arranged as those are."""
    for value in like:
        if value is None or type(value) is list:
            remaining = iter(items)
            return map_tensors(lambda _, items=remaining: next(items), like)
    return tuple(items[: len(like)])
