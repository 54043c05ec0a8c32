"""`vmap`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from opwright.runtime.core.errors import ArgumentError, ShapeError
from opwright.runtime.core.library import std
from opwright.runtime.core.sizes import Dim, Size, agree
from opwright.runtime.core.tensor import TensorBase
from opwright.runtime.core.trees import (
    Structure,
    count_leaves,
    flatten_tree,
    unflatten_tree,
)
from opwright.runtime.transforms.arguments import (
    Function,
    Taken,
    check_arguments,
    wraps,
)
from opwright.runtime.transforms.base import as_tensor
from opwright.runtime.transforms.batching import Batch

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor


def vmap(
    f: Function, in_axes: Any = 0, out_axes: Any = 0, *, axis_size: Dim | None = None
) -> Function:
    """A function that applies `f` to each slice of its arguments, and stacks the results.

    `in_axes` says which axis of each positional argument to map, or None for none, and
    `out_axes` where that axis goes in each result. One value serves all that is nested
    below it. Keyword arguments are mapped over their first axis. `axis_size` is needed
    only if no argument is mapped.
    """
    check_arguments("vmap", f)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    for name, axes in ("in_axes", in_axes), ("out_axes", out_axes):
        if any(type(axis) is not int for axis in flatten_tree(axes)[0]):
            raise ArgumentError(f"{name} must hold integers and None, not {axes!r}")
    if axis_size is not None and not isinstance(axis_size, Size):
        if type(axis_size) is not int or axis_size < 0:
            raise ArgumentError(f"axis_size must be a size, not {axis_size!r}")

    @wraps(f)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, in_tree = flatten_tree(args)
        axes = _each_leaf(in_axes, in_tree, "in_axes", in_axes)
        if kwargs:
            leaves, in_tree = flatten_tree((args, kwargs))
            axes += [0] * (len(leaves) - len(axes))

        def call(given: Any) -> Any:
            return f(*given[0], **given[1]) if kwargs else f(*given)

        size, taken = axis_size, Taken()
        for at, axis in enumerate(axes):
            if axis is not None:
                tensor = as_tensor(leaves[at], "a mapped argument")
                leaves[at] = tensor = _moved(taken.take(tensor), axis, 0, "in_axes")
                found = tensor.shape[0]
                if size is not None and found is not size:
                    problem = f"vmap got mapped axes of sizes {size} and {found}"
                    found = agree(size, found, problem)
                size = found
        if size is None:
            raise ArgumentError("vmap needs an argument to map, or an axis_size")
        with Batch(size) as trace:
            arguments = (
                leaf if axis is None else trace.wrap(leaf)
                for leaf, axis in zip(leaves, axes, strict=True)
            )
            # No traced tensor gets a name here: it would count as outliving the batch.
            return _stacks(
                trace, taken, call(unflatten_tree(in_tree, arguments)), out_axes
            )

    return mapped


def _stacks(trace: Batch, taken: Taken, results: Any, out_axes: Any) -> Any:
    taken.check_unchanged(trace)
    leaves, out_tree = flatten_tree(results)
    axes = _each_leaf(out_axes, out_tree, "out_axes", out_axes)
    return unflatten_tree(out_tree, map(partial(_stacked, trace, taken), leaves, axes))


def _stacked(trace: Batch, taken: Taken, leaf: Any, axis: int | None) -> Any:
    if axis is None and not isinstance(leaf, TensorBase):
        return leaf
    tensor = as_tensor(leaf, "a result")
    if axis is not None:
        return _moved(taken.tied(trace.separate(tensor), trace), 0, axis, "out_axes")
    if trace.owns(tensor):
        raise ArgumentError(
            f"out_axes is None for a {tensor._meta} result that depends on the batch"
        )
    return tensor


def _moved(tensor: Tensor, old: int, new: int, name: str) -> Tensor:
    rank = tensor._meta.ndim
    if not -rank <= old + new < rank:  # one of the two is 0
        raise ShapeError(
            f"{name} holds {old + new}, but {tensor._meta} has no such axis"
        )
    if old % rank == new % rank:
        return tensor
    order = [axis for axis in range(rank) if axis != old % rank]
    order.insert(new % rank, old % rank)
    return std.transpose(tensor, order)


def _each_leaf(prefix: Any, tree: Structure, name: str, given: Any) -> list[int | None]:
    """The axis for each leaf of `tree`, from axes that are nested less deeply."""
    if prefix is None or type(prefix) is int:
        return [prefix] * count_leaves(tree)
    if tree is not None and isinstance(prefix, dict) == (tree.kind is dict):
        keys = tree.keys if tree.kind is dict else range(len(tree.children))
        if len(prefix) == len(keys) and (
            tree.kind is not dict or set(keys) == set(prefix)
        ):
            return [
                axis
                for key, child in zip(keys, tree.children, strict=True)
                for axis in _each_leaf(prefix[key], child, name, given)
            ]
    what = "arguments" if name == "in_axes" else "results"
    raise ArgumentError(f"{name}={given!r} does not match how the {what} are nested")
