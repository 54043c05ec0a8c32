"""Checking and picking the arguments of transforms and of the functions they make."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from opwright.runtime.core.creation import asarray
from opwright.runtime.core.dtypes import NUMBER_DTYPES
from opwright.runtime.core.errors import (
    ArgumentError,
    DTypeError,
    ShapeError,
    TraceError,
)
from opwright.runtime.core.library import std
from opwright.runtime.core.meta import TensorMeta
from opwright.runtime.core.sizes import agree
from opwright.runtime.core.storage import alias, storage_of
from opwright.runtime.core.trees import Structure, flatten_tree, unflatten_tree
from opwright.runtime.core.views import fresh
from opwright.runtime.transforms.base import Transform, as_tensor

if TYPE_CHECKING:
    from opwright.generated.tensor import Tensor

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


class Taken(list["Tensor"]):
    """What a transform wraps: aliases of its arguments, which nothing else can rebind."""

    __slots__ = ("_originals",)

    def __init__(self) -> None:
        self._originals: dict[int, Tensor] = {}  # by the id of the alias

    def take(self, original: Tensor) -> Tensor:
        self.append(taken := alias(original))
        self._originals[id(taken)] = original
        return taken

    def check_unchanged(self, trace: Transform) -> None:
        """Refuse a write below `trace` that an alias would follow only in part."""
        for taken in self:
            if storage_of(taken).written_at < trace.level:
                continue
            original = fresh(self._originals[id(taken)])
            is_same = original._data is taken._data and original._node is taken._node
            if not (is_same or trace.owns(original)):
                raise TraceError(
                    f"during {trace.name}, the function changes the caller's "
                    f"{taken._meta} tensor, which is also its argument; pass a clone(), "
                    "or change it afterwards"
                )

    def tied(self, result: Tensor, trace: Transform) -> Tensor:
        """`result`, but if it is an alias or a view of one, the same of its original."""
        child, base = None, result
        while base._view:
            child, base = base, base._view[0]
        original = self._originals.get(id(base))
        if original is None:
            return result
        if trace.owns(original) or original._meta is not base._meta:
            return std.assign(result)
        if child is not None and child._view:
            child._view = (original, *child._view[1:])
            return result
        return original


def differentiable(name: str, tree: Any) -> tuple[Taken, Structure]:
    """The leaves of an argument, and how they are nested."""
    leaves, structure = flatten_tree(tree)
    tensors = Taken()
    for leaf in leaves:
        tensor = tensors.take(as_tensor(leaf, f"an argument of {name}"))
        if not tensor._meta.inexact:
            raise DTypeError(
                f"{name} cannot differentiate with respect to {tensor._meta}; pass "
                "floating or complex values, such as 1.0 for 1"
            )
    return tensors, structure


def matching(
    tree: Any, tensors: list[Tensor], structure: Structure, what: str, whose: str
) -> list[Tensor]:
    """The leaves of `tree`, which must be shaped as `tensors` are."""
    leaves, found = flatten_tree(tree)
    if found != structure:
        expected = unflatten_tree(structure, [str(each._meta) for each in tensors])
        raise ArgumentError(f"the {what}s must be nested as the {whose}s: {expected}")

    def match(leaf: Any, meta: TensorMeta) -> Tensor:
        if type(leaf) in NUMBER_DTYPES:
            leaf = asarray(leaf, meta.dtype, meta.device)
        tensor = as_tensor(leaf, f"a {what}")
        if tensor._meta is not meta:
            problem = f"a {what} is {tensor._meta}, but its {whose} is {meta}"
            if tensor.ndim != meta.ndim or tensor.device != meta.device:
                raise ShapeError(problem)
            for given, wanted in zip(tensor.shape, meta.shape, strict=True):
                agree(given, wanted, problem)
            if meta.inexact and tensor.dtype != meta.dtype:
                raise DTypeError(problem)
        return tensor

    return list(map(match, leaves, [each._meta for each in tensors]))


def chosen(
    f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Function, Any]:
    """`f` as a function of what `argnums` picks, and what it picks from `args`."""
    is_single = isinstance(argnums, int)
    places = [argnums] if isinstance(argnums, int) else list(argnums)
    for at in places:
        if not -len(args) <= at < len(args):
            raise ArgumentError(
                f"argnums holds {at}, but the call has {len(args)} positional arguments"
            )
    if not is_single and len({at % len(args) for at in places}) < len(places):
        raise ArgumentError(f"argnums={argnums} names an argument twice")

    def partial(picked: Any) -> Any:
        arguments = list(args)
        for at, value in zip(places, [picked] if is_single else picked, strict=True):
            arguments[at] = value
        return f(*arguments, **kwargs)

    return partial, args[places[0]] if is_single else tuple(args[at] for at in places)


def check_arguments(name: str, f: Any, argnums: Any = 0) -> None:
    if not callable(f):
        raise ArgumentError(f"{name} takes a function, not {type(f).__name__}")
    for at in argnums if isinstance(argnums, tuple | list | range) else [argnums]:
        if type(at) is not int:
            raise ArgumentError(
                f"argnums must be one or more integers, not {argnums!r}"
            )


def wraps(f: Function) -> Callable[[Function], Function]:
    """`functools.wraps`, without copying the state of a callable object."""
    return functools.wraps(f, updated=())
