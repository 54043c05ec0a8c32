"""`grad`, `value_and_grad`, `vjp` and `jvp`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from opwright.generated.tensor import Tensor
from opwright.runtime.core.backprop import own
from opwright.runtime.core.errors import ArgumentError, GradientError
from opwright.runtime.core.library import std
from opwright.runtime.core.storage import alias
from opwright.runtime.core.tape import zeros
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.tracing import is_followed
from opwright.runtime.core.trees import (
    Structure,
    flatten_tree,
    map_tree,
    unflatten_tree,
)
from opwright.runtime.core.views import fresh
from opwright.runtime.transforms.arguments import (
    Argnums,
    Function,
    Taken,
    check_arguments,
    chosen,
    differentiable,
    matching,
    wraps,
)
from opwright.runtime.transforms.base import as_tensor
from opwright.runtime.transforms.differentiating import Derivative
from opwright.runtime.transforms.forward import Forward, checked
from opwright.runtime.transforms.reverse import Reverse, gradients, source


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function for the gradient of `f`, which returns a real scalar.

    `argnums` picks the argument, or a tuple of them. With `has_aux`, `f` returns a pair
    `(scalar, aux)`, and the new function `(gradient, aux)`.
    """
    check_arguments("grad", f, argnums)

    @wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        _, grads, aux = _gradient("grad", *chosen(f, argnums, args, kwargs), has_aux)
        return (grads, aux) if has_aux else grads

    return gradient


def value_and_grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False
) -> Function:
    """As `grad`, but giving `(value, gradient)`, or `((value, aux), gradient)`."""
    check_arguments("value_and_grad", f, argnums)

    @wraps(f)
    def both(*args: Any, **kwargs: Any) -> Any:
        of_primal, primal = chosen(f, argnums, args, kwargs)
        value, grads, aux = _gradient("value_and_grad", of_primal, primal, has_aux)
        return ((value, aux) if has_aux else value), grads

    return both


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(f(*primals), pullback)`, and `aux` as a third item with `has_aux`.

    `pullback` takes a gradient for the result, and gives a tuple with one for each of
    `primals`. It can be called many times.
    """
    check_arguments("vjp", f)
    taped = Taped("vjp", lambda args: f(*args), primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        seeds = matching(
            cotangent, taped.outputs, taped.out_tree, "cotangent", "result"
        )
        grads = owned(taped.pull(seeds, retain=True), taped.inputs, seeds)
        return unflatten_tree(taped.in_tree, grads)

    result = unflatten_tree(taped.out_tree, taped.outputs)
    return (result, pullback, taped.aux) if has_aux else (result, pullback)


def jvp(
    f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)` and its derivative along `tangents`, then `aux` with `has_aux`."""
    check_arguments("jvp", f)
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError("jvp takes its primals and tangents as tuples or lists")
    inputs, in_tree = differentiable("jvp", tuple(primals))
    seeds = matching(tuple(tangents), inputs, in_tree, "tangent", "primal")
    with Forward("jvp") as trace:
        outputs, out_tree, pushed, aux = call_traced(
            trace, lambda args: f(*args), in_tree, inputs, map(alias, seeds), has_aux
        )
    result = unflatten_tree(out_tree, outputs)
    tangent = unflatten_tree(
        out_tree, owned(checked(pushed), outputs, [*seeds, *outputs])
    )
    return (result, tangent, aux) if has_aux else (result, tangent)


class Taped:
    """One call of a function of one argument, recorded for reverse mode."""

    def __init__(self, name: str, f: Function, primal: Any, has_aux: bool) -> None:
        self.inputs, self.in_tree = differentiable(name, primal)
        self._sources = [source(tensor._meta) for tensor in self.inputs]
        with Reverse(name) as trace:
            self.outputs, self.out_tree, self._nodes, self.aux = call_traced(
                trace, f, self.in_tree, self.inputs, self._sources, has_aux
            )

    def pull(self, seeds: Sequence[Tensor | None], retain: bool) -> list[Tensor | None]:
        """The gradient of each input, given that of each output."""
        return gradients(zip(self._nodes, seeds, strict=True), self._sources, retain)


def _gradient(name: str, f: Function, primal: Any, has_aux: bool) -> tuple[Any, ...]:
    taped = Taped(name, f, primal, has_aux)
    meta = None if taped.out_tree else taped.outputs[0]._meta
    if meta is None or meta.ndim or not meta.inexact or meta.dtype.kind == "c":
        found = taped.out_tree.kind.__name__ if taped.out_tree else meta
        raise GradientError(
            f"{name} needs a function that returns a real 0-d tensor, not {found}; "
            "reduce the result, or see has_aux, vjp and jacobian"
        )
    seed = std.full((), 1, meta.dtype, meta.device)
    grads = owned(taped.pull([seed], retain=False), taped.inputs, ())
    return taped.outputs[0], unflatten_tree(taped.in_tree, grads), taped.aux


def call_traced(
    trace: Derivative,
    f: Function,
    in_tree: Structure,
    inputs: Taken,
    derivatives: Iterable[Any],
    has_aux: bool,
) -> tuple[list[Tensor], Structure, list[Any], Any]:
    """The leaves of the result, their structure and derivatives, and `aux`."""
    result = f(unflatten_tree(in_tree, map(trace.wrap, inputs, derivatives)))
    inputs.check_unchanged(trace)

    aux = None
    if has_aux:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(
                f"with has_aux, {trace.name} needs a function that returns a pair, not "
                f"{type(result).__name__}"
            )
        result, aux = result[0], map_tree(
            partial(_for_caller, trace, inputs), result[1]
        )
    leaves, out_tree = flatten_tree(result)
    outputs, found = [], []
    for leaf in leaves:
        tensor = as_tensor(leaf, "a result")
        found.append(trace.derivative_of(tensor))
        outputs.append(_for_caller(trace, inputs, tensor))
    return outputs, out_tree, found, aux


def _for_caller(trace: Derivative, inputs: Taken, leaf: Any) -> Any:
    if type(leaf) is not Tensor:
        return leaf
    value = inputs.tied(trace.unwrap(fresh(leaf)), trace)
    return value if trace.is_recorded or not is_followed(value) else value.detach()


def owned(
    derivatives: Iterable[Tensor | None], like: list[Tensor], held: Iterable[TensorBase]
) -> list[Tensor]:
    """Derivatives that share no memory with one another or with what is `held`."""
    taken = set(map(id, held))
    return [
        zeros(tensor._meta) if each is None else own(each, taken)
        for each, tensor in zip(derivatives, like, strict=True)
    ]
