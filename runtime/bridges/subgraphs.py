"""A target as one compiled function uses it, with the subgraphs that it has built."""

from __future__ import annotations

import hashlib
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Final

import numpy as np

from opwright.runtime.bridges.converting import Constants, Conversion, trial
from opwright.runtime.bridges.partitioning import Partition, has_open_sizes
from opwright.runtime.bridges.registry import Built, Done, Subgraph, Unsupported
from opwright.runtime.core.errors import ArgumentError
from opwright.runtime.core.registry import has_registered_kernel
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph.nodes import Node, Value

SUBGRAPHS_KEPT: Final = 32  # for each function, by default


class Builder:
    def __init__(
        self, name: str, subgraph: type[Subgraph], options: Mapping[str, Any]
    ) -> None:
        options = dict(options)
        self.name, self.limit = name, options.pop("cache_size", SUBGRAPHS_KEPT)
        if type(self.limit) is not int or self.limit < 1:
            raise ArgumentError(f"cache_size must be 1 or more, not {self.limit!r}")
        self.new_graph: Callable[[], Subgraph] = partial(subgraph, **options)
        try:
            self.new_graph()  # so that a wrong option is refused at once
        except TypeError as error:
            raise ArgumentError(f"the target {name}: {error}") from error
        self._trial = trial(name, self.new_graph)
        self._lock = threading.Lock()
        self.cache: OrderedDict[bytes, Built] = OrderedDict()
        self.builds = 0

    def judge(self, node: Node, constants: Constants) -> Done | Unsupported:
        """What no target is given, and then what this one says."""
        metas = [value.meta for value in node.reads() + flatten(node.outputs)]
        if node.op.random:
            return Unsupported("it draws from Opwright's random numbers")
        if has_registered_kernel(node.op):
            return Unsupported("it has a registered kernel")
        if has_open_sizes(node):
            return Unsupported("a size depends on data")
        if any([meta.device != "cpu" for meta in metas]):
            return Unsupported("a tensor is not on the CPU")
        if any([0 in meta.shape for meta in metas]):
            return Unsupported("a tensor is empty")
        return self._trial(node, constants)

    def find(self, key: bytes, build: Callable[[], Built]) -> Built:
        try:
            self.cache.move_to_end(key)
            return self.cache[key]
        except KeyError:
            pass
        built = build()
        with self._lock:
            self.builds += 1
            self.cache[key] = built
            while len(self.cache) > self.limit:
                self.cache.popitem(last=False)
        return built

    def build(self, part: Partition, constants: Constants, is_sized: bool) -> Built:
        graph = self.new_graph()
        conversion = Conversion(self.name, graph, constants)
        names = (f"size{number}" for number in itertools.count())
        for value in part.inputs:
            open_meta = value.meta.replace([next(names) for _ in value.meta.shape])
            conversion.handles[value] = graph.input(
                value.meta if is_sized else open_meta
            )
        for node in part.nodes:
            conversion.add(node)
        return graph.build([conversion.handles[value] for value in part.outputs])


def key_of(part: Partition, constants: Constants, is_sized: bool) -> bytes:
    """A digest of all that building the subgraph may depend on."""
    digest = hashlib.sha256()
    numbers: dict[Value, int] = {}

    def number(value: Value) -> int:
        if value not in numbers:
            numbers[value], meta = len(numbers), value.meta
            has_shape = is_sized or value in constants
            digest.update(
                f"{meta.dtype}{meta.shape if has_shape else meta.ndim};".encode()
            )
            if value in constants:
                array = np.ascontiguousarray(constants[value].numpy())
                digest.update(array.reshape(-1).view(np.uint8).data)
        return numbers[value]

    digest.update(repr(list(map(number, part.inputs))).encode())
    for node in part.nodes:
        values = map_tensors(number, node.inputs + node.outputs)
        digest.update(repr((node.op, values, node.attrs)).encode())
    digest.update(repr(list(map(number, part.outputs))).encode())
    return digest.digest()
