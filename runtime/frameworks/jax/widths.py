"""Computing in 64 bits inside an op, while JAX around it has only 32.

JAX narrows whatever it traces, transposes or lowers outside `enable_x64`. So such a
computation is one primitive, which does all three inside, and narrows only its results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, Final

import jax
import jax.numpy as jnp
import numpy as np

from opwright.runtime.core.backends import Array
from opwright.runtime.core.tracing import flatten
from opwright.runtime.frameworks.calls import Flat
from opwright.runtime.frameworks.jax.derivatives import (
    Whole,
    bound,
    tangents_of,
    varying,
)
from opwright.runtime.graph.nodes import Node
from opwright.runtime.graph.program import Program

_NARROW: Final = {
    "int64": "int32",
    "uint64": "uint32",
    "float64": "float32",
    "complex128": "complex64",
}
# Their results are positions, which fit.
_POSITIONS: Final = ("first_max", "nonzero", "running_argmax", "sort_order")


def needs_64_bits(program: Program) -> bool:
    """Whether an op reads a value that 32 bits may not hold."""
    unfit = {
        value
        for node in program.nodes
        if not _fits(node)
        for value in flatten(node.outputs)
        if value.meta.dtype.name in _NARROW
    }
    return any(value in unfit for node in program.nodes for value in node.reads())


def _fits(node: Node) -> bool:
    name, result = node.op.qualified_name, flatten(node.outputs)[0].meta.dtype
    if name == "cast":
        return result.kind == "i" and np.can_cast(node.inputs[0].meta.dtype, "int32")
    if name == "sum":
        return (node.inputs[0].meta.dtype.kind, result.kind) == ("b", "i")
    return node.op.view or name in _POSITIONS or (name, result.kind) == ("iota", "i")


def in_64_bits(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of trees of arrays, under every transform of JAX's."""
    leaves, given = jax.tree.flatten(arguments)
    made: list[Any] = []  # the structure of the results

    def flat(*arrays: Any) -> list[Any]:
        results, structure = jax.tree.flatten(function(*given.unflatten(arrays)))
        made[:] = [structure]
        return [
            each.astype(_NARROW.get(each.dtype.name, each.dtype)) for each in results
        ]

    maps = partial(_push, flat), partial(_pull, flat)
    tangent = partial(tangents_of, *maps, [True] * len(leaves))
    results = bound(Whole(lambda arrays: flat(*arrays), tangent, is_wide=True), leaves)
    return made[0].unflatten(results)


def _along(flat: Any, wanted: Flat, taken: Flat, inputs: Flat) -> tuple[Any, Flat]:
    """A function from the `wanted` inputs to the `taken` results, and those inputs."""
    part = varying(lambda *arrays: [*compress(flat(*arrays), taken)], inputs, wanted)
    return part, [*compress(inputs, wanted)]


def _push(flat: Any, wanted: Flat, taken: Flat, point: Flat, tangents: Flat) -> Any:
    def pushed(inputs: Flat, tangents: Flat) -> Any:
        return jax.jvp(*_along(flat, wanted, taken, inputs), tangents)[1]

    return in_64_bits(pushed, point[: len(wanted)], list(tangents))


def _pull(flat: Any, wanted: Flat, taken: Flat, point: Flat, grads: Flat) -> Any:
    def pulled(inputs: Flat, grads: Flat) -> Any:
        part, moving = _along(flat, wanted, taken, inputs)
        results, back = jax.vjp(part, *moving)
        pairs = zip(grads, results, strict=True)
        return list(back([jnp.zeros_like(r) if g is None else g for g, r in pairs]))

    return in_64_bits(pulled, point[: len(wanted)], list(grads))


def called_back(function: Callable[..., Flat], results: Flat, tensors: Flat) -> Flat:
    """`pure_callback`. Its thread may lack 64 bits, so those cross as pairs of 32."""

    def on_host(*given: Any) -> list[Array]:
        arrays = _retyped([np.ascontiguousarray(each) for each in given], dtypes)
        return list(map(_words, function(*arrays)))

    dtypes = [each.dtype for each in tensors]
    crossing = [jax.eval_shape(_words, each) for each in results]
    found = jax.pure_callback(
        on_host, crossing, *map(_words, tensors), vmap_method="expand_dims"
    )
    return _retyped(found, [each.dtype for each in results])


def _words(array: Any) -> Any:
    """With one more axis, which holds each element, in halves if it has 64 bits."""
    return array[..., None].view(
        "uint32" if array.dtype.name in _NARROW else array.dtype
    )


def _retyped(arrays: Flat, dtypes: Sequence[Any]) -> list[Any]:
    return [
        each.view(dtype)[..., 0] for each, dtype in zip(arrays, dtypes, strict=True)
    ]
