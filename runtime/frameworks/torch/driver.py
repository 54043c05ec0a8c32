"""PyTorch's transforms, for `verify`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import torch

from opwright.runtime.core.backends import Array
from opwright.runtime.frameworks.driver import Driver, Function, Tensors
from opwright.runtime.frameworks.torch.library import lent, taken


class TorchDriver(Driver):
    name = "torch"

    @contextmanager
    def session(self) -> Iterator[None]:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            yield

    def tensor(self, array: Array) -> Any:
        return taken(array.copy(), "cpu").clone()  # a transform must see it being made

    def array(self, tensor: Any) -> Array:
        return lent(tensor.clone())  # a gradient of zeros may have no memory

    def vjp(self, f: Function, point: Tensors, weights: Tensors) -> list[Any]:
        return list(torch.func.vjp(f, *point)[1](list(weights)))

    def jvp(self, f: Function, point: Tensors, line: Tensors) -> list[Any]:
        return list(torch.func.jvp(f, tuple(point), tuple(line))[1])

    def vmap(self, f: Function) -> Function:
        mapped: Function = torch.func.vmap(f)
        return mapped

    def compiled(self, f: Function) -> Function:
        torch.compiler.reset()  # or every op would count as a recompilation of one
        compiled: Function = torch.compile(
            f, fullgraph=True, dynamic=True, backend="aot_eager"
        )
        return compiled


DRIVER: Final = TorchDriver()
