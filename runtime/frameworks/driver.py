"""How `verify` works a framework's transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from opwright.runtime.core.backends import Array
from opwright.runtime.core.creation import tensor
from opwright.runtime.core.op import Op
from opwright.runtime.transforms.derivatives import jvp, vjp

Function = Callable[..., list[Any]]  # from tensors to a list of them
Tensors = Sequence[Any]


class Driver:
    """This one works our own, which the others are compared with."""

    name = ""

    def session(self) -> AbstractContextManager[Any]:
        """What surrounds each check."""
        return nullcontext()

    def extras(self, op: Op) -> dict[str, Any]:
        """The arguments that the wrapper of `op` takes beyond the spec's."""
        return {}

    def tensor(self, array: Array) -> Any:
        return tensor(array)

    def array(self, tensor: Any) -> Array:
        return tensor.numpy()

    def vjp(self, f: Function, point: Tensors, weights: Tensors) -> list[Any]:
        return list(vjp(f, *point)[1](list(weights)))

    def jvp(self, f: Function, point: Tensors, line: Tensors) -> list[Any]:
        return list(jvp(f, point, line)[1])

    def vmap(self, f: Function) -> Function:
        raise NotImplementedError

    def compiled(self, f: Function) -> Function:
        raise NotImplementedError
