"""The steps that are not loops: ordinary kernels, checks, and views of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opwright.runtime.compiler.layout import Access, Buffer, Ints
from opwright.runtime.compiler.lazy import Lazy
from opwright.runtime.compiler.scalars import Unfusable
from opwright.runtime.core.backends import Array, backend_of, copy_of
from opwright.runtime.core.errors import OpError
from opwright.runtime.core.sizes import Condition
from opwright.runtime.core.storage import wrap_result
from opwright.runtime.core.tracing import flatten, map_tensors
from opwright.runtime.graph import running
from opwright.runtime.graph.nodes import Node, locate
from opwright.runtime.graph.program import Program


class Infallible(Unfusable):
    """An op is left out whose data other steps have checked."""


class Call:
    """A Python function of the arrays that it reads.

    It returns a list with an array for each of `written`, unless it `fills` them: then
    they are its last arguments. Where sizes depend on data, it takes those first.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        reads: Sequence[Buffer],
        written: Sequence[Buffer],
        note: str = "",
        *,
        fills: bool = False,
        takes_sizes: bool = False,
        is_view: bool = False,
        is_kept: bool = False,
        can_fail: bool = False,
    ) -> None:
        self.function, self.reads, self.written = function, reads, written
        self.note = note  # for `explain`
        self.fills, self.takes_sizes, self.is_view = fills, takes_sizes, is_view
        self.is_kept, self.can_fail = is_kept, can_fail


def as_array(x: Lazy) -> Buffer:
    """A buffer whose array is `x`, in its shape."""
    access = x.builder.stored(x).access
    assert access is not None and access.buffer is not None
    if x.shape == access.buffer.shape and access == access.buffer.whole():
        return access.buffer
    view = Buffer(x.shape, x.dtype, access.strides)
    call = Call(_viewer(x.shape, access), [access.buffer], [view], is_view=True)
    x.builder.stores.steps.append(call)
    return view


def _viewer(shape: Ints, access: Access) -> Callable[[Array], list[Array]]:
    def view(array: Array) -> list[Array]:
        size = array.itemsize
        offset, strides = access.offset * size, [n * size for n in access.strides]
        if type(array) is np.ndarray and array.flags.c_contiguous:
            memory = (
                array.reshape(-1).view("uint8") if array.dtype.kind == "V" else array
            )
            return [np.ndarray(shape, array.dtype, memory, offset, strides)]
        xp = np if type(array) is np.ndarray else backend_of("cuda").xp
        strided = xp.lib.stride_tricks.as_strided
        first = strided(array.view(f"u{size}"), (2,), (offset,))[1:]
        return [strided(first, shape, strides).view(array.dtype)]

    return view


def node_runner(
    program: Program, node: Node, conditions: list[Condition], binds: bool
) -> Callable[..., list[Array]]:
    """Runs a node as an eager call does, on the sizes and then the arrays it reads."""
    values, results = node.reads(), flatten(node.outputs)
    label = f"the result of {node.op.qualified_name}"

    def run(sizes: running.Sizes, *arrays: Array) -> list[Array]:
        given = zip(values, arrays, strict=True)
        tensors = {value: wrap_result(array, value.meta) for value, array in given}
        try:
            attrs = running.attrs_at(node, tensors, sizes) if binds else node.attrs
            inputs = map_tensors(tensors.__getitem__, node.inputs)
            outputs = flatten(running.compute(node, inputs, attrs))
            if binds:
                pairs = zip(results, outputs, strict=True)
                running.bind(sizes, [(label, v.meta, t._meta) for v, t in pairs])
        except OpError as error:
            locate(error, node.source)
            raise
        running.check(program, conditions, sizes)
        return [_row_major(tensor._data, tensor.device) for tensor in outputs]

    return run


def _row_major(array: Array, device: str) -> Array:
    """Kernels are compiled for that. Arrays with no flags are not theirs to read."""
    flags = getattr(array, "flags", None)
    return array if getattr(flags, "c_contiguous", True) else copy_of(array, device)
