"""`jacobian` and `hessian`: a derivative along every basis vector, as one batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.backprop import own
from opwright.runtime.core.errors import DTypeError
from opwright.runtime.core.library import std
from opwright.runtime.core.tape import zeros
from opwright.runtime.core.trees import unflatten_tree
from opwright.runtime.transforms.arguments import (
    Argnums,
    Function,
    check_arguments,
    chosen,
    differentiable,
    wraps,
)
from opwright.runtime.transforms.batching import Batch
from opwright.runtime.transforms.derivatives import Taped, call_traced
from opwright.runtime.transforms.forward import Forward, checked

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def jacobian(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, forward: bool = False
) -> Function:
    """A function for the Jacobian of `f`, with `argnums` and `has_aux` as in `grad`.

    It is nested as the result and then as the argument, and each block has the axes of
    the one followed by those of the other. `forward` mode is quicker for few inputs.
    """
    check_arguments("jacobian", f, argnums)

    @wraps(f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        partial, primal = chosen(f, argnums, args, kwargs)
        blocks, aux = (_by_columns if forward else _by_rows)(partial, primal, has_aux)
        return (blocks, aux) if has_aux else blocks

    return matrix


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function for the Jacobian of the Jacobian of `f`."""
    check_arguments("hessian", f, argnums)
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux, forward=True)


def _by_rows(f: Function, primal: Any, has_aux: bool) -> tuple[Any, Any]:
    taped = Taped("jacobian", f, primal, has_aux)
    _check_real(taped.outputs, "result")
    taken: set[int] = set()
    rows = []
    for at, out in enumerate(taped.outputs):

        def pull(seed: Tensor, at: int = at) -> Sequence[Tensor | None]:
            seeds = [seed if each == at else None for each in range(len(taped.outputs))]
            return taped.pull(seeds, retain=True)

        if out.ndim:
            with Batch(out.size, "jacobian") as batch:
                [basis] = _basis([out])
                grads = _stacks(batch, pull(batch.wrap(basis)))
        else:
            grads = list(pull(std.full((), 1, out.dtype, out.device)))
        row = [
            _block(grad, (*out.shape, *x.shape), x, taken)
            for grad, x in zip(grads, taped.inputs, strict=True)
        ]
        rows.append(unflatten_tree(taped.in_tree, row))
    return unflatten_tree(taped.out_tree, rows), taped.aux


def _by_columns(f: Function, primal: Any, has_aux: bool) -> tuple[Any, Any]:
    inputs, in_tree = differentiable("jacobian", primal)
    _check_real(inputs, "argument")
    sizes = [x.size for x in inputs]
    batch = Batch(sum(sizes), "jacobian")
    # The batch is not entered: `f` runs once, so all columns share its random numbers.
    with Forward("jacobian") as trace:
        seeds = map(batch.wrap, _basis(inputs))
        outputs, out_tree, pushed, aux = call_traced(
            trace, f, in_tree, inputs, seeds, has_aux
        )
    taken: set[int] = set()
    rows = []
    for out, stack in zip(outputs, _stacks(batch, checked(pushed)), strict=True):
        parts: Sequence[Tensor | None] = [None] * len(inputs)
        if stack is not None:
            stack = std.transpose(stack, [*range(1, stack.ndim), 0])
            parts = std.split(stack, sizes, -1) if len(sizes) > 1 else [stack]
        row = [
            _block(part, (*out.shape, *x.shape), out, taken)
            for part, x in zip(parts, inputs, strict=True)
        ]
        rows.append(unflatten_tree(in_tree, row))
    return unflatten_tree(out_tree, rows), aux


def _basis(tensors: list[Tensor]) -> list[Tensor]:
    """The identity matrix over all their elements, with its columns shared out."""
    total, start = sum(each.size for each in tensors), 0
    parts = []
    for each in tensors:
        part = std.eye(each.size, -1, each.dtype, each.device)
        if len(tensors) > 1:
            part = std.pad(part, [start, total - start - each.size, 0, 0])
        parts.append(part if each.ndim == 1 else part.reshape([total, *each.shape]))
        start += each.size
    return parts


def _stacks(batch: Batch, tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [None if each is None else batch.whole(each) for each in tensors]


def _block(found: Tensor | None, shape: Any, like: Tensor, taken: set[int]) -> Tensor:
    if found is None:
        return zeros(like._meta.replace(shape))
    return own(found, taken).reshape(shape)


def _check_real(tensors: list[Tensor], what: str) -> None:
    for each in tensors:
        if not each._meta.inexact or each.dtype.kind == "c":
            raise DTypeError(
                f"this Jacobian needs each {what} to be real and floating, but one is "
                f"{each._meta}; take its parts one at a time, or use vjp or jvp"
            )
