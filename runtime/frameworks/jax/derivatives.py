"""A call whose derivatives come from its spec.

JAX finds a gradient by transposing the tangent. Here the tangent is one linear
primitive, whose transpose is the declared gradient itself.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opwright.runtime.frameworks.calls import Call, Flat


class Linear(NamedTuple):
    """A linear map and its transpose. Each takes the point, and then what it maps."""

    push: Callable[[Flat, Flat], Flat]
    pull: Callable[[Flat, Flat], Flat]  # None stands for zeros in what it takes
    count: int  # of the arrays that are the point
    results: tuple[Any, ...]  # their abstract values


def declared(call: Call, tensors: Flat) -> Flat:
    @jax.custom_jvp
    def function(*arrays: Any) -> Flat:
        return call.forward(arrays)

    def rule(inputs: Flat, tangents: Flat) -> tuple[Flat, Flat]:
        outputs = function(*inputs)
        wanted = [
            can and _is_inexact(each) and type(tangent) is not SymbolicZero
            for can, each, tangent in zip(
                call.differentiable(), inputs, tangents, strict=True
            )
        ]
        taken = [any(wanted) and _is_inexact(each) for each in outputs]
        results = tuple([_abstract(each) for each in compress(outputs, taken)])
        maps = [partial(each, call, wanted, taken) for each in (_push, _pull)]
        linear = Linear(maps[0], maps[1], len(inputs) + len(outputs), results)
        given = [*inputs, *outputs, *compress(tangents, wanted)]
        pushed = _spread(_tangent.bind(*given, linear=linear) if results else [], taken)
        return outputs, [
            zero_from_primal(out, symbolic_zeros=True) if each is None else each
            for each, out in zip(pushed, outputs, strict=True)
        ]

    function.defjvp(rule, symbolic_zeros=True)
    results: Flat = function(*tensors)
    return results


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _abstract(array: Any) -> Any:
    return jax.core.ShapedArray(array.shape, array.dtype)


def _spread(items: Flat, mask: Flat) -> list[Any]:
    """The inverse of `compress`, with None for the rest."""
    remaining = iter(items)
    return [next(remaining) if each else None for each in mask]


def _filled(items: Flat, like: Flat, mask: Flat) -> list[Any]:
    pairs = compress(zip(items, like, strict=True), mask)
    return [jnp.zeros_like(array) if each is None else each for each, array in pairs]


def _push(call: Call, wanted: Flat, taken: Flat, point: Flat, tangents: Flat) -> Flat:
    inputs, outputs = point[: len(wanted)], point[len(wanted) :]
    return _filled(call.push(inputs, outputs, _spread(tangents, wanted)), outputs, taken)


def _pull(call: Call, wanted: Flat, taken: Flat, point: Flat, grads: Flat) -> Flat:
    # A spec's complex gradient is the conjugate of JAX's.
    inputs, outputs = point[: len(wanted)], point[len(wanted) :]
    seeds = _spread(jax.tree.map(jnp.conj, list(grads)), taken)
    found = _filled(call.pull(inputs, outputs, wanted, seeds), inputs, wanted)
    return list(map(jnp.conj, found))


def _evaluate(*arrays: Any, linear: Linear) -> Flat:
    return linear.push(arrays[: linear.count], arrays[linear.count :])


def _differentiate(arrays: Flat, tangents: Flat, *, linear: Linear) -> Any:
    moving = [type(each) is not ad.Zero for each in tangents]

    def along(*moved: Any) -> Flat:
        pairs = zip(_spread(moved, moving), arrays, strict=True)
        return _evaluate(*[old if new is None else new for new, old in pairs], linear=linear)

    return jax.jvp(along, [*compress(arrays, moving)], [*compress(tangents, moving)])


def _transpose(grads: Flat, *arrays: Any, linear: Linear) -> Flat:
    given = [None if type(each) is ad.Zero else each for each in grads]
    pairs = zip(linear.pull(arrays[: linear.count], given), arrays[linear.count :], strict=True)
    found = [grad if ad.is_undefined_primal(each) else None for grad, each in pairs]
    return [None] * linear.count + found


def _batch(arrays: Flat, axes: Flat, *, linear: Linear) -> Any:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(each.shape[axis] for each, axis in pairs if axis is not None)
    count = linear.count
    tangents = [batching.bdim_at_front(each, axis, size) for each, axis in pairs[count:]]

    def mapped(function: Callable[[Flat, Flat], Flat]) -> Callable[[Flat, Flat], Flat]:
        over = jax.vmap(function, (list(axes[:count]), 0), axis_size=size)
        return lambda point, given: over(list(point), list(given))

    results = tuple([r.update(shape=(size, *r.shape)) for r in linear.results])
    linear = Linear(mapped(linear.push), mapped(linear.pull), count, results)
    return _tangent.bind(*arrays[:count], *tangents, linear=linear), [0] * len(results)


_tangent = Primitive("opwright_tangent")
_tangent.multiple_results = True
_tangent.def_impl(_evaluate)
_tangent.def_abstract_eval(lambda *_, linear: linear.results)
mlir.register_lowering(_tangent, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_tangent] = _differentiate
ad.primitive_transposes[_tangent] = _transpose
batching.primitive_batchers[_tangent] = _batch
