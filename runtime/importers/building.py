"""The program that an importer fills by calling ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from opwright.runtime.core.backends import Array
from opwright.runtime.core.capturing import capturing
from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import kind_of
from opwright.runtime.core.errors import TraceError
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.trees import flatten_tree
from opwright.runtime.core.views import fresh
from opwright.runtime.graph.nodes import Node, ProgramError, Value
from opwright.runtime.graph.program import Program
from opwright.runtime.graph.recorder import Recorder
from opwright.runtime.importers.known import Evaluator, Known

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


class NeedsCall(Exception):
    """The program depends on the sizes of a call, and on these inputs' values."""

    def __init__(self, inputs: set[str]) -> None:
        self.inputs = inputs


class Builder(Recorder):
    """A recorder that can say what its tensors hold. It copies no constant."""

    def __init__(self) -> None:
        super().__init__(copies=False)
        self._evaluate = Evaluator(self)
        self._names: dict[Value, str] = {}

    def build(
        self,
        name: str,
        metas: Mapping[str, TensorMeta],
        function: Callable[[dict[str, Tensor]], list[Tensor]],
    ) -> Program:
        """The program that takes these inputs, and returns one tensor or a tuple."""
        self._names = {Value(meta, self): key for key, meta in metas.items()}
        try:
            with self.opened():
                results = function({k: self.tensor(v) for v, k in self._names.items()})
                outputs = [self.value(fresh(each)) for each in results]
            program = Program(
                list(self._names),
                self.nodes,
                outputs,
                self.outside.constants,
                self.conditions,
                flatten_tree((0,) * len(metas))[1],
                flatten_tree(0 if len(outputs) == 1 else (0,) * len(outputs))[1],
                name=name,
            )
        finally:
            self.release()
            self._evaluate = Evaluator(self)
        return program.optimize()

    @contextmanager
    def waiting_for_sizes(self) -> Iterator[None]:
        """Leave to the call a block that cannot do with names for the inputs' sizes."""
        try:
            yield
        except TraceError:
            if any(value.meta.symbolic for value in self._names):
                raise NeedsCall(set()) from None
            raise

    def made_by(self, tensor: Tensor, *ops: str) -> list[Node]:
        """The nodes of these ops, each on the first input of the one before, if any."""
        nodes, value = [], self.value(fresh(tensor))
        for op in ops:
            node = self._evaluate.maker(value)
            if node is None or node.op.qualified_name != op:
                return []
            nodes.append(node)
            value = node.inputs[0]
        return nodes

    def known(self, tensor: Tensor) -> Known:
        return self._evaluate(self.value(fresh(tensor)))

    def numbers(self, tensor: Tensor) -> list[Any]:
        """The elements of a tensor, as numbers and sizes.

        An integer that depends on data becomes a new size, so a call refuses it if it
        is negative.
        """
        known = self.known(tensor)
        if known.is_settled:
            return list(known.array.astype(object).flat)
        if known.needs is not None:
            raise NeedsCall({self._names[value] for value in known.needs})
        if tensor._meta.symbolic:
            raise TraceError(f"it needs the values of a {tensor._meta}")
        if known.array is None or kind_of(tensor.dtype) != "int":
            raise ProgramError(
                f"it needs the values of a {tensor._meta} that depends on data"
            )
        flat, unit = std.reshape(tensor, [-1]), std.full([], False, "bool")
        return [
            std.expand(unit, flat[at : at + 1]).shape[0] if each is None else each
            for at, each in enumerate(known.array.flat)
        ]


def builder() -> Builder:
    """The one that a mapper is being called for."""
    return cast(Builder, capturing())


def weight(array: Array) -> Tensor:
    """A tensor for an array that was read from a model, and that nothing else holds."""
    tensor = asarray(array)
    tensor._storage = None
    return tensor


def identifier(text: Any) -> str:
    """A model's name for something, as a name that a program can use."""
    return re.sub(r"\W+|^(?=\d)|^$", "_", str(text), flags=re.ASCII)
