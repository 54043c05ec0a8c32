"""A call whose derivatives come from its spec.

The call is a primitive, since `scan` drops a `custom_jvp` rule after the first order.
JAX finds a gradient by transposing the tangent. Here the tangent is a second, linear
primitive, whose transpose is the declared gradient itself.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opwright.runtime.frameworks.calls import Call, Flat


class Whole(NamedTuple):
    forward: Callable[[Flat], Flat]
    # From the inputs, the outputs and the tangents, in which None stands for zeros.
    tangent: Callable[[Flat, Flat, Flat], Flat]
    is_wide: bool  # it computes with `enable_x64`


class Linear(NamedTuple):
    """A linear map and its transpose. Each takes the point, and then what it maps."""

    push: Callable[[Flat, Flat], Flat]
    pull: Callable[[Flat, Flat], Flat]  # None stands for zeros in what it takes
    start: int  # of what it maps, among the arguments
    results: tuple[Any, ...]  # their abstract values


def declared(call: Call, tensors: Flat) -> Flat:
    maps = partial(_push, call), partial(_pull, call)
    tangent = partial(tangents_of, *maps, call.differentiable())
    return bound(Whole(call.forward, tangent, jax.enable_x64.value), tensors)


def bound(whole: Whole, tensors: Flat) -> Flat:
    results: Flat = _call.bind(*tensors, whole=whole)
    return results


def tangents_of(
    push: Any, pull: Any, may_move: Flat, inputs: Flat, outputs: Flat, tangents: Flat
) -> Flat:
    """The tangents of a call. Its maps first take which inputs and outputs have one."""
    triples = zip(may_move, inputs, tangents, strict=True)
    wanted = [can and _is_inexact(x) and t is not None for can, x, t in triples]
    taken = [any(wanted) and _is_inexact(each) for each in outputs]
    results = tuple([_abstract(each) for each in compress(outputs, taken)])
    push, pull = (partial(each, wanted, taken) for each in (push, pull))
    maps = Linear(push, pull, len(inputs) + len(outputs), results)
    given = [*inputs, *outputs, *compress(tangents, wanted)]
    return _spread(_tangent.bind(*given, linear=maps) if results else [], taken)


def _run(*arrays: Any, whole: Whole) -> Flat:
    with jax.enable_x64(whole.is_wide):
        return whole.forward(_arrays(arrays))


def _infer(*values: Any, whole: Whole) -> Flat:
    return list(map(_abstract, jax.eval_shape(partial(_run, whole=whole), *values)))


def _lower_call(context: Any, *values: Any, whole: Whole) -> Any:
    with jax.enable_x64(whole.is_wide):
        return mlir.lower_fun(_run)(context, *values, whole=whole)


def _differentiate_call(arrays: Flat, tangents: Flat, *, whole: Whole) -> Any:
    outputs = bound(whole, arrays)
    pushed = whole.tangent(arrays, outputs, _sparse(tangents))
    return outputs, [
        ad.Zero(jax.typeof(out).to_tangent_aval()) if each is None else each
        for each, out in zip(pushed, outputs, strict=True)
    ]


def _batch_call(arrays: Flat, axes: Flat, *, whole: Whole) -> Any:
    axes = list(axes)
    maps = _mapped(whole.forward, axes), _mapped(whole.tangent, axes, 0, axes)
    outputs = bound(Whole(*maps, whole.is_wide), arrays)
    return outputs, [0] * len(outputs)


def _mapped(function: Callable[..., Flat], *axes: Any) -> Callable[..., Flat]:
    """`vmap` for a function of lists."""
    return lambda *lists: jax.vmap(function, axes)(*map(list, lists))


def _arrays(given: Flat) -> list[Any]:
    """JAX may hand a rule NumPy arrays and Python numbers."""
    return [None if each is None else jnp.asarray(each) for each in given]


def _sparse(derivatives: Flat) -> list[Any]:
    return [None if type(each) is ad.Zero else each for each in derivatives]


def conjugated(grads: Flat) -> list[Any]:
    """A spec's complex gradient is the conjugate of JAX's."""
    return [g.conj() if g is not None and g.dtype.kind == "c" else g for g in grads]


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(jax.typeof(array).dtype, jnp.inexact))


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
    return _filled(
        call.push(inputs, outputs, _spread(tangents, wanted)), outputs, taken
    )


def _pull(call: Call, wanted: Flat, taken: Flat, point: Flat, grads: Flat) -> Flat:
    inputs, outputs = point[: len(wanted)], point[len(wanted) :]
    seeds = _spread(conjugated(grads), taken)
    found = _filled(call.pull(inputs, outputs, wanted, seeds), inputs, wanted)
    return conjugated(found)


def _evaluate(*arrays: Any, linear: Linear) -> Flat:
    return linear.push(_arrays(arrays[: linear.start]), _arrays(arrays[linear.start :]))


def varying(function: Callable[..., Flat], arrays: Flat, moving: Flat) -> Any:
    """`function` of `arrays`, as a function of those that are `moving`."""

    def along(*moved: Any) -> Flat:
        pairs = zip(_spread(moved, moving), arrays, strict=True)
        return function(*[old if new is None else new for new, old in pairs])

    return along


def _differentiate(arrays: Flat, tangents: Flat, *, linear: Linear) -> Any:
    moving = [type(each) is not ad.Zero for each in tangents]
    along = varying(partial(_evaluate, linear=linear), arrays, moving)
    return jax.jvp(along, [*compress(arrays, moving)], [*compress(tangents, moving)])


def _transpose(grads: Flat, *arrays: Any, linear: Linear) -> Flat:
    pulled = linear.pull(_arrays(arrays[: linear.start]), _arrays(_sparse(grads)))
    pairs = zip(pulled, arrays[linear.start :], strict=True)
    found = [grad if ad.is_undefined_primal(each) else None for grad, each in pairs]
    return [None] * linear.start + found


def _batch(arrays: Flat, axes: Flat, *, linear: Linear) -> Any:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(each.shape[axis] for each, axis in pairs if axis is not None)
    count = linear.start
    tangents = [
        batching.bdim_at_front(each, axis, size) for each, axis in pairs[count:]
    ]

    results = tuple([r.update(shape=(size, *r.shape)) for r in linear.results])
    push, pull = (_mapped(f, list(axes[:count]), 0) for f in (linear.push, linear.pull))
    linear = Linear(push, pull, count, results)
    return _tangent.bind(*arrays[:count], *tangents, linear=linear), [0] * len(results)


def _primitive(name: str, run: Any, infer: Any, differentiate: Any, batch: Any) -> Any:
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(infer)
    ad.primitive_jvps[primitive] = differentiate
    batching.primitive_batchers[primitive] = batch
    return primitive


_call = _primitive("opwright_call", _run, _infer, _differentiate_call, _batch_call)
_tangent = _primitive(
    "opwright_tangent",
    _evaluate,
    lambda *_, linear: linear.results,
    _differentiate,
    _batch,
)
ad.primitive_transposes[_tangent] = _transpose
mlir.register_lowering(_call, _lower_call)
mlir.register_lowering(_tangent, mlir.lower_fun(_evaluate))
